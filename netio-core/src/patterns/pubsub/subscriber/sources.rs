//! The publishers of one subscriber, which its application and its directories both add to.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::event::SubscriberEvent;
use super::options::SubscriberOptions;
use super::source::Source;
use crate::address::Address;
use crate::endpoint::Feed;
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::pubsub::Tags;
use crate::patterns::wait::{deadline, lock, wait_until};
use crate::reactor::{Handle, Signal};

pub(super) struct Sources {
    pub handle: Handle,
    pub options: Arc<SubscriberOptions>,
    requests: AtomicU64,
    feed: Weak<Feed<SubscriberEvent>>,
    /// `None` once it is closing.
    open: Mutex<Option<OpenSources>>,
    /// Notified when a search has changed, and at the close.
    updated: Condvar,
}

struct OpenSources {
    sources: HashMap<Address, Arc<Source>>,
    searches: Vec<Search>,
    /// Has the reactor own the feed, so that the inbox ends if the reactor does.
    _owner: Signal,
}

/// How the search for some tags in one directory stands.
pub(super) struct Search {
    pub unoffered: Tags,
    /// The directory has been read at least once.
    pub listed: bool,
    /// Why it could not be read the last time.
    pub failure: Option<Error>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the subscriber or its reactor has been closed")
}

impl OpenSources {
    /// A host name may have stood for another IP address, or for none, when it was first given.
    fn find(&self, address: &Address) -> Option<Arc<Source>> {
        let by_name = || {
            address.host()?;
            self.sources.values().find(|source| source.address.is_same_target(address))
        };
        self.sources.get(address).or_else(by_name).cloned()
    }
}

impl Sources {
    pub fn new(
        handle: &Handle,
        options: SubscriberOptions,
        feed: Feed<SubscriberEvent>,
    ) -> Arc<Sources> {
        let feed = Arc::new(feed);
        Arc::new(Sources {
            handle: handle.clone(),
            options: Arc::new(options),
            requests: AtomicU64::new(0),
            feed: Arc::downgrade(&feed),
            open: Mutex::new(Some(OpenSources {
                sources: HashMap::new(),
                searches: Vec::new(),
                _owner: handle.signal(move || _ = Arc::as_ptr(&feed)),
            })),
            updated: Condvar::new(),
        })
    }

    pub fn feed(&self) -> Result<Feed<SubscriberEvent>> {
        self.feed.upgrade().map(|feed| Feed::clone(&feed)).ok_or_else(closed)
    }

    /// Fails in a forked child, where a thread that is not there may hold the lock.
    fn lock(&self) -> Result<MutexGuard<'_, Option<OpenSources>>> {
        if self.handle.is_inherited() { Err(closed()) } else { Ok(lock(&self.open)) }
    }

    fn with_open<T>(&self, act: impl FnOnce(&mut OpenSources) -> T) -> Result<T> {
        self.lock()?.as_mut().map(act).ok_or_else(closed)
    }

    fn next_number(&self) -> u64 {
        self.requests.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn all(&self) -> Result<Vec<Arc<Source>>> {
        self.with_open(|open| open.sources.values().cloned().collect())
    }

    pub fn has(&self, address: &Address) -> bool {
        self.with_open(|open| open.find(address).is_some()).unwrap_or(false)
    }

    /// Asks a publisher for more tags. It is `named` by the application, or else by a directory.
    pub fn add(&self, address: &Address, tags: Tags, named: bool) -> Result<u64> {
        let mut guard = self.lock()?;
        let open = guard.as_mut().ok_or_else(closed)?;
        let feed = self.feed.upgrade().ok_or_else(closed)?;
        let known = open.find(address);
        let is_new = known.is_none();
        let source = known.unwrap_or_else(|| {
            Source::new(self.handle.clone(), address.clone(), self.options.clone())
        });
        let number = source.request(true, tags, || self.next_number())?;
        source.lock().named |= named;
        if is_new {
            open.sources.insert(address.clone(), source.clone());
            // Dialing waits for the reactor, where a handler may be about to subscribe too.
            drop(guard);
            source
                .dial(Feed::clone(&feed))
                .inspect_err(|_| self.forget(address, Duration::ZERO))?;
        }
        Ok(number)
    }

    pub fn remove(&self, address: &Address, tags: Tags) -> Result<u64> {
        self.with_open(|open| match open.find(address) {
            Some(source) => source.request(false, tags, || self.next_number()),
            None => Err(Error::new(ErrorKind::InvalidInput, "nothing was subscribed to there")),
        })?
    }

    pub fn forget(&self, address: &Address, timeout: Duration) {
        let remove = |open: &mut OpenSources| open.sources.remove(&open.find(address)?.address);
        if let Ok(Some(source)) = self.with_open(remove) {
            source.start_close(timeout);
        }
    }

    /// Forgets a publisher that has left its directory. False if it stays, because its link is up
    /// or the application named it.
    pub fn forget_if_idle(&self, address: &Address) -> bool {
        let forget = |open: &mut OpenSources| {
            let Some(source) = open.find(address) else { return true };
            let state = source.lock();
            if state.named || state.peer.is_some() {
                return false;
            }
            drop(state);
            source.start_close(Duration::ZERO);
            open.sources.remove(&source.address);
            true
        };
        self.with_open(forget).unwrap_or(false)
    }

    pub fn start_close(&self, timeout: Duration) {
        let Ok(open) = self.lock().map(|mut open| open.take()) else { return };
        let sources = open.iter().flat_map(|open| open.sources.values());
        sources.for_each(|source| source.start_close(timeout));
        self.updated.notify_all();
    }

    /// Returns the new search's place.
    pub fn add_search(&self, tags: Tags) -> Result<usize> {
        self.with_open(|open| {
            open.searches.push(Search { unoffered: tags, listed: false, failure: None });
            open.searches.len() - 1
        })
    }

    pub fn update_search(&self, place: usize, update: impl FnOnce(&mut Search)) {
        let _ = self.with_open(|open| update(&mut open.searches[place]));
        self.updated.notify_all();
    }

    pub fn unoffered(&self) -> Tags {
        let unoffered = |open: &mut OpenSources| {
            open.searches.iter().flat_map(|search| search.unoffered.ranges()).collect()
        };
        self.with_open(unoffered).unwrap_or_default()
    }

    /// Waits until every search is `done`.
    pub fn wait_searches(&self, limit: Instant, done: impl Fn(&Search) -> bool) -> Result<()> {
        self.handle.check_may_block()?;
        let mut guard = lock(&self.open);
        loop {
            let searches = &guard.as_ref().ok_or_else(closed)?.searches;
            let Some(search) = searches.iter().find(|search| !done(search)) else { return Ok(()) };
            let cause = match (&search.failure, search.listed) {
                (Some(failure), _) => failure.to_string(),
                (_, true) => format!("nobody offers the tags {}", search.unoffered.abridged()),
                _ => "the directory has not answered yet".into(),
            };
            guard = wait_until(&self.updated, guard, limit)
                .map_err(|_| Error::new(ErrorKind::TimedOut, cause))?;
        }
    }

    /// Sleeps for `time`. False, and sooner, if the subscriber closes.
    pub fn pause(&self, time: Duration) -> bool {
        let (mut guard, limit) = (lock(&self.open), deadline(time));
        while guard.is_some() && self.feed.strong_count() > 0 {
            match wait_until(&self.updated, guard, limit) {
                Ok(woken) => guard = woken,
                Err(_) => return true,
            }
        }
        false
    }
}
