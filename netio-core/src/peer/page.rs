//! Received messages.

use std::fmt;
use std::sync::Arc;

use crate::memory::{Buffer, Large, Quota};
use crate::peer::Peer;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};
use crate::wire::header::HEADER;
use crate::wire::index::{Entries, Label};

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
    fn payload_and_index(&self) -> (&[u8], &[u8]) {
        match self {
            Storage::Frame(buffer, payload) => buffer[HEADER..].split_at(*payload),
            Storage::Large(large) => (&large.bytes[..], &[][..]),
            Storage::Gone => Default::default(),
        }
    }

    #[inline]
    fn messages(&self, from: Bookmark) -> Messages<'_> {
        let (payload, index) = self.payload_and_index();
        let Bookmark { payload_left, index_left, label, alike } = from;
        Messages {
            payload: &payload[payload.len() - payload_left as usize..],
            entries: Entries { index: &index[..index_left as usize], label, alike },
        }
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
    storage: Storage,
    /// Where the messages start that `pop` has left.
    start: Bookmark,
    count: u32,
    number: u64,
    receipts: Arc<Receipts>,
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
    /// `label` and `count` are its frame's, and have been checked.
    pub(crate) fn new(
        storage: Storage,
        label: Label,
        count: u32,
        number: u64,
        receipts: Arc<Receipts>,
    ) -> Page {
        let (payload, index) = storage.payload_and_index();
        let entries = Entries::of_frame(index, label, count, payload.len() as u32);
        Page { start: Messages { payload, entries }.bookmark(), storage, count, number, receipts }
    }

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
        self.iter_from(self.start)
    }

    /// The messages from a bookmark of this page on.
    #[inline]
    pub(crate) fn iter_from(&self, mark: Bookmark) -> Messages<'_> {
        self.storage.messages(mark)
    }

    /// Removes the first message. Panics if there is none.
    #[inline]
    pub(crate) fn pop(&mut self) -> (&Peer, Message<'_>) {
        let mut messages = self.storage.messages(self.start);
        let first = messages.next().expect("a page's count was checked against its index");
        (self.start, self.count) = (messages.bookmark(), self.count - 1);
        (&self.receipts.peer, first)
    }

    /// Takes the bytes of a message that came in pieces, so that keeping them does not stall the
    /// link. The caller must bound them by other means. The page keeps an empty message.
    pub(crate) fn detach_large(&mut self) -> Option<Large> {
        let Storage::Large(large) = &mut self.storage else { return None };
        (self.start.payload_left, self.start.alike.1) = (0, 0);
        Some(large.detach())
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
}

/// Where a walk over a page stands, for an owner that cannot keep the borrow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bookmark {
    payload_left: u32,
    index_left: u32,
    label: Label,
    alike: (u32, u32),
}

impl Messages<'_> {
    #[inline]
    pub(crate) fn bookmark(&self) -> Bookmark {
        let Entries { index, label, alike } = self.entries;
        Bookmark {
            payload_left: self.payload.len() as u32,
            index_left: index.len() as u32,
            label,
            alike,
        }
    }
}

impl Bookmark {
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.index_left == 0 && self.alike.0 == 0
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        let (label, len) = self.entries.next()?;
        let data;
        (data, self.payload) = self.payload.split_at_checked(len)?;
        Some(Message { tag: label.tag, status: label.status, data })
    }
}
