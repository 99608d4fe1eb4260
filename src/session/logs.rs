//! A server's logs. It logs at the lowest level that a client wants, and each gets what it asked for.

use serde_json::json;

use super::from_client::answer_empty;
use super::open::Purpose;
use super::{ClientKey, Context, Incoming, Session};
use crate::frame::Json;
use crate::mcp::{Era, Message, Method, code};

/// The least severe first.
const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// The severity of a log message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(usize, &'static str);

impl Level {
    pub(super) fn of(value: Json<'_>) -> Option<Self> {
        LEVELS
            .into_iter()
            .enumerate()
            .map(|(rank, name)| Self(rank, name))
            .find(|level| Some(level.1) == value.as_str())
    }

    pub(super) fn name(self) -> &'static str {
        self.1
    }
}

impl Session {
    /// `logging/setLevel`. The server of a lone legacy client gets it as it is.
    pub(super) fn take_level(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let (client, level) =
            (request.route.client, request.message.param("level").and_then(Level::of));
        let is_direct = !self.shared && self.link.era() == Some(Era::Legacy);
        if level.is_none() && !is_direct {
            let why = format!("`level` must be one of {}", LEVELS.join(", "));
            return self.refuse_as(cx, &request, code::INVALID_PARAMS, &why);
        }
        self.parties.member_mut(client).level = level;
        if is_direct {
            self.server_level = level;
            return self.relay(cx, request);
        }
        self.lower_server_level(cx, client, level);
        answer_empty(cx, &request);
    }

    /// Makes a legacy server log at `level` at least. Each client is then sent what it asked for.
    pub(super) fn lower_server_level(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        level: Option<Level>,
    ) {
        let Some(level) = level.filter(|level| self.server_level.is_none_or(|set| *level < set))
        else {
            return;
        };
        if self.link.greeting().is_some_and(|greeting| {
            greeting.revision.era() == Era::Legacy && greeting.declares(&["logging"])
        }) {
            self.server_level = Some(level);
            // If it is refused the server keeps its level, and the refusal is on record.
            let _ = self.send_own(
                cx,
                client,
                Purpose::Chore,
                Method::SetLevel,
                &json!({ "level": level.name() }).to_string(),
            );
        }
    }

    /// Gives a server that has just started the level of its last life.
    pub(super) fn restore_level(&mut self, cx: &mut Context<'_>) {
        self.lower_server_level(cx, self.parties.founder(), self.parties.lowest_level());
    }

    pub(super) fn take_log(
        &mut self,
        cx: &mut Context<'_>,
        parent: Option<u64>,
        notice: Message<'_>,
    ) {
        let severity = notice.param("level").and_then(Level::of);
        let wanted = |level: Option<Level>| {
            level.is_some_and(|level| severity.is_none_or(|severity| severity >= level))
        };
        let parent =
            self.parent_of(parent, |_, relay| relay.era == Era::Legacy || wanted(relay.level));
        let route = match parent.and_then(|id| self.open.get(&id)?.relay()) {
            Some(relay) if relay.era == Era::Modern => {
                Some(relay.route).filter(|_| wanted(relay.level) && relay.away.is_none())
            }
            Some(relay) => Some(relay.route),
            None => {
                self.route_for(None).filter(|route| self.parties.member(route.client).initialized)
            }
        };
        // One client's `logging/setLevel` must not decide what another one gets.
        let level =
            route.and_then(|route| self.parties.member(route.client).level).filter(|_| self.shared);
        self.pass_notice(cx, route.filter(|_| level.is_none() || wanted(level)), notice);
    }
}
