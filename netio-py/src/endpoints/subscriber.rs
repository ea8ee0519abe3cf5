//! A subscriber.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use netio::Address;
use netio::pubsub::{self, Folder, Mode, SubscriberEvent, SubscriberOptions};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet};

use super::receiver::{Arrival, receiving_settings};
use crate::base::failure::{Result, unless_pending};
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds, tags};
use crate::base::peer::Peer;
use crate::base::slot::Slot;
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::memory::page::{Keeper, Page};
use crate::reactor::Reactor;

#[pyclass(frozen, module = "netio._native")]
pub struct Subscriber {
    slot: Slot<Arc<pubsub::Subscriber>>,
    keeper: Keeper,
}

impl Subscriber {
    /// A reference of our own, for calls that wait for the reactor without the GIL.
    fn get(&self) -> netio::Result<Arc<pubsub::Subscriber>> {
        self.slot.with(|subscriber| Ok(subscriber.clone()))
    }
}

#[pymethods]
impl Subscriber {
    #[new]
    fn new(reactor: &Reactor, mailbox: &Mailbox, given: &Bound<'_, PyDict>) -> Result<Subscriber> {
        let (handle, unread) = (reactor.handle()?, Options::new(given)?);
        let mut options =
            SubscriberOptions::new(match (unread.plain("latest")?, unread.plain("lossy")?) {
                (Some(true), _) => Mode::Latest,
                (_, Some(true)) => Mode::Lossy,
                _ => Mode::Lossless,
            });
        options.replace = unread.plain("replace")?.unwrap_or(false);
        options.settings = receiving_settings(unread, mailbox)?;
        let subscriber = handle.subscriber_with(&options)?;
        subscriber.set_signal(mailbox.signal());
        Ok(Subscriber {
            keeper: Keeper::new(options.settings.window.unwrap_or(handle.config().window)),
            slot: Slot::new(&handle, "the subscriber is closed", Arc::new(subscriber)),
        })
    }

    fn subscribe(&self, py: Python<'_>, url: &str, ranges: Vec<(u64, u64)>) -> Result<u64> {
        let (subscriber, address) = (self.get()?, Address::unresolved(url)?);
        Ok(py.detach(|| subscriber.subscribe(address, tags(ranges)))?)
    }

    fn unsubscribe(&self, py: Python<'_>, url: &str, ranges: Vec<(u64, u64)>) -> Result<u64> {
        let (subscriber, address) = (self.get()?, Address::unresolved(url)?);
        Ok(py.detach(|| subscriber.unsubscribe(address, tags(ranges)))?)
    }

    fn subscribe_in(&self, folder: PathBuf, ranges: Vec<(u64, u64)>) -> Result<()> {
        Ok(self.get()?.subscribe_in(Folder::new(folder), tags(ranges))?)
    }

    fn disconnect(&self, url: &str, timeout: f64) -> Result<()> {
        Ok(self.get()?.disconnect(Address::unresolved(url)?, seconds(timeout)?)?)
    }

    fn wait_confirmed(&self, last: bool) -> Result<Option<bool>> {
        Ok(unless_pending(self.get()?.wait_confirmed(Duration::ZERO).map(|()| true), last)?)
    }

    fn wait_offered(&self, last: bool) -> Result<Option<bool>> {
        Ok(unless_pending(self.get()?.wait_offered(Duration::ZERO).map(|()| true), last)?)
    }

    fn unoffered(&self) -> Result<Value> {
        Ok(self.get()?.unoffered().into())
    }

    /// The publishers, without those that are the other end of one of `links`.
    fn publishers(&self, links: Vec<PyRef<'_, Peer>>) -> Result<Vec<String>> {
        let mut all = self.get()?.publishers();
        all.retain(|it| !links.iter().any(|link| link.0.address().is_same_target(it)));
        Ok(all.iter().map(Address::to_string).collect())
    }

    /// Pages from the links in `held` are going to be kept, and are to hold their publisher back.
    fn take(&self, held: &Bound<'_, PySet>) -> Result<Option<Arrival>> {
        loop {
            let next = self.slot.with(|subscriber| match subscriber.try_recv() {
                None if subscriber.is_finished() => subscriber.recv(Duration::ZERO).map(Some),
                next => Ok(next),
            })?;
            return Ok(Some(match next {
                None => return Ok(None),
                Some(SubscriberEvent::Page(page)) => Arrival::Page(
                    match !held.is_empty() && held.contains(Peer(page.peer().clone()))? {
                        true => Page::borrowing(page, Arc::default()),
                        false => self.keeper.keep(page),
                    },
                ),
                Some(event) => match describe(event) {
                    Some(event) => Arrival::Event(event),
                    None => continue,
                },
            }));
        }
    }

    /// Dropping it tells the publishers of any pages that were not taken.
    fn close(&self, timeout: f64) -> Result<Task> {
        let timeout = seconds(timeout)?;
        self.slot.take()?.start_close(timeout);
        Task::start(&self.slot.handle, async { Ok(()) })
    }
}

fn describe(event: SubscriberEvent) -> Option<Value> {
    Some(match event {
        SubscriberEvent::Confirmed { publisher, .. } => {
            record!("Event", kind = "confirmed", peer = publisher)
        }
        SubscriberEvent::Dropped { publisher, messages, .. } => {
            record!("Event", kind = "dropped", peer = publisher, count = messages)
        }
        SubscriberEvent::BeginOfRun { publisher, run, info, late, .. } => {
            record!("Event", kind = "begin_of_run", peer = publisher, run, data = info, late)
        }
        SubscriberEvent::EndOfRun { publisher, run, aborted, .. } => {
            record!("Event", kind = "end_of_run", peer = publisher, run, aborted)
        }
        SubscriberEvent::Left { publisher, error, .. } => {
            let kind = if error.is_some() { "lost" } else { "closed" };
            record!("Event", kind, totals = publisher.totals(), peer = publisher, error)
        }
        SubscriberEvent::Unreachable { address, error, .. } => {
            record!("Event", kind = "unreachable", address, error)
        }
        SubscriberEvent::Gap { publisher, duration, .. } => {
            record!("Event", kind = "gap", peer = publisher, duration)
        }
        SubscriberEvent::Found { address, tags, .. } => {
            record!("Event", kind = "found", address, tags)
        }
        SubscriberEvent::Withdrawn { address, .. } => record!("Event", kind = "withdrawn", address),
        _ => return None,
    })
}
