//! Keeps frames short on a slow path whose transport shows nothing until a whole frame has arrived.
//!
//! The peer must hear from us about once a heartbeat, and can only hear whole frames. So frames
//! start short, and their limit follows how long they take to cross. Until it reaches a whole page,
//! only twice the limit is on the path at a time.
//!
//! The limit heads for a value that depends on that time alone. Links that wait in the same queue
//! therefore get the same limit, and equal shares, whenever they joined.

use std::collections::VecDeque;

use crate::time::Nanos;

/// The limit at the start, and on a path where a frame takes one heartbeat.
const FIRST_LIMIT: usize = (16 << 10) + 256;
const LEAST_LIMIT: usize = 2 << 10;

pub(crate) struct FramePacer {
    limit: usize,
    /// The longest frame of the link. While this is 0, nothing is paced.
    full: usize,
    /// The numbers and lengths of the paced frames that the peer has not received, and their sum.
    on_path: VecDeque<(u64, usize)>,
    bytes: usize,
    /// The first frame that came near the limit since that was last raised.
    trial: Option<u64>,
}

impl FramePacer {
    pub(super) fn off() -> FramePacer {
        FramePacer { limit: usize::MAX, full: 0, on_path: VecDeque::new(), bytes: 0, trial: None }
    }

    pub fn up_to(full: usize) -> FramePacer {
        let on_path = VecDeque::with_capacity(16);
        FramePacer { limit: FIRST_LIMIT.min(full), full, on_path, ..FramePacer::off() }
    }

    pub fn is_on(&self) -> bool {
        self.full > 0
    }

    /// The longest frame that may be sent now.
    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// True if the path has proved so slow that frames are shorter than at the start.
    pub(super) fn is_slow(&self) -> bool {
        self.limit < FIRST_LIMIT.min(self.full)
    }

    /// What the limit becomes at its next step, on a path that is fast enough.
    pub fn next_limit(&self) -> usize {
        self.limit.saturating_mul(2)
    }

    /// True if another frame may go on the path.
    pub(super) fn allows_more(&self) -> bool {
        self.limit >= self.full || self.bytes <= self.limit
    }

    pub(super) fn handle_numbered(&mut self, number: u64, len: usize) {
        if self.limit < self.full {
            self.on_path.push_back((number, len));
            self.bytes += len;
            if self.bytes > self.limit / 2 {
                self.trial.get_or_insert(number);
            }
        }
    }

    /// The peer has now `received` so many frames, and the last of them `took` this long. Call only
    /// while it `is_on`.
    #[inline(never)]
    pub(super) fn handle_received(&mut self, received: u64, took: Nanos, heartbeat: Nanos) {
        while let Some(&(_, len)) = self.on_path.front().filter(|(number, _)| *number < received) {
            self.on_path.pop_front();
            self.bytes -= len;
        }
        let tried = self.trial.take_if(|trial| *trial < received).is_some();
        // It falls with the square of the time, so a page is allowed up to a quarter of a heartbeat.
        let suitable = FIRST_LIMIT as f64 * (heartbeat as f64 / took.max(1) as f64).powi(2);
        if tried || suitable < self.limit as f64 {
            // The time grows with the limit, so the cube root arrives without overshooting.
            let step = (suitable / self.limit as f64).cbrt().clamp(0.5, 2.0);
            self.limit = ((self.limit as f64 * step) as usize).max(LEAST_LIMIT).min(self.full);
        }
    }
}
