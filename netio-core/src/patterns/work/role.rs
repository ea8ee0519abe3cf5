//! Runs the state machine of a dispatcher, a source or a coordinator: its lock, its timer, its
//! waiters, and the calls of the application's handler, which are made with no lock held.

use std::fmt::Display;
use std::mem;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::context::Context;
use super::holdup::timed_out;
use crate::address::{Address, ToAddress};
use crate::endpoint::Listener;
use crate::endpoint::pattern::{Notifier, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::{NEVER, Nanos, lock};
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::reactor::{Signal, Watch};
use crate::wire::index::Label;

pub trait Role: Send + 'static {
    type Event: Send + 'static;

    /// After an error, the link that the event came from is aborted.
    fn handle(&mut self, event: Event, out: &mut Output<Self::Event>) -> Result<()>;

    /// After an error, the link that the note came from is aborted.
    fn handle_note(
        &mut self,
        peer: &Peer,
        label: Label,
        payload: &[u8],
        out: &mut Output<Self::Event>,
    ) -> Result<()>;

    /// Does all that can be done now. Returns when to be called again if nothing happens.
    fn advance(&mut self, now: Nanos, out: &mut Output<Self::Event>) -> Nanos;

    /// Whom the role is waiting for, as clauses for the error of a wait that has timed out.
    fn holdups(&self) -> Vec<String>;

    /// Every link has ended, and there will be no more calls.
    fn stop(&mut self, out: &mut Output<Self::Event>);
}

/// What a role asks of its runner.
pub struct Output<E> {
    pub events: Vec<E>,
    /// The listener should close.
    pub close: bool,
}

struct Locked<R: Role> {
    role: R,
    out: Output<R::Event>,
    timer: Option<(Nanos, Watch)>,
    /// Set when the role asks to close: its holdups while it still had its links.
    holdups_at_close: Option<Vec<String>>,
    stopped: bool,
}

/// The application's handler, and a buffer for its events.
type Callback<E> = (Box<dyn FnMut(E) + Send>, Vec<E>);

pub struct Runner<R: Role> {
    pub context: Context,
    locked: Mutex<Locked<R>>,
    changed: Notifier,
    /// Taken out while it runs.
    callback: Mutex<Option<Callback<R::Event>>>,
    has_events: Signal,
    listener: OnceLock<Listener>,
    me: Weak<Runner<R>>,
}

impl<R: Role> Runner<R> {
    /// Listens at `address`. The role stops once every clone of the returned handler has gone.
    pub fn listen(
        context: Context,
        address: impl ToAddress,
        service: Service,
        role: R,
    ) -> Result<(Arc<Runner<R>>, RoleHandler<R>)> {
        let handle = &context.handle;
        let runner = Arc::new_cyclic(|me: &Weak<Runner<R>>| {
            let (out, weak) = (Output { events: Vec::new(), close: false }, me.clone());
            let locked = Locked { role, out, timer: None, holdups_at_close: None, stopped: false };
            Runner {
                context: context.clone(),
                locked: Mutex::new(locked),
                changed: Notifier::default(),
                callback: Mutex::new(None),
                has_events: handle.signal(move || weak.upgrade().iter().for_each(|r| r.deliver())),
                listener: OnceLock::new(),
                me: me.clone(),
            }
        });
        let handler = RoleHandler(Arc::new(StopOnDrop(runner.clone())));
        let listener = handle.listen_with(address, &context.links(service), handler.clone())?;
        runner.listener.get_or_init(|| listener);
        Ok((runner, handler))
    }

    /// Starts to hand out events. An endpoint that fails to open therefore has none.
    pub fn start(&self, callback: impl FnMut(R::Event) + Send + 'static) {
        *lock(&self.callback) = Some((Box::new(callback), Vec::new()));
        self.has_events.raise();
    }

    pub fn address(&self) -> &Address {
        self.listener.get().expect("`listen` has set it").address()
    }

    /// As [`Listener::error`].
    pub fn listen_error(&self) -> Option<Error> {
        self.listener.get()?.error()
    }

    /// True in a forked child, where a lock may be held for ever.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.context.handle.is_inherited()
    }

    /// Fails only in a forked child.
    pub fn read<T>(&self, read: impl FnOnce(&R) -> T) -> Result<T> {
        self.context.handle.check_process()?;
        Ok(read(&lock(&self.locked).role))
    }

    /// Changes the role, and lets it act on that. Works on any thread, and does nothing in a
    /// forked child.
    pub fn update(&self, change: impl FnOnce(&mut R)) {
        if !self.is_inherited() && self.advance(change) {
            self.has_events.raise();
        }
    }

    /// True if the role has events.
    fn advance(&self, change: impl FnOnce(&mut R)) -> bool {
        let mut guard = lock(&self.locked);
        let locked = &mut *guard;
        change(&mut locked.role);
        if locked.stopped {
            return false;
        }
        let now = self.context.handle.now_nanos();
        let due = locked.role.advance(now, &mut locked.out);
        if due < locked.timer.as_ref().map_or(NEVER, |(armed, _)| *armed) {
            let (me, delay) = (self.me.clone(), Duration::from_nanos(due.saturating_sub(now)));
            let fire = move || me.upgrade().iter().for_each(|runner| runner.expire());
            locked.timer = Some((due, self.context.handle.after(delay, fire)));
        }
        let closes = locked.out.close && locked.holdups_at_close.is_none();
        if closes {
            locked.holdups_at_close = Some(locked.role.holdups());
        }
        let has_events = !locked.out.events.is_empty();
        drop(guard);
        self.changed.notify();
        // Closing can drop the last handler, which takes the lock.
        if let Some(listener) = self.listener.get().filter(|_| closes) {
            listener.start_close(self.context.close_timeout);
        }
        has_events
    }

    fn expire(&self) {
        if let Some((_, fired)) = lock(&self.locked).timer.take() {
            fired.detach();
        }
        self.end_batch();
    }

    fn end_batch(&self) {
        if self.advance(|_| ()) {
            self.deliver();
        }
    }

    fn deliver(&self) {
        let Some((mut callback, mut events)) = lock(&self.callback).take() else { return };
        let stopped = loop {
            let mut locked = lock(&self.locked);
            mem::swap(&mut events, &mut locked.out.events);
            if events.is_empty() {
                break locked.stopped;
            }
            drop(locked);
            events.drain(..).for_each(&mut callback);
        };
        // The handler may own the endpoint, so keeping it after the end would leak both.
        if !stopped {
            *lock(&self.callback) = Some((callback, events));
        }
    }

    /// The result of a wait for `ready`, unless it must go on.
    fn attempt<T>(&self, ready: impl Fn(&R) -> Option<T>) -> Option<Result<T>> {
        let locked = lock(&self.locked);
        let closed = || {
            Err(self
                .listen_error()
                .unwrap_or_else(|| Error::new(ErrorKind::Closed, "the endpoint has closed")))
        };
        ready(&locked.role).map(Ok).or_else(|| locked.stopped.then(closed))
    }

    /// Blocks until `ready` gives something. `late` says what was wrong at the timeout.
    pub fn wait<T>(
        &self,
        timeout: Duration,
        late: &str,
        ready: impl Fn(&R) -> Option<T>,
    ) -> Result<T> {
        self.context.handle.check_may_block()?;
        let result = self.changed.wait(timeout, || self.attempt(&ready));
        result.unwrap_or_else(|| Err(self.timed_out(late)))
    }

    /// The error for a wait or a close that ran out of time, with whom the role was waiting for.
    pub fn timed_out(&self, late: impl Display) -> Error {
        let locked = lock(&self.locked);
        let holdups = locked.holdups_at_close.clone().unwrap_or_else(|| locked.role.holdups());
        self.listen_error().unwrap_or_else(|| timed_out(late, &holdups))
    }

    pub async fn until<T>(&self, ready: impl Fn(&R) -> Option<T>) -> Result<T> {
        self.context.handle.check_process()?;
        self.changed.until(|| self.attempt(&ready)).await
    }

    /// Blocks until the role has stopped, given that it starts to close within `timeout`.
    pub fn wait_stopped(&self, timeout: Duration) -> Result<()> {
        let timeout = self.context.longest_close(timeout);
        let stopped = self.changed.wait(timeout, || lock(&self.locked).stopped.then_some(()));
        stopped.ok_or_else(|| Error::new(ErrorKind::TimedOut, "its links did not end"))
    }

    pub async fn until_stopped(&self) -> Result<()> {
        self.context.handle.check_process()?;
        self.changed.until(|| lock(&self.locked).stopped.then_some(Ok(()))).await
    }
}

struct StopOnDrop<R: Role>(Arc<Runner<R>>);

impl<R: Role> Drop for StopOnDrop<R> {
    fn drop(&mut self) {
        if self.0.is_inherited() {
            return;
        }
        let mut guard = lock(&self.0.locked);
        let locked = &mut *guard;
        locked.role.stop(&mut locked.out);
        (locked.stopped, locked.timer) = (true, None);
        drop(guard);
        if !std::thread::panicking() {
            self.0.deliver();
        }
        self.0.changed.notify();
    }
}

/// Passes the events of links to a role.
pub struct RoleHandler<R: Role>(Arc<StopOnDrop<R>>);

impl<R: Role> RoleHandler<R> {
    /// Changes the role for an event of another kind of link. `after_batch` must follow.
    pub fn apply(&self, change: impl FnOnce(&mut R)) {
        change(&mut lock(&self.0.0.locked).role);
    }
}

impl<R: Role> Clone for RoleHandler<R> {
    fn clone(&self) -> RoleHandler<R> {
        RoleHandler(self.0.clone())
    }
}

impl<R: Role> Handler for RoleHandler<R> {
    fn handle(&mut self, event: Event) {
        let peer = match &event {
            Event::Connected(peer) => Some(peer.clone()),
            Event::Page(page) => Some(page.peer().clone()),
            _ => None,
        };
        let locked = &mut *lock(&self.0.0.locked);
        if let (Err(error), Some(peer)) = (locked.role.handle(event, &mut locked.out), peer) {
            peer.abort(error);
        }
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        let locked = &mut *lock(&self.0.0.locked);
        if let Err(error) = locked.role.handle_note(peer, label, payload, &mut locked.out) {
            peer.abort(error);
        }
    }

    fn after_batch(&mut self) {
        self.0.0.end_batch();
    }
}
