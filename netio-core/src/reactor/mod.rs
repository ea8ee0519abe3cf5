//! The loop that drives the backends, the links and the user's callbacks.

pub(crate) mod core;
mod deliveries;
mod driver;
mod flush_load;
mod handle;
#[cfg(all(test, loom))]
mod models;
mod registry;
mod rounds;
mod sleeper;
mod thread;
mod watch;
mod watches;

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_setaffinity};

use self::core::{Control, Core, Transports};
use deliveries::{Next, SharedHandler};
pub use handle::Handle;
use sleeper::{INTERNAL, Sleeper};
pub use thread::ReactorThread;
pub use watch::{Signal, Watch};
use watches::Watches;

use crate::backend::Opener;
use crate::config::{Config, Wait};
use crate::error::{Error, ErrorKind, Result};
use crate::fence::has_heavy_fence;
use crate::peer::shared::Shared;
use crate::process::count_reactor;
use crate::sync::Ordering;
use crate::time::{Clock, MILLISECOND, NEVER, Nanos, nanos};

/// How long [`Wait::Adaptive`] spins after work: a few round trips on a fast network.
const SPIN: Nanos = 50_000;
/// After this long with nothing but heartbeats, [`Wait::Adaptive`] does not spin after those.
const IDLE: Nanos = 5 * MILLISECOND;
/// How often a reactor that does not sleep looks at the user's descriptors.
const DESCRIPTOR_INTERVAL: Nanos = 20_000;
/// How long a shutdown waits, past its deadline, for providers to give memory back.
const GRACE: Nanos = 1000 * MILLISECOND;

/// Owns backends and links, and runs handlers, on the thread that made it.
///
/// Nothing moves unless [`poll`](Reactor::poll), [`run`](Reactor::run) or
/// [`drive`](Reactor::drive) is called, heartbeats included. Endpoints are opened through its
/// [`Handle`], to which it dereferences. Dropping it drains its links, for up to
/// [`close_timeout`](Config::close_timeout).
///
/// ```no_run
/// # use netio_core::{Event, Reactor};
/// # fn serve(mut reactor: Reactor) -> netio_core::Result<()> {
/// let _listener = reactor.listen("tcp://127.0.0.1:7000", |event| println!("{event:?}"))?;
/// reactor.run();
/// # Ok(()) }
/// ```
pub struct Reactor {
    handle: Handle,
    core: Rc<RefCell<Core>>,
    sleeper: Sleeper,
    /// The handlers that are owed an `after_batch`.
    batch: Vec<Rc<SharedHandler>>,
    last_work: Nanos,
    last_look: Nanos,
}

impl Reactor {
    /// A reactor that gets its backends from `opener`. `netio::reactor` supplies the usual one.
    pub fn with_opener(config: Config, opener: Opener) -> Result<Reactor> {
        Reactor::with_clock(config, opener, Clock::start())
    }

    /// A reactor whose time, in nanoseconds, is `now`. It never sleeps. For netio's own tests.
    #[doc(hidden)]
    pub fn simulated(
        config: Config,
        opener: Opener,
        now: Arc<std::sync::atomic::AtomicU64>,
    ) -> Result<Reactor> {
        Reactor::with_clock(config, opener, Clock::Simulated(now))
    }

    /// When a simulated reactor next has something to do, unless a frame or a call comes first.
    #[doc(hidden)]
    pub fn next_due(&self) -> u64 {
        if self.handle.0.doorbell.is_rung() { 0 } else { self.core.borrow().next_due() }
    }

    fn with_clock(config: Config, opener: Opener, clock: Clock) -> Result<Reactor> {
        config.validate()?;
        config.cpu.map_or(Ok(()), pin)?;
        // Registering is slow once there are many threads, so it should not wait for a first send.
        if config.membarrier {
            has_heavy_fence();
        }
        let sleeper = Sleeper::new()?;
        let shared = Shared::new(config, clock, mio::Waker::new(sleeper.registry(), INTERNAL)?)?;
        let control = Control::new(shared.clone());
        let watches = Watches::new(sleeper.registry().try_clone()?);
        let core =
            Rc::new(RefCell::new(Core::new(control.clone(), Transports::new(opener), watches)));
        control.run_on_this_thread(&core);
        // Another event loop's first wait must return.
        shared.waker.wake()?;
        count_reactor(1);
        Ok(Reactor {
            handle: Handle(control),
            core,
            sleeper,
            batch: Vec::with_capacity(16),
            last_work: 0,
            last_look: 0,
        })
    }

    /// A handle for other threads, and for handlers.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Does what is ready, waiting up to `timeout` for something to be. False if nothing was.
    pub fn poll(&mut self, timeout: Duration) -> bool {
        if self.handle.0.is_inherited() {
            return false;
        }
        let mut limit = None;
        loop {
            let worked = self.turn();
            let now = self.core.borrow().now();
            if worked {
                self.last_work = now;
                return true;
            }
            let shared = &self.handle.0;
            let limit = *limit.get_or_insert(now + nanos(timeout));
            if now >= limit || shared.clock.is_simulated() {
                return false;
            }
            let spins = match shared.config.wait {
                Wait::Spin => true,
                Wait::Sleep => false,
                Wait::Adaptive => {
                    now < self.last_work + SPIN && now < self.core.borrow().last_traffic + IDLE
                }
            };
            if spins {
                if self.inside(Core::spin) {
                    self.respond();
                    self.last_work = now;
                    return true;
                }
            } else if self.prepare_to_sleep(limit) {
                self.look(true);
            }
        }
    }

    /// Polls until [`Handle::stop`] is called.
    pub fn run(&mut self) {
        while !self.handle.0.stopping.swap(false, Ordering::AcqRel) && !self.handle.0.is_inherited()
        {
            self.poll(Duration::MAX);
        }
    }

    /// Lets another event loop drive the reactor: call this whenever its descriptor
    /// ([`AsFd`]) is readable. It never blocks, and either kind of triggering works.
    pub fn drive(&mut self) {
        if self.handle.0.is_inherited() {
            return;
        }
        self.look(false);
        // Bounded, so that the other loop's own work goes on under load.
        let busy = (0..16).all(|_| self.turn() && !self.handle.0.is_inherited());
        if !self.handle.0.is_inherited() && (busy || !self.prepare_to_sleep(NEVER)) {
            let _ = self.handle.0.waker.wake();
        }
    }

    /// For work that may let go of something of the user's.
    fn inside<T>(&self, work: impl FnOnce(&mut Core) -> T) -> T {
        crate::deferred_drop::deferring(|| work(&mut self.core.borrow_mut()))
    }

    /// True if there was work, other than the links' own timers.
    fn turn(&mut self) -> bool {
        let (worked, now, looks) =
            self.inside(|core| (core.gather(), core.now(), core.watches.has_descriptors()));
        if looks && now >= self.last_look + DESCRIPTOR_INTERVAL {
            self.look(false);
        }
        self.respond() || worked
    }

    /// Runs the handlers, and then the links. True if any handler ran.
    fn respond(&mut self) -> bool {
        let mut worked = false;
        // Servicing yields events too, such as returned keys.
        for _ in 0..2 {
            if self.core.borrow().is_settled() && self.batch.is_empty() {
                break;
            }
            worked |= self.dispatch();
            // A handler may have forked.
            if self.handle.0.is_inherited() {
                break;
            }
            self.inside(Core::service_touched);
        }
        worked
    }

    /// Runs the calls that are queued now. Those that they cause wait, so that a busy handler
    /// cannot starve the links.
    fn dispatch(&mut self) -> bool {
        let queued = self.core.borrow().deliveries.len();
        if queued == 0 && self.batch.is_empty() {
            return false;
        }
        self.handle.0.has_dispatched.get_or_init(|| ());
        for _ in 0..queued {
            let Some(next) = self.core.borrow_mut().next_delivery() else { break };
            if let Next::Event(handler) = next {
                let event = self.core.borrow_mut().deliveries.pop_event();
                handler.handle(event, &mut self.batch);
            } else {
                let other = self.core.borrow_mut().deliveries.pop_other();
                other.run(&mut self.batch);
            }
            if self.handle.0.is_inherited() {
                return true;
            }
        }
        while let Some(handler) = self.batch.pop() {
            handler.end_batch();
        }
        self.core.borrow_mut().deliveries.mark_handled();
        true
    }

    /// False if sleeping would miss work. Otherwise the descriptor wakes us by `limit`.
    fn prepare_to_sleep(&mut self, limit: Nanos) -> bool {
        let (mut core, shared) = (self.core.borrow_mut(), &self.handle.0);
        let due = limit.min(core.next_due());
        if due <= core.now() {
            return false;
        }
        let longest = core.transports.sleep_limit(self.sleeper.registry());
        let now = shared.clock.now();
        let due = longest.map_or(due, |longest| due.min(now + nanos(longest)));
        due > now && self.sleeper.arm(now, due).is_ok() && shared.doorbell.try_sleep()
    }

    fn look(&mut self, block: bool) {
        let core = &mut *self.core.borrow_mut();
        self.sleeper.wait(block).for_each(|token| core.watches.ready(token, &mut core.deliveries));
        self.last_look = core.now();
    }

    /// Closes every endpoint, and runs until their links have drained or `timeout` has passed.
    /// An error means that some link was lost meanwhile; its event has the counts.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        self.handle.0.check_process()?;
        self.drain_and_stop(timeout)
    }

    /// After a panic: ends every link at once, and hands out the last events, whoever else panics.
    fn give_up(&mut self, why: &Error) {
        self.peers().iter().for_each(|peer| peer.abort(why.clone()));
        self.inside(|core| {
            core.gather();
            core.service_touched();
            core.abandon();
        });
        while catch_unwind(AssertUnwindSafe(|| self.dispatch())).is_err() {}
    }

    fn drain_and_stop(&mut self, timeout: Duration) -> Result<()> {
        let shared = self.handle.0.clone();
        let lost_before = shared.registry.peers_lost.load(Ordering::Relaxed);
        let simulated = shared.clock.is_simulated();
        let deadline = shared.clock.now() + if simulated { 0 } else { nanos(timeout) };
        self.inside(|core| core.watches.for_shutdown()).into_iter().for_each(|callback| callback());
        self.inside(|core| core.close_all(deadline));
        self.turn();
        while !simulated && !self.core.borrow().is_empty() && shared.clock.now() < deadline + GRACE
        {
            self.poll(Duration::from_millis(2));
        }
        self.inside(Core::abandon);
        self.dispatch();
        match shared.registry.peers_lost.load(Ordering::Relaxed) - lost_before {
            0 => Ok(()),
            lost => Err(Error::new(
                ErrorKind::PeerLost,
                format_args!("{lost} link(s) did not end cleanly in the shutdown"),
            )),
        }
    }
}

fn pin(cpu: usize) -> Result<()> {
    let refused = |cause: &dyn fmt::Display| {
        Error::new(ErrorKind::InvalidConfig, format_args!("cpu {cpu} cannot be used: {cause}"))
    };
    if cpu >= CpuSet::MAX_CPU {
        return Err(refused(&"there is no such CPU"));
    }
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).map_err(|cause| refused(&cause))
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if self.handle.0.is_inherited() {
            // Its sockets, files and providers are the parent's.
            return std::mem::forget(self.core.clone());
        }
        count_reactor(-1);
        // While unwinding, no handler runs: the peers see a loss.
        if !std::thread::panicking() {
            let _ = self.drain_and_stop(self.handle.0.config.close_timeout);
        }
        self.inside(Core::abandon);
        self.handle.0.release_thread();
    }
}

impl Deref for Reactor {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl AsFd for Reactor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sleeper.descriptor()
    }
}

impl AsRawFd for Reactor {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for Reactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reactor")
    }
}
