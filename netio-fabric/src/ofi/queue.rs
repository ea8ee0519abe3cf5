//! Completion queues and event queues.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::{Domain, Error, Fabric, Handle, Info, Result, check};

pub(crate) type Entry = fi_cq_data_entry;

fn descriptor<T>(queue: &Handle<T>) -> Result<RawFd> {
    let (raw, mut descriptor) = (queue.fid(), -1);
    // SAFETY: the queue was opened with FI_WAIT_FD, so its wait object is one int.
    let status =
        unsafe { call!(raw, ops.control(raw, FI_GETWAIT as _, (&raw mut descriptor).cast())) };
    check("fi_control", status).map(|_| descriptor)
}

pub(crate) struct CompletionQueue {
    pub(super) handle: Handle<fid_cq>,
    descriptor: Option<RawFd>,
    pub(super) stranded: Cell<bool>,
    domain: Rc<Domain>,
}

impl CompletionQueue {
    /// Opens a queue, with a wait descriptor if `waitable`.
    pub fn open(domain: &Rc<Domain>, size: usize, waitable: bool) -> Result<Rc<CompletionQueue>> {
        let raw = domain.handle.raw();
        let wait_obj = if waitable { FI_WAIT_FD } else { FI_WAIT_NONE };
        let mut attributes =
            fi_cq_attr { size, format: FI_CQ_FORMAT_DATA, wait_obj, ..Default::default() };
        // SAFETY: the domain is open, and `fi_cq_open` stores a queue.
        let handle = unsafe {
            Handle::open("fi_cq_open", |out| {
                call!(raw, ops.cq_open(raw, &mut attributes, out, null_mut()))
            })
        }?;
        let descriptor = waitable.then(|| descriptor(&handle)).transpose()?;
        let stranded = Cell::new(false);
        Ok(Rc::new(CompletionQueue { handle, descriptor, stranded, domain: domain.clone() }))
    }

    /// True if an endpoint that reports here would not close, so that its operations may go on.
    pub fn is_stranded(&self) -> bool {
        self.stranded.get()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor is open for as long as the queue.
        self.descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// For a new queue that nobody will sleep on: stops tcp 1.17 from signalling each completion.
    ///
    /// Its descriptor is an epoll set, so far of the signal alone. A signal that is out of the set
    /// is never seen or cleared, and so is not sent again. If the set is anything else, or /proc
    /// is missing, nothing changes.
    pub fn mute(&self) {
        let Some(set) = self.descriptor else { return };
        let about = std::fs::read_to_string(format!("/proc/thread-self/fdinfo/{set}"));
        let members: Vec<RawFd> = (about.unwrap_or_default().lines())
            .filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok())
            .collect();
        if let [signal] = members[..] {
            // SAFETY: no memory is passed.
            unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_DEL, signal, null_mut()) };
        }
    }

    /// Whether it is safe to sleep on the descriptor.
    pub fn try_wait(&self) -> bool {
        self.descriptor.is_none() || self.domain.fabric.try_wait(&self.handle)
    }

    /// Drives the provider and returns what has completed, or else the next failure. A failure's
    /// context may be null.
    #[inline]
    pub fn read<'a>(
        &self,
        room: &'a mut [MaybeUninit<Entry>],
    ) -> std::result::Result<&'a [Entry], fi_cq_err_entry> {
        let raw = self.handle.raw();
        // SAFETY: the queue is open, and writes as many entries as it reports.
        unsafe {
            match call!(raw, ops.read(raw, room.as_mut_ptr().cast(), room.len())) {
                count @ 0.. => Ok(std::slice::from_raw_parts(room.as_ptr().cast(), count as usize)),
                status if status == -(FI_EAVAIL as isize) => self.failure().map_or(Ok(&[]), Err),
                _ => Ok(&[]),
            }
        }
    }

    #[cold]
    fn failure(&self) -> Option<fi_cq_err_entry> {
        // Later versions have a longer entry, so leave room behind ours.
        let (raw, mut entries) = (self.handle.raw(), [fi_cq_err_entry::default(); 2]);
        // SAFETY: the queue is open, and there is room for an entry.
        let count = unsafe { call!(raw, ops.readerr(raw, entries.as_mut_ptr(), 0)) };
        (count > 0).then_some(entries[0])
    }
}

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
        let descriptor = descriptor(&handle)?;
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
