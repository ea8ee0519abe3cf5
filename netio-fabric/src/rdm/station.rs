//! One RDM endpoint, with its queue and its address vector.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::fi_addr_t;
use netio_core::Result;
use netio_core::backend::{Body, Channel, Completion, Memory, Origin, Port, Refusal, Transfer};

use crate::card::Card;
use crate::diagnosis;
use crate::ofi::{self, AddressVector, Endpoint, Info};
use crate::traffic::{Destination, Inlet, Supplies, Traffic};
use crate::windows::Windows;

pub(super) struct Station {
    // First, so that it is closed before the memory of its operations is let go.
    endpoint: Endpoint,
    vector: Rc<AddressVector>,
    traffic: Traffic,
    /// Each address in the vector, with its index and the number of channels that use it.
    peers: HashMap<Vec<u8>, (fi_addr_t, usize)>,
    pub name: Vec<u8>,
}

/// A channel's entry in one station's address vector.
pub(super) struct Entry {
    pub name: Vec<u8>,
    index: fi_addr_t,
    vector: std::rc::Weak<AddressVector>,
}

impl Station {
    /// Opens an endpoint at the source address of `info`.
    pub fn open(card: Rc<Card>, info: &Info, supplies: &Supplies) -> Result<Station> {
        let traffic = Traffic::new(card, supplies, false)?;
        let domain = &traffic.card.domain;
        let vector = AddressVector::open(domain)?;
        let has_port = crate::names::decode(info.source_name()).is_some_and(|at| at.port() != 0);
        let endpoint =
            Endpoint::connectionless(domain, info, &traffic.queue, &vector).map_err(|error| {
                match error.code {
                    // rxm looks the address up again, and verbs finds no card if it cannot bind the port.
                    libc::ENODATA if has_port => {
                        ofi::Error { code: libc::EADDRINUSE, ..error }.into()
                    }
                    // rxm pins buffers of its own.
                    libc::ENOMEM if info.needs_registration() => {
                        diagnosis::unpinned("the provider's buffers", error)
                    }
                    _ => error.into(),
                }
            })?;
        let name = endpoint.name()?;
        let mut station = Station { endpoint, vector, traffic, peers: HashMap::new(), name };
        // SAFETY: this is the queue's only endpoint, and it is dropped first.
        unsafe { station.traffic.start(Inlet::Endpoint(&station.endpoint)) }?;
        Ok(station)
    }

    /// Returns the windows that no endpoint reaches any more.
    pub fn close(mut self) -> Windows {
        let closed = self.endpoint.close();
        if closed { std::mem::take(&mut self.traffic.windows) } else { Windows::default() }
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub fn traffic_mut(&mut self) -> &mut Traffic {
        &mut self.traffic
    }

    pub fn register(&self, memory: &Memory) -> Result<()> {
        self.traffic.card.admits(memory, Some(&self.endpoint)).map(drop)
    }

    pub fn peers(&self) -> usize {
        self.peers.len()
    }

    pub fn knows(&self, name: &[u8]) -> bool {
        self.peers.contains_key(name)
    }

    pub fn insert(&mut self, name: &[u8]) -> Result<Entry> {
        let (index, users) = match self.peers.get(name) {
            Some(&known) => known,
            None => (self.vector.insert(name)?, 0),
        };
        self.peers.insert(name.into(), (index, users + 1));
        Ok(Entry { name: name.into(), index, vector: Rc::downgrade(&self.vector) })
    }

    #[inline]
    fn owns(&self, entry: &Entry) -> bool {
        entry.vector.as_ptr() == Rc::as_ptr(&self.vector)
    }

    /// Call once the channel has no send pending.
    pub fn remove(&mut self, entry: Entry) {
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

    #[inline]
    pub fn send(
        &mut self,
        channel: Channel,
        entry: &Entry,
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        assert!(self.owns(entry));
        let to = Destination { channel, endpoint: &self.endpoint, peer: entry.index, data: None };
        // SAFETY: as in `open`, and an entry stays in its vector until `remove` consumes it.
        unsafe { self.traffic.send(to, head, body) }
    }

    pub fn transfer(
        &mut self,
        channel: Channel,
        entry: &Entry,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        assert!(self.owns(entry));
        let to = Destination { channel, endpoint: &self.endpoint, peer: entry.index, data: None };
        // SAFETY: as in `send`.
        unsafe { self.traffic.transfer(to, transfer) }
    }

    #[inline]
    pub fn poll(
        &mut self,
        port: Option<Port>,
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        let origin = |_| Some(Origin::new(port, None));
        // SAFETY: as in `open`.
        unsafe { self.traffic.poll(Inlet::Endpoint(&self.endpoint), now, completions, origin) }
    }

    pub fn tick(&mut self, now: Instant) {
        self.traffic.tick(Inlet::Endpoint(&self.endpoint), now, self.peers.len());
    }
}
