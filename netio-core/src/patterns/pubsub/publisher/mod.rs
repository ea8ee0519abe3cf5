//! Opening and closing a publisher and its handles, and waiting for room.

mod awaiting;
mod drops;
mod event;
mod handler;
mod latest;
mod link;
mod publish;
mod readiness;
mod room;
mod routes;
mod runs;
mod shared_keys;
mod status;
mod subscription;
mod table;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use event::PublisherEvent;
use handler::{Callback, PublisherHandler};
use link::SubscriberLink;
use routes::Routes;
pub use status::{Observer, PublisherStatus, SubscriberStatus};
use table::Subscribers;

use crate::address::{Address, ToAddress};
use crate::endpoint::pattern::{LinkOptions, Service, retry_until};
use crate::endpoint::{Listener, Settings};
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::lock;
use crate::reactor::{Handle, Signal, Watch};

/// Listens for subscribers, and sends each message to those that want its tag.
///
/// Each thread that publishes, the reactor's or any other, has a
/// [handle of its own](Publisher::try_clone). A message reaches every lossless subscriber of its
/// tag or none, so a refused one can be tried again without duplicates. Dropping the last handle
/// closes the links, which drain for up to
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
    /// Set when the table has changed, and `routes` and `links` must follow it.
    changed: Arc<AtomicBool>,
    routes: Routes,
    links: Vec<SubscriberLink>,
    closed: bool,
    subscribers: Arc<Subscribers>,
    /// Its place among the table's handles.
    place: usize,
    handle: Handle,
    /// Made once, since a readout may meet it with every fragment.
    no_subscribers: Error,
    endpoint: Arc<Endpoint>,
}

/// What lasts for as long as any handle of a publisher does.
struct Endpoint {
    subscribers: Arc<Subscribers>,
    /// What subscribers call it.
    name: String,
    /// Has the reactor return the keys that no link will.
    settled: Signal,
    /// Has the reactor send a writable event that no link caused.
    writable: Signal,
    listener: Listener,
    /// Makes the last reports if the reactor goes before the publisher does.
    _shutdown: Watch,
}

impl Endpoint {
    /// Takes the publisher out of its directory, and waits for that if this thread may.
    fn withdraw(&self) {
        let Some(announcement) = self.subscribers.lock().announcement.clone() else { return };
        announcement.stop();
        if self.subscribers.handle.check_may_block().is_ok() {
            announcement.wait_withdrawn();
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.subscribers.close();
        self.withdraw();
    }
}

impl Publisher {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        settings: &Settings,
        handler: impl FnMut(PublisherEvent) + Send + 'static,
    ) -> Result<Publisher> {
        let subscribers = Subscribers::new(handle);
        let place = subscribers.add_handle()?;
        let callback: Callback = Arc::new(Mutex::new(Box::new(handler)));
        let link_handler = PublisherHandler::new(subscribers.clone(), callback.clone());
        let mut options = LinkOptions::new(Service::PUBSUB);
        options.settings = settings.clone();
        let closing = subscribers.clone();
        let endpoint = Endpoint {
            listener: handle.listen_with(address, &options, link_handler)?,
            _shutdown: handle.before_shutdown(move || closing.close())?,
            name: settings.name.as_ref().unwrap_or(&handle.config().name).clone(),
            settled: handle.signal(handler::return_settled(subscribers.clone(), callback.clone())),
            writable: handle.signal(move || lock(&callback)(PublisherEvent::Writable)),
            subscribers,
        };
        Ok(Publisher::new(Arc::new(endpoint), place))
    }

    fn new(endpoint: Arc<Endpoint>, (place, changed): (usize, Arc<AtomicBool>)) -> Publisher {
        Publisher {
            changed,
            routes: Routes::default(),
            links: Vec::new(),
            closed: false,
            subscribers: endpoint.subscribers.clone(),
            place,
            handle: endpoint.subscribers.handle.clone(),
            no_subscribers: Error::from(SendError::NoSubscribers)
                .during("publish on", endpoint.listener.address()),
            endpoint,
        }
    }

    /// Another handle of this publisher, for another thread. Each fills pages of its own, so they
    /// share no lock for a copied message, and each one's messages stay in order. Subscribers,
    /// events, runs and closing are common to all.
    ///
    /// It sets a page of the pool aside for each subscriber, and fails if the pool has too few.
    pub fn try_clone(&self) -> Result<Publisher> {
        if self.handle.is_inherited() {
            return Err(self.explain(SendError::Closed));
        }
        let place = self.subscribers.add_handle().map_err(|error| self.during(error))?;
        Ok(Publisher::new(self.endpoint.clone(), place))
    }

    /// Where it really listens: with port 0, the port that it was given.
    pub fn address(&self) -> &Address {
        self.endpoint.listener.address()
    }

    /// Its run, its subscribers, and what it is waiting for.
    pub fn status(&self) -> PublisherStatus {
        self.observer().status()
    }

    /// A way for other threads to read the [`status`](Publisher::status).
    pub fn observer(&self) -> Observer {
        Observer { subscribers: self.subscribers.clone(), address: self.address().clone() }
    }

    /// After [`SendError::Full`] or [`SendError::NotConnected`], waits until another try is
    /// worthwhile.
    pub fn wait_writable(&self, timeout: Duration) -> Result<()> {
        self.check_may_block()?;
        if self.wait_for_room(timeout) {
            return Ok(());
        }
        let status = self.status();
        let full = status.missing_tags.is_empty()
            || status.subscribers.iter().any(|it| it.holding_up.is_some());
        Err(self.explain(if full { SendError::Full } else { SendError::NotConnected }))
    }

    /// Sends what this handle has accepted without waiting for pages to fill. Returns at once.
    pub fn flush(&mut self) {
        self.links.iter_mut().for_each(|link| link.sender.flush());
    }

    /// Takes no more messages or subscribers, on any handle, and returns at once. What was
    /// accepted drains, and each subscriber has [`Left`](PublisherEvent::Left) within `timeout`.
    pub fn start_close(&mut self, timeout: Duration) {
        self.subscribers.close();
        self.catch_up();
        self.endpoint.listener.start_close(timeout);
    }

    /// Closes, and waits until every subscriber has left and the port is free. Fails if a lossless
    /// one that was still there did not confirm everything.
    pub fn close(&mut self, timeout: Duration) -> Result<()> {
        self.handle.check_may_block().map_err(|error| error.during("close", self.address()))?;
        let before = self.status();
        self.start_close(timeout);
        self.endpoint.listener.close(timeout)?;
        self.endpoint.withdraw();
        // The events are already queued, so this wait is long only if a handler blocks.
        self.subscribers.wait(Duration::from_secs(5), |table| table.present == 0);
        before.first_loss().map_or(Ok(()), Err)
    }

    #[inline]
    fn follow_changes(&mut self) {
        if self.changed.load(Ordering::Acquire) {
            self.catch_up();
        }
    }

    /// Copies the table. A closed publisher is left with no links, which is how a publish finds
    /// out.
    #[cold]
    fn catch_up(&mut self) {
        let mut table = self.subscribers.lock();
        table.update(self.place, &mut self.links);
        self.closed = table.closed;
        self.routes.required = if self.closed { Arc::default() } else { table.required.clone() };
        self.routes.reset(self.links.len());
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
            |publisher, limit| {
                let left = limit.checked_duration_since(Instant::now())?;
                publisher.wait_for_room(left).then_some(publisher)
            },
        )
        .map_err(|refusal| self.explain(refusal))
    }

    #[cold]
    fn wait_for_room(&self, timeout: Duration) -> bool {
        self.subscribers.wait(timeout, |table| !table.is_refused(self.place))
    }

    fn explain(&self, refusal: SendError) -> Error {
        self.during(match refusal {
            SendError::NoSubscribers => return self.no_subscribers.clone(),
            SendError::Full => Error::new(ErrorKind::TimedOut, self.status().describe_holdup()),
            SendError::NotConnected => {
                Error::new(ErrorKind::TimedOut, readiness::describe_missing(&self.missing_tags()))
            }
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
        self.subscribers.lock().handles.try_remove(self.place);
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Publisher({})", self.address())
    }
}
