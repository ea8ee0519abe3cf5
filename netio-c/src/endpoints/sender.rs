//! The sender, and its copied and zero-copy sends.

use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};

use netio::{Reservation, SendError, Sender};

use crate::base::args::{bytes, duration, non_null, string};
use crate::base::call::{create, free, guard, output, output_borrowed, write_sized};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_IN_USE, NETIO_INVALID_INPUT};
use crate::base::threads::assert_movable;
use crate::events::handler::{EventTarget, netio_handler};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::options::{link_options, netio_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;
use crate::runtime::room::netio_room;

/// Sends messages on one link, in order, buffered or zero-copy. One thread at a time may use it,
/// and netio_peer_sender gives another thread its own.
pub struct netio_sender {
    /// A leaked box, because `reservation` borrows it. `drop` frees it.
    sender: NonNull<Sender>,
    reservation: Option<Reservation<'static>>,
    /// In a box of its own, so that other threads can use it while a send borrows this struct.
    peer: NonNull<netio_peer>,
}

const _: () = assert_movable::<(Sender, Reservation<'static>)>();

impl netio_sender {
    fn new(sender: Sender) -> netio_sender {
        let peer = Box::leak(Box::new(netio_peer(sender.peer().clone()))).into();
        netio_sender { sender: Box::leak(Box::new(sender)).into(), reservation: None, peer }
    }

    /// The sender, unless a reservation is open.
    #[inline]
    fn idle(&mut self) -> Result<&mut Sender> {
        if self.reservation.is_some() {
            let message = c"the sender has an open reservation; commit or cancel it";
            return Err(Failure::fixed(NETIO_IN_USE, message));
        }
        // SAFETY: the box is ours, and no reservation borrows it.
        Ok(unsafe { self.sender.as_mut() })
    }

    #[inline]
    fn reserve(
        &mut self,
        reserve: impl FnOnce(&mut Sender) -> std::result::Result<Reservation<'_>, SendError>,
    ) -> Result<&mut [u8]> {
        self.idle()?;
        // SAFETY: as in `idle`, which refuses until the reservation is gone. So does `drop`.
        let reservation = reserve(unsafe { self.sender.as_mut() })?;
        Ok(self.reservation.insert(reservation))
    }
}

impl Drop for netio_sender {
    fn drop(&mut self) {
        self.reservation = None;
        // SAFETY: they are the boxes from `new`, and nothing borrows them now.
        drop(unsafe { (Box::from_raw(self.sender.as_ptr()), Box::from_raw(self.peer.as_ptr())) });
    }
}

/// Starts a link that only sends, and has no events, to the listener at `url`. That need not be
/// there yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_sender_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    out: Option<&mut *mut netio_sender>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_sender_open_with(reactor, url, None, out) }
}

/// As netio_sender_open, with link settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_sender_open_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    out: Option<&mut *mut netio_sender>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        Ok(netio_sender::new(
            non_null!(reactor).handle.sender_with(url, &link_options(options)?.settings)?,
        ))
    })
}

/// Starts a two-way link to the listener at `url`, which need not be there yet. `handler` takes
/// the link's events, its returned keys, and the messages that come back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_connect(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_sender>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_connect_with(reactor, url, None, handler, out) }
}

/// As netio_connect, with link settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_connect_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_sender>,
) -> netio_status {
    // SAFETY: C passes an inbox or null.
    let target = unsafe { EventTarget::new(handler) };
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&non_null!(reactor).handle, unsafe { string(url, "url") }?);
        let options = link_options(options)?;
        Ok(netio_sender::new(match target? {
            EventTarget::Callback(callback) => handle.connect_with(url, &options, callback)?,
            EventTarget::Inbox(feed) => handle.connect_with(url, &options, feed)?,
        }))
    })
}

/// Makes a sender on a link that exists: to reply, or for another thread. It sets a page aside,
/// so keep it for reuse.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_sender(
    peer: Option<&netio_peer>,
    out: Option<&mut *mut netio_sender>,
) -> netio_status {
    create(out, || Ok(netio_sender::new(non_null!(peer).0.sender()?)))
}

/// The other end: to wait for it, to close the link, or for counts. It lasts as long as the
/// sender. Ask on the thread that uses the sender; any thread may use the answer.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_peer(
    sender: Option<&mut netio_sender>,
    out: Option<&mut *const netio_peer>,
) -> netio_status {
    // SAFETY: the box is the sender's, and is only ever shared.
    output_borrowed(out, || Ok(unsafe { non_null!(sender).peer.as_ref() }))
}

/// Copies a message in, or says at once why not: NETIO_FULL, NETIO_NOT_CONNECTED, NETIO_CLOSED or
/// NETIO_TOO_LARGE. Its page leaves when full, on a flush, or after flush_interval.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_try_send(
    sender: Option<&mut netio_sender>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(sender).idle()?.try_send((tag, status), data)?)
    })
}

/// As netio_try_send, but waits up to the timeout for the peer and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_send(
    sender: Option<&mut netio_sender>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(sender).idle()?.send((tag, status), data, duration(timeout_ns))?)
    })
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
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(sender).idle()?.try_send_spans((tag, status), header, &spans, key)?)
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
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(sender).idle()?.send_spans(
            (tag, status),
            header,
            &spans,
            key,
            duration(timeout_ns),
        )?)
    })
}

/// Reserves `size` bytes, with no particular alignment, for a message that is written in place.
/// It is refused as netio_try_send is. The sender then only commits or cancels.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_try_reserve(
    sender: Option<&mut netio_sender>,
    size: usize,
    out: Option<&mut *mut c_void>,
) -> netio_status {
    output(out, ptr::null_mut(), || {
        Ok(non_null!(sender).reserve(|sender| sender.try_reserve(size))?.as_mut_ptr().cast())
    })
}

/// Reserves a whole page, for a message whose length is not known yet, and gives its `size`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_try_reserve_page(
    sender: Option<&mut netio_sender>,
    size: Option<&mut usize>,
    out: Option<&mut *mut c_void>,
) -> netio_status {
    output(out, ptr::null_mut(), || {
        let size = non_null!(size);
        let space = non_null!(sender).reserve(Sender::try_reserve_page)?;
        *size = space.len();
        Ok(space.as_mut_ptr().cast())
    })
}

/// Sends the first `size` bytes of the reservation. If that is more than was reserved, the call
/// fails and the reservation stays open.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_commit(
    sender: Option<&mut netio_sender>,
    tag: u64,
    status: u8,
    size: usize,
) -> netio_status {
    guard(|| {
        let open = &mut non_null!(sender).reservation;
        let Some(mut reservation) = open.take_if(|space| size <= space.len()) else {
            let message = match open {
                Some(space) => format!("cannot commit {size} bytes of {} reserved", space.len()),
                None => "the sender has no open reservation".into(),
            };
            return Err(Failure::new(NETIO_INVALID_INPUT, message));
        };
        reservation.truncate(size);
        Ok(reservation.commit((tag, status))?)
    })
}

/// Gives the reservation back, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_cancel(sender: Option<&mut netio_sender>) -> netio_status {
    guard(|| {
        non_null!(sender).reservation = None;
        Ok(())
    })
}

/// After NETIO_FULL or NETIO_NOT_CONNECTED, waits until another try is worthwhile.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_wait_writable(
    sender: Option<&mut netio_sender>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(sender).idle()?.wait_writable(duration(timeout_ns))?))
}

/// Sends what has been accepted without waiting for the page to fill. Returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_flush(sender: Option<&mut netio_sender>) -> netio_status {
    guard(|| non_null!(sender).idle().map(Sender::flush))
}

/// As netio_peer_close, for the sender's link.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_close(
    sender: Option<&mut netio_sender>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(sender).idle()?.close(duration(timeout_ns)).map(drop)?))
}

/// Frees a sender. Freeing the last one of a link that we started closes the link, which drains
/// for up to close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_sender_free(sender: Option<Box<netio_sender>>) -> netio_status {
    free(sender)
}

/// Reads the link's room, which is a promise to this sender: its next `buffers` messages of up to a
/// page each, or one of up to `bytes`, do not get NETIO_FULL. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_sender_get_room(
    sender: Option<&mut netio_sender>,
    out: *mut netio_room,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(sender).idle()?.room().into()) })
}
