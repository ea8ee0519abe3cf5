//! One domain's connections, with the queues and the receives that they share.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Body, Channel, Completion, Memory, Origin, Refusal, Transfer};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Endpoint, EventQueue, Info, SharedReceive};
use crate::operations::{Destination, Operations, ReceiveTarget};
use crate::random::random;
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::wait::{Sleep, Watch};

pub(super) struct MsgDomain {
    /// These and `shared` come first, so that they close before their operations' memory is freed.
    endpoints: BTreeMap<Token, (Endpoint, Origin)>,
    shared: Rc<SharedReceive>,
    _watch: Watch,
    pub events: Rc<EventQueue>,
    operations: Operations,
    /// The connections that have closed since the queue was last drained.
    closed: Vec<(Token, Origin)>,
}

/// A shared receive does not say which connection filled it. So each end picks a random token for
/// the connection, and the other end sends it as the CQ data of every frame.
pub(super) type Token = u32;

impl MsgDomain {
    pub fn open(info: &Info, resources: &Resources) -> Result<MsgDomain> {
        let registry = MemoryRegistry::open(info)?;
        if info.domain().cq_data_size < size_of::<Token>() || registry.registers_by_endpoint() {
            let cause = "this provider's MSG endpoints cannot share their receives";
            return Err(Error::new(ErrorKind::Unavailable, cause).with_remedy("leave out +msg"));
        }
        let events = EventQueue::open(registry.domain.fabric())?;
        let _watch = resources.waiter.watch(events.descriptor())?;
        let operations = Operations::for_shared_receives(registry, resources)?;
        let shared = SharedReceive::open(
            &operations.registry.domain,
            info.receive().size,
            &operations.queue,
        )?;
        let mut domain = MsgDomain {
            endpoints: BTreeMap::new(),
            shared,
            _watch,
            events,
            operations,
            closed: Vec::new(),
        };
        // SAFETY: every endpoint on `shared` reports to this queue, and all are dropped first.
        unsafe { domain.operations.start(ReceiveTarget::Shared(&domain.shared)) }?;
        Ok(domain)
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    pub fn operations_mut(&mut self) -> &mut Operations {
        &mut self.operations
    }

    pub fn register(&self, memory: &Memory) -> Result<()> {
        self.operations.registry.try_register(memory, None).map(drop)
    }

    pub fn new_token(&self) -> Token {
        loop {
            let token = random() as Token;
            if !self.endpoints.contains_key(&token) {
                return token;
            }
        }
    }

    /// Opens an endpoint whose frames come from `origin`.
    pub fn add(&mut self, token: Token, info: &mut Info, origin: Origin) -> ofi::Result<&Endpoint> {
        let endpoint =
            Endpoint::connected(info, &self.operations.queue, &self.events, &self.shared)?;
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
        (local_token, remote_token): (Token, Token),
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        let Some((endpoint, Origin { connection: Some(channel), .. })) =
            self.endpoints.get(&local_token)
        else {
            return Err(Refusal::Broken(Error::new(ErrorKind::Closed, "the channel is closed")));
        };
        let to = Destination {
            channel: *channel,
            endpoint,
            peer: FI_ADDR_UNSPEC,
            data: Some(remote_token.into()),
        };
        // SAFETY: as in `open`, and the caller's promise.
        unsafe { self.operations.send(to, head, body) }
    }

    /// # Safety
    /// As for `send`.
    pub unsafe fn transfer(
        &mut self,
        local_token: Token,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let Some((endpoint, Origin { connection: Some(channel), .. })) =
            self.endpoints.get(&local_token)
        else {
            return Err(Refusal::Busy);
        };
        let to = Destination { channel: *channel, endpoint, peer: FI_ADDR_UNSPEC, data: None };
        // SAFETY: as in `send`.
        unsafe { self.operations.transfer(to, transfer) }
    }

    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let origin = |data: Option<u64>| Some(self.endpoints.get(&(data? as Token))?.1);
        if !self.closed.is_empty() {
            let origin_even_if_closed = |data: Option<u64>| {
                let closed = self.closed.iter().find(|closed| data == Some(closed.0.into()));
                closed.map(|closed| closed.1).or_else(|| origin(data))
            };
            self.operations.drain(now, completions, origin_even_if_closed);
            for channel in self.closed.drain(..).filter_map(|(_, origin)| origin.connection) {
                // SAFETY: its endpoint is closed, and the queue has just been drained.
                unsafe { self.operations.abandon(channel) };
                completions.push(Completion::Ready(channel));
            }
        }
        self.operations.share_among(self.endpoints.len().max(1));
        // SAFETY: as in `open`.
        unsafe {
            self.operations.poll(ReceiveTarget::Shared(&self.shared), now, completions, origin)
        }
    }

    pub fn tick(&mut self, now: Instant) {
        self.operations.tick(ReceiveTarget::Shared(&self.shared), now, self.endpoints.len());
    }

    pub fn sleep(&self) -> Sleep {
        match self.closed.is_empty() && self.events.try_wait() {
            true => self.operations.sleep(),
            false => Sleep::Forbidden,
        }
    }
}
