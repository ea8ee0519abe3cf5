//! One descriptor for all of a backend's queues, and how long it is safe to sleep on it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use netio_core::{Config, ForkGuard, Result};
use rustix::event::{Timespec, epoll};

/// The range of the sleep between polls, where the provider cannot wake us.
const MIN_TIMED_SLEEP: Duration = Duration::from_micros(20);
const MAX_TIMED_SLEEP: Duration = Duration::from_millis(4);
/// How often in a row a provider may forbid sleep, with no work found, before we sleep anyway.
const MAX_TIMES_FORBIDDEN: u32 = 64;

pub(crate) struct Waiter {
    epoll: Rc<OwnedFd>,
    /// The period of housekeeping. A backend that has no chores is not woken for it.
    pub tick: Duration,
    /// The longest sleep, which bounds the harm of a wake-up that the provider loses.
    longest_sleep: Duration,
    /// The provider may get work with no signal on its descriptor.
    loses_wakeups: bool,
    next_tick: Instant,
    last_work: Instant,
    /// How often in a row sleep has been forbidden.
    times_forbidden: u32,
}

/// What a backend's queues say about sleeping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sleep {
    /// The descriptor will become readable.
    Safe,
    /// Work may come, or go on, with no signal.
    Unsignalled,
    /// There is work now.
    Forbidden,
}

/// Keeps a descriptor in the epoll set. Drop it before the queue: a child between `fork` and
/// `exec` would keep a closed descriptor there.
pub(crate) struct Watch {
    /// A forked child lets go of it, so that a socket's peer sees it close.
    _fork_guard: ForkGuard,
    epoll: Rc<OwnedFd>,
    descriptor: OwnedFd,
}

impl AsFd for Watch {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = epoll::delete(&self.epoll, &self.descriptor);
    }
}

impl Waiter {
    pub fn new(config: &Config, loses_wakeups: bool) -> Result<Waiter> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        let tick = (config.peer_timeout / 10).min(Duration::from_millis(100));
        let now = Instant::now();
        Ok(Waiter {
            epoll: Rc::new(epoll),
            tick,
            longest_sleep: (config.peer_timeout / 5).min(Duration::from_secs(1)),
            loses_wakeups,
            next_tick: now + tick,
            last_work: now,
            times_forbidden: 0,
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }

    /// The reactor watches the set edge-triggered, and each new event in a queue passes up to it.
    pub fn watch(&self, descriptor: BorrowedFd<'_>) -> Result<Watch> {
        self.watch_as(descriptor.try_clone_to_owned()?, 0)
    }

    /// Watches a descriptor that `ready` will report as `key`.
    pub fn watch_as(&self, descriptor: OwnedFd, key: u64) -> Result<Watch> {
        epoll::add(&self.epoll, &descriptor, epoll::EventData::new_u64(key), epoll::EventFlags::IN)
            .map_err(io::Error::from)?;
        let _fork_guard = ForkGuard::releasing(descriptor.as_fd());
        Ok(Watch { _fork_guard, epoll: self.epoll.clone(), descriptor })
    }

    /// Fills in the keys of readable descriptors, and returns how many.
    pub fn ready<const N: usize>(&self, keys: &mut [u64; N]) -> usize {
        let mut room = [MaybeUninit::<epoll::Event>::uninit(); N];
        let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut room, Some(&at_once)) else { return 0 };
        keys.iter_mut().zip(&*events).for_each(|(key, event)| *key = { event.data }.u64());
        events.len()
    }

    /// Notes the outcome of a poll. True if it is time for housekeeping.
    #[inline]
    pub fn record_poll(&mut self, now: Instant, worked: bool) -> bool {
        if worked {
            (self.last_work, self.times_forbidden) = (now, 0);
        }
        let due = now >= self.next_tick;
        if due {
            self.next_tick = now + self.tick;
        }
        due
    }

    /// How long the reactor may sleep, given what the queues say, when a `retry` is due, and
    /// whether the next tick has `chores`.
    pub fn limit(&mut self, sleep: Sleep, retry: Option<Instant>, chores: bool) -> Duration {
        let now = Instant::now();
        let due = if chores { self.next_tick } else { now + self.longest_sleep };
        let due = retry.map_or(due, |retry| retry.min(due));
        let timed_sleep = (now.saturating_duration_since(self.last_work) / 4)
            .clamp(MIN_TIMED_SLEEP, MAX_TIMED_SLEEP);
        self.times_forbidden =
            if sleep == Sleep::Forbidden { self.times_forbidden.saturating_add(1) } else { 0 };
        match sleep {
            Sleep::Safe if !self.loses_wakeups => due.saturating_duration_since(now),
            Sleep::Forbidden if self.times_forbidden <= MAX_TIMES_FORBIDDEN => Duration::ZERO,
            _ => due.saturating_duration_since(now).min(timed_sleep),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_chores_and_retries_cut_an_idle_sleep_short() {
        let mut waiter = Waiter::new(&Config::default(), false).unwrap();
        assert_eq!(waiter.limit(Sleep::Safe, None, false), Duration::from_secs(1));
        assert!(waiter.limit(Sleep::Safe, None, true) <= waiter.tick);
        assert_eq!(waiter.limit(Sleep::Safe, Some(Instant::now()), false), Duration::ZERO);
    }

    #[test]
    fn a_provider_that_loses_wakeups_is_polled() {
        let mut waiter = Waiter::new(&Config::default(), true).unwrap();
        assert!(waiter.limit(Sleep::Safe, None, false) <= MAX_TIMED_SLEEP);
    }
}
