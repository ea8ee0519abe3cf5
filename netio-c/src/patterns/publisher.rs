//! Publishing by tag.

use std::ffi::{c_char, c_void};

use netio::pubsub::{Publisher, PublisherEvent};

use crate::base::args::{bytes, duration, non_null, string};
use crate::base::call::{create, create_string, free, guard};
use crate::base::status::netio_status;
use crate::base::threads::assert_movable;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{Callback, netio_handler};
use crate::events::storage::{Describe, EventStorage};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::peer::{netio_peer_fn, visit_each};
use crate::runtime::reactor::netio_reactor;

/// Listens for subscribers, and sends each message to those that want its tag. One thread at a
/// time may use it.
pub struct netio_publisher(Publisher);

const _: () = assert_movable::<netio_publisher>();

impl Describe for PublisherEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            PublisherEvent::Subscribed { subscriber, mode, tags, .. } => {
                storage.set_peer(NETIO_EVENT_SUBSCRIBED, subscriber);
                storage.set_tags(&tags);
                storage.event.mode = mode.into();
            }
            PublisherEvent::Unsubscribed { subscriber, mode, tags, .. } => {
                storage.set_peer(NETIO_EVENT_UNSUBSCRIBED, subscriber);
                storage.set_tags(&tags);
                storage.event.mode = mode.into();
            }
            PublisherEvent::Left { subscriber, mode, totals, error, .. } => {
                storage.set_link_end(subscriber, totals, error);
                storage.event.mode = mode.into();
            }
            PublisherEvent::Writable => storage.event.kind = NETIO_EVENT_WRITABLE,
            PublisherEvent::Returned { key, delivered, .. } => {
                storage.set_returned(0, key, delivered);
            }
            _ => {}
        }
    }
}

/// Listens for subscribers at `url`. `handler` has `on_event`, not `inbox`, or is NULL for no events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_publisher>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    create(out, || {
        // SAFETY: it is a C string or null.
        let (handle, url) = (&non_null!(reactor).handle, unsafe { string(url, "url") }?);
        Ok(netio_publisher(match callback.transpose()? {
            Some(mut callback) => handle.publisher(url, move |event| callback.deliver(event))?,
            None => handle.publisher(url, drop)?,
        }))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_address(
    publisher: Option<&mut netio_publisher>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(publisher).0.address()))
}

/// Calls `visit`, now and on this thread, with each subscriber that holds a tag, oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_each_subscriber(
    publisher: *mut netio_publisher,
    visit: netio_peer_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        // SAFETY: it is null or live. The borrow ends before `visit`, which may publish.
        let publisher = unsafe { publisher.as_mut() };
        visit_each(non_null!(publisher).0.subscribers(), visit, user)
    })
}

/// Waits until at least `count` subscribers hold a tag.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_wait_subscribers(
    publisher: Option<&mut netio_publisher>,
    count: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.wait_subscribers(count, duration(timeout_ns))?))
}

/// Copies a message to every subscriber of its tag, or says at once why not. After NETIO_FULL
/// nobody has it, and NETIO_NO_SUBSCRIBERS means that nobody wants it. A message that a lossy
/// subscriber has no room for is accepted, and counted as dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_try_publish(
    publisher: Option<&mut netio_publisher>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(publisher).0.try_publish((tag, status), data)?)
    })
}

/// As netio_try_publish, but waits up to the timeout for room. It does not wait for subscribers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publish(
    publisher: Option<&mut netio_publisher>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(publisher).0.publish((tag, status), data, duration(timeout_ns))?)
    })
}

/// Publishes as netio_try_send_spans sends. Lossy subscribers get a copy, and never hold the spans.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_try_publish_spans(
    publisher: Option<&mut netio_publisher>,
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
        Ok(non_null!(publisher).0.try_publish_spans((tag, status), header, &spans, key)?)
    })
}

/// As netio_try_publish_spans, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publish_spans(
    publisher: Option<&mut netio_publisher>,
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
        let publisher = &mut non_null!(publisher).0;
        Ok(publisher.publish_spans((tag, status), header, &spans, key, duration(timeout_ns))?)
    })
}

/// After NETIO_FULL, waits until another try is worthwhile.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_wait_writable(
    publisher: Option<&mut netio_publisher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.wait_writable(duration(timeout_ns))?))
}

/// Sends what has been accepted without waiting for pages to fill. Returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_flush(publisher: Option<&mut netio_publisher>) -> netio_status {
    guard(|| {
        non_null!(publisher).0.flush();
        Ok(())
    })
}

/// Flushes, and sends every subscriber the marker that ends `run`, which is never dropped.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_try_end_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.try_end_run(run)?))
}

/// As netio_publisher_try_end_run, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_end_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.end_run(run, duration(timeout_ns))?))
}

/// Takes no more messages or subscribers, and returns at once. What was accepted drains, and each
/// subscriber has its last event within the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_start_close(
    publisher: Option<&mut netio_publisher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(publisher).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// Closes, and waits until every subscriber has left and the port is free. Fails if a lossless
/// one that was still there did not confirm everything.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_close(
    publisher: Option<&mut netio_publisher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.close(duration(timeout_ns))?))
}

/// Frees a publisher. Links that are still open drain for up to close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_free(publisher: Option<Box<netio_publisher>>) -> netio_status {
    free(publisher)
}
