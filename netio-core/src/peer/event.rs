//! What an endpoint tells its application.

use crate::error::Error;
use crate::peer::counters::Totals;
use crate::peer::page::Page;
use crate::peer::{Peer, PeerId};
use crate::wire::index::Label;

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
    /// The free buffers have fallen to the low mark of the link's [threshold](Peer::set_room_threshold).
    RoomLow(Peer),
    /// After `RoomLow`, the free buffers have risen to the high mark.
    RoomRestored(Peer),
    /// An [`Inbox`](crate::Inbox) was left unread until it was full, and has counted some events
    /// from here on in place of keeping them. No page is ever skipped.
    Skipped(Skipped),
}

/// The events that did not fit in an [`Inbox`](crate::Inbox). The links were not affected:
/// [`Region::is_lent`](crate::Region::is_lent) and each [`Peer`] still tell their state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// How many there were in all.
    pub events: u64,
    /// How many of them were returned keys.
    pub keys: u64,
    /// How many of those keys were not delivered.
    pub undelivered_keys: u64,
}

/// Takes an endpoint's events, on the reactor's thread. Any `FnMut(Event)` is a handler.
///
/// A handler may open, close and send, but must not block: that stalls the whole reactor.
///
/// ```
/// # use netio_core::{Event, Handler, Sender};
/// /// Passes on a count for each page, and flushes once for each batch.
/// struct LinkTotals(Sender);
///
/// impl Handler for LinkTotals {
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

    /// Takes a note that `peer` sent with [`Peer::send_note`], in order with the link's events.
    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        let _ = (peer, label, payload);
    }

    /// True if a page counts as delivered only after [`Page::mark_delivered`]. By default it
    /// counts as soon as the handler is given it.
    fn marks_delivered(&self) -> bool {
        false
    }
}

impl<F: FnMut(Event) + Send + 'static> Handler for F {
    fn handle(&mut self, event: Event) {
        self(event);
    }
}
