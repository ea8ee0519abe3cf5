//! The result of a remote read, a remote write or a revocation, which comes later as one event.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use netio::Region;
use netio::remote::{Outcome, Pending};

use crate::base::args::{duration, non_null};
use crate::base::call::{create, free, guard};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_movable;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::NETIO_EVENT_FINISHED;
use crate::events::event::netio_outcome::*;
use crate::events::handler::{Callback, netio_handler};
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::memory::region::netio_region;

/// A read, write or revocation that has been started. Its result is one NETIO_EVENT_FINISHED. One
/// thread at a time may use it.
pub struct netio_pending(Box<dyn AnyPending>);

const _: () = assert_movable::<netio_pending>();

impl netio_pending {
    pub(crate) fn new<T: Into<Finished> + Send + 'static>(pending: Pending<T>) -> netio_pending {
        netio_pending(Box::new(pending))
    }
}

/// A `Pending` with any of its result types.
trait AnyPending: Send {
    fn try_recv(&mut self) -> Option<Finished>;
    fn recv(&mut self, timeout: Duration) -> netio::Result<Finished>;
    fn deliver_to(self: Box<Self>, callback: Callback);
}

impl<T: Into<Finished> + Send + 'static> AnyPending for Pending<T> {
    fn try_recv(&mut self) -> Option<Finished> {
        self.try_take().map(T::into)
    }

    fn recv(&mut self, timeout: Duration) -> netio::Result<Finished> {
        self.wait(timeout).map(T::into)
    }

    fn deliver_to(self: Box<Self>, mut callback: Callback) {
        self.then(move |result| callback.deliver(result.into()));
    }
}

/// How an operation ended, and the region that it gives back.
pub(crate) struct Finished(Outcome, Option<Region>);

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Finished {
        Finished(outcome, None)
    }
}

impl From<(Outcome, Region)> for Finished {
    fn from((outcome, region): (Outcome, Region)) -> Finished {
        Finished(outcome, Some(region))
    }
}

impl From<Region> for Finished {
    fn from(region: Region) -> Finished {
        Finished(Outcome::Done, Some(region))
    }
}

/// An event's region. It has a lock because threads may share the event, and only one may take it.
type RegionSlot = Mutex<Option<Region>>;

impl Describe for Finished {
    fn describe(self, storage: &mut EventStorage) {
        let Finished(outcome, region) = self;
        storage.event.kind = NETIO_EVENT_FINISHED;
        storage.event.outcome = match outcome {
            Outcome::Done => NETIO_OUTCOME_DONE,
            Outcome::Refused(_) => NETIO_OUTCOME_REFUSED,
            Outcome::Unknown(_) => NETIO_OUTCOME_UNKNOWN,
        };
        if let Err(error) = outcome.into_result() {
            storage.set_error(&error);
        }
        if region.is_some() {
            storage.attach(RegionSlot::new(region));
        }
    }
}

/// Takes the result, or fails with NETIO_EMPTY if it has not come or has been taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_pending_try_recv(
    pending: Option<&mut netio_pending>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(pending).0.try_recv()))
}

/// Waits for the result. After NETIO_TIMED_OUT the operation goes on, and this may be called again.
/// The error of an operation that failed is in the event.
#[unsafe(no_mangle)]
pub extern "C" fn netio_pending_recv(
    pending: Option<&mut netio_pending>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(pending).0.recv(duration(timeout_ns))?)))
}

/// Passes the result to the `on_event` of `handler`, unless it has been taken. If the reactor has
/// shut down, that runs at once, on this thread. It takes `pending` over, even if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn netio_pending_then(
    pending: Option<Box<netio_pending>>,
    handler: Option<&netio_handler>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    guard(|| {
        let handler = callback.transpose()?;
        non_null!(pending).0.deliver_to(non_null!(handler));
        Ok(())
    })
}

/// Frees the handle, and any result that was not taken. The operation goes on.
#[unsafe(no_mangle)]
pub extern "C" fn netio_pending_free(pending: Option<Box<netio_pending>>) -> netio_status {
    free(pending)
}

/// Takes the region out of the NETIO_EVENT_FINISHED of a read or a revocation, once. Otherwise it
/// is freed with the event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_take_region(
    event: *const netio_event,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is null or live, and every event is the start of its storage.
        let event = unsafe { event.cast::<EventStorage>().as_ref() };
        let slot = non_null!(event).attachment::<RegionSlot>();
        let region = slot.and_then(|it| it.lock().unwrap_or_else(PoisonError::into_inner).take());
        let message = c"the event has no region, or it has been taken";
        region.map(netio_region::new).ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))
    })
}
