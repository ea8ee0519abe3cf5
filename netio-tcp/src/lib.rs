//! The netio backend for kernel TCP.
//!
//! Each frame goes on the stream behind its length, a little-endian `u32`. Programs do not use
//! this crate directly: the `netio` library opens it for `tcp://` addresses.

#![forbid(unsafe_code)]

mod connection;
mod reader;
mod socket;
#[cfg(test)]
mod tests;
mod transport;
mod writer;

use netio_core::Result;
use netio_core::backend::{Backend, Context};

/// The bytes of length before each frame.
const PREFIX: usize = size_of::<u32>();

/// Opens the backend for `tcp://`.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    Ok(Box::new(transport::Tcp::new(context.config, context.pool)?))
}
