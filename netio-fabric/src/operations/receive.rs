//! Keeps receives posted.
//!
//! A frame takes the oldest receive as soon as it begins to arrive, and keeps it for as long as its
//! sender stalls. So what counts is how many receives are still *free*. One is known to be taken
//! when a later one completes, or when the provider cannot cancel it. The pages of taken receives
//! are covered by their peers' credits, so only those of the free ones are reserved here.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::time::Instant;

use libc::iovec;
use netio_core::Result;
use netio_core::backend::{Announcement, Buffer, Pool, Quota};

use super::slots::{Slot, Slots};
use super::target::ReceiveTarget;
use crate::registry::MemoryRegistry;

pub(super) struct Receives {
    pub slots: Slots<Buffer>,
    /// The receives that may be free, oldest first.
    free: VecDeque<Slot>,
    /// The slots of the taken receives, with when each was found to be taken, oldest first.
    taken: VecDeque<(usize, Instant)>,
    /// How many receives to keep free.
    depth: usize,
    /// The depth that pages are reserved for.
    max_depth: usize,
    /// `depth` counts the frames that are known to be on their way.
    on_demand: bool,
    /// How many may be taken before no more are posted.
    pub max_taken: usize,
    /// The longest frame that can come, if that is less than a page.
    longest_frame: usize,
    /// Where the next receive puts what comes behind a header.
    place: Option<iovec>,
    /// The newest receive is being cancelled, to see if it is free.
    probing: bool,
    /// All the free receives are being cancelled.
    recalling: bool,
    /// The provider had no room for the last receive.
    refused: bool,
    _quota: Quota,
}

impl Receives {
    /// Keeps `depth` receives free, which `limit` may raise to `max_depth`.
    pub fn new(pool: &Pool, depth: usize, max_depth: usize) -> Result<Receives> {
        // One more page is for a control frame that the reactor is still handling.
        Ok(Receives { depth, ..Receives::reserving(pool, max_depth, max_depth + 1)? })
    }

    fn reserving(pool: &Pool, depth: usize, pages: usize) -> Result<Receives> {
        Ok(Receives {
            slots: Slots::new(),
            free: VecDeque::with_capacity(depth),
            taken: VecDeque::with_capacity(64),
            depth,
            max_depth: depth,
            on_demand: false,
            max_taken: 2 * depth,
            longest_frame: usize::MAX,
            place: None,
            probing: false,
            recalling: false,
            refused: false,
            _quota: pool.reserve(pages)?,
        })
    }

    /// Posts buffers that hold `longest_frame`, in place of whole pages.
    pub fn for_frames_up_to(self, longest_frame: usize) -> Receives {
        Receives { longest_frame, ..self }
    }

    /// Keeps one receive free. The caller has reserved the pages for any more, up to `max_depth`.
    pub fn single(pool: &Pool, max_depth: usize) -> Result<Receives> {
        Ok(Receives { depth: 1, ..Receives::reserving(pool, max_depth, 1)? })
    }

    /// Reserves no pages: the links reserve those for data, and the caller those for control
    /// frames.
    pub fn on_demand(pool: &Pool) -> Result<Receives> {
        let free = VecDeque::with_capacity(128);
        Ok(Receives { on_demand: true, free, ..Receives::reserving(pool, 0, 0)? })
    }

    /// Keeps `depth` receives free from now on, up to `max_depth`.
    #[inline]
    pub fn limit(&mut self, depth: usize) {
        self.depth = depth.min(self.max_depth);
    }

    #[inline]
    pub fn expect(&mut self, more: usize, place: Option<iovec>) {
        (self.depth, self.place) = (self.depth + more, place.or(self.place));
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// How many receives may be free.
    #[inline]
    pub fn posted(&self) -> usize {
        self.free.len()
    }

    #[inline]
    pub fn needs_more(&self) -> bool {
        self.free.len() < self.depth && self.taken.len() <= self.max_taken
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.free.is_empty()
    }

    /// True if something other than the pool keeps more receives from being posted.
    pub fn is_blocked(&self) -> bool {
        self.refused || self.taken.len() > self.max_taken
    }

    /// Posts receives until enough are free, or the pool or the provider has no more room.
    /// True if it posted any.
    ///
    /// # Safety
    /// `target` is always the same, and is closed before `self` is dropped.
    #[inline]
    pub unsafe fn replenish(
        &mut self,
        target: ReceiveTarget<'_>,
        registry: &MemoryRegistry,
        pool: &Pool,
    ) -> Result<bool> {
        let before = self.free.len();
        while self.needs_more() {
            let Some(mut buffer) = pool.take_for(self.longest_frame) else { break };
            let slot = self.slots.vacant(registry, target.endpoint())?;
            let descriptor = registry.descriptor(buffer.memory(), target.endpoint())?;
            let space = buffer.space();
            let into = iovec { iov_base: space.as_mut_ptr().cast(), iov_len: space.len() };
            // SAFETY: the caller's promise. The slot keeps the buffer until it completes.
            let posted = unsafe {
                match self.place.zip(target.endpoint()) {
                    None => target.receive(into, descriptor, slot.context()),
                    Some((place, endpoint)) => {
                        let parts = [iovec { iov_len: Announcement::HEAD, ..into }, place];
                        endpoint.receive_parts(&parts, slot.context())
                    }
                }
            };
            self.refused = posted.as_ref().is_err_and(|error| error.is_again());
            if self.refused {
                break;
            }
            posted?;
            self.place = None;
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
            Some(index) => {
                self.probing &= index + 1 < self.free.len();
                self.free.remove(index);
                if !failed && !self.on_demand {
                    self.taken.extend(self.free.drain(..index).map(|slot| (slot.number, now)));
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
        if !(code == libc::ECANCELED && (self.recalling || was_probing && !self.probing)) {
            self.slots.quarantine(context);
        }
        Some(buffer)
    }

    /// Starts to find out whether any receive is still free. The answer is in the queue at once.
    pub fn probe(&mut self, target: ReceiveTarget<'_>) {
        if let Some(newest) = self.free.back() {
            // Providers disagree on what to return for a receive that is not there.
            let outcome = target.cancel(newest.context());
            self.probing = !outcome.is_err_and(|error| error.code == libc::ENOSYS);
        }
    }

    /// Call when the queue has been drained. True if a probe has found every receive taken.
    #[inline]
    pub fn finish_probe(&mut self, now: Instant) -> bool {
        let all_taken = std::mem::take(&mut self.probing);
        if all_taken {
            self.taken.extend(self.free.drain(..).map(|slot| (slot.number, now)));
        }
        all_taken
    }

    /// Cancels the free receives, so that their pages return to the pool.
    pub fn recall(&mut self, target: ReceiveTarget<'_>) {
        self.recalling = true;
        for slot in &self.free {
            let _ = target.cancel(slot.context());
        }
    }

    /// Call when the queue has been drained. Receives that could not be recalled are taken.
    pub fn finish_recall(&mut self, now: Instant) {
        self.probing |= std::mem::take(&mut self.recalling);
        self.finish_probe(now);
    }

    /// How many receives were taken before `time`, and have still not completed.
    pub fn stuck_since(&self, time: Instant) -> usize {
        self.taken.iter().take_while(|taken| taken.1 < time).count()
    }
}
