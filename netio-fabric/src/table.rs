//! A slot map whose keys are the plain numbers that `Channel` and `Port` carry.

use netio_core::Result;
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

/// A bit that is clear in the key of every entry: the top bit of the slot's index.
pub(crate) const SPARE_KEY_BIT: u64 = 1 << 31;

/// A different key for each `serial`, which no entry has: a slot map never fills slot `u32::MAX`.
pub(crate) fn unused_key(serial: u32) -> u64 {
    u64::from(serial) << u32::BITS | u64::from(u32::MAX)
}

/// The key of a removed entry does not find the entry that takes its place.
pub(crate) struct Table<T>(SlotMap<DefaultKey, T>);

#[inline]
fn unpack(key: u64) -> DefaultKey {
    KeyData::from_ffi(key).into()
}

#[inline]
fn pack(key: DefaultKey) -> u64 {
    key.data().as_ffi()
}

impl<T> Table<T> {
    pub fn new() -> Table<T> {
        Table(SlotMap::new())
    }

    pub fn insert(&mut self, value: T) -> u64 {
        pack(self.0.insert(value))
    }

    /// Inserts a value that must know its own key.
    pub fn try_insert_with_key(&mut self, make: impl FnOnce(u64) -> Result<T>) -> Result<u64> {
        self.0.try_insert_with_key(|key| make(pack(key))).map(pack)
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&T> {
        self.0.get(unpack(key))
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        self.0.get_mut(unpack(key))
    }

    pub fn remove(&mut self, key: u64) -> Option<T> {
        self.0.remove(unpack(key))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.0.iter().map(|(key, value)| (pack(key), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut T)> {
        self.0.iter_mut().map(|(key, value)| (pack(key), value))
    }

    /// The keys of the entries that pass `test`. Allocates only if there are any.
    pub fn select(&self, mut test: impl FnMut(&T) -> bool) -> Vec<u64> {
        self.iter().filter(|(_, value)| test(value)).map(|(key, _)| key).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Depends on how slotmap packs a key into 64 bits, which it does not document.
    #[test]
    fn the_spare_bit_and_the_unused_keys_belong_to_no_entry() {
        assert_eq!(pack(KeyData::from_ffi(SPARE_KEY_BIT).into()) as u32, 1 << 31);
        let mut table = Table::new();
        for serial in 0..100 {
            let key = table.insert(());
            assert_eq!(key as u32, 1, "the low half of a key is the slot's index");
            assert!(unpack(unused_key(serial)).is_null());
            table.remove(key).unwrap();
        }
    }
}
