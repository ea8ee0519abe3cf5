//! Tells tasks, threads and other event loops that something has changed.

use std::future::poll_fn;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{fmt, io};

use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use crate::error::Result;
use crate::time::deadline;

/// Lets tasks, threads and a descriptor wait for a change to state that is kept elsewhere.
///
/// An [`Inbox`](crate::Inbox) has one built in. A pattern needs its own only to wait for something
/// else, such as room.
///
/// ```
/// # use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
/// # use netio_core::pattern::Notifier;
/// fn finish(done: &AtomicBool, changed: &Notifier) {
///     done.store(true, SeqCst);
///     changed.notify();
/// }
///
/// async fn finished(done: &AtomicBool, changed: &Notifier) {
///     changed.until(|| done.load(SeqCst).then_some(())).await
/// }
/// ```
#[derive(Default)]
pub struct Notifier {
    /// How many tasks and threads wait, and one more once there is a descriptor.
    watchers: AtomicUsize,
    waiting: Mutex<Waiting>,
    notified: Condvar,
    descriptor: OnceLock<OwnedFd>,
}

#[derive(Default)]
struct Waiting {
    tasks: Slab<Option<Waker>>,
    threads: usize,
    /// Counts the notifications.
    round: u64,
    readable: bool,
}

/// Counts as a watcher, and holds a task's place, until it is dropped.
struct Registration<'a> {
    notifier: &'a Notifier,
    task: Option<usize>,
}

impl Notifier {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The fence pairs with the one in `is_watched`: either the watcher's next attempt sees a
    /// change, or whoever made the change sees the watcher.
    fn add_watcher(&self) {
        self.watchers.fetch_add(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        fence(Ordering::SeqCst);
        self.watchers.load(Ordering::Relaxed) > 0
    }

    fn register(&self) -> Registration<'_> {
        self.add_watcher();
        Registration { notifier: self, task: None }
    }

    /// Has all who wait try again, and makes the descriptor readable. Call it after the change, and
    /// with no lock held, since a task's waker is the user's code.
    #[inline]
    pub fn notify(&self) {
        if self.is_watched() {
            self.wake_all();
        }
    }

    fn wake_all(&self) {
        let mut waiting = self.lock();
        waiting.round += 1;
        if let Some(descriptor) = self.descriptor.get().filter(|_| !waiting.readable) {
            waiting.readable = rustix::io::write(descriptor, &1u64.to_ne_bytes()).is_ok();
        }
        if waiting.threads > 0 {
            self.notified.notify_all();
        }
        for place in 0..waiting.tasks.capacity() {
            if let Some(waker) = waiting.tasks.get_mut(place).and_then(Option::take) {
                drop(waiting);
                waker.wake();
                waiting = self.lock();
            }
        }
    }

    /// Calls `attempt` now and after each notification, until it gives something. This works with
    /// any executor. An attempt's result is returned by the same poll, so dropping the future
    /// loses nothing.
    pub async fn until<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        if let Some(result) = attempt() {
            return result;
        }
        let mut registration = self.register();
        poll_fn(|context| {
            registration.set_waker(context.waker().clone());
            attempt().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// As [`until`](Notifier::until), but blocks the thread, for up to `timeout`. Call
    /// [`Handle::check_may_block`](crate::Handle::check_may_block) first.
    pub fn wait<T>(&self, timeout: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        if let Some(result) = attempt() {
            return Some(result);
        }
        let (_registration, limit) = (self.register(), deadline(timeout));
        loop {
            let round = self.lock().round;
            if let Some(result) = attempt() {
                return Some(result);
            }
            let left = limit.checked_duration_since(std::time::Instant::now())?;
            let mut waiting = self.lock();
            waiting.threads += 1;
            let woken = self.notified.wait_timeout_while(waiting, left, |now| now.round == round);
            woken.unwrap_or_else(PoisonError::into_inner).0.threads -= 1;
        }
    }

    /// A descriptor that is readable at first, and from each notification until the next
    /// [`clear`](Notifier::clear). It is opened by the first call. Watch it, but do not read it.
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        let mut waiting = self.lock();
        if let Some(descriptor) = self.descriptor.get() {
            return Ok(descriptor.as_fd());
        }
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        let opened = eventfd(1, flags).map_err(io::Error::from)?;
        waiting.readable = true;
        self.add_watcher();
        Ok(self.descriptor.get_or_init(|| opened).as_fd())
    }

    /// Makes the descriptor unreadable. Call it while holding the lock under which the queue was
    /// found empty, so that it cannot undo the notification of a later item.
    #[inline]
    pub fn clear(&self) {
        if let Some(descriptor) = self.descriptor.get() {
            let mut waiting = self.lock();
            if std::mem::take(&mut waiting.readable) {
                let _ = rustix::io::read(descriptor, &mut [0; 8]);
            }
        }
    }
}

impl Registration<'_> {
    fn set_waker(&mut self, waker: Waker) {
        let mut waiting = self.notifier.lock();
        let place = *self.task.get_or_insert_with(|| waiting.tasks.insert(None));
        let _replaced = waiting.tasks[place].replace(waker);
        drop(waiting);
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.notifier.watchers.fetch_sub(1, Ordering::Relaxed);
        let _waker = self.task.map(|place| self.notifier.lock().tasks.remove(place));
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notifier")
    }
}
