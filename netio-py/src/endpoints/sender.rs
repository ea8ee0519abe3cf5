//! A sender. It is a kept destination, since that reports room by events and can follow its peer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use netio::{
    Address, Destination, DestinationEvent, DestinationOptions, Destinations, Label, Peer,
    SendError, SendMode, Span, Totals,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::outlet::{Outlet, Target};
use crate::base::failure::Result;
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds};
use crate::base::slot::{Slot, check_process, lock};
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::reactor::Reactor;

/// The one spelling of an address. This never looks up a name.
#[pyfunction]
pub fn normalize_address(url: &str) -> Result<String> {
    Ok(Address::unresolved(url)?.to_string())
}

struct Link {
    destination: Destination,
    table: Destinations,
}

impl Target for Link {
    fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        self.destination.try_send(label, data).map(|()| 1)
    }

    fn try_lend(&mut self, label: Label, span: Span<'_>) -> Result<u64, SendError> {
        self.destination.try_send_spans(label, &[], &[span], 0).map(|()| 1)
    }

    fn copy_or_explain(&mut self, label: Label, data: &[u8]) -> netio::Result<u64> {
        self.destination.send(label, data, Duration::ZERO).map(|()| 1)
    }

    fn flush(&mut self) {
        self.destination.flush();
    }
}

/// The latest link that came up, and the sum of those before it.
#[derive(Default)]
struct History {
    peer: Option<Peer>,
    earlier: Totals,
}

impl History {
    /// `None` while the latest link lasts.
    fn totals(&self) -> Option<Totals> {
        let mut sum = self.peer.as_ref().map_or(Some(Totals::default()), Peer::totals)?;
        sum.accepted += self.earlier.accepted;
        sum.delivered += self.earlier.delivered;
        sum.unconfirmed += self.earlier.unconfirmed;
        Some(sum)
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Sender {
    slot: Arc<Slot<Link>>,
    history: Arc<Mutex<History>>,
    #[pyo3(get)]
    address: String,
    #[pyo3(get)]
    outlet: Outlet,
}

#[pymethods]
impl Sender {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Sender> {
        let (handle, address) = (reactor.handle()?, Address::unresolved(url)?);
        let (unread, mut options) = (Options::new(given)?, DestinationOptions::default());
        options.mode = SendMode::Both;
        options.follow = unread.plain("follow")?.unwrap_or(false);
        options.threshold = unread.threshold()?;
        options.settings = unread.into_settings()?;
        let history = Arc::<Mutex<History>>::default();
        let (events, links) = (mailbox.clone(), history.clone());
        let link = given.py().detach(|| -> netio::Result<Link> {
            let table = handle.destinations(move |_, event| events.post(describe(event, &links)));
            table.open(&address, &options)?;
            Ok(Link { destination: table.get(&address)?, table })
        })?;
        let slot = Arc::new(Slot::new(&handle, "the sender is closed", link));
        Ok(Sender {
            outlet: Outlet::new(&slot, mailbox),
            slot,
            history,
            address: address.to_string(),
        })
    }

    #[getter]
    fn peer(&self) -> Result<Value> {
        check_process(&self.slot.handle)?;
        Ok(lock(&self.history).peer.clone().into())
    }

    #[getter]
    fn totals(&self) -> Result<Value> {
        check_process(&self.slot.handle)?;
        Ok(lock(&self.history).totals().into())
    }

    fn room(&self) -> Result<Value> {
        Ok(self.slot.with(|link| Ok(link.destination.room()))?.into())
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, Link { destination, table }) = (seconds(timeout)?, self.slot.take()?);
        let address = destination.address().clone();
        Task::start(&self.slot.handle, async move { table.close_async(&address, timeout).await })
    }
}

fn describe(event: DestinationEvent, history: &Mutex<History>) -> Option<Value> {
    Some(match event {
        DestinationEvent::Opened { address, peer, .. } => {
            let mut history = lock(history);
            history.earlier = history.totals().unwrap_or(history.earlier);
            history.peer = Some(peer.clone());
            record!("Event", kind = "connected", address, peer)
        }
        DestinationEvent::Refused { address, error, .. } => {
            record!("Event", kind = "unreachable", address, error)
        }
        DestinationEvent::Closed { address, totals, error, .. } => {
            // Python may have dropped the sender, and then nothing else would say so.
            if let Totals { unconfirmed: unconfirmed @ 1.., accepted, .. } = totals {
                log::warn!("{unconfirmed} of {accepted} messages to {address} are unconfirmed");
            }
            let (kind, peer) =
                (if error.is_some() { "lost" } else { "closed" }, lock(history).peer.clone());
            record!("Event", kind, address, peer, totals, error)
        }
        DestinationEvent::Gap { address, unconfirmed, duration, .. } => {
            record!("Event", kind = "gap", address, count = unconfirmed, duration)
        }
        DestinationEvent::RoomLow { address, .. } => record!("Event", kind = "room_low", address),
        DestinationEvent::RoomRestored { address, .. } => {
            record!("Event", kind = "room_restored", address)
        }
        _ => return None,
    })
}
