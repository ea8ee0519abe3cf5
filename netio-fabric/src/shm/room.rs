//! Keeps the provider from touching a page of its files that a full /dev/shm cannot supply, which
//! would end both processes with SIGBUS.
//!
//! An endpoint's file has 8 to 16 MiB of holes. With our queue size, 1.17 and 2.6 keep their queues in
//! the first 300 KiB, and reuse the buffers just behind those for one long frame at a time. They write
//! all else that they need while the endpoint opens.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use netio_core::{Error, ErrorKind, Result};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::retry_on_intr;

use super::control::End;
use super::files::DIRECTORY;
use crate::skeleton::connection_closed;

const QUEUES: u64 = 512 << 10;
/// The provider cuts a longer frame into parts.
const MOST_BUFFERED: u64 = 2 << 20;
/// For what is written before we can allocate. A 1.17 that we may not patch writes over 7 MiB.
const OPENING: u64 = 9 << 20;

/// The bytes at the start of its file that an endpoint may use.
pub(super) fn needed(longest_frame: usize) -> u64 {
    QUEUES + (longest_frame as u64).min(MOST_BUFFERED)
}

pub(super) fn full(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::OutOfResources,
        format_args!("{DIRECTORY} has no room for a link: {cause}"),
    )
    .with_remedy("make room there, or use shm://, which takes none")
}

/// Call before opening an endpoint. A dialer counts its listener's too, so it is the one to be told.
pub(super) fn check(needed: u64, end: End) -> Result<()> {
    let wanted = OPENING + needed * if matches!(end, End::Dialer) { 2 } else { 1 };
    // A file system with no limit has a size of 0.
    let limited = statvfs(DIRECTORY).ok().filter(|system| system.f_blocks > 0);
    match limited.map(|system| system.f_bavail.saturating_mul(system.f_frsize)) {
        Some(free) if free < wanted => {
            Err(full(format_args!("{free} bytes are free, of {wanted} needed")))
        }
        _ => Ok(()),
    }
}

/// Call once the endpoint is open, and before its peer knows of it.
pub(super) fn allocate(path: &Path, needed: u64) -> Result<()> {
    let file = match OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(path) {
        // A dialer that gives up removes both files.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Err(connection_closed());
        }
        opened => opened?,
    };
    retry_on_intr(|| fallocate(&file, FallocateFlags::KEEP_SIZE, 0, needed)).map_err(full)
}
