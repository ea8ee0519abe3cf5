//! A completion queue with the sends and receives that report to it. RDM and MSG share this.

mod receive;
mod send;
mod slots;
mod transfer;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::time::Instant;

use libc::iovec;
use libfabric_sys::{FI_ETRUNC, FI_REMOTE_CQ_DATA};
use netio_core::backend::{Completion, Context, Origin, Pool, Transfer};
use netio_core::{Config, Result, Wait};

use crate::card::Card;
use crate::ofi::{self, CompletionQueue, Endpoint, SharedReceive};
use crate::provider::{self, Traits};
use crate::wait::{Sleep, Waiter, Watch};
use crate::windows::Windows;
use receive::Receives;
pub(crate) use send::Destination;
use send::{MOST_PIECES, Sending};
use slots::Slots;

/// The completions that one read takes, and the reads that one poll makes.
const BATCH: usize = 32;
const MOST_READS: usize = 16;
/// A poll returns once it has received this much, so that it is used while it is in the cache.
const MOST_BYTES: usize = 128 << 10;
/// Or this many frames. Even a short one takes a page, and a card pins all that the pool has grown to.
const MOST_FRAMES: usize = 16;
/// Under this many bytes, latency matters more than rate.
const SHORT: usize = 4 << 10;

/// What receives are posted to.
#[derive(Clone, Copy)]
pub(crate) enum Inlet<'a> {
    Endpoint(&'a Endpoint),
    Shared(&'a SharedReceive),
}

impl<'a> Inlet<'a> {
    fn endpoint(self) -> Option<&'a Endpoint> {
        match self {
            Inlet::Endpoint(endpoint) => Some(endpoint),
            Inlet::Shared(_) => None,
        }
    }

    /// # Safety
    /// As for `Endpoint::receive`.
    #[inline]
    unsafe fn receive(
        self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> ofi::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Inlet::Endpoint(endpoint) => endpoint.receive(into, descriptor, context),
                Inlet::Shared(shared) => shared.receive(into, descriptor, context),
            }
        }
    }

    fn cancel(self, context: *mut c_void) -> ofi::Result<()> {
        match self {
            Inlet::Endpoint(endpoint) => endpoint.cancel(context),
            Inlet::Shared(shared) => shared.cancel(context),
        }
    }
}

/// What every queue of a backend is made from.
pub(crate) struct Supplies {
    pub config: Config,
    pub pool: Pool,
    pub traits: Traits,
    pub waiter: Waiter,
}

impl Supplies {
    pub fn new(context: &Context<'_>, traits: Traits) -> Result<Supplies> {
        let (config, pool) = (context.config.clone(), context.pool.clone());
        Ok(Supplies { waiter: Waiter::new(&config)?, config, pool, traits })
    }
}

pub(crate) struct Traffic {
    watch: Option<Watch>,
    pub queue: Rc<CompletionQueue>,
    sends: Slots<Sending>,
    receives: Receives,
    pub windows: Windows,
    pub card: Rc<Card>,
    pool: Pool,
    inject: usize,
    longest_frame: usize,
    /// The most pieces that the provider takes in one send.
    gather: usize,
    window: usize,
    patient: bool,
    /// The last read found the queue empty, and nothing has been posted since.
    drained: bool,
    /// The last read left a receive to be posted again.
    deferred: bool,
    /// When a frame last arrived.
    pub heard: Instant,
    last_tick: Instant,
    /// A failure to post receives has been logged.
    warned: bool,
}

impl Drop for Traffic {
    fn drop(&mut self) {
        if self.queue.is_stranded() {
            self.sends.leak();
            self.receives.slots.leak();
            std::mem::forget((std::mem::take(&mut self.windows), self.card.clone()));
        }
    }
}

impl Traffic {
    /// Keeps receives posted for frames that may come at any time.
    /// `shared` is for the receives of many connections. tcp 1.17 fills those in a fixed order, so
    /// with only a few posted, busy connections would starve the rest.
    pub fn new(card: Rc<Card>, supplies: &Supplies, shared: bool) -> Result<Traffic> {
        let Supplies { config, pool, traits, .. } = supplies;
        let depth = match traits.patient {
            true if shared => (pool.counters().pages / 8).min(32),
            true => 2,
            false => config.window.clamp(8, 64).min(pool.counters().pages / 8),
        };
        Traffic::open(card, supplies, Receives::new(pool, depth)?, 4096)
    }

    /// Posts receives only for the frames that it is told to `expect`.
    pub fn on_demand(card: Rc<Card>, supplies: &Supplies) -> Result<Traffic> {
        Traffic::open(card, supplies, Receives::on_demand(&supplies.pool)?, 256)
    }

    fn open(
        card: Rc<Card>,
        supplies: &Supplies,
        receives: Receives,
        size: usize,
    ) -> Result<Traffic> {
        let Supplies { config, pool, traits, waiter } = supplies;
        // A wait descriptor costs a little on each frame, and not every provider has one.
        let waitable = config.wait != Wait::Spin || traits.shared_memory;
        let open = |with_descriptor| CompletionQueue::open(&card.domain, size, with_descriptor);
        let queue = open(waitable || traits.signals).or_else(|error| match error.code {
            libc::ENOSYS | libc::EINVAL | libc::EOPNOTSUPP => open(false),
            _ => Err(error),
        })?;
        let watch = match queue.descriptor() {
            Some(descriptor) if waitable => Some(waiter.watch(descriptor)?),
            Some(_) => {
                queue.mute();
                None
            }
            None => None,
        };
        let info = card.info();
        let now = Instant::now();
        Ok(Traffic {
            watch,
            queue,
            sends: Slots::new(),
            windows: Windows::default(),
            receives,
            pool: pool.clone(),
            inject: info.send().inject_size,
            longest_frame: provider::longest_frame(traits),
            gather: info.send().iov_limit.clamp(1, MOST_PIECES),
            window: config.window,
            patient: traits.patient,
            drained: false,
            deferred: false,
            heard: now,
            last_tick: now,
            warned: false,
            card,
        })
    }

    /// For shared receives: says how many connections they serve. A `patient` provider needs one
    /// for each, and any more would only push the pages out of the cache.
    pub fn share_among(&mut self, connections: usize) {
        if self.patient {
            self.receives.limit(connections + 1);
        }
    }

    /// Posts the first receives.
    ///
    /// # Safety
    /// The inlet reports to this queue, is the same in every call, and is closed before `self` is
    /// dropped.
    pub unsafe fn start(&mut self, inlet: Inlet<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.receives.replenish(inlet, &self.card, &self.pool) }.map(drop)
    }

    /// Posts receives for `more` frames. False if some that are expected still have none.
    ///
    /// # Safety
    /// As for `start`.
    #[inline]
    pub unsafe fn expect(&mut self, inlet: Inlet<'_>, more: usize) -> bool {
        self.receives.expect(more);
        // SAFETY: the caller's promise.
        unsafe { self.replenish(inlet) };
        !self.receives.is_short()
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
        inlet: Inlet<'_>,
        now: Instant,
        completions: &mut Vec<Completion>,
        origin: impl Fn(Option<u64>) -> Option<Origin>,
    ) -> bool {
        let (mut worked, mut bytes, before) = (false, 0, completions.len());
        for _ in 0..MOST_READS {
            let mut room = [MaybeUninit::uninit(); BATCH];
            let count = self.read(&mut room, now, completions, &origin, &mut bytes);
            worked |= count > 0;
            self.drained = count == 0;
            let starved = self.drained && self.receives.conclude(now);
            let exhausted = self.receives.is_exhausted() && self.receives.depth() > 0;
            // A short frame may be waiting for its answer. The next poll replaces its receive.
            self.deferred =
                !self.deferred && !exhausted && count > 0 && (1..SHORT).contains(&bytes);
            if !self.deferred {
                // SAFETY: the caller's promise.
                unsafe { self.replenish(inlet) };
            }
            if starved {
                self.receives.probe(inlet);
            }
            // A read is often a system call, so make another only if more is likely to be waiting.
            let enough = bytes >= MOST_BYTES || completions.len() >= before + MOST_FRAMES;
            if enough || !(count == BATCH || exhausted && count > 0) {
                break;
            }
        }
        worked
    }

    /// Reads until the queue is empty. That ends, since no receive is posted meanwhile.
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
    fn read(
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
            (self.heard, *bytes) = (now, *bytes + entry.len);
            let data = (entry.flags & FI_REMOTE_CQ_DATA != 0).then_some(entry.data);
            completions.push(match origin(data) {
                Some(origin) if buffer.len() == entry.len => Completion::Received(origin, buffer),
                _ => Completion::Discarded,
            });
        }
        entries.len()
    }

    #[inline]
    fn finish_send(
        &mut self,
        context: *mut c_void,
        succeeded: bool,
        completions: &mut Vec<Completion>,
    ) {
        let sending = self.sends.number(context).and_then(|number| self.sends.take(number));
        let Some(Sending { channel, body, transfer, .. }) = sending else { return };
        let awaited = body.is_some() || transfer.is_some();
        transfer.filter(|_| succeeded).into_iter().for_each(Transfer::confirm);
        if awaited
            && !matches!(completions.last(), Some(Completion::Ready(last)) if *last == channel)
        {
            completions.push(Completion::Ready(channel));
        }
    }

    /// A frame that failed is lost, and its link sends it again.
    #[cold]
    fn fail(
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
    unsafe fn replenish(&mut self, inlet: Inlet<'_>) {
        if !self.receives.is_short() {
            return;
        }
        // SAFETY: the caller's promise.
        match unsafe { self.receives.replenish(inlet, &self.card, &self.pool) } {
            Ok(posted) => self.drained &= !posted,
            Err(error) if !std::mem::replace(&mut self.warned, true) => {
                log::warn!("fewer receives are posted than should be: {error}");
            }
            Err(_) => {}
        }
    }

    /// Housekeeping, for a queue that serves so many `peers`.
    pub fn tick(&mut self, inlet: Inlet<'_>, now: Instant, peers: usize) {
        self.card.sweep();
        self.receives.most_taken = (peers + 2) * self.window;
        if self.patient && self.heard < self.last_tick {
            self.receives.probe(inlet);
            self.drained = false;
        }
        self.last_tick = now;
    }

    /// How many receives were taken by a frame before `time`, and still wait for the rest of it.
    pub fn stuck_since(&self, time: Instant) -> usize {
        self.receives.stuck_since(time)
    }

    /// True if no receive can be posted although there are pages. rxm never frees the entry of a
    /// receive that failed, so enough broken connections use up its queue.
    pub fn is_deaf(&self) -> bool {
        self.receives.is_exhausted() && self.receives.is_barred()
    }

    pub fn sleep(&self) -> Sleep {
        if !self.drained || !self.queue.try_wait() {
            Sleep::Forbidden
        } else if self.watch.is_none() || self.receives.is_short() {
            Sleep::Blind
        } else {
            Sleep::Safe
        }
    }
}
