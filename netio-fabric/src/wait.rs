//! One descriptor for all of a backend's queues, and how long it is safe to sleep on it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use netio_core::{Config, Result};
use rustix::event::epoll;

/// The range of naps between polls, where the provider cannot wake us.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// How often in a row a provider may forbid sleep while nothing comes of polling it.
const MOST_ALARMS: u32 = 64;

pub(crate) struct Waiter {
    epoll: Rc<OwnedFd>,
    /// The period of housekeeping, which also bounds the harm of a lost wake-up.
    pub tick: Duration,
    next_tick: Instant,
    last_work: Instant,
    alarms: u32,
}

/// What a backend's queues say about sleeping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sleep {
    /// The descriptor will become readable.
    Safe,
    /// Work may come, or go on, with no signal.
    Blind,
    /// There is work now.
    Forbidden,
}

/// Keeps a queue's descriptor in the set. Drop it before the queue: a child between `fork` and
/// `exec` would keep a closed descriptor there.
pub(crate) struct Watch {
    epoll: Rc<OwnedFd>,
    descriptor: OwnedFd,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = epoll::delete(&self.epoll, &self.descriptor);
    }
}

impl Waiter {
    pub fn new(config: &Config) -> Result<Waiter> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        let tick = (config.peer_timeout / 10).min(Duration::from_millis(100));
        let now = Instant::now();
        Ok(Waiter { epoll: Rc::new(epoll), tick, next_tick: now + tick, last_work: now, alarms: 0 })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }

    /// Nobody reads events from the set. The reactor watches it edge-triggered, and each new event
    /// in a queue passes up to it.
    pub fn watch(&self, descriptor: BorrowedFd<'_>) -> Result<Watch> {
        let descriptor = descriptor.try_clone_to_owned()?;
        epoll::add(&self.epoll, &descriptor, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
            .map_err(io::Error::from)?;
        Ok(Watch { epoll: self.epoll.clone(), descriptor })
    }

    /// Notes the outcome of a poll. True if it is time for housekeeping.
    #[inline]
    pub fn polled(&mut self, now: Instant, worked: bool) -> bool {
        if worked {
            (self.last_work, self.alarms) = (now, 0);
        }
        let due = now >= self.next_tick;
        if due {
            self.next_tick = now + self.tick;
        }
        due
    }

    pub fn limit(&mut self, sleep: Sleep, retry: Option<Instant>) -> Duration {
        let now = Instant::now();
        let due = retry.map_or(self.next_tick, |retry| retry.min(self.next_tick));
        let nap =
            (now.saturating_duration_since(self.last_work) / 4).clamp(SHORTEST_NAP, LONGEST_NAP);
        self.alarms = if sleep == Sleep::Forbidden { self.alarms.saturating_add(1) } else { 0 };
        match sleep {
            Sleep::Safe => due.saturating_duration_since(now),
            Sleep::Forbidden if self.alarms <= MOST_ALARMS => Duration::ZERO,
            _ => due.saturating_duration_since(now).min(nap),
        }
    }
}
