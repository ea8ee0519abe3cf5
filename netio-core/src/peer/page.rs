//! Received messages.

use std::fmt;
use std::ops::{Deref, Range, RangeBounds};
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe};

use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Large, Received, Span, locate};
use crate::peer::Peer;
use crate::peer::receipts::Receipts;
use crate::sync::{AtomicBool, Ordering};
use crate::wire::batch::Batch;
use crate::wire::index::{Entries, Label};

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
    storage: Received<Receipts>,
    /// The messages that `pop_front` has left.
    messages: Batch,
    /// The positions that it stands for: those after the link's previous page, up to its own.
    positions: Range<u64>,
    handed: AtomicBool,
}

/// One message, which borrows its [`Page`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The tag that it was sent with.
    pub tag: u64,
    /// The status that it was sent with.
    pub status: u8,
    /// Its bytes.
    pub data: &'a [u8],
    storage: Source<'a>,
}

/// The memory that messages lie in. It only starts a loan, which no panic leaves half done.
#[derive(Clone, Copy)]
struct Source<'a>(&'a Received<Receipts>);

impl UnwindSafe for Source<'_> {}
impl RefUnwindSafe for Source<'_> {}

impl<'a> Source<'a> {
    fn span(self, bytes: &'a [u8], range: impl RangeBounds<usize>, what: &str) -> Result<Span<'a>> {
        let (start, len) = locate(range, bytes.len(), what)?;
        self.0.span(&bytes[start..][..len]).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "the bytes have been detached from their page, or replaced",
            )
        })
    }
}

impl<'a> Message<'a> {
    /// Names some of its bytes, to pass on in any zero-copy send, publish or call.
    ///
    /// The page may be dropped as soon as that call returns. Its memory then stays, and counts as a
    /// page that is kept, until the sends are over. So a slow next hop slows this link too.
    ///
    /// ```
    /// # use netio_core::{Page, Sender};
    /// # use std::time::Duration;
    /// fn forward(page: Page, next: &mut Sender) -> netio_core::Result<()> {
    ///     for message in &page {
    ///         next.send_spans(message.tag, &[], &[message.span(..)?], 0, Duration::MAX)?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn span(&self, range: impl RangeBounds<usize>) -> Result<Span<'a>> {
        self.storage.span(self.data, range, "a message")
    }
}

impl PartialEq for Message<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.tag, self.status, self.data) == (other.tag, other.status, other.data)
    }
}

impl Eq for Message<'_> {}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Message { tag, status, data, .. } = self;
        f.debug_struct("Message")
            .field("tag", tag)
            .field("status", status)
            .field("data", data)
            .finish()
    }
}

impl Page {
    #[inline]
    pub(crate) fn new(storage: Received<Receipts>, messages: Batch, positions: Range<u64>) -> Page {
        Page { storage, messages, positions, handed: AtomicBool::new(false) }
    }

    /// Who sent it.
    pub fn peer(&self) -> &Peer {
        &self.storage.creditor().peer
    }

    /// The number of messages: at least 1, unless [`pop_front`](Page::pop_front) has taken them.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.messages.count()
    }

    /// The bytes of all its messages, back to back.
    pub fn payload(&self) -> &[u8] {
        self.iter().payload
    }

    /// Names some bytes of the [`payload`](Page::payload), as [`Message::span`] does.
    pub fn span(&self, range: impl RangeBounds<usize>) -> Result<Span<'_>> {
        Source(&self.storage).span(self.payload(), range, "a page")
    }

    /// If this is one message in a [slot](crate::Slots), the number of that slot.
    pub fn slot(&self) -> Option<usize> {
        self.storage.slot()
    }

    /// The messages, in order.
    #[inline]
    pub fn iter(&self) -> Messages<'_> {
        let (payload, entries) = self.messages.read(self.storage.bytes());
        Messages { payload, entries, storage: Source(&self.storage) }
    }

    /// Removes the first message, and gives it with its sender.
    #[inline]
    pub fn pop_front(&mut self) -> Option<(&Peer, Message<'_>)> {
        let (Label { tag, status }, data) = self.messages.pop_front(self.storage.bytes())?;
        let first = Message { tag, status, data, storage: Source(&self.storage) };
        Some((&self.storage.creditor().peer, first))
    }

    /// If this is one message that was larger than the link's pages, takes its bytes without a
    /// copy, and leaves an empty message. Keeping them does not stall the link, and they no longer
    /// count against [`large_budget`](crate::Config::large_budget), so bound them by other means.
    ///
    /// A message that lies in a slot, or that a send still holds, stays in its page.
    pub fn detach_large(&mut self) -> Option<DetachedMessage> {
        let large = self.storage.detach()?;
        self.messages.empty_the_message();
        Some(DetachedMessage(AssertUnwindSafe(large)))
    }

    /// Lets the sender count these messages as delivered, once every earlier page of the link is
    /// marked too. It works on any thread, in any order, and more than once.
    ///
    /// Only a handler that [marks pages itself](crate::Handler::marks_delivered) needs this.
    /// Dropping a page that it has not marked ends the link, so that the sender learns of it.
    pub fn mark_delivered(&self) {
        if !self.handed.load(Ordering::Relaxed) {
            self.handed.store(true, Ordering::Relaxed);
            self.storage.creditor().hand_over(self.positions.start, self.positions.end);
        }
        self.peer().wake();
    }

    /// As `mark_delivered`, for the reactor as it gives the page out. It services the link anyway.
    #[inline]
    pub(crate) fn hand_over(&self) {
        self.handed.store(true, Ordering::Relaxed);
        self.storage.creditor().hand_over_newest(self.positions.start, self.positions.end);
    }
}

/// The bytes of a large message, from [`Page::detach_large`]. Dropping them lets the reactor reuse
/// their memory.
pub struct DetachedMessage(AssertUnwindSafe<Large>);

impl Deref for DetachedMessage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl fmt::Debug for DetachedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DetachedMessage({} bytes)", self.len())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if !self.handed.load(Ordering::Relaxed) && !self.peer().is_inherited() {
            let cause = "the receiving application has stopped taking messages";
            self.peer().abort(Error::new(ErrorKind::Closed, cause));
        }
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
#[derive(Clone)]
pub struct Messages<'a> {
    payload: &'a [u8],
    entries: Entries<'a>,
    storage: Source<'a>,
}

impl fmt::Debug for Messages<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Messages({} bytes)", self.payload.len())
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        let (label, len) = self.entries.next()?;
        let data;
        (data, self.payload) = self.payload.split_at_checked(len)?;
        Some(Message { tag: label.tag, status: label.status, data, storage: self.storage })
    }
}
