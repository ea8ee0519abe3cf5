//! The parts of a zero-copy message.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use netio::{Ring, Span};
use smallvec::SmallVec;

use crate::base::args::{array, bytes, non_null};
use crate::base::call::{create, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::memory::region::netio_region;
use crate::memory::ring::netio_ring;

/// Bytes to send without copying: set either `region` or `ring`.
#[repr(C)]
pub struct netio_span {
    region: *const netio_region,
    /// Where they start in the region. For a ring it is what netio_ring_span set, or 0 for the
    /// bytes that are next when the span is sent.
    offset: usize,
    size: usize,
    /// They are this ring's next bytes, across its wrap if need be.
    ring: *const netio_ring,
}

impl netio_span {
    /// cbindgen:ignore
    pub(crate) const NONE: netio_span =
        netio_span { region: ptr::null(), offset: 0, size: 0, ring: ptr::null() };

    /// `size` bytes from `offset` on, of the `message` that lies at those offsets of `view`.
    pub(crate) fn within(
        view: &netio_region,
        message: Range<usize>,
        offset: usize,
        size: usize,
    ) -> Result<netio_span> {
        if offset.saturating_add(size) > message.len() {
            let len = message.len();
            let cause =
                format_args!("{size} bytes at offset {offset} are not within a message of {len}");
            return Err(Failure::new(NETIO_INVALID_INPUT, cause));
        }
        Ok(netio_span { region: view, offset: message.start + offset, size, ring: ptr::null() })
    }
}

/// Set in the `offset` of a span from `netio_ring_span`, whose other bits are the ring's position.
const MARKED: usize = 1 << (usize::BITS - 1);

#[inline]
fn position_mark(ring: &Ring) -> usize {
    ring.taken() as usize | MARKED
}

/// A span of the ring's next `size` bytes. Sending it after netio_ring_advance has moved the ring
/// on fails with NETIO_INVALID_INPUT, as it does if the bytes are not filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_ring_span(
    ring: *const netio_ring,
    size: usize,
    out: Option<&mut netio_span>,
) -> netio_status {
    output(out, netio_span::NONE, || {
        // SAFETY: it is null or live.
        let live = unsafe { ring.as_ref() }.ok_or_else(|| Failure::null("ring"))?;
        Ok(netio_span { region: ptr::null(), offset: position_mark(&live.0), size, ring })
    })
}

/// A view: the span's bytes as a region that may only be read, sent or exposed for reading. Their own
/// region, ring or event treats the view like a send, until it is freed. Fails across a ring's wrap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_region_view(
    span: Option<&netio_span>,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    // SAFETY: the span's region and ring are null or live.
    create(out, || Ok(netio_region::new(unsafe { contiguous(non_null!(span)) }?.to_region())))
}

/// The bytes of a span that must lie in one piece.
///
/// # Safety
/// The span's region and ring are null or live.
pub(crate) unsafe fn contiguous<'a>(span: &netio_span) -> Result<Span<'a>> {
    // SAFETY: the caller's promise.
    match unsafe { message_parts(ptr::null(), 0, span, 1) }?.1[..] {
        [whole] => Ok(whole),
        _ => {
            let message = c"the span crosses the ring's wrap; write each part on its own";
            Err(Failure::fixed(NETIO_INVALID_INPUT, message))
        }
    }
}

/// The header and the spans of one message.
///
/// # Safety
/// Each pointer is null or points to that many items. The spans' regions and rings are null or live.
#[inline]
pub(crate) unsafe fn message_parts<'a>(
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
) -> Result<(&'a [u8], SmallVec<[Span<'a>; 16]>)> {
    let mut resolved = SmallVec::new();
    // SAFETY: the caller's promise.
    let (header, spans) =
        unsafe { (bytes(header, header_size, "header")?, array(spans, span_count, "spans")?) };
    for &netio_span { region, offset, size, ring } in spans {
        // SAFETY: the caller's promise.
        match unsafe { (region.as_ref(), ring.as_ref()) } {
            (Some(own), None) => {
                resolved.push(own.region.span(offset..offset.saturating_add(size))?)
            }
            (None, Some(ring)) if offset == 0 || offset == position_mark(&ring.0) => {
                resolved.extend_from_slice(&ring.0.peek(size)?)
            }
            (None, Some(_)) if offset & MARKED != 0 => {
                let message =
                    c"the ring has advanced since the span was made; send a span before advancing";
                return Err(Failure::fixed(NETIO_INVALID_INPUT, message));
            }
            (None, None) => return Err(Failure::null("a span's region")),
            _ => {
                let message = c"a span of a ring has no region and no offset";
                return Err(Failure::fixed(NETIO_INVALID_INPUT, message));
            }
        }
    }
    Ok((header, resolved))
}
