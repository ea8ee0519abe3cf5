//! An exposed region, shared by all that may touch it. The last to let go returns it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use super::handle::RegionHandle;
use super::pending::{Pending, Promise, StandIn};
use super::wire::Secret;
use crate::backend::direct::Access;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Memory, Region};
use crate::peer::Peer;
use crate::peer::shared::Shared;
use crate::sync::{AtomicBool, Mutex, Ordering, lock};

/// Says that all of a [notifying write](Peer::write_and_notify) is in the region.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Notice {
    /// Who wrote.
    pub peer: Peer,
    /// Where in the region the write starts.
    pub offset: usize,
    /// Its length in bytes.
    pub len: usize,
    /// What the writer sent with it.
    pub value: u64,
}

pub(super) type Callback = Box<dyn FnMut(Notice) + Send>;

/// A reactor's regions that have not been revoked.
#[derive(Default)]
pub(crate) struct Exposures(Mutex<HashMap<Secret, Weak<Exposure>>>);

impl Exposures {
    pub(super) fn find(&self, key: &Secret) -> Option<Arc<Exposure>> {
        lock(&self.0).get(key)?.upgrade()
    }
}

pub(crate) struct Exposure {
    pub(super) handle: RegionHandle,
    /// The block that the region lies in, and where.
    pub(super) place: (Memory, usize),
    pub(super) reactor: Arc<Shared>,
    exposures: Arc<Exposures>,
    revoked: AtomicBool,
    /// Frames may be sent straight from the region, since nobody changes it.
    lends: AtomicBool,
    /// The lock keeps the owner's copies and the reactor's apart.
    region: Mutex<Option<Region>>,
    /// By the number of their grant.
    holders: Mutex<BTreeMap<u64, Peer>>,
    on_notice: Mutex<Option<Callback>>,
    claimant: Mutex<Option<Promise<Region>>>,
}

impl Exposure {
    pub(crate) fn open(
        reactor: &Arc<Shared>,
        exposures: &Arc<Exposures>,
        mut region: Region,
        access: Access,
        on_notice: Option<Callback>,
    ) -> Result<Arc<Exposure>> {
        reactor.check_process()?;
        if access.may_write() { region.require_writable() } else { region.require_settled() }?;
        let mut key = Secret::default();
        getrandom::fill(&mut key).map_err(|cause| {
            Error::new(ErrorKind::Io, format_args!("no random numbers: {cause}"))
        })?;
        let exposure = Arc::new(Exposure {
            handle: RegionHandle { key, len: region.len() as u64, access },
            place: region.place(),
            reactor: reactor.clone(),
            exposures: exposures.clone(),
            revoked: AtomicBool::new(false),
            lends: AtomicBool::new(!access.may_write()),
            region: Mutex::new(Some(region)),
            holders: Mutex::default(),
            on_notice: Mutex::new(on_notice),
            claimant: Mutex::default(),
        });
        lock(&exposures.0).insert(key, Arc::downgrade(&exposure));
        Ok(exposure)
    }

    pub(super) fn with_region<T>(&self, work: impl FnOnce(&mut Region) -> T) -> T {
        work(lock(&self.region).as_mut().expect("the region leaves only in the destructor"))
    }

    /// Read this inside `with_region`, so that no frame borrows the region behind a writer's back.
    pub(super) fn lends(&self) -> bool {
        self.lends.load(Ordering::Acquire)
    }

    pub(super) fn stop_lending(&self) {
        self.lends.store(false, Ordering::Release);
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::Acquire)
    }

    /// False if the region has been revoked. Otherwise its revocation will recall the grant.
    pub(super) fn add_holder(&self, grant: u64, peer: &Peer) -> bool {
        let mut holders = lock(&self.holders);
        let admitted = !self.is_revoked();
        holders.extend(admitted.then(|| (grant, peer.clone())));
        admitted
    }

    pub(super) fn remove_holder(&self, grant: u64) {
        lock(&self.holders).remove(&grant);
    }

    pub(super) fn revoke(&self) {
        self.revoked.store(true, Ordering::Release);
        lock(&self.exposures.0).remove(&self.handle.key);
        let holders = std::mem::take(&mut *lock(&self.holders));
        for (grant, peer) in holders {
            peer.recall(self.handle.key, grant);
        }
    }

    /// Asks for the region, once everybody has let go of it.
    pub(super) fn claim(&self) -> Pending<Region> {
        let (promise, pending) = Pending::new(&self.reactor);
        if !self.reactor.is_inherited() {
            *lock(&self.claimant) = Some(promise);
        } else if let Some(empty) = Region::stand_in() {
            promise.keep(empty);
        }
        pending
    }

    /// Runs user code, so the core must not be borrowed.
    pub fn give_notice(&self, notice: Notice) {
        if let Some(callback) = &mut *lock(&self.on_notice) {
            callback(notice);
        }
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        // What the callback owns may call into the library as it is dropped.
        if let Some(callback) = lock(&self.on_notice).take() {
            self.reactor.defer(|| drop(callback));
        }
        if let Some((promise, region)) = lock(&self.claimant).take().zip(lock(&self.region).take())
        {
            promise.keep(region);
        }
    }
}
