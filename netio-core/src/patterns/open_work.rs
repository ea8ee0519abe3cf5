//! The methods of `Handle` that open work distribution and event building. Only this crate can
//! define them, so they stand apart from the patterns, which must also compile outside it.

use super::work::{Dispatcher, DispatcherEvent, DispatcherOptions, Worker, WorkerOptions};
use crate::address::ToAddress;
use crate::error::Result;
use crate::memory::{Region, Span};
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
}

/// A [`Span`] that borrows nothing. Its region stays [lent](Region::is_lent) until this is dropped,
/// so a pattern can send the bytes later, and more than once.
#[derive(Debug)]
pub struct KeptSpan(Region);

impl Span<'_> {
    /// Keeps these bytes as they are, past the borrow of their region.
    #[inline]
    pub fn keep(self) -> KeptSpan {
        KeptSpan(self.to_region())
    }
}

impl KeptSpan {
    /// The bytes, to read or to send.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        self.0.span(..).expect("a region contains itself")
    }
}
