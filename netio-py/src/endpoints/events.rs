//! Event building: a coordinator, a source and a builder.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use netio::events::{
    self, AddError, BuilderEvent, BuilderOptions, CoordinatorEvent, CoordinatorOptions,
    EventCounts, SourceCounts, SourceEvent, SourceOptions,
};
use netio::work::Ledger;
use netio::{Address, Label, SendError, Span};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::claim::Claim;
use super::outlet::{Outlet, Target};
use super::work::cause_name;
use crate::base::failure::{Result, unless_pending};
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds};
use crate::base::slot::{Slot, check_process};
use crate::base::task::Task;
use crate::base::value::{Value, record};
use crate::reactor::Reactor;

#[pyclass(frozen, module = "netio._native")]
pub struct Coordinator {
    slot: Slot<events::Coordinator>,
    has_ended: Arc<AtomicBool>,
    pub(super) ledger: Ledger<EventCounts>,
    pub(super) address: Address,
}

#[pymethods]
impl Coordinator {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        sources: u32,
        given: &Bound<'_, PyDict>,
    ) -> Result<Coordinator> {
        let (handle, unread) = (reactor.handle()?, Options::new(given)?);
        let mut options = CoordinatorOptions::new(sources);
        options.timeout = unread.time("source_timeout")?.unwrap_or(options.timeout);
        options.range_events = unread.plain("range_events")?.unwrap_or(options.range_events);
        options.range_bytes = unread.size("range_bytes")?.unwrap_or(options.range_bytes);
        options.attempts = unread.plain("attempts")?.unwrap_or(options.attempts);
        options.deadline = unread.time("deadline")?;
        options.settings = unread.into_settings()?;
        let has_ended = Arc::new(AtomicBool::new(false));
        let (events, ended) = (mailbox.clone(), has_ended.clone());
        let handler = move |event| {
            ended.fetch_or(matches!(event, CoordinatorEvent::Closed(_)), Ordering::SeqCst);
            events.post(describe(event));
        };
        let coordinator = given.py().detach(|| handle.coordinator(url, &options, handler))?;
        let (ledger, address) = (coordinator.ledger(), coordinator.address().clone());
        let slot = Slot::new(&handle, "the coordinator is closed", coordinator);
        Ok(Coordinator { slot, has_ended, ledger, address })
    }

    #[getter]
    fn address(&self) -> String {
        self.address.to_string()
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    fn counts(&self) -> Result<Value> {
        check_process(&self.slot.handle)?;
        Ok(self.slot.with(|it| Ok(it.counts())).unwrap_or_else(|_| self.ledger.counts()).into())
    }

    fn wait_builders(&self, count: usize, last: bool) -> Result<Option<bool>> {
        let result = self.slot.with(|coordinator| coordinator.wait_builders(count, Duration::ZERO));
        Ok(unless_pending(result.map(|()| true), last)?)
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, coordinator) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { coordinator.close_async(timeout).await })
    }
}

fn describe(event: CoordinatorEvent) -> Option<Value> {
    let ending = |error: &Option<_>| if error.is_some() { "lost" } else { "closed" };
    Some(match event {
        CoordinatorEvent::SourceJoined(source, peer) => {
            record!("Event", kind = "connected", source, peer)
        }
        CoordinatorEvent::SourceSilent(source) => record!("Event", kind = "silent", source),
        CoordinatorEvent::SourceLeft { source, error, .. } => {
            record!("Event", kind = ending(&error), source, error)
        }
        CoordinatorEvent::BuilderJoined(peer) => record!("Event", kind = "connected", peer),
        CoordinatorEvent::BuilderLeft { builder, error, .. } => {
            record!("Event", kind = ending(&error), peer = builder, error)
        }
        CoordinatorEvent::Failed { event, cause, .. } => {
            record!("Event", kind = "failed", id = event, cause = cause_name(cause))
        }
        _ => return None,
    })
}

/// Any refusal that will not pass serves for a falling number, since `copy_or_explain` follows.
fn added(result: Result<(), AddError>) -> Result<u64, SendError> {
    match result {
        Ok(()) => Ok(1),
        Err(AddError::Refused(refusal)) => Err(refusal),
        Err(_) => Err(SendError::Closed),
    }
}

impl Target for events::Source {
    fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        added(self.try_add(label, data))
    }

    fn try_lend(&mut self, label: Label, span: Span<'_>) -> Result<u64, SendError> {
        added(self.try_add_spans(label, &[], &[span], 0))
    }

    fn copy_or_explain(&mut self, label: Label, data: &[u8]) -> netio::Result<u64> {
        self.add(label, data, Duration::ZERO).map(|()| 1)
    }

    fn flush(&mut self) {
        events::Source::flush(self);
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Source {
    slot: Arc<Slot<events::Source>>,
    pub(super) ledger: Ledger<SourceCounts>,
    pub(super) address: Address,
    #[pyo3(get)]
    outlet: Outlet,
}

#[pymethods]
impl Source {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        coordinator: &str,
        number: u32,
        given: &Bound<'_, PyDict>,
    ) -> Result<Source> {
        let (handle, unread) = (reactor.handle()?, Options::new(given)?);
        let (mut options, coordinator) =
            (SourceOptions::new(number), Address::unresolved(coordinator)?);
        options.memory = unread.size("memory")?.unwrap_or(options.memory);
        options.settings = unread.into_settings()?;
        let events = mailbox.clone();
        let handler = move |event| {
            if let SourceEvent::Closed { counts, .. } = event
                && counts.unsettled > 0
            {
                log::warn!(
                    "source {number} has closed with {} fragments unsettled",
                    counts.unsettled
                );
            }
            events.notify();
        };
        let source =
            given.py().detach(|| handle.event_source(url, coordinator, &options, handler))?;
        let (ledger, address) = (source.ledger(), source.address().clone());
        let slot = Arc::new(Slot::new(&handle, "the source is closed", source));
        Ok(Source { outlet: Outlet::new(&slot, mailbox), slot, ledger, address })
    }

    #[getter]
    fn address(&self) -> String {
        self.address.to_string()
    }

    fn counts(&self) -> Result<Value> {
        check_process(&self.slot.handle)?;
        Ok(self.slot.with(|it| Ok(it.counts())).unwrap_or_else(|_| self.ledger.counts()).into())
    }

    fn skip_to(&self, event: u64) -> Result<()> {
        Ok(self.slot.with(|source| {
            source.skip_to(event);
            Ok(())
        })?)
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, mut source) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { source.close_async(timeout).await })
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Builder {
    slot: Slot<events::Builder>,
    #[pyo3(get)]
    peer: Value,
}

#[pymethods]
impl Builder {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<Builder> {
        let (handle, unread, address) =
            (reactor.handle()?, Options::new(given)?, Address::unresolved(url)?);
        let mut options = BuilderOptions::default();
        options.depth = unread.plain("depth")?.unwrap_or(options.depth);
        options.fetch_bytes = unread.size("fetch_bytes")?.unwrap_or(options.fetch_bytes);
        options.timeout = unread.time("source_timeout")?.unwrap_or(options.timeout);
        options.settings = unread.into_settings()?;
        let builder = given.py().detach(|| handle.event_builder(address, &options))?;
        builder.set_signal(mailbox.signal());
        let peer = builder.peer().clone().into();
        Ok(Builder { peer, slot: Slot::new(&handle, "the builder is closed", builder) })
    }

    /// An event of the link, or the fields of a built event.
    fn take<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        loop {
            let next = self.slot.with(|builder| match builder.try_recv() {
                None if builder.is_finished() => builder.recv(Duration::ZERO).map(Some),
                next => Ok(next),
            })?;
            let peer = self.peer.clone();
            let event = match next {
                None => return Ok(None),
                Some(BuilderEvent::Event(built)) => {
                    let copy = |it: events::Fragment<'_>| {
                        (it.source, it.status, PyBytes::new(py, it.data))
                    };
                    let fragments: Vec<_> = built.fragments().map(copy).collect();
                    let missing = PyTuple::new(py, built.missing().collect::<Vec<_>>())?;
                    let (number, is_repeat) = (built.number(), built.is_repeat());
                    let claim = Claim::new(&self.slot.handle, move || built.done());
                    return Ok(Some(
                        (claim, number, is_repeat, missing, fragments).into_bound_py_any(py)?,
                    ));
                }
                Some(BuilderEvent::EndOfRun) => record!("Event", kind = "end_of_run", peer),
                Some(BuilderEvent::Closed) => record!("Event", kind = "closed", peer),
                Some(BuilderEvent::Lost(error)) => record!("Event", kind = "lost", peer, error),
                Some(_) => continue,
            };
            return Ok(Some(event.into_pyobject(py)?));
        }
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, builder) = (seconds(timeout)?, self.slot.take()?);
        Task::start(&self.slot.handle, async move { builder.close_async(timeout).await })
    }
}
