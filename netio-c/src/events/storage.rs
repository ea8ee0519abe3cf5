//! The memory behind an event, and how a Rust event is written into it.

use std::any::Any;
use std::ffi::{CString, c_char};
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use netio::events::BuiltEvent;
use netio::pubsub::Tags;
use netio::rpc::Reply;
use netio::work::{Item, ItemView, Items};
use netio::{Address, Destinations, Error, Event, Page, Peer, Skipped, Totals};

use crate::base::failure::c_string;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event_kind::{self, *};
use crate::events::event::{BLANK, netio_event, netio_message};
use crate::events::tags::netio_tag_range;
use crate::events::unsettled::Unsettled;
use crate::memory::region::netio_region;
use crate::runtime::address::netio_address;
use crate::runtime::counters::netio_totals;
use crate::runtime::peer::netio_peer;

/// A `netio_event` and the values that it points to. The event is the first field, so that a
/// pointer to the event is also a pointer to its storage.
///
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct EventStorage {
    pub event: netio_event,
    messages: Vec<netio_message>,
    owned: Owned,
    /// The payload of the page, once a span of it has been asked for.
    view: OnceLock<netio_region>,
    /// It has a lock because threads may share the event, and each thing is settled once.
    unsettled: Mutex<Unsettled>,
}

/// The values that the event points to, apart from its list of messages.
#[derive(Default)]
struct Owned {
    peer: Option<netio_peer>,
    page: Option<Page>,
    totals: Option<netio_totals>,
    error: Option<CString>,
    address: Option<CString>,
    tags: Vec<netio_tag_range>,
    reply: Option<Reply>,
    text: Option<CString>,
    bytes: Vec<u8>,
    missing: Vec<u32>,
    destination: Option<netio_address>,
    table: Option<Destinations>,
    attachment: Option<Box<dyn Any + Send + Sync>>,
}

const _: () = assert_shared::<(Owned, Mutex<Unsettled>)>();

// SAFETY: the pointers lead only to what it owns, which does not change while it is shared,
// except under the locks of `unsettled` and `view`.
unsafe impl Send for EventStorage {}
// SAFETY: as above.
unsafe impl Sync for EventStorage {}

impl EventStorage {
    pub fn new() -> EventStorage {
        EventStorage {
            event: BLANK,
            messages: Vec::new(),
            owned: Owned::default(),
            view: OnceLock::new(),
            unsettled: Mutex::default(),
        }
    }

    /// Drops what the event points to, but keeps the capacity of its list of messages.
    pub fn clear(&mut self) {
        (self.event, self.view, self.owned) = (BLANK, OnceLock::new(), Owned::default());
        self.messages.clear();
        self.unsettled_mut().clear();
    }

    pub fn set_peer(&mut self, kind: netio_event_kind, peer: Peer) {
        self.event.kind = kind;
        self.event.peer_id = peer.id().into();
        self.event.peer = self.owned.peer.insert(netio_peer(peer));
    }

    pub fn set_error(&mut self, error: &Error) {
        self.event.error = error.kind().into();
        self.event.remote_code = error.remote_code().unwrap_or(0);
        self.event.error_message = self.owned.error.insert(c_string(error)).as_ptr();
    }

    pub fn set_link_end(&mut self, peer: Peer, totals: Totals, error: Option<Error>) {
        self.set_peer(NETIO_EVENT_CLOSED, peer);
        self.set_totals(totals, error);
    }

    /// Makes this a link's last event: CLOSED, or LOST if there is an error.
    pub fn set_totals(&mut self, totals: Totals, error: Option<Error>) {
        self.event.kind = if error.is_some() { NETIO_EVENT_LOST } else { NETIO_EVENT_CLOSED };
        self.event.totals = self.owned.totals.insert(totals.into());
        error.inspect(|error| self.set_error(error));
    }

    /// As `set_link_end`, for a pattern that reports no totals itself.
    pub fn set_left(&mut self, peer: Peer, error: Option<Error>) {
        let totals = peer.totals().unwrap_or_default();
        self.set_link_end(peer, totals, error);
    }

    pub fn set_returned(&mut self, peer_id: u64, key: u64, delivered: bool) {
        self.event = netio_event { kind: NETIO_EVENT_RETURNED, peer_id, key, delivered, ..BLANK };
    }

    /// Keeps one value of a pattern's own for as long as the event, and returns where it is. This
    /// allocates, so it is not for events that come with every page.
    pub fn attach<T: Any + Send + Sync>(&mut self, value: T) -> *const T {
        ptr::from_ref(&**self.owned.attachment.insert(Box::new(value))).cast()
    }

    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.owned.attachment.as_ref()?.downcast_ref()
    }

    pub fn set_page(&mut self, page: Page) {
        self.set_peer(NETIO_EVENT_PAGE, page.peer().clone());
        self.set_messages(page.iter().map(|message| (message.data, message.tag, message.status)));
        (self.event.in_slot, self.event.slot) = (page.slot().is_some(), page.slot().unwrap_or(0));
        self.owned.page = Some(page);
    }

    /// A view of the page's payload, and the offsets in it of the message at `index`.
    pub fn page_view(&self, index: usize) -> Option<(&netio_region, Range<usize>)> {
        let (payload, message) =
            (self.owned.page.as_ref()?.span(..).ok()?, self.messages.get(index)?);
        let start = message.data.addr() - payload.as_ptr().addr();
        let view = self.view.get_or_init(|| netio_region::new(payload.to_region()));
        Some((view, start..start + message.size))
    }

    pub fn set_reply(&mut self, reply: Reply) {
        self.set_messages([(&*reply, 0, 0)].into_iter());
        self.owned.reply = Some(reply);
    }

    pub fn unsettled(&self) -> MutexGuard<'_, Unsettled> {
        self.unsettled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unsettled_mut(&mut self) -> &mut Unsettled {
        self.unsettled.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_items(&mut self, items: Items) {
        self.show_items(items.iter());
        self.unsettled_mut().items = Some(items);
    }

    pub fn set_item(&mut self, item: Item) {
        self.show_items([item.view()].into_iter());
        self.unsettled_mut().singles.push(Some(item));
    }

    fn show_items<'a>(&mut self, items: impl Iterator<Item = ItemView<'a>>) {
        let mut items = items.peekable();
        self.event.kind = NETIO_EVENT_ITEMS;
        if let Some(first) = items.peek() {
            (self.event.id, self.event.is_repeat) = (first.id, first.is_repeat);
        }
        self.set_messages(items.map(|item| (item.data, item.tag, item.status)));
    }

    pub fn set_built(&mut self, built: BuiltEvent) {
        (self.event.kind, self.event.id) = (NETIO_EVENT_BUILT, built.number());
        (self.event.is_repeat, self.event.source_count) = (built.is_repeat(), built.sources());
        self.set_messages(built.fragments().map(|it| (it.data, it.source.into(), it.status)));
        if !built.is_complete() {
            self.owned.missing = built.missing().collect();
            self.event.missing = self.owned.missing.as_ptr();
            self.event.missing_count = self.owned.missing.len();
        }
        self.unsettled_mut().built = Some(built);
    }

    /// Gives the event one message, which it owns.
    pub fn set_message(&mut self, data: Vec<u8>, tag: u64, status: u8) {
        self.set_messages([(&data[..], tag, status)].into_iter());
        self.owned.bytes = data;
    }

    /// Points the event at these messages. The caller must then store the value that owns their
    /// bytes, and moving that value must not move the bytes.
    fn set_messages<'a>(&mut self, messages: impl Iterator<Item = (&'a [u8], u64, u8)>) {
        self.messages.extend(messages.map(|(data, tag, status)| netio_message {
            data: data.as_ptr().cast(),
            size: data.len(),
            tag,
            status,
        }));
        self.event.messages = self.messages.as_ptr();
        self.event.message_count = self.messages.len();
    }

    pub fn set_destination(&mut self, address: Address) {
        self.event.destination = self.owned.destination.insert(netio_address(address));
    }

    /// The destinations whose callback takes this event.
    pub fn table(&self) -> Option<&Destinations> {
        self.owned.table.as_ref()
    }

    pub fn set_table(&mut self, table: &Destinations) {
        self.owned.table = Some(table.clone());
    }

    pub fn set_refused(&mut self, error: &Error) {
        self.event.kind = NETIO_EVENT_REFUSED;
        self.set_error(error);
    }

    pub fn set_gap(&mut self, unconfirmed: u64, duration: Duration) {
        (self.event.kind, self.event.unconfirmed) = (NETIO_EVENT_GAP, unconfirmed);
        self.event.gap_ns = duration.as_nanos() as u64;
    }

    pub fn set_skipped(&mut self, skipped: Skipped) {
        (self.event.kind, self.event.skipped) = (NETIO_EVENT_SKIPPED, skipped.events);
        self.event.skipped_keys = skipped.keys;
        self.event.skipped_undelivered_keys = skipped.undelivered_keys;
    }

    /// Keeps one text for as long as the event, and returns where it is.
    pub fn keep_text(&mut self, text: &str) -> *const c_char {
        self.owned.text.insert(c_string(text)).as_ptr()
    }

    /// Makes this the marker of a run.
    pub fn set_marker(&mut self, kind: netio_event_kind, run: u64, info: Vec<u8>) {
        self.owned.bytes = info;
        (self.event.kind, self.event.run) = (kind, run);
        (self.event.info, self.event.info_size) =
            (self.owned.bytes.as_ptr().cast(), self.owned.bytes.len());
    }

    pub fn set_tags(&mut self, tags: &Tags) {
        self.owned.tags = tags.ranges().map(netio_tag_range::from).collect();
        self.event.tags = self.owned.tags.as_ptr();
        self.event.tag_range_count = self.owned.tags.len();
    }

    pub fn set_address(&mut self, address: &Address) {
        self.event.address = self.owned.address.insert(c_string(address)).as_ptr();
    }
}

/// A Rust event that C can be given as a `netio_event`. Each pattern implements this for its own.
pub(crate) trait Describe {
    fn describe(self, storage: &mut EventStorage);
}

impl Describe for Event {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            Event::Connected(peer) => storage.set_peer(NETIO_EVENT_CONNECTED, peer),
            Event::Page(page) => storage.set_page(page),
            Event::Writable(peer) => storage.set_peer(NETIO_EVENT_WRITABLE, peer),
            Event::Returned { peer, key, delivered, .. } => {
                storage.set_returned(peer.into(), key, delivered);
            }
            Event::Resumed(peer) => storage.set_peer(NETIO_EVENT_RESUMED, peer),
            Event::Closed(peer, totals) => storage.set_link_end(peer, totals, None),
            Event::Lost(peer, totals, error) => storage.set_link_end(peer, totals, Some(error)),
            Event::RoomLow(peer) => storage.set_peer(NETIO_EVENT_ROOM_LOW, peer),
            Event::RoomRestored(peer) => storage.set_peer(NETIO_EVENT_ROOM_RESTORED, peer),
            Event::Skipped(skipped) => storage.set_skipped(skipped),
            _ => {}
        }
    }
}
