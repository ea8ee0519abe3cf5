//! A queue from the reactor's thread to the application's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use crate::error::{Error, ErrorKind, Result};
use crate::peer::event::{Event, Handler, Internal};
use crate::peer::page::Page;
use crate::peer::shared::Shared;
use crate::reactor::Handle;
use crate::sync::{self, Condvar, Mutex, lock};
use crate::time::deadline;

/// Events that wait for a thread to take them.
///
/// A page counts as delivered when it is taken from here. If the inbox is dropped first, the
/// page's link ends, so that its sender learns which messages were not.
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
    filled: Condvar,
}

struct QueueContents<T> {
    items: VecDeque<T>,
    feeds: usize,
    waiters: usize,
    abandoned: bool,
}

impl Handle {
    /// A handler for [`listen`](Handle::listen) or [`connect`](Handle::connect), and the queue
    /// that it fills.
    pub fn inbox(&self) -> (Feed, Inbox) {
        self.inbox_of(|event| if let Event::Page(page) = event { Some(page) } else { None })
    }

    /// An inbox for a pattern's own items. Its handler must defer delivery.
    pub(crate) fn inbox_of<T>(&self, page: fn(&T) -> Option<&Page>) -> (Feed<T>, Inbox<T>) {
        let state = QueueContents {
            items: VecDeque::with_capacity(64),
            feeds: 0,
            waiters: 0,
            abandoned: false,
        };
        let queue = Arc::new(Queue {
            reactor: self.0.shared.clone(),
            page,
            state: Mutex::new(state),
            filled: Condvar::new(),
        });
        (Feed::new(&queue), Inbox(queue))
    }
}

impl<T> Queue<T> {
    fn hand_over(&self, item: T) -> T {
        if let Some(page) = (self.page)(&item) {
            page.hand_over();
            page.peer().wake();
        }
        item
    }

    fn discard(&self, item: T) {
        if let Some(page) = (self.page)(&item) {
            page.peer().abort(Error::new(
                ErrorKind::Closed,
                "the receiving application has stopped taking messages",
            ));
        }
    }
}

impl<T> Inbox<T> {
    /// The next event, if there is one now.
    pub fn try_recv(&self) -> Option<T> {
        let item = lock(&self.0.state).items.pop_front();
        item.map(|item| self.0.hand_over(item))
    }

    /// Waits for the next event. Fails with [`ErrorKind::TimedOut`], or with
    /// [`ErrorKind::Closed`] once there can be no more.
    pub fn recv(&self, timeout: Duration) -> Result<T> {
        self.take(timeout).map(|item| self.0.hand_over(item))
    }

    /// As `recv`, but a page counts as delivered only once `store` has taken it. If that fails,
    /// the page's link ends, and its peer is told why.
    pub(crate) fn recv_storing(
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

    fn take(&self, timeout: Duration) -> Result<T> {
        self.0.reactor.may_block()?;
        let (mut state, mut limit) = (lock(&self.0.state), None);
        loop {
            if let Some(item) = state.items.pop_front() {
                return Ok(item);
            }
            if state.feeds == 0 {
                return Err(Error::new(ErrorKind::Closed, "the endpoint has closed"));
            }
            state.waiters += 1;
            let woken = sync::wait_until(
                &self.0.filled,
                state,
                *limit.get_or_insert_with(|| deadline(timeout)),
            );
            let expired = woken.is_err();
            state = woken.unwrap_or_else(|state| state);
            state.waiters -= 1;
            if expired {
                return Err(Error::new(
                    ErrorKind::TimedOut,
                    format_args!("nothing came within {timeout:?}"),
                ));
            }
        }
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.abandoned = true;
        let items = mem::take(&mut state.items);
        drop(state);
        items.into_iter().for_each(|item| self.0.discard(item));
    }
}

impl<T> Feed<T> {
    fn new(queue: &Arc<Queue<T>>) -> Feed<T> {
        lock(&queue.state).feeds += 1;
        Feed { queue: queue.clone(), batch: Vec::with_capacity(64) }
    }

    /// The item waits for `commit`.
    pub(crate) fn push(&mut self, item: T) {
        self.batch.push(item);
    }

    /// How many items the application has not taken.
    pub(crate) fn backlog(&self) -> usize {
        self.batch.len() + lock(&self.queue.state).items.len()
    }

    /// Queues the batch, with one lock and at most one wake-up.
    pub(crate) fn commit(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let mut state = lock(&self.queue.state);
        if state.abandoned {
            drop(state);
            return self.batch.drain(..).for_each(|item| self.queue.discard(item));
        }
        state.items.extend(self.batch.drain(..));
        let wakes = state.waiters > 0;
        drop(state);
        if wakes {
            self.queue.filled.notify_all();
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

    fn defers_delivery(&self, _: Internal) -> bool {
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
        self.commit();
        lock(&self.queue.state).feeds -= 1;
        self.queue.filled.notify_all();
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
