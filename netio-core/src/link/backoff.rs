//! A timer that waits twice as long each time.

use crate::time::{NEVER, Nanos};

pub(super) struct Backoff {
    pub due: Nanos,
    first: Nanos,
    delay: Nanos,
}

impl Backoff {
    pub fn new(first: Nanos) -> Backoff {
        Backoff { due: NEVER, first, delay: first }
    }

    pub fn reset(&mut self) {
        *self = Backoff::new(self.first);
    }

    /// Starts the timer unless it is running.
    pub fn start(&mut self, now: Nanos, longest: Nanos) {
        if self.due == NEVER {
            self.due = now + self.delay.min(longest);
        }
    }

    /// As `start`, but waits for no less than `least`.
    pub fn start_slowly(&mut self, now: Nanos, least: Nanos, longest: Nanos) {
        self.delay = self.delay.max(least);
        self.start(now, longest);
    }

    /// True if it was due. It is then stopped, and the next start waits longer.
    pub fn expire(&mut self, now: Nanos) -> bool {
        let expired = now >= self.due;
        if expired {
            self.due = NEVER;
            self.delay = self.delay.saturating_mul(2);
        }
        expired
    }
}
