//! Serving calls.

use std::cell::OnceCell;
use std::ffi::{c_char, c_void};
use std::{mem, ptr};

use netio::rpc::{Call, Responder};

use crate::base::args::{any_text, bytes, non_null, string};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_movable;
use crate::base::user_data::{UserData, netio_release_fn};
use crate::endpoints::listener::netio_listener;
use crate::memory::region::netio_region;
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::options::{link_options, netio_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// The right to answer one call, once. Without an answer the caller gets NETIO_REMOTE. An answer
/// is never refused: if the link is full, it is copied and waits.
pub struct netio_responder<'a>(Answer<'a>);

const _: () = assert_movable::<netio_responder<'static>>();

enum Answer<'a> {
    Now(Call<'a>),
    Deferred(Responder),
    Used,
}

fn already_answered() -> Failure {
    Failure::fixed(NETIO_INVALID_INPUT, c"the call has already been answered or deferred")
}

impl<'a> netio_responder<'a> {
    fn answer(&mut self, now: impl FnOnce(Call<'a>), deferred: impl FnOnce(Responder)) -> Result {
        match mem::replace(&mut self.0, Answer::Used) {
            Answer::Now(call) => now(call),
            Answer::Deferred(responder) => deferred(responder),
            Answer::Used => return Err(already_answered()),
        }
        Ok(())
    }
}

/// What a client asks. Later versions add fields.
#[repr(C)]
pub struct netio_call {
    data: *const c_void,
    size: usize,
    peer: *const netio_peer,
    method: u16,
    /// The caller expects no answer, and any is ignored.
    one_way: bool,
}

/// A `netio_call`, and what stands behind it. A pointer to the call is also one to this.
///
/// cbindgen:ignore
#[repr(C)]
struct CallStorage<'a> {
    call: netio_call,
    responder: *mut netio_responder<'a>,
    /// The call's bytes, once a span of them has been asked for.
    view: OnceCell<netio_region>,
}

/// As netio_event_span, for the bytes of a call that has not been answered or deferred. The span
/// may be used until the callback returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_call_span(
    call: *const netio_call,
    offset: usize,
    size: usize,
    out: Option<&mut netio_span>,
) -> netio_status {
    output(out, netio_span::NONE, || {
        // SAFETY: it is null or live, and every call is the start of its storage.
        let call = unsafe { call.cast::<CallStorage<'_>>().as_ref() };
        let CallStorage { responder, view, .. } = non_null!(call);
        // SAFETY: the responder lives as long as the call, and one thread at a time uses it.
        let Answer::Now(call) = (unsafe { &(**responder).0 }) else {
            return Err(already_answered());
        };
        let bytes = call.span(..)?;
        let view = view.get_or_init(|| netio_region::new(bytes.to_region()));
        netio_span::within(view, 0..bytes.len(), offset, size)
    })
}

/// Takes a call. Both pointers, and the call's data, are borrowed until this returns.
pub type netio_call_fn = Option<
    extern "C" fn(user: *mut c_void, call: *const netio_call, responder: *mut netio_responder<'_>),
>;

/// Serves calls at `url`. `on_call` takes each client's calls in order, on the reactor's thread.
/// It goes on after the listener is freed, until its links have ended and `release` runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_serve(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    on_call: netio_call_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_listener>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_rpc_serve_with(reactor, url, None, on_call, user, release, out) }
}

/// As netio_rpc_serve, with link settings for every client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_rpc_serve_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    on_call: netio_call_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_listener>,
) -> netio_status {
    let user = UserData::new(user, release);
    create(out, || {
        // SAFETY: it is a C string or null.
        let (on_call, url) = (non_null!(on_call), unsafe { string(url, "url") }?);
        // Calls come in runs from one client, so keep its `Peer` and do not clone it for each call.
        let mut caller: Option<netio_peer> = None;
        let serve = move |call: Call<'_>| {
            caller.take_if(|last| last.0 != *call.peer());
            let asked = netio_call {
                data: call.payload().as_ptr().cast(),
                size: call.payload().len(),
                peer: ptr::from_ref(caller.get_or_insert_with(|| netio_peer(call.peer().clone()))),
                method: call.method(),
                one_way: call.is_one_way(),
            };
            let mut responder = netio_responder(Answer::Now(call));
            let asked =
                CallStorage { call: asked, responder: &raw mut responder, view: OnceCell::new() };
            user.call(|user| on_call(user, ptr::from_ref(&asked).cast(), asked.responder));
        };
        let settings = link_options(options)?.settings;
        Ok(netio_listener(non_null!(reactor).handle.rpc_server_with(url, &settings, serve)?))
    })
}

/// Replies with a copy of `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_responder_reply(
    responder: Option<&mut netio_responder<'_>>,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        non_null!(responder).answer(|call| call.reply(data), |later| later.reply(data))
    })
}

/// Replies with `header` and then `spans`, which are lent until the client has the reply or is lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_responder_reply_spans(
    responder: Option<&mut netio_responder<'_>>,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        non_null!(responder).answer(
            |call| call.reply_spans(header, &spans),
            |later| later.reply_spans(header, &spans),
        )
    })
}

/// Gives the caller NETIO_REMOTE, with `code` and the first 1,024 bytes of `cause`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_responder_fail(
    responder: Option<&mut netio_responder<'_>>,
    code: u16,
    cause: *const c_char,
) -> netio_status {
    guard(|| {
        // SAFETY: it is a C string or null.
        let cause = unsafe { any_text(cause, "cause") }?;
        non_null!(responder)
            .answer(|call| call.fail(code, &cause), |later| later.fail(code, &cause))
    })
}

/// Gives the caller NETIO_UNKNOWN_METHOD.
#[unsafe(no_mangle)]
pub extern "C" fn netio_responder_unknown_method(
    responder: Option<&mut netio_responder<'_>>,
) -> netio_status {
    guard(|| non_null!(responder).answer(Call::unknown_method, Responder::unknown_method))
}

/// Moves the right to answer into a handle of your own, for later and for any thread. Copy what
/// you need of the call first.
#[unsafe(no_mangle)]
pub extern "C" fn netio_responder_defer(
    responder: Option<&mut netio_responder<'_>>,
    out: Option<&mut *mut netio_responder<'static>>,
) -> netio_status {
    create(out, || match mem::replace(&mut non_null!(responder).0, Answer::Used) {
        Answer::Now(call) => Ok(netio_responder(Answer::Deferred(call.defer()))),
        Answer::Deferred(later) => Ok(netio_responder(Answer::Deferred(later))),
        Answer::Used => Err(already_answered()),
    })
}

/// Frees a handle from netio_responder_defer, answered or not.
#[unsafe(no_mangle)]
pub extern "C" fn netio_responder_free(
    responder: Option<Box<netio_responder<'static>>>,
) -> netio_status {
    free(responder)
}
