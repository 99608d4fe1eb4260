//! Merged lists. Every server is listed anew for each request, and one that is too slow is shown as
//! it was last time.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::outward::string_at;
use super::{Asker, Board, Errand, Member, Mux, names};
use crate::frame::{Json, OwnedFrame, Splice, Surrogates, quoted};
use crate::mcp::{Code, Era, Id, Method, code, compose, meta};
use crate::session::{Incoming, Parked, SessionKey};

/// How long a list waits for a server, counted from its start if it is still starting.
const PATIENCE: Duration = Duration::from_secs(5);
/// One server's share of one list. What lies beyond is left out.
const MAX_PAGES: usize = 1000;
const MAX_SHELF_BYTES: usize = 64 << 20;
/// A merged page ends after this much, well below what SDK clients accept.
const PAGE_BYTES: usize = 2 << 20;

pub(super) struct Kind {
    method: Method,
    capability: &'static str,
    /// The member that identifies an entry.
    key: &'static str,
    changed: Option<Method>,
}

pub(super) const TOOLS: usize = 0;
pub(super) const PROMPTS: usize = 1;
pub(super) const RESOURCES: usize = 2;
pub(super) const TEMPLATES: usize = 3;
pub(super) const KINDS: [Kind; 5] = [
    Kind {
        method: Method::ListTools,
        capability: "tools",
        key: "name",
        changed: Some(Method::ToolsChanged),
    },
    Kind {
        method: Method::ListPrompts,
        capability: "prompts",
        key: "name",
        changed: Some(Method::PromptsChanged),
    },
    Kind {
        method: Method::ListResources,
        capability: "resources",
        key: "uri",
        changed: Some(Method::ResourcesChanged),
    },
    Kind {
        method: Method::ListTemplates,
        capability: "resources",
        key: "uriTemplate",
        changed: Some(Method::ResourcesChanged),
    },
    Kind { method: Method::ListTasks, capability: "tasks", key: "taskId", changed: None },
];

pub(super) fn kind_of(method: Method) -> Option<usize> {
    KINDS.iter().position(|kind| kind.method == method)
}

/// One server's entries of one list.
#[derive(Default)]
pub(super) struct Shelf {
    stock: Stock,
    fetch: Option<Fetch>,
    /// The client has been answered without the fetch that is under way.
    missed: bool,
}

#[derive(Default, PartialEq)]
struct Stock {
    entries: Vec<Entry>,
    /// From the name that the client sees to the server's own.
    originals: HashMap<String, String>,
    bytes: usize,
    ttl_ms: Option<u64>,
}

/// An entry's JSON text, around the value that identifies it.
#[derive(PartialEq)]
struct Entry {
    before: String,
    name: String,
    after: String,
}

struct Fetch {
    era: Era,
    /// The client's `_meta`, which a modern server needs with each page.
    meta: Option<String>,
    patient_until: Instant,
    pages: usize,
    stock: Stock,
}

impl Shelf {
    pub(super) fn original(&self, merged: &str) -> Option<&str> {
        self.stock.originals.get(merged).map(String::as_str)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.stock.entries.iter().map(|entry| entry.name.as_str())
    }

    fn is_awaited(&self, now: Instant) -> bool {
        self.fetch.as_ref().is_some_and(|fetch| now < fetch.patient_until)
    }
}

impl Stock {
    fn add_page(&mut self, kind: &Kind, prefix: &str, result: Json<'_>) {
        let ttl_ms = result.get("ttlMs").and_then(Json::as_u64).unwrap_or(0);
        self.ttl_ms = Some(self.ttl_ms.map_or(ttl_ms, |least| least.min(ttl_ms)));
        for entry in kind
            .method
            .list_member()
            .and_then(|member| result.get(member))
            .into_iter()
            .flat_map(Json::items)
        {
            let Some((key, original)) = string_at(entry, kind.key) else {
                continue;
            };
            let name = match kind.key {
                "name" => names::merged(prefix, original),
                "taskId" => [prefix, names::SEPARATOR, original].concat(),
                _ => original.to_owned(),
            };
            if self.bytes < MAX_SHELF_BYTES
                && self.originals.try_insert(name.clone(), original.to_owned()).is_ok()
            {
                let text = |start: u32, end: u32| {
                    String::from_utf8_lossy(
                        entry.frame_bytes().get(start as usize..end as usize).unwrap_or_default(),
                    )
                    .into_owned()
                };
                let (whole, key) = (entry.span(), key.span());
                self.bytes += entry.raw().len();
                self.entries.push(Entry {
                    before: text(whole.start, key.start),
                    name,
                    after: text(key.end, whole.end),
                });
            }
        }
    }
}

impl Mux {
    pub(super) fn take_list(
        &mut self,
        board: &mut Board<'_, '_>,
        request: Incoming<'_>,
        kind: usize,
    ) {
        let asker = Asker::of(&request);
        match request
            .message
            .param("cursor")
            .filter(|cursor| !cursor.is_null())
            .map(|cursor| cursor.as_str()?.parse().ok())
        {
            Some(Some(offset)) => self.answer_list(board, &asker, kind, offset),
            Some(None) => self.refuse(
                board,
                &request,
                Code::InvalidInput,
                code::INVALID_PARAMS,
                "the cursor is not one that this list gave",
            ),
            None => {
                self.listings.push((asker, kind));
                self.fetch_for(board, &request, None, &[kind]);
                self.settle_lists(board);
            }
        }
    }

    /// Lists one member, or all, on behalf of `request`.
    pub(super) fn fetch_for(
        &mut self,
        board: &mut Board<'_, '_>,
        request: &Incoming<'_>,
        only: Option<usize>,
        kinds: &[usize],
    ) {
        let meta =
            request.message.param("_meta").filter(|_| request.era == Era::Modern).map(|meta| {
                let mut splice = Splice::default();
                splice.retain_members(meta, |key, _| key != "progressToken");
                String::from_utf8_lossy(&splice.apply(meta)).into_owned()
            });
        let mut started = Vec::new();
        for (_, member) in self
            .members
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| only.is_none_or(|only| only == *index))
        {
            let patient_until = member.starting_since().unwrap_or(board.cx.now) + PATIENCE;
            let shelves = member
                .shelves
                .iter_mut()
                .zip(&KINDS)
                .enumerate()
                .filter(|(kind, _)| kinds.contains(kind));
            for (kind, (shelf, _)) in shelves.filter(|(_, (shelf, kind))| {
                shelf.fetch.is_none() && member.greeting.may_offer(kind.capability)
            }) {
                shelf.fetch = Some(Fetch {
                    era: request.era,
                    meta: meta.clone(),
                    patient_until,
                    pages: 0,
                    stock: Stock::default(),
                });
                started.push((member.session, kind));
            }
        }
        for (session, kind) in started {
            self.fetch_page(board, session, kind, None);
        }
    }

    fn fetch_page(
        &mut self,
        board: &mut Board<'_, '_>,
        session: SessionKey,
        kind: usize,
        cursor: Option<&str>,
    ) {
        let route = self.errand(session, Errand::List(kind));
        let fetch = self
            .member_mut(session)
            .and_then(|member| member.shelves.get_mut(kind)?.fetch.as_mut());
        let (Some(fetch), Some(Kind { method, .. })) = (fetch, KINDS.get(kind)) else { return };
        fetch.pages += 1;
        let members = cursor.map(|cursor| format!(r#""cursor":{}"#, quoted(cursor))).into_iter();
        let params = members
            .chain(fetch.meta.iter().map(|meta| format!(r#""_meta":{meta}"#)))
            .collect::<Vec<_>>()
            .join(",");
        let id = Id::string("ravelin-list");
        let request = compose::request(&id, *method, format_args!("{{{params}}}"));
        board.send_parked(session, Parked::own(route, fetch.era, Some(id), *method, request));
    }

    /// A session's answer for a page, which the engine has cleared.
    pub(super) fn note_page(
        &mut self,
        board: &mut Board<'_, '_>,
        session: SessionKey,
        kind: usize,
        reply: &[u8],
    ) {
        let Some((Member { prefix, shelves, .. }, list)) =
            self.member_mut(session).zip(KINDS.get(kind))
        else {
            return;
        };
        let Some((shelf, mut fetch)) =
            shelves.get_mut(kind).and_then(|shelf| shelf.fetch.take().map(|fetch| (shelf, fetch)))
        else {
            return;
        };
        let frame = OwnedFrame::scan(reply.to_vec(), Surrogates::Replace).ok();
        if let Some(result) = frame.as_ref().and_then(|frame| frame.root().get("result")) {
            fetch.stock.add_page(list, prefix, result);
            if let Some(cursor) = result.str_at("nextCursor").filter(|_| fetch.pages < MAX_PAGES) {
                shelf.fetch = Some(fetch);
                return self.fetch_page(board, session, kind, Some(cursor));
            }
        }
        let is_news =
            std::mem::take(&mut shelf.missed) && shelf.stock.entries != fetch.stock.entries;
        shelf.stock = fetch.stock;
        if let Some(changed) = list.changed.filter(|_| is_news) {
            self.announce(board.cx, changed);
        }
        self.settle_lists(board);
        self.reroute(board);
    }

    /// Answers the lists that need wait no longer.
    pub(super) fn settle_lists(&mut self, board: &mut Board<'_, '_>) {
        let (now, members) = (board.cx.now, &self.members);
        let due = self.listings.extract_if(.., |(_, kind)| !is_awaited(members, *kind, now));
        for (asker, kind) in due.collect::<Vec<_>>() {
            for shelf in self.members.iter_mut().filter_map(|member| member.shelves.get_mut(kind)) {
                shelf.missed = shelf.fetch.is_some();
            }
            self.answer_list(board, &asker, kind, 0);
        }
    }

    /// Whether any list of any server is still worth waiting for.
    pub(super) fn awaits_lists(&self, now: Instant) -> bool {
        (0..KINDS.len()).any(|kind| is_awaited(&self.members, kind, now))
    }

    fn answer_list(&self, board: &mut Board<'_, '_>, asker: &Asker, kind: usize, offset: usize) {
        let shelves =
            || self.members.iter().filter_map(|member| Some((member, member.shelves.get(kind)?)));
        let mut entries = shelves()
            .flat_map(|(member, shelf)| {
                shelf.stock.entries.iter().map(move |entry| (member, entry))
            })
            .enumerate()
            .skip(offset);
        let mut page = String::new();
        while page.len() < PAGE_BYTES
            && let Some((_, (member, Entry { before, name, after }))) = entries.next()
        {
            let name = if matches!(kind, RESOURCES | TEMPLATES) {
                self.exposed_uri(member, kind, name)
            } else {
                name.into()
            };
            page.extend([if page.is_empty() { "" } else { "," }, before, &quoted(&name), after]);
        }
        let member = KINDS.get(kind).and_then(|kind| kind.method.list_member()).unwrap_or_default();
        let cursor = entries
            .next()
            .map(|(next, _)| format!(r#","nextCursor":"{next}""#))
            .unwrap_or_default();
        let modern = (asker.era == Era::Modern).then(|| {
            let ttl_ms = shelves().filter_map(|(_, shelf)| if shelf.missed { Some(0) } else { shelf.stock.ttl_ms }).min().unwrap_or(0);
            let (key, info) = (meta::SERVER_INFO, compose::own_info());
            format!(r#","resultType":"complete","ttlMs":{ttl_ms},"cacheScope":"private","_meta":{{"{key}":{info}}}"#)
        });
        let result = format_args!(
            r#"{{"{member}":[{page}]{cursor}{}}}"#,
            modern.as_deref().unwrap_or_default()
        );
        asker.answer(board.cx, result);
    }
}

fn is_awaited(members: &[Member], kind: usize, now: Instant) -> bool {
    members.iter().filter_map(|member| member.shelves.get(kind)).any(|shelf| shelf.is_awaited(now))
}
