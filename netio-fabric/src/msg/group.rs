//! Connections that share a completion queue, and on most providers their receives.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::FI_ADDR_UNSPEC;
use netio_core::backend::{Body, Channel, Completion, Exposure, Origin, Refusal, Transfer};
use netio_core::{Error, ErrorKind, Result};

use crate::ofi::{Endpoint, EventQueue, Info, SharedReceive};
use crate::operations::{Destination, Operations, OwnReceives, RECEIVES, ReceiveTarget, SENDS};
use crate::random::random;
use crate::wait::Sleep;

pub(super) struct Group {
    /// These and `receives` come first, so that they close before their operations' memory is freed.
    endpoints: BTreeMap<Token, (Endpoint, Origin)>,
    /// The connections that are ending, oldest first.
    ending: VecDeque<Ending>,
    receives: Receives,
    operations: Operations,
    /// It is in its domain's list of groups to visit.
    pub active: bool,
}

enum Receives {
    Shared(Rc<SharedReceive>),
    Own(Box<OwnReceives>),
}

struct Ending {
    token: Token,
    origin: Origin,
    /// On a card: the endpoint, which is only shut down until its last frames have been read. mlx5
    /// deletes the unread completions of a connection that is closed.
    open: Option<Endpoint>,
}

/// A shared receive does not say which connection filled it. So each end picks a random token for
/// the connection, and the other end sends it as the CQ data of every frame.
pub(super) type Token = u32;

/// What the other end has said as it connected.
#[derive(Clone, Copy, Default)]
pub(super) struct Remote {
    pub token: Token,
    /// It has receives of its own, tells us of each, and waits to be told of ours.
    pub counts_receives: bool,
}

#[inline]
fn origin(endpoints: &BTreeMap<Token, (Endpoint, Origin)>, data: Option<u64>) -> Option<Origin> {
    Some(endpoints.get(&(data? as Token))?.1)
}

impl Group {
    pub fn open(operations: Operations) -> Result<Group> {
        let size = operations.registry.info().receive().size;
        let shared = SharedReceive::open(&operations.registry.domain, size, &operations.queue)?;
        let mut group = Group::new(operations, Receives::Shared(shared));
        if let Receives::Shared(shared) = &group.receives {
            // SAFETY: every endpoint on `shared` reports to this queue, and all are dropped first.
            unsafe { group.operations.start(ReceiveTarget::Shared(shared)) }?;
        }
        Ok(group)
    }

    /// A group whose connections have their own receives. It is the only one of its domain.
    pub fn with_own_receives((operations, receives): (Operations, OwnReceives)) -> Group {
        Group::new(operations, Receives::Own(Box::new(receives)))
    }

    fn new(operations: Operations, receives: Receives) -> Group {
        let (endpoints, ending) = Default::default();
        Group { endpoints, ending, receives, operations, active: false }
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
            let is_ending = self.ending.iter().any(|ending| ending.token == token);
            if !self.endpoints.contains_key(&token) && !is_ending {
                return token;
            }
        }
    }

    /// Fails if the completion queue has no room for another connection.
    pub fn check_room(&self) -> Result<()> {
        let Receives::Own(own) = &self.receives else { return Ok(()) };
        own.check_room(self.endpoints.len() + self.ending.len())
    }

    /// Opens an endpoint whose frames come from `origin`.
    pub fn add(
        &mut self,
        token: Token,
        info: &mut Info,
        events: &Rc<EventQueue>,
        origin: Origin,
    ) -> Result<usize> {
        let shared = match &self.receives {
            Receives::Shared(shared) => Some(shared),
            Receives::Own(_) => {
                info.set_queue_sizes(SENDS, RECEIVES);
                None
            }
        };
        let endpoint = Endpoint::connected(info, &self.operations.queue, events, shared)?;
        Ok(self.endpoints.entry(token).or_insert((endpoint, origin)).0.id())
    }

    pub fn endpoint(&self, token: Token) -> &Endpoint {
        &self.endpoints[&token].0
    }

    /// Posts a connection's own receives, if it has any. That must happen before its peer sends.
    pub fn start_receiving(
        &mut self,
        token: Token,
        channel: Channel,
        remote: Remote,
    ) -> Result<()> {
        let Receives::Own(own) = &mut self.receives else { return Ok(()) };
        let (endpoint, origin) = &self.endpoints[&token];
        let released = (!remote.counts_receives).then_some(remote.token);
        // SAFETY: every endpoint reports to this queue, and all are dropped first.
        unsafe { own.start((token, endpoint), (*origin, channel), released) }
    }

    /// # Safety
    /// The endpoint has reported that it is connected.
    pub unsafe fn handle_connected(&mut self, token: Token) {
        if let Receives::Own(own) = &mut self.receives {
            // SAFETY: the caller's promise.
            unsafe { own.handle_connected(token) };
        }
    }

    /// Returns the id of the endpoint. Call `finish_closing` before the next poll or visit.
    pub fn close(&mut self, token: Token, connected: bool) -> Option<usize> {
        let (endpoint, origin) = self.endpoints.remove(&token)?;
        let id = endpoint.id();
        if connected {
            let _ = endpoint.shutdown();
        }
        if let Receives::Own(own) = &mut self.receives {
            own.stop(token);
            self.ending.push_back(Ending { token, origin, open: Some(endpoint) });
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
        unsafe {
            match &mut self.receives {
                Receives::Shared(_) => self.operations.send(to, head, body),
                Receives::Own(own) => own.send(&mut self.operations, (local_token, to), head, body),
            }
        }
    }

    /// True if a poll will report the channel as `Ready` as soon as a refused send can go.
    #[inline]
    pub fn will_call(&self, token: Token, channel: Channel) -> bool {
        self.operations.is_in_line(channel)
            || matches!(&self.receives, Receives::Own(own) if own.is_waiting(token))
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

    pub fn expose(
        &mut self,
        token: Token,
        frame: (Channel, u64),
        body: (&Body, usize),
    ) -> Result<Exposure, Refusal> {
        self.operations.expose(&self.endpoints[&token].0, frame, body)
    }

    #[inline]
    fn post_reads(&mut self, completions: &mut Vec<Completion>) {
        let way_to = |token| Some((&self.endpoints.get(&(token as Token))?.0, FI_ADDR_UNSPEC));
        // SAFETY: as in `open`. Only an open connection is given pulls, and its token is not used
        // again until those have been forgotten.
        unsafe { self.operations.post_reads(way_to, completions) }
    }

    fn drain(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        if let Receives::Own(own) = &mut self.receives {
            return own.drain(&mut self.operations, now, completions);
        }
        self.operations.drain(now, completions, |data| {
            let ending = self.ending.iter().find(|ending| data == Some(ending.token.into()));
            ending.map(|ending| ending.origin).or_else(|| origin(&self.endpoints, data))
        });
    }

    /// Reports the last frames of the connections that are ending, and drops their sends.
    pub fn finish_closing(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        self.drain(now, completions);
        if self.ending.iter().any(|ending| ending.open.is_some()) {
            self.ending.retain_mut(|ending| ending.open.take().is_none_or(Endpoint::close));
            self.drain(now, completions);
        }
        for Ending { token, origin, .. } in self.ending.drain(..) {
            if let Receives::Own(own) = &mut self.receives {
                own.remove(token);
            }
            if let Some(channel) = origin.connection {
                // SAFETY: its endpoint is closed, and the queue has been drained since.
                unsafe { self.operations.abandon(channel) };
                completions.push(Completion::Ready(channel));
            }
        }
    }

    /// Serves a group that is the only one of its domain.
    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        self.post_reads(completions);
        let target = match &mut self.receives {
            Receives::Shared(shared) => ReceiveTarget::Shared(shared),
            Receives::Own(own) => {
                let endpoint_of = |token| Some(&self.endpoints.get(&token)?.0);
                // SAFETY: as in `start_receiving`.
                return unsafe { own.poll(&mut self.operations, now, completions, endpoint_of) };
            }
        };
        self.operations.share_among(self.endpoints.len().max(1));
        // SAFETY: as in `open`.
        unsafe {
            self.operations.poll(target, now, completions, |data| origin(&self.endpoints, data))
        }
    }

    /// Serves a group that is one of several.
    pub fn visit(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        if matches!(self.receives, Receives::Shared(_)) {
            self.post_reads(completions);
        }
        let Receives::Shared(shared) = &self.receives else { return self.poll(now, completions) };
        let target = (ReceiveTarget::Shared(shared), self.endpoints.len());
        // SAFETY: as in `open`.
        unsafe {
            self.operations.visit(target, now, completions, |data| origin(&self.endpoints, data))
        }
    }

    pub fn tick(&mut self, now: Instant) {
        let Receives::Shared(shared) = &self.receives else {
            return self.operations.registry.sweep();
        };
        self.operations.tick(ReceiveTarget::Shared(shared), now, self.endpoints.len());
    }

    /// For a group that is the only one of its domain.
    pub fn sleep(&self) -> Sleep {
        match &self.receives {
            Receives::Shared(_) => self.operations.sleep(),
            Receives::Own(own) => self.operations.sleep().max(own.sleep()),
        }
    }
}
