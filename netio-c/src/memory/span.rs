//! The parts of a zero-copy message.

use std::ffi::c_void;

use netio::Span;
use smallvec::SmallVec;

use crate::base::args::{array, bytes};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::NETIO_INVALID_INPUT;
use crate::memory::region::netio_region;
use crate::memory::ring::netio_ring;

/// Bytes to send without copying: set either `region` or `ring`.
#[repr(C)]
pub struct netio_span {
    region: *const netio_region,
    /// Where they start in the region. 0 for a ring.
    offset: usize,
    size: usize,
    /// They are this ring's next bytes, across its wrap if need be.
    ring: *const netio_ring,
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
            (None, Some(ring)) if offset == 0 => resolved.extend_from_slice(&ring.0.peek(size)?),
            (None, None) => return Err(Failure::null("a span's region")),
            _ => {
                let message = c"a span of a ring has no region and no offset";
                return Err(Failure::fixed(NETIO_INVALID_INPUT, message));
            }
        }
    }
    Ok((header, resolved))
}
