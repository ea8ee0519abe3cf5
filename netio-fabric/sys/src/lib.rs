//! The libfabric 1.17 ABI, loaded at run time. Internal to netio, and not a stable API.
//!
//! Nothing links against libfabric. [`library`] opens `libfabric.so.1` on first use and finds its
//! few exported functions; everything else goes through the ops tables with [`call!`]. Later
//! versions of libfabric, 2.x included, serve this ABI too.

mod abi;
#[allow(missing_docs, non_camel_case_types, unsafe_op_in_unsafe_fn)]
#[allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod environment;
mod heap;
mod import_patch;
mod loader;
mod overrides;
mod signals;

pub use abi::*;
pub use bindings::*;
pub use heap::trim_heap;
pub use loader::{Library, LoadError, Patch, library};
pub use signals::keeping_signal_actions;
