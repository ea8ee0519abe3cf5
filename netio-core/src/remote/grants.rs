//! The direct access that an owner has given to one peer.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::context::LinkContext;
use super::exposure::Exposure;
use super::wire::{Code, Record, Secret, Verb, flag};
use crate::backend::Backend;
use crate::backend::direct::{Access, DirectAccess, GrantedRegion};
use crate::memory::Memory;
use crate::peer::Peer;
use crate::time::{NEVER, Nanos, nanos};

#[derive(Default)]
pub(super) struct Grants {
    given: HashMap<Secret, Given>,
    /// The grants that have been recalled, with when our patience ends, earliest first.
    recalled: VecDeque<(Nanos, Secret, u64)>,
}

/// It is the backend's `DirectAccess` that keeps the region from returning.
struct Given {
    id: u64,
    region: Weak<Exposure>,
    /// False if the peer was told to use frames.
    direct: bool,
    recalled: bool,
}

impl Drop for Given {
    fn drop(&mut self) {
        self.region.upgrade().into_iter().for_each(|region| region.remove_holder(self.id));
    }
}

/// What the backend holds for one grant. Dropping it asks the peer to give the grant back.
struct Granted {
    exposure: Arc<Exposure>,
    peer: Peer,
    id: u64,
}

impl GrantedRegion for Granted {
    fn place(&self) -> (&Memory, Range<usize>) {
        let (memory, start) = &self.exposure.place;
        (memory, *start..start + self.exposure.handle.len as usize)
    }

    fn access(&self) -> Access {
        self.exposure.handle.access
    }

    fn is_revoked(&self) -> bool {
        self.exposure.is_revoked()
    }
}

impl Drop for Granted {
    fn drop(&mut self) {
        self.peer.recall(self.exposure.handle.key, self.id);
    }
}

impl Grants {
    /// The answer to the `Open` request with this `request` id.
    pub fn open(
        &mut self,
        link: &mut LinkContext<'_>,
        region: Arc<Exposure>,
        request: u32,
    ) -> Result<Record, Code> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, handle) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), region.handle);
        // A correct peer has released its earlier grant.
        self.release(link.backend, &handle.key, false);
        if !region.add_holder(id, link.peer) {
            return Err(Code::NO_REGION);
        }
        let mut record = Record::new(Verb::Grant, request, handle.key);
        (record.code, record.len) = (handle.access as u8, handle.len.into());
        if let Some(channel) = link.channel.filter(|_| !handle.is_empty()) {
            let granted = Granted { exposure: region.clone(), peer: link.peer.clone(), id };
            match link.backend.grant(channel, DirectAccess::new(id, Box::new(granted))) {
                Ok(grant) => {
                    record.flags = flag::DIRECT;
                    (record.offset, record.value) = (grant.address.into(), grant.key.into());
                }
                Err(error) => {
                    log::info!("{} gets a region in frames: {error}", link.peer.address())
                }
            }
        }
        let direct = record.has(flag::DIRECT);
        self.given.insert(
            handle.key,
            Given { id, region: Arc::downgrade(&region), direct, recalled: false },
        );
        Ok(record)
    }

    pub fn region(&self, key: &Secret) -> Option<Arc<Exposure>> {
        self.given.get(key)?.region.upgrade()
    }

    /// True if the peer must be told.
    pub fn recall(&mut self, link: &LinkContext<'_>, key: Secret, id: u64) -> bool {
        // Direct access that the backend refused asks for a recall too, which a grant of frames ignores.
        let is_due = |given: &&mut Given| {
            let revoked = given.region.upgrade().is_none_or(|region| region.is_revoked());
            given.id == id && !given.recalled && (given.direct || revoked)
        };
        let Some(given) = self.given.get_mut(&key).filter(is_due) else { return false };
        given.recalled = true;
        let limit = link.now + nanos(link.peer.0.config.peer_timeout);
        self.recalled.push_back((limit, key, id));
        true
    }

    pub fn release(&mut self, backend: &mut dyn Backend, key: &Secret, quiet: bool) {
        if let Some(given) = self.given.remove(key).filter(|given| given.direct) {
            backend.withdraw(given.id, quiet);
        }
    }

    /// Takes back by force what was not released in time. Returns when to call again.
    pub fn expire(&mut self, backend: &mut dyn Backend, now: Nanos) -> Nanos {
        while let Some(&(limit, key, id)) = self.recalled.front() {
            if self.given.get(&key).is_some_and(|given| given.id == id) {
                if now < limit {
                    return limit;
                }
                self.release(backend, &key, false);
            }
            self.recalled.pop_front();
        }
        NEVER
    }

    pub fn withdraw_all(&mut self, backend: &mut dyn Backend) {
        for (_, given) in self.given.drain().filter(|(_, given)| given.direct) {
            backend.withdraw(given.id, false);
        }
    }
}
