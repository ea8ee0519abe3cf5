//! Listeners and receivers.

use std::ffi::{c_char, c_int};
use std::os::fd::AsRawFd;

use netio::{Inbox, Listener};

use crate::base::args::{duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, output, output_borrowed};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::handler::{EventTarget, netio_handler};
use crate::events::queue::output_event;
use crate::runtime::options::{link_options, netio_options};
use crate::runtime::reactor::netio_reactor;

/// A place that peers can reach.
pub struct netio_listener(pub(crate) Listener);

/// A listener whose events wait for a thread to take them.
pub struct netio_receiver {
    listener: netio_listener,
    inbox: Inbox,
}

const _: () = assert_shared::<netio_listener>();
const _: () = assert_shared::<netio_receiver>();

/// Listens at `url`, such as "tcp://127.0.0.1:7000". `handler` takes the events of every peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_listen(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_listener>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_listen_with(reactor, url, None, handler, out) }
}

/// As netio_listen, with link settings for every peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_listen_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_listener>,
) -> netio_status {
    // SAFETY: C passes an inbox or null.
    let target = unsafe { EventTarget::new(handler) };
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&non_null!(reactor).handle, unsafe { string(url, "url") }?);
        let options = link_options(options)?;
        Ok(netio_listener(match target? {
            EventTarget::Callback(callback) => handle.listen_with(url, &options, callback)?,
            EventTarget::Inbox(feed) => handle.listen_with(url, &options, feed)?,
        }))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_address(
    listener: Option<&netio_listener>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(listener).0.address()))
}

/// Admits no more peers, starts to close every link, and returns at once. Each link ends in its
/// event within the timeout, and then the port is free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_start_close(
    listener: Option<&netio_listener>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(listener).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_listener_start_close, and waits until the port is free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_close(
    listener: Option<&netio_listener>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(listener).0.close(duration(timeout_ns))?))
}

/// Frees a listener. Links that are still open drain for up to close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_free(listener: Option<Box<netio_listener>>) -> netio_status {
    free(listener)
}

/// Listens at `url`, and queues the events. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_receiver_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    out: Option<&mut *mut netio_receiver>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_receiver_open_with(reactor, url, None, out) }
}

/// As netio_receiver_open, with link settings for every peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_receiver_open_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    out: Option<&mut *mut netio_receiver>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&non_null!(reactor).handle, unsafe { string(url, "url") }?);
        let (feed, inbox) = handle.inbox();
        let listener = netio_listener(handle.listen_with(url, &link_options(options)?, feed)?);
        Ok(netio_receiver { listener, inbox })
    })
}

/// The receiver's listener, for its address, or to close it while events are still being taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_listener(
    receiver: Option<&netio_receiver>,
    out: Option<&mut *const netio_listener>,
) -> netio_status {
    output_borrowed(out, || Ok(&non_null!(receiver).listener))
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_try_recv(
    receiver: Option<&netio_receiver>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(receiver).inbox.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_recv(
    receiver: Option<&netio_receiver>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        let netio_receiver { listener, inbox } = non_null!(receiver);
        let event = inbox.recv(duration(timeout_ns));
        Ok(Some(event.map_err(|error| error.during("receive on", listener.0.address()))?))
    })
}

/// Frees a receiver. The senders of pages that were not taken learn that those are unconfirmed.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_free(receiver: Option<Box<netio_receiver>>) -> netio_status {
    free(receiver)
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_fd(
    receiver: Option<&netio_receiver>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(receiver).inbox.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_is_finished(
    receiver: Option<&netio_receiver>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(receiver).inbox.is_finished()))
}
