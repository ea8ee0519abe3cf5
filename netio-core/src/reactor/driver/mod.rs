//! One link at work: its state machine joined to a channel, an outbox and a handler.

mod arrival;
mod assembly;
mod by_name;
mod landing;
mod lending;
mod naming;
mod placing;
mod pulling;
mod receive;
mod receive_window;
mod remote;
mod send;
mod slots;
mod stall;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use arrival::Arrival;
pub(super) use by_name::ByName;
use receive::Inbound;
use receive_window::ReceiveWindow;
use send::Blocked;
use stall::StallWatch;

use super::flush_load::FlushLoad;
use super::registry::Registry;
use super::rounds::{Ration, Rounds};
use crate::backend::{Backend, Channel, Origin, Port};
use crate::error::{Error, ErrorKind, Result, printable};
use crate::link::{Allowance, FramePacer, Link, Phase};
use crate::memory::{Body, Lease, Quota};
use crate::peer::Peer;
use crate::peer::counters::PeerCounters;
use crate::peer::event::Event;
use crate::peer::outbox::Frame;
use crate::peer::shared::FEW;
use crate::reactor::deliveries::{Deliveries, SharedHandler};
use crate::remote::Exchange;
use crate::support::log_limiter::LogLimiter;
use crate::sync::{Ordering, lock};
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::greeting::Offer;

/// What the core lends to a driver for one step.
pub(super) struct Io<'a> {
    pub now: Nanos,
    /// How many links the reactor has, open or not.
    pub links: usize,
    pub backend: &'a mut dyn Backend,
    pub rounds: &'a mut Rounds,
    pub deliveries: &'a mut Deliveries,
    pub head: &'a mut Vec<u8>,
    pub registry: &'a Registry,
    pub warnings: &'a mut LogLimiter,
    /// Counts the frames that the reactor has sent in this turn.
    pub frames_sent: &'a mut usize,
    pub flush_load: &'a mut FlushLoad,
}

pub(super) struct LinkDriver {
    pub link: Link<Arrival>,
    /// A clone needs no atomic operation, and lets the outbox's lock be held beside the driver.
    pub peer: Rc<Peer>,
    pub backend: usize,
    pub channel: Option<Channel>,
    /// For a link that dials a host name.
    pub by_name: Option<Box<ByName>>,
    /// For an accepted link: its listener, where it came in, and its reply address.
    pub listener: Option<Port>,
    pub return_path: Option<(Origin, Vec<u8>)>,
    /// The link's `Connected` event has been queued.
    pub was_open: bool,
    /// The endpoint is closing, so keep this link only until its Refuse frame has been sent.
    pub endpoint_closing: bool,
    /// Why an incoming handshake came to nothing, for the log.
    pub refusal: Option<Error>,
    /// The dialer has been refused before, so another refusal is neither counted nor logged.
    pub is_retry: bool,
    /// The reactor's total of its own pauses, when the link was last told of them.
    pub pauses_seen: Nanos,
    handler: Rc<SharedHandler>,
    counters: PeerCounters,
    inbound: Inbound,
    window: ReceiveWindow,
    /// On a backend that may be unfair.
    ration: Option<Ration>,
    stalls: StallWatch,
    /// A sender waits for a buffer of the pool.
    lacks_buffer: bool,

    /// The frames from number `released` on. Those before `confirmed` are counted as delivered.
    flight: VecDeque<Frame>,
    released: u64,
    confirmed: u64,
    /// Frames that the link has finished with but whose loans are out, and whether each was delivered.
    lent: Vec<(Frame, bool)>,
    /// Pending while a control frame is in the backend.
    control: Body,
    has_refused: bool,
    /// On a link that pulls, the longest frame that travels whole.
    longest_pushed: usize,
    /// The backend has refused a frame, and has not yet said that it is ready.
    pub busy: bool,
    /// What the backlog is waiting for, and since when.
    blocked: Option<(Blocked, Nanos)>,
    /// The frames sent since the last one that asked for a prompt acknowledgement.
    unprompted: usize,
    last_sent: Nanos,
    /// The flush timer has expired, and what it cut may not have left yet.
    flush_expired: bool,

    remote: Option<Box<Exchange>>,
    /// The numbers of the remote-memory frames that still hold memory.
    remote_frames: VecDeque<u64>,
}

impl LinkDriver {
    pub fn new(
        link: Link<Arrival>,
        peer: Peer,
        quota: Quota,
        handler: Rc<SharedHandler>,
        takes_messages: bool,
        (backend, channel): (usize, Option<Channel>),
    ) -> LinkDriver {
        LinkDriver {
            link,
            peer: Rc::new(peer.clone()),
            backend,
            channel,
            by_name: None,
            listener: None,
            return_path: None,
            was_open: false,
            endpoint_closing: false,
            refusal: None,
            handler,
            counters: PeerCounters::default(),
            inbound: Inbound::default(),
            window: ReceiveWindow::new(peer, quota, takes_messages),
            ration: None,
            stalls: StallWatch::default(),
            lacks_buffer: false,
            is_retry: false,
            pauses_seen: 0,
            flight: VecDeque::new(),
            released: 0,
            confirmed: 0,
            lent: Vec::new(),
            control: Body::new(),
            has_refused: false,
            longest_pushed: usize::MAX,
            busy: false,
            blocked: None,
            unprompted: 0,
            last_sent: 0,
            flush_expired: false,
            remote: None,
            remote_frames: VecDeque::new(),
        }
    }

    /// A handle for the application, or for another thread.
    pub fn handle(&self) -> Peer {
        Peer::clone(&self.peer)
    }

    fn emit(&self, deliveries: &mut Deliveries, event: Event) {
        deliveries.push_event(&self.handler, event);
    }

    /// Sets aside the buffers that the link is guaranteed.
    pub fn reserve(&mut self) -> Result<()> {
        self.window.reserve(Some(&self.link.terms).filter(|terms| terms.page_size > 0))?;
        self.peer.0.outbox.reserve()
    }

    /// The handshake is complete.
    pub fn open(&mut self, io: &mut Io<'_>) {
        let state = &self.peer.0;
        let limits = self.channel.map(|channel| io.backend.limits(channel)).unwrap_or_default();
        let name = self.link.handshake.theirs.extended().map_or(&[][..], |(_, name)| name);
        if let Some(Ok(reached)) = self.by_name.as_ref().map(|by_name| by_name.current()) {
            let _ = state.reached.set(reached.clone());
        }
        let _ = state.name.set(printable(name));
        let _ = state.introduction.set(self.link.handshake.theirs.introduction.clone());
        lock(&io.registry.peers).insert(self.peer.id(), self.handle());
        let is_one_of_few = state.reactor.links.fetch_add(1, Ordering::Relaxed) < FEW;
        state.outbox.open(self.link.terms, &state.config, &limits, is_one_of_few);
        self.flight.reserve(if is_one_of_few { 2 * state.config.window.min(64) } else { 0 });
        self.window.open(io.now, &self.link.terms, &state.config);
        self.ration = limits.unfair.then(Ration::default);
        if limits.slow_start && self.link.terms.sized_credit {
            self.link.outgoing.pacer = FramePacer::up_to(self.link.terms.longest_frame());
        }
        self.longest_pushed = limits.frame;
        self.link.keeps_silent_channel = limits.reports_breaks;
        self.counters.page_size = self.link.terms.page_size as u64;
        self.was_open = true;
        self.inbound.last_event =
            io.deliveries.push_event(&self.handler, Event::Connected(self.handle()));
    }

    pub fn is_rationed(&self) -> bool {
        self.ration.is_some()
    }

    /// As `settle_receipts`, with no more credit than the link's ration.
    fn settle(&mut self, io: &mut Io<'_>) -> Nanos {
        let (spent, unit) = (self.link.incoming.spent, self.link.terms.our_sizes.size(0));
        let allowed =
            self.ration.as_mut().map(|ration| io.rounds.allow(io.now, ration, spent, unit));
        self.window.ration = allowed.filter(|_| io.links > 1);
        let due = self.settle_receipts(io.now);
        if let Some(ration) = self.ration.as_mut().filter(|_| self.window.wants_more_than_ration) {
            io.rounds.hold_back(ration, self.peer.0.slot);
        }
        due
    }

    pub fn is_isolated(&self) -> bool {
        self.link.handshake.theirs.offer.has(Offer::ISOLATED)
    }

    pub fn disconnect(&mut self, backend: &mut dyn Backend) {
        self.move_to(backend, None);
    }

    /// The new channel is opened first, so that an endpoint that both use stays open.
    pub fn move_to(&mut self, backend: &mut dyn Backend, channel: Option<Channel>) {
        if let Some(old) =
            std::mem::replace(&mut self.channel, channel).filter(|old| Some(*old) != channel)
        {
            backend.disconnect(old);
            self.give_up_pulls();
        }
        if self.control.is_pending() {
            self.control = Body::new();
        }
        self.busy = false;
    }

    pub fn returns_by(&self, backend: usize, origin: Origin, reply: &[u8]) -> bool {
        let same = |way: &(Origin, Vec<u8>)| way.0 == origin && way.1 == reply;
        self.backend == backend
            && self.channel.is_some()
            && self.return_path.as_ref().is_some_and(same)
    }

    /// Sends from now on to where an `Attach` came from.
    pub fn move_return_path(
        &mut self,
        io: &mut Io<'_>,
        origin: Origin,
        reply: &[u8],
    ) -> Result<()> {
        // Without connections, a dialer that attaches again may not be hearing us on this channel.
        let suspect = self.was_open && origin.connection.is_none();
        if suspect || !self.returns_by(self.backend, origin, reply) {
            let (channel, _) = io.backend.accept(origin, reply, self.is_isolated())?;
            self.move_to(io.backend, Some(channel));
            self.return_path = Some((origin, reply.to_vec()));
        }
        Ok(())
    }

    pub fn handle_break(&mut self, io: &mut Io<'_>, error: Error) {
        log::debug!("the channel to {} broke: {error}", self.peer.address());
        self.disconnect(io.backend);
        self.link.handle_break(io.now, error);
    }

    fn redial(&mut self, io: &mut Io<'_>) {
        log::debug!("opening a new channel to {}", self.peer.address());
        let opened = match &self.return_path {
            None => self.dial(io),
            Some((origin, reply)) if origin.connection.is_none() => {
                io.backend.accept(*origin, reply, self.is_isolated()).map(|(channel, _)| channel)
            }
            Some(_) => Err(Error::new(ErrorKind::Io, "a frame was stuck in the transport")),
        };
        match opened {
            Ok(channel) => self.move_to(io.backend, Some(channel)),
            Err(error) => self.handle_break(io, error),
        }
    }

    /// Only sends, and leaves timeouts and the link's end to `service`. Returns when that is due.
    pub fn post(&mut self, io: &mut Io<'_>) -> Nanos {
        if self.link.phase != Phase::Open {
            return io.now;
        }
        let due = self.settle(io).min(self.transmit(io));
        if self.link.phase == Phase::Ended { io.now } else { due.min(self.link_deadline(io.now)) }
    }

    fn link_deadline(&self, now: Nanos) -> Nanos {
        self.link.deadline(now, !self.busy && !self.control.is_pending())
    }

    /// Does all that is due. Returns when to call again, or `None` when the link can be forgotten.
    pub fn service(&mut self, io: &mut Io<'_>) -> Option<Nanos> {
        let mut due = NEVER;
        if self.link.phase == Phase::Open {
            self.deliver(io);
            due = self.settle(io);
        }
        self.answer_announcement(io);
        due = due.min(self.start_pulls(io));
        self.link.handle_timeout(io.now);
        self.watch_for_stall(io);
        // If turns are far apart, each new channel would be given up before it had been tried.
        if self.link.owes_attach() {
            self.send_control(io, false);
        }
        if self.link.poll_redial(io.now) {
            self.redial(io);
        }
        due = due.min(self.leave_silent_address(io));
        if self.counters.resumes != self.link.resumes {
            self.counters.resumes = self.link.resumes;
            self.emit(io.deliveries, Event::Resumed(self.handle()));
        }
        due = due.min(self.transmit(io));
        if self.link.phase != Phase::Ended {
            return Some(due.min(self.link_deadline(io.now)));
        }
        // Only giving up the channel stops a direct read or write.
        if self.remote.is_some() && io.backend.is_direct() {
            self.link.stop_lingering(io.now);
        }
        self.remote.iter_mut().for_each(|remote| remote.withdraw(io.backend));
        let must_refuse = self.was_open && !self.has_refused && self.link.owes_refuse();
        let over = (self.endpoint_closing && !must_refuse) || self.link.is_over(io.now);
        if over {
            self.disconnect(io.backend);
        }
        self.release_exposed(io);
        self.finish(io.deliveries, io.registry);
        match (over, self.flight.is_empty() && self.lent.is_empty()) {
            (true, true) => None,
            (true, false) => Some(io.now + 10 * MILLISECOND),
            _ => Some(self.link.deadline(io.now, false)),
        }
    }

    /// For a link that has ended: returns what keys it can, and reports the end once.
    pub fn finish(&mut self, deliveries: &mut Deliveries, registry: &Registry) {
        let (peer, outcome) = (self.handle(), self.link.poll_outcome());
        let outcome = outcome.map(|outcome| outcome.map_err(|error| self.explain_loss(error)));
        let outbox = &peer.0.outbox;
        if let Some(outcome) = &outcome {
            self.stop_receiving();
            self.end_remote(outcome);
        }
        // One hold of the lock, so that a sender that finds the link closed also finds why.
        let mut state = outbox.lock();
        outbox.shut(&mut state);
        let now = peer.0.reactor.clock.now();
        while let Some(frame) = self.next_from_outbox(&mut state, now, Allowance::UNLIMITED) {
            self.add_to_flight(frame);
        }
        self.release(&mut state, deliveries);
        if self.flight.is_empty() {
            state.retire();
        }
        let Some(outcome) = outcome else { return };
        state.counters = self.counters;
        lock(&registry.peers).remove(&peer.id());
        let totals = self.counters.totals();
        let outcome = outcome.map_err(|error| match (self.was_open, peer.0.dialed) {
            (true, _) => {
                let (cause, unconfirmed, accepted) =
                    (error.cause(), totals.unconfirmed, totals.accepted);
                let counts = if accepted > 0 {
                    format!(", with {unconfirmed} of {accepted} messages unconfirmed")
                } else {
                    String::new()
                };
                let counted = Error::new(error.kind(), format_args!("{cause}{counts}"));
                let counted = error.remedy().into_iter().fold(counted, Error::with_remedy);
                counted.during("keep the link with", peer.address())
            }
            (_, true) => error.during("reach", peer.address()),
            _ => error.during("admit", peer.address()),
        });
        if self.was_open {
            peer.0.reactor.links.fetch_sub(1, Ordering::Relaxed);
            let ended = if outcome.is_ok() { &registry.peers_closed } else { &registry.peers_lost };
            ended.fetch_add(1, Ordering::Relaxed);
        }
        outbox.finish(&mut state, totals, outcome.clone());
        drop(state);
        peer.wake_tasks_soon();
        match outcome {
            outcome if !self.was_open && !peer.0.dialed => self.refusal = outcome.err(),
            Ok(()) => self.emit(deliveries, Event::Closed(peer.clone(), totals)),
            Err(error) => self.emit(deliveries, Event::Lost(peer.clone(), totals, error)),
        }
    }

    pub fn holds(&self, lease: &Arc<Lease>) -> bool {
        let lent = self.lent.iter().map(|(frame, _)| frame);
        self.flight.iter().chain(lent).any(|frame| frame.body.holds(lease))
            || self.peer.0.outbox.lock().holds(lease)
    }
}
