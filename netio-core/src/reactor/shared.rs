//! The part of a reactor that other threads see, and their ways to reach the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{mem, ptr};

use super::core::Core;
use crate::memory::{Budget, Pool};
use crate::remote::Exposures;
use crate::sync::{AtomicBool, AtomicU64, Doorbell, Mutex, Ordering, lock};
use crate::time::Clock;
use crate::{Config, Error, ErrorKind, Peer, PeerId, Result};

pub(crate) type Command = Box<dyn FnOnce(&mut Core) + Send>;

pub(crate) struct Shared {
    pub config: Config,
    pub pool: Pool,
    pub budget: Arc<Budget>,
    pub clock: Clock,
    pub doorbell: Doorbell,
    pub waker: mio::Waker,
    pub mail: Mutex<Mail>,
    /// Some signal has been raised.
    pub signalled: AtomicBool,
    /// `Reactor::run` should return.
    pub stopping: AtomicBool,
    pub peers: Mutex<BTreeMap<PeerId, Peer>>,
    pub tally: Tally,
    pub exposures: Exposures,
    /// The token of the thread that owns the core.
    owner: std::sync::atomic::AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Mail {
    pub commands: Vec<Command>,
    /// The slots of links that need a look.
    pub listed: Vec<usize>,
    /// The reactor is gone.
    pub closed: bool,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub peers_closed: AtomicU64,
    pub peers_lost: AtomicU64,
    pub peers_refused: AtomicU64,
    pub refused_frames: AtomicU64,
}

type Owned = RefCell<Vec<(*const Shared, Weak<RefCell<Core>>)>>;

thread_local! {
    /// The reactors that this thread owns.
    static OWNED: Owned = const { RefCell::new(Vec::new()) };
}

/// Differs between the threads that are alive, and is cheap enough to check for each message.
#[inline]
fn thread_token() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| ptr::from_ref(place).addr())
}

impl Shared {
    pub fn new(config: Config, clock: Clock, waker: mio::Waker) -> Result<Arc<Shared>> {
        Ok(Arc::new(Shared {
            pool: Pool::new(&config)?,
            budget: Budget::new(config.large_budget),
            config,
            clock,
            doorbell: Doorbell::default(),
            waker,
            mail: Mutex::new(Mail { listed: Vec::with_capacity(64), ..Mail::default() }),
            signalled: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            peers: Mutex::default(),
            tally: Tally::default(),
            exposures: Exposures::default(),
            owner: thread_token().into(),
        }))
    }

    pub fn disown(&self) {
        self.owner.store(0, Ordering::Relaxed);
    }

    #[inline]
    fn is_own_thread(&self) -> bool {
        self.owner.load(Ordering::Relaxed) == thread_token()
    }

    pub fn adopt(&self, core: &Rc<RefCell<Core>>) {
        OWNED.with_borrow_mut(|owned| {
            owned.retain(|(_, core)| core.strong_count() > 0);
            owned.push((self, Rc::downgrade(core)));
        });
    }

    /// Loom's threads share one real thread, so each of them would pass for the owner.
    #[cfg(all(test, loom))]
    pub fn forget_owners() {
        OWNED.with_borrow_mut(Vec::clear);
    }

    fn owned_core(&self) -> Option<Rc<RefCell<Core>>> {
        let find = |owned: &Owned| {
            owned.borrow().iter().find(|(shared, _)| ptr::eq(*shared, self))?.1.upgrade()
        };
        OWNED.try_with(find).ok()?
    }

    /// Runs `work` now, if this thread owns the core and is not already inside it.
    pub fn with_core<T>(&self, work: impl FnOnce(&mut Core) -> T) -> Option<T> {
        let core = self.owned_core()?;
        let result = crate::guest::hold_back(|| Some(work(&mut *core.try_borrow_mut().ok()?)))?;
        // Another event loop may be waiting on our descriptor, with a timer that is now too late.
        self.ring();
        Some(result)
    }

    #[inline]
    pub fn may_block(&self) -> Result<()> {
        if self.is_own_thread() { Err(Shared::would_deadlock()) } else { Ok(()) }
    }

    #[cold]
    fn would_deadlock() -> Error {
        Error::new(ErrorKind::WouldDeadlock, "a blocking call was made on the reactor's own thread")
            .with_remedy("use the call that does not block, and wait for its event")
    }

    pub fn ring(&self) {
        if self.doorbell.ring() {
            // This fails only if the counter is full, and then the reactor is being woken anyway.
            let _ = self.waker.wake();
        }
    }

    pub fn list(&self, slot: usize) {
        lock(&self.mail).listed.push(slot);
        self.ring();
    }

    /// Queues `command` for the reactor's next turn. It is dropped if the reactor is gone.
    pub fn send(&self, command: impl FnOnce(&mut Core) + Send + 'static) {
        let mut mail = lock(&self.mail);
        if mail.closed {
            // What the command owns may send commands as it is dropped.
            return drop(mail);
        }
        mail.commands.push(Box::new(command));
        drop(mail);
        self.ring();
    }

    /// Runs `work` in the core, from any thread, and returns its result. If that takes too long,
    /// a late result is dropped.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.owned_core().is_some() {
            let reentered = || {
                Err(Error::new(
                    ErrorKind::WouldDeadlock,
                    "the reactor was called from inside itself",
                ))
            };
            return self.with_core(work).unwrap_or_else(reentered);
        }
        let (answer, answered) = mpsc::sync_channel(1);
        self.send(move |core| drop(answer.send(work(core))));
        match answered.recv_timeout(
            self.config.connect_timeout.clamp(Duration::from_secs(30), Duration::from_secs(3600)),
        ) {
            Ok(result) => result,
            Err(mpsc::RecvTimeoutError::Timeout) => Err(Shared::unresponsive()),
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(Shared::stopped()),
        }
    }

    /// Refuses all further commands.
    pub fn close_mail(&self) {
        let mut mail = lock(&self.mail);
        mail.closed = true;
        let commands = mem::take(&mut mail.commands);
        // What they own may send commands as it is dropped.
        drop(mail);
        drop(commands);
    }

    pub fn unresponsive() -> Error {
        Error::new(ErrorKind::TimedOut, "the reactor does not respond")
            .with_remedy("poll it, and do not block in a handler")
    }

    pub fn stopped() -> Error {
        Error::new(ErrorKind::Closed, "the reactor has shut down")
    }
}
