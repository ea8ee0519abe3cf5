//! What names an exposed region, and what may be done with it.

use std::fmt;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::wire::{Code, Secret};
use crate::backend::direct::Access;
use crate::error::{Error, ErrorKind, Result};

const MAGIC: [u8; 4] = *b"NTRH";
const VERSION: u8 = 1;

/// Names an exposed region. It holds a random key, so having it is the right to use the region.
///
/// ```
/// # use netio_core::remote::RegionHandle;
/// # use netio_core as netio;
/// fn receive(message: &[u8]) -> netio::Result<u64> {
///     Ok(RegionHandle::from_bytes(message)?.len())
/// }
/// assert!(receive(b"not a handle").is_err());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RegionHandle {
    pub(super) key: Secret,
    pub(super) len: u64,
    pub(super) access: Access,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Layout {
    magic: [u8; 4],
    version: u8,
    access: u8,
    reserved: [u8; 2],
    len: U64,
    key: Secret,
}

impl RegionHandle {
    /// The length of a handle in bytes.
    pub const SIZE: usize = size_of::<Layout>();

    /// The region's length in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// True if the region's length is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What the owner allows.
    pub fn access(&self) -> Access {
        self.access
    }

    /// The handle as bytes, the same on every host.
    pub fn to_bytes(&self) -> [u8; RegionHandle::SIZE] {
        let (access, len, key) = (self.access as u8, self.len.into(), self.key);
        let layout = Layout { magic: MAGIC, version: VERSION, access, reserved: [0; 2], len, key };
        zerocopy::transmute!(layout)
    }

    /// Reads what [`to_bytes`](RegionHandle::to_bytes) wrote. Only the owner can tell whether the
    /// handle is still good.
    pub fn from_bytes(bytes: &[u8]) -> Result<RegionHandle> {
        let invalid = |cause: fmt::Arguments<'_>| Error::new(ErrorKind::InvalidInput, cause);
        let layout = Layout::read_from_bytes(bytes).map_err(|_| {
            invalid(format_args!("a region handle has {} bytes, not {}", Self::SIZE, bytes.len()))
        })?;
        match (layout.magic, layout.version, Access::from_byte(layout.access)) {
            (MAGIC, VERSION, Some(access)) => {
                Ok(RegionHandle { key: layout.key, len: layout.len.get(), access })
            }
            (MAGIC, version, _) if version != VERSION => {
                Err(invalid(format_args!("the region handle is of unknown version {version}")))
            }
            _ => Err(invalid(format_args!("these bytes are not a region handle"))),
        }
    }

    /// Whether the region allows an operation on `len` bytes at `offset`.
    pub(super) fn check(&self, writes: bool, offset: u64, len: u64) -> Result<(), Code> {
        if !if writes { self.access.may_write() } else { self.access.may_read() } {
            return Err(Code::FORBIDDEN);
        }
        offset.checked_add(len).filter(|end| *end <= self.len).map(drop).ok_or(Code::OUT_OF_RANGE)
    }
}

/// Leaves the key out, so that logs give no access.
impl fmt::Debug for RegionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RegionHandle({} bytes, {:?})", self.len, self.access)
    }
}
