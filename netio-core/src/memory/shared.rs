//! Memory that several processes map: the lender's, and a borrower's view of it.

use std::fmt;
use std::os::fd::AsFd;
use std::sync::Arc;

use super::{Memory, Region, SharedFile};
use crate::error::Result;
use crate::process::Process;
use crate::support::sealed;

impl Region {
    /// Allocates `len` bytes of zeroes that `shm://` lends to receivers, with no copy at all. On other
    /// schemes this is an ordinary region.
    ///
    /// A message is lent if it is one span of 4 KiB or more, with no header. Its key returns once the
    /// receiver has dropped the page or has died, and never on a timeout alone. Such a receiver can
    /// read the whole region, but cannot write to it.
    ///
    /// Each shared region takes a descriptor, so make a few large ones and
    /// [split](Region::split_off) them.
    ///
    /// ```
    /// # use netio_core::Region;
    /// let mut frames = Region::shared(2 << 20)?;
    /// let mut second = frames.split_off(1 << 20)?;
    /// second.as_mut_slice()?.fill(7);
    /// # Ok::<(), netio_core::Error>(())
    /// ```
    pub fn shared(len: usize) -> Result<Region> {
        if len == 0 {
            return Region::new(0);
        }
        let (map, file) = sealed::create(c"netio-region", len)?;
        Ok(Region::whole(Memory::from_shared(map, true, SharedFile { file, tokens: Vec::new() })))
    }
}

/// Whoever a borrower gives its loans back to.
pub trait Lender: Send + Sync {
    /// Called once for each loan, on any thread, when its bytes will not be read again.
    fn give_back(&self, number: u16);
}

/// Another process's region, mapped for reading.
#[derive(Debug)]
pub struct LentRegion {
    region: Region,
    process: Process,
}

impl LentRegion {
    /// Fails unless the file is safe to map.
    pub fn open(shared: SharedFile) -> Result<LentRegion> {
        let memory = Memory::from_shared(sealed::open(shared.file.as_fd())?, false, shared);
        Ok(LentRegion { region: Region::whole(memory), process: Process::current() })
    }

    /// A loan of `len` bytes from `offset` on, if the region has those. The lender is trusted not to
    /// change them before it gets `number` back.
    #[inline]
    pub fn borrow(
        &self,
        (offset, len): (usize, usize),
        lender: Arc<dyn Lender>,
        number: u16,
    ) -> Option<Borrowed> {
        let bytes = self.region.span(offset..offset.checked_add(len)?).ok()?.to_region();
        Some(Borrowed { bytes, lender: Some(lender), number, process: self.process })
    }
}

/// Bytes of another process's region. Dropping this gives them back.
pub struct Borrowed {
    pub(super) bytes: Region,
    lender: Option<Arc<dyn Lender>>,
    number: u16,
    process: Process,
}

impl std::ops::Deref for Borrowed {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes.as_slice()
    }
}

impl Drop for Borrowed {
    #[inline]
    fn drop(&mut self) {
        match self.lender.take() {
            Some(lender) if !self.process.is_ancestor() => lender.give_back(self.number),
            // The loan is the parent's, and so are the rings.
            inherited => std::mem::forget(inherited),
        }
    }
}

impl fmt::Debug for Borrowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Borrowed({} bytes)", self.bytes.len())
    }
}
