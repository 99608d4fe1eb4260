//! Measuring speed and detection, and the demo.

#![forbid(unsafe_code)]

mod client;
pub mod corpus;
pub mod demo;
pub mod latency;
pub mod sample;

use std::io;
use std::time::Duration;

use crate::detect::mask;
use crate::transport::http::client::ClientError;

/// Why a measured or demonstrated session could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start `{command}`: {cause}")]
    Start { command: String, cause: io::Error },
    #[error("it ended without answering")]
    Ended,
    #[error("it said nothing for {0:?}")]
    Silent(Duration),
    #[error("the reply to {request} was not the expected one: {reply}")]
    WrongReply { request: String, reply: String },
    #[error("it lists no tool named `{wanted}`; it lists: {listed}")]
    NoSuchTool { wanted: String, listed: String },
    #[error("{name}: {cause}{}{stderr}", if stderr.is_empty() { "" } else { "\nIts stderr ended with:\n" })]
    In { name: String, cause: Box<Self>, stderr: String },
    #[error(transparent)]
    Http(#[from] ClientError),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    fn wrong_reply(request: &str, reply: &[u8]) -> Self {
        const SHOWN_CHARS: usize = 400;
        let reply = mask(&String::from_utf8_lossy(reply)).chars().take(SHOWN_CHARS).collect();
        Self::WrongReply { request: request.to_owned(), reply }
    }

    fn within(self, name: &str, process: Option<&mut client::Process>) -> Self {
        let stderr = process.map(client::Process::last_words).unwrap_or_default();
        Self::In { name: name.to_owned(), cause: Box::new(self), stderr }
    }
}
