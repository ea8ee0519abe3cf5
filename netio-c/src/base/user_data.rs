//! The `user` pointer that C passes with a callback, and its release.

use std::cell::Cell;
use std::ffi::c_void;

use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::NETIO_WOULD_DEADLOCK;

/// Says that the library has finished with `user`. It runs exactly once, on any thread. If the
/// call that took it fails it runs too, perhaps after that has returned. It may always be NULL.
pub type netio_release_fn = Option<extern "C" fn(user: *mut c_void)>;

/// Runs on the reactor's thread.
pub type netio_watch_fn = Option<extern "C" fn(user: *mut c_void)>;

thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

/// Fails if this thread is running one of the program's callbacks.
pub(crate) fn require_outside_callback() -> Result {
    if IN_CALLBACK.get() {
        return Err(Failure::fixed(
            NETIO_WOULD_DEADLOCK,
            c"a callback cannot run or end a reactor",
        ));
    }
    Ok(())
}

/// A callback's `user` pointer. Dropping this calls its `release` function.
pub(crate) struct UserData(*mut c_void, netio_release_fn);

// SAFETY: we only pass the pointer back, on the threads that the header names.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(user: *mut c_void, release: netio_release_fn) -> UserData {
        UserData(user, release)
    }

    pub fn pointer(&self) -> *mut c_void {
        self.0
    }

    /// Runs a C callback with the pointer, and marks this thread as inside a callback meanwhile.
    #[inline]
    pub fn call(&self, callback: impl FnOnce(*mut c_void)) {
        let before = IN_CALLBACK.replace(true);
        callback(self.0);
        IN_CALLBACK.set(before);
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.1 {
            self.call(|user| release(user));
        }
    }
}
