//! The calls into user code, which wait until the core is not borrowed.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::peer::shared::DeferredCall;
use crate::remote::{Exposure, Notice};
use crate::wire::index::Label;

/// A handler, shared by all the links of its endpoint.
pub(crate) struct SharedHandler {
    handler: RefCell<Box<dyn Handler>>,
    /// The handler has taken an event since its last `after_batch`.
    in_batch: Cell<bool>,
}

impl SharedHandler {
    pub fn new(handler: Box<dyn Handler>) -> Rc<SharedHandler> {
        Rc::new(SharedHandler { handler: RefCell::new(handler), in_batch: Cell::new(false) })
    }

    fn join(
        self: &Rc<SharedHandler>,
        batch: &mut Vec<Rc<SharedHandler>>,
    ) -> RefMut<'_, Box<dyn Handler>> {
        if !self.in_batch.replace(true) {
            batch.push(self.clone());
        }
        self.handler.borrow_mut()
    }

    #[inline(always)]
    pub fn handle(self: &Rc<SharedHandler>, event: Event, batch: &mut Vec<Rc<SharedHandler>>) {
        if let Event::Connected(peer) | Event::Writable(peer) = &event {
            peer.0.tasks.notify();
        }
        let mut handler = self.join(batch);
        if let Event::Page(page) = &event
            && !handler.marks_delivered()
        {
            page.hand_over();
        }
        handler.handle(event);
    }

    pub fn end_batch(&self) {
        self.in_batch.set(false);
        self.handler.borrow_mut().after_batch();
    }
}

impl Drop for SharedHandler {
    fn drop(&mut self) {
        crate::deferred_drop::drop_later(self.handler.replace(Box::new(|_: Event| {})));
    }
}

/// A call into user code, other than with an event.
pub(crate) enum Delivery {
    Note(Rc<SharedHandler>, Peer, Label, Vec<u8>),
    Callback(Rc<dyn Fn()>),
    Notice(Arc<Exposure>, Notice),
    Call(DeferredCall),
}

impl Delivery {
    pub fn run(self, batch: &mut Vec<Rc<SharedHandler>>) {
        match self {
            Delivery::Note(handler, peer, label, payload) => {
                handler.join(batch).handle_note(&peer, label, &payload)
            }
            Delivery::Callback(callback) => callback(),
            Delivery::Notice(region, notice) => region.give_notice(notice),
            Delivery::Call(call) => drop(call),
        }
    }
}

/// Which queue a call waits in.
pub(crate) enum Next {
    /// For this handler. `pop_event` gives it.
    Event(Rc<SharedHandler>),
    /// `pop_other` gives it.
    Other,
}

/// The calls that wait, and running counts of them. Events are large and frequent, so they have a
/// queue to themselves, in which they are copied less.
pub(crate) struct Deliveries {
    queue: VecDeque<Next>,
    events: VecDeque<Event>,
    others: VecDeque<Delivery>,
    pushed: u64,
    handled: u64,
}

impl Deliveries {
    pub fn new() -> Deliveries {
        Deliveries {
            queue: VecDeque::with_capacity(256),
            events: VecDeque::with_capacity(256),
            others: VecDeque::with_capacity(256),
            pushed: 0,
            handled: 0,
        }
    }

    /// Returns a ticket for `has_handled`.
    pub fn push(&mut self, delivery: Delivery) -> u64 {
        self.others.push_back(delivery);
        self.enqueue(Next::Other)
    }

    /// As `push`, for an event.
    #[inline(always)]
    pub fn push_event(&mut self, handler: &Rc<SharedHandler>, event: Event) -> u64 {
        self.events.push_back(event);
        self.enqueue(Next::Event(handler.clone()))
    }

    #[inline(always)]
    fn enqueue(&mut self, next: Next) -> u64 {
        self.queue.push_back(next);
        self.pushed += 1;
        self.pushed
    }

    pub fn newest_event(&self) -> Option<&Event> {
        self.events.back()
    }

    /// Starts on the next call, which must then be taken from its queue.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Next> {
        self.queue.pop_front()
    }

    /// The link that may have something to confirm once the next event has been handled.
    #[inline]
    pub fn next_slot(&self) -> Option<usize> {
        if let Event::Page(page) = self.events.front()? { Some(page.peer().0.slot) } else { None }
    }

    #[inline(always)]
    pub fn pop_event(&mut self) -> Event {
        self.events.pop_front().expect("each queued handler has its event")
    }

    pub fn pop_other(&mut self) -> Delivery {
        self.others.pop_front().expect("each other place in the queue has its call")
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// All that were popped have returned, and their batches have ended.
    pub fn mark_handled(&mut self) {
        self.handled = self.pushed - self.queue.len() as u64;
    }

    pub fn has_handled(&self, ticket: u64) -> bool {
        self.handled >= ticket
    }
}
