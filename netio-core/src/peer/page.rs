//! Received messages.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::error::{Error, ErrorKind};
use crate::memory::{Buffer, Large, Quota};
use crate::peer::Peer;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering, lock};
use crate::wire::header::HEADER;
use crate::wire::index::{Entries, Label};

/// What the application has done with a link's pages, on whatever thread.
pub(crate) struct Receipts {
    pub peer: Peer,
    /// One more than the number of the last frame handed over, with all the pages before it.
    pub handed: AtomicU64,
    /// One more than the number of the last page made. Only the reactor's thread uses it.
    paged: AtomicU64,
    /// Runs of frames, as start and end, that were handed over ahead of an earlier page.
    early: Mutex<BTreeMap<u64, u64>>,
    has_early: AtomicBool,
    /// How many pages exist.
    pub pages: AtomicUsize,
    /// The credit that the dropped pages had taken.
    pub dropped: AtomicU64,
    /// The units of the pages that were put together from segments, and are still held.
    pub assembled: AtomicUsize,
    /// The bytes of large messages that are being assembled or are still held.
    pub large: AtomicUsize,
    /// Lives here so that pages kept after the link's end still count against the pool.
    pub quota: Mutex<Quota>,
}

impl Receipts {
    pub fn new(peer: Peer, quota: Quota) -> Arc<Receipts> {
        let (handed, paged, early, has_early, dropped, assembled, large) = Default::default();
        Arc::new(Receipts {
            peer,
            handed,
            paged,
            early,
            has_early,
            pages: AtomicUsize::new(0),
            dropped,
            assembled,
            large,
            quota: Mutex::new(quota),
        })
    }

    /// Counts the frames from `start` to `end` as handed over, once all before them are. The count
    /// that the peer is told covers every earlier frame, so it must never pass a page that is not.
    #[inline]
    fn hand_over(&self, start: u64, end: u64) {
        let in_order = self.handed.compare_exchange(start, end, Ordering::SeqCst, Ordering::SeqCst);
        if in_order.is_err() || self.has_early.load(Ordering::SeqCst) {
            self.hand_over_early(start, end);
        }
    }

    /// Sets `has_early` and then reads `handed`, while `hand_over` does the reverse. So of two
    /// threads that race, one joins their runs.
    #[cold]
    fn hand_over_early(&self, start: u64, end: u64) {
        let mut early = lock(&self.early);
        self.has_early.store(true, Ordering::SeqCst);
        // Joining neighbours bounds the map by the pages that the application still holds.
        let end = early.remove(&end).unwrap_or(end);
        match early.range_mut(..=start).next_back() {
            Some((_, earlier_end)) if *earlier_end >= start => *earlier_end = end.max(*earlier_end),
            _ => drop(early.insert(start, end)),
        }
        while let Some(run) = early.first_entry()
            && *run.key() <= self.handed.load(Ordering::SeqCst)
        {
            self.handed.fetch_max(run.remove(), Ordering::SeqCst);
        }
        self.has_early.store(!early.is_empty(), Ordering::SeqCst);
    }

    pub fn quota(&self) -> crate::sync::MutexGuard<'_, Quota> {
        lock(&self.quota)
    }
}

pub(crate) enum Storage {
    /// A whole frame, the length of its payload, and the credit that it took. One that was put
    /// together from segments took none itself.
    Frame(Buffer, usize, u64),
    Large(Large),
    Gone,
}

impl Storage {
    #[inline]
    fn payload_and_index(&self) -> (&[u8], &[u8]) {
        match self {
            Storage::Frame(buffer, payload, _) => buffer[HEADER..].split_at(*payload),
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
    /// Where the messages start that `pop_front` has left.
    start: Bookmark,
    count: u32,
    /// The frames that it stands for: those after the link's previous page, up to its own.
    frames: (u64, u64),
    handed: AtomicBool,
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
        let start = Messages { payload, entries }.bookmark();
        let frames = (receipts.paged.load(Ordering::Relaxed), number + 1);
        receipts.paged.store(number + 1, Ordering::Relaxed);
        Page { storage, start, count, frames, handed: AtomicBool::new(false), receipts }
    }

    /// Who sent it.
    pub fn peer(&self) -> &Peer {
        &self.receipts.peer
    }

    /// The number of messages: at least 1, unless [`pop_front`](Page::pop_front) has taken them.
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
        self.storage.messages(self.start)
    }

    /// Removes the first message, and gives it with its sender.
    #[inline]
    pub fn pop_front(&mut self) -> Option<(&Peer, Message<'_>)> {
        let mut messages = self.storage.messages(self.start);
        let first = messages.next()?;
        (self.start, self.count) = (messages.bookmark(), self.count - 1);
        Some((&self.receipts.peer, first))
    }

    /// If this is one message that was larger than the link's pages, takes its bytes without a
    /// copy, and leaves an empty message. Keeping them does not stall the link, and they no longer
    /// count against [`large_budget`](crate::Config::large_budget), so bound them by other means.
    pub fn detach_large(&mut self) -> Option<DetachedMessage> {
        let Storage::Large(large) = &mut self.storage else { return None };
        (self.start.payload_left, self.start.alike.1) = (0, 0);
        Some(DetachedMessage(large.detach()))
    }

    /// Lets the sender count these messages as delivered, once every earlier page of the link is
    /// marked too. It works on any thread, in any order, and more than once.
    ///
    /// Only a handler that [marks pages itself](crate::Handler::marks_delivered) needs this.
    /// Dropping a page that it has not marked ends the link, so that the sender learns of it.
    pub fn mark_delivered(&self) {
        self.hand_over();
        self.peer().wake();
    }

    /// As `mark_delivered`, for the reactor, which services the link anyway.
    pub(crate) fn hand_over(&self) {
        if !self.handed.load(Ordering::Relaxed) {
            self.handed.store(true, Ordering::Relaxed);
            self.receipts.hand_over(self.frames.0, self.frames.1);
        }
    }
}

/// The bytes of a large message, from [`Page::detach_large`]. Dropping them lets the reactor reuse
/// their memory.
pub struct DetachedMessage(Large);

impl Deref for DetachedMessage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl fmt::Debug for DetachedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DetachedMessage({} bytes)", self.len())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if self.peer().is_inherited() {
            return std::mem::forget((
                std::mem::replace(&mut self.storage, Storage::Gone),
                self.receipts.clone(),
            ));
        }
        if !self.handed.load(Ordering::Relaxed) {
            let cause = "the receiving application has stopped taking messages";
            self.peer().abort(Error::new(ErrorKind::Closed, cause));
        }
        // The memory goes back first, so that the credit has a page behind it.
        match std::mem::replace(&mut self.storage, Storage::Gone) {
            Storage::Large(large) => {
                let size = large.cost();
                drop(large);
                self.receipts.large.fetch_sub(size, Ordering::Release);
            }
            Storage::Frame(buffer, _, 0) => {
                let units = buffer.units();
                drop(buffer);
                self.receipts.assembled.fetch_sub(units, Ordering::Release);
            }
            Storage::Frame(buffer, _, credit) => {
                drop(buffer);
                self.receipts.dropped.fetch_add(credit, Ordering::Release);
            }
            Storage::Gone => {}
        }
        self.receipts.pages.fetch_sub(1, Ordering::Release);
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

/// A position among the messages of a page, which does not borrow it.
#[derive(Clone, Copy, Debug)]
struct Bookmark {
    payload_left: u32,
    index_left: u32,
    label: Label,
    alike: (u32, u32),
}

impl Messages<'_> {
    #[inline]
    fn bookmark(&self) -> Bookmark {
        let Entries { index, label, alike } = self.entries;
        Bookmark {
            payload_left: self.payload.len() as u32,
            index_left: index.len() as u32,
            label,
            alike,
        }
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
