//! Emergency stops.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stops the calls that match every part that is set, and so all calls when none is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub server: Option<String>,
    pub tool: Option<String>,
    pub client: Option<String>,
    pub job: Option<String>,
}

/// A call, as far as stops are concerned.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub server: Part<'a>,
    pub tool: Part<'a>,
    pub client: Part<'a>,
    pub job: Part<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Named(&'a str),
    /// Known by a name and by an id.
    Either(&'a str, &'a str),
    /// The call has no such part, as a proxied call has no job.
    Absent,
    /// The caller left it out. It could be anything, so leaving it out escapes no stop.
    Undisclosed,
}

impl Stop {
    pub fn covers(&self, target: &Target<'_>) -> bool {
        let parts = [target.server, target.tool, target.client, target.job];
        self.parts().into_iter().zip(parts).all(|((_, stopped), part)| match (stopped, part) {
            (None, _) | (_, Part::Undisclosed) => true,
            (Some(stopped), Part::Named(name)) => stopped == name,
            (Some(stopped), Part::Either(name, id)) => stopped == name || stopped == id,
            (Some(_), Part::Absent) => false,
        })
    }

    /// Whether this stop has every part that `filter` has.
    pub fn is_within(&self, filter: &Self) -> bool {
        self.parts()
            .into_iter()
            .zip(filter.parts())
            .all(|((_, own), (_, wanted))| wanted.is_none() || own == wanted)
    }

    /// The command that lifts this stop.
    pub fn resume_command(&self) -> String {
        let flag =
            |(kind, name)| format!(" --{kind} {}", shlex::try_quote(name).unwrap_or_default());
        format!("ravelin resume{}", self.named().map(flag).collect::<String>())
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.parts().into_iter().filter_map(|(kind, name)| Some((kind, name?)))
    }

    fn parts(&self) -> [(&'static str, Option<&str>); 4] {
        [
            ("server", &self.server),
            ("tool", &self.tool),
            ("client", &self.client),
            ("job", &self.job),
        ]
        .map(|(kind, name)| (kind, name.as_deref()))
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.named().map(|(kind, name)| format!("{kind} {name}")).collect();
        if parts.is_empty() { f.write_str("everything") } else { f.write_str(&parts.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: Target = Target {
        server: Part::Either("files", "files#1"),
        tool: Part::Named("write_file"),
        client: Part::Named("ci"),
        job: Part::Absent,
    };

    #[test]
    fn a_stop_covers_calls_that_match_all_its_parts() {
        let stop = |server: &str, tool: &str| Stop {
            server: Some(server.into()),
            tool: Some(tool.into()),
            ..Stop::default()
        };
        assert!(Stop::default().covers(&CALL));
        assert!(stop("files", "write_file").covers(&CALL));
        assert!(stop("files#1", "write_file").covers(&CALL));
        assert!(!stop("files", "read_file").covers(&CALL));
        assert!(!stop("git", "write_file").covers(&CALL));
    }

    #[test]
    fn leaving_out_the_job_escapes_no_stop() {
        let stop = Stop { job: Some("nightly build".into()), ..Stop::default() };
        assert!(!stop.covers(&CALL));
        assert!(stop.covers(&Target { job: Part::Undisclosed, ..CALL }));
        assert_eq!(stop.resume_command(), "ravelin resume --job 'nightly build'");
    }
}
