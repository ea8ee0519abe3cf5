//! The atomics and locks that threads share, in one place so that loom can replace them.

#[cfg(not(loom))]
use std::sync as chosen;
use std::sync::PoisonError;

pub(crate) use chosen::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering};
pub(crate) use chosen::{Condvar, Mutex, MutexGuard};
use crossbeam_queue::SegQueue;
#[cfg(loom)]
use loom::sync as chosen;

/// No user code runs under our locks, so a poisoned one still holds sound state.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a notification. Gives the guard back as an error once `deadline` has passed.
pub(crate) fn wait_until<'a, T>(
    condition: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: std::time::Instant,
) -> Result<MutexGuard<'a, T>, MutexGuard<'a, T>> {
    match deadline.checked_duration_since(std::time::Instant::now()) {
        Some(left) => {
            Ok(condition.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0)
        }
        None => Err(guard),
    }
}

/// A queue to a thread that may end. Once it is closed, whatever is pushed is dropped at once, so
/// nobody waits for an item that will never be taken.
pub(crate) struct ClosableQueue<T> {
    items: SegQueue<T>,
    closed: std::sync::atomic::AtomicBool,
}

impl<T> ClosableQueue<T> {
    pub fn new() -> ClosableQueue<T> {
        ClosableQueue { items: SegQueue::new(), closed: false.into() }
    }

    pub fn push(&self, item: T) {
        self.items.push(item);
        self.drop_all_if_closed();
    }

    /// Takes the items that are queued now, and leaves those that come meanwhile.
    pub fn drain(&self) -> impl Iterator<Item = T> {
        (0..self.items.len()).map_while(|_| self.items.pop())
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        self.drop_all_if_closed();
    }

    /// With the fence, either the closer sees a racing item, or its pusher sees the flag.
    fn drop_all_if_closed(&self) {
        std::sync::atomic::fence(Ordering::SeqCst);
        if self.closed.load(Ordering::Relaxed) {
            std::iter::from_fn(|| self.items.pop()).for_each(drop);
        }
    }
}

/// A running sum that one thread, its owner, adds to with no locked instruction.
#[derive(Default)]
pub(crate) struct Tally {
    by_owner: AtomicU64,
    by_others: AtomicU64,
}

impl Tally {
    #[inline]
    pub fn add(&self, amount: u64, is_owner: bool) {
        if is_owner {
            self.by_owner.store(self.by_owner.load(Ordering::Relaxed) + amount, Ordering::Relaxed);
        } else {
            self.by_others.fetch_add(amount, Ordering::Release);
        }
    }

    /// For the owner, which then also sees all that was done before each addition.
    #[inline]
    pub fn get(&self) -> u64 {
        self.by_owner.load(Ordering::Relaxed) + self.by_others.load(Ordering::Acquire)
    }
}

/// Tells a thread that there is work, and tells the caller whether that thread must be woken.
#[derive(Default)]
pub(crate) struct Doorbell(AtomicU8);

impl Doorbell {
    const AWAKE: u8 = 0;
    const RUNG: u8 = 1;
    const ASLEEP: u8 = 2;

    /// Call after queueing the work. True if the caller must wake the sleeper.
    pub fn ring(&self) -> bool {
        self.0.swap(Self::RUNG, Ordering::AcqRel) == Self::ASLEEP
    }

    /// Call before looking at the work. True if the bell has rung since the last answer.
    pub fn answer(&self) -> bool {
        self.0.load(Ordering::Relaxed) != Self::AWAKE
            && self.0.swap(Self::AWAKE, Ordering::AcqRel) == Self::RUNG
    }

    pub fn is_rung(&self) -> bool {
        self.0.load(Ordering::Relaxed) == Self::RUNG
    }

    /// False if the bell has rung, so that sleeping would miss work.
    pub fn try_sleep(&self) -> bool {
        let before =
            self.0.compare_exchange(Self::AWAKE, Self::ASLEEP, Ordering::AcqRel, Ordering::Acquire);
        before != Err(Self::RUNG)
    }
}
