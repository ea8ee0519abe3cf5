//! Counts that any thread can read while a run goes on.

use std::sync::{Arc, Mutex};

use crate::patterns::wait::lock;

/// Reads an endpoint's counts, of type `T`. Clones are cheap, work on any thread, and do not keep
/// the endpoint open. They give the final counts after its end.
#[derive(Clone, Debug, Default)]
pub struct Ledger<T>(Arc<Mutex<T>>);

impl<T: Copy> Ledger<T> {
    /// The counts of one moment, so they add up. What was accepted within the last flush interval
    /// may not be in them yet.
    pub fn counts(&self) -> T {
        *lock(&self.0)
    }

    pub(in crate::patterns) fn publish(&self, counts: T) {
        *lock(&self.0) = counts;
    }
}
