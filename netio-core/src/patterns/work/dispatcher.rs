//! The application's handle to a dispatcher.

use std::fmt;
use std::time::Duration;

use super::context::Context;
use super::dispatch::{Dispatch, MOST_MARKERS};
use super::intake::{Intake, Producer};
use super::ledger::Ledger;
use super::role::Runner;
use super::scheduler::{Depth, Scheduler};
use super::types::{DispatcherEvent, DispatcherOptions, Marker, WorkCounts};
use super::wire::{BEGIN_RUN, END_RUN};
use crate::address::{Address, ToAddress};
use crate::endpoint::pattern::Service;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::memory::Span;
use crate::patterns::pubsub::MAX_RUN_INFO;
use crate::patterns::wait::NEVER;
use crate::reactor::Handle;
use crate::wire::index::Label;

/// Listens for workers, and keeps each item until one of them has done it.
///
/// Items are numbered from 0 in the order of their offers. They leave when a block of them is
/// full, on [`flush`](Dispatcher::flush), or after the
/// [flush interval](crate::Config::flush_interval). With no worker, they wait. Dropping the
/// dispatcher starts a close, with [`close_timeout`](crate::Config::close_timeout).
#[must_use = "dropping a dispatcher closes it"]
pub struct Dispatcher {
    producer: Producer<Dispatch>,
    ledger: Ledger<WorkCounts>,
    /// The run that has begun and not ended.
    run: Option<u64>,
}

impl Dispatcher {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        options: &DispatcherOptions,
        handler: impl FnMut(DispatcherEvent) + Send + 'static,
    ) -> Result<Dispatcher> {
        let scheduler = Scheduler::new(options.attempts, options.deadline, Depth::Items)?;
        let intake = Intake::new(options.memory)?;
        let ledger = Ledger::new(handle);
        let role = Dispatch::new(intake.clone(), scheduler, ledger.clone());
        let (runner, _) =
            Runner::listen(Context::new(handle, &options.settings), address, Service::WORK, role)?;
        runner.start(handler);
        Ok(Dispatcher { producer: Producer::new(runner, intake), ledger, run: None })
    }

    /// Where it really listens.
    pub fn address(&self) -> &Address {
        self.producer.runner.address()
    }

    /// The ledger now, with every item that has been accepted.
    pub fn counts(&self) -> WorkCounts {
        let offered = self.producer.accepted;
        let read = |Dispatch { counts, .. }: &Dispatch| WorkCounts {
            offered,
            unsettled: offered - counts.done - counts.failed,
            ..*counts
        };
        self.producer.runner.read(read).unwrap_or_default()
    }

    /// A handle that reads the ledger on any thread.
    pub fn ledger(&self) -> Ledger<WorkCounts> {
        self.ledger.clone()
    }

    /// Copies an item in and returns its id, or says at once why not. `label` is a tag, or a
    /// `(tag, status)`. One [`DispatcherEvent::Writable`] follows [`SendError::Full`].
    #[inline]
    pub fn try_offer(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<u64, SendError> {
        self.producer.try_copy(label.into(), data)
    }

    /// As [`try_offer`](Dispatcher::try_offer), but waits up to `timeout` for room.
    #[inline]
    pub fn offer(
        &mut self,
        label: impl Into<Label>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<u64> {
        let label = label.into();
        let result = self.producer.retry(timeout, |producer| producer.try_copy(label, data));
        result.map_err(|error| error.during("offer an item on", self.address()))
    }

    /// As [`offer`](Dispatcher::offer), to `.await`, with no timeout.
    pub async fn offer_async(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<u64> {
        let label = label.into();
        let result = self.producer.retry_async(|producer| producer.try_copy(label, data)).await;
        result.map_err(|error| error.during("offer an item on", self.address()))
    }

    /// Offers one item made of `header`, which is copied and has up to 1 KiB, and then `spans`.
    /// Their regions are lent until `key` comes back in [`DispatcherEvent::Returned`], which is
    /// after the item is settled.
    pub fn try_offer_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<u64, SendError> {
        self.producer.try_lend(label.into(), header, spans, key)
    }

    /// As [`try_offer_spans`](Dispatcher::try_offer_spans), but waits up to `timeout` for room.
    pub fn offer_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<u64> {
        let label = label.into();
        let result = self.producer.retry(timeout, |it| it.try_lend(label, header, spans, key));
        result.map_err(|error| error.during("offer an item on", self.address()))
    }

    /// As [`offer_spans`](Dispatcher::offer_spans), to `.await`, with no timeout.
    pub async fn offer_spans_async(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<u64> {
        let label = label.into();
        let result = self.producer.retry_async(|it| it.try_lend(label, header, spans, key)).await;
        result.map_err(|error| error.during("offer an item on", self.address()))
    }

    /// Gives out what has been accepted, without waiting for more. Returns at once.
    pub fn flush(&mut self) {
        self.producer.flush_with(|_| ());
    }

    /// Begins run `run`, and returns at once. Every worker gets the marker after all earlier items
    /// are settled, and before any later one. So does a worker that joins during the run.
    pub fn begin_run(&mut self, run: u64, info: &[u8]) -> Result<()> {
        if let Some(open) = self.run {
            let cause = format_args!("run {run} cannot begin, since run {open} has not ended");
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        self.mark(BEGIN_RUN, run, info).map(|()| self.run = Some(run))
    }

    /// Ends the run, and returns at once. When all of its items are settled, every worker gets the
    /// marker, and the handler gets [`DispatcherEvent::EndOfRun`]. Later items wait until then.
    pub fn end_run(&mut self, info: &[u8]) -> Result<()> {
        let run =
            self.run.ok_or_else(|| Error::new(ErrorKind::InvalidInput, "no run has begun"))?;
        self.mark(END_RUN, run, info).map(|()| self.run = None)
    }

    fn mark(&mut self, status: u8, run: u64, info: &[u8]) -> Result<()> {
        if info.len() > MAX_RUN_INFO {
            return Err(SendError::TooLarge { size: info.len(), limit: MAX_RUN_INFO }.into());
        }
        let (id, mut result) =
            (self.producer.accepted, self.producer.runner.context.handle.check_process());
        self.producer.flush_with(|role| {
            if role.close_by != NEVER {
                result = Err(SendError::Closed.into());
            } else if role.markers.len() >= MOST_MARKERS {
                let cause = format_args!("{MOST_MARKERS} markers wait for items to be settled");
                result = Err(Error::new(ErrorKind::OutOfResources, cause));
            } else {
                role.markers.push_back((id, status, Marker { run, info: info.to_vec() }));
            }
        });
        result
    }

    /// Waits until there are at least `count` workers.
    pub fn wait_workers(&self, count: usize, timeout: Duration) -> Result<()> {
        let enough = |role: &Dispatch| (role.counts.workers >= count as u64).then_some(());
        let result = self.producer.runner.wait(timeout, "too few have joined", enough);
        result.map_err(|error| error.during("wait for workers on", self.address()))
    }

    /// Flushes, and waits until every item is done or has failed.
    pub fn wait_settled(&mut self, timeout: Duration) -> Result<WorkCounts> {
        self.flush();
        let settled = |role: &Dispatch| Some(role.counts).filter(|counts| counts.unsettled == 0);
        let result = self.producer.runner.wait(timeout, "some are unsettled", settled);
        result.map_err(|error| error.during("wait for the items of", self.address()))
    }

    /// Takes no more items, and returns at once. The links close when every item is settled, or
    /// after `timeout`. [`DispatcherEvent::Closed`] follows. A run that is open gets no end marker.
    pub fn start_close(&mut self, timeout: Duration) {
        let runner = &self.producer.runner;
        runner.update(|role| role.start_close(runner.context.handle.deadline_nanos(timeout)));
    }

    /// As [`start_close`](Dispatcher::start_close), and waits for the end. Fails if any item is
    /// left unsettled, and [`counts`](Dispatcher::counts) then says how many. Failed items are
    /// settled, so look for them in the result.
    pub fn close(&mut self, timeout: Duration) -> Result<WorkCounts> {
        self.producer.runner.context.handle.check_may_block()?;
        self.start_close(timeout);
        let result = self.producer.runner.wait_stopped(timeout).and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    /// As [`close`](Dispatcher::close), to `.await`.
    pub async fn close_async(&mut self, timeout: Duration) -> Result<WorkCounts> {
        self.start_close(timeout);
        let result = self.producer.runner.until_stopped().await.and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    fn outcome(&self) -> Result<WorkCounts> {
        match self.counts() {
            counts @ WorkCounts { unsettled: 0, .. } => Ok(counts),
            WorkCounts { unsettled, offered, .. } => {
                let late = format_args!("{unsettled} of {offered} items are unsettled");
                Err(self.producer.runner.timed_out(late))
            }
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        if self.producer.runner.read(|role| role.close_by == NEVER).unwrap_or(false) {
            self.start_close(self.producer.runner.context.close_timeout);
        }
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dispatcher({})", self.address())
    }
}
