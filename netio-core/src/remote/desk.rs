//! Where any thread leaves a link's remote-memory work for the reactor.

use std::mem;
use std::sync::Arc;

use super::RegionHandle;
use super::job::Job;
use super::wire::Secret;
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering, lock};
use crate::{Error, ErrorKind, Peer, PeerCounters, SendError};

/// The most operations that may be unfinished on one link.
const MOST_JOBS: usize = 4096;

#[derive(Default)]
pub(crate) struct Desk {
    /// Lets a link that never uses remote memory go without the lock.
    has_work: AtomicBool,
    tray: Mutex<Tray>,
    jobs: AtomicUsize,
    read_bytes: AtomicU64,
    written_bytes: AtomicU64,
    direct_bytes: AtomicU64,
}

#[derive(Default)]
pub(super) struct Tray {
    pub jobs: Vec<Arc<Job>>,
    /// The grants to take back, by key and number.
    pub recalls: Vec<(Secret, u64)>,
    /// The peer's regions that are known to be revoked.
    pub revoked: Vec<Secret>,
    closed: bool,
}

impl Desk {
    pub fn has_work(&self) -> bool {
        self.has_work.load(Ordering::Acquire)
    }

    /// Swaps the tray for an empty one.
    pub(super) fn collect(&self, empty: &mut Tray) {
        let mut tray = lock(&self.tray);
        self.has_work.store(false, Ordering::Release);
        mem::swap(&mut *tray, empty);
    }

    /// Refuses the work that waits, and all that comes later.
    pub fn close(&self, why: &Error) {
        let mut left = Tray { closed: true, ..Tray::default() };
        self.collect(&mut left);
        left.jobs.iter().for_each(|job| job.fail(why.clone()));
    }

    pub(super) fn count_job(&self) {
        self.jobs.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn count_end(&self, writes: bool, done: usize, direct: usize) {
        let bytes = if writes { &self.written_bytes } else { &self.read_bytes };
        bytes.fetch_add(done as u64, Ordering::Relaxed);
        self.direct_bytes.fetch_add(direct as u64, Ordering::Relaxed);
        self.jobs.fetch_sub(1, Ordering::Relaxed);
    }

    /// `counters`, with those that are kept here.
    pub fn complete(&self, counters: PeerCounters) -> PeerCounters {
        PeerCounters {
            read_bytes: self.read_bytes.load(Ordering::Relaxed),
            written_bytes: self.written_bytes.load(Ordering::Relaxed),
            direct_bytes: self.direct_bytes.load(Ordering::Relaxed),
            ..counters
        }
    }
}

impl Peer {
    /// False if the link has ended.
    fn leave(&self, put: impl FnOnce(&mut Tray)) -> bool {
        let mut tray = lock(&self.0.desk.tray);
        if tray.closed {
            return false;
        }
        put(&mut tray);
        self.0.desk.has_work.store(true, Ordering::Release);
        drop(tray);
        self.wake();
        true
    }

    pub(super) fn hand_in(&self, job: Arc<Job>) {
        if self.0.desk.jobs.load(Ordering::Relaxed) > MOST_JOBS {
            let cause = format_args!("{MOST_JOBS} operations are unfinished on the link");
            let error = Error::new(ErrorKind::OutOfResources, cause);
            return job.fail(error.with_remedy("wait for some to end"));
        }
        let closed = self.0.outbox.lock().check_open() == Err(SendError::Closed);
        if closed || !self.leave(|tray| tray.jobs.push(job.clone())) {
            job.fail(self.error().unwrap_or_else(|| SendError::Closed.into()));
        }
    }

    /// Ends direct access to a region of the peer's, without waiting for its recall.
    pub(crate) fn give_up_access(&self, handle: &RegionHandle) {
        self.leave(|tray| tray.revoked.push(handle.key));
    }

    pub(super) fn recall(&self, key: Secret, grant: u64) {
        self.leave(|tray| tray.recalls.push((key, grant)));
    }
}
