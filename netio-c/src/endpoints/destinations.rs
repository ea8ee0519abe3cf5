//! Sending by address.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use netio::{DestinationEvent, DestinationOptions, Destinations, Inbox, SendMode};

use crate::base::args::{bytes, check_extent, duration, non_null};
use crate::base::call::{create, free, guard, output, write_sized};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{Callback, netio_handler};
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::address::{netio_address, netio_address_fn, visit_addresses};
use crate::runtime::counters::netio_totals;
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::reactor::netio_reactor;
use crate::runtime::room::{netio_room, threshold};

/// Links that only send, and are opened, used and closed by their address, on any thread and in
/// callbacks. The messages that one thread sends to one address arrive in order.
pub struct netio_destinations {
    pub(crate) table: Destinations,
    /// `None` if a callback takes the events.
    inbox: Option<Inbox<DestinationEvent>>,
}

const _: () = assert_shared::<netio_destinations>();

impl netio_destinations {
    fn inbox(&self) -> Result<&Inbox<DestinationEvent>> {
        let message = c"the destinations' events go to their handler";
        self.inbox.as_ref().ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))
    }
}

impl Describe for DestinationEvent {
    fn describe(self, storage: &mut EventStorage) {
        let address = match self {
            DestinationEvent::Opened { address, peer, .. } => {
                storage.set_peer(NETIO_EVENT_CONNECTED, peer);
                address
            }
            DestinationEvent::Refused { address, error, .. } => {
                storage.set_refused(&error);
                address
            }
            DestinationEvent::Closed { address, totals, error, reopening, .. } => {
                storage.set_totals(totals, error);
                storage.event.reopening = reopening;
                address
            }
            DestinationEvent::Gap { address, unconfirmed, duration, .. } => {
                storage.set_gap(unconfirmed, duration);
                address
            }
            DestinationEvent::Writable { address, .. } => {
                storage.event.kind = NETIO_EVENT_WRITABLE;
                address
            }
            DestinationEvent::RoomLow { address, .. } => {
                storage.event.kind = NETIO_EVENT_ROOM_LOW;
                address
            }
            DestinationEvent::RoomRestored { address, .. } => {
                storage.event.kind = NETIO_EVENT_ROOM_RESTORED;
                address
            }
            DestinationEvent::Returned { address, key, delivered, .. } => {
                storage.set_returned(0, key, delivered);
                address
            }
            DestinationEvent::Skipped(skipped) => return storage.set_skipped(skipped),
            _ => return,
        };
        storage.set_destination(address);
    }
}

impl Describe for (&Destinations, DestinationEvent) {
    fn describe(self, storage: &mut EventStorage) {
        self.1.describe(storage);
        storage.set_table(self.0);
    }
}

fn parse_send_mode(text: &str) -> std::result::Result<SendMode, String> {
    match text {
        "buffered" => Ok(SendMode::Buffered),
        "zero-copy" => Ok(SendMode::ZeroCopy),
        "both" => Ok(SendMode::Both),
        _ => Err(format!("{text:?} is not buffered, zero-copy or both")),
    }
}

/// Makes an empty table. The events go to the `on_event` of `handler`. If that is NULL, they wait
/// for netio_destinations_recv.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_new(
    reactor: Option<&netio_reactor>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_destinations>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    create(out, || {
        let handle = &non_null!(reactor).handle;
        let (table, inbox) = match callback.transpose()? {
            Some(mut callback) => {
                (handle.destinations(move |table, event| callback.deliver((table, event))), None)
            }
            None => {
                let (table, inbox) = handle.destinations_with_inbox();
                (table, Some(inbox))
            }
        };
        Ok(netio_destinations { table, inbox })
    })
}

/// Gives a callback its own handle of the table that `event` came from. It does not keep the
/// destinations open, and stays valid after the first handle has been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_destinations(
    event: *const netio_event,
    out: Option<&mut *mut netio_destinations>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is null or live, and every event is the start of its storage.
        let event = unsafe { event.cast::<EventStorage>().as_ref() };
        let message = c"the event is not from the callback of a netio_destinations";
        let table = non_null!(event).table().ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))?;
        Ok(netio_destinations { table: table.clone(), inbox: None })
    })
}

/// Starts a link to the listener at `address`, which need not be there yet. NETIO_EVENT_CONNECTED
/// or NETIO_EVENT_REFUSED follows. An address that is open already gives NETIO_ADDRESS_IN_USE.
/// Besides link settings, the options are:
///   mode                 "buffered", "zero-copy" or, by default, "both"
///   follow               "true" starts a new link whenever one ends or fails to come up
///   room_low, room_high  as for netio_peer_set_room_threshold
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_open(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    options: Option<&netio_options>,
) -> netio_status {
    guard(|| {
        let chosen = read_options(options, |unread| {
            let mut chosen = DestinationOptions::default();
            chosen.settings = unread.settings()?;
            chosen.mode = unread.take("mode", parse_send_mode)?.unwrap_or(chosen.mode);
            chosen.follow = unread.plain("follow")?.unwrap_or(chosen.follow);
            let (low, high) = (unread.plain("room_low")?, unread.plain("room_high")?);
            chosen.threshold = threshold(low.unwrap_or(0), high.unwrap_or(0))?;
            Ok(chosen)
        })?;
        Ok(non_null!(destinations).table.open(&non_null!(address).0, &chosen)?)
    })
}

/// Calls `visit`, now and on this thread, with each address that has been opened and not closed.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_each_address(
    destinations: Option<&netio_destinations>,
    visit: netio_address_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| visit_addresses(non_null!(destinations).table.addresses(), visit, user))
}

/// As netio_try_send. An address that is not open gives NETIO_NOT_OPEN, and a send that its mode
/// rules out NETIO_INVALID_INPUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_try_send(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(destinations).table.try_send(&non_null!(address).0, (tag, status), data)?)
    })
}

/// As netio_destinations_try_send, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_send(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(destinations).table.send(
            &non_null!(address).0,
            (tag, status),
            data,
            duration(timeout_ns),
        )?)
    })
}

/// As netio_try_send_spans, and refused as netio_destinations_try_send is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_try_send_spans(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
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
        Ok(non_null!(destinations).table.try_send_spans(
            &non_null!(address).0,
            (tag, status),
            header,
            &spans,
            key,
        )?)
    })
}

/// As netio_destinations_try_send_spans, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_send_spans(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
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
        Ok(non_null!(destinations).table.send_spans(
            &non_null!(address).0,
            (tag, status),
            header,
            &spans,
            key,
            duration(timeout_ns),
        )?)
    })
}

/// Sends what the destination has accepted from any thread, without waiting for pages to fill.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_flush(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
) -> netio_status {
    guard(|| Ok(non_null!(destinations).table.flush(&non_null!(address).0)?))
}

/// As netio_sender_get_room. The promise is to the calling thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_get_room(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    out: *mut netio_room,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe {
        write_sized(out, size, non_null!(destinations).table.room(&non_null!(address).0)?.into())
    })
}

/// Takes `address` out of the table, and returns at once. What was accepted drains, and
/// NETIO_EVENT_CLOSED or NETIO_EVENT_LOST follows within the timeout, unless it has come already.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_start_close(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        Ok(non_null!(destinations)
            .table
            .start_close(&non_null!(address).0, duration(timeout_ns))?)
    })
}

/// As netio_destinations_start_close, and waits for the end. NETIO_OK means that everything was
/// delivered, and `out` then has the sum of the destination's links. After a failure the events have
/// the counts. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_destinations_close(
    destinations: Option<&netio_destinations>,
    address: Option<&netio_address>,
    timeout_ns: u64,
    out: *mut netio_totals,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let totals =
            non_null!(destinations).table.close(&non_null!(address).0, duration(timeout_ns))?;
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, totals.into()) }
    })
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_try_recv(
    destinations: Option<&netio_destinations>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(destinations).inbox()?.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_recv(
    destinations: Option<&netio_destinations>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(destinations).inbox()?.recv(duration(timeout_ns))?)))
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_fd(
    destinations: Option<&netio_destinations>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(destinations).inbox()?.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_is_finished(
    destinations: Option<&netio_destinations>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(destinations).inbox()?.is_finished()))
}

/// Frees a handle. If it is from netio_destinations_new, every destination drains and closes.
#[unsafe(no_mangle)]
pub extern "C" fn netio_destinations_free(
    destinations: Option<Box<netio_destinations>>,
) -> netio_status {
    free(destinations)
}
