//! What a panic costs: the sessions that were involved, and their clients.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use crate::gateway::hub::{Blame, State};
use crate::session::{ClientKey, SessionKey};

impl State {
    /// A session that has panicked cannot be trusted with another message. Its clients end with
    /// it, since the request that was in hand can no longer be answered.
    #[cold]
    pub(in crate::gateway) fn end_after_panic(&mut self, blame: Blame) {
        let (sessions, clients) = self.involved(blame);
        tracing::error!(
            sessions = sessions.len(),
            "an internal error has ended these sessions; please report it"
        );
        for key in &sessions {
            self.survives(|state| {
                state.board.with_session(*key, |session, cx| {
                    session.close(cx, "the gateway had an internal error")
                })
            });
        }
        if !self.survives(Self::flush) {
            // What was waiting to go out is lost, and it may have been anyone's.
            self.board.clear();
            if !matches!(blame, Blame::Everyone) {
                return self.end_after_panic(Blame::Everyone);
            }
        }
        sessions.into_iter().for_each(|key| self.retire(key));
        for key in clients {
            let outlet = self.roster.clients.get(&key).map(|client| Rc::clone(&client.outlet));
            self.survives(|state| state.disconnect(key));
            outlet.into_iter().for_each(|outlet| outlet.ended());
        }
    }

    fn involved(&self, blame: Blame) -> (Vec<SessionKey>, Vec<ClientKey>) {
        let roster = &self.roster;
        let (sessions, mut clients) = match blame {
            Blame::Client(client) => (roster.sessions_of(client).to_vec(), vec![client]),
            Blame::Session(session) => (vec![session], Vec::new()),
            Blame::Everyone => (
                roster.sessions.keys().copied().collect(),
                roster.clients.keys().copied().collect(),
            ),
        };
        let seats = sessions.iter().filter_map(|key| roster.sessions.get(key));
        clients.extend(seats.flat_map(|seat| &seat.clients));
        (sessions, clients)
    }

    /// Whatever panicked once may do so again while it is cleared away.
    fn survives(&mut self, step: impl FnOnce(&mut Self)) -> bool {
        catch_unwind(AssertUnwindSafe(|| step(self))).is_ok()
    }
}
