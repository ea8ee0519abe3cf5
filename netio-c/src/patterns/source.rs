//! Holding one readout's fragments for builders.

use std::ffi::{c_char, c_void};

use netio::Error;
use netio::events::{AddError, Source, SourceEvent, SourceOptions};

use crate::base::args::{bytes, duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, write_sized};
use crate::base::failure::Failure;
use crate::base::status::netio_status;
use crate::base::threads::assert_movable;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{EventTarget, deliver_if_any, netio_handler};
use crate::events::storage::{Describe, EventStorage};
use crate::memory::span::{message_parts, netio_span};
use crate::runtime::ledger::{AnyLedger, netio_ledger, netio_source_counts};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::reactor::netio_reactor;

/// Keeps fragments until their events are settled. Event numbers rise, and to skip one is to say
/// that this source has nothing for it. One thread at a time may use it.
pub struct netio_source(Source);

const _: () = assert_movable::<netio_source>();

impl Describe for SourceEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            SourceEvent::Writable => storage.event.kind = NETIO_EVENT_WRITABLE,
            SourceEvent::Returned { key, released, .. } => storage.set_returned(0, key, released),
            SourceEvent::Closed { error, .. } => {
                storage.event.kind = NETIO_EVENT_ENDED;
                error.inspect(|error| storage.set_error(error));
            }
            _ => {}
        }
    }
}

fn refusal(error: AddError) -> Failure {
    match error {
        AddError::Refused(refusal) => refusal.into(),
        other => Error::from(other).into(),
    }
}

/// Joins the run at `coordinator_url` as the source `number`, and listens for its builders at
/// `url`, which may have port 0 but may not be a wildcard. `handler` may be NULL. It
/// has link settings and the option memory: fragments get NETIO_FULL while those that are kept take
/// this much.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    coordinator_url: *const c_char,
    number: u32,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_source>,
) -> netio_status {
    // SAFETY: its inbox is null or live.
    let target = handler.map(|handler| unsafe { EventTarget::new(Some(handler)) });
    create(out, || {
        // SAFETY: they are C strings or null.
        let (url, coordinator) =
            unsafe { (string(url, "url")?, string(coordinator_url, "coordinator_url")?) };
        let chosen = read_options(options, |unread| {
            let mut chosen = SourceOptions::new(number);
            chosen.settings = unread.settings()?;
            chosen.memory = unread.size("memory")?.unwrap_or(chosen.memory);
            Ok(chosen)
        })?;
        let on_event = deliver_if_any(target)?;
        Ok(netio_source(non_null!(reactor).handle.event_source(
            url,
            coordinator,
            &chosen,
            on_event,
        )?))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_address(
    source: Option<&mut netio_source>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(source).0.address()))
}

/// Makes a handle that reads its counts on any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_ledger(
    source: Option<&mut netio_source>,
    out: Option<&mut *mut netio_ledger>,
) -> netio_status {
    create(out, || {
        let source = &non_null!(source).0;
        Ok(netio_ledger {
            address: source.address().clone(),
            counts: AnyLedger::Source(source.ledger()),
        })
    })
}

/// Reads the counts, with every fragment that has been accepted. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_get_counts(
    source: Option<&mut netio_source>,
    out: *mut netio_source_counts,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(source).0.counts().into()) })
}

/// Copies in the fragment of the event `number`, or says at once why not. One NETIO_EVENT_WRITABLE
/// follows NETIO_FULL. A number that does not rise gives NETIO_INVALID_INPUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_try_add(
    source: Option<&mut netio_source>,
    number: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        non_null!(source).0.try_add((number, status), data).map_err(refusal)
    })
}

/// As netio_source_try_add, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_add(
    source: Option<&mut netio_source>,
    number: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(source).0.add((number, status), data, duration(timeout_ns))?)
    })
}

/// Adds one fragment made of `header`, which is copied and has up to 1 KiB, and then `spans`. They
/// are lent until `key` comes back in NETIO_EVENT_RETURNED, whose `delivered` says if its event was
/// settled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_try_add_spans(
    source: Option<&mut netio_source>,
    number: u64,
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
        non_null!(source).0.try_add_spans((number, status), header, &spans, key).map_err(refusal)
    })
}

/// As netio_source_try_add_spans, but waits up to the timeout for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_source_add_spans(
    source: Option<&mut netio_source>,
    number: u64,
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
        Ok(non_null!(source).0.add_spans(
            (number, status),
            header,
            &spans,
            key,
            duration(timeout_ns),
        )?)
    })
}

/// Says that this source has nothing more for the events below `number`, so that they need not wait
/// for its next fragment.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_skip_to(
    source: Option<&mut netio_source>,
    number: u64,
) -> netio_status {
    guard(|| {
        non_null!(source).0.skip_to(number);
        Ok(())
    })
}

/// Announces what has been accepted, without waiting for more. Returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_flush(source: Option<&mut netio_source>) -> netio_status {
    guard(|| {
        non_null!(source).0.flush();
        Ok(())
    })
}

/// Says that this source has nothing for any later event, and returns at once. It serves builders
/// until its fragments are released, or for the timeout. NETIO_EVENT_ENDED follows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_start_close(
    source: Option<&mut netio_source>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(source).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_source_start_close, and waits for the end. NETIO_OK means that every fragment
/// was released.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_close(
    source: Option<&mut netio_source>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(source).0.close(duration(timeout_ns))?;
        Ok(())
    })
}

/// Frees a source. Without a close, it serves what it has for up to close_timeout, and is missing
/// from later events.
#[unsafe(no_mangle)]
pub extern "C" fn netio_source_free(source: Option<Box<netio_source>>) -> netio_status {
    free(source)
}
