//! The parts of netio that do not depend on the transport.
//!
//! This crate is internal. Programs use the `netio` library, which adds the backends, and only what
//! that re-exports is stable.

#![deny(unsafe_code)]
#![warn(missing_debug_implementations)]

mod address;
pub mod backend;
mod config;
mod deferred_drop;
mod endpoint;
mod error;
mod fence;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
mod link;
mod memory;
mod notifier;
mod patterns;
mod peer;
mod process;
mod reactor;
pub mod remote;
pub mod support;
mod sync;
mod time;
mod wire;

pub use address::{Address, ToAddress};
#[cfg(feature = "serde")]
pub use config::units;
pub use config::{Config, Key, Wait};
pub use endpoint::{
    Destination, DestinationEvent, DestinationOptions, Destinations, Feed, Inbox, Listener,
    Receiver, Reservation, SendMode, Sender, Settings, pattern,
};
pub use error::{Error, ErrorKind, Result, SendError};
// For `netio-shm` alone. A program could borrow its own region with them, and then write to it.
#[doc(hidden)]
pub use memory::{Lender, LentRegion};
pub use memory::{PoolCounters, Region, Ring, RingProducer, Slots, Span, Spans};
pub use patterns::{events, group, pubsub, rpc, work};
pub use peer::counters::{Counters, PeerCounters, TagCounters, Totals};
pub use peer::event::{Event, Handler, Skipped};
pub use peer::page::{Message, Messages, Page};
pub use peer::room::{Room, Threshold};
pub use peer::{Peer, PeerId};
pub use process::ForkGuard;
pub use reactor::{Handle, Reactor, ReactorThread, Signal, Watch};
pub use wire::index::Label;
