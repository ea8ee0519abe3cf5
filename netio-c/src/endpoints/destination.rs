//! A destination that is kept, so that a send needs no look-up.

use std::ffi::c_void;

use netio::Destination;

use crate::base::args::{bytes, duration, non_null};
use crate::base::call::{create, free, guard, write_sized};
use crate::base::status::netio_status;
use crate::base::threads::assert_movable;
use crate::endpoints::destinations::netio_destinations;
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::address::netio_address;
use crate::runtime::peer::netio_peer;
use crate::runtime::room::netio_room;

/// One destination, with an order and a page of its own. One thread at a time may use it. It does
/// not keep the destination open, and gives NETIO_CLOSED once that has been closed.
pub struct netio_destination(Destination);

const _: () = assert_movable::<netio_destination>();

/// The destination at `address`, to keep, or NETIO_NOT_OPEN.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_get(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    out: Option<&mut *mut netio_destination>,
) -> netio_status {
    create(out, || Ok(netio_destination(non_null!(destinations).table.get(&non_null!(address).0)?)))
}

/// The link that is open or being opened, or NETIO_NOT_CONNECTED. Free with netio_peer_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destination_peer(
    destination: Option<&mut netio_destination>,
    out: Option<&mut *mut netio_peer>,
) -> netio_status {
    create(out, || {
        Ok(netio_peer(non_null!(destination).0.peer().ok_or(netio::SendError::NotConnected)?))
    })
}

/// As netio_try_send. Between two links of a destination that follows its peer, it gives
/// NETIO_NOT_CONNECTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destination_try_send(
    destination: Option<&mut netio_destination>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(destination).0.try_send((tag, status), data)?)
    })
}

/// As netio_destination_try_send, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destination_send(
    destination: Option<&mut netio_destination>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(destination).0.send((tag, status), data, duration(timeout_ns))?)
    })
}

/// As netio_try_send_spans, and refused as netio_destination_try_send is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destination_try_send_spans(
    destination: Option<&mut netio_destination>,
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
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(destination).0.try_send_spans((tag, status), header, &spans, key)?)
    })
}

/// As netio_destination_try_send_spans, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destination_send_spans(
    destination: Option<&mut netio_destination>,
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
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(destination).0.send_spans(
            (tag, status),
            header,
            &spans,
            key,
            duration(timeout_ns),
        )?)
    })
}

/// As netio_destinations_flush.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destination_flush(
    destination: Option<&mut netio_destination>,
) -> netio_status {
    guard(|| {
        non_null!(destination).0.flush();
        Ok(())
    })
}

/// As netio_sender_get_room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destination_get_room(
    destination: Option<&mut netio_destination>,
    out: *mut netio_room,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(destination).0.room().into()) })
}

/// Frees the handle. The destination stays open.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destination_free(
    destination: Option<Box<netio_destination>>,
) -> netio_status {
    free(destination)
}
