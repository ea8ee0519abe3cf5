//! Listeners, receivers and inboxes.

use std::ffi::c_char;
use std::ptr;

use netio::{Feed, Inbox, Listener};

use crate::boundary::{
    Failure, Result, create, create_string, free, give, guard, lend, string, time,
};
use crate::callback::{Target, netio_handler};
use crate::event::netio_event;
use crate::parcel::{Describe, Parcel};
use crate::reactor::netio_reactor;
use crate::status::netio_status::{self, NETIO_EMPTY};

/// A place that peers can reach.
pub struct netio_listener(pub(crate) Listener);

/// A listener whose events wait for a thread to take them.
pub struct netio_receiver {
    listener: netio_listener,
    inbox: Inbox,
}

/// A queue for the events of any number of listeners and senders of one reactor.
pub struct netio_inbox {
    inbox: Inbox,
    feed: Feed,
}

impl netio_inbox {
    pub(crate) fn feed(&self) -> Feed {
        self.feed.clone()
    }
}

/// Runs the body of a call that takes an event from a queue.
pub(crate) fn take<T: Describe>(
    out: Option<&mut *mut netio_event>,
    body: impl FnOnce() -> Result<Option<T>>,
) -> netio_status {
    let empty = || Failure::fixed(NETIO_EMPTY, c"no event is waiting");
    give(out, ptr::null_mut(), || body()?.map(Parcel::give).ok_or_else(empty))
}

/// Listens at `url`, such as "tcp://127.0.0.1:7000". `handler` takes the events of every peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_listen(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_listener>,
) -> netio_status {
    // SAFETY: C passes an inbox or null.
    let target = unsafe { Target::adopt(handler) };
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&need!(reactor).handle, unsafe { string(url, "url") }?);
        Ok(netio_listener(match target? {
            Target::Callback(callback) => handle.listen(url, callback)?,
            Target::Inbox(feed) => handle.listen(url, feed)?,
        }))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_address(
    listener: Option<&netio_listener>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(need!(listener).0.address()))
}

/// Admits no more peers, starts to close every link, and returns at once. Each link ends in its
/// event within the timeout, and then the port is free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_start_close(
    listener: Option<&netio_listener>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        need!(listener).0.start_close(time(timeout_ns));
        Ok(())
    })
}

/// As netio_listener_start_close, and waits until the port is free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_listener_close(
    listener: Option<&netio_listener>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(need!(listener).0.close(time(timeout_ns))?))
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
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&need!(reactor).handle, unsafe { string(url, "url") }?);
        let (feed, inbox) = handle.inbox();
        Ok(netio_receiver { listener: netio_listener(handle.listen(url, feed)?), inbox })
    })
}

/// The receiver's listener, for its address, or to close it while events are still being taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_listener(
    receiver: Option<&netio_receiver>,
    out: Option<&mut *const netio_listener>,
) -> netio_status {
    lend(out, || Ok(&need!(receiver).listener))
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_try_recv(
    receiver: Option<&netio_receiver>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || Ok(need!(receiver).inbox.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_recv(
    receiver: Option<&netio_receiver>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || {
        let netio_receiver { listener, inbox } = need!(receiver);
        let event = inbox.recv(time(timeout_ns));
        Ok(Some(event.map_err(|error| error.during("receive on", listener.0.address()))?))
    })
}

/// Frees a receiver. The senders of pages that were not taken learn that those are unconfirmed.
#[unsafe(no_mangle)]
pub extern "C" fn netio_receiver_free(receiver: Option<Box<netio_receiver>>) -> netio_status {
    free(receiver)
}

/// Makes an inbox, to name in a netio_handler. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_new(
    reactor: Option<&netio_reactor>,
    out: Option<&mut *mut netio_inbox>,
) -> netio_status {
    create(out, || {
        let (feed, inbox) = need!(reactor).handle.inbox();
        Ok(netio_inbox { inbox, feed })
    })
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_try_recv(
    inbox: Option<&netio_inbox>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || Ok(need!(inbox).inbox.try_recv()))
}

/// Waits for the next event, or fails with NETIO_TIMED_OUT. An inbox outlasts its endpoints.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_recv(
    inbox: Option<&netio_inbox>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || Ok(Some(need!(inbox).inbox.recv(time(timeout_ns))?)))
}

/// Frees an inbox. A link whose page can no longer be taken ends, so that its sender knows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_free(inbox: Option<Box<netio_inbox>>) -> netio_status {
    free(inbox)
}
