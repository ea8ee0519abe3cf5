//! All that a reactor owns. No user code runs while this is borrowed.

mod admit;
mod control;
mod deadlines;
mod listeners;
mod route;
mod table;
mod transports;

use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use admit::Admission;
pub(crate) use control::Control;
pub(crate) use listeners::ListenerId;
use listeners::Listening;
use table::Table;
pub(super) use transports::Transports;

use super::flush_load::FlushLoad;
use super::watches::Watches;
use crate::address::Address;
use crate::address::lookup::Hosts;
use crate::backend::{Channel, Completion, MAX_HEAD};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::link::Link;
use crate::memory::{FRAME_OVERHEAD, Lease, Memory, Slots};
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::peer::receipts::Receipts;
use crate::peer::shared::{FEW, Shared};
use crate::reactor::deliveries::{Deliveries, Delivery, SharedHandler};
use crate::reactor::driver::{Arrival, ByName, Io, LinkDriver};
use crate::support::log_limiter::LogLimiter;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos, nanos};
use crate::wire::greeting::{Greeting, Offer, Service};
use crate::wire::limits::MAX_INTRODUCTION;

/// The polls between two turns of a reactor that spins. Its clock stands still meanwhile.
const SPINS: usize = 8;
/// A turn that sends on many links polls its backends again after so many frames. Otherwise the
/// answers would wait unread until their peers seemed silent, and send queues would seem full.
const FRAMES_PER_POLL: usize = 16;

/// What a pattern can choose about its links.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub service: Service,
    /// What the other end reads with `Peer::introduction`, up to `MAX_INTRODUCTION` bytes.
    pub introduction: Vec<u8>,
    /// Asks the listener to keep this link from holding up its others.
    pub isolated: bool,
    /// Nothing can arrive, so no buffers are set aside for that.
    pub only_sends: bool,
    /// Settings for these links in place of the reactor's. Their pages are no larger.
    pub config: Option<Arc<Config>>,
    /// The user's memory, to receive into.
    pub slots: Option<Slots>,
}

pub(crate) struct Core {
    pub control: Arc<Control>,
    shared: Arc<Shared>,
    pub(super) transports: Transports,
    pub(super) watches: Watches,
    pub(super) deliveries: Deliveries,
    table: Table,
    listeners: Vec<Listening>,
    admission: Admission,
    hosts: Hosts,
    /// The handler of links that only refuse, and so have no events.
    nobody: Rc<SharedHandler>,
    /// No more endpoints may open.
    closing: bool,
    now: Nanos,
    /// For how long in all the reactor has not run although it had work to do.
    paused: Nanos,
    /// When something other than a heartbeat last happened.
    pub(super) last_traffic: Nanos,
    /// Seeds the links' random waits.
    random: fastrand::Rng,
    warnings: LogLimiter,
    /// The numbered frames that have been sent since all the backends were last polled.
    frames_sent: usize,
    flush_load: FlushLoad,

    // Scratch space, kept so that a turn allocates nothing.
    head: Vec<u8>,
    completions: Vec<Completion>,
    slots: Vec<usize>,
}

impl Core {
    pub(super) fn new(control: Arc<Control>, transports: Transports, watches: Watches) -> Core {
        Core {
            now: control.clock.now(),
            paused: 0,
            flush_load: FlushLoad::default(),
            last_traffic: 0,
            random: if control.clock.is_simulated() {
                fastrand::Rng::with_seed(0)
            } else {
                fastrand::Rng::new()
            },
            warnings: LogLimiter::new(Duration::from_secs(1)),
            frames_sent: 0,
            shared: control.shared.clone(),
            control,
            transports,
            watches,
            deliveries: Deliveries::new(),
            table: Table::new(),
            listeners: Vec::new(),
            admission: Admission::new(),
            hosts: Hosts::default(),
            nobody: SharedHandler::new(Box::new(|_: Event| {})),
            closing: false,
            head: Vec::with_capacity(MAX_HEAD),
            completions: Vec::with_capacity(256),
            slots: Vec::with_capacity(64),
        }
    }

    fn open_backend(&mut self, address: &Address) -> Result<usize> {
        if self.closing {
            return Err(Shared::stopped());
        }
        self.transports.open(address.scheme(), &self.shared)
    }

    /// Reads the clock, and notes if the thread has been stopped or kept busy for a while.
    fn read_clock(&mut self) {
        let expected =
            if self.table.has_touched() { self.now } else { self.table.earliest().max(self.now) };
        self.now = self.shared.clock.now();
        let late = self.now.saturating_sub(expected);
        if late > MILLISECOND {
            self.paused += late.saturating_sub(nanos(self.shared.config.peer_timeout) / 20);
        }
    }

    fn config_for(&self, options: &Options) -> Arc<Config> {
        options.config.as_ref().unwrap_or(&self.shared.config).clone()
    }

    /// The time of the latest step.
    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    /// Starts a link to a listener. If `make_user` fails, the link is not started.
    pub fn connect<T>(
        &mut self,
        address: &Address,
        options: &Options,
        handler: Box<dyn Handler>,
        make_user: impl FnOnce(&Peer) -> Result<T>,
    ) -> Result<T> {
        let handler = SharedHandler::new(handler);
        let backend = self.open_backend(address)?;
        let now = self.shared.clock.now();
        let by_name = address.host().map(|name| ByName::new(self.hosts.get(name), address, now));
        // A name that must be looked up first starts like a peer that is not up yet.
        let unknown = by_name.as_ref().and_then(|by_name| by_name.current().err());
        let channel =
            unknown.is_none().then(|| self.transports.get(backend).connect(address)).transpose()?;
        // Loading a provider may have taken a while.
        self.read_clock();
        let reserved = self.greeting(options, backend, channel).and_then(|ours| {
            let link = Link::dial(self.now, ours, &self.config_for(options), self.random.u64(..));
            let mut driver =
                self.new_driver(link, address.clone(), options, handler, (backend, channel))?;
            driver.by_name = by_name.map(Box::new);
            unknown.into_iter().for_each(|error| driver.link.handle_break(self.now, error));
            driver.reserve()?;
            Ok((make_user(&driver.peer)?, driver))
        });
        let (user, driver) = reserved.inspect_err(|_| {
            channel.into_iter().for_each(|channel| self.transports.get(backend).disconnect(channel))
        })?;
        self.table.insert(driver, true);
        Ok(user)
    }

    fn greeting(
        &mut self,
        options: &Options,
        backend: usize,
        channel: Option<Channel>,
    ) -> Result<Greeting> {
        assert!(options.introduction.len() <= MAX_INTRODUCTION);
        let no_randomness =
            |cause| Error::new(ErrorKind::Io, format_args!("no random numbers: {cause}"));
        let frame = channel
            .map_or(usize::MAX, |channel| self.transports.get(backend).limits(channel).frame);
        let mut offer = Offer::default();
        getrandom::fill(&mut offer.nonce).map_err(no_randomness)?;
        offer.id.set(getrandom::u64().map_err(no_randomness)?.max(1));
        offer.service.set(options.service.0);
        offer.flags.set(if options.isolated { Offer::ISOLATED } else { 0 });
        offer.flags |= if options.only_sends { Offer::ONLY_SENDS } else { 0 };
        let config = self.config_for(options);
        offer.page_size.set(config.page_size.min(frame.saturating_sub(FRAME_OVERHEAD)) as u32);
        let mut greeting =
            Greeting { offer, introduction: options.introduction.clone(), ..Greeting::default() };
        greeting.extend(self.shared.pool.buffer_size(), &config.name);
        Ok(greeting)
    }

    /// A driver for the table's next slot, with no pages reserved yet.
    fn new_driver(
        &self,
        link: Link<Arrival>,
        address: Address,
        options: &Options,
        handler: Rc<SharedHandler>,
        way: (usize, Option<Channel>),
    ) -> Result<LinkDriver> {
        let (slot, config) = (self.table.next_slot(), self.config_for(options));
        let peer = Peer::new(&self.shared, slot, address, link.handshake.dials, config)?;
        let receipts = Receipts::new(peer, self.shared.pool.reserve(0)?);
        let mut driver = LinkDriver::new(link, receipts, handler, !options.only_sends, way);
        driver.pauses_seen = self.paused;
        options.slots.iter().for_each(|slots| driver.receive_into(slots));
        Ok(driver)
    }

    /// Runs `work` on the driver in `slot`, if there is one.
    #[inline(always)]
    fn with<T>(
        &mut self,
        slot: usize,
        work: impl FnOnce(&mut LinkDriver, &mut Io<'_>) -> T,
    ) -> Option<T> {
        let links = self.table.len();
        let driver = self.table.get(slot)?;
        let before = driver.channel;
        if driver.pauses_seen != self.paused {
            driver.link.handle_pause(
                self.now,
                self.paused - mem::replace(&mut driver.pauses_seen, self.paused),
            );
        }
        let (backend, rounds) = self.transports.with_rounds(driver.backend);
        if driver.is_rationed() {
            driver.link.unread_for = rounds.backlog_age(self.now);
        }
        let result = work(
            driver,
            &mut Io {
                now: self.now,
                links,
                backend,
                rounds,
                deliveries: &mut self.deliveries,
                head: &mut self.head,
                registry: &self.control.registry,
                warnings: &mut self.warnings,
                frames_sent: &mut self.frames_sent,
                flush_load: &mut self.flush_load,
            },
        );
        self.table.rebind(slot, before);
        Some(result)
    }

    fn service(&mut self, slot: usize) {
        match self.with(slot, LinkDriver::service) {
            Some(Some(due)) => self.table.set_due(slot, due),
            Some(None) => self.forget(slot),
            None => {}
        }
    }

    fn forget(&mut self, slot: usize) {
        let driver = self.table.remove(slot);
        self.admission.leave(&driver, &self.control);
        if let Some(port) = driver.listener {
            self.leave_listener(ListenerId(driver.backend, port));
        }
    }

    /// The first half of a turn: takes in commands, completions and expired timers.
    /// True if anything came from outside.
    pub(super) fn gather(&mut self) -> bool {
        self.read_clock();
        let mut worked = false;
        if self.shared.doorbell.answer() {
            (self.last_traffic, worked) = (self.now, self.read_queues());
        }
        worked |= self.collect_all();
        self.table.touch_due(self.now);
        self.watches.expire(self.now, &mut self.deliveries);
        worked
    }

    /// Polls every backend, once for each batch of frames that has been sent. True if one had work.
    fn collect_all(&mut self) -> bool {
        let (polls, mut worked) = (mem::take(&mut self.frames_sent) / FRAMES_PER_POLL, false);
        for backend in 0..self.transports.len() {
            // Only a poll that finds nothing ends a round, however seldom the reactor turns.
            let (_, rounds) = self.transports.with_rounds(backend);
            let least = if rounds.awaits_empty_poll(self.now) { 4 } else { 1 };
            worked |= (0..polls.max(least)).take_while(|_| self.collect(backend)).count() > 0;
        }
        worked
    }

    /// Polls only the backends, a few times, which finds a frame sooner than whole turns would.
    /// True if one had work.
    pub(super) fn spin(&mut self) -> bool {
        for _ in 0..SPINS {
            if self.shared.doorbell.is_rung() {
                break;
            }
            if (0..self.transports.len()).any(|backend| self.collect(backend)) {
                return true;
            }
        }
        false
    }

    /// The next call into user code.
    #[inline(always)]
    pub(super) fn next_delivery(&mut self) -> Option<Delivery> {
        self.last_traffic = self.now;
        self.deliveries.next_slot().into_iter().for_each(|slot| self.table.touch(slot));
        self.deliveries.pop()
    }

    /// Takes in what other threads have queued. True if there was anything but a signal.
    fn read_queues(&mut self) -> bool {
        let (control, mut worked) = (self.control.clone(), false);
        for slot in control.woken_links() {
            self.table.touch(slot);
            worked = true;
        }
        for command in control.commands.drain() {
            command(self);
            worked = true;
        }
        for call in control.calls.drain() {
            self.deliveries.push(Delivery::Call(call));
            worked = true;
        }
        if control.signalled.swap(false, Ordering::AcqRel) {
            self.watches.collect_signals(&mut self.deliveries);
        }
        worked
    }

    fn collect(&mut self, backend: usize) -> bool {
        let mut completions = mem::take(&mut self.completions);
        let (transport, rounds) = self.transports.with_rounds(backend);
        let worked = transport.poll(&mut completions) || !completions.is_empty();
        let had_frames = completions.iter().any(|it| matches!(it, Completion::Received(..)));
        rounds.handle_poll(self.now, had_frames, |slot| self.table.touch(slot));
        if worked {
            if completions.is_empty() || !completions.iter().all(route::may_be_heartbeat) {
                self.last_traffic = self.now;
            }
            completions.drain(..).for_each(|completion| self.route(backend, completion));
        }
        self.completions = completions;
        worked
    }

    /// The second half of a turn: lets every link that was touched do what is due.
    pub(super) fn service_touched(&mut self) {
        if !self.table.has_touched() {
            return;
        }
        self.read_clock();
        let mut slots = mem::take(&mut self.slots);
        self.table.take_touched(&mut slots);
        let is_crowded = self.shared.links.load(Ordering::Relaxed) > FEW;
        for slot in slots.drain(..) {
            if is_crowded && self.frames_sent >= FRAMES_PER_POLL {
                self.collect_all();
            }
            self.table.untouch(slot);
            let before = is_crowded.then(|| (self.shared.clock.now(), self.flush_load.flushes));
            self.service(slot);
            if let Some((began, _)) = before.filter(|before| before.1 < self.flush_load.flushes) {
                self.flush_load.add_time(self.shared.clock.now() - began);
            }
        }
        let spacing = self.flush_load.spacing(self.now, self.table.len());
        if self.shared.flush_spacing.load(Ordering::Relaxed) != spacing {
            self.shared.flush_spacing.store(spacing, Ordering::Relaxed);
        }
        self.slots = slots;
    }

    /// Sends the frames of a link that is about to be serviced, as one whose handler replies is. That
    /// service does all the rest. False for any other link.
    #[inline]
    pub(super) fn send_ahead(&mut self, slot: usize) -> bool {
        self.table.get(slot).is_some_and(|driver| driver.touched)
            && self.with(slot, LinkDriver::send_ahead).is_some()
    }

    /// Sends a link's frames in the middle of a turn, or between turns.
    pub(super) fn post(&mut self, slot: usize, collect: bool) {
        let Some(backend) = self.table.get(slot).map(|driver| driver.backend) else {
            return;
        };
        self.read_clock();
        if collect {
            self.collect(backend);
        }
        // Only a turn reads what the peer has sent, so only a turn may find that it is silent.
        if let Some(due) = self.with(slot, LinkDriver::post) {
            self.table.set_due(slot, due);
        }
    }

    /// When the next turn is due if nothing arrives. Zero if there is work now.
    pub(super) fn next_due(&self) -> Nanos {
        if self.is_settled() { self.table.earliest().min(self.watches.earliest()) } else { 0 }
    }

    /// True if no call waits to be run, and no link to be serviced.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        !self.table.has_touched() && self.deliveries.is_empty()
    }

    /// Registers memory with every backend that is open.
    pub fn register(&mut self, memory: &Memory) -> Result<()> {
        (0..self.transports.len())
            .try_for_each(|backend| self.transports.get(backend).register(memory))
    }

    /// The peers that keep `lease` lent.
    pub fn holders(&self, lease: &Arc<Lease>) -> Vec<Peer> {
        self.table
            .iter()
            .filter(|driver| driver.holds(lease))
            .map(|driver| driver.peer.clone())
            .collect()
    }

    /// Starts to close every endpoint.
    pub(super) fn close_all(&mut self, deadline: Nanos) {
        self.closing = true;
        self.close_links(deadline, |_| true);
        for id in self.listeners.iter().map(|listening| listening.id).collect::<Vec<_>>() {
            self.close_listener(id, deadline);
        }
    }

    fn close_links(&mut self, deadline: Nanos, chosen: impl Fn(&LinkDriver) -> bool) {
        for outbox in
            self.table.iter().filter(|driver| chosen(driver)).map(|driver| &driver.peer.0.outbox)
        {
            outbox.end_lock_free_sends(&mut outbox.lock());
        }
        for driver in self.table.iter_mut().filter(|driver| chosen(driver)) {
            driver.endpoint_closing = true;
            driver.peer.0.outbox.close(deadline.min(NEVER - 1), None);
            driver.peer.wake();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    /// Ends every link at once. Dropping the backends first makes them give up what they hold.
    pub(super) fn abandon(&mut self) {
        self.closing = true;
        self.transports.clear();
        for mut driver in mem::replace(&mut self.table, Table::new()).into_drivers() {
            driver.link.abort(self.now, Shared::stopped());
            driver.finish(&mut self.deliveries, &self.control.registry);
        }
        self.listeners.clear();
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.control.commands.close();
        self.shared.calls.close();
        self.abandon();
    }
}
