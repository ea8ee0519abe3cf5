//! Taking items from a dispatcher, and settling them.

use std::ffi::{c_char, c_int};
use std::os::fd::AsRawFd;

use netio::work::{Worker, WorkerEvent, WorkerOptions};

use crate::base::args::{duration, non_null, string};
use crate::base::call::{create, free, guard, output, output_borrowed};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// Takes items from one dispatcher. Its last event is CLOSED or LOST.
pub struct netio_worker(Worker, netio_peer);

const _: () = assert_shared::<netio_worker>();

/// An event, with the worker's link.
impl Describe for (WorkerEvent, &netio::Peer) {
    fn describe(self, storage: &mut EventStorage) {
        match self.0 {
            WorkerEvent::BeginOfRun(marker) => {
                storage.set_marker(NETIO_EVENT_BEGIN_OF_RUN, marker.run, marker.info);
            }
            WorkerEvent::Items(items) => storage.set_items(items),
            WorkerEvent::Item(item) => storage.set_item(item),
            WorkerEvent::EndOfRun(marker) => {
                storage.set_marker(NETIO_EVENT_END_OF_RUN, marker.run, marker.info);
            }
            WorkerEvent::Closed => storage.set_left(self.1.clone(), None),
            WorkerEvent::Lost(error) => storage.set_left(self.1.clone(), Some(error)),
            _ => {}
        }
    }
}

/// Joins the dispatcher at `url`, which need not be there yet. `depth`, from 1 to 1,048,576, is the
/// most items that it holds. It has link settings and the option singly: with "true" each event has
/// one item, which suits threads that share a worker.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_worker_open(
    reactor: Option<&netio_reactor>,
    url: *const c_char,
    depth: usize,
    options: Option<&netio_options>,
    out: Option<&mut *mut netio_worker>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        let chosen = read_options(options, |unread| {
            let mut chosen = WorkerOptions::new(depth);
            chosen.settings = unread.settings()?;
            chosen.singly = unread.plain("singly")?.unwrap_or(chosen.singly);
            Ok(chosen)
        })?;
        let worker = non_null!(reactor).handle.worker(url, &chosen)?;
        let peer = netio_peer(worker.peer().clone());
        Ok(netio_worker(worker, peer))
    })
}

/// The link with its dispatcher. It lasts as long as the worker.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_peer(
    worker: Option<&netio_worker>,
    out: Option<&mut *const netio_peer>,
) -> netio_status {
    output_borrowed(out, || Ok(&non_null!(worker).1))
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_try_recv(
    worker: Option<&netio_worker>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        let netio_worker(worker, peer) = non_null!(worker);
        Ok(worker.try_recv().map(|event| (event, &peer.0)))
    })
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_recv(
    worker: Option<&netio_worker>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || {
        let netio_worker(worker, peer) = non_null!(worker);
        Ok(Some((worker.recv(duration(timeout_ns))?, &peer.0)))
    })
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_fd(
    worker: Option<&netio_worker>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(worker).0.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_is_finished(
    worker: Option<&netio_worker>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(worker).0.is_finished()))
}

/// Leaves, and returns at once. Items that have not been taken go to others, not as repeats. The
/// link closes when those that were taken are settled, or after the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_start_close(
    worker: Option<&netio_worker>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(worker).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_worker_start_close, and waits for the end. NETIO_OK means that the
/// dispatcher has had an outcome for all that was taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_close(
    worker: Option<&netio_worker>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(worker).0.close(duration(timeout_ns))?;
        Ok(())
    })
}

/// Frees the handle, which starts a close with close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_worker_free(worker: Option<Box<netio_worker>>) -> netio_status {
    free(worker)
}

/// Settles all that is left of a NETIO_EVENT_ITEMS or a NETIO_EVENT_BUILT, on any thread: as `done`,
/// or else as failed, which uses one attempt. The messages' data must not be read afterwards. The
/// event must still be freed, and freeing it unsettled is a failure too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_settle(event: *const netio_event, done: bool) -> netio_status {
    guard(|| {
        // SAFETY: it is null or live, and every event is the start of its storage.
        let event = unsafe { event.cast::<EventStorage>().as_ref() };
        let message = c"the event has nothing left to settle";
        non_null!(event)
            .unsettled()
            .settle(done)
            .then_some(())
            .ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))
    })
}

/// As netio_event_settle, for the one item that is `messages[index]`. Any order will do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_settle_item(
    event: *const netio_event,
    index: usize,
    done: bool,
) -> netio_status {
    guard(|| {
        // SAFETY: it is null or live, and every event is the start of its storage.
        let event = unsafe { event.cast::<EventStorage>().as_ref() };
        let message = c"the event has no such item, or it has been settled";
        let item = non_null!(event)
            .unsettled()
            .take_item(index)
            .ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))?;
        if done {
            item.done();
        }
        Ok(())
    })
}
