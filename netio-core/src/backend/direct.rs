//! What a backend holds while its provider may touch memory directly.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::memory::Memory;

/// What peers may do with an exposed region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Only read it.
    Read = 1,
    /// Only write it.
    Write = 2,
    /// Both.
    ReadWrite = 3,
}

impl Access {
    /// True if peers may read.
    pub fn may_read(self) -> bool {
        self != Access::Write
    }

    /// True if peers may write.
    pub fn may_write(self) -> bool {
        self != Access::Read
    }

    pub(crate) fn from_byte(byte: u8) -> Option<Access> {
        [Access::Read, Access::Write, Access::ReadWrite].into_iter().find(|it| *it as u8 == byte)
    }
}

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

/// The region behind a [`DirectAccess`]. Dropping it ends the grant.
pub(crate) trait GrantedRegion: Send + Sync {
    /// The block that the region lies in, and its bytes there.
    fn place(&self) -> (&Memory, Range<usize>);
    fn access(&self) -> Access;
    fn is_revoked(&self) -> bool;
}

/// One peer's direct access to an exposed region. While this lives, the region stays mapped and
/// does not return to its owner. Dropping it early tells the peer to ask again.
pub struct DirectAccess {
    id: u64,
    region: Box<dyn GrantedRegion>,
}

impl DirectAccess {
    pub(crate) fn new(id: u64, region: Box<dyn GrantedRegion>) -> DirectAccess {
        DirectAccess { id, region }
    }

    /// A number that no other of these in this process has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        let (memory, bytes) = self.region.place();
        memory.as_ptr().wrapping_add(bytes.start)
    }

    /// The length in bytes, never 0.
    pub fn size(&self) -> usize {
        self.region.place().1.len()
    }

    /// What the provider must confine the peer to.
    pub fn access(&self) -> Access {
        self.region.access()
    }

    /// True once the owner is waiting for the region.
    pub fn is_revoked(&self) -> bool {
        self.region.is_revoked()
    }
}

/// The whole read or write that a [`Transfer`] is a part of. It keeps the local bytes.
pub(crate) trait TransferOwner: Send + Sync {
    fn is_write(&self) -> bool;
    /// The block that the local bytes lie in, and those bytes there.
    fn place(&self) -> (&Memory, Range<usize>);
    /// A part of `len` bytes is at its destination.
    fn part_confirmed(&self, len: usize);
    /// The backend has let go of a part of `len` bytes, confirmed or not.
    fn part_dropped(&self, len: usize);
}

/// One direct read or write. While this lives, its local bytes stay mapped and are the backend's:
/// to fill for a read, and only to look at for a write. Dropping it unconfirmed means that it failed.
pub struct Transfer {
    owner: Arc<dyn TransferOwner>,
    part: Range<usize>,
    remote: Grant,
}

impl Transfer {
    /// A `part` of the owner's local bytes, whose first byte goes to or comes from `remote`.
    pub(crate) fn new(
        owner: Arc<dyn TransferOwner>,
        part: Range<usize>,
        remote: Grant,
    ) -> Transfer {
        assert!(part.end <= owner.place().1.len());
        Transfer { owner, part, remote }
    }

    /// True if the bytes go to the peer.
    pub fn is_write(&self) -> bool {
        self.owner.is_write()
    }

    /// The first local byte.
    pub fn as_ptr(&self) -> *mut u8 {
        let (memory, bytes) = self.owner.place();
        memory.as_ptr().wrapping_add(bytes.start + self.part.start)
    }

    /// The length in bytes: never 0, and within [`Limits::transfer`](crate::backend::Limits::transfer).
    pub fn size(&self) -> usize {
        self.part.len()
    }

    /// The block that the local bytes lie in, for registration.
    pub fn memory(&self) -> &Memory {
        self.owner.place().0
    }

    /// The remote bytes. They come from the peer, and are not to be trusted.
    pub fn remote(&self) -> Grant {
        self.remote
    }

    /// Says that all the bytes are at their destination.
    pub fn confirm(self) {
        self.owner.part_confirmed(self.size());
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.owner.part_dropped(self.size());
    }
}

impl fmt::Debug for DirectAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Window({} bytes, {:?})", self.size(), self.access())
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer({} bytes)", self.size())
    }
}
