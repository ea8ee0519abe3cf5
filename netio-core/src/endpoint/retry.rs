//! The loop behind every blocking send.

use std::time::{Duration, Instant};

use crate::error::SendError;
use crate::time::deadline;

/// Repeats `attempt` while it is refused as [`Full`](SendError::Full) or
/// [`NotConnected`](SendError::NotConnected). This makes a blocking call of one that does not block.
///
/// After each such refusal, `wait` is given `state` and the moment at which `timeout` ends. It
/// blocks until another try is worthwhile and gives `state` back, or returns `None` to give up, and
/// the refusal is then the result. `state` passes by value so that it can be a mutex's guard. The
/// clock is not read unless there is a refusal.
///
/// Call [`Handle::check_may_block`](crate::Handle::check_may_block) first.
#[inline]
pub fn retry_until<S, T>(
    mut state: S,
    timeout: Duration,
    mut attempt: impl FnMut(&mut S) -> Result<T, SendError>,
    mut wait: impl FnMut(S, Instant) -> Option<S>,
) -> Result<T, SendError> {
    let mut limit = None;
    loop {
        match attempt(&mut state) {
            Err(refusal @ (SendError::Full | SendError::NotConnected)) => {
                let limit = *limit.get_or_insert_with(|| deadline(timeout));
                state = wait(state, limit).ok_or(refusal)?;
            }
            result => return result,
        }
    }
}

/// The result of an attempt, unless it was refused for a reason that will pass.
#[inline]
pub(super) fn unless_passing<T>(result: Result<T, SendError>) -> Option<Result<T, SendError>> {
    Some(result).filter(|result| !matches!(result, Err(SendError::Full | SendError::NotConnected)))
}
