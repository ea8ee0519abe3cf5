//! Taking whole events.

use std::ffi::{c_char, c_int};
use std::os::fd::AsRawFd;

use netio::events::{Builder, BuilderEvent, BuilderOptions};

use crate::base::args::{duration, non_null, string};
use crate::base::call::{create, free, guard, output, output_borrowed};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// Builds the events that one coordinator gives it. Each keeps its whole range, so settle it before
/// you wait for more. The last event is CLOSED or LOST.
pub struct netio_builder(Builder, netio_peer);

const _: () = assert_shared::<netio_builder>();

/// An event, with the builder's link to its coordinator.
impl Describe for (BuilderEvent, &netio::Peer) {
    fn describe(self, storage: &mut EventStorage) {
        match self.0 {
            BuilderEvent::Event(built) => storage.set_built(built),
            BuilderEvent::EndOfRun => storage.event.kind = NETIO_EVENT_END_OF_RUN,
            BuilderEvent::Closed => storage.set_left(self.1.clone(), None),
            BuilderEvent::Lost(error) => storage.set_left(self.1.clone(), Some(error)),
            _ => {}
        }
    }
}

/// Joins the run of the coordinator at `url`, which need not be there yet.
/// Besides link settings, the options are:
///   depth        the most ranges that it holds
///   fetch_bytes  the most that it has asked for and not yet received
///   timeout      how long it waits for a source that does not answer
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_builder_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    options: Option<&netio_options>,
    out: Option<&mut *mut netio_builder>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        let chosen = read_options(options, |unread| {
            let mut chosen = BuilderOptions::default();
            chosen.settings = unread.settings()?;
            chosen.depth = unread.plain("depth")?.unwrap_or(chosen.depth);
            chosen.fetch_bytes = unread.size("fetch_bytes")?.unwrap_or(chosen.fetch_bytes);
            chosen.timeout = unread.time("timeout")?.unwrap_or(chosen.timeout);
            Ok(chosen)
        })?;
        let builder = non_null!(reactor).handle.event_builder(url, &chosen)?;
        let peer = netio_peer(builder.peer().clone());
        Ok(netio_builder(builder, peer))
    })
}

/// The link with its coordinator. It lasts as long as the builder.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_peer(
    builder: Option<&netio_builder>,
    out: Option<&mut *const netio_peer>,
) -> netio_status {
    output_borrowed(out, || Ok(&non_null!(builder).1))
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_try_recv(
    builder: Option<&netio_builder>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        let netio_builder(builder, peer) = non_null!(builder);
        Ok(builder.try_recv().map(|event| (event, &peer.0)))
    })
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_recv(
    builder: Option<&netio_builder>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        let netio_builder(builder, peer) = non_null!(builder);
        Ok(Some((builder.recv(duration(timeout_ns))?, &peer.0)))
    })
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_fd(
    builder: Option<&netio_builder>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(builder).0.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_is_finished(
    builder: Option<&netio_builder>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(builder).0.is_finished()))
}

/// Leaves, and returns at once. Events that have not been taken go to others, not as repeats. The
/// link closes when those that were taken are settled, or after the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_start_close(
    builder: Option<&netio_builder>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(builder).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_builder_start_close, and waits for the end. NETIO_OK means that the
/// coordinator has had an outcome for all that was taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_close(
    builder: Option<&netio_builder>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(builder).0.close(duration(timeout_ns))?;
        Ok(())
    })
}

/// Frees the handle, which starts a close with close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_builder_free(builder: Option<Box<netio_builder>>) -> netio_status {
    free(builder)
}
