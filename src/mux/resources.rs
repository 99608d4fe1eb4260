//! Which server a resource belongs to. URIs are left as they are, since results and apps refer to
//! them; only one that an earlier server lists too is qualified.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::lists::{RESOURCES, TEMPLATES};
use super::{Member, Mux};
use crate::session::SessionKey;

const QUALIFIED: &str = "ravelin://";
const MAX_LINKS: usize = 1024;
const MAX_LINK_BYTES: usize = 2048;

/// URIs that results have linked to, which no list need show. The oldest is forgotten.
#[derive(Default)]
pub(super) struct Links(VecDeque<(String, SessionKey)>);

impl Links {
    pub(super) fn add(&mut self, uri: &str, session: SessionKey) {
        if uri.len() <= MAX_LINK_BYTES {
            self.0.truncate(MAX_LINKS - 1);
            self.0.push_front((uri.to_owned(), session));
        }
    }

    /// The key of a session that has gone is given to another, perhaps of another client.
    pub(super) fn forget(&mut self, is_gone: impl Fn(&SessionKey) -> bool) {
        self.0.retain(|(_, session)| !is_gone(session));
    }
}

impl Mux {
    /// The server of `uri`, and the URI as that server knows it. A URI can carry anything, so it is
    /// never tried on one server after another; with `guess`, it goes to the only one it could be for.
    pub(super) fn owner_of<'u>(&self, uri: &'u str, guess: bool) -> Option<(SessionKey, &'u str)> {
        if let Some((prefix, own_uri)) =
            uri.strip_prefix(QUALIFIED).and_then(|rest| rest.split_once('/'))
        {
            return Some((self.members.get(*self.by_prefix.get(prefix)?)?.session, own_uri));
        }
        let listed = || {
            [RESOURCES, TEMPLATES]
                .into_iter()
                .find_map(|kind| self.first_to_list(kind, uri))
                .map(|member| member.session)
        };
        let linked =
            || self.links.0.iter().find(|(link, _)| link == uri).map(|(_, session)| *session);
        let session = listed().or_else(linked).or_else(|| self.by_template(uri));
        Some((session.or_else(|| self.only_candidate(uri).filter(|_| guess))?, uri))
    }

    /// How the client sees the entry `uri` of a member's list of this kind.
    pub(super) fn exposed_uri<'u>(
        &self,
        member: &Member,
        kind: usize,
        uri: &'u str,
    ) -> Cow<'u, str> {
        let is_first =
            self.first_to_list(kind, uri).is_none_or(|first| first.session == member.session);
        if is_first && !uri.starts_with(QUALIFIED) {
            uri.into()
        } else {
            format!("{QUALIFIED}{}/{uri}", member.prefix).into()
        }
    }

    fn first_to_list(&self, kind: usize, uri: &str) -> Option<&Member> {
        self.members.iter().find(|member| {
            member.shelves.get(kind).is_some_and(|shelf| shelf.original(uri).is_some())
        })
    }

    /// The first server with a template whose fixed start is the longest that `uri` has.
    fn by_template(&self, uri: &str) -> Option<SessionKey> {
        let templates = self
            .members
            .iter()
            .flat_map(|member| member.names(TEMPLATES).map(|template| (template, member.session)));
        let starts = templates
            .filter_map(|(template, session)| Some((template.split('{').next()?, session)));
        let matching = starts.filter(|(start, _)| !start.is_empty() && uri.starts_with(start));
        matching.min_by_key(|(start, _)| std::cmp::Reverse(start.len())).map(|(_, session)| session)
    }

    fn only_candidate(&self, uri: &str) -> Option<SessionKey> {
        let scheme = |uri: &str| uri.split_once(':').map(|(scheme, _)| scheme.to_owned());
        let only = |fits: &dyn Fn(&Member) -> bool| {
            let mut candidates = self.members.iter().filter(|member| fits(member));
            candidates.next().filter(|_| candidates.next().is_none()).map(|member| member.session)
        };
        only(&|member| {
            member
                .names(RESOURCES)
                .chain(member.names(TEMPLATES))
                .any(|known| scheme(known) == scheme(uri))
        })
        .or_else(|| only(&|member| member.greeting.may_offer("resources")))
    }
}

impl Member {
    fn names(&self, kind: usize) -> impl Iterator<Item = &str> {
        self.shelves.get(kind).into_iter().flat_map(|shelf| shelf.names())
    }
}
