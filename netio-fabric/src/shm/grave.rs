//! Closes the two endpoints of a connection together, when both are in this process.
//!
//! The provider lets such endpoints share one mapping, and the first to close takes it from under
//! the other.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::files::Id;
use crate::ofi::Endpoint;

static GRAVES: Mutex<BTreeMap<Id, Weak<Grave>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Remains(#[expect(dead_code, reason = "it is only dropped")] Endpoint);

// SAFETY: by the promise in `Mortal::new`, nothing else refers to what the endpoint holds.
unsafe impl Send for Remains {}

/// Keeps a connection's endpoints open, though unused, for as long as either end holds it.
pub(super) struct Grave {
    id: Id,
    remains: Mutex<Vec<Remains>>,
}

impl Grave {
    pub fn of(id: Id) -> Arc<Grave> {
        let mut graves = lock(&GRAVES);
        graves.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let grave = Arc::new(Grave { id, remains: Mutex::default() });
            graves.insert(id, Arc::downgrade(&grave));
            grave
        })
    }
}

impl Drop for Grave {
    fn drop(&mut self) {
        lock(&GRAVES).remove(&self.id);
        self.id.remove_files();
    }
}

/// An endpoint that goes to its grave when it is dropped.
pub(super) struct Mortal {
    endpoint: ManuallyDrop<Endpoint>,
    grave: Arc<Grave>,
}

impl Mortal {
    /// # Safety
    /// Every other reference to the endpoint's queue, vector and domain is dropped before this is.
    pub unsafe fn new(endpoint: Endpoint, grave: Arc<Grave>) -> Mortal {
        Mortal { endpoint: ManuallyDrop::new(endpoint), grave }
    }

    /// True if the other end is in this process.
    pub fn has_company(&self) -> bool {
        Arc::strong_count(&self.grave) > 1
    }
}

impl Deref for Mortal {
    type Target = Endpoint;

    #[inline]
    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Drop for Mortal {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let endpoint = unsafe { ManuallyDrop::take(&mut self.endpoint) };
        lock(&self.grave.remains).push(Remains(endpoint));
    }
}
