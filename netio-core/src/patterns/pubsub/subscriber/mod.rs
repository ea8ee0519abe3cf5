//! The subscriber.

mod event;
mod follower;
mod handler;
mod options;
mod source;
mod sources;

use std::fmt;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use event::{Received, SubscriberEvent};
pub use options::SubscriberOptions;
use sources::Sources;

use super::Tags;
use super::directory::Directory;
use crate::address::{Address, ToAddress};
use crate::endpoint::Inbox;
#[cfg(doc)]
use crate::error::ErrorKind;
use crate::error::Result;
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
    sources: Arc<Sources>,
    inbox: Inbox<SubscriberEvent>,
    /// The page that is being taken one message at a time.
    page: Mutex<Option<Page>>,
}

impl Subscriber {
    pub(in crate::patterns) fn open(handle: &Handle, options: SubscriberOptions) -> Subscriber {
        let (feed, inbox) = handle.inbox_of(|event| match event {
            SubscriberEvent::Page(page) => Some(page),
            _ => None,
        });
        Subscriber { sources: Sources::new(handle, options, feed), inbox, page: Mutex::new(None) }
    }

    pub(in crate::patterns) fn open_checked(
        handle: &Handle,
        options: &SubscriberOptions,
    ) -> Result<Subscriber> {
        options.check(handle)?;
        Ok(Subscriber::open(handle, options.clone()))
    }
}

impl Subscriber {
    /// Asks `publisher` for more tags, without waiting for it. `tags` is a tag, an array, a range,
    /// `..` for all, or [`Tags`].
    ///
    /// Returns the request's number, for [`Confirmed`](SubscriberEvent::Confirmed). Numbers rise.
    /// A request that would exceed [`MAX_RANGES`](super::MAX_RANGES) fails, and changes nothing.
    pub fn subscribe(&self, publisher: impl ToAddress, tags: impl Into<Tags>) -> Result<u64> {
        let address = publisher.to_remote()?;
        let added = self.sources.add(&address, tags.into(), true);
        added.map_err(|error| error.during("subscribe at", address))
    }

    /// Subscribes to `tags` at every publisher that offers some of them in `directory`, now or
    /// later, without waiting for any. A thread of its own reads the directory.
    ///
    /// Each publisher is reported as [`Found`](SubscriberEvent::Found). A link that is up stays
    /// up, whatever becomes of its entry or of the directory.
    pub fn subscribe_in(&self, directory: impl Directory, tags: impl Into<Tags>) -> Result<()> {
        follower::start(&self.sources, directory, tags.into())
    }

    /// The tags given to [`subscribe_in`](Subscriber::subscribe_in) that no publisher offered when
    /// their directory was last read. Until it has been read, that is all of them.
    pub fn unoffered(&self) -> Tags {
        self.sources.unoffered()
    }

    /// Waits until no tag is [unoffered](Subscriber::unoffered). The error names those that are,
    /// or says why the directory cannot be read.
    pub fn wait_offered(&self, timeout: Duration) -> Result<()> {
        self.sources.wait_searches(deadline(timeout), |search| search.unoffered.is_empty())
    }

    /// The publishers that it has a link with or is trying to reach, in no order.
    pub fn publishers(&self) -> Vec<Address> {
        self.sources.all().iter().flatten().map(|source| source.address.clone()).collect()
    }

    /// Gives up tags, as [`subscribe`](Subscriber::subscribe) asks for them. Their messages may
    /// still come until the confirmation, and so may one whose publish had begun by then.
    pub fn unsubscribe(&self, publisher: impl ToAddress, tags: impl Into<Tags>) -> Result<u64> {
        let address = publisher.to_remote()?;
        let removed = self.sources.remove(&address, tags.into());
        removed.map_err(|error| error.during("unsubscribe at", address))
    }

    /// Waits until every directory has been read once, and every publisher has confirmed every
    /// request so far, or one has refused us. A confirmation travels behind the messages before
    /// it, so pages that are not taken delay it.
    pub fn wait_confirmed(&self, timeout: Duration) -> Result<()> {
        let limit = deadline(timeout);
        self.sources.wait_searches(limit, |search| search.listed)?;
        self.sources.all()?.iter().try_for_each(|source| source.wait_confirmed(limit))
    }

    /// Forgets a publisher and its tags, and starts to close the link with it, if there is one.
    /// What it has accepted still comes, for up to `timeout`. Only a bad URL makes this fail. A
    /// publisher that a directory still lists is reached again.
    pub fn disconnect(&self, publisher: impl ToAddress, timeout: Duration) -> Result<()> {
        self.sources.forget(&publisher.to_remote()?, timeout);
        Ok(())
    }

    /// [Disconnects](Subscriber::disconnect) from every publisher for good. After the last event,
    /// [`recv`](Subscriber::recv) fails with [`ErrorKind::Closed`].
    pub fn start_close(&self, timeout: Duration) {
        self.sources.start_close(timeout);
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

    /// As [`recv`](Subscriber::recv), to `.await` on any executor, with no timeout. Dropping the
    /// future loses nothing.
    pub async fn recv_async(&self) -> Result<SubscriberEvent> {
        match self.rest_of_page() {
            Some(event) => Ok(event),
            None => self.inbox.recv_async().await,
        }
    }

    /// As [`Inbox::descriptor`].
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.inbox.descriptor()
    }

    /// True if every event has been taken, and there can be no more.
    pub fn is_finished(&self) -> bool {
        let is_taken = || lock(&self.page).as_ref().is_none_or(|page| page.len() == 0);
        self.inbox.is_finished() && (self.sources.handle.is_inherited() || is_taken())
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
        if self.sources.handle.is_inherited() {
            return None;
        }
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
        let timeout = self.sources.options.settings.close_timeout;
        self.start_close(timeout.unwrap_or(self.sources.handle.config().close_timeout));
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subscriber({:?})", self.sources.options.mode)
    }
}
