//! What a publisher is waiting for, and for whom.

use std::ffi::c_void;

use netio::pubsub::Observer;

use crate::base::args::non_null;
use crate::base::call::{create, free, guard, write_sized};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::tags::{netio_mode, netio_range_fn, visit_ranges};
use crate::patterns::publisher::netio_publisher;
use crate::runtime::peer::netio_peer;
use crate::runtime::report::netio_report;

/// Reads a publisher's state on any thread, even while a publish is blocked. It does not keep the
/// publisher open.
pub struct netio_observer(Observer);

const _: () = assert_shared::<netio_observer>();

/// A publisher's state at one moment. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_publisher_status {
    /// The run that has begun and not ended, if `in_run`.
    run: u64,
    in_run: bool,
    /// The time so far for which some required tag had no lossless subscriber.
    waited_for_tags_ns: u64,
}

/// One subscriber of a publisher. It may grow.
#[repr(C)]
pub struct netio_subscriber_status {
    /// Its link, with its name and its counters.
    peer: *const netio_peer,
    mode: netio_mode,
    /// Whether it is holding up the publisher now, and for how long it has been.
    holding_up: bool,
    holding_up_ns: u64,
    /// The time for which it has held up the publisher in all.
    held_up_ns: u64,
}

/// Takes one subscriber, which is borrowed until this returns.
pub type netio_subscriber_fn =
    Option<extern "C" fn(user: *mut c_void, subscriber: *const netio_subscriber_status)>;

/// Makes an observer of the publisher.
#[unsafe(no_mangle)]
pub extern "C" fn netio_publisher_observer(
    publisher: Option<&mut netio_publisher>,
    out: Option<&mut *mut netio_observer>,
) -> netio_status {
    create(out, || Ok(netio_observer(non_null!(publisher).0.observer())))
}

/// Reads the publisher's state. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_observer_get_status(
    observer: Option<&netio_observer>,
    out: *mut netio_publisher_status,
    size: usize,
) -> netio_status {
    guard(|| {
        let status = non_null!(observer).0.status();
        let status = netio_publisher_status {
            run: status.run.unwrap_or(0),
            in_run: status.run.is_some(),
            waited_for_tags_ns: status.waited_for_tags.as_nanos() as u64,
        };
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, status) }
    })
}

/// Calls `visit`, now and on this thread, with each subscriber, oldest first.
#[unsafe(no_mangle)]
pub extern "C" fn netio_observer_each_subscriber(
    observer: Option<&netio_observer>,
    visit: netio_subscriber_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        let visit = non_null!(visit);
        for subscriber in non_null!(observer).0.status().subscribers {
            let peer = netio_peer(subscriber.peer);
            let status = netio_subscriber_status {
                peer: &peer,
                mode: subscriber.mode.into(),
                holding_up: subscriber.holding_up.is_some(),
                holding_up_ns: subscriber.holding_up.unwrap_or_default().as_nanos() as u64,
                held_up_ns: subscriber.held_up.as_nanos() as u64,
            };
            visit(user, &status);
        }
        Ok(())
    })
}

/// Calls `visit`, now and on this thread, with the required tags that have no lossless subscriber.
#[unsafe(no_mangle)]
pub extern "C" fn netio_observer_each_missing(
    observer: Option<&netio_observer>,
    visit: netio_range_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| visit_ranges(&non_null!(observer).0.status().missing_tags, visit, user))
}

/// Adds the observer's publisher: the tags that it waits for, and who holds it up.
#[unsafe(no_mangle)]
pub extern "C" fn netio_report_add_publisher(
    report: Option<&mut netio_report>,
    observer: Option<&netio_observer>,
) -> netio_status {
    guard(|| {
        let status = non_null!(observer).0.status();
        non_null!(report).add(|report| report.publisher(status))
    })
}

/// Frees an observer.
#[unsafe(no_mangle)]
pub extern "C" fn netio_observer_free(observer: Option<Box<netio_observer>>) -> netio_status {
    free(observer)
}
