//! The netio backend for shared memory.
//!
//! Programs do not use this crate directly: the `netio` library opens it for `shm://` addresses.
//!
//! Two processes meet on a Unix socket, and each passes the other a sealed memory file that only
//! its maker can write. Frames then cross in a ring in each file. The socket wakes a sleeper,
//! carries further files, and closes when a process dies. A span of a shared region crosses as an
//! offset, and is a loan until the peer gives it back.

#![deny(unsafe_code)]

mod area;
mod borrowing;
mod connection;
mod duplex;
mod frames;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod incoming;
mod lending;
mod listeners;
mod loans;
mod meeting;
#[cfg(all(test, loom))]
mod models;
mod outgoing;
mod returns;
mod ring;
mod session;
mod socket;
mod sys;
mod table;
mod transport;

use netio_core::Result;
use netio_core::backend::{Backend, Context};

/// Opens the backend for `shm://`.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    Ok(Box::new(transport::Shm::new(context.config, context.pool)?))
}
