//! Does the work of `read_guard` for a provider that makes its own RDM endpoints from connections.
//!
//! Such a provider closes a live connection when a new process asks to connect from the old peer's
//! address. It does that at the end of a read of the completion queue, and opens the next connection at
//! once. Both calls go through the domain's tables. So the domain is [halted](Halt) if, within one read,
//! a connection is closed before its reads have completed and a request is then accepted.
//!
//! Those two may also be a death and an unrelated newcomer. The endpoint is then reopened for nothing.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use libfabric_sys::*;

use super::overlay::{Overlay, pass_on};
use super::read_guard::Halt;

type Guarded<Table> = Overlay<Table, Rc<Connections>>;

#[derive(Default)]
struct Connections {
    halt: Rc<Halt>,
    /// Each connection with a read that has not completed, and the context of its last.
    reading: RefCell<Vec<(*mut fid_ep, *mut c_void)>>,
    /// One of those has been closed during this read of the queue.
    has_closed_reader: Cell<bool>,
}

/// Guards the queue and the connections that are opened from now on.
///
/// # Safety
/// `domain` has just been opened, for one RDM endpoint and one thread.
pub(super) unsafe fn guard(domain: *mut fid_domain) -> Rc<Halt> {
    let connections = Rc::new(Connections::default());
    let halt = connections.halt.clone();
    // SAFETY: the caller's promise.
    unsafe {
        Guarded::install(domain.cast(), &raw mut (*domain).ops, connections, |base, table| {
            base.close = Some(Guarded::<fi_ops_domain>::close_and_drop);
            table.cq_open = Some(open_queue);
            table.endpoint = Some(open_endpoint);
        });
    }
    halt
}

unsafe extern "C" fn open_queue(
    domain: *mut fid_domain,
    attributes: *mut fi_cq_attr,
    out: *mut *mut fid_cq,
    context: *mut c_void,
) -> c_int {
    // SAFETY: this is only in the table of a guarded domain, and the arguments are `fi_cq_open`'s.
    unsafe {
        let guarded = Guarded::<fi_ops_domain>::of(domain);
        let status = pass_on!(guarded, their_table.cq_open(domain, attributes, out, context));
        if status == 0 {
            let (queue, state) = (*out, guarded.state.clone());
            Guarded::install(queue.cast(), &raw mut (*queue).ops, state, |base, table| {
                base.close = Some(Guarded::<fi_ops_cq>::close_and_drop);
                table.read = Some(read_queue);
            });
        }
        status as c_int
    }
}

unsafe extern "C" fn read_queue(queue: *mut fid_cq, into: *mut c_void, count: usize) -> isize {
    // SAFETY: this is only in the table of a guarded queue, and the arguments are passed on. Only
    // `CompletionQueue` opens one, and it asks for entries of this format.
    let (state, status, entries) = unsafe {
        let guarded = Guarded::<fi_ops_cq>::of(queue);
        if guarded.state.halt.is_halted.get() {
            return -(libc::EAGAIN as isize);
        }
        guarded.state.has_closed_reader.set(false);
        let status = pass_on!(guarded, their_table.read(queue, into, count));
        let entries =
            std::slice::from_raw_parts(into.cast::<fi_cq_data_entry>(), status.max(0) as usize);
        (&guarded.state, status, entries)
    };
    for entry in entries.iter().filter(|entry| entry.flags & FI_READ != 0) {
        let mut reading = state.reading.borrow_mut();
        // An earlier match is a read that failed, whose context has been used again.
        if let Some(at) = reading.iter().rposition(|(_, last)| *last == entry.op_context) {
            reading.remove(at);
        }
    }
    status
}

unsafe extern "C" fn open_endpoint(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    context: *mut c_void,
) -> c_int {
    // SAFETY: this is only in the table of a guarded domain, and the arguments are `fi_endpoint`'s.
    unsafe {
        let guarded = Guarded::<fi_ops_domain>::of(domain);
        let state = guarded.state.clone();
        if state.has_closed_reader.get() && !(*info).handle.is_null() {
            state.halt.is_halted.set(true);
        }
        let is_connection = (*(*info).ep_attr).type_ == FI_EP_MSG;
        let status = pass_on!(guarded, their_table.endpoint(domain, info, out, context));
        if status == 0 && is_connection {
            Guarded::install((*out).cast(), &raw mut (**out).rma, state, |base, table| {
                base.close = Some(close_connection);
                table.readmsg = Some(post_read);
            });
        }
        status as c_int
    }
}

unsafe extern "C" fn post_read(
    connection: *mut fid_ep,
    read: *const fi_msg_rma,
    flags: u64,
) -> isize {
    // SAFETY: this is only in the table of a guarded connection, and the arguments are passed on.
    unsafe {
        let guarded = Guarded::<fi_ops_rma>::of(connection);
        let status = pass_on!(guarded, their_table.readmsg(connection, read, flags));
        if status == 0 {
            let mut reading = guarded.state.reading.borrow_mut();
            reading.retain(|(other, _)| *other != connection);
            reading.push((connection, (*read).context));
        }
        status
    }
}

unsafe extern "C" fn close_connection(connection: *mut fid) -> c_int {
    // SAFETY: this is only in the table of a guarded connection.
    let (status, state) = unsafe { Guarded::<fi_ops_rma>::close(connection) };
    let mut reading = state.reading.borrow_mut();
    if let Some(at) = reading.iter().position(|(other, _)| *other == connection.cast()) {
        reading.remove(at);
        state.has_closed_reader.set(true);
    }
    status
}
