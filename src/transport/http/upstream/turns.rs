//! Order between posts, which travel on separate connections and could overtake each other.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Turns(Rc<Queue>);

#[derive(Default)]
struct Queue {
    issued: Cell<u64>,
    /// The turns that later ones wait for, oldest first.
    holding: RefCell<VecDeque<u64>>,
    released: Notify,
}

/// A post's place in line. If it holds up later posts, it does so until it is dropped.
pub(super) struct Turn {
    queue: Rc<Queue>,
    number: u64,
}

impl Turns {
    /// A place behind the holding turns that are already taken.
    pub fn follow(&self) -> Turn {
        self.0.issued.update(|issued| issued + 1);
        Turn { queue: Rc::clone(&self.0), number: self.0.issued.get() }
    }

    /// The same, and later turns wait for this one.
    pub fn hold(&self) -> Turn {
        let turn = self.follow();
        self.0.holding.borrow_mut().push_back(turn.number);
        turn
    }
}

impl Turn {
    pub async fn wait(&self) {
        while self.queue.holding.borrow().front().is_some_and(|&oldest| oldest < self.number) {
            self.queue.released.notified().await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut holding = self.queue.holding.borrow_mut();
        if let Ok(position) = holding.binary_search(&self.number) {
            holding.remove(position);
            self.queue.released.notify_waiters();
        }
    }
}
