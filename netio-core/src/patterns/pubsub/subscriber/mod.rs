//! The subscriber.

mod event;
mod handler;
mod source;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

pub use event::{Received, SubscriberEvent};
use source::Source;

use super::{Mode, Tags};
use crate::address::{Address, ToAddress};
use crate::endpoint::{Feed, Inbox};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::{deadline, lock};
use crate::peer::page::Page;
use crate::reactor::{Handle, Signal};

/// Takes the messages of some tags from any number of publishers.
///
/// A publisher need not be there yet. When its link ends, the subscriber tries again until it is
/// back with the same tags, and then reports the [gap](SubscriberEvent::Gap). A message counts as
/// delivered when its page is taken from here; dropping the subscriber with pages untaken ends
/// their links as lost.
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::pubsub::{Mode, Received, SubscriberEvent};
/// # fn watch(net: netio_core::Handle) -> netio_core::Result<()> {
/// let mut subscriber = net.subscriber(Mode::Lossy);
/// subscriber.subscribe("tcp://127.0.0.1:7000", [1, 5, 9])?;
/// subscriber.subscribe("tcp://127.0.0.1:7001", ..)?;
/// loop {
///     match subscriber.recv_message(Duration::MAX)? {
///         Received::Message(_, message) => println!("tag {}", message.tag),
///         Received::Event(SubscriberEvent::Dropped { messages, .. }) => println!("-{messages}"),
///         Received::Event(_) => {}
///     }
/// }
/// # }
/// ```
#[must_use = "dropping a subscriber ends its subscriptions"]
pub struct Subscriber {
    handle: Handle,
    mode: Mode,
    inbox: Inbox<SubscriberEvent>,
    /// The page that is being taken one message at a time.
    page: Mutex<Option<Page>>,
    requests: AtomicU64,
    /// `None` once it is closing.
    open: Mutex<Option<Sources>>,
}

struct Sources {
    sources: HashMap<Address, Arc<Source>>,
    feed: Weak<Feed<SubscriberEvent>>,
    /// Has the reactor own that feed, so that the inbox ends if the reactor does.
    _owner: Signal,
}

impl Subscriber {
    pub(in crate::patterns) fn open(handle: &Handle, mode: Mode) -> Subscriber {
        let (feed, inbox) = handle.inbox_of(|event| match event {
            SubscriberEvent::Page(page) => Some(page),
            _ => None,
        });
        let feed = Arc::new(feed);
        let open = Sources {
            sources: HashMap::new(),
            feed: Arc::downgrade(&feed),
            _owner: handle.signal(move || _ = Arc::as_ptr(&feed)),
        };
        Subscriber {
            handle: handle.clone(),
            mode,
            inbox,
            page: Mutex::new(None),
            requests: AtomicU64::new(0),
            open: Mutex::new(Some(open)),
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the subscriber or its reactor has been closed")
}

impl Subscriber {
    /// Asks `publisher` for more tags, without waiting for it. `tags` is a tag, an array, a range,
    /// `..` for all, or [`Tags`].
    ///
    /// Returns the request's number, for [`Confirmed`](SubscriberEvent::Confirmed). Numbers rise.
    /// A request that would exceed [`MAX_RANGES`](super::MAX_RANGES) fails, and changes nothing.
    pub fn subscribe(&self, publisher: impl ToAddress, tags: impl Into<Tags>) -> Result<u64> {
        let address = publisher.to_address()?;
        self.add(&address, tags.into()).map_err(|error| error.during("subscribe at", address))
    }

    fn add(&self, address: &Address, tags: Tags) -> Result<u64> {
        let mut guard = lock(&self.open);
        let open = guard.as_mut().ok_or_else(closed)?;
        let feed = open.feed.upgrade().ok_or_else(closed)?;
        if let Some(source) = open.sources.get(address) {
            return source.request(true, tags, || self.next_number());
        }
        let source = Source::new(self.handle.clone(), address.clone(), self.mode);
        let number = source.request(true, tags, || self.next_number())?;
        open.sources.insert(address.clone(), source.clone());
        // Dialing waits for the reactor, where a handler may be about to subscribe too.
        drop(guard);
        source.dial(Feed::clone(&feed)).inspect_err(|_| self.forget(address, Duration::ZERO))?;
        Ok(number)
    }

    /// Gives up tags, as [`subscribe`](Subscriber::subscribe) asks for them. Their messages may
    /// still come until the confirmation, and so may one whose publish had begun by then.
    pub fn unsubscribe(&self, publisher: impl ToAddress, tags: impl Into<Tags>) -> Result<u64> {
        let (address, tags) = (publisher.to_address()?, tags.into());
        let remove = |open: &Sources| match open.sources.get(&address) {
            Some(source) => source.request(false, tags, || self.next_number()),
            None => Err(Error::new(ErrorKind::InvalidInput, "nothing was subscribed to there")),
        };
        let removed = lock(&self.open).as_ref().ok_or_else(closed).and_then(remove);
        removed.map_err(|error| error.during("unsubscribe at", &address))
    }

    fn next_number(&self) -> u64 {
        self.requests.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Waits until every publisher has confirmed every request so far, or one has refused us. A
    /// confirmation travels behind the messages before it, so pages that are not taken delay it.
    pub fn wait_confirmed(&self, timeout: Duration) -> Result<()> {
        self.handle.check_may_block()?;
        let sources = |open: &Sources| open.sources.values().cloned().collect::<Vec<_>>();
        let sources = lock(&self.open).as_ref().map(sources).ok_or_else(closed)?;
        let limit = deadline(timeout);
        sources.iter().try_for_each(|source| source.wait_confirmed(limit))
    }

    /// Forgets a publisher and its tags, and starts to close the link with it, if there is one.
    /// What it has accepted still comes, for up to `timeout`. Only a bad URL makes this fail.
    pub fn disconnect(&self, publisher: impl ToAddress, timeout: Duration) -> Result<()> {
        self.forget(&publisher.to_address()?, timeout);
        Ok(())
    }

    fn forget(&self, publisher: &Address, timeout: Duration) {
        let source = lock(&self.open).as_mut().and_then(|open| open.sources.remove(publisher));
        source.into_iter().for_each(|source| source.start_close(timeout));
    }

    /// [Disconnects](Subscriber::disconnect) from every publisher for good. After the last event,
    /// [`recv`](Subscriber::recv) fails with [`ErrorKind::Closed`].
    pub fn start_close(&self, timeout: Duration) {
        let open = lock(&self.open).take();
        let sources = open.iter().flat_map(|open| open.sources.values());
        sources.for_each(|source| source.start_close(timeout));
    }

    /// The next event, if there is one now.
    pub fn try_recv(&self) -> Option<SubscriberEvent> {
        self.rest_of_page().or_else(|| self.inbox.try_recv())
    }

    /// Waits for the next event. Fails with [`ErrorKind::TimedOut`], or with
    /// [`ErrorKind::Closed`] once there can be no more.
    pub fn recv(&self, timeout: Duration) -> Result<SubscriberEvent> {
        self.rest_of_page().map_or_else(|| self.inbox.recv(timeout), Ok)
    }

    /// As [`Inbox::recv_storing`]. The rest of a page that
    /// [`recv_message`](Subscriber::recv_message) has begun is stored too, but counts as delivered
    /// already.
    pub fn recv_storing(
        &self,
        timeout: Duration,
        store: impl FnOnce(&Page) -> Result<()>,
    ) -> Result<SubscriberEvent> {
        match self.rest_of_page() {
            Some(SubscriberEvent::Page(page)) => {
                store(&page).inspect_err(|error| page.peer().abort(error.clone()))?;
                Ok(SubscriberEvent::Page(page))
            }
            _ => self.inbox.recv_storing(timeout, store),
        }
    }

    /// As [`Inbox::set_signal`]. There can be no more events once the subscriber or its reactor
    /// has closed, and its links have ended.
    pub fn set_signal(&self, signal: Signal) {
        self.inbox.set_signal(signal);
    }

    fn rest_of_page(&self) -> Option<SubscriberEvent> {
        lock(&self.page).take().filter(|page| page.len() > 0).map(SubscriberEvent::Page)
    }

    /// As [`try_recv`](Subscriber::try_recv), but gives a page's messages one by one.
    #[inline]
    pub fn try_recv_message(&mut self) -> Option<Received<'_>> {
        self.next_message(|inbox| inbox.try_recv().ok_or(())).ok()
    }

    /// As [`recv`](Subscriber::recv), but gives a page's messages one by one. The two can be mixed.
    #[inline]
    pub fn recv_message(&mut self, timeout: Duration) -> Result<Received<'_>> {
        self.next_message(|inbox| inbox.recv(timeout))
    }

    #[inline]
    fn next_message<E>(
        &mut self,
        take: impl FnOnce(&Inbox<SubscriberEvent>) -> Result<SubscriberEvent, E>,
    ) -> Result<Received<'_>, E> {
        let current = self.page.get_mut().unwrap_or_else(PoisonError::into_inner);
        // A finished page goes first: its credit may be what the next one waits for.
        current.take_if(|page| page.len() == 0);
        let page = match current {
            Some(page) => page,
            None => match take(&self.inbox)? {
                SubscriberEvent::Page(page) => current.insert(page),
                event => return Ok(Received::Event(event)),
            },
        };
        let (publisher, message) = page.pop_front().expect("an empty page has been dropped");
        Ok(Received::Message(publisher, message))
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.start_close(self.handle.config().close_timeout);
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subscriber({:?})", self.mode)
    }
}
