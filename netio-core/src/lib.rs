//! The parts of netio that do not depend on the transport.
//!
//! This crate is internal. Programs use the `netio` library, which adds the backends, and only what
//! that re-exports is stable.

#![deny(unsafe_code)]
#![warn(missing_debug_implementations)]

mod address;
pub mod backend;
mod config;
mod endpoint;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
pub mod group;
mod guest;
mod link;
mod memory;
pub mod pubsub;
mod reactor;
pub mod remote;
pub mod rpc;
pub mod support;
mod sync;
mod time;

pub use address::{Address, ToAddress};
#[cfg(feature = "serde")]
#[doc(hidden)]
pub use config::units;
pub use config::{Config, Key, Wait};
pub use endpoint::{Feed, Inbox, Listener, Receiver, Reservation, Sender};
pub use error::{Error, ErrorKind, Result, SendError};
pub use link::index::Label;
pub use memory::{PoolCounters, Region, Ring, Span, Spans};
pub use reactor::counters::{Counters, PeerCounters, TagCounters, Totals};
pub use reactor::event::{Event, Handler};
pub use reactor::page::{Message, Messages, Page};
pub use reactor::peer::{Peer, PeerId};
pub use reactor::watch::{Signal, Watch};
pub use reactor::{Handle, Reactor, ReactorThread};
