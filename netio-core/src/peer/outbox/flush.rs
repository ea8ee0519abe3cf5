//! Makes sure that a message leaves within the flush interval, although its sender may take no lock.
//!
//! A sender publishes its message in its page, and then reads `attention`. While that is set, it
//! takes the lock and starts the flush timer. Once messages come quickly the flag is cleared, and the
//! timer keeps running. To stop the timer, or to close, the reactor sets the flag, passes the heavy
//! fence, and then reads the pages. So either it sees a message, or that message's sender sees the
//! flag.

use super::{Outbox, OutboxState, Stage};
use crate::error::SendError;
use crate::fence::{FenceTicket, has_heavy_fence, light_fence};
use crate::memory::Writer;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};

/// The lock is skipped after so many messages within `BURST_TIME`. Sparse traffic never gets there,
/// and so never needs the heavy fence.
const BURST: u32 = if cfg!(loom) { 1 } else { 32 };
const BURST_TIME: Nanos = 50 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LockFreeSends {
    /// So many messages have taken the lock since that moment.
    Off(u32, Nanos),
    On,
    /// The flag is set, but a message may have missed it until this fence has been passed.
    Ending(FenceTicket),
}

impl LockFreeSends {
    pub const OFF: LockFreeSends = LockFreeSends::Off(0, 0);
}

impl Outbox {
    /// Call after publishing a message. If true, the sender must call `published`.
    #[inline]
    pub fn wants_attention(&self) -> bool {
        light_fence();
        self.attention.load(Ordering::Relaxed)
    }

    /// In a forked child: sends every sender to the slow path, which refuses it.
    pub fn divert_senders(&self) {
        self.attention.store(true, Ordering::Relaxed);
    }

    /// Answers `wants_attention`: whether the message is accepted, and the reactor must be woken.
    pub fn published(&self, lane: usize, writer: &Writer) -> Result<bool, SendError> {
        let state = &mut *self.lock();
        if state.stage == Stage::Shut {
            let accepted = state.lanes[lane].has_framed(writer.page());
            return accepted.then_some(false).ok_or(SendError::Closed);
        }
        let now = state.reactor.clock.now();
        let (count, since) = match state.lock_free {
            LockFreeSends::Off(count, since) if now < since + BURST_TIME => {
                (count.saturating_add(1), since)
            }
            LockFreeSends::Off(..) => (1, now),
            _ => (BURST, now),
        };
        if count >= BURST && state.reactor.config.membarrier && has_heavy_fence() {
            state.lock_free = LockFreeSends::On;
            self.attention.store(false, Ordering::Relaxed);
            return Ok(state.start_timer(now));
        }
        if let LockFreeSends::Off(..) = state.lock_free {
            state.lock_free = LockFreeSends::Off(count, since);
        }
        Ok(!state.lanes[lane].flushing && state.start_timer(now))
    }

    /// Makes senders take the lock again. When many links are to close, calling this for all of
    /// them first lets one fence serve them all.
    pub fn end_lock_free_sends(&self, state: &mut OutboxState) {
        if state.lock_free == LockFreeSends::On {
            self.attention.store(true, Ordering::Relaxed);
            state.lock_free = LockFreeSends::Ending(state.reactor.fences.ticket());
        }
    }

    /// After this, every message that a sender was told is accepted is visible in its page.
    pub(super) fn see_all_messages(&self, state: &mut OutboxState) {
        self.end_lock_free_sends(state);
        let _ = state.pass_fence(state.reactor.clock.now(), true);
    }

    /// Runs the flush timer. It stops once it finds nothing, so an idle link costs nothing.
    pub fn tick(&self, state: &mut OutboxState, now: Nanos) {
        if now < state.flush_due {
            return;
        }
        state.flush_due = NEVER;
        state.flush_if_needed();
        // Cutting the pages starts the timer again.
        if state.flushing && state.lanes.iter().all(|(_, lane)| lane.flushing) {
            return;
        }
        if state.lock_free == LockFreeSends::On {
            // A second look finds a racing message on time, whenever the fence is passed.
            self.end_lock_free_sends(state);
            state.flush_due = now + state.flush_interval.min(MILLISECOND);
        } else if let Err(later) = state.pass_fence(now, false) {
            state.flush_due = later;
        }
        state.flush_if_needed();
    }
}

impl OutboxState {
    /// True if that brought the timer forward, which the reactor must be told.
    pub(super) fn start_timer(&mut self, now: Nanos) -> bool {
        let before = self.flush_due;
        self.flush_due = before.min(self.next_flush(now));
        self.flush_due < before
    }

    /// When a message that is accepted `now` is to leave.
    pub(super) fn next_flush(&self, now: Nanos) -> Nanos {
        let spaced = self.last_cut + self.reactor.flush_spacing.load(Ordering::Relaxed);
        spaced.max(now + self.flush_interval)
    }

    fn pass_fence(&mut self, now: Nanos, urgent: bool) -> Result<(), Nanos> {
        if let LockFreeSends::Ending(ticket) = self.lock_free {
            if self.lanes.iter().any(|(_, lane)| lane.page.is_some()) {
                self.reactor.fences.pass(ticket, now, urgent)?;
            }
            self.lock_free = LockFreeSends::OFF;
        }
        Ok(())
    }

    fn flush_if_needed(&mut self) {
        if self.lanes.iter().any(|(_, lane)| !lane.flushing && lane.has_unframed()) {
            self.flush_all();
        }
    }

    fn flush_all(&mut self) {
        self.flushing = true;
        self.lanes.iter_mut().for_each(|(_, lane)| lane.flushing = true);
    }

    /// False if no lane has anything to flush.
    pub fn flush_any(&mut self) -> bool {
        self.flush_if_needed();
        self.may_have_frame()
    }

    /// False if the lane has nothing to flush.
    pub fn flush(&mut self, lane: usize) -> bool {
        let needed = self.lanes[lane].has_unframed();
        if needed {
            self.flush_all();
        }
        needed || !self.queue.ready.is_empty()
    }

    /// Cuts the pages that are to be flushed into frames, behind those that are queued. A lane whose
    /// own frames are still queued must wait for them anyway, so its page goes on filling.
    pub(super) fn cut_flushed(&mut self, now: Nanos) {
        let (mut any_cut, mut any_left) = (false, false);
        for (_, lane) in &mut self.lanes {
            if lane.flushing && lane.queued == 0 {
                lane.cut(&mut self.queue);
                (lane.flushing, any_cut, self.last_cut) = (false, true, now);
            }
            any_left |= lane.flushing;
        }
        self.flushing = any_left;
        if any_cut && self.lanes.len() == 1 {
            self.flush_due = NEVER;
        }
        if any_cut && !matches!(self.lock_free, LockFreeSends::Off(..)) {
            self.start_timer(now);
        }
    }
}
