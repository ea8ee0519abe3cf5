//! The owner's view of a region that peers can reach.

use std::fmt;
use std::sync::Arc;

use super::exposure::Exposure;
use super::handle::RegionHandle;
use super::pending::Pending;
use crate::error::Result;
use crate::memory::Region;
use crate::peer::shared::Shared;

/// A local copy lets the reactor at the region after so many bytes.
const STRIDE: usize = 256 << 10;

/// A region that peers can reach. Since they may change it at any moment, its owner has no slice
/// of it, and copies in and out instead. Dropping it revokes it.
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::remote::Access;
/// # use netio_core::{Handle, Region, Sender};
/// # fn offer(net: Handle, mut sender: Sender) -> netio_core::Result<()> {
/// let patience = Duration::from_secs(10);
/// let exposed = net.expose(Region::new(1 << 20)?, Access::ReadWrite)?;
/// sender.send(0, &exposed.handle().to_bytes(), patience)?;
/// // The peer reads and writes.
/// let region = exposed.revoke().wait(patience)?;
/// println!("{:?}", &region.as_slice()[..8]);
/// # Ok(()) }
/// ```
#[must_use = "dropping it revokes the region"]
pub struct Exposed(pub(crate) Arc<Exposure>);

impl Exposed {
    /// What peers need in order to use the region.
    pub fn handle(&self) -> RegionHandle {
        self.0.handle
    }

    pub(crate) fn is_on(&self, reactor: &Arc<Shared>) -> bool {
        Arc::ptr_eq(&self.0.reactor, reactor)
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.0.handle.len as usize
    }

    /// True if the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `into` from the region, from `offset` on. Bytes that a peer is writing meanwhile may
    /// be a mix of old and new.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.0.reactor.check_process()?;
        self.0.with_region(|region| region.locate(offset..offset.saturating_add(into.len())))?;
        (offset..)
            .step_by(STRIDE)
            .zip(into.chunks_mut(STRIDE))
            .try_for_each(|(at, into)| self.0.with_region(|region| region.copy_out(at, into)))
    }

    /// Copies `from` into the region, at `offset`. A peer that is reading those bytes meanwhile may
    /// get a mix of old and new.
    ///
    /// Until the first call, frames are sent straight from an [`Access::Read`](super::Access::Read) region. While such
    /// frames are out, this fails with [`InUse`](crate::ErrorKind::InUse), and changes nothing.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.0.reactor.check_process()?;
        self.0.stop_lending();
        self.0.with_region(|region| {
            region.require_writable()?;
            region.locate(offset..offset.saturating_add(from.len()))
        })?;
        (offset..)
            .step_by(STRIDE)
            .zip(from.chunks(STRIDE))
            .try_for_each(|(at, from)| self.0.with_region(|region| region.copy_in(at, from)))
    }

    /// Ends the peers' access. The region comes back once nothing can touch it any more: when
    /// every holder has confirmed that, or else when the endpoint that it used has been closed.
    pub fn revoke(self) -> Pending<Region> {
        self.0.claim()
    }
}

impl Drop for Exposed {
    fn drop(&mut self) {
        if self.0.reactor.is_inherited() {
            return std::mem::forget(self.0.clone());
        }
        self.0.revoke();
    }
}

impl fmt::Debug for Exposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Exposed({} bytes, {:?})", self.len(), self.0.handle.access)
    }
}
