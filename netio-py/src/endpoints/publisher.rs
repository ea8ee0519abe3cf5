//! A publisher, and the directory that it announces itself in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use netio::pubsub::{self, Directory, Folder, Observer, PublisherEvent, PublisherStatus};
use netio::{Address, ErrorKind, Label, SendError, Span};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::outlet::{Outlet, Target};
use crate::base::failure::{Result, unless_pending};
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds, tags};
use crate::base::slot::Slot;
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::memory::buffer::with_bytes;
use crate::reactor::Reactor;

/// 1 if anybody wanted the message, and 0 if not.
fn wanted(result: Result<(), SendError>) -> Result<u64, SendError> {
    if result == Err(SendError::NoSubscribers) { Ok(0) } else { result.map(|()| 1) }
}

impl Target for pubsub::Publisher {
    fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        wanted(self.try_publish(label, data))
    }

    fn try_lend(&mut self, label: Label, span: Span<'_>) -> Result<u64, SendError> {
        wanted(self.try_publish_spans(label, &[], &[span], 0))
    }

    fn copy_or_explain(&mut self, label: Label, data: &[u8]) -> netio::Result<u64> {
        match self.publish(label, data, Duration::ZERO) {
            Err(error) if error.kind() == ErrorKind::NoSubscribers => Ok(0),
            result => result.map(|()| 1),
        }
    }

    fn flush(&mut self) {
        pubsub::Publisher::flush(self);
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Publisher {
    slot: Arc<Slot<pubsub::Publisher>>,
    pub(super) observer: Observer,
    #[pyo3(get)]
    address: String,
    #[pyo3(get)]
    outlet: Outlet,
}

impl Publisher {
    /// One attempt at one of the library's blocking calls.
    fn attempt(
        &self,
        last: bool,
        call: impl FnOnce(&mut pubsub::Publisher, Duration) -> netio::Result<()>,
    ) -> Result<Option<bool>> {
        let result = self.slot.with(|publisher| call(publisher, Duration::ZERO));
        Ok(unless_pending(result.map(|()| true), last)?)
    }
}

#[pymethods]
impl Publisher {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Publisher> {
        let (handle, unread) = (reactor.handle()?, Options::new(given)?);
        let (threshold, settings, events) =
            (unread.threshold()?, unread.into_settings()?, mailbox.clone());
        let handler = move |event| events.post(describe(event));
        let publisher = given.py().detach(|| handle.publisher_with(url, &settings, handler))?;
        publisher.set_room_threshold(threshold);
        let (observer, address) = (publisher.observer(), publisher.address().to_string());
        let slot = Arc::new(Slot::new(&handle, "the publisher is closed", publisher));
        Ok(Publisher { outlet: Outlet::new(&slot, mailbox), slot, observer, address })
    }

    fn begin_run(&self, run: u64, info: &Bound<'_, PyAny>, last: bool) -> Result<Option<bool>> {
        let info = with_bytes(info, |info| Ok(info.to_vec()))?;
        self.attempt(last, |publisher, now| publisher.begin_run(run, &info, now))
    }

    fn end_run(&self, run: u64, aborted: Option<&str>, last: bool) -> Result<Option<bool>> {
        self.attempt(last, |publisher, now| match aborted {
            Some(reason) => publisher.abort_run(run, reason, now),
            None => publisher.end_run(run, now),
        })
    }

    fn wait_subscribers(&self, count: usize, last: bool) -> Result<Option<bool>> {
        self.attempt(last, |publisher, now| publisher.wait_subscribers(count, now))
    }

    fn wait_required(&self, last: bool) -> Result<Option<bool>> {
        self.attempt(last, |publisher, now| publisher.wait_required(now))
    }

    fn require(&self, ranges: Vec<(u64, u64)>) -> Result<()> {
        Ok(self.slot.with(|publisher| {
            publisher.require(tags(ranges));
            Ok(())
        })?)
    }

    /// A second handle writes the file, so that the first stays usable without the GIL's being held.
    fn announce(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        ranges: Vec<(u64, u64)>,
        url: Option<&str>,
    ) -> Result<()> {
        let second = self.slot.with(|publisher| publisher.try_clone())?;
        let (folder, tags) = (Folder::new(folder), tags(ranges));
        Ok(py.detach(move || match url {
            Some(url) => second.announce_as(Address::unresolved(url)?, folder, tags),
            None => second.announce(folder, tags),
        })?)
    }

    fn room(&self) -> Result<Value> {
        Ok(self.slot.with(|publisher| Ok(publisher.room()))?.into())
    }

    fn status(&self) -> Result<Value> {
        let PublisherStatus { run, missing_tags, waited_for_tags, subscribers, .. } =
            self.slot.with(|publisher| Ok(publisher.status()))?;
        let subscribers: Value = subscribers
            .into_iter()
            .map(|it| record!("SubscriberStatus" of it: peer, mode, held_up, holding_up))
            .collect();
        Ok(record!("PublisherStatus", run, missing_tags, waited_for_tags, subscribers))
    }

    /// Only the blocking close waits until the announcement has been withdrawn.
    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, mut publisher) = (seconds(timeout)?, self.slot.take()?);
        Task::spawn(&self.slot.handle, move || publisher.close(timeout))
    }
}

fn describe(event: PublisherEvent) -> Option<Value> {
    Some(match event {
        PublisherEvent::Subscribed { subscriber, tags, .. } => {
            record!("Event", kind = "subscribed", peer = subscriber, tags)
        }
        PublisherEvent::Unsubscribed { subscriber, tags, .. } => {
            record!("Event", kind = "unsubscribed", peer = subscriber, tags)
        }
        PublisherEvent::Left { subscriber, mode, totals, error, held_up, .. } => {
            if mode == pubsub::Mode::Lossless && totals.unconfirmed > 0 {
                let (count, address) = (totals.unconfirmed, subscriber.address());
                log::warn!("{count} messages to the subscriber at {address} are unconfirmed");
            }
            let kind = if error.is_some() { "lost" } else { "closed" };
            record!("Event", kind, peer = subscriber, totals, error, duration = held_up)
        }
        PublisherEvent::RoomLow { subscriber, .. } => {
            record!("Event", kind = "room_low", peer = subscriber)
        }
        PublisherEvent::RoomRestored => record!("Event", kind = "room_restored"),
        _ => return None,
    })
}

#[pyfunction]
pub fn list_directory(py: Python<'_>, folder: PathBuf) -> Result<Value> {
    let entries = py.detach(|| Folder::new(folder).list())?;
    Ok(entries.into_iter().map(|it| record!("Announcement" of it: address, name, tags)).collect())
}
