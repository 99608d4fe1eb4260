//! Declared capabilities, which are narrowed to what the gateway can honour.

use super::{ClientKey, Context, Session, translate};
use crate::engine::Cleared;
use crate::frame::{Json, OwnedFrame, Splice, Surrogates};
use crate::mcp::{Era, Method, meta};
use crate::policy::{Decision, Mode, Policy};

pub(super) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// Extensions that bring methods of their own, each with the one that shows whether they are allowed.
const EXTENSIONS: [(&str, &str); 2] = [
    ("io.modelcontextprotocol/skills", "skills/list"),
    ("io.modelcontextprotocol/events", "events/list"),
];

impl Session {
    /// Narrows what a client offers in a request that goes to a server of `server_era`.
    pub(super) fn narrow_offer(
        &self,
        cx: &Context<'_>,
        client: ClientKey,
        cleared: &mut Cleared<'_>,
        server_era: Era,
    ) {
        let message = cleared.message();
        let offer = match message.method() {
            Method::Initialize => message.param("capabilities"),
            _ => message.meta(meta::CLIENT_CAPABILITIES),
        };
        if let Some(offer) = offer.filter(|offer| !offer.is_empty()) {
            let client_era =
                if self.parties.member(client).initialized { Era::Legacy } else { Era::Modern };
            self.narrow(
                cx.policy,
                offer,
                cleared.splice_mut(),
                client_era != server_era,
                server_era,
            );
        }
    }

    fn narrow(
        &self,
        policy: &Policy,
        offer: Json<'_>,
        splice: &mut Splice,
        crossing: bool,
        server_era: Era,
    ) {
        // A legacy server keeps the roots that it is told, and would apply them to every client.
        let keeps_state = self.shared && server_era == Era::Legacy;
        splice.retain_members(offer, |name, _| match name {
            "sampling" => !denies(policy, Method::CreateMessage.name()),
            "elicitation" => !denies(policy, Method::Elicit.name()),
            "roots" => !keeps_state && !denies(policy, Method::ListRoots.name()),
            "tasks" => !crossing && !self.shared,
            _ => true,
        });
        narrow_extensions(policy, offer, splice, crossing);
    }

    /// The members of `_meta` that make a legacy client's request a modern one.
    pub(super) fn modern_envelope(
        &self,
        cx: &Context<'_>,
        client: ClientKey,
    ) -> translate::Envelope {
        let member = self.parties.member(client);
        let offer =
            OwnedFrame::scan(member.declared.capabilities.clone().into(), Surrogates::Refuse);
        let capabilities = offer.map_or(b"{}".to_vec(), |offer| {
            let mut splice = Splice::default();
            self.narrow(cx.policy, offer.root(), &mut splice, true, Era::Modern);
            splice.apply(offer.root())
        });
        translate::Envelope {
            capabilities,
            info: member.declared.info.clone(),
            level: member.level,
        }
    }

    /// The parameters of a request of the gateway's own, around `members`.
    pub(super) fn own_params(&self, client: ClientKey, members: Option<String>) -> String {
        let modern = self.link.era() == Some(Era::Modern);
        let meta = modern.then(|| translate::meta_member(&self.parties.member(client).declared));
        format!("{{{}}}", members.into_iter().chain(meta).collect::<Vec<_>>().join(","))
    }

    /// Amends what a server declares to a client of `client_era`.
    pub(super) fn amend_greeting(
        &self,
        cx: &Context<'_>,
        cleared: &mut Cleared<'_>,
        client_era: Era,
    ) {
        let Some(declared) =
            cleared.message().result().and_then(|result| result.get("capabilities"))
        else {
            return;
        };
        let (splice, crossing) = (cleared.splice_mut(), self.link.era() != Some(client_era));
        splice.retain_members(declared, |name, _| name != "tasks" || !crossing);
        narrow_extensions(cx.policy, declared, splice, crossing);
        // The list also changes when a pin is approved or the policy is reloaded.
        if let Some(tools) = declared.get("tools") {
            splice.set_members(tools, &[("listChanged", Some(b"true"))]);
        }
    }
}

fn narrow_extensions(policy: &Policy, capabilities: Json<'_>, splice: &mut Splice, crossing: bool) {
    let Some(extensions) = capabilities.get("extensions") else { return };
    let denied = |name: &str| {
        EXTENSIONS.iter().any(|(extension, method)| *extension == name && denies(policy, method))
    };
    splice.retain_members(extensions, |name, _| {
        if name == TASKS_EXTENSION { !crossing } else { !denied(name) }
    });
}

fn denies(policy: &Policy, method: &str) -> bool {
    policy.mode == Mode::Enforce
        && policy
            .method(method)
            .map_or(Method::from_name(method) == Method::Unknown, |(decision, _)| {
                decision == Decision::Deny
            })
}
