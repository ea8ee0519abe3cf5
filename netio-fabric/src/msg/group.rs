//! Connections that share a completion queue and their receives.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Body, Completion, Origin, Refusal, Transfer};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Endpoint, EventQueue, Info, SharedReceive};
use crate::operations::{Destination, Operations, ReceiveTarget};
use crate::random::random;

pub(super) struct Group {
    /// These and `shared` come first, so that they close before their operations' memory is freed.
    endpoints: BTreeMap<Token, (Endpoint, Origin)>,
    shared: Rc<SharedReceive>,
    operations: Operations,
    /// The connections that have closed since the queue was last drained.
    closed: Vec<(Token, Origin)>,
    /// It is in its domain's list of groups to visit.
    pub active: bool,
}

/// A shared receive does not say which connection filled it. So each end picks a random token for
/// the connection, and the other end sends it as the CQ data of every frame.
pub(super) type Token = u32;

#[inline]
fn origin(endpoints: &BTreeMap<Token, (Endpoint, Origin)>, data: Option<u64>) -> Option<Origin> {
    Some(endpoints.get(&(data? as Token))?.1)
}

impl Group {
    pub fn open(operations: Operations) -> Result<Group> {
        let size = operations.registry.info().receive().size;
        let shared = SharedReceive::open(&operations.registry.domain, size, &operations.queue)?;
        let (endpoints, closed) = Default::default();
        let mut group = Group { endpoints, shared, operations, closed, active: false };
        // SAFETY: every endpoint on `shared` reports to this queue, and all are dropped first.
        unsafe { group.operations.start(ReceiveTarget::Shared(&group.shared)) }?;
        Ok(group)
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    pub fn operations_mut(&mut self) -> &mut Operations {
        &mut self.operations
    }

    pub fn len(&self) -> usize {
        self.endpoints.len()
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
    pub fn add(
        &mut self,
        token: Token,
        info: &mut Info,
        events: &Rc<EventQueue>,
        origin: Origin,
    ) -> ofi::Result<&Endpoint> {
        let endpoint = Endpoint::connected(info, &self.operations.queue, events, &self.shared)?;
        Ok(&self.endpoints.entry(token).or_insert((endpoint, origin)).0)
    }

    /// Returns the id of the endpoint. Call `finish_closing` before the next poll or visit.
    pub fn close(&mut self, token: Token, connected: bool) -> Option<usize> {
        let (endpoint, origin) = self.endpoints.remove(&token)?;
        let id = endpoint.id();
        if connected {
            let _ = endpoint.shutdown();
        }
        if endpoint.close() {
            self.closed.push((token, origin));
        }
        Some(id)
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

    /// Reports the last frames of the connections that have closed, and drops their sends.
    pub fn finish_closing(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        self.operations.drain(now, completions, |data| {
            let closed = self.closed.iter().find(|closed| data == Some(closed.0.into()));
            closed.map(|closed| closed.1).or_else(|| origin(&self.endpoints, data))
        });
        for channel in self.closed.drain(..).filter_map(|(_, origin)| origin.connection) {
            // SAFETY: its endpoint is closed, and the queue has just been drained.
            unsafe { self.operations.abandon(channel) };
            completions.push(Completion::Ready(channel));
        }
    }

    /// Serves a group that is the only one of its domain.
    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        self.operations.share_among(self.endpoints.len().max(1));
        let target = ReceiveTarget::Shared(&self.shared);
        // SAFETY: as in `open`.
        unsafe {
            self.operations.poll(target, now, completions, |data| origin(&self.endpoints, data))
        }
    }

    /// Serves a group that is one of several.
    pub fn visit(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let target = (ReceiveTarget::Shared(&self.shared), self.endpoints.len());
        // SAFETY: as in `open`.
        unsafe {
            self.operations.visit(target, now, completions, |data| origin(&self.endpoints, data))
        }
    }

    pub fn tick(&mut self, now: Instant) {
        self.operations.tick(ReceiveTarget::Shared(&self.shared), now, self.endpoints.len());
    }
}
