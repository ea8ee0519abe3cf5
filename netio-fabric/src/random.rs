//! Random numbers for keys, tokens and names.

use std::hash::{BuildHasher, RandomState};

/// A number that others cannot guess.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
