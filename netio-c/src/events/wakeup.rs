//! Takes a queue's events for a C callback.

use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use netio::{Handle, Handler, Signal};

use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::*;
use crate::events::handler::Callback;
use crate::events::storage::Describe;

/// Passes a queue's events to a C callback, on the reactor's thread.
pub(crate) struct QueueCallback {
    handle: Handle,
    /// The reactor owns the callback, so that its `release` has run when the reactor has ended.
    callback: Weak<Mutex<Callback>>,
    /// Held by the one thread that is taking events, which keeps them in order.
    taking: Arc<Mutex<()>>,
    /// The queue must raise this when it has events.
    pub signal: Signal,
}

impl QueueCallback {
    pub fn new<T: Describe>(
        handle: &Handle,
        callback: Callback,
        try_recv: impl Fn() -> Option<T> + Send + 'static,
    ) -> QueueCallback {
        let (owned, taking) = (Arc::new(Mutex::new(callback)), Arc::new(Mutex::new(())));
        let (callback, lock) = (Arc::downgrade(&owned), taking.clone());
        let signal = queue_signal(handle, move || {
            if let Ok(_taking) = lock.try_lock() {
                deliver_all(&owned, std::iter::from_fn(&try_recv));
            }
        });
        QueueCallback { handle: handle.clone(), callback, taking, signal }
    }

    /// Runs `work`, which takes the events in place of the reactor and passes each to `deliver`.
    /// A close needs this, because only a blocking `recv` reports the end of a queue.
    pub fn take_over<R>(&self, work: impl FnOnce() -> R) -> R {
        let taking = self.taking.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work();
        drop(taking);
        self.signal.raise();
        result
    }

    /// Has the reactor pass `event` to the callback, and waits up to `timeout` until it has.
    pub fn deliver<T: Describe + Send + 'static>(&self, event: T, timeout: Duration) -> Result {
        let (callback, (done, wait)) = (self.callback.clone(), std::sync::mpsc::sync_channel(1));
        let deliver = move || {
            callback.upgrade().inspect(|callback| deliver_all(callback, [event].into_iter()));
            _ = done.send(());
        };
        self.handle.after(Duration::ZERO, deliver).detach();
        wait.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => {
                Failure::fixed(NETIO_TIMED_OUT, c"the callback did not run in time")
            }
            RecvTimeoutError::Disconnected => {
                Failure::fixed(NETIO_CLOSED, c"the reactor has shut down")
            }
        })
    }
}

fn deliver_all<T: Describe>(callback: &Mutex<Callback>, events: impl Iterator<Item = T>) {
    let mut callback = callback.lock().unwrap_or_else(PoisonError::into_inner);
    let mut events = events.peekable();
    if events.peek().is_some() {
        events.for_each(|event| callback.deliver(event));
        callback.after_batch();
    }
}

/// A signal whose `work` also runs when the reactor drops it. A reactor that shuts down queues its
/// links' last events, but runs no signal after that.
fn queue_signal(handle: &Handle, work: impl Fn() + Send + 'static) -> Signal {
    let work = AlsoOnDrop(work);
    handle.signal(move || work.run())
}

/// A function that runs once more when it is dropped, unless that is in a panic.
struct AlsoOnDrop<F: Fn()>(F);

impl<F: Fn()> AlsoOnDrop<F> {
    fn run(&self) {
        self.0();
    }
}

impl<F: Fn()> Drop for AlsoOnDrop<F> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.run();
        }
    }
}
