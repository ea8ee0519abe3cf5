//! The thread that renews a publisher's lease, and withdraws its entry at the end.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use super::{Directory, Entry};
use crate::error::Result;
use crate::patterns::wait::{deadline, lock, wait_until};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// How long a close waits for a directory that does not answer. The lease ends the entry anyway.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps an entry in a directory, until it is stopped or dropped.
pub(in crate::patterns::pubsub) struct Announcement(Arc<Progress>);

#[derive(Default)]
struct Progress {
    stage: Mutex<Stage>,
    advanced: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Renewing,
    Stopping,
    Over,
}

impl Progress {
    fn advance(&self, to: Stage) {
        let mut stage = lock(&self.stage);
        *stage = to.max(*stage);
        self.advanced.notify_all();
    }

    /// True if it reaches `wanted` within `timeout`.
    fn wait(&self, wanted: Stage, timeout: Duration) -> bool {
        let (mut stage, limit) = (lock(&self.stage), deadline(timeout));
        while *stage < wanted {
            let Ok(woken) = wait_until(&self.advanced, stage, limit) else { return false };
            stage = woken;
        }
        true
    }
}

impl Announcement {
    /// Writes the entry on this thread, so that the caller learns of a directory that is wrong.
    pub fn start(directory: impl Directory, entry: Entry) -> Result<Announcement> {
        let lease = directory.announce(&entry)?;
        let progress = Arc::<Progress>::default();
        let announcement = Announcement(progress.clone());
        let thread = thread::Builder::new().name("netio-lease".into());
        thread.spawn(move || renew(&directory, &entry, lease, &progress))?;
        Ok(announcement)
    }

    /// Has the entry withdrawn, and returns at once.
    pub fn stop(&self) {
        self.0.advance(Stage::Stopping);
    }

    /// After `stop`, waits for the withdrawal. Only the first call can take long.
    pub fn wait_withdrawn(&self) {
        self.0.wait(Stage::Over, WITHDRAWAL_TIMEOUT);
        self.0.advance(Stage::Over);
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.stop();
    }
}

fn renew(directory: &impl Directory, entry: &Entry, mut lease: Duration, progress: &Progress) {
    let mut failing = false;
    while !progress.wait(Stage::Stopping, (lease / 4).max(SHORTEST_PAUSE)) {
        let renewal = directory.announce(entry);
        if let (Err(error), false) = (&renewal, failing) {
            log::warn!("{error}; open links go on, and the directory is tried again");
        }
        failing = renewal.is_err();
        lease = renewal.unwrap_or(lease);
    }
    if let (Err(error), false) = (directory.withdraw(entry), failing) {
        log::warn!("{error}; the entry stays until its lease ends");
    }
    progress.advance(Stage::Over);
}
