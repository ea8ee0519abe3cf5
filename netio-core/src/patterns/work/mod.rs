//! Work distribution that survives a worker's death.
//!
//! A [`Dispatcher`] gives each item to one [`Worker`] that has room, and keeps it until that worker
//! says that it is done. A lost worker's items go to others, flagged as repeats.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use netio_core::work::{DispatcherOptions, WorkerEvent, WorkerOptions};
//! # fn both(net: netio_core::Handle) -> netio_core::Result<()> {
//! let patience = Duration::from_secs(10);
//! let mut dispatcher = net.dispatcher("tcp://127.0.0.1:0", &DispatcherOptions::default(), drop)?;
//! let worker = net.worker(dispatcher.address(), &WorkerOptions::new(16))?;
//! dispatcher.offer(7, b"frame", patience)?;
//! if let WorkerEvent::Items(items) = worker.recv(patience)? {
//!     items.done();
//! }
//! assert_eq!(dispatcher.close(patience)?.done, 1);
//! # Ok(()) }
//! ```

// Event building is work whose items are events, so it shares the modules that are not private.
pub(super) mod acks;
pub(super) mod context;
mod copies;
mod dispatch;
mod dispatcher;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(super) mod holdup;
pub(super) mod intake;
mod items;
pub(super) mod ledger;
pub(super) mod member;
pub(super) mod payload;
pub(super) mod role;
pub(super) mod scheduler;
pub(super) mod store;
mod types;
pub(super) mod wire;
mod worker;

pub use dispatcher::Dispatcher;
pub use items::{Item, ItemView, Items};
pub use ledger::Ledger;
pub use scheduler::FailureCause;
pub use types::{
    DispatcherEvent, DispatcherOptions, FailedItem, Marker, WorkCounts, WorkerOptions,
};
pub use wire::MAX_DEPTH;
pub use worker::{Worker, WorkerEvent};

pub use super::pubsub::MAX_RUN_INFO;
