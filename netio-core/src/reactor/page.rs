//! Received messages.

use std::fmt;
use std::sync::Arc;

use crate::link::index::Entries;
use crate::link::wire::HEADER;
use crate::memory::{Buffer, Large, Quota};
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};
use crate::{Label, Peer};

/// What the application has done with a link's pages, on whatever thread.
pub(crate) struct Receipts {
    pub peer: Peer,
    /// One more than the number of the last frame handed over.
    pub handed: AtomicU64,
    pub dropped: AtomicU64,
    /// The bytes of large messages that are being assembled or are still held.
    pub large: AtomicUsize,
    /// Lives here so that pages kept after the link's end still count against the pool.
    pub quota: Mutex<Quota>,
}

impl Receipts {
    pub fn new(peer: Peer, quota: Quota) -> Arc<Receipts> {
        let (handed, dropped, large) = Default::default();
        Arc::new(Receipts { peer, handed, dropped, large, quota: Mutex::new(quota) })
    }

    pub fn quota(&self) -> crate::sync::MutexGuard<'_, Quota> {
        lock(&self.quota)
    }
}

pub(crate) enum Storage {
    /// A whole frame, and the length of its payload.
    Frame(Buffer, usize),
    Large(Large),
    Gone,
}

impl Storage {
    #[inline]
    fn messages(&self, label: Label, from: Option<Bookmark>) -> Messages<'_> {
        let (payload, index) = match self {
            Storage::Frame(buffer, payload) => buffer[HEADER..].split_at(*payload),
            Storage::Large(large) => (&large.bytes[..], &[][..]),
            Storage::Gone => Default::default(),
        };
        let all = Messages { payload, entries: Entries { index, label }, whole: index.is_empty() };
        from.into_iter().fold(all, Messages::resume_at)
    }
}

/// A batch of messages from one peer, in order.
///
/// Keep it for as long as you like, on any thread. Dropping it gives the peer its credit back, so
/// a peer whose pages are all kept waits, and no other does.
///
/// ```
/// # use netio_core::Page;
/// fn print(page: Page) {
///     for message in &page {
///         println!("{}: tag {}, {} bytes", page.peer().address(), message.tag, message.data.len());
///     }
/// }
/// ```
pub struct Page {
    pub(super) storage: Storage,
    /// Where the messages start that `pop` has left.
    pub(super) popped: Option<Bookmark>,
    pub(super) label: Label,
    pub(super) count: u32,
    pub(super) number: u64,
    pub(super) receipts: Arc<Receipts>,
}

/// One message, which borrows its [`Page`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The tag that it was sent with.
    pub tag: u64,
    /// The status that it was sent with.
    pub status: u8,
    /// Its bytes.
    pub data: &'a [u8],
}

impl Page {
    /// Who sent it.
    pub fn peer(&self) -> &Peer {
        &self.receipts.peer
    }

    /// The number of messages, at least 1.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// The bytes of all its messages, back to back.
    pub fn payload(&self) -> &[u8] {
        self.iter().payload
    }

    /// The messages, in order.
    #[inline]
    pub fn iter(&self) -> Messages<'_> {
        self.storage.messages(self.label, self.popped)
    }

    /// Removes the first message. Panics if there is none.
    #[inline]
    pub(crate) fn pop(&mut self) -> (&Peer, Message<'_>) {
        let mut messages = self.storage.messages(self.label, self.popped);
        let first = messages.next().expect("a page's count was checked against its index");
        (self.popped, self.count) = (Some(messages.bookmark()), self.count - 1);
        (&self.receipts.peer, first)
    }

    /// Takes the bytes of a message that came in pieces, so that keeping them does not stall the
    /// link. The caller must bound them by other means.
    pub(crate) fn detach_large(&mut self) -> Option<Large> {
        if let Storage::Large(large) = &mut self.storage { Some(large.detach()) } else { None }
    }

    /// From now on its messages count as delivered.
    pub(crate) fn hand_over(&self) {
        self.receipts.handed.fetch_max(self.number + 1, Ordering::Release);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // The memory goes back first, so that the credit has a page behind it.
        match std::mem::replace(&mut self.storage, Storage::Gone) {
            Storage::Large(large) => {
                let size = large.cost();
                drop(large);
                self.receipts.large.fetch_sub(size, Ordering::Release);
            }
            frame => {
                drop(frame);
                self.receipts.dropped.fetch_add(1, Ordering::Release);
            }
        }
        self.peer().wake();
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Page({} messages, {} bytes, from {:?})",
            self.len(),
            self.payload().len(),
            self.peer()
        )
    }
}

impl<'a> IntoIterator for &'a Page {
    type Item = Message<'a>;
    type IntoIter = Messages<'a>;

    #[inline]
    fn into_iter(self) -> Messages<'a> {
        self.iter()
    }
}

/// The messages of a [`Page`].
#[derive(Clone, Debug)]
pub struct Messages<'a> {
    payload: &'a [u8],
    entries: Entries<'a>,
    /// The payload is one large message, with no index.
    whole: bool,
}

/// Where a walk over a page stands, for an owner that cannot keep the borrow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bookmark {
    payload_left: usize,
    index_left: usize,
    label: Label,
    whole: bool,
}

impl Messages<'_> {
    #[inline]
    pub(crate) fn bookmark(&self) -> Bookmark {
        let (payload_left, index_left) = (self.payload.len(), self.entries.index.len());
        Bookmark { payload_left, index_left, label: self.entries.label, whole: self.whole }
    }

    /// Skips to a bookmark of the same page.
    #[inline]
    pub(crate) fn resume_at(mut self, mark: Bookmark) -> Self {
        self.payload = &self.payload[self.payload.len() - mark.payload_left..];
        self.entries = Entries { index: &self.entries.index[..mark.index_left], label: mark.label };
        self.whole = mark.whole;
        self
    }
}

impl Bookmark {
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.index_left == 0 && !self.whole
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        let (label, len) = match self.entries.next() {
            Some(entry) => entry,
            None if std::mem::take(&mut self.whole) => (self.entries.label, self.payload.len()),
            None => return None,
        };
        let data;
        (data, self.payload) = self.payload.split_at_checked(len)?;
        Some(Message { tag: label.tag, status: label.status, data })
    }
}
