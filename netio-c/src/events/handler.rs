//! Passes an endpoint's events to a C callback or to an inbox.

use std::ffi::c_void;

use netio::{Event, Handler};

use crate::base::args::non_null;
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::NETIO_INVALID_INPUT;
use crate::base::user_data::{UserData, netio_release_fn};
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::NETIO_EVENT_BATCH_END;
use crate::events::inbox::netio_inbox;
use crate::events::queued::InboxFeed;
use crate::events::reference::EventRef;
use crate::events::storage::{Describe, EventStorage};

/// Takes an event, which is borrowed until this returns.
pub type netio_event_fn = Option<extern "C" fn(user: *mut c_void, event: *const netio_event)>;

/// Where an endpoint's events go: set either `on_event` or `inbox`. The library takes a copy.
#[repr(C)]
pub struct netio_handler {
    /// Runs on the reactor's thread, perhaps before the call that opens the endpoint returns. It
    /// may go on after the endpoint is freed, until its links have ended and `release` runs.
    on_event: netio_event_fn,
    user: *mut c_void,
    release: netio_release_fn,
    inbox: *const netio_inbox,
}

/// A C function that takes events.
pub(crate) struct Callback {
    on_event: extern "C" fn(*mut c_void, *const netio_event),
    user: UserData,
    /// The last event's storage, unless the program kept that event.
    spare: Option<EventRef>,
}

impl Callback {
    /// For events that cannot go to an inbox. Call this before anything that can fail, so that
    /// `release` runs in every case.
    pub fn new(handler: &netio_handler) -> Result<Callback> {
        let user = UserData::new(handler.user, handler.release);
        match (handler.on_event, handler.inbox.is_null()) {
            (Some(on_event), true) => Ok(Callback { on_event, user, spare: None }),
            (None, true) => Err(Failure::null("on_event")),
            (Some(_), false) => {
                Err(Failure::fixed(NETIO_INVALID_INPUT, c"set on_event or inbox, but not both"))
            }
            (None, false) => {
                let message = c"these events cannot go to an inbox; set on_event";
                Err(Failure::fixed(NETIO_INVALID_INPUT, message))
            }
        }
    }

    pub fn deliver(&mut self, event: impl Describe) {
        let event = EventRef::new(self.spare.take(), event);
        self.user.call(|user| (self.on_event)(user, event.as_ptr()));
        self.spare = event.into_spare();
    }
}

/// The handler of a pattern whose `netio_handler` may be NULL.
pub(crate) fn deliver_if_any<E: Describe>(
    target: Option<Result<EventTarget>>,
) -> Result<impl FnMut(E) + Send + 'static> {
    let mut target = target.transpose()?;
    Ok(move |event| match &mut target {
        Some(EventTarget::Callback(callback)) => callback.deliver(event),
        Some(EventTarget::Inbox(feed)) => feed.deliver(event),
        None => {}
    })
}

struct BatchEnd;

impl Describe for BatchEnd {
    fn describe(self, storage: &mut EventStorage) {
        storage.event.kind = NETIO_EVENT_BATCH_END;
    }
}

impl Handler for Callback {
    fn handle(&mut self, event: Event) {
        self.deliver(event);
    }

    fn after_batch(&mut self) {
        self.deliver(BatchEnd);
    }
}

/// Where a `netio_handler` sends events.
pub(crate) enum EventTarget {
    Callback(Callback),
    Inbox(InboxFeed),
}

impl EventTarget {
    /// Call this before anything that can fail, so that `release` runs in every case.
    ///
    /// # Safety
    /// The handler's inbox is null or live.
    pub unsafe fn new(handler: Option<&netio_handler>) -> Result<EventTarget> {
        let handler = non_null!(handler);
        // SAFETY: the caller's promise.
        match (handler.on_event, unsafe { handler.inbox.as_ref() }) {
            (None, Some(inbox)) => {
                drop(UserData::new(handler.user, handler.release));
                Ok(EventTarget::Inbox(inbox.feed()))
            }
            _ => Callback::new(handler).map(EventTarget::Callback),
        }
    }
}
