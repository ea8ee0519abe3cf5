//! Closes the two endpoints of a connection together, when both are in this process.
//!
//! The provider lets such endpoints share one mapping, and the first to close unmaps it while the
//! other still uses it.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::files::ConnectionId;
use crate::ofi::Endpoint;

static BY_CONNECTION: Mutex<BTreeMap<ConnectionId, Weak<DeferredClose>>> =
    Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An endpoint that is no longer used, and waits to be closed by either end's thread.
struct RetiredEndpoint(#[expect(dead_code, reason = "it is only dropped")] Endpoint);

// SAFETY: by the promise in `PairedEndpoint::new`, nothing else refers to what the endpoint holds.
unsafe impl Send for RetiredEndpoint {}

/// Keeps a connection's endpoints open, though unused, for as long as either end holds it.
pub(super) struct DeferredClose {
    id: ConnectionId,
    retired: Mutex<Vec<RetiredEndpoint>>,
}

impl DeferredClose {
    pub fn of(id: ConnectionId) -> Arc<DeferredClose> {
        let mut by_connection = lock(&BY_CONNECTION);
        by_connection.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let deferred_close = Arc::new(DeferredClose { id, retired: Mutex::default() });
            by_connection.insert(id, Arc::downgrade(&deferred_close));
            deferred_close
        })
    }
}

impl Drop for DeferredClose {
    fn drop(&mut self) {
        lock(&BY_CONNECTION).remove(&self.id);
        self.id.remove_files();
    }
}

/// An endpoint that, when dropped, is handed to its `DeferredClose` instead of being closed.
pub(super) struct PairedEndpoint {
    endpoint: ManuallyDrop<Endpoint>,
    deferred_close: Arc<DeferredClose>,
}

impl PairedEndpoint {
    /// # Safety
    /// Every other reference to the endpoint's queue, vector and domain is dropped before this is.
    pub unsafe fn new(endpoint: Endpoint, deferred_close: Arc<DeferredClose>) -> PairedEndpoint {
        PairedEndpoint { endpoint: ManuallyDrop::new(endpoint), deferred_close }
    }

    /// True if the other end is in this process.
    pub fn peer_is_in_this_process(&self) -> bool {
        Arc::strong_count(&self.deferred_close) > 1
    }
}

impl Deref for PairedEndpoint {
    type Target = Endpoint;

    #[inline]
    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Drop for PairedEndpoint {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let endpoint = unsafe { ManuallyDrop::take(&mut self.endpoint) };
        lock(&self.deferred_close.retired).push(RetiredEndpoint(endpoint));
    }
}
