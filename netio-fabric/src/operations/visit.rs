//! Serves one of many queues, each of which a few connections share.
//!
//! The pool could not keep a receive posted for every connection. So a quiet queue has one, and a
//! queue whose frames wait is given more for the length of one read. In that read, a provider that
//! `scans_connections` takes up to two frames from each connection.

use std::mem::MaybeUninit;
use std::time::Instant;

use netio_core::Result;
use netio_core::backend::{Completion, Origin};

use super::poll::BATCH;
use super::queue::Operations;
use super::target::ReceiveTarget;
use crate::wait::Waiter;

impl Operations {
    /// As `poll`, for a queue with this many `connections`. Afterwards `is_settled` says whether
    /// it needs another visit.
    ///
    /// # Safety
    /// As for `start`.
    pub unsafe fn visit(
        &mut self,
        (target, connections): (ReceiveTarget<'_>, usize),
        now: Instant,
        completions: &mut Vec<Completion>,
        origin: impl Fn(Option<u64>) -> Option<Origin>,
    ) -> bool {
        self.allow_for(connections);
        self.receives.limit(self.receives.posted() + self.extra_receives);
        // SAFETY: the caller's promise.
        unsafe { self.replenish(target) };
        let (before, room) = (completions.len(), &mut [MaybeUninit::uninit(); BATCH]);
        let worked = self.read(room, now, completions, &origin, &mut 0) > 0;
        // If nothing has completed, a stalled peer may hold the only receive.
        if !worked || self.extra_receives > 0 || self.receives.posted() > 1 {
            self.receives.recall(target);
        }
        self.drain(now, completions, &origin);
        self.receives.finish_recall(now);

        let mut settled = self.queue.try_wait();
        self.receives.limit(1);
        if settled && self.receives.is_exhausted() {
            // SAFETY: the caller's promise.
            unsafe { self.replenish(target) };
            // The provider may just have read a frame, which its descriptor then no longer shows.
            settled = self.queue.try_wait() && !self.receives.is_exhausted();
        }
        let is_frame = |completion: &&Completion| matches!(completion, Completion::Received(..));
        self.extra_receives = match self.extra_receives {
            _ if settled => 0,
            0 => connections.max(1),
            _ => 2 + 2 * completions[before..].iter().filter(is_frame).count().min(connections),
        };
        self.drained = settled;
        worked || completions.len() > before
    }

    /// Has `Waiter::ready` report the queue as `key`, even in a reactor that spins.
    pub fn watch_as(&mut self, waiter: &Waiter, key: u64) -> Result<()> {
        if let (None, Some(descriptor)) = (&self.watch, self.queue.descriptor()) {
            self.watch = Some(waiter.watch_as(descriptor.try_clone_to_owned()?, key)?);
        }
        Ok(())
    }

    /// True if the queue's descriptor will show its next work.
    pub fn is_settled(&self) -> bool {
        self.drained && self.watch.is_some() && !self.reads.has_work() && !self.reads.is_held_up()
    }
}
