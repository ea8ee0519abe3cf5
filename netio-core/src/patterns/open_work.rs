//! The methods of `Handle` that open work distribution and event building. Only this crate can
//! define them, so they stand apart from the patterns, which must also compile outside it.

use super::events::{
    Builder, BuilderOptions, Coordinator, CoordinatorEvent, CoordinatorOptions, Source,
    SourceEvent, SourceOptions,
};
use super::work::{Dispatcher, DispatcherEvent, DispatcherOptions, Worker, WorkerOptions};
use crate::address::ToAddress;
use crate::error::Result;
use crate::reactor::Handle;

impl Handle {
    /// Listens for workers at `address`. `handler` runs on the reactor's thread, and must not
    /// block.
    pub fn dispatcher(
        &self,
        address: impl ToAddress,
        options: &DispatcherOptions,
        handler: impl FnMut(DispatcherEvent) + Send + 'static,
    ) -> Result<Dispatcher> {
        Dispatcher::open(self, address, options, handler)
    }

    /// Joins the dispatcher at `address`, which need not be there yet.
    pub fn worker(&self, address: impl ToAddress, options: &WorkerOptions) -> Result<Worker> {
        Worker::open(self, address, options)
    }

    /// Listens at `address` for the sources and the builders of one run. `handler` runs on the
    /// reactor's thread, and must not block.
    pub fn coordinator(
        &self,
        address: impl ToAddress,
        options: &CoordinatorOptions,
        handler: impl FnMut(CoordinatorEvent) + Send + 'static,
    ) -> Result<Coordinator> {
        Coordinator::open(self, address, options, handler)
    }

    /// Joins the run at `coordinator`, which need not be there yet, and listens for its builders at
    /// `address`. They are told that address, so it may have port 0, but may not be a wildcard.
    /// `handler` runs on the reactor's thread, and must not block.
    pub fn event_source(
        &self,
        address: impl ToAddress,
        coordinator: impl ToAddress,
        options: &SourceOptions,
        handler: impl FnMut(SourceEvent) + Send + 'static,
    ) -> Result<Source> {
        Source::open(self, address, coordinator, options, handler)
    }

    /// Joins the run at `coordinator`, which need not be there yet, as a builder.
    pub fn event_builder(
        &self,
        coordinator: impl ToAddress,
        options: &BuilderOptions,
    ) -> Result<Builder> {
        Builder::open(self, coordinator, options)
    }
}
