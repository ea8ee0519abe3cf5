//! The senders' side of the outbox.

use super::{LargeMessage, Outbox, OutboxState, SenderLane, Stage};
use crate::error::{Result, SendError};
use crate::memory::{FRAME_OVERHEAD, Pool, Region, Span, Writer};
use crate::time::{Clock, NEVER};
use crate::wire::header::{HEADER, Kind};
use crate::wire::index::Label;

/// Notes need no page, so this is what bounds them.
const MOST_NOTES: usize = 4096;

impl Outbox {
    /// Answers `wants_attention`: whether the message is accepted, and the reactor must be woken.
    pub fn published(
        &self,
        lane: usize,
        writer: &Writer,
        clock: &Clock,
    ) -> Result<bool, SendError> {
        let mut state = self.lock();
        match state.stage {
            Stage::Shut if state.lanes[lane].has_framed(writer.page()) => Ok(false),
            Stage::Shut => Err(SendError::Closed),
            _ => Ok(self.watch(&mut state, || clock.now())),
        }
    }

    /// Adds a zero-copy message that fits the page; `index` publishes its entry. True if the
    /// reactor must be woken.
    pub fn push_spans(
        &self,
        lane: usize,
        writer: &mut Writer,
        (header, spans, key): (&[u8], &[Span<'_>], Option<u64>),
        index: impl FnOnce(&mut Writer),
        clock: &Clock,
    ) -> Result<bool, SendError> {
        let state = &mut *self.lock();
        state.check_open()?;
        let queued = state.queue.ready.len();
        state.lanes[lane].start_message(&mut state.queue, writer, header, spans);
        index(writer);
        state.lanes[lane].finish_message(writer, key);
        Ok(self.watch(state, || clock.now()) || state.queue.ready.len() > queued)
    }
}

impl OutboxState {
    pub fn add_lane(&mut self) -> Result<usize> {
        self.terms.check_peer_receives()?;
        self.quota.guarantee(1)?;
        Ok(self.lanes.insert(SenderLane::new(self.most_pieces)))
    }

    /// True if it was the last.
    pub fn remove_lane(&mut self, lane: usize) -> bool {
        self.seal(lane);
        self.lanes.remove(lane);
        self.quota.waive(1);
        self.quota.adjust(0, self.lanes.len() + self.sealed.len());
        self.lanes.is_empty()
    }

    /// Queues the rest of a lane's page. Its writer must not be used again.
    pub fn seal(&mut self, lane: usize) {
        self.lanes[lane].cut(&mut self.queue);
        self.sealed.extend(self.lanes[lane].page.take());
    }

    fn refuse(&mut self) -> SendError {
        self.refused = true;
        SendError::Full
    }

    /// Gives a lane with no page a new one.
    pub fn open_page(
        &mut self,
        lane: usize,
        pool: &Pool,
        clock: &Clock,
    ) -> Result<Writer, SendError> {
        self.check_open()?;
        let buffer =
            self.has_room_for_page().then(|| pool.take()).flatten().ok_or_else(|| self.refuse())?;
        let writer = Writer::new(buffer, self.terms.page_size + FRAME_OVERHEAD - HEADER);
        self.lanes[lane].open(writer.page(), self.most_pieces);
        // The messages that set the timer have all left, unless another lane has some.
        if self.lanes.len() == 1 && self.flush_due != NEVER {
            self.flush_due = clock.now() + self.flush_interval;
        }
        Ok(writer)
    }

    /// False if the lane has nothing to flush.
    pub fn flush(&mut self, lane: usize) -> bool {
        let needed = self.lanes[lane].has_unframed();
        self.flushing |= needed;
        needed
    }

    pub fn admit_large(&mut self) -> Result<(), SendError> {
        self.check_open()?;
        if self.has_room_for_large() { Ok(()) } else { Err(self.refuse()) }
    }

    /// Memory for a copy of a large message: an earlier one's if it suits.
    pub fn take_copy(&mut self, size: usize) -> Result<Region, SendError> {
        let suits = |copy: &Region| !copy.is_lent() && (size..=2 * size).contains(&copy.len());
        if let Some(place) = self.copies.iter().position(suits) {
            return Ok(self.copies.swap_remove(place));
        }
        self.copies.retain(Region::is_lent);
        Region::new(size).map_err(|_| SendError::OutOfMemory)
    }

    pub fn keep_copy(&mut self, copy: Region) {
        if self.stage == Stage::Open {
            self.copies.push(copy);
        }
    }

    /// Queues a message that `admit_large` has let in.
    pub fn push_large(
        &mut self,
        lane: usize,
        writer: Option<&mut Writer>,
        message: &LargeMessage<'_>,
    ) -> Result<(), SendError> {
        self.check_open()?;
        self.lanes[lane].push_large(
            &mut self.queue,
            writer,
            message,
            self.terms.page_size,
            self.most_pieces,
        );
        self.large += message.size.max(self.terms.page_size);
        Ok(())
    }

    pub fn admit_note(&mut self) -> Result<(), SendError> {
        self.check_open()?;
        if self.has_room_for_note() { Ok(()) } else { Err(self.refuse()) }
    }

    /// Queues a note behind all that any lane has published.
    pub fn push_note(&mut self, label: Label, payload: &[u8]) -> Result<(), SendError> {
        self.admit_note()?;
        self.cut_all();
        let mut frame = self.queue.blank();
        frame.describe(Kind::Note, label, 0, payload.len());
        frame.note.extend_from_slice(payload);
        self.queue.ready.push_back(frame);
        self.notes += 1;
        Ok(())
    }

    pub(super) fn has_room_for_note(&self) -> bool {
        self.notes < MOST_NOTES
    }

    pub(super) fn cut_all(&mut self) {
        self.lanes.iter_mut().for_each(|(_, lane)| lane.cut(&mut self.queue));
    }
}
