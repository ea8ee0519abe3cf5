//! A receiver.

use std::time::Duration;

use netio::pattern::LinkOptions;
use netio::{Event, Inbox, Listener, Settings};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::base::failure::{Result, invalid};
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds};
use crate::base::slot::Slot;
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::memory::loan::slots;
use crate::memory::page::{Keeper, Page};
use crate::reactor::Reactor;

/// What a receiver or a subscriber gives.
#[derive(IntoPyObject)]
pub enum Arrival {
    Page(Page),
    Event(Value),
}

/// The link's settings, with the slots that `_arguments.py` has put into the option `into`.
pub fn receiving_settings(unread: Options<'_>, mailbox: &Mailbox) -> Result<Settings> {
    let into = unread.plain::<(Bound<'_, PyAny>, usize)>("into")?;
    let least_size = unread.size("least_size")?;
    let mut settings = unread.into_settings()?;
    settings.slots = match (into, least_size) {
        (Some((array, row)), least) => Some(slots(&array, mailbox, row, least.unwrap_or(row))?),
        (None, Some(_)) => return Err(invalid("least_size needs an array as `into`").into()),
        (None, None) => None,
    };
    Ok(settings)
}

#[pyclass(frozen, module = "netio._native")]
pub struct Receiver {
    slot: Slot<(Listener, Inbox)>,
    keeper: Keeper,
    #[pyo3(get)]
    address: String,
}

#[pymethods]
impl Receiver {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Receiver> {
        let (handle, mut options) = (reactor.handle()?, LinkOptions::default());
        options.settings = receiving_settings(Options::new(given)?, mailbox)?;
        let (feed, inbox) = handle.inbox();
        let listener = given.py().detach(|| handle.listen_with(url, &options, feed))?;
        inbox.set_signal(mailbox.signal());
        Ok(Receiver {
            keeper: Keeper::new(options.settings.window.unwrap_or(handle.config().window)),
            address: listener.address().to_string(),
            slot: Slot::new(&handle, "the receiver is closed", (listener, inbox)),
        })
    }

    fn take(&self) -> Result<Option<Arrival>> {
        loop {
            let next = self.slot.with(|(_, inbox)| match inbox.try_recv() {
                None if inbox.is_finished() => inbox.recv(Duration::ZERO).map(Some),
                next => Ok(next),
            })?;
            return Ok(Some(Arrival::Event(match next {
                None => return Ok(None),
                Some(Event::Page(page)) => return Ok(Some(Arrival::Page(self.keeper.keep(page)))),
                Some(Event::Connected(peer)) => record!("Event", kind = "connected", peer),
                Some(Event::Resumed(peer)) => record!("Event", kind = "resumed", peer),
                Some(Event::Closed(peer, totals)) => {
                    record!("Event", kind = "closed", peer, totals)
                }
                Some(Event::Lost(peer, totals, error)) => {
                    record!("Event", kind = "lost", peer, totals, error)
                }
                Some(Event::Skipped(skipped)) => {
                    record!("Event", kind = "skipped", count = skipped.events)
                }
                Some(_) => continue,
            })));
        }
    }

    /// Dropping the inbox tells the senders of any pages that were not taken.
    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, (listener, _)) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { listener.close_async(timeout).await })
    }
}
