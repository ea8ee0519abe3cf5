//! What an endpoint tells its application.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::watch::Callback;
use crate::remote::{Call, Exposure, Notice};
use crate::{Error, Label, Page, Peer, PeerId, Totals};

/// Something that happened on a link.
///
/// A link's events start with `Connected`, unless it never connects, and end with one `Closed` or
/// `Lost`. Only `Returned` can come later.
///
/// ```
/// # use netio_core::Event;
/// fn report(event: Event) {
///     match event {
///         Event::Page(page) => println!("{} messages", page.len()),
///         Event::Returned { key, .. } => println!("the memory of {key} may change"),
///         Event::Closed(_, totals) => println!("all {} delivered", totals.delivered),
///         Event::Lost(_, totals, error) => println!("{error}: {totals:?}"),
///         _ => {}
///     }
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The link is ready for messages.
    Connected(Peer),
    /// Messages arrived.
    Page(Page),
    /// A link that was full has room.
    Writable(Peer),
    /// A zero-copy send is over, and its memory may change. Keys return once each, in order.
    #[non_exhaustive]
    Returned {
        /// Whom it was sent to.
        peer: PeerId,
        /// The key that it was sent with.
        key: u64,
        /// False if the link ended before the peer confirmed it.
        delivered: bool,
    },
    /// The link recovered from a broken connection or from lost frames. No message was lost.
    Resumed(Peer),
    /// The link ended with everything delivered, in both directions.
    Closed(Peer, Totals),
    /// The link ended in any other way, or never came up.
    Lost(Peer, Totals, Error),
}

/// Takes an endpoint's events, on the reactor's thread. Any `FnMut(Event)` is a handler.
///
/// A handler may open, close and send, but must not block: that stalls the whole reactor.
///
/// ```
/// # use netio_core::{Event, Handler, Sender};
/// /// Passes on a count for each page, and flushes once for each batch.
/// struct Tally(Sender);
///
/// impl Handler for Tally {
///     fn handle(&mut self, event: Event) {
///         if let Event::Page(page) = event {
///             let _ = self.0.try_send(0, &page.len().to_le_bytes());
///         }
///     }
///
///     fn after_batch(&mut self) {
///         self.0.flush();
///     }
/// }
/// ```
pub trait Handler: Send + 'static {
    /// Takes one event.
    fn handle(&mut self, event: Event);

    /// Called after a run of events: the moment to flush the replies to them.
    fn after_batch(&mut self) {}

    /// For the library's own layers. True if the handler calls `Page::hand_over` itself.
    #[doc(hidden)]
    fn defers_delivery(&self, _: Internal) -> bool {
        false
    }

    /// For the library's own layers. Takes a note.
    #[doc(hidden)]
    fn note(&mut self, _: Internal, _peer: &Peer, _label: Label, _payload: &[u8]) {}
}

/// Cannot be named outside this crate, which keeps the methods that take it ours.
#[derive(Clone, Copy, Debug)]
pub struct Internal;

impl<F: FnMut(Event) + Send + 'static> Handler for F {
    fn handle(&mut self, event: Event) {
        self(event);
    }
}

/// A handler, shared by all the links of its endpoint.
pub(crate) struct Recipient {
    handler: RefCell<Box<dyn Handler>>,
    /// It is owed an `after_batch`.
    in_batch: Cell<bool>,
}

impl Recipient {
    pub fn new(handler: Box<dyn Handler>) -> Rc<Recipient> {
        Rc::new(Recipient { handler: RefCell::new(handler), in_batch: Cell::new(false) })
    }

    fn join(self: &Rc<Recipient>, batch: &mut Vec<Rc<Recipient>>) -> RefMut<'_, Box<dyn Handler>> {
        if !self.in_batch.replace(true) {
            batch.push(self.clone());
        }
        self.handler.borrow_mut()
    }

    pub fn end_batch(&self) {
        self.in_batch.set(false);
        self.handler.borrow_mut().after_batch();
    }
}

impl Drop for Recipient {
    fn drop(&mut self) {
        crate::guest::dismiss(self.handler.replace(Box::new(|_: Event| {})));
    }
}

/// A call into user code, which waits until the core is not borrowed.
pub(crate) enum Delivery {
    Event(Rc<Recipient>, Event),
    Note(Rc<Recipient>, Peer, Label, Vec<u8>),
    Callback(Rc<Callback>),
    Notice(Arc<Exposure>, Notice),
    Call(Call),
}

impl Delivery {
    /// The link that may have something to confirm once this has run.
    pub fn slot(&self) -> Option<usize> {
        match self {
            Delivery::Event(_, Event::Page(page)) => Some(page.peer().0.slot),
            _ => None,
        }
    }

    pub fn run(self, batch: &mut Vec<Rc<Recipient>>) {
        match self {
            Delivery::Event(recipient, event) => {
                let mut handler = recipient.join(batch);
                if let Event::Page(page) = &event
                    && !handler.defers_delivery(Internal)
                {
                    page.hand_over();
                }
                handler.handle(event);
            }
            Delivery::Note(recipient, peer, label, payload) => {
                recipient.join(batch).note(Internal, &peer, label, &payload)
            }
            Delivery::Callback(callback) => callback.run(),
            Delivery::Notice(region, notice) => region.give_notice(notice),
            Delivery::Call(call) => drop(call),
        }
    }
}

/// The calls that wait, and running counts of them.
pub(crate) struct Deliveries {
    queue: VecDeque<Delivery>,
    pushed: u64,
    handled: u64,
}

impl Deliveries {
    pub fn new() -> Deliveries {
        Deliveries { queue: VecDeque::with_capacity(256), pushed: 0, handled: 0 }
    }

    /// Returns a ticket for `has_handled`.
    pub fn push(&mut self, delivery: Delivery) -> u64 {
        self.queue.push_back(delivery);
        self.pushed += 1;
        self.pushed
    }

    pub fn pop(&mut self) -> Option<Delivery> {
        self.queue.pop_front()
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
