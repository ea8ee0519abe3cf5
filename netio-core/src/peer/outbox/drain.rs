//! The reactor's side of the outbox.

use std::sync::Arc;

use super::{Frame, FrameQueue, Outbox, OutboxState, Stage};
use crate::error::{Error, Result};
use crate::link::Terms;
use crate::memory::{Lease, Region};
use crate::peer::counters::Totals;
use crate::time::{NEVER, Nanos};
use crate::wire::header::Kind;

impl Outbox {
    /// Reserves the page that can be in flight while each lane fills another.
    pub fn reserve(&self) -> Result<()> {
        self.lock().quota.guarantee(1)
    }

    pub fn open(&self, terms: Terms, most_pieces: usize) {
        let mut state = self.lock();
        (state.terms, state.most_pieces) = (terms, most_pieces.max(3));
        if state.stage == Stage::Connecting {
            state.stage = Stage::Open;
            state.queue = FrameQueue::new(state.window);
            state.sealed = Vec::with_capacity(state.window + 1);
        }
        self.notify(&state);
    }

    /// Runs the flush timer. It stops once it finds nothing, so an idle link costs nothing.
    pub fn tick(&self, state: &mut OutboxState, now: Nanos) {
        if now < state.flush_due {
            return;
        }
        state.flush_due = NEVER;
        if !state.has_unframed() && !state.flushing {
            self.call_attention(state);
        }
        state.flushing |= state.has_unframed();
    }

    /// The next frame to send. Call only with a credit in hand.
    pub fn next_frame(&self, state: &mut OutboxState, now: Nanos) -> Option<Frame> {
        if state.flushing && state.queue.ready.is_empty() {
            state.cut_all();
            (state.flushing, state.flush_due) = (false, NEVER);
            self.watch(state, || now);
        }
        state.queue.ready.pop_front()
    }

    /// True if "full" is over, and its event is due.
    pub fn poll_writable(&self, state: &mut OutboxState) -> bool {
        let writable = state.refused
            && state.has_room_for_large()
            && state.has_room_for_note()
            && state.has_room_for_page();
        if writable {
            state.refused = false;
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
    fn has_unframed(&self) -> bool {
        self.lanes.iter().any(|(_, lane)| lane.has_unframed())
    }

    pub fn flush_due(&self) -> Nanos {
        self.flush_due
    }

    /// True if something is waiting only for credit.
    pub fn has_backlog(&self) -> bool {
        !self.queue.ready.is_empty() || (self.flushing && self.has_unframed())
    }

    /// True if every frame that there will ever be has been taken.
    pub fn is_drained(&self) -> bool {
        self.stage == Stage::Shut && self.queue.ready.is_empty()
    }

    /// How many pages may be unconfirmed before the senders are full.
    pub fn depth(&self) -> usize {
        self.most_sealed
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
        if frame.is(Kind::Piece) && frame.messages > 0 {
            self.large -= (frame.bytes as usize).max(self.terms.page_size);
        }
        self.notes -= usize::from(frame.is(Kind::Note));
        self.queue.recycle(frame);
    }

    /// Gives back what a quiet link does not need.
    pub fn trim(&mut self) {
        self.sealed.retain(|page| !page.is_sole());
        self.copies.retain(Region::is_lent);
        self.quota.adjust(0, self.lanes.len() + self.sealed.len());
    }

    /// Gives back all but the pages that senders may still hold.
    pub fn retire(&mut self) {
        self.queue = FrameQueue::empty();
        self.sealed.clear();
        self.quota.waive(1);
        self.trim();
    }

    pub fn holds(&self, lease: &Arc<Lease>) -> bool {
        let drafts = self.lanes.iter().map(|(_, lane)| &lane.draft);
        drafts.chain(&self.queue.ready).any(|frame| frame.body.holds(lease))
    }
}
