//! A region used as a circular buffer.

use std::ffi::c_void;
use std::ptr;

use netio::Ring;

use crate::base::args::{array_mut, non_null};
use crate::base::call::{create, free, guard, output};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::memory::region::netio_region;
use crate::runtime::peer::{netio_peer_fn, visit_each};
use crate::runtime::reactor::netio_reactor;

/// A region that is written, sent and released in a circle, by one thread at a time. Its positions
/// count bytes from the start and never wrap: released <= taken <= filled.
pub struct netio_ring(pub(crate) Ring);

const _: () = assert_shared::<netio_ring>();

/// Consecutive bytes of a ring: `first` before its wrap, and `second`, often empty, after it.
#[repr(C)]
pub struct netio_ring_bytes {
    first: *mut c_void,
    first_size: usize,
    second: *mut c_void,
    second_size: usize,
}

impl netio_ring_bytes {
    pub(crate) fn new(first: *const [u8], second: *const [u8]) -> netio_ring_bytes {
        netio_ring_bytes {
            first: first.cast_mut().cast(),
            first_size: first.len(),
            second: second.cast_mut().cast(),
            second_size: second.len(),
        }
    }

    pub(crate) fn none() -> netio_ring_bytes {
        netio_ring_bytes::new(&[], &[])
    }
}

/// Makes an empty ring of a region that is not lent. It takes the region over, even if it fails:
/// do not use or free that handle again.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_new(
    region: Option<Box<netio_region>>,
    out: Option<&mut *mut netio_ring>,
) -> netio_status {
    create(out, || Ok(netio_ring(Ring::new(non_null!(region).region)?)))
}

/// The size of the ring's region.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_capacity(
    ring: Option<&netio_ring>,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(ring).0.capacity()))
}

/// The bytes that may be written now, for a producer that is not a card.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_space(
    ring: Option<&mut netio_ring>,
    out: Option<&mut netio_ring_bytes>,
) -> netio_status {
    output(out, netio_ring_bytes::none(), || {
        let (first, second) = non_null!(ring).0.space()?;
        Ok(netio_ring_bytes::new(&raw mut *first, &raw mut *second))
    })
}

/// Says that `size` more bytes have been written. Fails if they were not free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_fill(ring: Option<&mut netio_ring>, size: usize) -> netio_status {
    guard(|| Ok(non_null!(ring).0.fill(size)?))
}

/// The next `size` bytes, only to read. To send them, use netio_ring_span. They stay
/// next until netio_ring_advance. Fails if they are not filled.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_peek(
    ring: Option<&netio_ring>,
    size: usize,
    out: Option<&mut netio_ring_bytes>,
) -> netio_status {
    output(out, netio_ring_bytes::none(), || {
        let spans = non_null!(ring).0.peek(size)?;
        let part = |index: usize| spans.get(index).map_or(&[][..], |span| span);
        Ok(netio_ring_bytes::new(part(0), part(1)))
    })
}

/// Copies to `data` the `size` bytes that start `skip` bytes behind the next, such as a header that
/// may lie across the wrap. Fails if they are not filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ring_peek_into(
    ring: Option<&netio_ring>,
    skip: usize,
    data: *mut c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` writable bytes.
        let data = unsafe { array_mut(data.cast(), size, "data") }?;
        Ok(non_null!(ring).0.peek_into(skip, data)?)
    })
}

/// The bytes between two positions as two views, to send or to expose for reading: `first` before
/// the wrap, and `second`, often empty, after it. Fails unless they are filled and not released.
/// Nothing from `start` on is released until both views are freed and their sends are over.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_keep(
    ring: Option<&mut netio_ring>,
    start: u64,
    end: u64,
    first: Option<&mut *mut netio_region>,
    second: Option<&mut *mut netio_region>,
) -> netio_status {
    let mut results = [first, second];
    results.iter_mut().flatten().for_each(|result| **result = ptr::null_mut());
    guard(|| {
        let [first, second] = results;
        let results = [non_null!(first), non_null!(second)];
        for (result, view) in results.into_iter().zip(non_null!(ring).0.keep(start..end)?) {
            *result = Box::into_raw(Box::new(netio_region::new(view)));
        }
        Ok(())
    })
}

/// Moves past `size` bytes, which are released once their sends, and all before, are over. Fails
/// if they are not filled.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_advance(ring: Option<&mut netio_ring>, size: usize) -> netio_status {
    guard(|| Ok(non_null!(ring).0.advance(size)?))
}

/// Where the written bytes end.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_filled(
    ring: Option<&netio_ring>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(ring).0.filled()))
}

/// Where the next bytes start.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_taken(
    ring: Option<&netio_ring>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(ring).0.taken()))
}

/// Where the bytes end that every receiver has finished with: the number to write to the card.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_released(
    ring: Option<&mut netio_ring>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(ring).0.released()))
}

/// Calls `visit`, on this thread, with each peer of the reactor that holds the ring's oldest bytes
/// and so keeps the release position where it is. This waits for the reactor's next turn.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ring_each_holder(
    ring: *mut netio_ring,
    reactor: Option<&netio_reactor>,
    visit: netio_peer_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        // SAFETY: it is null or live. The borrow ends before `visit`, which may use the ring.
        let ring = unsafe { ring.as_mut() };
        visit_each(non_null!(reactor).handle.holders(&mut non_null!(ring).0)?, visit, user)
    })
}

/// Frees a ring. Its memory stays until its sends are over.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_free(ring: Option<Box<netio_ring>>) -> netio_status {
    free(ring)
}
