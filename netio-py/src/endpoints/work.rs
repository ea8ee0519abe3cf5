//! A dispatcher and a worker.

use std::sync::Arc;
use std::time::Duration;

use netio::work::{
    self, DispatcherEvent, DispatcherOptions, FailedItem, FailureCause, ItemView, Ledger,
    WorkCounts, WorkerEvent, WorkerOptions,
};
use netio::{Address, Label, SendError, Span};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::claim::Claim;
use super::outlet::{Outlet, Target};
use crate::base::failure::{Result, unless_pending};
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds};
use crate::base::slot::{Slot, check_process};
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::memory::buffer::with_bytes;
use crate::reactor::Reactor;

impl Target for work::Dispatcher {
    fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        self.try_offer(label, data)
    }

    fn try_lend(&mut self, label: Label, span: Span<'_>) -> Result<u64, SendError> {
        self.try_offer_spans(label, &[], &[span], 0)
    }

    fn copy_or_explain(&mut self, label: Label, data: &[u8]) -> netio::Result<u64> {
        self.offer(label, data, Duration::ZERO)
    }

    fn flush(&mut self) {
        work::Dispatcher::flush(self);
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Dispatcher {
    slot: Arc<Slot<work::Dispatcher>>,
    pub(super) ledger: Ledger<WorkCounts>,
    pub(super) address: Address,
    #[pyo3(get)]
    outlet: Outlet,
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Dispatcher> {
        let (handle, unread) = (reactor.handle()?, Options::new(given)?);
        let (mut options, events) = (DispatcherOptions::default(), mailbox.clone());
        options.memory = unread.size("memory")?.unwrap_or(options.memory);
        options.attempts = unread.plain("attempts")?.unwrap_or(options.attempts);
        options.deadline = unread.time("deadline")?;
        options.settings = unread.into_settings()?;
        let handler = move |event| post(&events, event);
        let dispatcher = given.py().detach(|| handle.dispatcher(url, &options, handler))?;
        let (ledger, address) = (dispatcher.ledger(), dispatcher.address().clone());
        let slot = Arc::new(Slot::new(&handle, "the dispatcher is closed", dispatcher));
        Ok(Dispatcher { outlet: Outlet::new(&slot, mailbox), slot, ledger, address })
    }

    #[getter]
    fn address(&self) -> String {
        self.address.to_string()
    }

    fn counts(&self) -> Result<Value> {
        check_process(&self.slot.handle)?;
        Ok(self.slot.with(|it| Ok(it.counts())).unwrap_or_else(|_| self.ledger.counts()).into())
    }

    fn begin_run(&self, run: u64, info: &Bound<'_, PyAny>) -> Result<()> {
        with_bytes(info, |info| self.slot.with(|dispatcher| dispatcher.begin_run(run, info)))
    }

    fn end_run(&self, info: &Bound<'_, PyAny>) -> Result<()> {
        with_bytes(info, |info| self.slot.with(|dispatcher| dispatcher.end_run(info)))
    }

    fn wait_workers(&self, count: usize, last: bool) -> Result<Option<bool>> {
        let result = self.slot.with(|dispatcher| dispatcher.wait_workers(count, Duration::ZERO));
        Ok(unless_pending(result.map(|()| true), last)?)
    }

    fn wait_settled(&self, last: bool) -> Result<Option<Value>> {
        let result = self.slot.with(|dispatcher| dispatcher.wait_settled(Duration::ZERO));
        Ok(unless_pending(result, last)?.map(Value::from))
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, mut dispatcher) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { dispatcher.close_async(timeout).await })
    }
}

pub fn cause_name(cause: FailureCause) -> &'static str {
    match cause {
        FailureCause::Rejected => "rejected",
        FailureCause::WorkerLost => "worker_lost",
        FailureCause::Deadline => "deadline",
        FailureCause::TooLarge => "too_large",
        _ => "unknown",
    }
}

fn post(mailbox: &Mailbox, event: DispatcherEvent) {
    mailbox.post(match event {
        DispatcherEvent::Joined(peer) => Some(record!("Event", kind = "connected", peer)),
        DispatcherEvent::Left { worker, error, .. } => {
            let kind = if error.is_some() { "lost" } else { "closed" };
            Some(record!("Event", kind, peer = worker, error))
        }
        DispatcherEvent::EndOfRun(run) => Some(record!("Event", kind = "end_of_run", run)),
        DispatcherEvent::Failed(FailedItem { id, tag, status, data, cause, .. }) => {
            let (len, cause) = (data.len(), cause_name(cause));
            let event = record!("Event", kind = "failed", id, tag, status, data, cause);
            if !mailbox.post_data(event, len) {
                log::warn!(
                    "failed item {id} is not kept, since the dispatcher's events are not read"
                );
            }
            return;
        }
        DispatcherEvent::Closed(WorkCounts { unsettled: unsettled @ 1.., offered, .. }) => {
            log::warn!("a dispatcher has closed with {unsettled} of {offered} items unsettled");
            None
        }
        _ => None,
    });
}

#[pyclass(frozen, module = "netio._native")]
pub struct Worker {
    slot: Slot<work::Worker>,
    #[pyo3(get)]
    peer: Value,
}

#[pymethods]
impl Worker {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Worker> {
        let (handle, unread, address) =
            (reactor.handle()?, Options::new(given)?, Address::unresolved(url)?);
        let mut options = WorkerOptions::new(unread.plain("depth")?.unwrap_or(2));
        options.singly = true;
        options.settings = unread.into_settings()?;
        let worker = given.py().detach(|| handle.worker(address, &options))?;
        worker.set_signal(mailbox.signal());
        let peer = worker.peer().clone().into();
        Ok(Worker { peer, slot: Slot::new(&handle, "the worker is closed", worker) })
    }

    /// An event, or the fields of an item.
    fn take<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        loop {
            let next = self.slot.with(|worker| match worker.try_recv() {
                None if worker.is_finished() => worker.recv(Duration::ZERO).map(Some),
                next => Ok(next),
            })?;
            let peer = self.peer.clone();
            let event = match next {
                None => return Ok(None),
                Some(WorkerEvent::Item(item)) => {
                    let ItemView { id, tag, status, is_repeat, data, .. } = item.view();
                    let data = PyBytes::new(py, data);
                    let claim = Claim::new(&self.slot.handle, move || item.done());
                    return Ok(Some(
                        (claim, id, tag, status, is_repeat, data).into_bound_py_any(py)?,
                    ));
                }
                Some(WorkerEvent::BeginOfRun(it)) => {
                    record!("Event", kind = "begin_of_run", peer, run = it.run, data = it.info)
                }
                Some(WorkerEvent::EndOfRun(it)) => {
                    record!("Event", kind = "end_of_run", peer, run = it.run, data = it.info)
                }
                Some(WorkerEvent::Closed) => record!("Event", kind = "closed", peer),
                Some(WorkerEvent::Lost(error)) => record!("Event", kind = "lost", peer, error),
                Some(_) => continue,
            };
            return Ok(Some(event.into_pyobject(py)?));
        }
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, worker) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { worker.close_async(timeout).await })
    }
}
