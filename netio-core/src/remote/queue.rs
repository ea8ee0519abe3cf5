//! Where any thread leaves a link's remote-memory work for the reactor.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use super::RegionHandle;
use super::operation::{Operation, OperationCounters};
use super::wire::Secret;
use crate::error::{Error, ErrorKind, SendError};
use crate::peer::counters::PeerCounters;
use crate::peer::{Extension, Peer};
use crate::sync::{AtomicBool, Mutex, Ordering, lock};

/// The most operations that may be unfinished on one link.
const MOST_OPERATIONS: usize = 4096;

#[derive(Default)]
pub(crate) struct RemoteQueue {
    /// Spares the reactor the lock while nothing is pending.
    has_work: AtomicBool,
    pending: Mutex<PendingWork>,
    pub(super) counters: Arc<OperationCounters>,
}

#[derive(Default)]
pub(super) struct PendingWork {
    pub operations: Vec<Arc<Operation>>,
    /// The grants to take back, by key and number.
    pub recalls: Vec<(Secret, u64)>,
    /// The peer's regions that are known to be revoked.
    pub revoked: Vec<Secret>,
    closed: bool,
}

impl RemoteQueue {
    /// The peer's queue, which is made at its first use.
    pub fn of(peer: &Peer) -> &RemoteQueue {
        let extension: &dyn Any = &**peer.0.extension.get_or_init(|| Box::<RemoteQueue>::default());
        extension.downcast_ref().expect("remote memory is a peer's only extension")
    }

    #[inline]
    pub fn has_work(peer: &Peer) -> bool {
        peer.0.extension.get().is_some() && RemoteQueue::of(peer).has_work.load(Ordering::Acquire)
    }

    /// Swaps the pending work for `empty`.
    pub(super) fn collect(&self, empty: &mut PendingWork) {
        let mut pending = lock(&self.pending);
        self.has_work.store(false, Ordering::Release);
        mem::swap(&mut *pending, empty);
    }

    /// Refuses the work that waits, and all that comes later.
    pub fn close(&self, why: &Error) {
        let mut left = PendingWork { closed: true, ..PendingWork::default() };
        self.collect(&mut left);
        left.operations.iter().for_each(|operation| operation.fail(why.clone()));
    }
}

impl Extension for RemoteQueue {
    fn add_counters(&self, counters: &mut PeerCounters) {
        counters.read_bytes = self.counters.read_bytes.load(Ordering::Relaxed);
        counters.written_bytes = self.counters.written_bytes.load(Ordering::Relaxed);
        counters.direct_bytes = self.counters.direct_bytes.load(Ordering::Relaxed);
    }
}

impl Peer {
    /// False if the link has ended.
    fn queue_remote(&self, put: impl FnOnce(&mut PendingWork)) -> bool {
        if self.is_inherited() {
            return false;
        }
        let mut pending = lock(&RemoteQueue::of(self).pending);
        if pending.closed {
            return false;
        }
        put(&mut pending);
        RemoteQueue::of(self).has_work.store(true, Ordering::Release);
        drop(pending);
        self.wake();
        true
    }

    pub(super) fn submit_operation(&self, operation: Arc<Operation>) {
        if operation.has_outcome() {
            return;
        }
        if RemoteQueue::of(self).counters.unfinished.load(Ordering::Relaxed) > MOST_OPERATIONS {
            let cause = format_args!("{MOST_OPERATIONS} operations are unfinished on the link");
            let error = Error::new(ErrorKind::OutOfResources, cause);
            return operation.fail(error.with_remedy("wait for some to end"));
        }
        let closed = self.0.outbox.lock().check_open() == Err(SendError::Closed);
        if closed || !self.queue_remote(|pending| pending.operations.push(operation.clone())) {
            operation.fail(self.error().unwrap_or_else(|| SendError::Closed.into()));
        }
    }

    /// Ends direct access to a region of the peer's, without waiting for its recall.
    pub fn give_up_access(&self, handle: &RegionHandle) {
        self.queue_remote(|pending| pending.revoked.push(handle.key));
    }

    pub(super) fn recall(&self, key: Secret, grant: u64) {
        self.queue_remote(|pending| pending.recalls.push((key, grant)));
    }
}
