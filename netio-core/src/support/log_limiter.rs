//! Warnings that a crowd of peers, or a host that stays short of something, could repeat endlessly.

use std::time::{Duration, Instant};
use std::{fmt, mem};

/// Logs at most one warning in an interval, and says how many it has left out.
#[derive(Debug)]
pub struct LogLimiter {
    interval: Duration,
    last: Option<Instant>,
    left_out: u64,
}

/// One warning in ten seconds, which suits a condition that lasts.
impl Default for LogLimiter {
    fn default() -> LogLimiter {
        LogLimiter::new(Duration::from_secs(10))
    }
}

impl LogLimiter {
    /// A limiter that has logged nothing yet.
    pub fn new(interval: Duration) -> LogLimiter {
        LogLimiter { interval, last: None, left_out: 0 }
    }

    /// Logs `text`, or counts it if another warning has just been logged.
    #[cold]
    pub fn warn(&mut self, text: impl fmt::Display) {
        match self.admit(Instant::now()) {
            Some(0) => log::warn!("{text}"),
            Some(more) => log::warn!("{text} (and {more} more since the last such message)"),
            None => {}
        }
    }

    /// If a warning may be logged now, how many were left out before it.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        if self.last.is_some_and(|last| now < last + self.interval) {
            self.left_out += 1;
            return None;
        }
        self.last = Some(now);
        Some(mem::take(&mut self.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_within_a_second_are_counted_in_the_next() {
        let (mut limiter, start) = (LogLimiter::new(Duration::from_secs(1)), Instant::now());
        let admitted = [0, 1, 999, 1000, 1500, 9000]
            .map(|millis| limiter.admit(start + Duration::from_millis(millis)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), None, Some(1)]);
    }
}
