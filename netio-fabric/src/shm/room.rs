//! Keeps the provider from touching a page of its files that a full /dev/shm cannot supply, which
//! would end both processes with SIGBUS.
//!
//! The provider would make a file of holes. But it takes over a file that exists, if the first byte
//! names its format and the rest names no owner. So netio makes the file, and allocates first:
//!
//! | Part | Holds | Allocated |
//! |---|---|---|
//! | The first 300 KiB, with our queue size | Queues | Yes |
//! | The next 8 MiB | Buffers for a long frame, used from the front | For one frame |
//! | Up to 100 KiB | A table of peers, and the endpoint's name | Yes |
//! | The rest of 16 MiB, in an unpatched version before 2.5 | Zeroes, written once | While the endpoint opens |

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use netio_core::{Error, ErrorKind, Result};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::retry_on_intr;

use super::control::End;
use super::files::{self, DIRECTORY};
use crate::ofi;
use crate::resources::Resources;
use crate::skeleton::connection_closed;

const QUEUES: u64 = 512 << 10;
/// The provider cuts a longer frame into parts.
const MOST_BUFFERED: u64 = 2 << 20;
/// Covers the table of peers, wherever the size of the queues puts it.
const PEERS: Range<u64> = (8 << 20) + (256 << 10)..(8 << 20) + QUEUES;
const PADDING: Range<u64> = PEERS.end..16 << 20;

/// The provider's file format, once it has been seen to differ from the table's. The inner `None`
/// lets the provider make the next file, which then shows the format.
static SEEN_FORMAT: Mutex<Option<Option<u8>>> = Mutex::new(None);

fn full(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::OutOfResources,
        format_args!("{DIRECTORY} has no room for a link: {cause}"),
    )
    .with_remedy("make room there, or use shm://, which takes none")
}

/// Calls `open`, which enables the endpoint whose file is at `path`, with all that the endpoint
/// will touch allocated. Call it before the peer knows of the endpoint.
pub(super) fn open_allocated<T>(
    path: &Path,
    end: End,
    resources: &Resources,
    open: impl FnOnce() -> ofi::Result<T>,
) -> Result<T> {
    let front = 0..QUEUES + (resources.pool.buffer_size() as u64).min(MOST_BUFFERED);
    let padding = resources.traits.pads_file.then_some(PADDING);
    let kept = front.end + PEERS.end - PEERS.start;
    let opening = padding.as_ref().map_or(0, |padding| padding.end - padding.start);
    // A dialer counts its listener's file too, so that it is the one to be told.
    check_free(opening + kept * if matches!(end, End::Dialer) { 2 } else { 1 })?;

    let seen = || SEEN_FORMAT.lock().unwrap_or_else(PoisonError::into_inner);
    let explain = |it: ofi::Error| if it.code == libc::ENOSPC { full(it) } else { it.into() };
    let Some(format) = seen().unwrap_or(Some(resources.traits.file_format)) else {
        let endpoint = open().map_err(explain)?;
        let (file, mut format) = (reopen(path)?, [0]);
        file.read_exact_at(&mut format, 0)?;
        *seen() = Some(Some(format[0]));
        allocate(&file, [front, PEERS])?;
        return free(&file, padding).map(|()| endpoint);
    };

    let file = files::create_held(path)?;
    // The provider reads a header from it, and then sets its true length.
    file.set_len(QUEUES)?;
    allocate(&file, [front, PEERS].into_iter().chain(padding.clone()))?;
    file.write_all_at(&[format], 0)?;
    let endpoint = open();
    // The provider removes a file of another format, as a later version may have. It then fails,
    // or opens under another name.
    let may_differ = endpoint.as_ref().err().is_none_or(|error| error.code == libc::EBUSY);
    if may_differ && file.metadata()?.nlink() == 0 {
        log::warn!("libfabric's files in {DIRECTORY} have an unexpected format");
        *seen() = Some(None);
        return Err(connection_closed());
    }
    free(&file, padding).and(endpoint.map_err(explain))
}

fn check_free(wanted: u64) -> Result<()> {
    // A file system with no limit has a size of 0.
    let limited = statvfs(DIRECTORY).ok().filter(|system| system.f_blocks > 0);
    match limited.map(|system| system.f_bavail.saturating_mul(system.f_frsize)) {
        Some(free) if free < wanted => {
            Err(full(format_args!("{free} bytes are free, of {wanted} needed")))
        }
        _ => Ok(()),
    }
}

fn reopen(path: &Path) -> Result<File> {
    match OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path) {
        // A dialer that gives up removes both files.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(connection_closed()),
        opened => Ok(opened?),
    }
}

fn allocate(file: &File, parts: impl IntoIterator<Item = Range<u64>>) -> Result<()> {
    parts.into_iter().try_for_each(|part| change(file, FallocateFlags::empty(), part))
}

fn free(file: &File, part: Option<Range<u64>>) -> Result<()> {
    part.map_or(Ok(()), |part| change(file, FallocateFlags::PUNCH_HOLE, part))
}

fn change(file: &File, how: FallocateFlags, part: Range<u64>) -> Result<()> {
    let how = how | FallocateFlags::KEEP_SIZE;
    retry_on_intr(|| fallocate(file, how, part.start, part.end - part.start)).map_err(full)
}
