//! One RDM endpoint, with its queue and its address vector.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::fi_addr_t;
use netio_core::Result;
use netio_core::backend::{
    Body, Channel, Completion, Exposure, Memory, Origin, Port, Pull, Refusal, Transfer,
};

use crate::diagnosis;
use crate::direct_access::Grants;
use crate::ofi::{self, AddressVector, Endpoint, Info};
use crate::operations::{Destination, Operations, ReceiveTarget};
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::sockaddr;
use crate::wait::Sleep;

pub(super) struct RdmEndpoint {
    // First, so that it is closed before the memory of its operations is freed.
    endpoint: Endpoint,
    vector: Rc<AddressVector>,
    operations: Operations,
    /// Each address in the vector, with its index and the number of channels that use it.
    peers: HashMap<Vec<u8>, (fi_addr_t, usize)>,
    pub name: Vec<u8>,
}

/// A channel's entry in one endpoint's address vector.
pub(super) struct PeerEntry {
    pub name: Vec<u8>,
    index: fi_addr_t,
    vector: std::rc::Weak<AddressVector>,
}

impl RdmEndpoint {
    /// Opens an endpoint at the source address of `info`.
    pub fn open(
        registry: Rc<MemoryRegistry>,
        info: &Info,
        resources: &Resources,
    ) -> Result<RdmEndpoint> {
        let operations = Operations::for_endpoint(registry, resources)?;
        let domain = &operations.registry.domain;
        let vector = AddressVector::open(domain)?;
        let has_port = sockaddr::decode(info.source_name()).is_some_and(|at| at.port() != 0);
        let endpoint = Endpoint::connectionless(domain, info, &operations.queue, &vector).map_err(
            |error| {
                match error.code {
                    // rxm looks the address up again, and verbs finds no card if it cannot bind the
                    // port.
                    libc::ENODATA if has_port => {
                        ofi::Error { code: libc::EADDRINUSE, ..error }.into()
                    }
                    // rxm pins buffers of its own.
                    libc::ENOMEM if info.needs_registration() => {
                        diagnosis::pin_error("the provider's buffers", error)
                    }
                    _ => error.into(),
                }
            },
        )?;
        let name = endpoint.name()?;
        let mut opened = RdmEndpoint { endpoint, vector, operations, peers: HashMap::new(), name };
        // SAFETY: this is the queue's only endpoint, and it is dropped first.
        unsafe { opened.operations.start(ReceiveTarget::Endpoint(&opened.endpoint)) }?;
        Ok(opened)
    }

    /// Closes the endpoint, and returns its grants for another to take over. If it fails to close,
    /// the grants are leaked with it.
    pub fn close(mut self) -> Grants {
        let closed = self.endpoint.close();
        if closed { std::mem::take(&mut self.operations.grants) } else { Grants::default() }
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    pub fn operations_mut(&mut self) -> &mut Operations {
        &mut self.operations
    }

    pub fn register(&self, memory: &Memory) -> Result<()> {
        self.operations.registry.try_register(memory, Some(&self.endpoint)).map(drop)
    }

    /// As `register`, for memory that the card is to write.
    pub fn pin(&self, memory: &Memory) -> Result<()> {
        self.operations.registry.descriptor(memory, Some(&self.endpoint)).map(drop)
    }

    pub fn peers(&self) -> usize {
        self.peers.len()
    }

    pub fn knows(&self, name: &[u8]) -> bool {
        self.peers.contains_key(name)
    }

    pub fn insert(&mut self, name: &[u8]) -> Result<PeerEntry> {
        let (index, users) = match self.peers.get(name) {
            Some(&known) => known,
            None => (self.vector.insert(name)?, 0),
        };
        self.peers.insert(name.into(), (index, users + 1));
        Ok(PeerEntry { name: name.into(), index, vector: Rc::downgrade(&self.vector) })
    }

    #[inline]
    fn owns(&self, entry: &PeerEntry) -> bool {
        entry.vector.as_ptr() == Rc::as_ptr(&self.vector)
    }

    /// Call once the channel has no send pending.
    pub fn remove(&mut self, entry: PeerEntry) {
        let owned = self.owns(&entry);
        let Some((_, users)) = self.peers.get_mut(&entry.name).filter(|_| owned) else { return };
        *users -= 1;
        if *users == 0 {
            self.peers.remove(&entry.name);
            // SAFETY: the index is this vector's, and its last channel has nothing pending.
            if let Err(error) = unsafe { self.vector.remove(entry.index) } {
                log::debug!("{error}");
            }
        }
    }

    /// Where the channel's operations go, unless none may be posted.
    #[inline]
    fn peer_of(&self, entry: &PeerEntry) -> Result<fi_addr_t, Refusal> {
        assert!(self.owns(entry));
        if self.is_halted() { Err(Refusal::Busy) } else { Ok(entry.index) }
    }

    #[inline]
    pub fn send(
        &mut self,
        channel: Channel,
        entry: &PeerEntry,
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        let to = Destination {
            channel,
            endpoint: &self.endpoint,
            peer: self.peer_of(entry)?,
            data: None,
        };
        // SAFETY: as in `open`, and an entry stays in its vector until `remove` consumes it.
        unsafe { self.operations.send(to, head, body) }
    }

    pub fn transfer(
        &mut self,
        channel: Channel,
        entry: &PeerEntry,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let to = Destination {
            channel,
            endpoint: &self.endpoint,
            peer: self.peer_of(entry)?,
            data: None,
        };
        // SAFETY: as in `send`.
        unsafe { self.operations.transfer(to, transfer) }
    }

    pub fn expose(
        &mut self,
        frame: (Channel, u64),
        body: (&Body, usize),
    ) -> Result<Exposure, Refusal> {
        self.operations.expose(&self.endpoint, frame, body)
    }

    /// The next poll posts it.
    pub fn queue_pull(&mut self, channel: Channel, entry: &PeerEntry, pull: Pull) {
        assert!(self.owns(entry));
        self.operations.queue_pull(channel, entry.index, pull);
    }

    /// As `Domain::is_halted`. A poll can bring that about, and so can asking whether to sleep.
    #[inline]
    pub fn is_halted(&self) -> bool {
        self.operations.registry.domain.is_halted()
    }

    #[inline]
    pub fn poll(
        &mut self,
        port: Option<Port>,
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        if self.is_halted() {
            return false;
        }
        let origin = |_| Some(Origin::new(port, None));
        let target = ReceiveTarget::Endpoint(&self.endpoint);
        // SAFETY: as in `send`. A channel's pulls are forgotten before its entry is removed.
        unsafe {
            self.operations.post_reads(|peer| Some((&self.endpoint, peer)), completions);
            self.operations.poll(target, now, completions, origin)
        }
    }

    pub fn sleep(&self) -> Sleep {
        let sleep = self.operations.sleep();
        if self.is_halted() { Sleep::Forbidden } else { sleep }
    }

    pub fn tick(&mut self, now: Instant) {
        self.operations.tick(ReceiveTarget::Endpoint(&self.endpoint), now, self.peers.len());
    }
}
