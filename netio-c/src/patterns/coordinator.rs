//! Giving ranges of events to builders.

use std::ffi::c_char;

use netio::events::{Coordinator, CoordinatorEvent, CoordinatorOptions};

use crate::base::args::{duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, write_sized};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{EventTarget, deliver_if_any, netio_handler};
use crate::events::storage::{Describe, EventStorage};
use crate::runtime::ledger::{AnyLedger, netio_event_counts, netio_ledger};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::reactor::netio_reactor;

/// Listens for the sources and the builders of one run. It closes once every source has finished or
/// is lost, and every event is settled.
pub struct netio_coordinator(Coordinator);

const _: () = assert_shared::<netio_coordinator>();

impl Describe for CoordinatorEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            CoordinatorEvent::SourceJoined(source, peer) => {
                storage.set_peer(NETIO_EVENT_SOURCE_JOINED, peer);
                storage.event.source = source;
            }
            CoordinatorEvent::SourceSilent(source) => {
                (storage.event.kind, storage.event.source) = (NETIO_EVENT_SOURCE_SILENT, source);
            }
            CoordinatorEvent::SourceLeft { source, error, .. } => {
                (storage.event.kind, storage.event.source) = (NETIO_EVENT_SOURCE_LEFT, source);
                error.inspect(|error| storage.set_error(error));
            }
            CoordinatorEvent::BuilderJoined(builder) => {
                storage.set_peer(NETIO_EVENT_CONNECTED, builder)
            }
            CoordinatorEvent::BuilderLeft { builder, error, .. } => {
                storage.set_left(builder, error)
            }
            CoordinatorEvent::Failed { event, cause, .. } => {
                storage.event.kind = NETIO_EVENT_FAILED;
                (storage.event.id, storage.event.cause) = (event, cause.into());
            }
            CoordinatorEvent::Closed(_) => storage.event.kind = NETIO_EVENT_ENDED,
            _ => {}
        }
    }
}

/// Listens at `url` for a run with so many `sources`, which are numbered from 0. `handler` may
/// be NULL. A builder's events are CONNECTED, and then CLOSED or LOST.
/// Besides link settings, the options are:
///   timeout                    how long the run waits for a silent source
///   range_events, range_bytes  the limits of one range
///   attempts                   how often an event is tried before NETIO_EVENT_FAILED
///   deadline                   how long a builder may hold a range before it goes to another
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_coordinator_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    sources: u32,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_coordinator>,
) -> netio_status {
    // SAFETY: its inbox is null or live.
    let target = handler.map(|handler| unsafe { EventTarget::new(Some(handler)) });
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        let chosen = read_options(options, |unread| {
            let mut chosen = CoordinatorOptions::new(sources);
            chosen.settings = unread.settings()?;
            chosen.timeout = unread.time("timeout")?.unwrap_or(chosen.timeout);
            chosen.range_events = unread.plain("range_events")?.unwrap_or(chosen.range_events);
            chosen.range_bytes = unread.size("range_bytes")?.unwrap_or(chosen.range_bytes);
            chosen.attempts = unread.plain("attempts")?.unwrap_or(chosen.attempts);
            chosen.deadline = unread.time("deadline")?;
            Ok(chosen)
        })?;
        let on_event = deliver_if_any(target)?;
        Ok(netio_coordinator(non_null!(reactor).handle.coordinator(url, &chosen, on_event)?))
    })
}

/// Where it really listens: with port 0, the port that it was given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_address(
    coordinator: Option<&netio_coordinator>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(coordinator).0.address()))
}

/// Makes a handle that reads its counts on any thread.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_ledger(
    coordinator: Option<&netio_coordinator>,
    out: Option<&mut *mut netio_ledger>,
) -> netio_status {
    create(out, || {
        let coordinator = &non_null!(coordinator).0;
        Ok(netio_ledger {
            address: coordinator.address().clone(),
            counts: AnyLedger::Coordinator(coordinator.ledger()),
        })
    })
}

/// Reads the counts. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_coordinator_get_counts(
    coordinator: Option<&netio_coordinator>,
    out: *mut netio_event_counts,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(coordinator).0.counts().into()) })
}

/// Waits until there are at least `count` builders.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_wait_builders(
    coordinator: Option<&netio_coordinator>,
    count: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(coordinator).0.wait_builders(count, duration(timeout_ns))?))
}

/// Gives the run the timeout to end, after which the links close anyway. Returns at once, and
/// NETIO_EVENT_ENDED follows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_start_close(
    coordinator: Option<&netio_coordinator>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(coordinator).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_coordinator_start_close, and waits for the end. Fails if the run was cut short.
/// Incomplete events are settled, so look for them in the counts.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_close(
    coordinator: Option<&netio_coordinator>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(coordinator).0.close(duration(timeout_ns))?;
        Ok(())
    })
}

/// Frees the handle, which starts a close with close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_coordinator_free(
    coordinator: Option<Box<netio_coordinator>>,
) -> netio_status {
    free(coordinator)
}
