//! A full mesh of known members, which push messages to each other and share buffers.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use netio_core::group::{GroupEvent, Membership};
//! # fn member(net: netio_core::Handle, rank: u32) -> netio_core::Result<()> {
//! let patience = Duration::from_secs(30);
//! let addresses = ["tcp://10.0.0.1:7000", "tcp://10.0.0.2:7000", "tcp://10.0.0.3:7000"];
//! let (group, events) = net.join_group(Membership::new(42, rank, addresses)?)?;
//! group.wait_complete(patience)?;
//! group.broadcast(0, b"hello", patience)?;
//! while let Ok(event) = events.recv(patience) {
//!     if let GroupEvent::Page { rank, page, .. } = event {
//!         println!("{} messages from member {rank}", page.len());
//!     }
//! }
//! group.close(patience)
//! # }
//! ```
//!
//! Membership is a given list. There is no discovery and no consensus: each member reports what it
//! sees on its own links.

mod buffers;
mod event;
mod handle;
mod handler;
mod members;
mod membership;
mod push;
mod wire;

pub use buffers::{Buffer, RegisterError, Registered};
pub use event::GroupEvent;
pub use handle::Group;
pub use members::Traffic;
pub use membership::Membership;
#[cfg(fuzzing)]
pub use wire::fuzz;

/// The most buffers that one member may have registered.
const MOST_BUFFERS: usize = 1 << 16;
