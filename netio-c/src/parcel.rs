//! The memory behind an event, which is shared while C keeps it and then used again.

use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, LazyLock};

use crossbeam_queue::ArrayQueue;
use netio::pubsub::Tags;
use netio::rpc::Reply;
use netio::{Address, Error, Event, Page, Peer, Totals};

use crate::boundary::{Failure, c_string, give, guard};
use crate::counters::netio_totals;
use crate::event::netio_event_kind::{self, *};
use crate::event::{BLANK, netio_event, netio_message};
use crate::peer::netio_peer;
use crate::status::netio_status::{self, NETIO_NULL_POINTER};
use crate::subscriber::netio_tag_range;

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
    address: Option<CString>,
    tags: Vec<netio_tag_range>,
    reply: Option<Reply>,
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
        self.event.remote_code = error.remote_code().unwrap_or(0);
        self.event.error_message = self.held.error.insert(c_string(error)).as_ptr();
    }

    pub fn end(&mut self, peer: Peer, totals: Totals, error: Option<Error>) {
        self.about(if error.is_some() { NETIO_EVENT_LOST } else { NETIO_EVENT_CLOSED }, peer);
        self.event.totals = self.held.totals.insert(totals.into());
        error.inspect(|error| self.fail(error));
    }

    pub fn page(&mut self, page: Page) {
        self.about(NETIO_EVENT_PAGE, page.peer().clone());
        self.list(page.iter().map(|message| (message.data, message.tag, message.status)));
        self.held.page = Some(page);
    }

    pub fn reply(&mut self, reply: Reply) {
        self.list([(&*reply, 0, 0)].into_iter());
        self.held.reply = Some(reply);
    }

    /// The messages' owner, whose bytes are on the heap, must then be held.
    fn list<'a>(&mut self, messages: impl Iterator<Item = (&'a [u8], u64, u8)>) {
        self.messages.extend(messages.map(|(data, tag, status)| netio_message {
            data: data.as_ptr().cast(),
            size: data.len(),
            tag,
            status,
        }));
        self.event.messages = self.messages.as_ptr();
        self.event.message_count = self.messages.len();
    }

    pub fn tags(&mut self, tags: &Tags) {
        self.held.tags = tags.ranges().map(netio_tag_range::from).collect();
        self.event.tags = self.held.tags.as_ptr();
        self.event.tag_range_count = self.held.tags.len();
    }

    pub fn address(&mut self, address: &Address) {
        self.event.address = self.held.address.insert(c_string(address)).as_ptr();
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
