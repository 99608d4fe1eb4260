//! What the engine writes down about each message, and where it goes.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Finding, Scope};
use crate::policy::{Decision, Effect, Rule};

/// A digest: BLAKE3 of a payload, or keyed SHA-256.
pub type Digest = [u8; 32];

/// Takes the engine's records. Nothing is kept for certain until [`Journal::commit`] succeeds.
pub trait Journal {
    /// Buffers a record. A refusal that only repeats an earlier one is counted, and gets that one's id.
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId;

    /// Hands everything buffered to the kernel. It costs nothing when there is nothing to write.
    /// On an error the buffered records are lost, and the calls among them must not run.
    fn commit(&mut self) -> Result<(), JournalError>;

    /// Digests arguments under a key of this installation, so that a record does not let its
    /// reader test guesses at them.
    fn keyed_digest(&self, bytes: &[u8]) -> Digest;
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the audit trail cannot be written ({0}), so calls are refused; free some space or mend the state folder"
)]
pub struct JournalError(#[from] pub io::Error);

/// One record, less what its [`Scope`] says: client, session, job, server, mode and policy.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    /// For a result, the method of its request. Empty if the message had none that could be read.
    pub method: &'a str,
    pub tool: Option<&'a str>,
    /// The tool's digest as `tools list` prints it.
    pub definition: Option<&'a str>,
    pub effect: Option<Effect>,
    /// What the rules decided. In audit mode that is what would have happened, and `outcome` what did.
    pub verdict: Decision,
    pub outcome: Outcome,
    pub inspection: Inspection,
    /// Rules that had nothing to go on, such as the definition rules for a call without a pin.
    pub not_inspected: &'a [Rule],
    pub findings: &'a [Finding],
    pub arguments: Option<Arguments<'a>>,
    pub result: Option<Payload>,
    /// The record of the request that this one is the result or the end of.
    pub request: Option<RecordId>,
    /// The id of the approval that was asked for.
    pub approval: Option<&'a str>,
    /// Who answered. Never set when a client declined by itself.
    pub approver: Option<&'a str>,
    /// From the complete frame to the verdict.
    pub evaluation: Duration,
}

impl<'a> Entry<'a> {
    /// An entry for a clean, allowed message, to be completed with struct update syntax.
    pub fn new(kind: Kind, method: &'a str, outcome: Outcome) -> Self {
        Self {
            kind,
            method,
            tool: None,
            definition: None,
            effect: None,
            verdict: Decision::Allow,
            outcome,
            inspection: Inspection::Clean,
            not_inspected: &[],
            findings: &[],
            arguments: None,
            result: None,
            request: None,
            approval: None,
            approver: None,
            evaluation: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Arguments<'a> {
    /// One JSON value with its secrets masked. The journal shortens or omits it as the policy's
    /// `record_arguments` says.
    pub masked: &'a [u8],
    /// [`Journal::keyed_digest`] of the arguments before masking.
    pub digest: Digest,
}

/// A result as the server sent it.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    pub bytes: usize,
    /// Plain BLAKE3.
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool call, proxied or only decided.
    Call,
    /// Any other request of the client.
    Request,
    /// The reply to a call or request, or the lack of one.
    Result,
    /// A notification, or a reply of the client, or something that was not a message at all.
    ClientMessage,
    /// A request or notification of the server.
    ServerMessage,
    /// The trail's own: refusals that were counted instead of written one by one.
    Repeat,
    /// The trail's own: records that could not be written.
    Gap,
    /// The trail's own: what an operator changed, such as a stop or an approval.
    Change,
}

/// What became of the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Passed on to the other side.
    Forwarded,
    Refused,
    /// Waits for a person, or was refused until one answers.
    Held,
    /// Allowed without being proxied: whether it ran is not known.
    Decided,
    /// A result that reports success.
    Succeeded,
    /// A JSON-RPC error, or a result with `isError`.
    Failed,
    Cancelled,
    TimedOut,
    UpstreamLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inspection {
    Clean,
    Flagged,
    /// Refused before the rules ran, or forwarded in audit mode after the budget ran out.
    NotInspected,
    /// A rule could not be evaluated, or the budget ran out.
    Failed,
}

/// A record's place in the trail, written `CHAIN-NUMBER`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordId {
    pub chain: ChainId,
    /// Counts from 1.
    pub number: u64,
}

/// Names one writer's hash chain, as twelve hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ChainId([u8; 12]);

impl ChainId {
    pub fn new(bytes: [u8; 6]) -> Self {
        Self(*const_hex::const_encode::<6, false>(&bytes).as_byte_array())
    }

    pub fn digits(&self) -> &[u8; 12] {
        &self.0
    }
}

impl Default for ChainId {
    fn default() -> Self {
        Self::new([0; 6])
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a record id; one looks like 3fa9c0d41b7e-12")]
pub struct BadRecordId;

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl FromStr for ChainId {
    type Err = BadRecordId;

    fn from_str(text: &str) -> Result<Self, BadRecordId> {
        const_hex::decode_to_array(text).map(Self::new).map_err(|_| BadRecordId)
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.chain, self.number)
    }
}

impl FromStr for RecordId {
    type Err = BadRecordId;

    fn from_str(text: &str) -> Result<Self, BadRecordId> {
        let (chain, number) = text.split_once('-').ok_or(BadRecordId)?;
        Ok(Self { chain: chain.parse()?, number: number.parse().map_err(|_| BadRecordId)? })
    }
}

macro_rules! serde_as_text {
    ($($id:ty),*) => {$(
        impl Serialize for $id {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
serde_as_text!(ChainId, RecordId);

/// A journal that keeps nothing, for runs that must change no state.
#[derive(Debug, Default)]
pub struct Discard {
    appended: u64,
}

impl Journal for Discard {
    fn append(&mut self, _: &Scope<'_>, _: &Entry<'_>) -> RecordId {
        self.appended += 1;
        RecordId { chain: ChainId::default(), number: self.appended }
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        Ok(())
    }

    /// No digest is stored, so none needs a key.
    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        <sha2::Sha256 as sha2::Digest>::digest(bytes).into()
    }
}
