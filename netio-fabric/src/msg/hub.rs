//! One domain's connections, with the queues and the receives that they share.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Body, Channel, Completion, Memory, Origin, Refusal, Transfer};
use netio_core::{Error, ErrorKind, Result};

use crate::card::Card;
use crate::names;
use crate::ofi::{self, Endpoint, EventQueue, Info, SharedReceive};
use crate::traffic::{Destination, Inlet, Supplies, Traffic};
use crate::wait::{Sleep, Watch};

pub(super) struct Hub {
    /// By token. These and `shared` are closed before the memory of their operations is let go.
    endpoints: BTreeMap<Token, (Endpoint, Origin)>,
    shared: Rc<SharedReceive>,
    _watch: Watch,
    pub events: Rc<EventQueue>,
    traffic: Traffic,
    /// The connections that have closed since the queue was last drained.
    closed: Vec<(Token, Origin)>,
}

/// A shared receive does not say which connection filled it. So each end picks a random token for
/// the connection, and the other end sends it as the CQ data of every frame.
pub(super) type Token = u32;

impl Hub {
    pub fn open(info: &Info, supplies: &Supplies) -> Result<Hub> {
        let card = Card::open(info)?;
        if info.domain().cq_data_size < size_of::<Token>() || card.registers_by_endpoint() {
            let cause = "this provider's MSG endpoints cannot share their receives";
            return Err(Error::new(ErrorKind::Unavailable, cause).with_remedy("leave out +msg"));
        }
        let events = EventQueue::open(card.domain.fabric())?;
        let _watch = supplies.waiter.watch(events.descriptor())?;
        let mut traffic = Traffic::new(card, supplies, true)?;
        traffic.share_among(1);
        let shared =
            SharedReceive::open(&traffic.card.domain, info.receive().size, &traffic.queue)?;
        let mut hub =
            Hub { endpoints: BTreeMap::new(), shared, _watch, events, traffic, closed: Vec::new() };
        // SAFETY: every endpoint on `shared` reports to this queue, and all are dropped first.
        unsafe { hub.traffic.start(Inlet::Shared(&hub.shared)) }?;
        Ok(hub)
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub fn traffic_mut(&mut self) -> &mut Traffic {
        &mut self.traffic
    }

    pub fn register(&self, memory: &Memory) -> Result<()> {
        self.traffic.card.admits(memory, None).map(drop)
    }

    pub fn new_token(&self) -> Token {
        loop {
            let token = names::random() as Token;
            if !self.endpoints.contains_key(&token) {
                return token;
            }
        }
    }

    /// Opens an endpoint whose frames come from `origin`.
    pub fn add(&mut self, token: Token, info: &mut Info, origin: Origin) -> ofi::Result<&Endpoint> {
        let endpoint = Endpoint::connected(info, &self.traffic.queue, &self.events, &self.shared)?;
        self.traffic.share_among(self.endpoints.len() + 1);
        Ok(&self.endpoints.entry(token).or_insert((endpoint, origin)).0)
    }

    /// The channel of the endpoint that an event is about.
    pub fn channel(&self, id: usize) -> Option<Channel> {
        self.endpoints.values().find(|(endpoint, _)| endpoint.id() == id)?.1.connection
    }

    pub fn close(&mut self, token: Token, connected: bool) {
        if let Some((endpoint, origin)) = self.endpoints.remove(&token) {
            if connected {
                let _ = endpoint.shutdown();
            }
            if endpoint.close() {
                self.closed.push((token, origin));
            }
        }
    }

    /// # Safety
    /// The endpoint has reported that it is connected.
    #[inline]
    pub unsafe fn send(
        &mut self,
        (ours, theirs): (Token, Token),
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        let Some((endpoint, Origin { connection: Some(channel), .. })) = self.endpoints.get(&ours)
        else {
            return Err(Refusal::Broken(Error::new(ErrorKind::Closed, "the channel is closed")));
        };
        let to = Destination {
            channel: *channel,
            endpoint,
            peer: FI_ADDR_UNSPEC,
            data: Some(theirs.into()),
        };
        // SAFETY: as in `open`, and the caller's promise.
        unsafe { self.traffic.send(to, head, body) }
    }

    /// # Safety
    /// As for `send`.
    pub unsafe fn transfer(&mut self, ours: Token, transfer: Transfer) -> Result<(), Refusal> {
        let Some((endpoint, Origin { connection: Some(channel), .. })) = self.endpoints.get(&ours)
        else {
            return Err(Refusal::Busy);
        };
        let to = Destination { channel: *channel, endpoint, peer: FI_ADDR_UNSPEC, data: None };
        // SAFETY: as in `send`.
        unsafe { self.traffic.transfer(to, transfer) }
    }

    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let origin = |data: Option<u64>| Some(self.endpoints.get(&(data? as Token))?.1);
        if !self.closed.is_empty() {
            let last_words = |data: Option<u64>| {
                let closed = self.closed.iter().find(|closed| data == Some(closed.0.into()));
                closed.map(|closed| closed.1).or_else(|| origin(data))
            };
            self.traffic.drain(now, completions, last_words);
            for channel in self.closed.drain(..).filter_map(|(_, origin)| origin.connection) {
                // SAFETY: its endpoint is closed, and the queue has just been drained.
                unsafe { self.traffic.abandon(channel) };
                completions.push(Completion::Ready(channel));
            }
        }
        // SAFETY: as in `open`.
        unsafe { self.traffic.poll(Inlet::Shared(&self.shared), now, completions, origin) }
    }

    pub fn tick(&mut self, now: Instant) {
        self.traffic.share_among(self.endpoints.len().max(1));
        self.traffic.tick(Inlet::Shared(&self.shared), now, self.endpoints.len());
    }

    pub fn sleep(&self) -> Sleep {
        match self.closed.is_empty() && self.events.try_wait() {
            true => self.traffic.sleep(),
            false => Sleep::Forbidden,
        }
    }
}
