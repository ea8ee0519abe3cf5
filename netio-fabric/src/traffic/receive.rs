//! Keeps receives posted.
//!
//! A frame takes the oldest receive as soon as it begins to arrive, and keeps it for as long as its
//! sender stalls. So what counts is how many receives are still *free*. One is known to be taken
//! when a later one completes, or when the provider cannot cancel it. Taken receives stand behind
//! their peers' credits; only the free ones are reserved here.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::time::Instant;

use libc::iovec;
use netio_core::Result;
use netio_core::backend::{Buffer, Pool, Quota};

use super::Inlet;
use super::slots::{Slot, Slots};
use crate::card::Card;

pub(super) struct Receives {
    pub slots: Slots<Buffer>,
    /// The receives that may be free, oldest first.
    free: VecDeque<Slot>,
    /// The others, with when that was found, oldest first.
    taken: VecDeque<(usize, Instant)>,
    depth: usize,
    /// The depth that pages are reserved for.
    deepest: usize,
    /// `depth` counts the frames that are known to be on their way.
    on_demand: bool,
    /// How many may be taken before no more are posted.
    pub most_taken: usize,
    /// The newest receive is being cancelled, to see if it is free.
    probing: bool,
    /// The provider had no room for the last receive.
    refused: bool,
    _quota: Quota,
}

impl Receives {
    pub fn new(pool: &Pool, depth: usize) -> Result<Receives> {
        // One more for a control frame on its way up.
        Receives::reserving(pool, depth, depth + 1)
    }

    fn reserving(pool: &Pool, depth: usize, pages: usize) -> Result<Receives> {
        Ok(Receives {
            slots: Slots::new(),
            free: VecDeque::with_capacity(depth),
            taken: VecDeque::with_capacity(64),
            depth,
            deepest: depth,
            on_demand: false,
            most_taken: 2 * depth,
            probing: false,
            refused: false,
            _quota: pool.reserve(pages)?,
        })
    }

    /// Reserves nothing: frames stand behind their credits, or behind the caller's allowance.
    pub fn on_demand(pool: &Pool) -> Result<Receives> {
        let free = VecDeque::with_capacity(128);
        Ok(Receives { on_demand: true, free, ..Receives::reserving(pool, 0, 0)? })
    }

    /// Keeps only so many free from now on, or as many as at first if that is less.
    pub fn limit(&mut self, depth: usize) {
        self.depth = depth.min(self.deepest);
    }

    #[inline]
    pub fn expect(&mut self, more: usize) {
        self.depth += more;
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub fn is_short(&self) -> bool {
        self.free.len() < self.depth && self.taken.len() <= self.most_taken
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.free.is_empty()
    }

    /// True if something other than the pool keeps more receives from being posted.
    pub fn is_barred(&self) -> bool {
        self.refused || self.taken.len() > self.most_taken
    }

    /// Posts receives until enough are free, or the pool or the provider has no more room.
    /// True if it posted any.
    ///
    /// # Safety
    /// The inlet is always the same, and is closed before `self` is dropped.
    #[inline]
    pub unsafe fn replenish(&mut self, inlet: Inlet<'_>, card: &Card, pool: &Pool) -> Result<bool> {
        let before = self.free.len();
        while self.is_short() {
            let Some(mut buffer) = pool.take() else { break };
            let slot = self.slots.vacant(card, inlet.endpoint())?;
            let descriptor = card.descriptor(buffer.memory(), inlet.endpoint())?;
            let space = buffer.space();
            let into = iovec { iov_base: space.as_mut_ptr().cast(), iov_len: space.len() };
            // SAFETY: the caller's promise. The slot keeps the buffer until it completes.
            let posted = unsafe { inlet.receive(into, descriptor, slot.context()) };
            self.refused = posted.as_ref().is_err_and(|error| error.is_again());
            if self.refused {
                break;
            }
            posted?;
            self.slots.fill(slot, buffer);
            self.free.push_back(slot);
        }
        Ok(self.free.len() > before)
    }

    /// The buffer of the receive that has ended, if `context` is a receive's.
    #[inline]
    pub fn complete(&mut self, context: *mut c_void, failed: bool, now: Instant) -> Option<Buffer> {
        let number = self.slots.number(context)?;
        let buffer = self.slots.take(number)?;
        self.depth -= usize::from(self.on_demand);
        match self.free.iter().position(|slot| slot.number == number) {
            Some(place) => {
                self.probing &= place + 1 < self.free.len();
                self.free.remove(place);
                if !failed && !self.on_demand {
                    self.taken.extend(self.free.drain(..place).map(|slot| (slot.number, now)));
                }
            }
            None => self.taken.retain(|taken| taken.0 != number),
        }
        Some(buffer)
    }

    /// As `complete`, for a receive that has failed with `code`.
    #[cold]
    pub fn fail(&mut self, context: *mut c_void, code: i32, now: Instant) -> Option<Buffer> {
        let was_probing = self.probing;
        let buffer = self.complete(context, true, now)?;
        if !(code == libc::ECANCELED && was_probing && !self.probing) {
            self.slots.quarantine(context);
        }
        Some(buffer)
    }

    /// Starts to find out whether any receive is still free. The answer is in the queue at once.
    pub fn probe(&mut self, inlet: Inlet<'_>) {
        if let Some(newest) = self.free.back() {
            // Providers disagree on what to return for a receive that is not there.
            let outcome = inlet.cancel(newest.context());
            self.probing = !outcome.is_err_and(|error| error.code == libc::ENOSYS);
        }
    }

    /// Call when the queue has been drained. True if a probe has found every receive taken.
    #[inline]
    pub fn conclude(&mut self, now: Instant) -> bool {
        let starved = std::mem::take(&mut self.probing);
        if starved {
            self.taken.extend(self.free.drain(..).map(|slot| (slot.number, now)));
        }
        starved
    }

    /// How many receives were taken before `time`, and have still not completed.
    pub fn stuck_since(&self, time: Instant) -> usize {
        self.taken.iter().take_while(|taken| taken.1 < time).count()
    }
}
