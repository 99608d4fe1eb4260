//! The rules, and where each stands in the public catalogues of threats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::detect::poison;

macro_rules! rules {
    ($($variant:ident $name:literal $threat:expr, $llm:tt $agentic:tt $atlas:tt $summary:literal $action:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
        pub enum Rule {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        impl Rule {
            pub const ALL: [Self; 13] = [$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// `MCP01` to `MCP10`. The last three rules have no code.
            pub const fn threat(self) -> Option<&'static str> {
                match self { $(Self::$variant => $threat,)* }
            }

            /// Ids in the OWASP Top 10 for LLM Applications, whose numbering changes with the year.
            pub const fn owasp_llm(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &$llm,)* }
            }

            /// Ids in the OWASP Top 10 for Agentic Applications of 2026.
            pub const fn owasp_agentic(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &$agentic,)* }
            }

            /// Techniques of MITRE ATLAS.
            pub const fn atlas(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &$atlas,)* }
            }

            /// What the rule catches.
            pub const fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }

            /// What it does then.
            pub const fn action(self) -> &'static str {
                match self { $(Self::$variant => $action,)* }
            }
        }
    };
}

rules! {
    ToolPoisoning "tool_poisoning" Some("MCP01"),
        ["LLM01:2025", "LLM03:2025"] ["ASI01", "ASI04"] ["AML.T0110", "AML.T0051.001"]
        "A definition that gives the model orders beyond using that tool"
        "Withholds the tool";
    RugPull "rug_pull" Some("MCP02"),
        ["LLM03:2025"] ["ASI04"] ["AML.T0109"]
        "A definition that differs from its pin, or a tool added later"
        "Keeps the change out of the list, and asks before a call";
    Shadowing "shadowing" Some("MCP03"),
        ["LLM03:2025"] ["ASI02", "ASI04"] ["AML.T0010.005"]
        "Another server's tool under the same or a look-alike name"
        "Flags it, and asks once for a look-alike";
    HiddenInstructions "hidden_instructions" Some("MCP04"),
        ["LLM01:2025"] ["ASI01"] ["AML.T0068", "AML.T0110"]
        "Invisible or encoded text, or orders tucked into a schema"
        "Withholds the tool";
    ArgExfiltration "arg_exfiltration" Some("MCP05"),
        ["LLM02:2025"] ["ASI02", "ASI03"] ["AML.T0086", "AML.T0055"]
        "Credentials, paths of credential files or personal data going to a server"
        "Denies the call";
    ArgSchema "arg_schema" Some("MCP06"),
        ["LLM05:2025"] ["ASI02"] ["AML.T0053"]
        "Arguments that break the pinned JSON Schema"
        "Answers with an error result that names the field";
    ResultInjection "result_injection" Some("MCP07"),
        ["LLM01:2025"] ["ASI01", "ASI06"] ["AML.T0051.001", "AML.T0099"]
        "Orders to the model inside results and other server text"
        "Blocks when sure, and otherwise delivers and flags";
    CapabilityGrant "capability_grant" Some("MCP08"),
        ["LLM06:2025"] ["ASI02", "ASI03", "ASI05"] ["AML.T0053", "AML.T0050"]
        "A call or method that the capability table does not allow"
        "Allows, asks or denies";
    ResourceGuard "resource_guard" Some("MCP09"),
        ["LLM06:2025", "LLM02:2025"] ["ASI02"] ["AML.T0053", "AML.T0081"]
        "Paths outside the allowed folders, and hosts off the list"
        "Denies the call";
    RateLimit "rate_limit" Some("MCP10"),
        ["LLM10:2025"] ["ASI02", "ASI08"] ["AML.T0034.002", "AML.T0029"]
        "Too many calls, or too much output"
        "Denies the call";
    SecretRedaction "secret_redaction" None,
        ["LLM02:2025"] ["ASI03"] ["AML.T0098", "AML.T0057"]
        "Credentials in results, errors and logs"
        "Masks them and delivers the rest";
    FlowGuard "flow_guard" None,
        ["LLM01:2025", "LLM06:2025"] ["ASI01", "ASI02"] ["AML.T0051.001", "AML.T0086"]
        "A call that acts on something planted in untrusted content"
        "Asks, even where a grant stands";
    ServerTrust "server_trust" None,
        ["LLM03:2025"] ["ASI04"] ["AML.T0010.005"]
        "A server that the trust snapshot does not vouch for"
        "Denies or asks";
}

impl Rule {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.name() == name)
    }
}

impl From<poison::Kind> for Rule {
    fn from(kind: poison::Kind) -> Self {
        match kind {
            poison::Kind::ToolPoisoning => Self::ToolPoisoning,
            poison::Kind::HiddenInstructions => Self::HiddenInstructions,
        }
    }
}
