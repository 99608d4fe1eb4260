//! `login`: OAuth to a remote server.

use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::{self, Stdio};

use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;
use tokio::sync::mpsc;
use url::Url;

use super::output::{Format, printable, printable_lines};
use super::{Exit, Failure};
use crate::gateway::config::{Config, Endpoint, OAuth, Remote};
use crate::policy::values::web_url;
use crate::runtime::{self, Backend};
use crate::store::Home;
use crate::transport::http::oauth::{Identity, Login, LoginError, Outcome, Prompt, Summary, Vault};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Log in to a remote server with OAuth, for every gateway of this user
    Login(Box<LoginArgs>),
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true))]
#[command(
    after_help = "The secret of --client-id, if it has one, is read from RAVELIN_CLIENT_SECRET."
)]
pub struct LoginArgs {
    /// The server's URL, or its name in the config
    #[arg(group = "which")]
    server: Option<String>,
    /// The server's URL
    #[arg(long, value_name = "URL", group = "which", conflicts_with_all = ["server", "config"])]
    upstream: Option<String>,
    /// A config; without a name, each of its remote servers that has no credentials
    #[arg(long, value_name = "FILE", group = "which")]
    config: Option<PathBuf>,
    /// Keep the login for this client of `serve` alone
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Ask for these scopes, in place of those that the server names
    #[arg(long, value_name = "SCOPE", value_delimiter = ' ')]
    scope: Vec<String>,
    /// A client id that is already registered with the authorization server
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// A client ID metadata document, for authorization servers that take one
    #[arg(long, value_name = "URL")]
    client_metadata_url: Option<Url>,
    /// Log in as the client itself, with no user and no browser
    #[arg(long)]
    client_credentials: bool,
    /// The loopback port for the browser's redirect [default: the last one used, else any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Delete the saved login
    #[arg(long)]
    forget: bool,
    /// The state folder, in place of RAVELIN_HOME
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    /// A name or an origin: the rest of a URL can be secret.
    server: String,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Login(args) => args.run(),
        }
    }
}

impl LoginArgs {
    fn run(&self) -> Result<Exit, Failure> {
        let (servers, home) =
            (self.servers()?, self.home.as_ref().map_or_else(Home::open, Home::at)?);
        let reports = runtime::block_on(Backend::Poll, async {
            let (mut reports, mut pasted) = (Vec::new(), typed_lines());
            for (server, remote) in servers {
                let outcome = self.log_in(&server, remote, &home, &mut pasted).await;
                let outcome = outcome
                    .map_err(|error| Failure::could_not_run(format!("{server}: {error}")))?;
                reports.push(Report { server, outcome });
            }
            Ok::<_, Failure>(reports)
        })??;
        self.format.print(&reports, |reports| reports.iter().map(Report::text).collect())?;
        Ok(Exit::Success)
    }

    fn servers(&self) -> Result<Vec<(String, Remote)>, Failure> {
        let named = self.server.as_ref().or(self.upstream.as_ref());
        let Some(path) = &self.config else {
            let url = named.and_then(|text| web_url(text).ok());
            let url = url.ok_or_else(|| {
                Failure::bad_input("give the server's https URL, or its name with --config")
            })?;
            return Ok(vec![(
                url.origin().ascii_serialization(),
                Remote { url, headers: Vec::new(), oauth: OAuth::default() },
            )]);
        };
        let config = Config::open(path).map_err(Failure::bad_input)?;
        if let Some(client) =
            self.client.as_ref().filter(|client| !config.clients.contains_key(*client))
        {
            return Err(Failure::bad_input(format!("the config has no client named {client}")));
        }
        let mut found = Vec::new();
        for server in config.servers_for(self.client.as_deref().unwrap_or_default()) {
            match (&server.endpoint, named) {
                (_, Some(name)) if *name != server.name => {}
                (Err(unusable), Some(_)) => return Err(Failure::bad_input(unusable.clone())),
                (Ok(Endpoint::Remote(remote)), _)
                    if !remote.headers.iter().any(|(name, _)| name == "authorization") =>
                {
                    found.push((server.name.clone(), remote.clone()));
                }
                _ => {}
            }
        }
        if found.is_empty() {
            let named = named.map(|name| format!(" named {name}")).unwrap_or_default();
            return Err(Failure::bad_input(format!(
                "the config has no server{named} with a `url` and no Authorization header"
            )));
        }
        Ok(found)
    }

    /// Flags come before the config's `oauth`.
    async fn log_in(
        &self,
        name: &str,
        remote: Remote,
        home: &Home,
        pasted: &mut mpsc::Receiver<String>,
    ) -> Result<Outcome, LoginError> {
        let Remote { url, oauth, .. } = remote;
        let vault = &Vault::new(home, &url, self.client.as_deref());
        if self.forget {
            return Ok(if vault.forget().await? { Outcome::Forgotten } else { Outcome::NoneSaved });
        }
        let secret =
            std::env::var("RAVELIN_CLIENT_SECRET").ok().filter(|secret| !secret.is_empty());
        let identity = &Identity {
            client_id: self.client_id.clone().or(oauth.client_id),
            client_secret: secret.or(oauth.client_secret.map(|secret| secret.expose().to_owned())),
            metadata_url: self.client_metadata_url.clone().or(oauth.client_metadata_url),
        };
        let login = Login {
            server: &url,
            vault,
            identity,
            scopes: if self.scope.is_empty() { &oauth.scopes } else { &self.scope },
            port: self.port.or(oauth.callback_port),
            client_credentials: self.client_credentials,
        };
        login.run(|prompt| self.show(name, prompt), pasted).await
    }

    fn show(&self, name: &str, prompt: Prompt<'_>) {
        let text = match prompt {
            Prompt::Waiting => format!("Waiting for another login to {name} to finish."),
            Prompt::WrongAddress => {
                "That is not the address of this login. Paste all of it, from http to the end."
                    .into()
            }
            Prompt::Open(url) => {
                if !self.no_browser {
                    // The address is printed in any case.
                    let _ = open_browser(url);
                }
                format!(
                    "To log in to {name}, open this address:\n\n  {url}\n\n\
                     If the browser is on another machine, it ends on a page that cannot load. \
                     Paste the address of that page here."
                )
            }
        };
        let _ = writeln!(io::stderr(), "{}", printable_lines(&text));
    }
}

impl Report {
    fn text(&self) -> String {
        let Self { server, outcome } = self;
        match outcome {
            Outcome::LoggedIn(Summary { issuer, scopes, renewable }) => {
                let scopes =
                    if scopes.is_empty() { "its default scopes".into() } else { scopes.join(", ") };
                let renewal =
                    if *renewable { "It renews itself." } else { "Log in again when it expires." };
                format!(
                    "Logged in to {server} through {}, with {}. {renewal}\n",
                    printable(issuer),
                    printable(&scopes)
                )
            }
            Outcome::NotRequired => format!("{server} does not ask for a login.\n"),
            Outcome::Forgotten => format!("The login to {server} is deleted.\n"),
            Outcome::NoneSaved => format!("There was no login to {server}.\n"),
        }
    }
}

fn open_browser(url: &Url) -> io::Result<()> {
    let Some(browser) = std::env::var_os("BROWSER").filter(|browser| !browser.is_empty()) else {
        return open::that_detached(url.as_str());
    };
    process::Command::new(browser)
        .arg(url.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn()
        .map(drop)
}

/// From a thread that is never joined, since a read from a terminal cannot be cancelled.
fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}
