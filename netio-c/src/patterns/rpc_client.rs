//! Calling numbered methods.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::AsRawFd;

use netio::Handle;
use netio::rpc::{Client, ClientEvent, ClientOptions, Completion, Reply};

use crate::base::args::{bytes, duration, non_null, string};
use crate::base::call::{create, free, guard, output, output_borrowed};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::base::user_data::{UserData, netio_release_fn, netio_watch_fn};
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{EventTarget, deliver_if_any, netio_handler};
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// Calls one server, over one link. Each call has a deadline and exactly one outcome: a reply,
/// NETIO_REMOTE, NETIO_UNKNOWN_METHOD, NETIO_TIMED_OUT or NETIO_PEER_LOST.
pub struct netio_rpc_client {
    client: Client,
    peer: netio_peer,
    handle: Handle,
}

const _: () = assert_shared::<netio_rpc_client>();

impl Describe for Reply {
    fn describe(self, storage: &mut EventStorage) {
        storage.event.kind = NETIO_EVENT_OUTCOME;
        storage.set_reply(self);
    }
}

impl Describe for Completion {
    fn describe(self, storage: &mut EventStorage) {
        (storage.event.kind, storage.event.ticket) = (NETIO_EVENT_OUTCOME, self.ticket.into());
        match self.outcome {
            Ok(reply) => storage.set_reply(reply),
            Err(error) => storage.set_error(&error),
        }
    }
}

impl Describe for ClientEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            ClientEvent::Opened(peer) => storage.set_peer(NETIO_EVENT_CONNECTED, peer),
            ClientEvent::Refused(error) => storage.set_refused(&error),
            ClientEvent::Closed { totals, error, .. } => storage.set_totals(totals, error),
            ClientEvent::Gap { unconfirmed, duration, .. } => {
                storage.set_gap(unconfirmed, duration)
            }
            _ => {}
        }
    }
}

/// Starts a link to the server at `url`, which need not be there yet. `depth`, from 1 to 65,536,
/// is the most calls in flight. A call counts until its outcome is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_client_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    depth: usize,
    out: Option<&mut *mut netio_rpc_client>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_rpc_client_open_with(reactor, url, depth, None, None, out) }
}

/// As netio_rpc_client_open, with link settings and the option follow. If that is "true", a new
/// link starts whenever one ends: calls in flight fail with theirs, and new calls wait. `handler`
/// may be NULL. It gets CONNECTED, REFUSED, CLOSED, LOST and GAP.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_client_open_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    depth: usize,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_rpc_client>,
) -> netio_status {
    // SAFETY: its inbox is null or live.
    let target = handler.map(|handler| unsafe { EventTarget::new(Some(handler)) });
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (non_null!(reactor).handle.clone(), unsafe { string(url, "url") }?);
        let chosen = read_options(options, |unread| {
            let mut chosen = ClientOptions::new(depth);
            chosen.settings = unread.settings()?;
            chosen.follow = unread.plain("follow")?.unwrap_or(chosen.follow);
            Ok(chosen)
        })?;
        let client = handle.rpc_client_with(url, &chosen, deliver_if_any(target)?)?;
        Ok(netio_rpc_client { peer: netio_peer(client.peer().clone()), client, handle })
    })
}

/// The server's end of the first link. It lasts as long as the client.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_peer(
    client: Option<&netio_rpc_client>,
    out: Option<&mut *const netio_peer>,
) -> netio_status {
    output_borrowed(out, || Ok(&non_null!(client).peer))
}

/// Calls `method`, and waits for the outcome, which it returns. The reply is the event's one
/// message. The timeout includes any wait for the connection and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_call(
    client: Option<&netio_rpc_client>,
    method: u16,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(Some(non_null!(client).client.call(method, data, duration(timeout_ns))?))
    })
}

/// Starts a call and gives its ticket, or is refused as netio_try_send is. It has one outcome
/// within the timeout. Its payload is `header` and then any `spans`, which are lent until it is
/// answered; after another outcome, netio_region_is_lent says for how long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_try_call(
    client: Option<&netio_rpc_client>,
    method: u16,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    timeout_ns: u64,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(client)
            .client
            .try_call_spans(method, header, &spans, duration(timeout_ns))?
            .into())
    })
}

/// As netio_rpc_try_call, but waits for the connection and for room, within the timeout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_start_call(
    client: Option<&netio_rpc_client>,
    method: u16,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    timeout_ns: u64,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(client)
            .client
            .start_call_spans(method, header, &spans, duration(timeout_ns))?
            .into())
    })
}

/// Makes a call that has no outcome, or is refused as netio_try_send is. It keeps its order among
/// the others, and netio_rpc_client_close confirms it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_try_call_one_way(
    client: Option<&netio_rpc_client>,
    method: u16,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(client).client.try_call_one_way(method, data)?)
    })
}

/// As netio_rpc_try_call_one_way, but waits up to the timeout for the connection and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_call_one_way(
    client: Option<&netio_rpc_client>,
    method: u16,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(client).client.call_one_way(method, data, duration(timeout_ns))?)
    })
}

/// Sends the calls that have been started. So does looking for an outcome and finding none.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_flush(client: Option<&netio_rpc_client>) -> netio_status {
    guard(|| {
        non_null!(client).client.flush();
        Ok(())
    })
}

/// Returns the outcome of one call as netio_rpc_call does, or NETIO_EMPTY if it has none yet.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_poll(
    client: Option<&netio_rpc_client>,
    ticket: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(client).client.poll(ticket.into()).transpose()?))
}

/// Waits for the outcome of one call, which comes by its deadline, and returns it as
/// netio_rpc_call does.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_wait(
    client: Option<&netio_rpc_client>,
    ticket: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(client).client.wait(ticket.into())?)))
}

/// Takes the next outcome of any call, or fails with NETIO_EMPTY. The event has the `ticket`, and
/// the `error` of a call that failed.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_try_recv(
    client: Option<&netio_rpc_client>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(client).client.try_recv()))
}

/// As netio_rpc_try_recv, but waits. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there
/// can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_recv(
    client: Option<&netio_rpc_client>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(client).client.recv(duration(timeout_ns))?)))
}

/// Runs `callback` on the reactor's thread soon, and whenever a call may have ended or the link
/// may have room. It replaces any earlier one, and may still run after the client is freed, until
/// `release`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_on_ready(
    client: Option<&netio_rpc_client>,
    callback: netio_watch_fn,
    user: *mut c_void,
    release: netio_release_fn,
) -> netio_status {
    let user = UserData::new(user, release);
    guard(|| {
        let (netio_rpc_client { client, handle, .. }, callback) =
            (non_null!(client), non_null!(callback));
        client.set_signal(handle.signal(move || user.call(|user| callback(user))));
        Ok(())
    })
}

/// Waits for the calls in flight to end, and closes the link, all within the timeout. NETIO_OK
/// means that the server has had every call. Outcomes can still be taken afterwards.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_close(
    client: Option<&netio_rpc_client>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(client).client.close(duration(timeout_ns)).map(drop)?))
}

/// Frees a client, which closes its link.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_free(client: Option<Box<netio_rpc_client>>) -> netio_status {
    free(client)
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_fd(
    client: Option<&netio_rpc_client>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(client).client.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_rpc_client_is_finished(
    client: Option<&netio_rpc_client>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(client).client.is_finished()))
}
