//! The checks that a client's frame passes before it is routed anywhere.

use serde_json::json;

use super::{Context, Delivery, Outbox, Route, Status};
use crate::engine::Ticket;
use crate::frame::{Json, Kind, Salvage, ScanError, Surrogates};
use crate::mcp::{
    Code, Era, Form, Id, Message, Method, Refusal, Revision, Shape, Violation, code, compose, meta,
};

/// How many requests of a refused batch are answered one by one.
const MAX_BATCH_ANSWERS: usize = 256;
/// The buffers on which a parked message up to this size was scanned are kept for the next.
const SPARED_BYTES: usize = 16 << 10;

/// The headers in which a modern HTTP request repeats parts of its body, as plain text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors {
    pub version: Option<String>,
    pub method: Option<String>,
    pub name: Option<String>,
    /// Each name comes without `Mcp-Param-`.
    pub params: Vec<(String, String)>,
}

/// How a client's frame came.
#[derive(Clone, Copy)]
pub enum Arrival<'a> {
    Stdio,
    /// In a legacy HTTP session.
    Session,
    /// On a modern POST. `None` stands for headers that are repeated or malformed.
    Stateless(Option<&'a Mirrors>),
}

/// A peer's frame that could not be scanned.
#[derive(Clone, Copy)]
pub enum Unreadable<'a> {
    Invalid(&'a [u8], ScanError),
    Oversized { head: &'a [u8], tail: &'a [u8] },
}

impl<'a> Unreadable<'a> {
    pub fn ends(self) -> (&'a [u8], &'a [u8]) {
        match self {
            Self::Invalid(bytes, _) => (bytes, bytes),
            Self::Oversized { head, tail } => (head, tail),
        }
    }

    pub(super) fn fault(self, limit: usize) -> (Code, String) {
        match self {
            Self::Invalid(_, error) => (Code::InvalidInput, error.to_string()),
            Self::Oversized { .. } => (
                Code::ResourceLimit,
                format!("it is larger than `limits.message_bytes` ({limit} bytes)"),
            ),
        }
    }
}

/// A client's message that is well formed for its era.
#[derive(Clone, Copy)]
pub struct Incoming<'f> {
    pub message: Message<'f>,
    pub route: Route,
    pub era: Era,
    /// The `Mcp-Param-*` headers, if it came on a modern POST.
    pub(super) headers: Option<&'f [(String, String)]>,
    pub(super) history: History,
    /// The round that this request continues.
    pub(super) earlier: Option<&'f Ticket>,
}

/// What has already been done for a request that is taken up again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    pub(super) waited_for_server: bool,
    pub(super) waited_for_list: bool,
    pub(super) resent: bool,
    /// Its client has been sent away for input, which was the one answer under its id.
    pub(super) answered: bool,
    pub(super) questioned: bool,
    pub(super) rounds: u8,
}

impl<'f> Incoming<'f> {
    pub fn admit(root: Json<'f>, route: Route, arrival: Arrival<'f>) -> Result<Self, Rejected> {
        let message =
            Message::parse(root).map_err(|violation| Rejected::violation(root, violation))?;
        let mut incoming = Self {
            message,
            route,
            era: Era::Legacy,
            headers: None,
            history: History::default(),
            earlier: None,
        };
        if message.shape() != Shape::Request {
            return Ok(incoming);
        }
        let version = message.meta(meta::PROTOCOL_VERSION);
        let only_modern = matches!(message.method(), Method::Discover | Method::Listen);
        if version.is_some() || only_modern || matches!(arrival, Arrival::Stateless(_)) {
            check_modern(&message, version, arrival).map_err(|fault| fault.rejection(&message))?;
            incoming.era = Era::Modern;
        }
        if let Arrival::Stateless(Some(mirrors)) = arrival {
            incoming.headers = Some(&mirrors.params);
        }
        Ok(incoming)
    }

    /// The same message, to be answered elsewhere.
    pub fn rerouted(self, route: Route) -> Self {
        Self { route, ..self }
    }

    pub fn id(&self) -> Id {
        self.message.id().and_then(Id::of).unwrap_or_else(Id::null)
    }

    /// A copy that can wait.
    pub fn park(&self) -> Parked {
        self.park_as(self.message.root().raw().to_vec())
    }

    /// The same request in other words.
    pub fn park_as(&self, bytes: Vec<u8>) -> Parked {
        Parked {
            bytes,
            route: self.route,
            id: self.message.id().and_then(Id::of).filter(|_| !self.message.is_reply()),
            era: self.era,
            method: self.message.method(),
            headers: self.headers.map(<[_]>::to_vec),
            history: self.history,
            earlier: self.earlier.cloned(),
        }
    }
}

/// A client's message that has been put aside. It is judged when it is taken up again.
#[derive(Clone)]
pub struct Parked {
    pub bytes: Vec<u8>,
    pub route: Route,
    /// Set if it is a request.
    pub id: Option<Id>,
    pub era: Era,
    pub method: Method,
    headers: Option<Vec<(String, String)>>,
    pub(super) history: History,
    pub(super) earlier: Option<Ticket>,
}

impl Parked {
    /// A message that the gateway sends on a client's behalf.
    pub fn own(route: Route, era: Era, id: Option<Id>, method: Method, bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            route,
            id,
            era,
            method,
            headers: None,
            history: History::default(),
            earlier: None,
        }
    }

    /// Calls `handle` with the message, or refuses it if editing it took it past a limit.
    pub fn resume<'a>(
        self,
        cx: &mut Context<'a>,
        handle: impl FnOnce(&mut Context<'a>, Incoming<'_>),
    ) {
        cx.restart();
        let mut scanner = cx.outbox.spare_scanner.take().unwrap_or_default();
        let frame = scanner.scan(&self.bytes, Surrogates::Refuse).ok();
        match frame.as_ref().and_then(|frame| Message::parse(frame.root()).ok()) {
            Some(message) => {
                let Self { route, era, history, .. } = self;
                let (headers, earlier) = (self.headers.as_deref(), self.earlier.as_ref());
                handle(cx, Incoming { message, route, era, headers, history, earlier });
            }
            None => self.refuse(cx.outbox, &Refusal::new(Code::ResourceLimit, TOO_DEEP)),
        }
        drop(frame);
        cx.outbox.spare_scanner = (self.bytes.len() <= SPARED_BYTES).then_some(scanner);
    }

    pub fn refuse(&self, outbox: &mut Outbox, refusal: &Refusal) {
        if let Some(id) = &self.id {
            outbox.refuse(self.route, id, self.era, refusal);
        }
    }
}

const TOO_DEEP: &str =
    "Ravelin could not pass this request on: translated, it is nested too deeply.";

/// A client's frame that goes no further.
pub struct Rejected {
    pub code: Code,
    /// For the record and the reply. It repeats nothing of the frame.
    pub why: String,
    /// The id of the gateway's request, if the frame was meant as the reply to one.
    pub answered: Option<u64>,
    ids: Vec<Id>,
    protocol_code: i64,
    data: Option<serde_json::Value>,
    status: Status,
}

impl Rejected {
    /// `limit` is `limits.message_bytes`.
    pub fn unreadable(frame: Unreadable<'_>, limit: usize) -> Self {
        let protocol_code = match frame {
            Unreadable::Invalid(
                _,
                ScanError::Syntax(_) | ScanError::Encoding | ScanError::LoneSurrogate,
            ) => code::PARSE_ERROR,
            Unreadable::Invalid(..) => code::INVALID_REQUEST,
            Unreadable::Oversized { .. } => code::REFUSED,
        };
        let ((head, tail), (code, why)) = (frame.ends(), frame.fault(limit));
        Self::salvaged(&Salvage::of(head, tail), code, protocol_code, why)
    }

    fn violation(root: Json<'_>, violation: Violation) -> Self {
        let salvage = Salvage::of(root.raw(), b"");
        let mut rejected = Self::salvaged(
            &salvage,
            Code::InvalidInput,
            code::INVALID_REQUEST,
            violation.to_string(),
        );
        let requests = root.items().filter(|item| item.get("method").is_some());
        let batched: Vec<Id> =
            requests.filter_map(|item| Id::of(item.get("id")?)).take(MAX_BATCH_ANSWERS).collect();
        if !batched.is_empty() {
            rejected.ids = batched;
        }
        rejected
    }

    fn salvaged(salvage: &Salvage, code: Code, protocol_code: i64, why: String) -> Self {
        let id = salvage.id.as_deref().map(Id::written);
        // A reply is never answered: its id is from the other side's series.
        let (ids, answered) = match salvage.has_outcome && !salvage.has_method {
            true => (Vec::new(), id.and_then(|id| id.as_number())),
            false => (vec![id.unwrap_or_else(Id::null)], None),
        };
        Self { code, why, answered, ids, protocol_code, data: None, status: Status::BadRequest }
    }

    /// Sends the answer. `refusal` is what the engine recorded.
    pub fn answer(self, outbox: &mut Outbox, route: Route, mut refusal: Refusal) {
        refusal.form = Form::Error(self.protocol_code);
        // An HTTP stream takes exactly one reply.
        let one_reply = route != Route::general(route.client);
        let ids = if one_reply && self.ids.len() != 1 { vec![Id::null()] } else { self.ids };
        for id in ids {
            let reply = match &self.data {
                Some(data) => compose::error(
                    &id,
                    json!({ "code": self.protocol_code, "message": self.why, "data": data }),
                ),
                None => refusal.reply(&id, Era::Legacy),
            };
            outbox.tell(route, Delivery::Reply(self.status), reply);
        }
    }
}

/// How a request falls short of the modern era, in the order of the checks.
enum Fault<'f> {
    Envelope,
    Header(&'static str),
    Version(&'f str),
    Removed,
}

impl Fault<'_> {
    fn rejection(self, message: &Message<'_>) -> Rejected {
        let supported = Revision::LATEST.name();
        let (protocol_code, why) = match self {
            Self::Envelope => {
                let (version, capabilities) = (meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES);
                (
                    code::INVALID_PARAMS,
                    format!("`params._meta` needs `{version}` and `{capabilities}`"),
                )
            }
            Self::Header(name) => (
                code::HEADER_MISMATCH,
                format!("{name} is missing, malformed or differs from the body"),
            ),
            Self::Version(_) => (
                code::UNSUPPORTED_VERSION,
                format!("Unsupported protocol version; use {supported} or `initialize`"),
            ),
            Self::Removed => (
                code::METHOD_NOT_FOUND,
                format!("`{}` is not a method of {supported}", message.method().name()),
            ),
        };
        Rejected {
            code: Code::InvalidInput,
            why,
            answered: None,
            ids: message.id().and_then(Id::of).into_iter().collect(),
            protocol_code,
            data: if let Self::Version(asked) = self {
                Some(json!({ "supported": [supported], "requested": asked }))
            } else {
                None
            },
            status: if matches!(self, Self::Removed) {
                Status::NotFound
            } else {
                Status::BadRequest
            },
        }
    }
}

fn check_modern<'f>(
    message: &Message<'f>,
    version: Option<Json<'f>>,
    arrival: Arrival<'_>,
) -> Result<(), Fault<'f>> {
    let declares_capabilities =
        message.meta(meta::CLIENT_CAPABILITIES).is_some_and(|value| value.kind() == Kind::Object);
    let version =
        version.and_then(Json::as_str).filter(|_| declares_capabilities).ok_or(Fault::Envelope)?;
    match arrival {
        Arrival::Stdio => {}
        Arrival::Session => return Err(Fault::Header("MCP-Protocol-Version")),
        Arrival::Stateless(mirrors) => {
            check_mirrors(message, version, mirrors.ok_or(Fault::Header("an Mcp-* header"))?)?
        }
    }
    if version != Revision::LATEST.name() {
        return Err(Fault::Version(version));
    }
    match message.method() {
        Method::Initialize
        | Method::Ping
        | Method::SetLevel
        | Method::Subscribe
        | Method::Unsubscribe => Err(Fault::Removed),
        Method::TaskResult | Method::ListTasks => Err(Fault::Removed),
        _ => Ok(()),
    }
}

fn check_mirrors(
    message: &Message<'_>,
    version: &str,
    mirrors: &Mirrors,
) -> Result<(), Fault<'static>> {
    let subject = message.subject();
    if mirrors.version.as_deref() != Some(version) {
        Err(Fault::Header("MCP-Protocol-Version"))
    } else if mirrors.method.as_deref() != Some(message.method_name()) {
        Err(Fault::Header("Mcp-Method"))
    } else if subject.is_some() && mirrors.name.as_deref() != subject {
        Err(Fault::Header("Mcp-Name"))
    } else {
        Ok(())
    }
}
