//! Reads completions, and replaces the receives that have completed.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Instant;

use libfabric_sys::{FI_ETRUNC, FI_REMOTE_CQ_DATA};
use netio_core::Result;
use netio_core::backend::{Completion, Origin, Transfer};

use super::queue::{Operations, PendingSend};
use super::target::ReceiveTarget;
use crate::ofi;

/// The completions that one read takes, and the reads that one poll makes.
pub(super) const BATCH: usize = 32;
pub(super) const MAX_READS: usize = 16;
/// A poll returns once it has received this much, so that it is used while it is in the cache.
const MAX_BYTES: usize = 128 << 10;
/// A poll also returns after this many frames. Even a short frame takes a page, and an RDMA card
/// pins every page that the pool has ever used.
pub(super) const MAX_FRAMES: usize = 16;
/// Under this many bytes, latency matters more than rate.
const SHORT: usize = 4 << 10;

impl Operations {
    /// Posts the first receives.
    ///
    /// # Safety
    /// `target` reports to this queue, is the same in every call, and is closed before `self` is
    /// dropped.
    pub unsafe fn start(&mut self, target: ReceiveTarget<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.receives.replenish(target, &self.registry, &self.pool) }.map(drop)
    }

    /// Posts receives for `more` frames. False if some that are expected still have none. With a
    /// `place`, the next receive puts all but a header there, and reports its buffer as if it had all.
    ///
    /// # Safety
    /// As for `start`. A `place` needs no registration, and is ours until no frame is expected.
    #[inline]
    pub unsafe fn expect(
        &mut self,
        target: ReceiveTarget<'_>,
        more: usize,
        place: Option<libc::iovec>,
    ) -> bool {
        self.receives.expect(more, place);
        // SAFETY: the caller's promise.
        unsafe { self.replenish(target) };
        !self.receives.needs_more()
    }

    /// The frames that were expected, and have not yet arrived.
    #[inline]
    pub fn expected(&self) -> usize {
        self.receives.depth()
    }

    /// Reads a bounded batch of completions. `origin` tells from a frame's CQ data where it came
    /// in. True if anything completed.
    ///
    /// # Safety
    /// As for `start`.
    #[inline]
    pub unsafe fn poll(
        &mut self,
        target: ReceiveTarget<'_>,
        now: Instant,
        completions: &mut Vec<Completion>,
        origin: impl Fn(Option<u64>) -> Option<Origin>,
    ) -> bool {
        let (mut worked, mut bytes, before) = (false, 0, completions.len());
        for _ in 0..MAX_READS {
            let mut room = [MaybeUninit::uninit(); BATCH];
            let count = self.read(&mut room, now, completions, &origin, &mut bytes);
            worked |= count > 0;
            if self.registry.domain.is_halted() {
                break;
            }
            self.drained = count == 0;
            let all_taken = self.drained && self.receives.finish_probe(now);
            let exhausted = self.receives.is_exhausted() && self.receives.depth() > 0;
            // A short frame's sender may be waiting for an answer, so return to the reactor at
            // once, and leave the new receive to the next poll.
            self.deferred =
                !self.deferred && !exhausted && count > 0 && (1..SHORT).contains(&bytes);
            if !self.deferred {
                // SAFETY: the caller's promise.
                unsafe { self.replenish(target) };
            }
            if all_taken {
                self.receives.probe(target);
            }
            // A read is often a system call, so make another only if more is likely to be waiting.
            let enough = bytes >= MAX_BYTES || completions.len() >= before + MAX_FRAMES;
            if enough || !(count == BATCH || exhausted && count > 0) {
                break;
            }
        }
        self.shares.call_waiting(now, completions);
        worked
    }

    /// Reads until the queue is empty. The loop ends, since no receive is posted meanwhile.
    pub fn drain(
        &mut self,
        now: Instant,
        completions: &mut Vec<Completion>,
        origin: impl Fn(Option<u64>) -> Option<Origin>,
    ) {
        while self.read(&mut [MaybeUninit::uninit(); BATCH], now, completions, &origin, &mut 0) > 0
        {
        }
    }

    /// Returns how many operations ended, and adds the bytes received to `bytes`.
    #[inline]
    pub(super) fn read(
        &mut self,
        room: &mut [MaybeUninit<ofi::Entry>],
        now: Instant,
        completions: &mut Vec<Completion>,
        origin: &impl Fn(Option<u64>) -> Option<Origin>,
        bytes: &mut usize,
    ) -> usize {
        let entries = match self.queue.read(room) {
            Ok(entries) => entries,
            Err(failure) => {
                self.fail(failure.op_context, failure.err.abs(), now, completions);
                return 1;
            }
        };
        for entry in entries {
            let Some(mut buffer) = self.receives.complete(entry.op_context, false, now) else {
                self.finish_send(entry.op_context, true, completions);
                continue;
            };
            buffer.set_len(entry.len);
            (self.last_received, *bytes) = (now, *bytes + entry.len);
            let data = (entry.flags & FI_REMOTE_CQ_DATA != 0).then_some(entry.data);
            completions.push(match origin(data) {
                Some(origin) if buffer.len() == entry.len => Completion::Received(origin, buffer),
                _ => Completion::Discarded,
            });
        }
        entries.len()
    }

    #[inline]
    pub(super) fn finish_send(
        &mut self,
        context: *mut c_void,
        succeeded: bool,
        completions: &mut Vec<Completion>,
    ) {
        let sending = self.sends.number(context).and_then(|number| self.sends.take(number));
        let Some(PendingSend { channel, body, transfer, .. }) = sending else {
            return self.reads.finish(context, succeeded, completions);
        };
        self.shares.count_finished(channel);
        let awaited = body.is_some() || transfer.is_some();
        transfer.filter(|_| succeeded).into_iter().for_each(Transfer::confirm);
        if awaited
            && !matches!(completions.last(), Some(Completion::Ready(last)) if *last == channel)
        {
            completions.push(Completion::Ready(channel));
        }
    }

    /// Ends an operation that failed. Its frame is lost, and the link sends it again.
    #[cold]
    pub(super) fn fail(
        &mut self,
        context: *mut c_void,
        code: i32,
        now: Instant,
        completions: &mut Vec<Completion>,
    ) {
        if code != libc::ECANCELED {
            log::debug!("{}", ofi::Error { call: "an operation failed", code });
        }
        match self.receives.fail(context, code, now) {
            Some(_) if code == FI_ETRUNC as i32 => completions.push(Completion::Discarded),
            Some(_) => {}
            None => {
                self.finish_send(context, false, completions);
                self.sends.quarantine(context);
            }
        }
    }

    /// # Safety
    /// As for `start`.
    #[inline]
    pub(super) unsafe fn replenish(&mut self, target: ReceiveTarget<'_>) {
        if !self.receives.needs_more() {
            return;
        }
        // SAFETY: the caller's promise.
        match unsafe { self.receives.replenish(target, &self.registry, &self.pool) } {
            Ok(posted) => self.drained &= !posted,
            Err(error) if !std::mem::replace(&mut self.warned, true) => {
                log::warn!("links may stall, since too few receives are posted: {error}");
            }
            Err(_) => {}
        }
    }
}
