//! Has rxm give each verbs connection receives of its own, and makes that safe.
//!
//! Only such receives are safe on a card. rxm then has flow control, so that every send finds one
//! posted, and verbs accounts for each of them when a connection closes. That leaves two faults in
//! 1.17 to 2.6, which no setting avoids:
//!
//! - rxm frees a connection, and only then reads its last completions. It posts each receive that
//!   succeeded again, to the freed endpoint. Here those become failures, whose buffers rxm frees.
//!   Their frames are lost, as they are when mlx5 deletes them, and the link sends them again.
//! - rxm accepts more connections than its completion queue has room for. Here they are refused.
//!
//! Flow control also brings out a third, which `rxm_events` deals with.
//!
//! rxm calls a queue and its endpoints under one lock, so their state needs none.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use libfabric_sys::*;
use netio_core::support::log_limiter::LogLimiter;

use super::handle::fit_queue;
use super::overlay::{Overlay, pass_on};
use super::rxm_events;

/// The receives of a connection, in place of shared ones. Each pins one of rxm's buffers.
const RECEIVES: usize = 64;

type GuardedDomain = Overlay<fi_ops_domain, SharedRoom>;
type GuardedQueue = Overlay<fi_ops_cq, Queue>;
type GuardedConnection = Overlay<fi_ops_msg, Connection>;

#[derive(Default)]
struct Room {
    /// The entries that no connection can fill, by the address of each queue of the domain.
    spare: HashMap<usize, usize>,
    /// The addresses of the event queues that are guarded.
    event_queues: HashSet<usize>,
    connections_opened: u64,
    warnings: LogLimiter,
}

#[derive(Clone, Default)]
struct SharedRoom(Arc<Mutex<Room>>);

impl SharedRoom {
    fn lock(&self) -> MutexGuard<'_, Room> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Queue {
    room: SharedRoom,
    /// The number of the connection that each of rxm's buffers was last posted to.
    posted_to: RefCell<HashMap<usize, u64>>,
    /// The connections that have closed since the queue was last found empty.
    closed: RefCell<HashSet<u64>>,
    /// The context of a receive that is to be reported as failed.
    failed: Cell<Option<*mut c_void>>,
}

struct Connection {
    room: SharedRoom,
    number: u64,
    /// The most completions that it can have waiting.
    entries: usize,
    queue: Cell<Option<*mut fid>>,
    /// The receives that rxm has yet to post before the connection can open.
    missing_receives: Cell<usize>,
}

/// Guards the queues and connections that rxm opens from now on.
///
/// # Safety
/// `domain` is the core domain of an rxm domain that has just been opened.
pub(super) unsafe fn guard(domain: *mut fid_domain) {
    // SAFETY: the caller's promise.
    unsafe {
        let (place, room) = (&raw mut (*domain).ops, SharedRoom::default());
        GuardedDomain::install(domain.cast(), place, room, |base, table| {
            base.close = Some(GuardedDomain::close_and_drop);
            table.cq_open = Some(open_queue);
            table.endpoint = Some(open_connection);
            table.srx_ctx = Some(withhold_shared_receives);
        });
    }
}

/// rxm asks for shared receives if `FI_OFI_RXM_USE_SRX` is on. When it is given none, it posts
/// receives to each connection instead, as many as these `attributes` say.
unsafe extern "C" fn withhold_shared_receives(
    _: *mut fid_domain,
    attributes: *mut fi_rx_attr,
    out: *mut *mut fid_ep,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are `fi_srx_context`'s.
    unsafe {
        ((*attributes).size, *out) = ((*attributes).size.min(RECEIVES), std::ptr::null_mut())
    };
    0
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
        let open = |attributes, out| {
            pass_on!(guarded, their_table.cq_open(domain, attributes, out, context))
        };
        // A card rounds the size up like this anyway.
        let size = fit_queue(((*attributes).size + 1).next_power_of_two() - 1, open);
        let status = open(&mut fi_cq_attr { size, ..*attributes }, out);
        if status != 0 {
            return status as c_int;
        }
        let (queue, room) = (*out, guarded.state.clone());
        room.lock().spare.insert(queue.addr(), size);
        let (posted_to, closed, failed) = Default::default();
        let state = Queue { room, posted_to, closed, failed };
        GuardedQueue::install(queue.cast(), &raw mut (*queue).ops, state, |base, table| {
            base.close = Some(close_queue);
            table.read = Some(read);
            table.readerr = Some(read_failure);
        });
    }
    0
}

unsafe extern "C" fn close_queue(queue: *mut fid) -> c_int {
    // SAFETY: this is only in the table of a guarded queue.
    let (status, state) = unsafe { GuardedQueue::close(queue) };
    state.room.lock().spare.remove(&queue.addr());
    status
}

unsafe extern "C" fn read(queue: *mut fid_cq, into: *mut c_void, count: usize) -> isize {
    // SAFETY: this is only in the table of a guarded queue, which rxm opens in the data format.
    unsafe {
        let guarded = GuardedQueue::of(queue);
        let Queue { posted_to, closed, failed, .. } = &guarded.state;
        if closed.borrow().is_empty() {
            return pass_on!(guarded, their_table.read(queue, into, count));
        }
        if failed.get().is_none() {
            let status = pass_on!(guarded, their_table.read(queue, into, count.min(1)));
            if status == -(libc::EAGAIN as isize) {
                closed.borrow_mut().clear();
            }
            let Some(entry) = (status == 1).then(|| into.cast::<fi_cq_data_entry>().read()) else {
                return status;
            };
            let connection = posted_to.borrow().get(&entry.op_context.addr()).copied();
            if entry.flags & (FI_RECV | FI_REMOTE_WRITE) == 0
                || !connection.is_some_and(|number| closed.borrow().contains(&number))
            {
                return status;
            }
            failed.set(Some(entry.op_context));
        }
        -(FI_EAVAIL as isize)
    }
}

unsafe extern "C" fn read_failure(
    queue: *mut fid_cq,
    into: *mut fi_cq_err_entry,
    flags: u64,
) -> isize {
    // SAFETY: this is only in the table of a guarded queue, and the arguments are `fi_cq_readerr`'s.
    unsafe {
        let guarded = GuardedQueue::of(queue);
        let Some(op_context) = guarded.state.failed.take() else {
            return pass_on!(guarded, their_table.readerr(queue, into, flags));
        };
        let err = libc::ECANCELED;
        into.write(fi_cq_err_entry { op_context, flags: FI_RECV, err, ..Default::default() });
    }
    1
}

/// This is the last step at which rxm survives a refusal, and the connection's queue is not known
/// yet. So every queue of the domain must have room.
unsafe extern "C" fn open_connection(
    domain: *mut fid_domain,
    info: *mut fi_info,
    out: *mut *mut fid_ep,
    context: *mut c_void,
) -> c_int {
    // SAFETY: this is only in the table of a guarded domain, and the arguments are `fi_endpoint`'s.
    unsafe {
        let guarded = GuardedDomain::of(domain);
        (*(*info).ep_attr).rx_ctx_cnt = 1;
        let entries = (*(*info).tx_attr).size + (*(*info).rx_attr).size;
        let mut room = guarded.state.lock();
        if room.spare.values().any(|spare| *spare < entries) {
            room.warnings.warn(format_args!(
                "a connection is refused, since rxm's completion queue has no room for another; \
                 raise FI_UNIVERSE_SIZE, or spread the peers over several reactors"
            ));
            return -libc::ENOSPC;
        }
        let status = pass_on!(guarded, their_table.endpoint(domain, info, out, context));
        if status == 0 {
            room.connections_opened += 1;
            let (number, queue) = (room.connections_opened, Cell::new(None));
            let missing_receives = Cell::new((*(*info).rx_attr).size.min(RECEIVES));
            let state = Connection {
                room: guarded.state.clone(),
                number,
                entries,
                queue,
                missing_receives,
            };
            GuardedConnection::install(
                (*out).cast(),
                &raw mut (**out).msg,
                state,
                |base, table| {
                    base.close = Some(close_connection);
                    base.bind = Some(bind);
                    table.recv = Some(receive);
                },
            );
        }
        status as c_int
    }
}

unsafe extern "C" fn bind(endpoint: *mut fid, other: *mut fid, flags: u64) -> c_int {
    // SAFETY: this is only in the table of a guarded connection, and the arguments are passed on.
    let (connection, status) = unsafe {
        let guarded = GuardedConnection::of(endpoint);
        (&guarded.state, pass_on!(guarded, their_base.bind(endpoint, other, flags)))
    };
    // SAFETY: `other` is open. rxm binds between two reads of its event queue.
    unsafe {
        let (room, key) = (connection.room.clone(), other.addr());
        if rxm_events::is_event_queue(other) && room.lock().event_queues.insert(key) {
            rxm_events::guard(other, Box::new(move || _ = room.lock().event_queues.remove(&key)));
        }
    }
    if let (0, Some(spare)) = (status, connection.room.lock().spare.get_mut(&other.addr())) {
        *spare = spare.saturating_sub(connection.entries);
        connection.queue.set(Some(other));
    }
    status as c_int
}

unsafe extern "C" fn receive(
    endpoint: *mut fid_ep,
    into: *mut c_void,
    len: usize,
    descriptor: *mut c_void,
    from: fi_addr_t,
    context: *mut c_void,
) -> isize {
    // SAFETY: this is only in the table of a guarded connection, whose queue is guarded and
    // outlives it. The arguments are passed on.
    unsafe {
        let guarded = GuardedConnection::of(endpoint);
        guarded.state.missing_receives.update(|missing| missing.saturating_sub(1));
        if let Some(queue) = guarded.state.queue.get() {
            let posted_to = &GuardedQueue::of(queue).state.posted_to;
            posted_to.borrow_mut().insert(context.addr(), guarded.state.number);
        }
        pass_on!(guarded, their_table.recv(endpoint, into, len, descriptor, from, context))
    }
}

unsafe extern "C" fn close_connection(endpoint: *mut fid) -> c_int {
    // SAFETY: this is only in the table of a guarded connection.
    let (status, connection) = unsafe { GuardedConnection::close(endpoint) };
    if connection.missing_receives.get() > 0 {
        connection.room.lock().warnings.warn(format_args!(
            "a connection is refused, since rxm could not set up its receives, which pin 1 MiB; \
             raise the locked-memory limit with `ulimit -l` or LimitMEMLOCK="
        ));
    }
    if let Some(queue) = connection.queue.get() {
        // SAFETY: as in `receive`.
        unsafe { GuardedQueue::of(queue) }.state.closed.borrow_mut().insert(connection.number);
        // verbs has moved its completions out of the card's queue.
        let mut room = connection.room.lock();
        room.spare.entry(queue.addr()).and_modify(|spare| *spare += connection.entries);
    }
    status
}
