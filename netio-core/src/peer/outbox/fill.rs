//! The senders' side of the outbox.

use super::flush::LockFreeSends;
use super::{LargeMessage, Outbox, OutboxState, SenderLane, Stage};
use crate::error::{Result, SendError};
use crate::memory::{Region, Span, Writer};
use crate::peer::shared::FEW;
use crate::sync::Ordering;
use crate::time::NEVER;
use crate::wire::header::Kind;
use crate::wire::index::Label;

/// With fewer pages in its window, a sender would stand still while a pair crosses.
const LEAST_DEPTH_FOR_PAIRS: usize = 8;

impl Outbox {
    /// Adds a zero-copy message that fits the page; `index` publishes its entry. True if the
    /// reactor must be woken.
    pub fn push_spans(
        &self,
        lane: usize,
        writer: &mut Writer,
        (header, spans, key): (&[u8], &[Span<'_>], Option<u64>),
        index: impl FnOnce(&mut Writer),
    ) -> Result<bool, SendError> {
        let state = &mut *self.lock();
        state.check_open()?;
        let queued = state.queue.ready.len();
        state.lanes[lane].start_message(&mut state.queue, writer, header, spans);
        index(writer);
        state.lanes[lane].finish_message(writer, key);
        let timed =
            state.flush_due != NEVER && !matches!(state.lock_free, LockFreeSends::Ending(_));
        let starts =
            !timed && !state.lanes[lane].flushing && state.start_timer(state.reactor.clock.now());
        Ok(starts || state.queue.ready.len() > queued)
    }
}

impl OutboxState {
    pub fn add_lane(&mut self) -> Result<usize> {
        self.terms.check_peer_receives()?;
        self.quota.guarantee(1)?;
        self.senders += 1;
        self.reactor.senders.fetch_add(1, Ordering::Relaxed);
        Ok(self.lanes.insert(SenderLane::new(self.lanes.vacant_key(), self.most_pieces)))
    }

    /// The lane's sender has gone. True if it was the link's last.
    pub fn remove_lane(&mut self, lane: usize) -> bool {
        self.seal(lane);
        let state = &mut self.lanes[lane];
        (state.has_sender, state.flushing) = (false, false);
        self.senders -= 1;
        self.reactor.senders.fetch_sub(1, Ordering::Relaxed);
        self.quota.waive(1);
        self.repay_if_drained();
        self.senders == 0
    }

    /// Queues the rest of a lane's page. Its writer must not be used again.
    pub fn seal(&mut self, lane: usize) {
        self.lanes[lane].seal(&mut self.queue);
        self.note_lowest_room();
    }

    /// True if the one frame that is queued may wait for the next page, or else for the next turn.
    pub fn awaits_second_page(&self) -> bool {
        self.prefers_pairs
            && self.queue.ready.len() == 1
            && self.depth >= LEAST_DEPTH_FOR_PAIRS
            && self.reactor.senders.load(Ordering::Relaxed) <= FEW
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
        let units = message.size.div_ceil(self.terms.page_size) * self.page_units();
        let state = &mut self.lanes[lane];
        state.large += message.size.max(self.terms.page_size);
        (state.promised, state.large_admitted) = (state.promised.saturating_sub(units), false);
        self.note_lowest_room();
        Ok(())
    }

    /// Queues a note behind all that any lane has published.
    pub fn push_note(&mut self, label: Label, payload: &[u8]) -> Result<(), SendError> {
        self.admit_note()?;
        self.lanes.iter_mut().for_each(|(_, lane)| lane.cut(&mut self.queue));
        let mut frame = self.queue.blank();
        frame.describe(Kind::Note, label, 0, payload.len());
        frame.note.extend_from_slice(payload);
        self.queue.ready.push_back(frame);
        self.notes += 1;
        Ok(())
    }
}
