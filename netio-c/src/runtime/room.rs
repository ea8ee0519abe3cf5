//! The room that a link has left, and thresholds on it.

use netio::{Room, Threshold};

use crate::base::args::non_null;
use crate::base::call::{guard, write_sized};
use crate::base::failure::Result;
use crate::base::status::netio_status;
use crate::runtime::peer::netio_peer;

/// The free part of a link's window. It is 0 unless the link is open. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_room {
    /// Whole pages. Each takes one message of up to the page size, or many smaller ones.
    buffers: usize,
    /// The payload that they hold together.
    bytes: usize,
    /// The fewest `buffers` since the link's room was last read.
    lowest_buffers: usize,
    /// The fewest `bytes` since then.
    lowest_bytes: usize,
}

impl From<Room> for netio_room {
    fn from(Room { buffers, bytes, lowest_buffers, lowest_bytes, .. }: Room) -> netio_room {
        netio_room { buffers, bytes, lowest_buffers, lowest_bytes }
    }
}

/// Two zeroes mean no threshold.
pub(crate) fn threshold(low: usize, high: usize) -> Result<Option<Threshold>> {
    Ok(((low, high) != (0, 0)).then(|| Threshold::new(low, high)).transpose()?)
}

/// Reads a link's room, for monitoring: it is promised to no sender. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_peer_get_room(
    peer: Option<&netio_peer>,
    out: *mut netio_room,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(peer).0.room().into()) })
}

/// Has the link give NETIO_EVENT_ROOM_LOW when its free buffers have fallen to `low`, and then
/// NETIO_EVENT_ROOM_RESTORED when they have risen to `high`, which is greater. Two zeroes end that.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_set_room_threshold(
    peer: Option<&netio_peer>,
    low: usize,
    high: usize,
) -> netio_status {
    guard(|| {
        non_null!(peer).0.set_room_threshold(threshold(low, high)?);
        Ok(())
    })
}
