//! Keeps frames short on a slow path whose transport shows nothing until a whole frame has arrived.
//!
//! The peer must hear from us about once a heartbeat, and can only hear whole frames. So frames
//! start short, double each time that one crosses within a heartbeat, and halve when one takes
//! longer. Until they reach their full size, only two are on the path at a time.

use crate::time::Nanos;

const FIRST_LIMIT: usize = (16 << 10) + 256;
const LEAST_LIMIT: usize = 2 << 10;

pub(crate) struct FramePacer {
    limit: usize,
    /// The longest frame of the link. While this is 0, nothing is paced.
    full: usize,
    /// The first frame that came near the limit since that last changed.
    trial: Option<u64>,
}

impl FramePacer {
    pub(super) fn off() -> FramePacer {
        FramePacer { limit: usize::MAX, full: 0, trial: None }
    }

    pub fn up_to(full: usize) -> FramePacer {
        FramePacer { limit: FIRST_LIMIT.min(full), full, trial: None }
    }

    /// The longest frame that may be sent now.
    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// True if a frame may join the `unreceived` ones.
    pub(super) fn allows(&self, unreceived: u64) -> bool {
        self.limit >= self.full || unreceived < 2
    }

    pub(super) fn handle_numbered(&mut self, number: u64, len: usize) {
        if self.limit < self.full && len > self.limit / 2 {
            self.trial.get_or_insert(number);
        }
    }

    /// The peer has now `received` so many frames, and the last of them `took` this long.
    pub(super) fn handle_received(&mut self, received: u64, took: Nanos, heartbeat: Nanos) {
        let tried = self.trial.take_if(|trial| *trial < received).is_some();
        if self.full > 0 && took > heartbeat {
            (self.limit, self.trial) = ((self.limit / 2).max(LEAST_LIMIT), None);
        } else if tried {
            self.limit = (2 * self.limit).min(self.full);
        }
    }
}
