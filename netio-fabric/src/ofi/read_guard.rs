//! Keeps libfabric 1.17's tcp provider from using a read that it has freed twice. `replace_guard`
//! does the same for its net provider.
//!
//! It does that if a connection is closed while the answer to a read is arriving. Its list of free
//! operations then has a loop, which does no harm until the next operation is taken from it. A
//! connection that ends by itself is safe. So:
//!
//! | Who closes | What happens |
//! |---|---|
//! | netio, one MSG connection | It [`cut`]s the socket first, and waits for the provider to report the end |
//! | netio, all of a queue's | Nothing is posted or read in between |
//! | rxm, as its endpoint closes | It would read the queue between two connections, so that is [halted](Halt) |
//! | rxm, for a new peer at an old one's address | The queue is halted, and netio reopens the endpoint |
//!
//! rxm also closes a connection when its address is removed, which netio does only with no read posted.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use libfabric_sys::*;

use super::overlay::{Overlay, pass_on};
use super::rxm_events;

type GuardedDomain = Overlay<fi_ops_domain, Rc<Halt>>;
type GuardedQueue = Overlay<fi_ops_cq, Rc<Halt>>;
type GuardedConnection = Overlay<fi_ops_rma, Connection>;

/// The state of the domain under one rxm endpoint. Once it is halted, rxm finds its queue empty.
#[derive(Default)]
pub(super) struct Halt {
    pub is_halted: Cell<bool>,
    guards_events: Cell<bool>,
}

struct Connection {
    halt: Rc<Halt>,
    has_read: Cell<bool>,
}

/// Guards the queues and connections that rxm opens from now on.
///
/// # Safety
/// `domain` is the core domain of an rxm domain that has just been opened, for one endpoint and one
/// thread.
pub(super) unsafe fn guard(domain: *mut fid_domain) -> Rc<Halt> {
    let halt = Rc::new(Halt::default());
    // SAFETY: the caller's promise.
    unsafe {
        GuardedDomain::install(
            domain.cast(),
            &raw mut (*domain).ops,
            halt.clone(),
            |base, table| {
                base.close = Some(GuardedDomain::close_and_drop);
                table.cq_open = Some(open_queue);
                table.endpoint = Some(open_connection);
            },
        );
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
        let guarded = GuardedDomain::of(domain);
        let status = pass_on!(guarded, their_table.cq_open(domain, attributes, out, context));
        if status == 0 {
            let (queue, halt) = (*out, guarded.state.clone());
            GuardedQueue::install(queue.cast(), &raw mut (*queue).ops, halt, |base, table| {
                base.close = Some(GuardedQueue::close_and_drop);
                table.read = Some(read_queue);
            });
        }
        status as c_int
    }
}

unsafe extern "C" fn read_queue(queue: *mut fid_cq, into: *mut c_void, count: usize) -> isize {
    // SAFETY: this is only in the table of a guarded queue, and the arguments are passed on.
    unsafe {
        let guarded = GuardedQueue::of(queue);
        match guarded.state.is_halted.get() {
            true => -(libc::EAGAIN as isize),
            false => pass_on!(guarded, their_table.read(queue, into, count)),
        }
    }
}

unsafe extern "C" fn open_connection(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    context: *mut c_void,
) -> c_int {
    // SAFETY: this is only in the table of a guarded domain, and the arguments are `fi_endpoint`'s.
    unsafe {
        let guarded = GuardedDomain::of(domain);
        let status = pass_on!(guarded, their_table.endpoint(domain, info, out, context));
        if status == 0 {
            let state = Connection { halt: guarded.state.clone(), has_read: Cell::new(false) };
            GuardedConnection::install(
                (*out).cast(),
                &raw mut (**out).rma,
                state,
                |base, table| {
                    base.close = Some(close_connection);
                    base.bind = Some(bind);
                    table.readmsg = Some(post_read);
                },
            );
        }
        status as c_int
    }
}

unsafe extern "C" fn bind(endpoint: *mut fid, other: *mut fid, flags: u64) -> c_int {
    // SAFETY: this is only in the table of a guarded connection, and the arguments are passed on.
    // rxm has one event queue for its endpoint, and binds between two reads of that.
    unsafe {
        let guarded = GuardedConnection::of(endpoint);
        if rxm_events::is_event_queue(other) && !guarded.state.halt.guards_events.replace(true) {
            rxm_events::guard(other, Box::new(|| {}));
        }
        pass_on!(guarded, their_base.bind(endpoint, other, flags)) as c_int
    }
}

unsafe extern "C" fn post_read(
    endpoint: *mut fid_ep,
    read: *const fi_msg_rma,
    flags: u64,
) -> isize {
    // SAFETY: this is only in the table of a guarded connection, and the arguments are passed on.
    unsafe {
        let guarded = GuardedConnection::of(endpoint);
        guarded.state.has_read.set(true);
        pass_on!(guarded, their_table.readmsg(endpoint, read, flags))
    }
}

unsafe extern "C" fn close_connection(endpoint: *mut fid) -> c_int {
    // SAFETY: this is only in the table of a guarded connection.
    let (status, connection) = unsafe { GuardedConnection::close(endpoint) };
    if connection.has_read.get() && rxm_events::is_handling_request() {
        connection.halt.is_halted.set(true);
    }
    status
}

/// Shuts down the socket of a MSG endpoint, so that the provider finds the connection at its end.
///
/// The provider has no call that gives the socket. So each number at the start of its structure is
/// tried, for one that is a socket between the endpoint's two addresses. If there is none, the
/// connection has ended already.
///
/// # Safety
/// `endpoint` is an open one of 1.17's tcp provider, whose structure takes over 16 KiB.
pub(super) unsafe fn cut(endpoint: *mut fid_ep) {
    const NUMBERS: usize = 256;
    type Name = [u8; size_of::<libc::sockaddr_in6>()];
    let name = |get: &dyn Fn(*mut c_void, &mut usize) -> bool| {
        let (mut name, mut len) = (Name::default(), size_of::<Name>());
        get(name.as_mut_ptr().cast(), &mut len).then_some(name)
    };
    // SAFETY: the caller's promise. Each call is told how much room a name has, and the kernel
    // refuses a number that is no socket. The one that matches is this endpoint's own.
    unsafe {
        let ours = name(&|to, len| call!(endpoint, cm.getname(endpoint.cast(), to, len)) == 0);
        let theirs = name(&|to, len| call!(endpoint, cm.getpeer(endpoint, to, len)) == 0);
        let Some(names) = ours.zip(theirs) else { return };
        let names_of = |socket| {
            let [ours, theirs] = [libc::getsockname, libc::getpeername]
                .map(|get| name(&|to, len| get(socket, to.cast(), &mut (*len as u32)) == 0));
            ours.zip(theirs)
        };
        let mut numbers = (0..NUMBERS).map(|at| endpoint.cast::<c_int>().add(at).read_volatile());
        if let Some(socket) = numbers.find(|number| names_of(*number) == Some(names)) {
            libc::shutdown(socket, libc::SHUT_RDWR);
        }
    }
}
