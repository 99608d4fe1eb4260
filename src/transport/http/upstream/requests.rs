//! The requests that still wait for their response.

use std::cell::RefCell;
use std::task::Waker;

use hashbrown::HashMap;
use tokio::task::AbortHandle;

#[derive(Default)]
pub(super) struct Requests(RefCell<HashMap<u64, Open>>);

struct Open {
    task: AbortHandle,
    on_finish: Option<Waker>,
}

impl Requests {
    pub fn open(&self, tag: u64, task: AbortHandle) {
        self.0.borrow_mut().insert(tag, Open { task, on_finish: None });
    }

    pub fn is_open(&self, tag: u64) -> bool {
        self.0.borrow().contains_key(&tag)
    }

    /// Like [`is_open`](Self::is_open), and has `waker` woken when that changes.
    pub fn watch(&self, tag: u64, waker: &Waker) -> bool {
        self.0
            .borrow_mut()
            .get_mut(&tag)
            .map(|open| open.on_finish.get_or_insert_with(|| waker.clone()))
            .is_some()
    }

    /// Returns whether the request was open.
    pub fn finish(&self, tag: u64) -> bool {
        let open = self.0.borrow_mut().remove(&tag);
        open.map(|open| open.on_finish.map(Waker::wake)).is_some()
    }

    pub fn cancel(&self, tag: u64) {
        let open = self.0.borrow_mut().remove(&tag);
        if let Some(open) = open {
            open.task.abort();
        }
    }

    pub fn cancel_all(&self) -> Vec<u64> {
        let cancel = |(tag, open): (u64, Open)| {
            open.task.abort();
            tag
        };
        self.0.take().into_iter().map(cancel).collect()
    }
}
