//! The ways into a reactor's core: directly on its own thread, and by command from any other.

use std::cell::RefCell;
use std::ops::Deref;
use std::ptr;
use std::rc::{Rc, Weak};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;

use super::Core;
use crate::deferred_drop::{deferring, deferring_to_next};
use crate::error::{Error, ErrorKind, Result};
use crate::peer::Peer;
use crate::peer::outbox::OutboxState;
use crate::peer::shared::Shared;
use crate::reactor::registry::Registry;
use crate::sync::{AtomicBool, ClosableQueue};

type Command = Box<dyn FnOnce(&mut Core) + Send>;

/// What a `Handle` holds. It dereferences to the part that peers hold too.
pub(crate) struct Control {
    pub shared: Arc<Shared>,
    pub registry: Registry,
    pub(super) commands: ClosableQueue<Command>,
    /// Some signal has been raised.
    pub signalled: AtomicBool,
    /// `Reactor::run` should return.
    pub stopping: AtomicBool,
    /// Some handler or callback has run, so the program is past its start.
    pub has_dispatched: OnceLock<()>,
}

type LocalCores = RefCell<Vec<(*const Shared, Weak<RefCell<Core>>)>>;

thread_local! {
    /// The cores of the reactors that this thread runs.
    static LOCAL_CORES: LocalCores = const { RefCell::new(Vec::new()) };
}

fn local_core(of: &Shared) -> Option<Rc<RefCell<Core>>> {
    if of.is_inherited() {
        return None;
    }
    let find = |cores: &LocalCores| {
        cores.borrow().iter().find(|(shared, _)| ptr::eq(*shared, of))?.1.upgrade()
    };
    LOCAL_CORES.try_with(find).ok()?
}

/// Runs `work` now, if this thread runs the reactor and is not already inside its core.
#[inline]
fn with_local_core<T>(of: &Shared, work: impl FnOnce(&mut Core) -> T) -> Option<T> {
    let core = local_core(of)?;
    Some(work(&mut *core.try_borrow_mut().ok()?))
}

impl Peer {
    /// As `wake`, but on the reactor's own thread the link's frames are posted now, while they are
    /// in the cache. `collect` also reads acknowledgements. No user code runs.
    pub(crate) fn post(&self, collect: bool) {
        let (reactor, slot) = (&self.0.reactor, self.0.slot);
        let post = |core: &mut Core| {
            core.post(slot, collect);
            // Another event loop may be waiting on our descriptor, with a timer that is too late.
            reactor.ring();
        };
        if deferring_to_next(|| with_local_core(reactor, post)).is_none() {
            self.wake();
        }
    }

    /// Runs `flush` under the outbox's lock, and posts the link's frames if that finds any.
    #[inline]
    pub(crate) fn flush_by(&self, flush: impl Fn(&mut OutboxState) -> bool) {
        let send_ahead = |core: &mut Core| core.send_ahead(self, &flush);
        if deferring_to_next(|| with_local_core(&self.0.reactor, send_ahead)) != Some(true)
            && self.lock_outbox().is_ok_and(|mut state| flush(&mut state))
        {
            self.post(false);
        }
    }
}

impl Control {
    pub fn new(shared: Arc<Shared>) -> Arc<Control> {
        Arc::new(Control {
            shared,
            registry: Registry::default(),
            commands: ClosableQueue::new(),
            signalled: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            has_dispatched: OnceLock::new(),
        })
    }

    /// From now on, calls on this thread go straight into `core`.
    pub fn run_on_this_thread(&self, core: &Rc<RefCell<Core>>) {
        LOCAL_CORES.with_borrow_mut(|cores| {
            cores.retain(|(_, core)| core.strong_count() > 0);
            cores.push((&*self.shared, Rc::downgrade(core)));
        });
    }

    /// Loom's threads share one real thread, so each of them would pass for the reactor's.
    #[cfg(all(test, loom))]
    pub fn forget_local_cores() {
        LOCAL_CORES.with_borrow_mut(Vec::clear);
    }

    /// Runs `work` now, if this thread runs the reactor and is not already inside its core.
    pub fn with_core<T>(&self, work: impl FnOnce(&mut Core) -> T) -> Option<T> {
        // As in `Peer::post`, another event loop may have to look again.
        deferring(|| with_local_core(&self.shared, work)).inspect(|_| self.ring())
    }

    /// Queues `command` for the reactor's next turn. It is dropped if the reactor is gone.
    pub fn send(&self, command: impl FnOnce(&mut Core) + Send + 'static) {
        if self.is_inherited() {
            return;
        }
        self.commands.push(Box::new(command));
        self.ring();
    }

    /// Runs `work` in the core, from any thread, and returns its result. If that takes too long,
    /// a late result is dropped.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_process()?;
        if local_core(&self.shared).is_some() {
            let cause = "the reactor was called from inside itself";
            let reentered = || Err(Error::new(ErrorKind::WouldDeadlock, cause));
            return self.with_core(work).unwrap_or_else(reentered);
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.send(move |core| drop(answer.send(work(core))));
        let patience =
            self.config.connect_timeout.clamp(Duration::from_secs(30), Duration::from_secs(3600));
        match answered.recv_timeout(patience) {
            Ok(result) => result,
            Err(RecvTimeoutError::Timeout) => Err(Shared::unresponsive()),
            Err(RecvTimeoutError::Disconnected) => Err(Shared::stopped()),
        }
    }
}

impl Deref for Control {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}
