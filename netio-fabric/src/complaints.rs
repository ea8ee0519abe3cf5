//! Warnings that a crowd of peers, or a host that stays short of something, could repeat endlessly.

use std::fmt;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Complaints {
    last: Option<Instant>,
}

impl Complaints {
    /// Logs a warning, unless one was logged within the last few seconds.
    #[cold]
    pub fn make(&mut self, text: fmt::Arguments<'_>) {
        if self.last.is_none_or(|last| last.elapsed() >= Duration::from_secs(5)) {
            self.last = Some(Instant::now());
            log::warn!("{text}");
        }
    }
}
