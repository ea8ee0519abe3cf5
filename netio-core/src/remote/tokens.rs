//! What a backend holds while its provider may touch memory directly.

use std::fmt;
use std::sync::Arc;

use super::job::Job;
use super::{Access, Exposure};
use crate::Peer;
use crate::memory::Memory;
use crate::sync::Ordering;

/// What a provider needs in order to reach remote bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The provider's address of the first byte.
    pub address: u64,
    /// The provider's key.
    pub key: u64,
}

impl Grant {
    /// Access to the bytes at `address` with `key`.
    pub const fn new(address: u64, key: u64) -> Grant {
        Grant { address, key }
    }
}

/// One peer's direct access to an exposed region. While this lives, the region stays mapped and
/// does not return to its owner. Dropping it early tells the peer to ask again.
pub struct Window {
    pub(super) exposure: Arc<Exposure>,
    pub(super) peer: Peer,
    pub(super) id: u64,
}

impl Window {
    /// A number that no other window in this process has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        let (memory, offset) = &self.exposure.place;
        memory.as_ptr().wrapping_add(*offset)
    }

    /// The length in bytes, never 0.
    pub fn size(&self) -> usize {
        self.exposure.handle.len as usize
    }

    /// What the provider must confine the peer to.
    pub fn access(&self) -> Access {
        self.exposure.handle.access
    }

    /// True once the owner is waiting for the region.
    pub fn is_revoked(&self) -> bool {
        self.exposure.is_revoked()
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.peer.recall(self.exposure.handle.key, self.id);
    }
}

/// One direct read or write. While this lives, its local bytes stay mapped and are the backend's:
/// to fill for a read, and only to look at for a write. Dropping it unconfirmed means that it failed.
pub struct Transfer {
    job: Arc<Job>,
    at: usize,
    len: usize,
    region: Grant,
}

impl Transfer {
    /// `len` bytes of the job, from `at` on.
    pub(super) fn new(job: &Arc<Job>, at: usize, len: usize, region: Grant) -> Transfer {
        assert!(at + len <= job.len);
        job.posted.fetch_add(len, Ordering::AcqRel);
        Transfer { job: job.clone(), at, len, region }
    }

    /// True if the bytes go to the peer.
    pub fn is_write(&self) -> bool {
        self.job.writes
    }

    /// The first local byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory().as_ptr().wrapping_add(self.job.place.1 + self.at)
    }

    /// The length in bytes: never 0, and within [`Limits::transfer`](crate::backend::Limits::transfer).
    pub fn size(&self) -> usize {
        self.len
    }

    /// The block that the local bytes lie in, for registration.
    pub fn memory(&self) -> &Memory {
        &self.job.place.0
    }

    /// The remote bytes. They come from the peer, and are not to be trusted.
    pub fn remote(&self) -> Grant {
        let address = self.region.address.wrapping_add(self.job.offset);
        Grant { address: address.wrapping_add(self.at as u64), ..self.region }
    }

    /// Says that all the bytes are at their destination.
    pub fn confirm(self) {
        self.job.confirmed.fetch_add(self.len, Ordering::AcqRel);
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.job.posted.fetch_sub(self.len, Ordering::AcqRel);
    }
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Window({} bytes, {:?})", self.size(), self.access())
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer({} bytes)", self.len)
    }
}
