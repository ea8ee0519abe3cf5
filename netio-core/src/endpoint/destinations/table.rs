//! The open addresses, and each thread's copy of those that it sends to.
//!
//! A send reads only its own thread's copy, and so takes no lock and writes to nothing shared.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use dashmap::DashMap;
use hashbrown::HashTable;
use thread_local::ThreadLocal;

use super::destination::Destination;
use super::entry::Entry;
use crate::address::Address;
use crate::error::SendError;
use crate::reactor::Handle;

pub(super) struct Table {
    pub handle: Handle,
    /// No guard is held across a callback or a wait.
    pub entries: DashMap<Address, Arc<Entry>>,
    /// The last owner has gone, so nothing more may open.
    pub closed: AtomicBool,
    /// Grows whenever a destination's link has ended or it was closed.
    changes: AtomicU64,
    threads: ThreadLocal<ThreadCache>,
}

/// Aligned so that no two threads write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct ThreadCache(RefCell<Known>);

#[derive(Default)]
struct Known {
    /// The table's count of changes when stale destinations were last removed.
    changes: u64,
    destinations: HashTable<(Address, Destination)>,
}

impl Table {
    pub fn new(handle: Handle) -> Table {
        let (entries, closed, changes, threads) = Default::default();
        Table { handle, entries, closed, changes, threads }
    }

    /// Call after an entry's generation has grown.
    pub fn count_change(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub fn find(&self, address: &Address) -> Result<Arc<Entry>, SendError> {
        if self.handle.is_inherited() {
            return Err(SendError::Closed);
        }
        self.entries.get(address).map(|entry| entry.clone()).ok_or(SendError::NotOpen)
    }

    /// Runs `work` on the calling thread's own `Destination` for `address`.
    #[inline(always)]
    pub fn with<T>(
        &self,
        address: &Address,
        work: impl FnOnce(&mut Destination) -> T,
    ) -> Result<T, SendError> {
        // Only a logger that sends, called from inside a send, could find it borrowed.
        let cache = &self.threads.get_or_default().0;
        let known = &mut *cache.try_borrow_mut().map_err(|_| SendError::Full)?;
        let changes = self.changes.load(Ordering::Acquire);
        if changes != known.changes {
            known.remove_stale(changes);
        }
        let found = known.destinations.find_mut(address.hash_value(), |(key, _)| key == address);
        let destination = match found {
            Some((_, destination)) => destination,
            None => self.learn(known, address)?,
        };
        Ok(work(destination))
    }

    #[cold]
    fn learn<'a>(
        &self,
        known: &'a mut Known,
        address: &Address,
    ) -> Result<&'a mut Destination, SendError> {
        let mut entry = self.find(address)?;
        // A close that came before the generation was read would never make this one stale.
        let destination = loop {
            let destination = Destination::new(entry);
            entry = self.find(address)?;
            if destination.is_of(&entry) {
                break destination;
            }
        };
        let pair = (address.clone(), destination);
        let place = known
            .destinations
            .insert_unique(address.hash_value(), pair, |(key, _)| key.hash_value());
        Ok(&mut place.into_mut().1)
    }
}

impl Known {
    /// Gives back the pages of links that have ended.
    #[cold]
    fn remove_stale(&mut self, changes: u64) {
        self.changes = changes;
        self.destinations.retain(|(_, destination)| !destination.is_stale());
    }
}
