//! The status in words.

use std::fmt;

use super::{State, Status, Topic};
use crate::audit::{Overview, Tally};
use crate::frame::printable;
use crate::gateway::Health;
use crate::report::words::{counted, local, name_of, number};

impl Status {
    /// One line for an agent framework to show. It holds no text that a peer chose.
    pub fn line(&self) -> String {
        let count =
            |topic| self.attention.iter().filter(|concern| concern.kind == topic).count() as u64;
        let open = [
            (count(Topic::Pending), "pending"),
            (count(Topic::Withheld), "withheld"),
            (count(Topic::Changed), "changed"),
            (count(Topic::Server), "failing"),
        ];
        let state = match self.state {
            State::Ok => "ok",
            State::Attention => "needs attention",
            State::Stopped => "STOPPED",
        };
        format!("ravelin: {state}; {}{}", self.counts_in_words(), those_not_zero(&open))
    }

    fn counts_in_words(&self) -> String {
        let Tally { ran, blocked, held, flagged, would_block, .. } = self.counts;
        let rest = those_not_zero(&[
            (held, "held"),
            (flagged, "flagged"),
            (would_block, "would be blocked"),
        ]);
        format!("{} ran, {} blocked{rest}", counted(ran, "call"), number(blocked))
    }
}

fn those_not_zero(counts: &[(u64, &str)]) -> String {
    counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {} {what}", number(*count)))
        .collect()
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Overview { chains, bytes, .. } = self.trail;
        writeln!(f, "{}", self.line())?;
        let home = printable(&self.home.to_string_lossy());
        writeln!(
            f,
            "Trail: {} in {}, under {home}",
            bytesize::ByteSize(bytes),
            counted(chains, "chain")
        )?;
        writeln!(f, "\n{} running", counted(self.gateways.len() as u64, "gateway"))?;
        if self.gateways.is_empty() {
            writeln!(f, "  a new one would use the {} backend", self.backend)?;
            self.mode
                .iter()
                .try_for_each(|mode| writeln!(f, "  the last record was made in {mode} mode"))?;
        }
        for gateway in &self.gateways {
            writeln!(f, "  {}", printable(&describe(gateway)))?;
            for server in &gateway.servers {
                writeln!(
                    f,
                    "    {}: {}, {}",
                    printable(&server.name),
                    name_of(server.state),
                    counted(server.tools as u64, "tool")
                )?;
            }
        }
        for concerns in self.attention.chunk_by(|a, b| a.kind == b.kind) {
            concerns.first().iter().try_for_each(|first| writeln!(f, "\n{:?}", first.kind))?;
            for concern in concerns.iter().take(SHOWN_CONCERNS) {
                writeln!(f, "  {}\n    {}", printable(&concern.message), printable(&concern.next))?;
            }
            if concerns.len() > SHOWN_CONCERNS {
                writeln!(
                    f,
                    "  and {} more; `--format json` lists them",
                    concerns.len() - SHOWN_CONCERNS
                )?;
            }
        }
        if !self.refusals.is_empty() {
            writeln!(f, "\nLast refusals")?;
        }
        for record in &self.refusals {
            let why = record.rules.first().map_or("", |reason| &reason.why);
            let what = printable(&format!("{}: {why}", record.subject()));
            writeln!(
                f,
                "  {} {what}\n    ravelin explain {}",
                local(record.time, "%b %d %H:%M"),
                record.id
            )?;
        }
        Ok(())
    }
}

pub fn describe(gateway: &Health) -> String {
    let Health { pid, command, mode, policy, backend, .. } = gateway;
    let listen =
        gateway.listen.as_ref().map(|address| format!(" on {address}")).unwrap_or_default();
    let note = gateway.backend_note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    format!("{command}{listen}, pid {pid}: policy {policy}, {mode} mode, {backend} backend{note}")
}

const SHOWN_CONCERNS: usize = 10;
