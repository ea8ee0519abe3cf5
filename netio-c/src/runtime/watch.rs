//! Timers and the program's own descriptors, on the reactor's thread.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;

use netio::{Handle, Watch};

use crate::base::args::{duration, non_null};
use crate::base::call::{create, free};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_movable;
use crate::base::user_data::{UserData, netio_release_fn, netio_watch_fn};
use crate::runtime::reactor::netio_reactor;

/// Keeps a timer or a descriptor's callback going.
pub struct netio_watch(#[expect(dead_code, reason = "dropping it cancels")] Watch);

const _: () = assert_movable::<netio_watch>();

fn watch(
    reactor: Option<&netio_reactor>,
    callback: netio_watch_fn,
    user: UserData,
    out: Option<&mut *mut netio_watch>,
    start: impl FnOnce(&Handle, Box<dyn FnMut() + Send>) -> Result<Watch>,
) -> netio_status {
    create(out, || {
        let callback = non_null!(callback);
        let run = Box::new(move || user.call(|user| callback(user)));
        start(&non_null!(reactor).handle, run).map(netio_watch)
    })
}

/// Runs `callback` once, after the delay.
#[unsafe(no_mangle)]
pub extern "C" fn netio_watch_after(
    reactor: Option<&netio_reactor>,
    delay_ns: u64,
    callback: netio_watch_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_watch>,
) -> netio_status {
    let user = UserData::new(user, release);
    watch(reactor, callback, user, out, |handle, run| Ok(handle.after(duration(delay_ns), run)))
}

/// Runs `callback` once each period. Missed ticks are skipped.
#[unsafe(no_mangle)]
pub extern "C" fn netio_watch_every(
    reactor: Option<&netio_reactor>,
    period_ns: u64,
    callback: netio_watch_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_watch>,
) -> netio_status {
    let user = UserData::new(user, release);
    watch(reactor, callback, user, out, |handle, run| Ok(handle.every(duration(period_ns), run)))
}

/// Runs `callback` when `fd`, which stays yours, becomes readable. This is edge-triggered, so the
/// callback should read until it would block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_watch_fd(
    reactor: Option<&netio_reactor>,
    fd: c_int,
    callback: netio_watch_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_watch>,
) -> netio_status {
    watch(reactor, callback, UserData::new(user, release), out, |handle, run| {
        if fd < 0 {
            return Err(Failure::new(NETIO_INVALID_INPUT, format_args!("{fd} is no descriptor")));
        }
        // SAFETY: C keeps it open during the call, which makes a duplicate.
        Ok(handle.watch(unsafe { BorrowedFd::borrow_raw(fd) }, run)?)
    })
}

/// Cancels and frees a watch. On another thread than the reactor's, a call that has begun may
/// still be running, until `release`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_watch_free(watch: Option<Box<netio_watch>>) -> netio_status {
    free(watch)
}
