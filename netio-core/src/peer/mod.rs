//! What a reactor's thread shares with the application's threads: peers, their outboxes, received
//! pages, events and counters. Nothing here knows how the reactor works, only how to wake it.

pub(crate) mod counters;
pub(crate) mod event;
mod handle;
pub(crate) mod outbox;
pub(crate) mod page;
pub(crate) mod receipts;
pub(crate) mod room;
pub(crate) mod shared;

pub(crate) use handle::Extension;
pub use handle::{Peer, PeerId};
