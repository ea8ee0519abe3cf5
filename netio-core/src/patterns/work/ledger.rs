//! Counts that any thread can read while a run goes on.

use std::sync::{Arc, Mutex};

use crate::patterns::wait::lock;
use crate::reactor::Handle;

/// Reads an endpoint's counts, of type `T`. Clones are cheap, work on any thread, and do not keep
/// the endpoint open. They give the final counts after its end.
#[derive(Clone, Debug)]
pub struct Ledger<T> {
    counts: Arc<Mutex<T>>,
    handle: Handle,
}

impl<T: Copy + Default> Ledger<T> {
    pub(in crate::patterns) fn new(handle: &Handle) -> Ledger<T> {
        Ledger { counts: Arc::default(), handle: handle.clone() }
    }

    /// The counts of one moment, so they add up. What was accepted within the last flush interval
    /// may not be in them yet. In a forked child they are all 0.
    pub fn counts(&self) -> T {
        if self.handle.is_inherited() { T::default() } else { *lock(&self.counts) }
    }

    pub(in crate::patterns) fn publish(&self, counts: T) {
        *lock(&self.counts) = counts;
    }
}
