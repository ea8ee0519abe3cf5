//! The reactor, on a thread of its own or on the caller's.

use std::cell::Cell;
use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use netio::{Config, Handle, Reactor, ReactorThread};

use crate::base::args::{duration, non_null};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, *};
use crate::base::threads::{SignalsBlocked, assert_movable, assert_shared};
use crate::base::user_data::require_outside_callback;
use crate::runtime::config::netio_config;

/// Owns the links, moves their data and runs the callbacks.
pub struct netio_reactor {
    pub(crate) handle: Handle,
    runner: Runner,
}

const _: () = assert_shared::<Handle>();
const _: () = assert_movable::<ReactorThread>();

/// Who runs the reactor. The `Option` in either variant is `None` after the shutdown.
enum Runner {
    Thread(Mutex<Option<ReactorThread>>),
    /// Only `owner` touches the cell.
    Caller {
        owner: u64,
        reactor: Cell<Option<Box<Reactor>>>,
    },
}

/// A number that no other thread has had. A `pthread_t` passes to a later thread, and Rust's
/// `ThreadId` comes with an allocation that a C program's main thread never frees.
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}

impl netio_reactor {
    fn require_own_process(&self) -> Result {
        if self.handle.is_inherited() {
            return Err(Failure::fixed(
                NETIO_CLOSED,
                c"the reactor belongs to the process that forked this one",
            ));
        }
        Ok(())
    }

    fn own_cell(&self) -> Result<&Cell<Option<Box<Reactor>>>> {
        let message = match &self.runner {
            Runner::Caller { owner, reactor } if *owner == this_thread() => return Ok(reactor),
            Runner::Caller { .. } => c"only the thread that made this reactor can run or end it",
            Runner::Thread(_) => c"this reactor runs on a thread of its own",
        };
        Err(Failure::fixed(NETIO_WRONG_THREAD, message))
    }

    /// Runs `work` with the reactor taken out of its cell, so that a panic drops the reactor and
    /// its peers see their links end.
    fn run<T>(&self, work: impl FnOnce(&mut Reactor) -> T) -> Result<T> {
        require_outside_callback()?;
        self.require_own_process()?;
        let cell = self.own_cell()?;
        let gone = || Failure::fixed(NETIO_CLOSED, c"the reactor has shut down");
        let mut reactor = cell.take().ok_or_else(gone)?;
        let result = work(&mut reactor);
        cell.set(Some(reactor));
        Ok(result)
    }

    /// The outer error means that the shutdown was refused. The inner one means that a link did
    /// not end cleanly.
    fn shut_down(&self, timeout: Duration) -> Result<netio::Result<()>> {
        require_outside_callback()?;
        self.require_own_process()?;
        let outcome = match &self.runner {
            Runner::Thread(thread) => {
                // Held to the end, so that a second caller also waits for the last callback.
                let mut thread = thread.lock().unwrap_or_else(PoisonError::into_inner);
                thread.take().map(|thread| thread.shutdown(timeout))
            }
            Runner::Caller { .. } => self.own_cell()?.take().map(|own| own.shutdown(timeout)),
        };
        Ok(outcome.unwrap_or(Ok(())))
    }
}

fn settings(config: Option<&netio_config>) -> Config {
    config.map(|settings| settings.config.clone()).unwrap_or_default()
}

/// Starts a reactor on a thread of its own, which blocks the program's signals. `config` may be
/// NULL for the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_start(
    config: Option<&netio_config>,
    out: Option<&mut *mut netio_reactor>,
) -> netio_status {
    create(out, || {
        let _blocked = SignalsBlocked::new();
        let thread = netio::start(settings(config))?;
        Ok(netio_reactor { handle: thread.handle(), runner: Runner::Thread(Some(thread).into()) })
    })
}

/// Makes a reactor that belongs to the calling thread. Nothing moves, heartbeats included, unless
/// that thread polls, runs or drives it. Free it before that thread ends, as no other can.
/// `config` may be NULL for the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_new(
    config: Option<&netio_config>,
    out: Option<&mut *mut netio_reactor>,
) -> netio_status {
    create(out, || {
        let reactor = Box::new(netio::reactor(settings(config))?);
        let handle = reactor.handle();
        let runner = Runner::Caller { owner: this_thread(), reactor: Some(reactor).into() };
        Ok(netio_reactor { handle, runner })
    })
}

/// Does what is ready, waiting up to the timeout for something to be. `worked`, which may be NULL,
/// says whether anything was. Only for the thread that called netio_reactor_new.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_poll(
    reactor: Option<&netio_reactor>,
    timeout_ns: u64,
    worked: Option<&mut bool>,
) -> netio_status {
    output(worked.or(Some(&mut false)), false, || {
        non_null!(reactor).run(|own| own.poll(duration(timeout_ns)))
    })
}

/// Polls until netio_reactor_stop. Only for the thread that called netio_reactor_new.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_run(reactor: Option<&netio_reactor>) -> netio_status {
    guard(|| non_null!(reactor).run(Reactor::run))
}

/// The descriptor for another event loop to watch. It stays the reactor's, and closes at the
/// shutdown. Only for the thread that called netio_reactor_new.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_fd(
    reactor: Option<&netio_reactor>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || non_null!(reactor).run(|own| own.as_raw_fd()))
}

/// Call this whenever the descriptor is readable. It never blocks, and either kind of triggering
/// works. Only for the thread that called netio_reactor_new.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_drive(reactor: Option<&netio_reactor>) -> netio_status {
    guard(|| non_null!(reactor).run(Reactor::drive))
}

/// Makes netio_reactor_run return. A reactor on its own thread then shuts down.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_stop(reactor: Option<&netio_reactor>) -> netio_status {
    guard(|| {
        non_null!(reactor).handle.stop();
        Ok(())
    })
}

/// Closes every link, and waits until they have drained or the timeout has passed. No callback
/// runs afterwards. NETIO_PEER_LOST means that some link did not end cleanly. Not for callbacks,
/// and after netio_reactor_new only for that thread.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_shutdown(
    reactor: Option<&netio_reactor>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(reactor).shut_down(duration(timeout_ns))??))
}

/// Shuts the reactor down within close_timeout, if that has not been done, and frees it. Where
/// netio_reactor_shutdown may not be called, this fails and the reactor lives on. In a forked child
/// it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_reactor_free(reactor: *mut netio_reactor) -> netio_status {
    // SAFETY: it is null or from `create`. It is only shared so far, as the last callbacks use it.
    let Some(shared) = (unsafe { reactor.as_ref() }) else { return NETIO_NULL_POINTER };
    if shared.handle.is_inherited() {
        return NETIO_OK;
    }
    match guard(|| shared.shut_down(shared.handle.config().close_timeout).map(drop)) {
        // SAFETY: C gives it up, and no callback is left.
        NETIO_OK => free(Some(unsafe { Box::from_raw(reactor) })),
        refusal => refusal,
    }
}

#[cfg(test)]
mod tests {
    use std::{ptr, thread};

    use super::*;

    #[test]
    fn a_later_thread_is_not_taken_for_an_owner_that_has_ended() {
        let make = || {
            let mut made = ptr::null_mut();
            assert!(netio_reactor_new(None, Some(&mut made)) == NETIO_OK);
            made.expose_provenance()
        };
        let address = thread::spawn(make).join().unwrap();
        // The C library gives these the first one's stack, and so its `pthread_t`.
        for _ in 0..8 {
            let drive = move || {
                // SAFETY: the reactor is never freed.
                netio_reactor_drive(unsafe {
                    ptr::with_exposed_provenance::<netio_reactor>(address).as_ref()
                })
            };
            assert!(thread::spawn(drive).join().unwrap() == NETIO_WRONG_THREAD);
        }
    }
}
