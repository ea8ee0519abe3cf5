//! Offering items to whichever worker is free.

use std::ffi::{c_char, c_void};

use netio::work::{Dispatcher, DispatcherEvent, DispatcherOptions};

use crate::base::args::{bytes, duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, output, write_sized};
use crate::base::status::netio_status;
use crate::base::threads::assert_movable;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{EventTarget, deliver_if_any, netio_handler};
use crate::events::storage::{Describe, EventStorage};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::ledger::{AnyLedger, netio_ledger, netio_work_counts};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::reactor::netio_reactor;

/// Listens for workers, and keeps each item until one of them has done it. Items are numbered from
/// 0. One thread at a time may use it.
pub struct netio_dispatcher(Dispatcher);

const _: () = assert_movable::<netio_dispatcher>();

impl Describe for DispatcherEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            DispatcherEvent::Joined(worker) => storage.set_peer(NETIO_EVENT_CONNECTED, worker),
            DispatcherEvent::Left { worker, error, .. } => storage.set_left(worker, error),
            DispatcherEvent::Writable => storage.event.kind = NETIO_EVENT_WRITABLE,
            DispatcherEvent::Returned { key, done, .. } => storage.set_returned(0, key, done),
            DispatcherEvent::Failed(item) => {
                storage.event.kind = NETIO_EVENT_FAILED;
                (storage.event.id, storage.event.cause) = (item.id, item.cause.into());
                storage.set_message(item.data, item.tag, item.status);
            }
            DispatcherEvent::EndOfRun(run) => {
                (storage.event.kind, storage.event.run) = (NETIO_EVENT_END_OF_RUN, run);
            }
            DispatcherEvent::Closed(_) => storage.event.kind = NETIO_EVENT_ENDED,
            _ => {}
        }
    }
}

/// Listens for workers at `url`. `handler` may be NULL. A worker's events are
/// CONNECTED, and then CLOSED or LOST.
/// Besides link settings, the options are:
///   memory    offers get NETIO_FULL while the items that are kept take this much
///   attempts  how often an item is tried before NETIO_EVENT_FAILED
///   deadline  how long a worker may hold an item before it goes to another
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_dispatcher>,
) -> netio_status {
    // SAFETY: its inbox is null or live.
    let target = handler.map(|handler| unsafe { EventTarget::new(Some(handler)) });
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        let chosen = read_options(options, |unread| {
            let mut chosen = DispatcherOptions::default();
            chosen.settings = unread.settings()?;
            chosen.memory = unread.size("memory")?.unwrap_or(chosen.memory);
            chosen.attempts = unread.plain("attempts")?.unwrap_or(chosen.attempts);
            chosen.deadline = unread.time("deadline")?;
            Ok(chosen)
        })?;
        let on_event = deliver_if_any(target)?;
        Ok(netio_dispatcher(non_null!(reactor).handle.dispatcher(url, &chosen, on_event)?))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_address(
    dispatcher: Option<&mut netio_dispatcher>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(dispatcher).0.address()))
}

/// Makes a handle that reads its counts on any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_ledger(
    dispatcher: Option<&mut netio_dispatcher>,
    out: Option<&mut *mut netio_ledger>,
) -> netio_status {
    create(out, || {
        let dispatcher = &non_null!(dispatcher).0;
        Ok(netio_ledger {
            address: dispatcher.address().clone(),
            counts: AnyLedger::Dispatcher(dispatcher.ledger()),
        })
    })
}

/// Reads the counts, with every item that has been accepted. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_get_counts(
    dispatcher: Option<&mut netio_dispatcher>,
    out: *mut netio_work_counts,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(dispatcher).0.counts().into()) })
}

/// Copies an item in and gives its id, or says at once why not. One NETIO_EVENT_WRITABLE follows
/// NETIO_FULL. With no worker, items wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_try_offer(
    dispatcher: Option<&mut netio_dispatcher>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(dispatcher).0.try_offer((tag, status), data)?)
    })
}

/// As netio_dispatcher_try_offer, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_offer(
    dispatcher: Option<&mut netio_dispatcher>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(dispatcher).0.offer((tag, status), data, duration(timeout_ns))?)
    })
}

/// Offers one item made of `header`, which is copied and has up to 1 KiB, and then `spans`. They are
/// lent until `key` comes back in NETIO_EVENT_RETURNED, whose `delivered` says if the item was done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_try_offer_spans(
    dispatcher: Option<&mut netio_dispatcher>,
    tag: u64,
    status: u8,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    key: u64,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(dispatcher).0.try_offer_spans((tag, status), header, &spans, key)?)
    })
}

/// As netio_dispatcher_try_offer_spans, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_offer_spans(
    dispatcher: Option<&mut netio_dispatcher>,
    tag: u64,
    status: u8,
    header: *const c_void,
    header_size: usize,
    spans: *const netio_span,
    span_count: usize,
    key: u64,
    timeout_ns: u64,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: C passes that many bytes and spans.
        let (header, spans) = unsafe { message_parts(header, header_size, spans, span_count) }?;
        Ok(non_null!(dispatcher).0.offer_spans(
            (tag, status),
            header,
            &spans,
            key,
            duration(timeout_ns),
        )?)
    })
}

/// Gives out what has been accepted, without waiting for more. Returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_flush(
    dispatcher: Option<&mut netio_dispatcher>,
) -> netio_status {
    guard(|| {
        non_null!(dispatcher).0.flush();
        Ok(())
    })
}

/// Begins `run`, and returns at once. Every worker gets the marker, with up to 400 bytes of your
/// own, after all earlier items are settled. So does a worker that joins during the run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_begin_run(
    dispatcher: Option<&mut netio_dispatcher>,
    run: u64,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(dispatcher).0.begin_run(run, data)?)
    })
}

/// Ends the run, and returns at once. When all its items are settled, every worker and the handler
/// get NETIO_EVENT_END_OF_RUN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_dispatcher_end_run(
    dispatcher: Option<&mut netio_dispatcher>,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(dispatcher).0.end_run(data)?)
    })
}

/// Waits until there are at least `count` workers.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_wait_workers(
    dispatcher: Option<&mut netio_dispatcher>,
    count: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(dispatcher).0.wait_workers(count, duration(timeout_ns))?))
}

/// Flushes, and waits until every item is done or has failed.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_wait_settled(
    dispatcher: Option<&mut netio_dispatcher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(dispatcher).0.wait_settled(duration(timeout_ns)).map(drop)?))
}

/// Takes no more items, and returns at once. The links close when every item is settled, or after
/// the timeout. NETIO_EVENT_ENDED follows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_start_close(
    dispatcher: Option<&mut netio_dispatcher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(dispatcher).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_dispatcher_start_close, and waits for the end. Fails if any item is left unsettled.
/// Failed items are settled, so look for them in the counts.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_close(
    dispatcher: Option<&mut netio_dispatcher>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(dispatcher).0.close(duration(timeout_ns))?;
        Ok(())
    })
}

/// Frees the handle, which starts a close with close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_dispatcher_free(dispatcher: Option<Box<netio_dispatcher>>) -> netio_status {
    free(dispatcher)
}
