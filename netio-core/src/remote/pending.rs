//! A result that comes later.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem, thread};

use crate::error::{Error, ErrorKind, Result};
use crate::memory::Region;
use crate::peer::shared::Shared;
use crate::process::Process;
use crate::sync::{self, Condvar, Mutex, lock};
use crate::time::deadline;

/// The result of a read, a write or a revocation. Wait for it, poll it, `.await` it, or have it
/// passed to a callback. Dropping this does not stop the operation.
///
/// In a forked child the parent's operation never ends. So its outcome there is
/// [`Unknown`](super::Outcome::Unknown), an empty region stands for its own, and no callback runs.
///
/// ```no_run
/// # use netio_core::remote::{Outcome, Pending};
/// # fn log(write: Pending<Outcome>) {
/// write.then(|outcome| println!("{outcome:?}"));
/// # }
/// ```
#[must_use = "the operation may fail"]
pub struct Pending<T>(Arc<Slot<T>>);

/// The side that supplies the result.
pub(super) struct Promise<T>(Arc<Slot<T>>);

struct Slot<T> {
    reactor: Arc<Shared>,
    /// Where the slot was made. A child of that process must not take its lock.
    process: Process,
    stand_in: fn() -> Option<T>,
    state: Mutex<ResultSlot<T>>,
    filled: Condvar,
}

impl<T> Slot<T> {
    fn new(
        reactor: Arc<Shared>,
        stand_in: fn() -> Option<T>,
        state: ResultSlot<T>,
    ) -> Arc<Slot<T>> {
        let (process, state) = (Process::current(), Mutex::new(state));
        Arc::new(Slot { reactor, process, stand_in, state, filled: Condvar::new() })
    }
}

enum ResultSlot<T> {
    Empty,
    Blocked,
    Awaited(Waker),
    Wanted(Box<dyn FnOnce(T) + Send>),
    Ready(T),
    Taken,
}

/// A result that a forked child can be given in place of the parent's.
pub(super) trait StandIn: Sized {
    fn stand_in() -> Option<Self>;
}

impl StandIn for Region {
    fn stand_in() -> Option<Region> {
        Region::new(0).ok()
    }
}

impl<A: StandIn, B: StandIn> StandIn for (A, B) {
    fn stand_in() -> Option<(A, B)> {
        A::stand_in().zip(B::stand_in())
    }
}

impl<T> ResultSlot<T> {
    fn take(&mut self) -> Option<T> {
        match mem::replace(self, ResultSlot::Taken) {
            ResultSlot::Ready(value) => return Some(value),
            other => *self = other,
        }
        None
    }
}

impl<T: Send + 'static> Promise<T> {
    pub fn keep(self, value: T) {
        let mut state = lock(&self.0.state);
        let before = mem::replace(&mut *state, ResultSlot::Taken);
        if let ResultSlot::Wanted(callback) = before {
            drop(state);
            // After a handler's panic, no more callbacks run.
            return self.0.reactor.defer(move || {
                if !thread::panicking() {
                    callback(value);
                }
            });
        }
        *state = ResultSlot::Ready(value);
        drop(state);
        match before {
            ResultSlot::Blocked => self.0.filled.notify_all(),
            ResultSlot::Awaited(waker) => self.0.reactor.defer(|| waker.wake()),
            _ => {}
        }
    }
}

impl<T: Send + 'static> Pending<T> {
    pub(super) fn new(reactor: &Arc<Shared>) -> (Promise<T>, Pending<T>)
    where
        T: StandIn,
    {
        let slot = Slot::new(reactor.clone(), T::stand_in, ResultSlot::Empty);
        (Promise(slot.clone()), Pending(slot))
    }

    /// The result, if it has come and has not been taken.
    pub fn try_take(&mut self) -> Option<T> {
        if self.0.process.is_ancestor() {
            return self.take_stand_in();
        }
        lock(&self.0.state).take()
    }

    /// Waits for the result. After [`ErrorKind::TimedOut`] the operation goes on, and this may be
    /// called again.
    pub fn wait(&mut self, timeout: Duration) -> Result<T> {
        self.0.reactor.may_block()?;
        let (mut state, mut limit) = (lock(&self.0.state), None);
        loop {
            if let Some(value) = state.take() {
                return Ok(value);
            }
            if matches!(*state, ResultSlot::Taken) {
                return Err(Error::new(ErrorKind::InvalidInput, "the result was already taken"));
            }
            *state = ResultSlot::Blocked;
            let limit = *limit.get_or_insert_with(|| deadline(timeout));
            state = sync::wait_until(&self.0.filled, state, limit).map_err(|_| {
                let cause = format_args!("the operation did not end within {timeout:?}");
                Error::new(ErrorKind::TimedOut, cause)
            })?;
        }
    }

    /// Passes the result to `callback`, on the reactor's thread, unless it has been taken. If the
    /// reactor has shut down, the callback runs at once.
    pub fn then(self, callback: impl FnOnce(T) + Send + 'static) {
        if self.0.process.is_ancestor() {
            return;
        }
        let wanted = ResultSlot::Wanted(Box::new(callback));
        let before = mem::replace(&mut *lock(&self.0.state), wanted);
        if let ResultSlot::Ready(value) = before {
            Promise(self.0).keep(value);
        }
    }
}

impl<T> Pending<T> {
    /// Moves to a slot of this process, so that the stand-in is taken only once.
    fn take_stand_in(&mut self) -> Option<T> {
        let Slot { reactor, stand_in, .. } = &*self.0;
        let (reactor, stand_in) = (reactor.clone(), *stand_in);
        self.0 = Slot::new(reactor, stand_in, ResultSlot::Taken);
        stand_in()
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        if self.0.process.is_ancestor() {
            return self.get_mut().take_stand_in().map_or(Poll::Pending, Poll::Ready);
        }
        let waker = context.waker().clone();
        let mut state = lock(&self.0.state);
        if let Some(value) = state.take() {
            return Poll::Ready(value);
        }
        if !matches!(*state, ResultSlot::Taken) {
            // Dropping the old waker is user code, so it waits for the lock to go.
            let _before = mem::replace(&mut *state, ResultSlot::Awaited(waker));
            drop(state);
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pending")
    }
}
