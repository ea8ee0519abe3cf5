//! Keeps rxm from handling the end of a connection in the middle of a send, a read or a write.
//!
//! While a connection's credit message waits to leave, each of those calls first makes progress. If
//! that finds the connection shut down, rxm frees it, and the call then goes on to use it (1.17 to
//! 2.6, `rxm_get_conn`). So its event queue reads as empty during such a call, and the event waits
//! for the next read of the completion queue.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use libfabric_sys::{FI_CONNREQ, fi_ops_eq, fid, fid_eq};

use super::overlay::{Overlay, pass_on};

/// `FI_CLASS_EQ`.
const EVENT_QUEUE: usize = 13;

/// Its state is told when the queue closes.
type GuardedEvents = Overlay<fi_ops_eq, Box<dyn FnOnce()>>;

thread_local! {
    static IS_POSTING: Cell<bool> = const { Cell::new(false) };
    static HAS_READ_REQUEST: Cell<bool> = const { Cell::new(false) };
}

/// True while rxm handles a peer's request to connect. It reads on until it finds no event.
pub(super) fn is_handling_request() -> bool {
    HAS_READ_REQUEST.get()
}

/// Runs `post`, which is one call into libfabric that names a peer.
#[inline(always)]
pub(super) fn posting(post: impl FnOnce() -> isize) -> isize {
    IS_POSTING.set(true);
    let status = post();
    IS_POSTING.set(false);
    status
}

/// # Safety
/// `object` is open.
pub(super) unsafe fn is_event_queue(object: *mut fid) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (*object).fclass == EVENT_QUEUE }
}

/// # Safety
/// `queue` is an open event queue with no overlay, and is not being read.
pub(super) unsafe fn guard(queue: *mut fid, on_close: Box<dyn FnOnce()>) {
    // SAFETY: the caller's promise.
    unsafe {
        let place = &raw mut (*queue.cast::<fid_eq>()).ops;
        GuardedEvents::install(queue, place, on_close, |base, table| {
            base.close = Some(close);
            table.read = Some(read);
        });
    }
}

unsafe extern "C" fn close(queue: *mut fid) -> c_int {
    // SAFETY: this is only in the table of a guarded event queue.
    let (status, on_close) = unsafe { GuardedEvents::close(queue) };
    on_close();
    status
}

unsafe extern "C" fn read(
    queue: *mut fid_eq,
    event: *mut u32,
    into: *mut c_void,
    len: usize,
    flags: u64,
) -> isize {
    if IS_POSTING.get() {
        return -(libc::EAGAIN as isize);
    }
    // SAFETY: this is only in the table of a guarded event queue, and the arguments are passed on.
    unsafe {
        let guarded = GuardedEvents::of(queue);
        let status = pass_on!(guarded, their_table.read(queue, event, into, len, flags));
        // The provider reads its own failures through this table, with no `event`.
        HAS_READ_REQUEST.set(status > 0 && event.as_ref() == Some(&FI_CONNREQ));
        status
    }
}
