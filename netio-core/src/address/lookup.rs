//! Looks host names up, on threads of their own, so that a silent name server holds up no reactor.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::url::invalid;
use crate::error::{Error, ErrorKind, Result};
use crate::notifier::Notifier;

/// Attempts that come closer together than this share one look-up.
const SHARED_FOR: Duration = Duration::from_millis(100);

/// Blocks, and gives at least one address. IPv4 comes first, so that a listener and a sender that
/// are given one name pick one address.
pub(super) fn all(name: &str) -> Result<Vec<SocketAddr>> {
    let unknown = |cause| invalid(format_args!("{name} was not found: {cause}"));
    let mut found: Vec<_> = (name, 0).to_socket_addrs().map_err(unknown)?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    found.dedup();
    if found.is_empty() { Err(invalid(format_args!("{name} has no address"))) } else { Ok(found) }
}

/// The host names that one reactor's links use.
#[derive(Default)]
pub(crate) struct Hosts(HashMap<String, Weak<Host>>);

impl Hosts {
    pub fn get(&mut self, name: &str) -> Arc<Host> {
        self.0.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if self.0.len() == self.0.capacity() {
                self.0.retain(|_, host| host.strong_count() > 0);
            }
            let host = Host::new(name);
            self.0.insert(name.into(), Arc::downgrade(&host));
            host
        })
    }
}

/// One name. It has a thread only while it is being looked up, and so waits for no other name.
pub(crate) struct Host {
    name: String,
    latest: Mutex<Latest>,
    answered: Notifier,
}

#[derive(Default)]
struct Latest {
    asking: bool,
    answer: Option<(Instant, Result<Vec<SocketAddr>>)>,
}

impl Host {
    pub fn new(name: &str) -> Arc<Host> {
        Arc::new(Host {
            name: name.into(),
            latest: Mutex::default(),
            answered: Notifier::default(),
        })
    }

    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a look-up, unless one is under way or has just ended.
    pub fn refresh(self: &Arc<Host>) {
        let mut latest = self.latest();
        if latest.asking || latest.answer.as_ref().is_some_and(|(at, _)| at.elapsed() < SHARED_FOR)
        {
            return;
        }
        latest.asking = true;
        drop(latest);
        let host = self.clone();
        let ask = move || host.record(all(&host.name));
        if let Err(error) = thread::Builder::new().name("netio-lookup".into()).spawn(ask) {
            self.record(Err(error.into()));
        }
    }

    fn record(&self, answer: Result<Vec<SocketAddr>>) {
        *self.latest() = Latest { asking: false, answer: Some((Instant::now(), answer)) };
        self.answered.notify();
    }

    /// The latest answer, unless it was already out of date at `since`.
    pub fn answer(&self, since: Instant) -> Option<Result<Vec<SocketAddr>>> {
        let latest = self.latest();
        let (at, answer) = latest.answer.as_ref()?;
        (*at + SHARED_FOR >= since).then(|| answer.clone())
    }

    pub fn unanswered(&self) -> Error {
        let cause = format_args!("the name server has not answered for {}", self.name);
        Error::new(ErrorKind::TimedOut, cause)
    }

    /// Looks the name up, and waits no longer than `patience` for the answer.
    pub fn answer_within(self: &Arc<Host>, patience: Duration) -> Option<Result<Vec<SocketAddr>>> {
        let since = Instant::now();
        self.refresh();
        self.answered.wait(patience, || self.answer(since))
    }
}
