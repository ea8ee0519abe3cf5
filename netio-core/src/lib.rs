//! The parts of netio that do not depend on the transport.

#![deny(unsafe_code)]

mod address;
pub mod backend;
mod config;
mod error;
mod memory;
mod sync;

pub use address::{Address, ToAddress};
pub use config::{Config, Key, Wait};
pub use error::{Error, ErrorKind, Result, SendError};
pub use memory::{PoolCounters, Region, Span};
