//! The macros and inline functions of libfabric's headers, which the generated bindings lack.

use crate::bindings::{FI_MAJOR_VERSION, FI_MINOR_VERSION, fi_addr_t};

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
