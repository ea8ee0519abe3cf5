//! Sending by address: a table of links that any thread can use, with no handle for each.

mod destination;
mod dialer;
mod entry;
mod event;
mod options;
mod send;
mod table;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use destination::Destination;
use dialer::{Dialer, Sink};
use entry::Entry;
pub use event::DestinationEvent;
pub use options::{DestinationOptions, SendMode};
use table::Table;

use super::inbox::{Feed, Inbox};
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::peer::counters::Totals;
use crate::peer::shared::Shared;
use crate::reactor::core::Options;
use crate::reactor::{Handle, Signal};
use crate::sync::{Mutex, lock};

/// Links that only send, and are opened, used and closed by their [`Address`].
///
/// Clones share the table, and work on any thread and inside handlers. The messages that one thread
/// sends to one address arrive in order. Dropping the last clone closes every destination, which
/// drains first.
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::{Address, DestinationOptions, Handle};
/// # fn read_out(handle: Handle) -> netio_core::Result<()> {
/// let patience = Duration::from_secs(10);
/// let destinations = handle.destinations(|_, event| println!("{event:?}"));
/// let builder: Address = "tcp://127.0.0.1:7000".parse()?;
/// destinations.open(&builder, &DestinationOptions::default())?;
/// destinations.send(&builder, 7, b"fragment", patience)?;
/// println!("{} buffers are free", destinations.room(&builder)?.buffers);
/// assert_eq!(destinations.close(&builder, patience)?.delivered, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "dropping the last clone closes every destination"]
pub struct Destinations {
    table: Arc<Table>,
    events: Weak<Events>,
    /// Absent from the one that the handler is shown, which must not keep the table open.
    _owner: Option<Arc<Owner>>,
}

// No user code runs while the table or a thread's copy of it is being changed.
impl UnwindSafe for Destinations {}
impl RefUnwindSafe for Destinations {}

struct Owner {
    table: Arc<Table>,
    /// Its callback holds the handler, which so ends with the reactor, if not before.
    _handler: Signal,
}

type Callback = Box<dyn FnMut(&Destinations, DestinationEvent) + Send>;

enum Taker {
    Callback(Callback),
    Feed(Feed<DestinationEvent>),
}

struct Events {
    shown: Destinations,
    taker: Mutex<Taker>,
}

impl Sink for Events {
    fn emit(&self, event: DestinationEvent) {
        match &mut *lock(&self.taker) {
            Taker::Callback(callback) => callback(&self.shown, event),
            Taker::Feed(feed) => feed.push(event),
        }
    }

    fn after_batch(&self) {
        if let Taker::Feed(feed) = &mut *lock(&self.taker) {
            feed.commit();
        }
    }

    fn link_ended(&self) {
        self.shown.table.count_change();
    }
}

impl Handle {
    /// An empty table of destinations. `handler` takes their events on the reactor's thread, and
    /// must not block. It is given the table, so that it can open, send and close.
    pub fn destinations(
        &self,
        handler: impl FnMut(&Destinations, DestinationEvent) + Send + 'static,
    ) -> Destinations {
        Destinations::new(self, Taker::Callback(Box::new(handler)))
    }

    /// As [`destinations`](Handle::destinations), but the events wait in an inbox, which has the
    /// same limits as one of [`Event`](crate::Event)s.
    pub fn destinations_with_inbox(&self) -> (Destinations, Inbox<DestinationEvent>) {
        let (feed, inbox) = self.bounded_inbox(|_| None);
        (Destinations::new(self, Taker::Feed(feed)), inbox)
    }
}

impl Destinations {
    fn new(handle: &Handle, taker: Taker) -> Destinations {
        let table = Arc::new(Table::new(handle.clone()));
        let events = Arc::new_cyclic(|events| Events {
            shown: Destinations { table: table.clone(), events: events.clone(), _owner: None },
            taker: Mutex::new(taker),
        });
        let shown = events.shown.clone();
        let owner = Owner { table, _handler: handle.signal(move || events.after_batch()) };
        Destinations { _owner: Some(Arc::new(owner)), ..shown }
    }

    /// Starts a link to the listener at `address`, which need not be there yet.
    /// [`Opened`](DestinationEvent::Opened) or [`Refused`](DestinationEvent::Refused) follows.
    ///
    /// This fails with [`AddressInUse`](ErrorKind::AddressInUse) if the address is open already. A
    /// destination whose last link has ended keeps its outcome for [`close`](Destinations::close),
    /// and may also be opened again without that.
    pub fn open(&self, address: &Address, options: &DestinationOptions) -> Result<()> {
        self.start(address, options).map_err(|error| error.during("open", address))
    }

    fn start(&self, address: &Address, options: &DestinationOptions) -> Result<()> {
        let (table, handle) = (self.table.clone(), &self.table.handle);
        let config = options.settings.over(handle.config())?;
        let link_options = Options { only_sends: true, config, ..Options::default() };
        let dialer = Arc::new(Dialer {
            handle: handle.clone(),
            entry: Arc::new(Entry::new(&handle.0.shared, address, options)),
            sink: self.events.upgrade().ok_or_else(Shared::stopped)?,
            options: link_options,
            threshold: options.threshold,
            history: Mutex::default(),
        });
        let entry = dialer.entry.clone();
        // On the reactor's thread, no other open and no event of the new link can come in between.
        let replaced = handle.0.call(move |core| {
            let address = &dialer.entry.address;
            if table.find(address).is_ok_and(|entry| entry.outcome().is_none()) {
                return Err(Error::new(
                    ErrorKind::AddressInUse,
                    "this destination is open already",
                ));
            }
            dialer.dial(core)?;
            Ok(table.entries.insert(address.clone(), dialer.entry.clone()))
        })?;
        if let Some(replaced) = replaced {
            replaced.start_close(Duration::ZERO);
            self.table.count_change();
        }
        if self.table.closed.load(Ordering::SeqCst) {
            entry.start_close(Duration::ZERO);
        }
        Ok(())
    }

    /// The destination at `address`, to keep.
    pub fn get(&self, address: &Address) -> Result<Destination, SendError> {
        self.table.find(address).map(Destination::new)
    }

    /// The addresses that have been opened and not closed, in no order.
    pub fn addresses(&self) -> Vec<Address> {
        if self.table.handle.is_inherited() {
            return Vec::new();
        }
        self.table.entries.iter().map(|entry| entry.key().clone()).collect()
    }

    fn remove(&self, address: &Address, timeout: Duration) -> Result<Arc<Entry>> {
        let removed = self.table.handle.0.check_process().and_then(|()| {
            self.table.entries.remove(address).ok_or_else(|| SendError::NotOpen.into())
        });
        let (_, entry) = removed.map_err(|error| error.during("close", address))?;
        entry.start_close(timeout);
        self.table.count_change();
        Ok(entry)
    }

    /// Takes `address` out of the table, and returns at once. What was accepted drains, and
    /// [`Closed`](DestinationEvent::Closed) follows within `timeout`, unless the last link has
    /// ended already.
    pub fn start_close(&self, address: &Address, timeout: Duration) -> Result<()> {
        self.remove(address, timeout).map(drop)
    }

    /// As [`start_close`](Destinations::start_close), and waits for the end. `Ok` means that all
    /// was delivered, and has the sum of all the destination's links. After an error, the events
    /// have the counts.
    pub fn close(&self, address: &Address, timeout: Duration) -> Result<Totals> {
        self.table.handle.check_may_block().map_err(|error| error.during("close", address))?;
        let entry = self.remove(address, timeout)?;
        // The reactor keeps the deadline. The margin only matters if nobody runs it.
        let outcome =
            entry.changed.wait(timeout.saturating_add(Duration::from_secs(2)), || entry.outcome());
        outcome.unwrap_or_else(|| Err(Shared::unresponsive().during("close", address)))
    }

    /// As [`close`](Destinations::close), to `.await`. The close starts at the first poll, and goes
    /// on if the future is dropped.
    pub async fn close_async(&self, address: &Address, timeout: Duration) -> Result<Totals> {
        let entry = self.remove(address, timeout)?;
        entry.changed.until(|| entry.outcome()).await
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.table.handle.is_inherited() {
            return;
        }
        self.table.closed.store(true, Ordering::SeqCst);
        let entries: Vec<_> = self.table.entries.iter().map(|entry| entry.clone()).collect();
        entries.iter().for_each(|entry| entry.start_close(entry.close_timeout));
    }
}

impl fmt::Debug for Destinations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Destinations")
    }
}
