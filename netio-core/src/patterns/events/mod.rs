//! Event building that survives a builder's death.
//!
//! Each [`Source`] holds fragments, numbered by event. A [`Coordinator`] gives ranges of events to
//! the builders that have room, and no data passes through it. A [`Builder`] fetches its range from
//! the sources, and hands out whole events. The sources keep their fragments until the events are
//! done, so a lost builder's events are built again elsewhere.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use netio_core::events::*;
//! # fn all(net: netio_core::Handle) -> netio_core::Result<()> {
//! let (patience, any) = (Duration::from_secs(10), "tcp://127.0.0.1:0");
//! let coordinator = net.coordinator(any, &CoordinatorOptions::new(1), drop)?;
//! let builder = net.event_builder(coordinator.address(), &BuilderOptions::default())?;
//! let mut source = net.event_source(any, coordinator.address(), &SourceOptions::new(0), drop)?;
//! source.add(1000, b"fragment", patience)?;
//! source.start_close(patience);
//! while let BuilderEvent::Event(event) = builder.recv(patience)? {
//!     event.done();
//! }
//! assert_eq!(coordinator.close(patience)?.complete, 1);
//! # Ok(()) }
//! ```

mod assembly;
mod builder;
mod coordination;
mod coordinator;
mod cutter;
mod fetcher;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod source;
mod supply;
mod types;
mod wire;

pub use assembly::{BuiltEvent, Fragment};
pub use builder::Builder;
pub use coordinator::Coordinator;
pub use source::Source;
pub use types::{
    AddError, BuilderEvent, BuilderOptions, CoordinatorEvent, CoordinatorOptions, EventCounts,
    SourceCounts, SourceEvent, SourceOptions,
};
pub use wire::MAX_SOURCES;
