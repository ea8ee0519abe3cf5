//! The application's handle to a coordinator.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::coordination::Coordination;
use super::types::{CoordinatorEvent, CoordinatorOptions, EventCounts};
use crate::address::{Address, ToAddress};
use crate::endpoint::pattern::Service;
use crate::error::Result;
use crate::patterns::wait::NEVER;
use crate::patterns::work::context::Context;
use crate::patterns::work::ledger::Ledger;
use crate::patterns::work::role::Runner;
use crate::reactor::Handle;

/// Listens for the sources and the builders of one run, and keeps its ledger.
///
/// The run ends, and the coordinator closes, once every source has finished or is lost and every
/// event is settled. Dropping it starts a close, with
/// [`close_timeout`](crate::Config::close_timeout).
#[must_use = "dropping a coordinator closes it"]
pub struct Coordinator {
    runner: Arc<Runner<Coordination>>,
    ledger: Ledger<EventCounts>,
}

impl Coordinator {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        options: &CoordinatorOptions,
        handler: impl FnMut(CoordinatorEvent) + Send + 'static,
    ) -> Result<Coordinator> {
        let (context, ledger) = (Context::new(handle, &options.settings), Ledger::new(handle));
        let role = Coordination::new(options, ledger.clone())?;
        let (runner, _) = Runner::listen(context, address, Service::COORDINATION, role)?;
        runner.start(handler);
        Ok(Coordinator { runner, ledger })
    }

    /// Where it really listens.
    pub fn address(&self) -> &Address {
        self.runner.address()
    }

    /// The ledger now.
    pub fn counts(&self) -> EventCounts {
        self.runner.read(|role| role.counts).unwrap_or_default()
    }

    /// A handle that reads the ledger on any thread.
    pub fn ledger(&self) -> Ledger<EventCounts> {
        self.ledger.clone()
    }

    /// Waits until there are at least `count` builders.
    pub fn wait_builders(&self, count: usize, timeout: Duration) -> Result<()> {
        let enough = |role: &Coordination| (role.counts.builders >= count as u64).then_some(());
        let result = self.runner.wait(timeout, "too few have joined", enough);
        result.map_err(|error| error.during("wait for builders on", self.address()))
    }

    /// Gives the run `timeout` to end, after which the links close anyway. Returns at once, and
    /// [`CoordinatorEvent::Closed`] follows.
    pub fn start_close(&self, timeout: Duration) {
        let deadline = self.runner.context.handle.deadline_nanos(timeout);
        self.runner.update(|role| role.close_by = role.close_by.min(deadline));
    }

    /// As [`start_close`](Coordinator::start_close), and waits for the end. With `Duration::MAX`,
    /// this waits for the run. Fails if the run was cut short, and [`counts`](Coordinator::counts)
    /// then says where it stood. Incomplete events are settled, so look for them in the result.
    pub fn close(&self, timeout: Duration) -> Result<EventCounts> {
        self.runner.context.handle.check_may_block()?;
        self.start_close(timeout);
        let result = self.runner.wait_stopped(timeout).and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    /// As [`close`](Coordinator::close), to `.await`.
    pub async fn close_async(&self, timeout: Duration) -> Result<EventCounts> {
        self.start_close(timeout);
        let result = self.runner.until_stopped().await.and_then(|()| self.outcome());
        result.map_err(|error| error.during("close", self.address()))
    }

    fn outcome(&self) -> Result<EventCounts> {
        match self.runner.read(|role| (role.has_ended, role.counts))? {
            (true, counts) => Ok(counts),
            (false, EventCounts { unsettled, events, .. }) => {
                Err(self.runner.timed_out(format_args!(
                    "the run had not ended, and {unsettled} of {events} events are unsettled"
                )))
            }
        }
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        if self.runner.read(|role| role.close_by == NEVER).unwrap_or(false) {
            self.start_close(self.runner.context.close_timeout);
        }
    }
}

impl fmt::Debug for Coordinator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Coordinator({})", self.address())
    }
}
