//! The sender, and its buffered sends.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::retry;
use crate::error::{Result, SendError};
use crate::memory::{FRAME_OVERHEAD, Writer};
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::sync::Ordering;
use crate::time::deadline;
use crate::wire::header::HEADER;
use crate::wire::index::{Label, MAX_ENTRY, NEW_STATUS, NEW_TAG, tagged_entry};

/// A page with less room than this holds a page size of data, and is full.
const SLACK: usize = FRAME_OVERHEAD - HEADER;

/// Sends messages on one link, in order. Each thread takes its own, from [`Peer::sender`].
///
/// Messages gather in a page, which leaves when it is full, on [`flush`](Sender::flush), or after
/// the [flush interval](crate::Config::flush_interval). Over TCP, a page that is filled on the
/// reactor's own thread may wait for the next one, for a flush or for the next poll. Dropping the last
/// sender of a link that we started closes the link, which drains first.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn read_out(handle: netio_core::Handle) -> netio_core::Result<()> {
/// let patience = Duration::from_secs(10);
/// let mut sender = handle.sender("tcp://127.0.0.1:7000")?;
/// for channel in 0..100 {
///     sender.send(channel, b"fragment", patience)?;
/// }
/// assert_eq!(sender.close(patience)?.delivered, 100);
/// # Ok(()) }
/// ```
pub struct Sender {
    pub(super) peer: Peer,
    pub(super) lane: usize,
    pub(super) writer: Option<Writer>,
    /// The label of the last message in a page.
    pub(super) label: Label,
    /// The longest message that goes in a page, and the longest of all. Zero until connected.
    pub(super) small: usize,
    limit: usize,
    _not_sync: PhantomData<Cell<()>>,
}

impl Peer {
    /// A new sender on this link. It sets a buffer of the pool aside, so keep it for reuse.
    /// Fails if the peer opened the link with [`Handle::sender`](crate::Handle::sender).
    pub fn sender(&self) -> Result<Sender> {
        self.0.reactor.check_process()?;
        let lane = self
            .0
            .outbox
            .lock()
            .add_lane()
            .map_err(|error| error.during("send to", self.address()))?;
        Ok(Sender {
            peer: self.clone(),
            lane,
            writer: None,
            label: Label::default(),
            small: 0,
            limit: 0,
            _not_sync: PhantomData,
        })
    }
}

/// Ends the message whose payload has just been added, and lets the reactor see it.
#[inline(always)]
pub(super) fn publish(writer: &mut Writer, last: &mut Label, label: Label, len: usize) {
    if label == *last {
        writer.push_back((len as u32).to_le_bytes());
    } else {
        let (new_tag, new_status) = (label.tag != last.tag, label.status != last.status);
        let flags = if new_tag { NEW_TAG } else { 0 } | if new_status { NEW_STATUS } else { 0 };
        writer.push_back((len as u32 | flags).to_le_bytes());
        if new_tag {
            writer.push_back(label.tag.to_le_bytes());
        }
        if new_status {
            writer.push_back([label.status]);
        }
        *last = label;
    }
    writer.publish();
}

impl Sender {
    /// The other end, with the link's counters.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Copies a message in, or says at once why not. `label` is a tag, or a `(tag, status)`.
    #[inline(always)]
    pub fn try_send(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<(), SendError> {
        let label = label.into();
        match &mut self.writer {
            Some(writer)
                if data.len() <= self.small && data.len() + MAX_ENTRY + SLACK <= writer.room() =>
            {
                if label == self.label {
                    writer.push_both(data, (data.len() as u32).to_le_bytes());
                } else if label.status == self.label.status {
                    self.label.tag = label.tag;
                    writer.push_both(data, tagged_entry(label.tag, data.len()));
                } else {
                    return self.send_with_new_status(label, data);
                }
                if self.peer.0.outbox.wants_attention() { self.attend() } else { Ok(()) }
            }
            _ => self.send_at_boundary(label, data),
        }
    }

    /// Apart from `try_send`, so that a loop around that keeps its values in registers.
    #[inline(never)]
    fn send_with_new_status(&mut self, label: Label, data: &[u8]) -> Result<(), SendError> {
        let writer = self.writer.as_mut().expect("the caller has found room in a page");
        writer.push_front(data);
        publish(writer, &mut self.label, label, data.len());
        if self.peer.0.outbox.wants_attention() { self.attend() } else { Ok(()) }
    }

    #[cold]
    fn send_at_boundary(&mut self, label: Label, data: &[u8]) -> Result<(), SendError> {
        let mut reservation = self.try_reserve(data.len())?;
        reservation.copy_from_slice(data);
        reservation.commit(label)
    }

    /// As [`try_send`](Sender::try_send), but waits up to `timeout` for the peer and for room.
    #[inline]
    pub fn send(&mut self, label: impl Into<Label>, data: &[u8], timeout: Duration) -> Result<()> {
        let label = label.into();
        self.retry_until(timeout, |sender| sender.try_send(label, data))
    }

    #[inline]
    pub(super) fn retry_until(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Sender) -> Result<(), SendError>,
    ) -> Result<()> {
        self.check_may_block()?;
        retry::retry_until(
            &mut *self,
            timeout,
            |sender| attempt(sender),
            |sender, limit| sender.wait_for_room(limit).then_some(sender),
        )
        .map_err(|refusal| self.peer.explain(refusal))
    }

    #[inline]
    fn check_may_block(&self) -> Result<()> {
        self.peer
            .0
            .reactor
            .may_block()
            .map_err(|error| error.during("send to", self.peer.address()))
    }

    #[cold]
    fn wait_for_room(&self, limit: Instant) -> bool {
        self.peer
            .0
            .outbox
            .wait(limit, |state| state.is_worth_trying(self.lane).then_some(()))
            .is_some()
    }

    /// After [`SendError::Full`] or [`SendError::NotConnected`], waits until another try is
    /// worthwhile.
    pub fn wait_writable(&self, timeout: Duration) -> Result<()> {
        self.check_may_block()?;
        let refusal = self
            .peer
            .0
            .outbox
            .lock()
            .check_open()
            .err()
            .filter(|refusal| *refusal != SendError::Closed);
        let has_room = self.wait_for_room(deadline(timeout));
        has_room.then_some(()).ok_or_else(|| self.peer.explain(refusal.unwrap_or(SendError::Full)))
    }

    /// Sends what has been accepted without waiting for the page to fill. Returns at once.
    pub fn flush(&mut self) {
        self.peer.flush_by(|state| state.flush(self.lane));
    }

    /// As [`flush`](Sender::flush), but even on the reactor's thread the frame waits for the end of
    /// the turn, so that more messages can join it.
    pub fn flush_soon(&mut self) {
        if self.peer.lock_outbox().is_ok_and(|mut state| state.flush(self.lane)) {
            self.peer.wake();
        }
    }

    /// As [`Peer::close`].
    pub fn close(&mut self, timeout: Duration) -> Result<Totals> {
        self.peer.close(timeout)
    }

    /// Refuses a sender that a forked child has inherited. Its page is never given back, since
    /// that would take the pool's lock.
    #[inline]
    pub(super) fn check_process(&mut self) -> Result<(), SendError> {
        if self.peer.is_inherited() {
            std::mem::forget(self.writer.take());
            return Err(SendError::Closed);
        }
        Ok(())
    }

    /// A message was published while the reactor was not expecting any.
    #[cold]
    pub(super) fn attend(&mut self) -> Result<(), SendError> {
        self.check_process()?;
        let Some(writer) = &self.writer else { return Ok(()) };
        match self.peer.0.outbox.published(self.lane, writer) {
            Ok(true) => self.peer.wake(),
            Ok(false) => {}
            Err(refusal) => {
                self.writer = None;
                return Err(refusal);
            }
        }
        Ok(())
    }

    /// True if a message of `size` goes in a page, and false if in pieces.
    #[inline]
    pub(super) fn is_small(&mut self, size: usize) -> Result<bool, SendError> {
        if size >= self.small {
            self.check_size(size)?;
        }
        Ok(size <= self.small)
    }

    fn check_size(&mut self, size: usize) -> Result<(), SendError> {
        if self.limit == 0 {
            let state = self.peer.lock_outbox()?;
            let limit = self.peer.0.reactor.config.max_message;
            state.check_open().map_err(|refusal| {
                if size > limit { SendError::TooLarge { size, limit } } else { refusal }
            })?;
            self.limit = state.terms.max_message;
            self.small = state.terms.page_size.min(self.limit);
        }
        if size > self.limit {
            Err(SendError::TooLarge { size, limit: self.limit })
        } else {
            Ok(())
        }
    }

    /// Makes sure of a page with room for `len` bytes, which is no more than `small`.
    #[inline]
    pub(super) fn make_room(&mut self, len: usize) -> Result<(), SendError> {
        match &self.writer {
            Some(writer) if len + MAX_ENTRY <= writer.room() => Ok(()),
            _ => self.turn_page(len),
        }
    }

    fn turn_page(&mut self, len: usize) -> Result<(), SendError> {
        self.check_process()?;
        self.seal();
        let mut state = self.peer.0.outbox.lock();
        let opened = state.open_page(self.lane, len);
        let waits_for_pool = state.lacks_buffer();
        drop(state);
        // No acknowledgement will make the reactor look again.
        if waits_for_pool {
            self.peer.wake();
        }
        self.writer = Some(opened?);
        Ok(())
    }

    #[inline]
    pub(super) fn seal_if_full(&mut self) {
        if self.writer.as_ref().is_some_and(|writer| writer.room() < SLACK) {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if self.writer.take().is_some() {
            let mut state = self.peer.0.outbox.lock();
            state.seal(self.lane);
            let waits = state.awaits_second_page();
            drop(state);
            if waits { self.peer.wake() } else { self.peer.post(true) }
        }
    }

    /// After `Ok`, the next send of `size` bytes is not refused as full, whatever the link's other
    /// senders do. `header` is how much of a zero-copy message is copied.
    #[inline]
    pub(super) fn prepare(&mut self, size: usize, header: usize) -> Result<(), SendError> {
        if self.is_small(size)? {
            return self.make_room(size);
        }
        if header > self.small {
            return Err(SendError::TooLarge { size: header, limit: self.small });
        }
        self.peer.lock_outbox()?.admit_large(self.lane)?;
        if header > 0 { self.make_room(header) } else { Ok(()) }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if self.check_process().is_err() {
            return;
        }
        self.writer = None;
        let owns_link = self.peer.0.dialed && !self.peer.0.outlives_senders.load(Ordering::Relaxed);
        let mut state = self.peer.0.outbox.lock();
        let closes = state.remove_lane(self.lane) && owns_link && state.close_deadline().is_none();
        drop(state);
        if closes {
            self.peer.start_close(self.peer.0.config.close_timeout);
        } else {
            self.peer.post(false);
        }
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sender(to {:?})", self.peer)
    }
}
