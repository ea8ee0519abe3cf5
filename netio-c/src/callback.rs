//! Calls from the library into C.

use std::cell::Cell;
use std::ffi::c_void;

use netio::{Event, Feed, Handler};

use crate::boundary::{Failure, Result};
use crate::event::netio_event;
use crate::parcel::{BatchEnd, Describe, Parcel};
use crate::receive::netio_inbox;
use crate::status::netio_status::*;

/// Says that the library has finished with `user`. It runs exactly once, on any thread. If the
/// call that took it fails it runs too, perhaps after that has returned. It may always be NULL.
pub type netio_release_fn = Option<extern "C" fn(user: *mut c_void)>;

/// Takes an event, which is borrowed until this returns.
pub type netio_event_fn = Option<extern "C" fn(user: *mut c_void, event: *const netio_event)>;

/// Where an endpoint's events go: set either `on_event` or `inbox`. The library takes a copy.
#[repr(C)]
pub struct netio_handler {
    /// Runs on the reactor's thread, perhaps before the call that opens the endpoint returns. It
    /// goes on after the endpoint is freed, until its links have ended and `release` runs.
    on_event: netio_event_fn,
    user: *mut c_void,
    release: netio_release_fn,
    inbox: *const netio_inbox,
}

thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

pub(crate) fn outside_callbacks() -> Result {
    if IN_CALLBACK.get() {
        return Err(Failure::fixed(
            NETIO_WOULD_DEADLOCK,
            c"a callback cannot run or end a reactor",
        ));
    }
    Ok(())
}

/// A callback's context, which is released when this is dropped.
pub(crate) struct User(*mut c_void, netio_release_fn);

// SAFETY: we only pass the pointer back, on the threads that the header names.
unsafe impl Send for User {}
// SAFETY: as above.
unsafe impl Sync for User {}

impl User {
    pub fn new(user: *mut c_void, release: netio_release_fn) -> User {
        User(user, release)
    }

    pub fn pointer(&self) -> *mut c_void {
        self.0
    }

    #[inline]
    pub fn call(&self, callback: impl FnOnce(*mut c_void)) {
        let before = IN_CALLBACK.replace(true);
        callback(self.0);
        IN_CALLBACK.set(before);
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if let Some(release) = self.1 {
            self.call(|user| release(user));
        }
    }
}

/// A C function that takes events.
pub(crate) struct Callback {
    on_event: extern "C" fn(*mut c_void, *const netio_event),
    user: User,
    /// The last event's memory, unless the program kept it.
    spare: Option<Parcel>,
}

impl Callback {
    pub fn deliver(&mut self, event: impl Describe) {
        let parcel = Parcel::pack(self.spare.take(), event);
        self.user.call(|user| (self.on_event)(user, parcel.as_ptr()));
        self.spare = parcel.unpack();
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

/// What a `netio_handler` asks for.
pub(crate) enum Target {
    Callback(Callback),
    Inbox(Feed),
}

impl Target {
    /// Call this before anything that can fail, so that `release` runs in every case.
    ///
    /// # Safety
    /// The handler's inbox is null or live.
    pub unsafe fn adopt(handler: Option<&netio_handler>) -> Result<Target> {
        let handler = need!(handler);
        let user = User::new(handler.user, handler.release);
        // SAFETY: the caller's promise.
        match (handler.on_event, unsafe { handler.inbox.as_ref() }) {
            (Some(on_event), None) => {
                Ok(Target::Callback(Callback { on_event, user, spare: None }))
            }
            (None, Some(inbox)) => Ok(Target::Inbox(inbox.feed())),
            (None, None) => Err(Failure::null("on_event")),
            _ => Err(Failure::fixed(NETIO_INVALID_INPUT, c"set on_event or inbox, but not both")),
        }
    }
}
