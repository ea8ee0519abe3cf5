//! Time as a number, so that the protocol can run on a simulated clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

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
    Real(Instant),
    Simulated(Arc<AtomicU64>),
}

impl Clock {
    pub fn is_simulated(&self) -> bool {
        matches!(self, Clock::Simulated(_))
    }

    pub fn now(&self) -> Nanos {
        match self {
            Clock::Real(start) => nanos(start.elapsed()),
            Clock::Simulated(now) => now.load(Ordering::Relaxed),
        }
    }
}
