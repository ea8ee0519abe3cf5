//! How much more a link will take.

use crate::error::{Error, ErrorKind, Result};

/// The part of a link's window that is free. There is none unless the link is open.
///
/// ```no_run
/// # fn offer(sender: &mut netio_core::Sender, fragment: &[u8]) -> netio_core::Result<()> {
/// if fragment.len() <= sender.room().bytes {
///     sender.try_send(7, fragment)?; // not refused as full
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Room {
    /// Whole pages. Each takes one message of up to the page size, or many smaller ones.
    pub buffers: usize,
    /// The payload that they hold together.
    pub bytes: usize,
    /// The fewest `buffers` since the link's room was last read.
    pub lowest_buffers: usize,
    /// The fewest `bytes` since the link's room was last read.
    pub lowest_bytes: usize,
}

impl Room {
    /// The room of no link at all, from which [`min`](Room::min) starts.
    pub const UNLIMITED: Room = Room {
        buffers: usize::MAX,
        bytes: usize::MAX,
        lowest_buffers: usize::MAX,
        lowest_bytes: usize::MAX,
    };

    /// The room for messages that go to both links.
    #[must_use]
    pub fn min(self, other: Room) -> Room {
        Room {
            buffers: self.buffers.min(other.buffers),
            bytes: self.bytes.min(other.bytes),
            lowest_buffers: self.lowest_buffers.min(other.lowest_buffers),
            lowest_bytes: self.lowest_bytes.min(other.lowest_bytes),
        }
    }
}

/// Two marks, in free [buffers](Room::buffers), at which to raise and to lower BUSY.
///
/// A link with nothing in flight is never low, even if its window is smaller than a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub(super) low: usize,
    pub(super) high: usize,
}

impl Threshold {
    /// The room is low from when it falls to `low` until it has risen to `high`, which is greater.
    pub fn new(low: usize, high: usize) -> Result<Threshold> {
        if low >= high {
            let cause =
                format!("the threshold's low mark, {low}, is not below its high mark, {high}");
            return Err(Error::new(ErrorKind::InvalidConfig, cause));
        }
        Ok(Threshold { low, high })
    }
}
