//! The functions that libfabric calls in place of the C library's.
//!
//! Four make its descriptors close-on-exec. Its TCP providers connect and accept inside their own
//! progress calls, with no flag and no notice, so a child process would keep a dead parent's port
//! and connections open. Marking the descriptors afterwards would leave a gap.

use std::ffi::{c_char, c_int};

use libc::{SOCK_CLOEXEC, sockaddr, socklen_t};

pub(crate) extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { libc::socket(family, kind | SOCK_CLOEXEC, protocol) }
}

pub(crate) extern "C" fn epoll_create(_size: c_int) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) }
}

pub(crate) unsafe extern "C" fn socketpair(
    family: c_int,
    kind: c_int,
    protocol: c_int,
    pair: *mut c_int,
) -> c_int {
    // SAFETY: the caller's arguments, passed on.
    unsafe { libc::socketpair(family, kind | SOCK_CLOEXEC, protocol, pair) }
}

pub(crate) unsafe extern "C" fn accept(
    listener: c_int,
    peer: *mut sockaddr,
    len: *mut socklen_t,
) -> c_int {
    // SAFETY: the caller's arguments, passed on.
    unsafe { libc::accept4(listener, peer, len, SOCK_CLOEXEC) }
}

/// Before 2.5, shm copies an endpoint's name with the rest of its new file as the limit, and so writes
/// over 7 MiB of zeroes where there are zeroes already. No other caller passes such a limit.
///
/// That holds the reactor for about 10 ms at each new link, so a listener could not admit a crowd
/// within the connect timeout.
pub(crate) unsafe extern "C" fn strncpy(
    to: *mut c_char,
    from: *const c_char,
    limit: usize,
) -> *mut c_char {
    // SAFETY: the caller's arguments, passed on with a limit that is no higher.
    unsafe {
        let needed = || limit.min(libc::strnlen(from, limit) + 1);
        libc::strncpy(to, from, if limit < 1 << 20 { limit } else { needed() })
    }
}
