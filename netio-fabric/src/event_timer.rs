//! Decides which polls look for new and broken connections.

use std::mem;
use std::time::{Duration, Instant};

/// Looking is a system call, so a reactor that never sleeps does it only this often.
pub(crate) const EVENT_INTERVAL: Duration = Duration::from_micros(500);

pub(crate) struct EventTimer {
    requested: bool,
    due: Instant,
}

impl EventTimer {
    pub fn new() -> EventTimer {
        EventTimer { requested: false, due: Instant::now() }
    }

    /// Makes the next poll look, whatever the time.
    pub fn request(&mut self) {
        self.requested = true;
    }

    /// True if this poll is to look.
    #[inline]
    pub fn take_due(&mut self, now: Instant) -> bool {
        let due = mem::take(&mut self.requested) || now >= self.due;
        if due {
            self.due = now + EVENT_INTERVAL;
        }
        due
    }

    /// Makes the poll after a sleep look. False if a look was already requested, and so the reactor
    /// must not sleep.
    pub fn prepare_sleep(&mut self) -> bool {
        !mem::replace(&mut self.requested, true)
    }
}
