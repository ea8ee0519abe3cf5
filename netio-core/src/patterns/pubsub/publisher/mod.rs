//! Opening and closing a publisher, ending its runs, and waiting for its subscribers.

mod event;
mod link;
mod publish;
mod routes;
mod shared_keys;
mod subscribers;

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use event::PublisherEvent;
use link::SubscriberLink;
use routes::Routes;
use subscribers::{Callback, PublisherHandler, SubscriberTable, Subscribers};

use super::{Mode, wire};
use crate::address::{Address, ToAddress};
use crate::endpoint::Listener;
use crate::endpoint::pattern::{LinkOptions, Service, retry_until};
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::deadline;
use crate::peer::Peer;
use crate::reactor::{Handle, Signal};

/// Listens for subscribers, and sends each message to those that want its tag.
///
/// One thread publishes at a time, the reactor's or any other. A message reaches every lossless
/// subscriber of its tag or none, so a refused one can be tried again without duplicates. Dropping
/// the publisher closes its links, which drain for up to
/// [`close_timeout`](crate::Config::close_timeout).
///
/// ```no_run
/// # use std::time::Duration;
/// # fn read_out(net: netio_core::Handle) -> netio_core::Result<()> {
/// let patience = Duration::from_secs(10);
/// let mut publisher = net.publisher("tcp://127.0.0.1:7000", |event| println!("{event:?}"))?;
/// publisher.wait_subscribers(1, patience)?;
/// for channel in 0..48 {
///     publisher.publish(channel, b"fragment", patience)?;
/// }
/// publisher.end_run(1, patience)?;
/// publisher.close(patience)
/// # }
/// ```
#[must_use = "dropping a publisher closes it"]
pub struct Publisher {
    subscribers: Arc<Subscribers>,
    routes: Routes,
    links: Vec<SubscriberLink>,
    closed: bool,
    handle: Handle,
    /// Has the reactor return the keys that no link will.
    settled: Signal,
    /// Made once, since a readout may meet it with every fragment.
    no_subscribers: Error,
    listener: Listener,
}

impl Publisher {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        handler: impl FnMut(PublisherEvent) + Send + 'static,
    ) -> Result<Publisher> {
        let (subscribers, callback): (Arc<Subscribers>, Callback) =
            (Arc::default(), Arc::new(Mutex::new(Box::new(handler))));
        let link_handler = PublisherHandler::new(subscribers.clone(), callback.clone());
        let options = LinkOptions::new(Service::PUBSUB);
        let listener = handle.listen_with(address, &options, link_handler)?;
        Ok(Publisher {
            settled: handle.signal(subscribers::return_settled(subscribers.clone(), callback)),
            subscribers,
            routes: Routes::default(),
            links: Vec::new(),
            closed: false,
            handle: handle.clone(),
            no_subscribers: Error::from(SendError::NoSubscribers)
                .during("publish on", listener.address()),
            listener,
        })
    }
}

fn subscribed(state: &SubscriberTable) -> impl Iterator<Item = &Peer> {
    state
        .subscriptions
        .values()
        .filter(|subscription| !subscription.tags.is_empty())
        .map(|subscription| &subscription.peer)
}

impl Publisher {
    /// Where it really listens: with port 0, the port that it was given.
    pub fn address(&self) -> &Address {
        self.listener.address()
    }

    /// The subscribers that hold at least one tag now, oldest first.
    pub fn subscribers(&self) -> Vec<Peer> {
        subscribed(&self.subscribers.lock()).cloned().collect()
    }

    /// Waits until there are at least `count` [subscribers](Publisher::subscribers).
    pub fn wait_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        let there = |state: &SubscriberTable| subscribed(state).count();
        self.check_may_block()?;
        self.subscribers.wait(deadline(timeout), |state| there(state) >= count || state.ended);
        let state = self.subscribers.lock();
        match there(&state) {
            there if there >= count => Ok(()),
            _ if state.ended => Err(self.explain(SendError::Closed)),
            there => {
                let cause = format!("{there} of {count} subscribers came within {timeout:?}");
                Err(self.during(Error::new(ErrorKind::TimedOut, cause)))
            }
        }
    }

    /// After [`SendError::Full`], waits until another try is worthwhile.
    pub fn wait_writable(&self, timeout: Duration) -> Result<()> {
        self.check_may_block()?;
        let has_room = self.wait_for_room(deadline(timeout));
        has_room.then_some(()).ok_or_else(|| self.explain(SendError::Full))
    }

    /// Sends what has been accepted without waiting for pages to fill. Returns at once.
    pub fn flush(&mut self) {
        self.links.iter_mut().for_each(|link| link.sender.flush());
    }

    /// Flushes, and sends every subscriber the marker that ends run number `run`. The next run
    /// starts with the next message, on the same links.
    ///
    /// A marker needs no page, and is never dropped. It is refused as full only while a lossless
    /// subscriber is thousands of markers behind; a lossy one that far behind is cut off.
    pub fn try_end_run(&mut self, run: u64) -> Result<(), SendError> {
        let subscribers = self.subscribers.clone();
        // The lock keeps confirmations from taking the room that is found here.
        let mut state = subscribers.lock();
        self.update(&mut state)?;
        let mut lossless = self.links.iter().filter(|link| link.mode == Mode::Lossless);
        if lossless.any(|link| link.sender.peer().prepare_note() == Err(SendError::Full)) {
            state.refused = true;
            return Err(SendError::Full);
        }
        for link in &self.links {
            let peer = link.sender.peer();
            let mark = |()| peer.send_note((run, wire::END_OF_RUN), &[]);
            if link.report_drops().and_then(mark) == Err(SendError::Full) {
                let cause = "the lossy subscriber is too far behind to be told of the run's end";
                peer.abort(Error::new(ErrorKind::OutOfResources, cause));
            }
        }
        Ok(())
    }

    /// As [`try_end_run`](Publisher::try_end_run), but waits up to `timeout` for room.
    pub fn end_run(&mut self, run: u64, timeout: Duration) -> Result<()> {
        self.retry_until(timeout, |publisher| publisher.try_end_run(run))
    }

    /// Takes no more messages or subscribers, and returns at once. What was accepted drains, and
    /// each subscriber has [`Left`](PublisherEvent::Left) within `timeout`.
    pub fn start_close(&mut self, timeout: Duration) {
        self.release_links();
        self.listener.start_close(timeout);
    }

    /// Closes, and waits until every subscriber has left and the port is free. Fails if a lossless
    /// one that was still there did not confirm everything.
    pub fn close(&mut self, timeout: Duration) -> Result<()> {
        self.handle.check_may_block().map_err(|error| error.during("close", self.address()))?;
        let lossless: Vec<_> = (self.subscribers.lock().subscriptions.values())
            .filter(|subscription| subscription.mode == Mode::Lossless)
            .map(|subscription| subscription.peer.clone())
            .collect();
        self.release_links();
        self.listener.close(timeout)?;
        // The events are already queued, so this wait is long only if a handler blocks.
        self.subscribers.wait(deadline(Duration::from_secs(5)), |state| state.present == 0);
        lossless.iter().find_map(Peer::error).map_or(Ok(()), Err)
    }

    fn release_links(&mut self) {
        self.closed = true;
        for link in self.links.drain(..) {
            let _ = link.report_drops();
        }
        self.routes.reset(0);
    }

    /// Applies the changes of subscriptions that the reactor has made, if any.
    fn update(&mut self, state: &mut SubscriberTable) -> Result<(), SendError> {
        if !self.closed && self.subscribers.changed.load(Ordering::Acquire) {
            self.closed = state.ended;
            self.subscribers.update(state, &mut self.links);
            self.routes.reset(self.links.len());
        }
        if self.closed { Err(SendError::Closed) } else { Ok(()) }
    }

    #[inline]
    fn retry_until(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Publisher) -> Result<(), SendError>,
    ) -> Result<()> {
        self.check_may_block()?;
        retry_until(
            &mut *self,
            timeout,
            |publisher| attempt(publisher),
            |publisher, limit| publisher.wait_for_room(limit).then_some(publisher),
        )
        .map_err(|refusal| match refusal {
            SendError::NoSubscribers => self.no_subscribers.clone(),
            _ => self.explain(refusal),
        })
    }

    #[cold]
    fn wait_for_room(&self, limit: Instant) -> bool {
        self.subscribers.wait(limit, |state| !state.refused)
    }

    fn explain(&self, refusal: SendError) -> Error {
        self.during(match refusal {
            SendError::Full => Error::new(ErrorKind::TimedOut, "a lossless subscriber stayed full"),
            SendError::Closed => Error::new(ErrorKind::Closed, "the publisher is closed"),
            _ => refusal.into(),
        })
    }

    #[inline]
    fn check_may_block(&self) -> Result<()> {
        self.handle.check_may_block().map_err(|error| self.during(error))
    }

    fn during(&self, error: Error) -> Error {
        error.during("publish on", self.address())
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.release_links();
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Publisher({})", self.address())
    }
}
