//! The parsers of the `netio` command, as a library so that they can be fuzzed. Not a stable API.

#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod split;

pub use netio::units::{parse_size, parse_time};
