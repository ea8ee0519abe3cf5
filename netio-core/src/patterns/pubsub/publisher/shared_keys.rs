//! Turns the keys that come back from several links into one for the application.

use slab::Slab;

/// Marks a link's key as an alias: the index of a `SharedKey`. A smaller key that goes to one link
/// is used as it is, which needs no lock.
const ALIAS: u64 = 1 << 63;

#[derive(Default)]
pub(super) struct SharedKeys {
    open: Slab<SharedKey>,
    /// Keys of finished publishes that no link will return, and whether they were delivered.
    pub settled: Vec<(u64, bool)>,
}

struct SharedKey {
    key: u64,
    shares: usize,
    delivered: bool,
}

/// True if a link's key is not the application's own.
#[inline]
pub(super) fn is_alias(key: u64) -> bool {
    key >= ALIAS
}

impl SharedKeys {
    /// Returns the key to give the links.
    pub fn open(&mut self, key: u64, shares: usize) -> u64 {
        ALIAS | self.open.insert(SharedKey { key, shares, delivered: true }) as u64
    }

    /// Notes that `shares` links have finished. After the last, returns the application's key, and
    /// whether every link delivered the message.
    pub fn take_back(&mut self, alias: u64, shares: usize, delivered: bool) -> Option<(u64, bool)> {
        let place = (alias - ALIAS) as usize;
        let shared = &mut self.open[place];
        shared.shares -= shares;
        shared.delivered &= delivered;
        let over = (shared.shares == 0).then_some((shared.key, shared.delivered))?;
        self.open.remove(place);
        Some(over)
    }
}
