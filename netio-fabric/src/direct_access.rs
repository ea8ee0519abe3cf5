//! The memory that peers may reach through one queue's endpoints.
//!
//! Closing a registration turns new operations away, but the tcp providers finish one that has
//! begun. So unless the peer has confirmed that it has nothing in flight, the memory is kept until
//! the endpoint has closed. Closing disturbs other peers, so it waits until the owner wants the
//! memory back.

use std::collections::HashMap;
use std::rc::Rc;

use libfabric_sys::{FI_MR_VIRT_ADDR, FI_REMOTE_READ, FI_REMOTE_WRITE};
use netio_core::backend::{Channel, Grant, Window as DirectAccess};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Registration};
use crate::random::random;
use crate::registry::MemoryRegistry;

/// The direct access that peers have been granted. Drop it only after the endpoints have closed.
#[derive(Default)]
pub(crate) struct Grants {
    /// By `DirectAccess::id`.
    open: HashMap<u64, (Registration, Rc<DirectAccess>, Channel)>,
    /// Withdrawn, though the peer may still have an operation in flight.
    withdrawn: Vec<(Rc<DirectAccess>, Channel)>,
}

pub(crate) fn no_direct_access() -> Error {
    Error::new(ErrorKind::Unavailable, "the channel has no direct access to memory")
}

fn register(
    registry: &MemoryRegistry,
    access: &Rc<DirectAccess>,
    key: u64,
) -> ofi::Result<Registration> {
    let allowed = access.access();
    let rights = if allowed.may_read() { FI_REMOTE_READ } else { 0 }
        | if allowed.may_write() { FI_REMOTE_WRITE } else { 0 };
    // SAFETY: the `DirectAccess` keeps its memory mapped, and allows these rights.
    unsafe {
        Registration::new(
            &registry.domain,
            access.as_ptr(),
            access.size(),
            rights,
            key,
            access.clone(),
        )
    }
}

impl Grants {
    pub fn grant(
        &mut self,
        registry: &MemoryRegistry,
        channel: Channel,
        access: DirectAccess,
    ) -> Result<Grant> {
        let domain = registry.info().domain();
        let key = random() >> (64 - 8 * domain.mr_key_size.clamp(1, 8));
        let access = Rc::new(access);
        let registration = register(registry, &access, key)?;
        let is_virtual = domain.mr_mode & FI_MR_VIRT_ADDR != 0;
        let address = if is_virtual { access.as_ptr().addr() as u64 } else { 0 };
        let grant = Grant::new(address, registration.key());
        self.open.insert(access.id(), (registration, access, channel));
        Ok(grant)
    }

    /// Takes over the grants of an endpoint that this one replaces, so that their keys stay good.
    /// The peers of those that cannot be kept are told to ask again.
    ///
    /// # Safety
    /// The endpoint of `earlier` is closed.
    pub unsafe fn take_over(&mut self, registry: &MemoryRegistry, earlier: Grants) {
        for (id, mut grant) in earlier.open {
            if !grant.0.belongs_to(&registry.domain) {
                match register(registry, &grant.1, grant.0.key()) {
                    Ok(registration) if registration.key() == grant.0.key() => {
                        grant.0 = registration
                    }
                    _ => continue,
                }
            }
            self.open.insert(id, grant);
        }
    }

    /// As `Backend::withdraw`. `one_endpoint` says that all channels close together. Then one
    /// withdrawn entry for each region is enough, however many peers come and die.
    pub fn withdraw(&mut self, id: u64, quiet: bool, one_endpoint: bool) {
        let Some((registration, access, channel)) = self.open.remove(&id) else { return };
        drop(registration);
        let covers = |(kept, theirs): &(Rc<DirectAccess>, Channel)| {
            kept.as_ptr() == access.as_ptr() && (one_endpoint || *theirs == channel)
        };
        if !quiet && !self.withdrawn.iter().any(covers) {
            self.withdrawn.push((access, channel));
        }
    }

    /// True if an owner may yet ask for memory that only closing an endpoint frees.
    pub fn has_withdrawn(&self) -> bool {
        !self.withdrawn.is_empty()
    }

    /// The channels whose endpoints must close before an owner gets its memory back.
    pub fn channels_to_close(&self) -> impl Iterator<Item = Channel> {
        self.withdrawn.iter().filter(|(access, _)| access.is_revoked()).map(|(_, channel)| *channel)
    }

    /// Drops all that was granted to a channel.
    ///
    /// # Safety
    /// The channel's endpoint is closed.
    pub unsafe fn abandon(&mut self, channel: Channel) {
        self.open.retain(|_, (_, _, theirs)| *theirs != channel);
        self.withdrawn.retain(|(_, theirs)| *theirs != channel);
    }
}
