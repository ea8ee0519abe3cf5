//! The netio backend for kernel TCP.
//!
//! Programs do not use this crate directly: the `netio` library opens it for `tcp://` addresses.

#![forbid(unsafe_code)]

mod connection;
mod framing;
mod listeners;
mod reader;
mod socket;
mod table;
#[cfg(test)]
mod tests;
mod transport;
mod writer;

use netio_core::Result;
use netio_core::backend::{Backend, Context};

/// Opens the backend for `tcp://`.
pub fn open(context: &Context<'_>) -> Result<Box<dyn Backend>> {
    Ok(Box::new(transport::Tcp::new(context.config, context.pool)?))
}
