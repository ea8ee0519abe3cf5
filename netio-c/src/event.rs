//! Events as C sees them, and the memory behind them.

use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock};

use crossbeam_queue::ArrayQueue;
use netio::{Error, Event, Message, Page, Peer, Totals};

use self::netio_event_kind::*;
use crate::boundary::{Failure, c_string, give, guard};
use crate::counters::netio_totals;
use crate::peer::netio_peer;
use crate::status::netio_status::{self, NETIO_NULL_POINTER, NETIO_OK};

/// What happened. A link's events start with CONNECTED, unless it never connects, and end with one
/// CLOSED or LOST. Only RETURNED can come later.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_event_kind {
    /// Something that this version of the C interface cannot describe.
    NETIO_EVENT_OTHER = 0,
    /// The link is ready for messages.
    NETIO_EVENT_CONNECTED = 1,
    /// `messages` arrived. The peer gets its credit back when the event is freed.
    NETIO_EVENT_PAGE = 2,
    /// A link that was full has room.
    NETIO_EVENT_WRITABLE = 3,
    /// The zero-copy send with `key` is over, and its memory may change. Keys return once each,
    /// in order. It has `delivered` and `peer_id`, but no `peer`.
    NETIO_EVENT_RETURNED = 4,
    /// The link recovered from a broken connection. No message was lost.
    NETIO_EVENT_RESUMED = 5,
    /// The link ended with everything delivered, in both directions. It has `totals`.
    NETIO_EVENT_CLOSED = 6,
    /// The link ended in any other way, or never came up. It has `totals` and `error`.
    NETIO_EVENT_LOST = 7,
    /// A callback has had a run of events: the moment to flush its replies. It has no `peer`.
    NETIO_EVENT_BATCH_END = 8,
}

/// One message, which borrows its event. `data` has no particular alignment.
#[repr(C)]
pub struct netio_message {
    data: *const c_void,
    size: usize,
    tag: u64,
    status: u8,
}

/// Something that happened. Fields that its kind does not have are 0 or NULL. Only the library
/// makes one, and later versions add fields: pass the pointer on, never a copy.
#[repr(C)]
pub struct netio_event {
    pub(crate) kind: netio_event_kind,
    /// Why it failed, or NETIO_OK.
    pub(crate) error: netio_status,
    /// The same in words, or "".
    error_message: *const c_char,
    peer: *const netio_peer,
    /// Names the link. No two links of a process have the same.
    pub(crate) peer_id: u64,
    messages: *const netio_message,
    message_count: usize,
    totals: *const netio_totals,
    pub(crate) key: u64,
    /// False if the link ended before the peer confirmed the message.
    delivered: bool,
}

const BLANK: netio_event = netio_event {
    kind: NETIO_EVENT_OTHER,
    error: NETIO_OK,
    error_message: c"".as_ptr(),
    peer: ptr::null(),
    peer_id: 0,
    messages: ptr::null(),
    message_count: 0,
    totals: ptr::null(),
    key: 0,
    delivered: false,
};

/// An event and what it points to. It never moves, and a pointer to it is one to the event.
///
/// cbindgen:ignore
#[repr(C)]
pub(crate) struct Contents {
    pub event: netio_event,
    messages: Vec<netio_message>,
    held: Held,
}

#[derive(Default)]
struct Held {
    peer: Option<netio_peer>,
    page: Option<Page>,
    totals: Option<netio_totals>,
    error: Option<CString>,
}

// SAFETY: the pointers lead only to what it owns, which does not change while it is shared.
unsafe impl Send for Contents {}
// SAFETY: as above.
unsafe impl Sync for Contents {}

impl Contents {
    pub fn about(&mut self, kind: netio_event_kind, peer: Peer) {
        self.event.kind = kind;
        self.event.peer_id = peer.id().into();
        self.event.peer = self.held.peer.insert(netio_peer(peer));
    }

    pub fn fail(&mut self, error: &Error) {
        self.event.error = error.kind().into();
        self.event.error_message = self.held.error.insert(c_string(error)).as_ptr();
    }

    pub fn end(&mut self, peer: Peer, totals: Totals, error: Option<Error>) {
        self.about(if error.is_some() { NETIO_EVENT_LOST } else { NETIO_EVENT_CLOSED }, peer);
        self.event.totals = self.held.totals.insert(totals.into());
        error.inspect(|error| self.fail(error));
    }

    pub fn page(&mut self, page: Page) {
        self.about(NETIO_EVENT_PAGE, page.peer().clone());
        self.list(page.iter());
        self.held.page = Some(page);
    }

    /// The messages' owner must then be held.
    fn list<'a>(&mut self, messages: impl Iterator<Item = Message<'a>>) {
        self.messages.extend(messages.map(|Message { tag, status, data, .. }| netio_message {
            data: data.as_ptr().cast(),
            size: data.len(),
            tag,
            status,
        }));
        (self.event.messages, self.event.message_count) =
            (self.messages.as_ptr(), self.messages.len());
    }
}

/// What can be shown to C as a `netio_event`.
pub(crate) trait Describe {
    fn describe(self, contents: &mut Contents);
}

impl Describe for Event {
    fn describe(self, contents: &mut Contents) {
        match self {
            Event::Connected(peer) => contents.about(NETIO_EVENT_CONNECTED, peer),
            Event::Page(page) => contents.page(page),
            Event::Writable(peer) => contents.about(NETIO_EVENT_WRITABLE, peer),
            Event::Returned { peer, key, delivered, .. } => {
                let (kind, peer_id) = (NETIO_EVENT_RETURNED, peer.into());
                contents.event = netio_event { kind, peer_id, key, delivered, ..BLANK };
            }
            Event::Resumed(peer) => contents.about(NETIO_EVENT_RESUMED, peer),
            Event::Closed(peer, totals) => contents.end(peer, totals, None),
            Event::Lost(peer, totals, error) => contents.end(peer, totals, Some(error)),
            _ => {}
        }
    }
}

pub(crate) struct BatchEnd;

impl Describe for BatchEnd {
    fn describe(self, contents: &mut Contents) {
        contents.event.kind = NETIO_EVENT_BATCH_END;
    }
}

/// One reference to an event.
pub(crate) struct Parcel(Arc<Contents>);

/// Empty parcels, so that steady traffic allocates nothing.
static SPARES: LazyLock<ArrayQueue<Parcel>> = LazyLock::new(|| ArrayQueue::new(256));

impl Parcel {
    pub fn pack(spare: Option<Parcel>, event: impl Describe) -> Parcel {
        let mut parcel = spare.or_else(|| SPARES.pop()).unwrap_or_else(|| {
            Parcel(Arc::new(Contents { event: BLANK, messages: Vec::new(), held: Held::default() }))
        });
        event.describe(Arc::get_mut(&mut parcel.0).expect("a spare is not shared"));
        parcel
    }

    /// Gives the reference up. The last one leaves an empty parcel.
    pub fn unpack(mut self) -> Option<Parcel> {
        let contents = Arc::get_mut(&mut self.0)?;
        (contents.event, contents.held) = (BLANK, Held::default());
        contents.messages.clear();
        Some(self)
    }

    pub fn as_ptr(&self) -> *const netio_event {
        Arc::as_ptr(&self.0).cast()
    }

    /// An event for C to free.
    pub fn give(event: impl Describe) -> *mut netio_event {
        Arc::into_raw(Parcel::pack(None, event).0).cast_mut().cast()
    }
}

/// Keeps an event, with its messages, beyond its callback: on any thread, for as long as you like.
/// Nothing is copied. A peer whose pages are all kept waits, and no other does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_keep(
    event: *const netio_event,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    give(out, ptr::null_mut(), || {
        if event.is_null() {
            return Err(Failure::null("event"));
        }
        // SAFETY: every event is the start of a live `Arc<Contents>`.
        unsafe { Arc::increment_strong_count(event.cast::<Contents>()) };
        Ok(event.cast_mut())
    })
}

/// Frees an event that was received or kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_free(event: *mut netio_event) -> netio_status {
    if event.is_null() {
        return NETIO_NULL_POINTER;
    }
    // SAFETY: C gives up the reference that it got with this pointer.
    let parcel = Parcel(unsafe { Arc::from_raw(event.cast_const().cast()) });
    guard(|| {
        drop(parcel.unpack().map(|spare| SPARES.push(spare)));
        Ok(())
    })
}
