//! Keeps the reactor awake between the parts of large messages that come quickly.
//!
//! A reader that copies nothing outruns its sender, and would sleep after every few segments. Waking
//! it costs the core that delivers them, which on one host is the sender's own.

use std::time::{Duration, Instant};

/// Longer than the gaps in a stream of 2 Gb/s or more.
const GAP: Duration = Duration::from_micros(250);
/// Fewer bytes in one turn do not show such a stream.
const BULK: u64 = 16 << 10;

/// When the last parts came.
#[derive(Debug, Default)]
pub struct Pace {
    last: Option<Instant>,
    /// The last two reads were close together.
    is_quick: bool,
}

impl Pace {
    /// A turn has read so many bytes of large messages.
    #[inline]
    pub fn count(&mut self, bytes: u64, clock: impl FnOnce() -> Instant) {
        if bytes >= BULK {
            let now = clock();
            self.is_quick = self.last.replace(now).is_some_and(|last| now < last + 4 * GAP);
        }
    }

    /// True if more is likely to come before a sleep would have paid.
    pub fn expects_more(&self, now: Instant) -> bool {
        self.is_quick && self.last.is_some_and(|last| now < last + GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quick_stream_keeps_the_reactor_awake_and_only_briefly() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut after_read = |bytes, at: Duration| {
            pace.count(bytes, || start + at);
            [GAP / 2, 2 * GAP].map(|later| pace.expects_more(start + at + later))
        };
        assert_eq!(after_read(BULK, Duration::ZERO), [false, false]);
        assert_eq!(after_read(BULK, GAP), [true, false]);
        assert_eq!(after_read(BULK, 100 * GAP), [false, false]);
        assert_eq!(after_read(1500, 101 * GAP), [false, false]);
    }
}
