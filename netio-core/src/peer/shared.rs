//! What all the links of one reactor have in common, and the means to wake its thread.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_queue::{ArrayQueue, SegQueue};

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::fence::Fences;
use crate::memory::{Budget, Pool};
use crate::process::{self, Process};
use crate::sync::{ClosableQueue, Doorbell, Ordering};
use crate::time::Clock;

/// Up to so many links or senders get whole pages and windows at once, which is fastest. More would
/// waste the pool and the cache, so each of them gets what its traffic needs.
pub(crate) const FEW: usize = 16;

/// So many links can be woken between two turns without an allocation.
const WAKE_LIST: usize = 4096;

pub(crate) struct Shared {
    pub config: Arc<Config>,
    pub pool: Pool,
    pub budget: Arc<Budget>,
    pub clock: Clock,
    pub fences: Fences,
    /// How many links are open, and how many senders exist.
    pub links: AtomicUsize,
    pub senders: AtomicUsize,
    /// The least time, in nanoseconds, from a link's last frame to its next timed flush.
    pub flush_spacing: AtomicU64,
    pub doorbell: Doorbell,
    pub waker: mio::Waker,
    /// User code for the reactor's thread to run.
    pub calls: ClosableQueue<DeferredCall>,
    /// The slots of the links that need servicing, and those that did not fit.
    woken: ArrayQueue<usize>,
    woken_overflow: SegQueue<usize>,
    /// The token of the reactor's thread.
    owner: AtomicUsize,
    process: Process,
}

/// User code, to be run outside the core. It runs when this is dropped, so a reactor that has
/// stopped still leaves nobody waiting.
pub(crate) struct DeferredCall(Option<Box<dyn FnOnce() + Send>>);

impl Drop for DeferredCall {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|work| work());
    }
}

/// Differs between the threads that are alive, and is cheap enough to check for each message.
#[inline]
fn thread_token() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| ptr::from_ref(place).addr())
}

impl Shared {
    /// The calling thread becomes the reactor's.
    pub fn new(config: Config, clock: Clock, waker: mio::Waker) -> Result<Arc<Shared>> {
        Ok(Arc::new(Shared {
            pool: Pool::new(&config)?,
            budget: Budget::new(config.large_budget),
            config: Arc::new(config),
            fences: Fences::default(),
            links: 0.into(),
            senders: 0.into(),
            flush_spacing: 0.into(),
            clock,
            doorbell: Doorbell::default(),
            waker,
            calls: ClosableQueue::new(),
            woken: ArrayQueue::new(WAKE_LIST),
            woken_overflow: SegQueue::new(),
            owner: thread_token().into(),
            process: Process::current(),
        }))
    }

    /// The reactor has gone, so its thread may make blocking calls again.
    pub fn release_thread(&self) {
        self.owner.store(0, Ordering::Relaxed);
    }

    /// True in a forked child, where any lock may be held by a thread that is not there, and
    /// every descriptor is the parent's.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.process.is_ancestor()
    }

    #[inline]
    pub fn check_process(&self) -> Result<()> {
        if self.is_inherited() { Err(process::inherited()) } else { Ok(()) }
    }

    #[inline]
    pub fn is_own_thread(&self) -> bool {
        self.owner.load(Ordering::Relaxed) == thread_token()
    }

    /// Fails where a blocking call could never end: on the reactor's own thread, or in a forked child.
    #[inline]
    pub fn may_block(&self) -> Result<()> {
        self.check_process()?;
        if self.is_own_thread() { Err(Shared::would_deadlock()) } else { Ok(()) }
    }

    #[cold]
    fn would_deadlock() -> Error {
        Error::new(ErrorKind::WouldDeadlock, "a blocking call was made on the reactor's own thread")
            .with_remedy("use the call that does not block, and wait for its event")
    }

    /// Makes the reactor take another turn.
    pub fn ring(&self) {
        if self.doorbell.ring() && !self.is_inherited() {
            // This fails only if the counter is full, and then the reactor is being woken anyway.
            let _ = self.waker.wake();
        }
    }

    /// Has the link in `slot` serviced at the reactor's next turn.
    pub fn wake_link(&self, slot: usize) {
        if let Err(slot) = self.woken.push(slot) {
            self.woken_overflow.push(slot);
        }
        self.ring();
    }

    /// Takes the slots that have been woken so far.
    pub fn woken_links(&self) -> impl Iterator<Item = usize> {
        let overflow = (0..self.woken_overflow.len()).map_while(|_| self.woken_overflow.pop());
        (0..self.woken.len()).map_while(|_| self.woken.pop()).chain(overflow)
    }

    /// Runs `work` on the reactor's thread, outside the core, or at once if the reactor is gone.
    pub fn defer(&self, work: impl FnOnce() + Send + 'static) {
        if self.is_inherited() {
            return std::mem::forget(work);
        }
        self.calls.push(DeferredCall(Some(Box::new(work))));
        self.ring();
    }

    pub fn unresponsive() -> Error {
        Error::new(ErrorKind::TimedOut, "the reactor does not respond")
            .with_remedy("poll it, and do not block in a handler")
    }

    pub fn stopped() -> Error {
        Error::new(ErrorKind::Closed, "the reactor has shut down")
    }
}
