//! Timers and the program's own descriptors, on the reactor's thread.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;

use netio::{Handle, Watch};

use crate::boundary::{Failure, Result, create, free, time};
use crate::callback::{User, netio_release_fn};
use crate::reactor::netio_reactor;
use crate::status::netio_status::{self, NETIO_INVALID_INPUT};

/// Keeps a timer or a descriptor's callback going.
pub struct netio_watch(#[expect(dead_code, reason = "dropping it cancels")] Watch);

/// Runs on the reactor's thread.
pub type netio_watch_fn = Option<extern "C" fn(user: *mut c_void)>;

fn watch(
    reactor: Option<&netio_reactor>,
    callback: netio_watch_fn,
    user: User,
    out: Option<&mut *mut netio_watch>,
    start: impl FnOnce(&Handle, Box<dyn FnMut() + Send>) -> Result<Watch>,
) -> netio_status {
    create(out, || {
        let callback = need!(callback);
        let run = Box::new(move || user.call(|user| callback(user)));
        start(&need!(reactor).handle, run).map(netio_watch)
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
    let user = User::new(user, release);
    watch(reactor, callback, user, out, |handle, run| Ok(handle.after(time(delay_ns), run)))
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
    let user = User::new(user, release);
    watch(reactor, callback, user, out, |handle, run| Ok(handle.every(time(period_ns), run)))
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
    watch(reactor, callback, User::new(user, release), out, |handle, run| {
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
