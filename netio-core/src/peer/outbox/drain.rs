//! The reactor's side of the outbox.

use std::sync::Arc;

use super::{Frame, FrameQueue, Outbox, OutboxState, Stage};
use crate::backend::Limits;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::link::{Allowance, Terms};
use crate::memory::{Lease, Region};
use crate::peer::counters::Totals;
use crate::time::{NEVER, Nanos};
use crate::wire::header::Kind;

impl Outbox {
    /// Reserves the buffer that can be in flight while each sender fills another.
    pub fn reserve(&self) -> Result<()> {
        self.lock().quota.guarantee(1)
    }

    /// `stocked` makes frames ahead of need, so that traffic allocates nothing from its start.
    pub fn open(&self, terms: Terms, config: &Config, limits: &Limits, stocked: bool) {
        let mut state = self.lock();
        (state.terms, state.most_pieces) = (terms, limits.pieces.max(3));
        // What stays in place would have no checksum.
        state.lends = limits.lends && !terms.checksum;
        state.prefers_pairs = limits.prefers_pairs;
        if state.stage == Stage::Connecting {
            (state.stage, state.window) = (Stage::Open, terms.frames_in_window(config));
            state.queue = FrameQueue::new(state.window, stocked);
        }
        self.notify(&state);
    }

    /// True if "full" is over for some sender, and its event is due.
    pub fn poll_writable(&self, state: &mut OutboxState) -> bool {
        let writable = state.clear_refusals();
        if writable {
            self.notify(state);
        }
        writable
    }

    /// Call after `shut`.
    pub fn finish(&self, state: &mut OutboxState, totals: Totals, outcome: Result<()>) {
        state.end.get_or_insert((totals, outcome));
        self.notify(state);
    }
}

impl OutboxState {
    /// The next frame, or the first part of it, if the allowance is enough. `inspect` sees each
    /// frame once, before it is split.
    #[inline(always)]
    pub fn next_frame(
        &mut self,
        now: Nanos,
        allowance: Allowance,
        inspect: impl FnOnce(&Frame),
    ) -> Option<Frame> {
        // While the peer is a window of frames behind, short frames would only make it slower.
        if self.flushing && allowance.undelivered < self.window {
            self.cut_flushed(now);
        }
        let frame = self.queue.pop(allowance, inspect)?;
        frame.lane.into_iter().for_each(|lane| self.lanes[lane].queued -= 1);
        Some(frame)
    }

    /// False if `next_frame` would give nothing, whatever the allowance.
    #[inline]
    pub fn may_have_frame(&self) -> bool {
        self.flushing || !self.queue.ready.is_empty()
    }

    pub fn flush_due(&self) -> Nanos {
        self.flush_due
    }

    /// True if something is waiting only for the peer.
    pub fn has_backlog(&self) -> bool {
        let is_waiting = |lane: &super::SenderLane| lane.flushing && lane.has_unframed();
        !self.queue.ready.is_empty()
            || (self.flushing && self.lanes.iter().any(|(_, lane)| is_waiting(lane)))
    }

    /// True if every frame that there will ever be has been taken.
    pub fn is_drained(&self) -> bool {
        self.stage == Stage::Shut && self.queue.ready.is_empty()
    }

    /// How many pages may be unconfirmed before the senders are full.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn close_deadline(&self) -> Option<Nanos> {
        Some(self.close_deadline).filter(|deadline| *deadline != NEVER)
    }

    pub fn take_abort(&mut self) -> Option<Error> {
        self.abort.take()
    }

    pub fn skip(&mut self) -> Frame {
        self.queue.blank()
    }

    /// Takes back a frame that the link and the backend have both finished with.
    pub fn recycle(&mut self, frame: Frame) {
        if let Some(lane) = frame.lane.filter(|_| frame.is(Kind::Piece) && frame.messages > 0) {
            self.lanes[lane].large -= self.weight(&frame);
        }
        self.notes -= usize::from(frame.is(Kind::Note));
        self.queue.recycle(frame);
    }

    /// Gives back what a quiet link does not need.
    pub fn trim(&mut self) {
        self.copies.retain(Region::is_lent);
        self.repay_if_drained();
    }

    /// Gives back all but the pages that senders may still hold.
    pub fn retire(&mut self) {
        self.queue = FrameQueue::default();
        self.quota.waive(self.quota.guaranteed() - self.senders);
        self.trim();
    }

    pub fn holds(&self, lease: &Arc<Lease>) -> bool {
        let drafts = self.lanes.iter().map(|(_, lane)| &lane.draft);
        drafts.chain(&self.queue.ready).any(|frame| frame.body.holds(lease))
    }
}
