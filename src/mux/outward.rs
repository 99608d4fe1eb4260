//! What the sessions have for the client, on its way out through the mux.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::lists::RESOURCES;
use super::{Board, Errand, FIRST_OWN_STREAM, Member, Mux, names};
use crate::frame::{Json, OwnedFrame, Splice, Surrogates};
use crate::mcp::{Method, meta};
use crate::session::{Delivery, Route, SessionKey};

/// A cleared message from a session.
pub(super) struct Outward<'a> {
    pub(super) route: Route,
    pub(super) delivery: Delivery,
    pub(super) method: Method,
    pub(super) from: Option<SessionKey>,
    pub(super) bytes: &'a [u8],
}

impl Mux {
    /// Gives the message as the client is to see it, unless it was for the mux itself.
    pub(super) fn handle_outward<'a>(
        &mut self,
        board: &mut Board<'_, '_>,
        message: Outward<'a>,
    ) -> Option<(Route, Cow<'a, [u8]>)> {
        let route = if message.route.stream.0 >= FIRST_OWN_STREAM {
            self.take_own(board, &message)?
        } else {
            message.route
        };
        let is_change = matches!(
            message.method,
            Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged
        );
        if is_change
            && route == Route::general(self.client)
            && self.hello.is_some()
            && !self.is_greeted()
        {
            return None;
        }
        let edited = message
            .from
            .filter(|_| may_need_edits(&message))
            .and_then(|from| self.edit(from, &message));
        Some((route, edited.map_or(message.bytes.into(), Cow::Owned)))
    }

    /// Takes a message on one of the mux's own streams, and gives its route if it goes on.
    fn take_own(&mut self, board: &mut Board<'_, '_>, message: &Outward<'_>) -> Option<Route> {
        let (session, errand) = *self.errands.get(&message.route.stream)?;
        if message.delivery == Delivery::Message {
            return match errand {
                Errand::Listen(number) if message.method == Method::Acknowledged => {
                    self.note_part(board, session, number, true);
                    None
                }
                Errand::Listen(number) => self.listen_route(number),
                // A server's own request or log, which merely rode on this stream.
                _ => Some(Route::general(self.client)).filter(|_| self.hello.is_some()),
            };
        }
        self.errands.remove(&message.route.stream);
        match errand {
            Errand::Greeting => self.note_greeting(board, session, message.bytes),
            Errand::List(kind) => self.note_page(board, session, kind, message.bytes),
            Errand::Listen(number) => self.note_part(board, session, number, false),
            Errand::Notice => {}
        }
        None
    }

    /// Puts task ids and resources in the client's terms, and says which server is asking.
    fn edit(&mut self, from: SessionKey, message: &Outward<'_>) -> Option<Vec<u8>> {
        let member = self.members.iter().find(|member| member.session == from)?;
        let frame = OwnedFrame::scan(message.bytes.to_vec(), Surrogates::Replace).ok()?;
        let body = frame.root().get("result").or_else(|| frame.root().get("params"))?;
        let links = body
            .get("content")
            .into_iter()
            .flat_map(Json::items)
            .filter(|block| block.str_at("type") == Some("resource_link"));
        links.filter_map(|block| block.str_at("uri")).for_each(|uri| self.links.add(uri, from));

        let mut splice = Splice::default();
        let tasks = [Some(body), body.get("task"), body.dig(&["_meta", meta::RELATED_TASK])];
        for (task, id) in tasks.into_iter().filter_map(|task| string_at(task?, "taskId")) {
            splice.replace_string(task, &[&member.prefix, names::SEPARATOR, id].concat());
        }
        if let Some((value, uri)) =
            string_at(body, "uri").filter(|_| message.method == Method::ResourceUpdated)
        {
            splice.replace_string(value, &self.exposed_uri(member, RESOURCES, uri));
        }
        let inputs = body
            .get("inputRequests")
            .into_iter()
            .flat_map(Json::members)
            .filter_map(|(_, input)| input.get("params"));
        for question in inputs.chain(Some(body).filter(|_| message.method == Method::Elicit)) {
            name_the_asker(&mut splice, member, question);
        }
        Some(splice.apply(frame.root()))
    }
}

fn may_need_edits(message: &Outward<'_>) -> bool {
    static WORDS: LazyLock<[Finder<'static>; 3]> = LazyLock::new(|| {
        [r#""taskId""#, r#""resource_link""#, r#""inputRequests""#].map(Finder::new)
    });
    matches!(message.method, Method::Elicit | Method::ResourceUpdated)
        || WORDS.iter().any(|word| word.find(message.bytes).is_some())
        || may_escape_a_letter(message.bytes)
}

/// No honest encoder does, but a word that is spelled so would not be found.
fn may_escape_a_letter(bytes: &[u8]) -> bool {
    static START: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u00"));
    START
        .find_iter(bytes)
        .any(|at| matches!(bytes.get(at + START.needle().len()), Some(b'4'..=b'7')))
}

/// A member that is a string, and its text.
pub(super) fn string_at<'f>(object: Json<'f>, key: &str) -> Option<(Json<'f>, &'f str)> {
    let value = object.get(key)?;
    Some((value, value.as_str()?))
}

/// The client sees one server, so its user could not otherwise tell who asks.
fn name_the_asker(splice: &mut Splice, member: &Member, params: Json<'_>) {
    if let Some((message, text)) = string_at(params, "message") {
        splice.replace_string(message, &format!("[{}] {text}", member.name));
    }
}
