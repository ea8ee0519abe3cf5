//! Exposed regions, known to the whole group by their owner's rank and an id.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::members::Members;
use super::{Group, MOST_BUFFERS};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Region;
use crate::peer::Peer;
use crate::remote::{Exposed, Pending, RegionHandle};

/// Another member's buffer, with all that is needed to read and write it.
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::Region;
/// # fn fetch(buffer: netio_core::group::Buffer) -> netio_core::Result<Region> {
/// let into = Region::new(buffer.handle.len() as usize)?;
/// let (outcome, copy) = buffer.owner.read(&buffer.handle, 0, into, ..).wait(Duration::MAX)?;
/// outcome.into_result().map(|()| copy)
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// The owner's rank.
    pub rank: u32,
    /// What the owner registered it as.
    pub id: u64,
    /// For [`Peer::read`] and [`Peer::write`].
    pub handle: RegionHandle,
    /// The link to the owner.
    pub owner: Peer,
}

/// One of our buffers, while the group knows it. It dereferences to its [`Exposed`] region.
/// Dropping it withdraws and revokes it.
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::remote::Access;
/// # use netio_core::{Handle, Region};
/// # fn share(net: Handle, group: netio_core::group::Group) -> netio_core::Result<()> {
/// let buffer = group.register(7, net.expose(Region::new(1 << 20)?, Access::ReadWrite)?)?;
/// // The other members read and write.
/// let region = buffer.unregister().wait(Duration::from_secs(10))?;
/// # Ok(()) }
/// ```
#[must_use = "dropping it unregisters the buffer"]
pub struct Registered {
    // In this order, so that a member who hears of the withdrawal finds the buffer revoked.
    exposed: Exposed,
    entry: Entry,
}

struct Entry {
    members: Arc<Members>,
    id: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.members.lock().unregister(self.id);
    }
}

/// Why a buffer was not registered, with the buffer. `?` turns it into an [`Error`].
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct RegisterError {
    /// Why not.
    pub error: Error,
    /// The region, still exposed.
    pub exposed: Exposed,
}

impl From<RegisterError> for Error {
    fn from(refused: RegisterError) -> Error {
        refused.error
    }
}

impl Group {
    /// Tells every member the handle of `exposed`, now or when it joins, ahead of any later push.
    ///
    /// Each member has ids of its own, for up to 65,536 buffers. The region must have been exposed
    /// on the group's reactor. This never blocks.
    pub fn register(&self, id: u64, exposed: Exposed) -> Result<Registered, RegisterError> {
        let members = self.shared();
        if let Err(error) = members.handle.check_process() {
            return Err(RegisterError {
                error: error.during("register at", self.address()),
                exposed,
            });
        }
        let mut state = members.lock();
        let (kind, cause) = if !members.handle.has_exposed(&exposed) {
            (ErrorKind::InvalidInput, "was exposed on another reactor")
        } else if state.closed {
            (ErrorKind::Closed, "comes after this member has left the group")
        } else if state.own.contains_key(&id) {
            (ErrorKind::InUse, "is registered already")
        } else if state.own.len() == MOST_BUFFERS {
            (ErrorKind::OutOfResources, "is one more than a member may have")
        } else {
            state.register(id, exposed.handle());
            return Ok(Registered { entry: Entry { members: members.clone(), id }, exposed });
        };
        let error = Error::new(kind, format_args!("buffer {id} {cause}"));
        Err(RegisterError { error: error.during("register at", self.address()), exposed })
    }

    /// The buffer that the member of `rank` has registered as `id`, as far as we have heard.
    pub fn buffer(&self, rank: u32, id: u64) -> Option<Buffer> {
        let mut state = self.shared().lock();
        let link = state.link(rank)?;
        link.buffers.get(&id).map(|handle| link.buffer(rank, id, *handle))
    }

    /// All the other members' buffers, by rank and then by id.
    pub fn buffers(&self) -> Vec<Buffer> {
        let mut all = Vec::new();
        for (rank, link) in self.shared().lock().links() {
            all.extend(link.buffers.iter().map(|(id, handle)| link.buffer(rank, *id, *handle)));
        }
        all
    }
}

impl Registered {
    /// What it is registered as.
    pub fn id(&self) -> u64 {
        self.entry.id
    }

    /// Withdraws the buffer from the group, and [revokes](Exposed::revoke) it.
    pub fn unregister(self) -> Pending<Region> {
        let region = self.exposed.revoke();
        drop(self.entry);
        region
    }
}

impl Deref for Registered {
    type Target = Exposed;

    fn deref(&self) -> &Exposed {
        &self.exposed
    }
}

impl fmt::Debug for Registered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registered({} as {:?})", self.id(), self.exposed)
    }
}
