//! The settings that merge key by key: `rules`, `approvals`, `audit` and `limits`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub use super::values::List;
use super::values::{
    Invalid, Size, Time, from_text, optional_size, optional_time, size, time, timeout, web_url,
};
use super::{Decision, HostPattern, Rule};

/// Declares a section in which every key has a default.
macro_rules! section {
    ($(#[$meta:meta])* $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty = $default:expr),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$key_meta])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub tool_poisoning: Switch,
    pub rug_pull: Switch,
    pub shadowing: Shadowing,
    pub hidden_instructions: Switch,
    pub arg_exfiltration: ArgExfiltration,
    pub arg_schema: Switch,
    pub result_injection: Switch,
    pub capability_grant: CapabilityGrant,
    pub resource_guard: ResourceGuard,
    pub rate_limit: RateLimit,
    pub secret_redaction: Switch,
    pub flow_guard: FlowGuard,
    pub server_trust: ServerTrust,
}

impl Rules {
    pub fn enabled(&self, rule: Rule) -> bool {
        match rule {
            Rule::ToolPoisoning => self.tool_poisoning.enabled,
            Rule::RugPull => self.rug_pull.enabled,
            Rule::Shadowing => self.shadowing.enabled,
            Rule::HiddenInstructions => self.hidden_instructions.enabled,
            Rule::ArgExfiltration => self.arg_exfiltration.enabled,
            Rule::ArgSchema => self.arg_schema.enabled,
            Rule::ResultInjection => self.result_injection.enabled,
            Rule::CapabilityGrant => self.capability_grant.enabled,
            Rule::ResourceGuard => self.resource_guard.enabled,
            Rule::RateLimit => self.rate_limit.enabled,
            Rule::SecretRedaction => self.secret_redaction.enabled,
            Rule::FlowGuard => self.flow_guard.enabled,
            Rule::ServerTrust => self.server_trust.enabled,
        }
    }
}

section!(Switch { enabled: bool = true });

section!(Shadowing {
    enabled: bool = true,
    /// Ask for a tool under the very same name too, and not only for a look-alike.
    ask_same_name: bool = false,
});

section!(ArgExfiltration {
    enabled: bool = true,
    /// Also deny social security, card, IBAN, phone and medical record numbers, and email addresses.
    personal_data: bool = false,
});

section!(CapabilityGrant {
    enabled: bool = true,
    /// Deny calls of any definition that has not been approved.
    approved_only: bool = false,
});

section!(ResourceGuard {
    enabled: bool = true,
    /// When not empty, the only folders that paths may lie in.
    fs_allow: List<PathBuf> = List::default(),
    /// Folders that paths may never lie in.
    fs_deny: List<PathBuf> = List::default(),
    /// Keep paths in `--project`, else the client's roots, else the working directory, or in `fs_allow`.
    confine: bool = false,
    /// When not empty, the only hosts that URLs may name.
    net_allow: List<HostPattern> = List::default(),
    /// Hosts that URLs may never name.
    net_deny: List<HostPattern> = List::default(),
});

section!(
    /// A limit of `null` is no limit.
    RateLimit {
        enabled: bool = true,
        per_tool_per_min: Option<u64> = Some(600),
        per_session: Option<u64> = None,
        #[serde(deserialize_with = "optional_size")]
        #[schemars(with = "Option<Size>")]
        output_bytes_per_session: Option<u64> = None,
    }
);

section!(FlowGuard {
    enabled: bool = true,
    /// Ask for an outward call once the client has made an untrusted and a private one.
    labels: bool = true,
    /// How long a planted target or a label is remembered.
    #[serde(rename = "remember_s", deserialize_with = "timeout")]
    #[schemars(with = "Time")]
    remember: Duration = Duration::from_secs(3600),
});

section!(ServerTrust {
    /// On once `snapshot` is set.
    enabled: bool = true,
    /// A JSON file of the servers that are vouched for.
    snapshot: Option<PathBuf> = None,
    /// The lowest score to accept, from 0 to 1.
    #[schemars(range(min = 0, max = 1))]
    min_score: Option<f64> = None,
    /// How old an entry may be.
    #[serde(deserialize_with = "optional_time")]
    #[schemars(with = "Option<Time>")]
    max_age: Option<Duration> = None,
    /// The only publishers to accept.
    publishers: Option<List<String>> = None,
    /// `deny` or `require_approval`.
    decision: Decision = Decision::Deny,
    /// The snapshot as it was when the policy was loaded, or why it could not be read.
    #[serde(skip)]
    text: Option<Result<Arc<str>, String>> = None,
});

section!(Approvals {
    /// How long a call waits for an answer while someone could give one.
    #[serde(rename = "wait_s", deserialize_with = "time")]
    #[schemars(with = "Time")]
    wait: Duration = Duration::from_secs(45),
    /// How long a request stays open, and a one-time approval stays good.
    #[serde(rename = "expire_s", deserialize_with = "timeout")]
    #[schemars(with = "Time")]
    expire: Duration = Duration::from_secs(900),
});

section!(Audit {
    record_arguments: RecordArguments = RecordArguments::Redacted,
    /// Older records are deleted.
    #[serde(deserialize_with = "above_zero::<NonZeroU32, _, _>")]
    retention_days: u32 = 90,
    /// Beyond this size the oldest records are deleted.
    #[serde(deserialize_with = "size")]
    #[schemars(with = "Size")]
    max_bytes: u64 = 2 << 30,
    /// A collector that gets each decision as a log record, over OTLP/HTTP.
    otlp: Option<Otlp> = None,
});

/// How much of a call's arguments a record keeps. Secrets are masked in every form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordArguments {
    Redacted,
    Full,
    Hashed,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping, such as { endpoint: URL }")]
pub struct Otlp {
    /// The collector's URL.
    #[serde(deserialize_with = "endpoint")]
    #[schemars(with = "Endpoint")]
    pub endpoint: Url,
}

section!(Limits {
    /// The size of one message, on every transport.
    #[serde(deserialize_with = "size")]
    #[schemars(with = "Size")]
    message_bytes: usize = 16 << 20,
    /// How long a request may go unanswered, whatever progress it reports.
    #[serde(rename = "request_timeout_s", deserialize_with = "timeout")]
    #[schemars(with = "Time")]
    request_timeout: Duration = Duration::from_secs(3600),
    /// Unanswered requests in one session, in each direction.
    #[serde(deserialize_with = "above_zero::<NonZeroUsize, _, _>")]
    open_requests: usize = 4096,
    /// Calls that wait for a person in one session. Each keeps its message in memory.
    #[serde(deserialize_with = "above_zero::<NonZeroUsize, _, _>")]
    held_calls: usize = 32,
});

fn above_zero<'de, N, T, D>(input: D) -> Result<T, D::Error>
where
    N: Deserialize<'de> + Into<T>,
    D: serde::Deserializer<'de>,
{
    N::deserialize(input).map(Into::into)
}

struct Endpoint(Url);

from_text!(Endpoint, "string");

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        web_url(text).map(Self)
    }
}

fn endpoint<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Url, D::Error> {
    Ok(Endpoint::deserialize(input)?.0)
}
