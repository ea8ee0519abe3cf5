//! A slab whose keys are never used twice.

use slab::Slab;

/// A key is a serial number above this many bits of index.
const INDEX_BITS: u32 = 24;

pub(crate) struct Table<T> {
    entries: Slab<(u64, T)>,
    serial: u64,
}

#[inline]
fn index(key: u64) -> usize {
    (key & ((1 << INDEX_BITS) - 1)) as usize
}

impl<T> Table<T> {
    pub fn new() -> Table<T> {
        Table { entries: Slab::new(), serial: 0 }
    }

    /// The key that the next `insert` gives.
    pub fn next_key(&self) -> u64 {
        (self.serial + 1) << INDEX_BITS | self.entries.vacant_key() as u64
    }

    pub fn insert(&mut self, value: T) -> u64 {
        let key = self.next_key();
        self.serial += 1;
        self.entries.insert((key, value));
        key
    }

    /// A key that no entry has had or will have.
    pub fn unused_key(&mut self) -> u64 {
        self.serial += 1;
        self.serial << INDEX_BITS
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&T> {
        self.entries.get(index(key)).filter(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        self.entries.get_mut(index(key)).filter(|entry| entry.0 == key).map(|entry| &mut entry.1)
    }

    pub fn remove(&mut self, key: u64) -> Option<T> {
        self.get(key)?;
        Some(self.entries.remove(index(key)).1)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().map(|(_, (key, value))| (*key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut T)> {
        self.entries.iter_mut().map(|(_, (key, value))| (*key, value))
    }

    /// The keys of the entries that pass `test`. Allocates only if there are any.
    pub fn select(&self, mut test: impl FnMut(&T) -> bool) -> Vec<u64> {
        self.iter().filter(|(_, value)| test(value)).map(|(key, _)| key).collect()
    }
}
