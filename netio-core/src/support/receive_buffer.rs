//! Enlarges a TCP socket's receive buffer, and leaves the kernel free to enlarge it further.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Makes room for `bytes`, up to half of the limit in `net.ipv4.tcp_rmem`. Call it only once the
/// socket has connected, or it would also limit the window's scale.
///
/// `SO_RCVBUF` would fix the size for good, and too low for a long path. But the kernel also grows
/// the buffer to hold the low-water mark, and does not shrink it when that is lowered again.
pub fn grow(socket: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    for mark in [c_int::try_from(bytes).unwrap_or(c_int::MAX), 1] {
        let (value, len) = ((&raw const mark).cast(), size_of_val(&mark) as libc::socklen_t);
        // SAFETY: the socket is open, and `value` points to `len` bytes.
        let status = unsafe {
            libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len)
        };
        if status != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
