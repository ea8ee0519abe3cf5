//! Publishing by tag.

use std::ffi::{c_char, c_void};

use netio::pubsub::{Publisher, PublisherEvent};

use crate::base::args::{any_text, array, bytes, duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, write_sized};
use crate::base::status::netio_status;
use crate::base::threads::{SignalsBlocked, assert_movable};
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{EventTarget, deliver_if_any, netio_handler};
use crate::events::storage::{Describe, EventStorage};
use crate::events::tags::{netio_tag_range, tag_set};
use crate::memory::span::{message_parts, netio_span};
use crate::patterns::directory::netio_directory;
use crate::runtime::options::{link_options, netio_options};
use crate::runtime::peer::{netio_peer_fn, visit_each};
use crate::runtime::reactor::netio_reactor;
use crate::runtime::room::{netio_room, threshold};

/// Listens for subscribers, and sends each message to those that want its tag. One thread at a
/// time may use it, and netio_publisher_clone gives another thread its own.
pub struct netio_publisher(pub(crate) Publisher);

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
            PublisherEvent::Left { subscriber, mode, totals, error, held_up, .. } => {
                storage.event.held_up_ns = held_up.as_nanos() as u64;
                storage.set_link_end(subscriber, totals, error);
                storage.event.mode = mode.into();
            }
            PublisherEvent::Writable => storage.event.kind = NETIO_EVENT_WRITABLE,
            PublisherEvent::Returned { key, delivered, .. } => {
                storage.set_returned(0, key, delivered);
            }
            PublisherEvent::RoomLow { subscriber, .. } => {
                storage.set_peer(NETIO_EVENT_ROOM_LOW, subscriber)
            }
            PublisherEvent::RoomRestored => storage.event.kind = NETIO_EVENT_ROOM_RESTORED,
            _ => {}
        }
    }
}

/// Listens for subscribers at `url`. `handler` is NULL for no events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_publisher>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_publisher_open_with(reactor, url, None, handler, out) }
}

/// As netio_publisher_open, with link settings for every subscriber.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_open_with(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_publisher>,
) -> netio_status {
    // SAFETY: its inbox is null or live.
    let target = handler.map(|handler| unsafe { EventTarget::new(Some(handler)) });
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        let (settings, on_event) = (link_options(options)?.settings, deliver_if_any(target)?);
        Ok(netio_publisher(non_null!(reactor).handle.publisher_with(url, &settings, on_event)?))
    })
}

/// Another handle of the publisher, for another thread. Each fills pages of its own, and its
/// messages stay in order. Subscribers, events, runs and closing are common to all.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_clone(
    publisher: Option<&mut netio_publisher>,
    out: Option<&mut *mut netio_publisher>,
) -> netio_status {
    create(out, || Ok(netio_publisher(non_null!(publisher).0.try_clone()?)))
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

/// As netio_sender_get_room, for the lossless subscriber that has least. While there is none, the
/// numbers are SIZE_MAX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_get_room(
    publisher: Option<&mut netio_publisher>,
    out: *mut netio_room,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(publisher).0.room().into()) })
}

/// As netio_peer_set_room_threshold, for each lossless subscriber, later ones too. The room is low
/// while any of theirs is.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_set_room_threshold(
    publisher: Option<&mut netio_publisher>,
    low: usize,
    high: usize,
) -> netio_status {
    guard(|| {
        non_null!(publisher).0.set_room_threshold(threshold(low, high)?);
        Ok(())
    })
}

/// From now on, each of `tags` is refused with NETIO_NOT_CONNECTED while it has no lossless
/// subscriber, and the calls that wait do so. This replaces the earlier set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_require(
    publisher: Option<&mut netio_publisher>,
    tags: *const netio_tag_range,
    range_count: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many ranges.
        let tags = tag_set(unsafe { array(tags, range_count, "tags") }?)?;
        non_null!(publisher).0.require(tags);
        Ok(())
    })
}

/// Waits until every required tag has a lossless subscriber.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_wait_required(
    publisher: Option<&mut netio_publisher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(publisher).0.wait_required(duration(timeout_ns))?))
}

/// Enters the publisher in `directory` as one that offers `tags`, until it closes. The entry is
/// there when this returns. `url` is where subscribers reach it, or NULL for where it listens,
/// unless that is a wildcard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_announce(
    publisher: Option<&mut netio_publisher>,
    directory: Option<&netio_directory>,
    url: *const c_char,
    tags: *const netio_tag_range,
    range_count: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many ranges.
        let tags = tag_set(unsafe { array(tags, range_count, "tags") }?)?;
        let (publisher, directory) = (&non_null!(publisher).0, non_null!(directory).0.clone());
        let _blocked = SignalsBlocked::new();
        if url.is_null() {
            return Ok(publisher.announce(directory, tags)?);
        }
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        Ok(publisher.announce_as(url, directory, tags)?)
    })
}

/// Sends every subscriber the marker that begins `run`, with up to 400 bytes of your own. One that
/// joins before the run ends gets it too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_try_begin_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(publisher).0.try_begin_run(run, data)?)
    })
}

/// As netio_publisher_try_begin_run, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_begin_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(publisher).0.begin_run(run, data, duration(timeout_ns))?)
    })
}

/// As netio_publisher_try_end_run, but the run was aborted. Subscribers get the first 400 bytes of
/// `cause`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_try_abort_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
    cause: *const c_char,
) -> netio_status {
    guard(|| {
        // SAFETY: it is a C string or null.
        let cause = unsafe { any_text(cause, "cause") }?;
        Ok(non_null!(publisher).0.try_abort_run(run, &cause)?)
    })
}

/// As netio_publisher_try_abort_run, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_publisher_abort_run(
    publisher: Option<&mut netio_publisher>,
    run: u64,
    cause: *const c_char,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: it is a C string or null.
        let cause = unsafe { any_text(cause, "cause") }?;
        Ok(non_null!(publisher).0.abort_run(run, &cause, duration(timeout_ns))?)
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

/// Frees a handle. After the last, links that are still open drain for up to close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_free(publisher: Option<Box<netio_publisher>>) -> netio_status {
    free(publisher)
}
