//! Time as a number, so that the protocol can run on a simulated clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds: since the clock started, or between two moments.
pub(crate) type Nanos = u64;

pub(crate) const NEVER: Nanos = Nanos::MAX;
pub(crate) const MILLISECOND: Nanos = 1_000_000;

/// Caps at about 70 years, so that adding a few of these cannot overflow.
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(1 << 61) as Nanos
}

/// The moment `timeout` from now, for any timeout.
pub(crate) fn deadline(timeout: Duration) -> Instant {
    Instant::now() + Duration::from_nanos(nanos(timeout))
}

#[derive(Clone)]
pub(crate) enum Clock {
    /// With the monotonic clock's reading at the start.
    Real(Nanos),
    Simulated(Arc<AtomicU64>),
}

#[inline]
fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as Nanos * 1000 * MILLISECOND + time.tv_nsec as Nanos
}

impl Clock {
    pub fn start() -> Clock {
        Clock::Real(read(ClockId::Monotonic))
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self, Clock::Simulated(_))
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        match self {
            Clock::Real(start) => read(ClockId::Monotonic).saturating_sub(*start),
            Clock::Simulated(now) => now.load(Ordering::Relaxed),
        }
    }

    /// The moment `timeout` from now, or up to 1% later. A long wait does with the coarse clock,
    /// which is much cheaper to read but lags by a tick of the kernel, 10 ms at most.
    #[inline]
    pub fn roughly_after(&self, timeout: Nanos) -> Nanos {
        const MARGIN: Nanos = 50 * MILLISECOND;
        match self {
            Clock::Real(start) if timeout >= 100 * MARGIN => {
                (read(ClockId::MonotonicCoarse) + MARGIN + timeout).saturating_sub(*start)
            }
            _ => self.now() + timeout,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rough_deadline_is_never_early_and_at_most_a_hundredth_late() {
        let clock = Clock::start();
        for timeout in [0, 1, 4999, 5000, 600_000].map(|millis| millis * MILLISECOND) {
            let (before, due, after) = (clock.now(), clock.roughly_after(timeout), clock.now());
            assert!((before + timeout..=after + timeout + timeout / 100).contains(&due));
        }
    }
}
