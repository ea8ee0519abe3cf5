//! Regions, and sending from them.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use netio::{Region, Span};
use smallvec::SmallVec;

use crate::boundary::{
    Failure, Result, array, bytes, check_extent, create, free, give, guard, time,
};
use crate::callback::{User, netio_release_fn};
use crate::reactor::netio_reactor;
use crate::ring::netio_ring;
use crate::sender::netio_sender;
use crate::status::netio_status::{self, NETIO_INVALID_INPUT};

/// Memory to send from without copying.
pub struct netio_region {
    pub(crate) region: Region,
    start: *mut c_void,
}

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
pub(crate) unsafe fn parts<'a>(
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

/// Maps `size` bytes of zeroes.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_new(
    size: usize,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    create(out, || {
        let mut region = Region::new(size)?;
        Ok(netio_region { start: region.as_mut_slice()?.as_mut_ptr().cast(), region })
    })
}

/// Wraps memory of your own, such as a driver's DMA buffer. It must stay readable and writable
/// until `release` runs, which is after the region is freed and its last send is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_region_wrap(
    data: *mut c_void,
    size: usize,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    let owner = User::new(user, release);
    create(out, || {
        let start = NonNull::new(data.cast::<u8>()).ok_or_else(|| Failure::null("data"))?;
        check_extent(start.as_ptr(), size, "data")?;
        // SAFETY: C keeps the memory until the release, and leaves the bytes of a send alone.
        Ok(netio_region { region: unsafe { Region::from_raw(start, size, owner) }, start: data })
    })
}

/// The region's first byte.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_data(
    region: Option<&netio_region>,
    out: Option<&mut *mut c_void>,
) -> netio_status {
    give(out, ptr::null_mut(), || Ok(need!(region).start))
}

/// Whether any send from the region is outstanding.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_is_lent(
    region: Option<&netio_region>,
    out: Option<&mut bool>,
) -> netio_status {
    give(out, true, || {
        let lent = need!(region).region.is_lent();
        // C may write as soon as it hears "no", so the reads of the last send must come first.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        Ok(lent)
    })
}

/// Registers a region with the reactor's open backends, so that a refusal shows now. Otherwise it
/// is registered at its first send, and a refusal ends that link.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_register(
    region: Option<&netio_region>,
    reactor: Option<&netio_reactor>,
) -> netio_status {
    guard(|| Ok(need!(reactor).handle.register(&need!(region).region)?))
}

/// Frees a region. Its memory stays until its sends are over.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_free(region: Option<Box<netio_region>>) -> netio_status {
    free(region)
}

/// Sends one message made of `header`, which is copied and fits a page, and then `spans`. It is
/// refused as netio_try_send is. If it is accepted, the spans' bytes must not change until `key`
/// comes back in NETIO_EVENT_RETURNED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_try_send_spans(
    sender: Option<&mut netio_sender>,
    tag: u64,
    status: u8,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    key: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { parts(header, header_size, spans, span_count) }?;
        Ok(need!(sender).idle()?.try_send_spans((tag, status), header, &spans, key)?)
    })
}

/// As netio_try_send_spans, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_send_spans(
    sender: Option<&mut netio_sender>,
    tag: u64,
    status: u8,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    key: u64,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { parts(header, header_size, spans, span_count) }?;
        Ok(need!(sender).idle()?.send_spans(
            (tag, status),
            header,
            &spans,
            key,
            time(timeout_ns),
        )?)
    })
}
