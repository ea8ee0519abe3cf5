//! All that a reactor owns. No user code runs while this is borrowed.

mod admit;
mod connect;
mod control;
mod deadlines;
mod listeners;
mod route;
mod table;
mod transports;
mod turn;

use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use admit::Admission;
pub(crate) use connect::Options;
pub(crate) use control::Control;
pub(crate) use listeners::ListenerId;
use listeners::Listening;
use table::Table;
pub(super) use transports::Transports;

use super::flush_load::FlushLoad;
use super::watches::Watches;
use crate::address::Address;
use crate::address::lookup::Hosts;
use crate::backend::{Completion, MAX_HEAD};
use crate::error::Result;
use crate::memory::{Lease, Memory};
use crate::peer::Peer;
use crate::peer::event::Event;
use crate::peer::shared::Shared;
use crate::reactor::deliveries::{Deliveries, SharedHandler};
use crate::reactor::driver::{Io, LinkDriver};
use crate::support::log_limiter::LogLimiter;
use crate::time::{MILLISECOND, NEVER, Nanos, nanos};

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
            self.paused += late.saturating_sub(self.harmless_delay());
        }
    }

    /// For so long the links can go without service, and no peer takes that for silence.
    fn harmless_delay(&self) -> Nanos {
        nanos(self.shared.config.peer_timeout) / 20
    }

    /// The time of the latest step.
    pub(super) fn now(&self) -> Nanos {
        self.now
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
            driver.link.silence.unread_for = rounds.backlog_age(self.now);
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
            .map(|driver| driver.handle())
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
