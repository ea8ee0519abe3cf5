//! Connections that share a completion queue and their receives.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Body, Completion, Origin, Refusal, Transfer};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{self, Endpoint, EventQueue, Info, SharedReceive};
use crate::operations::{Destination, Operations, ReceiveTarget};
use crate::random::random;

/// How long a card is given to report what became of a connection's receives, once that is shut
/// down. mlx5 deletes the unread completions of a connection that is closed, and the shared receives
/// behind them would never be posted again.
const CARD_SETTLES: Duration = Duration::from_millis(5);

pub(super) struct Group {
    /// These and `shared` come first, so that they close before their operations' memory is freed.
    endpoints: BTreeMap<Token, (Endpoint, Origin)>,
    /// The connections that are ending, oldest first.
    ending: VecDeque<Ending>,
    shared: Rc<SharedReceive>,
    operations: Operations,
    /// It is in its domain's list of groups to visit.
    pub active: bool,
}

struct Ending {
    token: Token,
    origin: Origin,
    /// On a card: the endpoint, which is only shut down, and when to close it.
    open: Option<(Endpoint, Instant)>,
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
        let (endpoints, ending) = Default::default();
        let mut group = Group { endpoints, ending, shared, operations, active: false };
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

    /// Returns the id of the endpoint. Call `finish_closing` before each poll or visit, until that
    /// returns true.
    pub fn close(&mut self, token: Token, connected: bool) -> Option<usize> {
        let (endpoint, origin) = self.endpoints.remove(&token)?;
        let id = endpoint.id();
        if connected {
            let _ = endpoint.shutdown();
        }
        if connected && self.operations.traits().rdma {
            let open = Some((endpoint, Instant::now() + CARD_SETTLES));
            self.ending.push_back(Ending { token, origin, open });
        } else if endpoint.close() {
            self.ending.push_back(Ending { token, origin, open: None });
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

    fn drain(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        self.operations.drain(now, completions, |data| {
            let ending = self.ending.iter().find(|ending| data == Some(ending.token.into()));
            ending.map(|ending| ending.origin).or_else(|| origin(&self.endpoints, data))
        });
    }

    /// Reports the last frames of the connections that are ending. Closes those that have settled,
    /// or all `at_once`, and drops their sends. True if none is left.
    pub fn finish_closing(
        &mut self,
        now: Instant,
        at_once: bool,
        completions: &mut Vec<Completion>,
    ) -> bool {
        self.drain(now, completions);
        let mut any_closed = false;
        self.ending.retain_mut(|ending| {
            let settled = ending.open.take_if(|(_, due)| at_once || now >= *due);
            any_closed |= settled.is_some();
            settled.is_none_or(|(endpoint, _)| endpoint.close())
        });
        if any_closed {
            self.drain(now, completions);
        }
        self.ending.retain(|ending| {
            if let (None, Some(channel)) = (&ending.open, ending.origin.connection) {
                // SAFETY: its endpoint is closed, and the queue has been drained since.
                unsafe { self.operations.abandon(channel) };
                completions.push(Completion::Ready(channel));
            }
            ending.open.is_some()
        });
        self.ending.is_empty()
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
