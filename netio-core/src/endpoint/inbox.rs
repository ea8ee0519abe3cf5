//! A queue from the reactor's thread to the application's.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::backlog::{Backlog, Bounded, MOST_LINK_EVENTS, MOST_NOTICES};
use crate::error::{Error, ErrorKind, Result};
use crate::notifier::Notifier;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::peer::shared::Shared;
use crate::reactor::{Handle, Signal};
use crate::sync::{Mutex, lock};

/// Events that wait to be taken. Block with [`recv`](Inbox::recv), try with
/// [`try_recv`](Inbox::try_recv), await [`recv_async`](Inbox::recv_async), or watch the
/// [`descriptor`](Inbox::descriptor) or a [signal](Inbox::set_signal).
///
/// A page counts as delivered when it is taken from here. If the inbox is dropped first, the
/// page's link ends, so that its sender learns which messages were not.
///
/// Credits bound the pages that wait. Beside them, an inbox of [`Event`]s holds 262,144 starts and
/// ends of links, and 1,048,576 other events. It counts any more in [`Event::Skipped`].
///
/// ```no_run
/// # use std::time::Duration;
/// # fn ask(handle: netio_core::Handle) -> netio_core::Result<()> {
/// let (feed, inbox) = handle.inbox();
/// let sender = handle.connect("tcp://127.0.0.1:7000", feed)?;
/// println!("{:?}", inbox.recv(Duration::from_secs(5))?);
/// # Ok(()) }
/// ```
pub struct Inbox<T = Event>(Arc<Queue<T>>);

/// The [`Handler`] that fills an [`Inbox`]. Clones let several endpoints share one.
pub struct Feed<T = Event> {
    queue: Arc<Queue<T>>,
    batch: Vec<T>,
}

struct Queue<T> {
    reactor: Arc<Shared>,
    /// The page that an item carries.
    page: fn(&T) -> Option<&Page>,
    state: Mutex<QueueContents<T>>,
    filled: Notifier,
}

struct QueueContents<T> {
    items: VecDeque<T>,
    feeds: usize,
    backlog: Option<Backlog<T>>,
    /// The inbox has been dropped.
    abandoned: bool,
    signal: Option<Signal>,
}

impl Handle {
    /// A handler for [`listen`](Handle::listen) or [`connect`](Handle::connect), and the queue
    /// that it fills.
    pub fn inbox(&self) -> (Feed, Inbox) {
        self.new_inbox(
            |event| if let Event::Page(page) = event { Some(page) } else { None },
            Some(Backlog::new()),
        )
    }

    /// An inbox for a [pattern](crate::pattern)'s own items. `page` finds the page that an item
    /// carries, which is marked as delivered when the item is taken. The handler that fills it
    /// should therefore [mark pages itself](Handler::marks_delivered).
    pub fn inbox_of<T>(&self, page: fn(&T) -> Option<&Page>) -> (Feed<T>, Inbox<T>) {
        self.new_inbox(page, None)
    }

    /// As [`inbox_of`](Handle::inbox_of), with the limits of an inbox of events.
    #[doc(hidden)]
    pub fn bounded_inbox<T: Bounded>(&self, page: fn(&T) -> Option<&Page>) -> (Feed<T>, Inbox<T>) {
        self.new_inbox(page, Some(Backlog::new()))
    }

    fn new_inbox<T>(
        &self,
        page: fn(&T) -> Option<&Page>,
        backlog: Option<Backlog<T>>,
    ) -> (Feed<T>, Inbox<T>) {
        let state = QueueContents {
            items: VecDeque::with_capacity(64),
            feeds: 0,
            backlog,
            abandoned: false,
            signal: None,
        };
        let queue = Arc::new(Queue {
            reactor: self.0.shared.clone(),
            page,
            state: Mutex::new(state),
            filled: Notifier::default(),
        });
        (Feed::new(&queue), Inbox(queue))
    }
}

impl<T> QueueContents<T> {
    fn pop(&mut self) -> Option<T> {
        let Some(backlog) = &mut self.backlog else { return self.items.pop_front() };
        backlog
            .take_report()
            .or_else(|| self.items.pop_front().inspect(|item| backlog.remove(item)))
    }

    /// Leaves in `batch` the items that do not fit. True if that starts a gap.
    fn append(&mut self, batch: &mut Vec<T>) -> bool {
        let Some(backlog) = &mut self.backlog else {
            self.items.extend(batch.drain(..));
            return false;
        };
        let (had_gap, mut queued) = (backlog.has_gap(), self.items.len());
        self.items.extend(batch.extract_if(.., |item| {
            let fits = backlog.admit(item, queued);
            queued += usize::from(fits);
            fits
        }));
        backlog.has_gap() && !had_gap
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the endpoint has closed")
}

impl<T> Queue<T> {
    /// The next item. The error says whether there can be no more.
    fn pop(&self) -> Result<T, bool> {
        if self.reactor.is_inherited() {
            return Err(true);
        }
        let mut state = lock(&self.state);
        let item = state.pop().ok_or(state.feeds == 0);
        if let Err(false) = item {
            self.filled.clear();
        }
        item
    }

    /// The result of a wait, unless it must go on.
    fn attempt(&self) -> Option<Result<T>> {
        match self.pop() {
            Ok(item) => Some(Ok(item)),
            Err(finished) => finished.then(|| self.reactor.check_process().and(Err(closed()))),
        }
    }

    fn hand_over(&self, item: T) -> T {
        if let Some(page) = (self.page)(&item) {
            page.mark_delivered();
        }
        item
    }
}

impl<T> Inbox<T> {
    /// The next event, if there is one now.
    pub fn try_recv(&self) -> Option<T> {
        self.0.pop().ok().map(|item| self.0.hand_over(item))
    }

    /// As [`recv`](Inbox::recv), to `.await` on any executor, with no timeout. An event leaves the
    /// queue only in the poll that returns it, so dropping the future loses nothing.
    pub async fn recv_async(&self) -> Result<T> {
        self.0.filled.until(|| self.0.attempt()).await.map(|item| self.0.hand_over(item))
    }

    /// A descriptor for epoll or another event loop, with either kind of triggering. When it is
    /// readable, call [`try_recv`](Inbox::try_recv) until that gives `None`. Do not read it. It
    /// stays readable once the inbox [is finished](Inbox::is_finished).
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.0.reactor.check_process()?;
        self.0.filled.descriptor()
    }

    /// True if the inbox is empty, and there can be no more events.
    pub fn is_finished(&self) -> bool {
        if self.0.reactor.is_inherited() {
            return true;
        }
        let state = lock(&self.0.state);
        state.feeds == 0
            && state.items.is_empty()
            && !state.backlog.as_ref().is_some_and(Backlog::has_gap)
    }

    /// Waits for the next event. Fails with [`ErrorKind::TimedOut`], or with
    /// [`ErrorKind::Closed`] once there can be no more.
    pub fn recv(&self, timeout: Duration) -> Result<T> {
        self.take(timeout).map(|item| self.0.hand_over(item))
    }

    /// As [`recv`](Inbox::recv), but a page counts as delivered only once `store` has returned
    /// `Ok` for it. If `store` fails, the page's link ends, its peer is told why, and this returns
    /// the error.
    pub fn recv_storing(
        &self,
        timeout: Duration,
        store: impl FnOnce(&Page) -> Result<()>,
    ) -> Result<T> {
        let item = self.take(timeout)?;
        if let Some(page) = (self.0.page)(&item) {
            store(page).inspect_err(|error| page.peer().abort(error.clone()))?;
        }
        Ok(self.0.hand_over(item))
    }

    /// Raises `signal` now, whenever events have been queued, and once there can be no more. Its
    /// callback can then call [`try_recv`](Inbox::try_recv) until that gives `None`. The signal is
    /// kept until the last [`Feed`] has gone, or another is set.
    pub fn set_signal(&self, signal: Signal) {
        if self.0.reactor.is_inherited() {
            return;
        }
        let mut state = lock(&self.0.state);
        signal.raise();
        if state.feeds > 0 {
            let _replaced = state.signal.replace(signal);
            drop(state);
        }
    }

    fn take(&self, timeout: Duration) -> Result<T> {
        self.0.reactor.may_block()?;
        self.0.filled.wait(timeout, || self.0.attempt()).unwrap_or_else(|| {
            Err(Error::new(ErrorKind::TimedOut, format_args!("nothing came within {timeout:?}")))
        })
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        if self.0.reactor.is_inherited() {
            return;
        }
        let mut state = lock(&self.0.state);
        state.abandoned = true;
        // Dropped after the lock is released, since a page that was not taken ends its link.
        let _untaken = (mem::take(&mut state.items), state.signal.take());
        drop(state);
    }
}

impl<T> Feed<T> {
    fn new(queue: &Arc<Queue<T>>) -> Feed<T> {
        lock(&queue.state).feeds += 1;
        Feed { queue: queue.clone(), batch: Vec::with_capacity(64) }
    }

    /// Adds an item to the batch that the next [`commit`](Feed::commit) queues. Nothing bounds a
    /// pattern's own items, so watch the [`backlog`](Feed::backlog) of those that carry no page.
    pub fn push(&mut self, item: T) {
        self.batch.push(item);
    }

    /// How many items the application has not taken.
    pub fn backlog(&self) -> usize {
        self.batch.len() + lock(&self.queue.state).items.len()
    }

    /// Queues the batch, with one lock and at most one wake-up. Call it in
    /// [`Handler::after_batch`]. Dropping the feed commits too.
    pub fn commit(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let mut state = lock(&self.queue.state);
        if state.abandoned {
            drop(state);
            return self.batch.clear();
        }
        let overflows = state.append(&mut self.batch);
        state.signal.iter().for_each(Signal::raise);
        drop(state);
        self.batch.clear();
        self.queue.filled.notify();
        if overflows {
            log::warn!(
                "an inbox is not being read: {MOST_NOTICES} returned keys and notices, or \
                 {MOST_LINK_EVENTS} starts and ends of links, wait in it, so more are only counted \
                 in a Skipped event; read it, or use a handler or an endpoint that has no events"
            );
        }
    }
}

impl Handler for Feed {
    fn handle(&mut self, event: Event) {
        self.push(event);
    }

    fn after_batch(&mut self) {
        self.commit();
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}

impl<T> Clone for Feed<T> {
    fn clone(&self) -> Feed<T> {
        Feed::new(&self.queue)
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        if self.queue.reactor.is_inherited() {
            return;
        }
        self.commit();
        let mut state = lock(&self.queue.state);
        state.feeds -= 1;
        // The signal's callback may own the inbox, and would then keep both alive.
        let signal = if state.feeds == 0 { state.signal.take() } else { None };
        drop(state);
        signal.inspect(Signal::raise);
        self.queue.filled.notify();
    }
}

impl<T> fmt::Debug for Inbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Inbox")
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Feed")
    }
}
