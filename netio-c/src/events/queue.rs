//! What the `try_recv` and `recv` calls of every kind of queue share.

use std::ptr;

use crate::base::call::output;
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_EMPTY};
use crate::events::event::netio_event;
use crate::events::reference::EventRef;
use crate::events::storage::Describe;

/// Runs the body of a call that takes an event from a queue, and gives the event to C. `None` from
/// the body becomes `NETIO_EMPTY`.
pub(crate) fn output_event<T: Describe>(
    out: Option<&mut *mut netio_event>,
    body: impl FnOnce() -> Result<Option<T>>,
) -> netio_status {
    output_described(out, || Ok(body()?.map(|event| EventRef::new(None, event))))
}

/// As `output_event`, for an event that has its storage.
pub(crate) fn output_described(
    out: Option<&mut *mut netio_event>,
    body: impl FnOnce() -> Result<Option<EventRef>>,
) -> netio_status {
    output(out, ptr::null_mut(), || {
        let event = body()?.ok_or(Failure::fixed(NETIO_EMPTY, c"no event is waiting"))?;
        Ok(event.into_raw())
    })
}
