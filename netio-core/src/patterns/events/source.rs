//! The application's handle to a source.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::supply::{CoordinatorHandler, Supply};
use super::types::{AddError, SourceCounts, SourceEvent, SourceOptions};
use super::wire::FINISHED;
use crate::address::{Address, ToAddress};
use crate::endpoint::pattern::Service;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::memory::Span;
use crate::patterns::wait::NEVER;
use crate::patterns::work::context::Context;
use crate::patterns::work::intake::{Intake, Producer};
use crate::patterns::work::ledger::Ledger;
use crate::patterns::work::role::Runner;
use crate::reactor::Handle;
use crate::wire::index::Label;

/// Keeps one readout's fragments until their events are settled, and serves them to builders.
///
/// Event numbers rise, and may have gaps. To skip a number is to say that this source has nothing
/// for it. A source that is dropped without a close serves what it has for up to
/// [`close_timeout`](crate::Config::close_timeout), and is *missing* from later events.
#[must_use = "dropping a source closes it"]
pub struct Source {
    producer: Producer<Supply>,
    ledger: Ledger<SourceCounts>,
    /// The least event number that may come next.
    least: u64,
}

fn refuse_wildcard(address: &Address) -> Result<()> {
    if address.socket().is_ok_and(|socket| socket.ip().is_unspecified()) {
        let error = Error::new(ErrorKind::InvalidAddress, "builders cannot reach a wildcard");
        return Err(error.with_remedy("name an address of this host").during("listen on", address));
    }
    Ok(())
}

/// Tells the role where it listens, as soon as its host has been looked up.
fn give_url(runner: &Arc<Runner<Supply>>) {
    let address = runner.address();
    if let Some(error) = runner.listen_error().or(refuse_wildcard(address).err()) {
        runner.update(|role| {
            role.error = Some(error);
            role.start_close(0);
        });
    } else if address.host().is_some() && address.socket().is_err() {
        let weak = Arc::downgrade(runner);
        let again = move || weak.upgrade().iter().for_each(give_url);
        runner.context.handle.after(Duration::from_millis(10), again).detach();
    } else {
        // The URL's options choose among this host's interfaces, and mean nothing to a builder.
        runner.update(|role| role.url = address.to_string().split('?').next().map(Into::into));
    }
}

impl Source {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        coordinator: impl ToAddress,
        options: &SourceOptions,
        handler: impl FnMut(SourceEvent) + Send + 'static,
    ) -> Result<Source> {
        let address = address.to_remote()?;
        refuse_wildcard(&address)?;
        let intake = Intake::new(options.memory)?;
        let context = Context::new(handle, &options.settings);
        let ledger = Ledger::new(handle);
        let role = Supply::new(intake.clone(), context.close_timeout, ledger.clone());
        let (runner, links) = Runner::listen(context, address, Service::FRAGMENTS, role)?;
        let coordination = runner.context.links(Service::COORDINATION);
        let sender = handle
            .connect_with(coordinator, &coordination, CoordinatorHandler(links))
            .inspect_err(|_| runner.update(|role| role.start_close(0)))?;
        runner.update(|role| role.join(sender, options.source));
        give_url(&runner);
        runner.start(handler);
        Ok(Source { producer: Producer::new(runner, intake), ledger, least: 0 })
    }

    /// Where it really listens.
    pub fn address(&self) -> &Address {
        self.producer.runner.address()
    }

    /// The ledger now, with every fragment that has been accepted.
    pub fn counts(&self) -> SourceCounts {
        let added = self.producer.accepted;
        let read = |Supply { counts, .. }: &Supply| SourceCounts {
            added,
            unsettled: added - counts.released,
            ..*counts
        };
        self.producer.runner.read(read).unwrap_or_default()
    }

    /// A handle that reads the ledger on any thread.
    pub fn ledger(&self) -> Ledger<SourceCounts> {
        self.ledger.clone()
    }

    #[inline]
    fn check_order(&self, event: u64) -> Result<(), AddError> {
        let least = self.least;
        (least..FINISHED)
            .contains(&event)
            .then_some(())
            .ok_or(AddError::OutOfOrder { event, least })
    }

    #[inline]
    fn in_order<E: From<AddError>>(
        &mut self,
        event: u64,
        add: impl FnOnce(&mut Producer<Supply>) -> Result<u64, E>,
    ) -> Result<(), E> {
        self.check_order(event)?;
        add(&mut self.producer).map(|_| self.least = event + 1)
    }

    /// Copies a fragment in, or says at once why not. `label` is the event's number, or a
    /// `(number, status)`. One [`SourceEvent::Writable`] follows [`SendError::Full`].
    #[inline]
    pub fn try_add(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<(), AddError> {
        let label = label.into();
        self.in_order(label.tag, |producer| Ok(producer.try_copy(label, data)?))
    }

    /// As [`try_add`](Source::try_add), but waits up to `timeout` for room.
    #[inline]
    pub fn add(&mut self, label: impl Into<Label>, data: &[u8], timeout: Duration) -> Result<()> {
        let label = label.into();
        self.add_within(label.tag, timeout, |producer| producer.try_copy(label, data))
    }

    /// As [`add`](Source::add), to `.await`, with no timeout.
    pub async fn add_async(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<()> {
        let label = label.into();
        self.until_added(label.tag, |producer| producer.try_copy(label, data)).await
    }

    /// Adds one fragment made of `header`, which is copied and has up to 1 KiB, and then `spans`,
    /// such as those of a [`Ring`](crate::Ring). They are lent until `key` comes back in
    /// [`SourceEvent::Returned`], which is after the event is settled.
    pub fn try_add_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), AddError> {
        let label = label.into();
        self.in_order(label.tag, |producer| Ok(producer.try_lend(label, header, spans, key)?))
    }

    /// As [`try_add_spans`](Source::try_add_spans), but waits up to `timeout` for room.
    pub fn add_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<()> {
        let label = label.into();
        self.add_within(label.tag, timeout, |producer| producer.try_lend(label, header, spans, key))
    }

    /// As [`add_spans`](Source::add_spans), to `.await`, with no timeout.
    pub async fn add_spans_async(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<()> {
        let label = label.into();
        self.until_added(label.tag, |producer| producer.try_lend(label, header, spans, key)).await
    }

    async fn until_added(
        &mut self,
        event: u64,
        attempt: impl FnMut(&mut Producer<Supply>) -> Result<u64, SendError>,
    ) -> Result<()> {
        self.check_order(event).map_err(|error| self.explain(error.into()))?;
        let result = self.producer.retry_async(attempt).await;
        result.map(|_| self.least = event + 1).map_err(|error| self.explain(error))
    }

    #[inline]
    fn add_within(
        &mut self,
        event: u64,
        timeout: Duration,
        attempt: impl FnMut(&mut Producer<Supply>) -> Result<u64, SendError>,
    ) -> Result<()> {
        let result = self.in_order(event, |producer| producer.retry(timeout, attempt));
        result.map_err(|error| self.explain(error))
    }

    #[cold]
    fn explain(&self, error: Error) -> Error {
        let cause = self.producer.runner.read(|role| role.error.clone()).unwrap_or_else(Some);
        let cause = cause.filter(|_| error.kind() == ErrorKind::Closed);
        cause.unwrap_or(error).during("add a fragment on", self.address())
    }

    /// Says that this source has nothing more for the events below `event`, so that they need not
    /// wait for its next fragment. A number that it has passed already changes nothing.
    pub fn skip_to(&mut self, event: u64) {
        if event > self.least {
            self.least = event;
            let horizon = (event, self.producer.accepted);
            self.producer.runner.update(|role| role.horizon = horizon);
        }
    }

    /// Announces what has been accepted, without waiting for more. Returns at once.
    pub fn flush(&mut self) {
        self.producer.flush_with(|_| ());
    }

    /// Finishes: this source has nothing for any later event. It returns at once, and the source
    /// serves builders until its fragments are released, or for `timeout`.
    /// [`SourceEvent::Closed`] follows.
    pub fn start_close(&mut self, timeout: Duration) {
        let (runner, horizon) = (&self.producer.runner, (FINISHED, self.producer.accepted));
        runner.update(|role| {
            role.horizon = horizon;
            role.start_close(runner.context.handle.deadline_nanos(timeout));
        });
    }

    /// As [`start_close`](Source::start_close), and waits for the end. `Ok` means that every
    /// fragment was released. After an error, [`counts`](Source::counts) says how many were.
    pub fn close(&mut self, timeout: Duration) -> Result<SourceCounts> {
        self.producer.runner.context.handle.check_may_block()?;
        self.start_close(timeout);
        let result = self.producer.runner.wait_stopped(timeout).and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    /// As [`close`](Source::close), to `.await`.
    pub async fn close_async(&mut self, timeout: Duration) -> Result<SourceCounts> {
        self.start_close(timeout);
        let result = self.producer.runner.until_stopped().await.and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    fn outcome(&self) -> Result<SourceCounts> {
        self.producer.runner.read(|role| role.error.clone().map_or(Ok(role.counts), Err))?
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let runner = &self.producer.runner;
        if runner.read(|role| role.close_by == NEVER).unwrap_or(false) {
            let deadline = runner.context.handle.deadline_nanos(runner.context.close_timeout);
            runner.update(|role| role.start_close(deadline));
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({})", self.address())
    }
}
