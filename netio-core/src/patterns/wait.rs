//! Locks, waits and times, as the patterns use them.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A reading of `Handle::now_nanos`, or the time between two.
pub(super) type Nanos = u64;

pub(super) const NEVER: Nanos = Nanos::MAX;
pub(super) const MILLISECOND: Nanos = 1_000_000;

/// Ignores poisoning, so that one panic in a user's handler does not cause another in each thread.
pub(super) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The moment `timeout` from now. It is capped at a century, so that the sum cannot overflow.
pub(super) fn deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

/// Waits for a notification. Gives the guard back as an error if `limit` had passed already.
pub(super) fn wait_until<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    limit: Instant,
) -> Result<MutexGuard<'a, T>, MutexGuard<'a, T>> {
    let Some(left) = limit.checked_duration_since(Instant::now()) else { return Err(guard) };
    Ok(changed.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0)
}
