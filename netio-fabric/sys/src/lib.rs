//! The libfabric 1.17 ABI, loaded at run time. Internal to netio, and not a stable API.
//!
//! Nothing links against libfabric. [`library`] opens `libfabric.so.1` on first use and finds its
//! few exported functions; everything else goes through the ops tables with [`call!`]. Later
//! versions of libfabric, 2.x included, serve this ABI too.

#[allow(missing_docs, non_camel_case_types, unsafe_op_in_unsafe_fn)]
#[allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod environment;
mod inheritance;
mod loader;
mod signals;

pub use bindings::*;
pub use loader::{Library, LoadError, library};
pub use signals::keeping_signal_actions;

/// The API version that the types here describe, as `fi_getinfo` takes it.
pub const API_VERSION: u32 = FI_MAJOR_VERSION << 16 | FI_MINOR_VERSION;
/// No peer in particular.
pub const FI_ADDR_UNSPEC: fi_addr_t = u64::MAX;
/// As a context count: the endpoint will be bound to a shared context.
pub const FI_SHARED_CONTEXT: usize = usize::MAX;

/// Calls an entry of an object's ops table, as the inline functions in libfabric's headers do:
/// `call!(ep, msg.recv(ep, ...))` is `ep->msg->recv(ep, ...)`. An empty entry gives `-ENOSYS`.
///
/// Needs an `unsafe` block: the object must be open, and the arguments as its manual page says.
#[macro_export]
macro_rules! call {
    ($object:expr, $table:ident . $entry:ident ( $($argument:expr),* $(,)? )) => {
        match (*(*$object).$table).$entry {
            Some(function) => function($($argument),*) as isize,
            None => $crate::NOT_IMPLEMENTED,
        }
    };
}

#[doc(hidden)]
pub const NOT_IMPLEMENTED: isize = -(libc::ENOSYS as isize);

/// Gives the system the free parts of the C library's heap, which providers allocate from.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: takes no pointers, and frees nothing that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
