//! Event queues, which report the start and end of connections.

use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::domain::Fabric;
use super::error::{Error, Result, check};
use super::handle::Handle;
use super::info::Info;

/// A peer's request to connect. Answer with `Endpoint::accept` or `PassiveEndpoint::reject`.
pub(crate) struct Request {
    pub info: Info,
    /// What the peer sent with it, perhaps padded with zeroes.
    pub data: Vec<u8>,
}

/// An event about the object with the given `id()`, which may have been closed since.
pub(crate) enum Event {
    Request(Request),
    /// With what the peer sent as it accepted.
    Connected(usize, Vec<u8>),
    Shutdown(usize),
    Failed(usize, Error),
}

pub(crate) struct EventQueue {
    pub(super) handle: Handle<fid_eq>,
    descriptor: RawFd,
    pub(super) fabric: Rc<Fabric>,
}

/// The most that any provider carries with a connection event.
const EVENT_DATA: usize = 256;

impl EventQueue {
    pub fn open(fabric: &Rc<Fabric>) -> Result<Rc<EventQueue>> {
        let raw = fabric.handle.raw();
        let mut attributes = fi_eq_attr { wait_obj: FI_WAIT_FD, ..Default::default() };
        // SAFETY: the fabric is open, and `fi_eq_open` stores a queue.
        let handle = unsafe {
            Handle::open("fi_eq_open", |out| {
                call!(raw, ops.eq_open(raw, &mut attributes, out, null_mut()))
            })
        }?;
        let descriptor = handle.wait_descriptor()?;
        Ok(Rc::new(EventQueue { handle, descriptor, fabric: fabric.clone() }))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the queue.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    /// Whether it is safe to sleep on the descriptor.
    pub fn try_wait(&self) -> bool {
        self.fabric.try_wait(&self.handle)
    }

    pub fn is_readable(&self) -> bool {
        let watched = &mut [PollFd::from_borrowed_fd(self.descriptor(), PollFlags::IN)];
        poll(watched, Some(&Timespec::default())) == Ok(1)
    }

    /// True if another `read` has work to do, although the last gave no event.
    pub fn is_busy(&self) -> bool {
        // `try_wait` clears the signal of events that have been read.
        self.is_readable() && (!self.try_wait() || self.is_readable())
    }

    pub fn read(&self) -> Option<Event> {
        #[repr(C)]
        struct Buffer(fi_eq_cm_entry, [u8; EVENT_DATA]);
        let raw = self.handle.raw();
        loop {
            let (mut kind, mut buffer) = (0, Buffer(Default::default(), [0; EVENT_DATA]));
            // SAFETY: the queue is open, and is told the buffer's size.
            let status = unsafe {
                call!(
                    raw,
                    ops.read(raw, &mut kind, (&raw mut buffer).cast(), size_of::<Buffer>(), 0)
                )
            };
            if status == -(FI_EAVAIL as isize) {
                return self.failure();
            }
            let len = usize::try_from(status).ok().filter(|len| *len > 0)?;
            let Buffer(entry, data) = buffer;
            let data = data[..len.saturating_sub(size_of_val(&entry)).min(EVENT_DATA)].to_vec();
            let id = entry.fid as usize;
            return Some(match kind {
                FI_CONNREQ => {
                    // SAFETY: the reader of a request owns its `fi_info`.
                    let info = unsafe { Info::adopt(self.fabric.info.library, entry.info) };
                    Event::Request(Request { info, data })
                }
                FI_CONNECTED => Event::Connected(id, data),
                FI_SHUTDOWN => Event::Shutdown(id),
                _ => continue,
            });
        }
    }

    fn failure(&self) -> Option<Event> {
        let (raw, mut data) = (self.handle.raw(), vec![0u8; EVENT_DATA]);
        let mut entry = fi_eq_err_entry {
            err_data: data.as_mut_ptr().cast(),
            err_data_size: data.len(),
            ..Default::default()
        };
        // SAFETY: the queue is open, and is told how much room the data has.
        check("fi_eq_readerr", unsafe { call!(raw, ops.readerr(raw, &mut entry, 0)) }).ok()?;
        let error = Error { call: "fi_connect", code: entry.err.abs() };
        Some(Event::Failed(entry.fid as usize, error))
    }
}
