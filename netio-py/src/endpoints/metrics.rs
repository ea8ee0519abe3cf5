//! The counters as Prometheus text.

use netio::metrics::Report;
use pyo3::prelude::*;

use super::events::{Coordinator, Source};
use super::publisher::Publisher;
use super::work::Dispatcher;
use crate::base::failure::Result;
use crate::reactor::Reactor;

/// Renders a reactor's counters, and those of the endpoints that have their own.
#[pyfunction]
pub fn metrics(reactor: &Reactor, endpoints: Vec<Bound<'_, PyAny>>) -> Result<String> {
    let mut report = Report::new(&reactor.handle()?);
    for endpoint in endpoints {
        if let Ok(it) = endpoint.cast::<Publisher>().map(Bound::get) {
            report = report.publisher(it.observer.status());
        } else if let Ok(it) = endpoint.cast::<Dispatcher>().map(Bound::get) {
            report = report.dispatcher(&it.address, it.ledger.counts());
        } else if let Ok(it) = endpoint.cast::<Coordinator>().map(Bound::get) {
            report = report.coordinator(&it.address, it.ledger.counts());
        } else if let Ok(it) = endpoint.cast::<Source>().map(Bound::get) {
            report = report.source(&it.address, it.ledger.counts());
        }
    }
    Ok(report.render())
}
