//! Which process a handle belongs to, and which threads run reactors.
//!
//! A forked child has copies of our handles, but none of our threads, and it shares our sockets. So
//! before `fork` returns there, we mark the handles as inherited and let go of the listeners' ports.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::mem::{self, MaybeUninit};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError, Weak};

use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{Mode, OFlags, RawDir, Stat, fstat, open, stat};
use rustix::net::{SocketType, getsockname, sockopt};
use slab::Slab;

use crate::error::{Error, ErrorKind};

/// How many forks lie between the program's start and this process.
static FORKS: AtomicU32 = AtomicU32::new(0);
static ENTRIES: Mutex<Slab<Entry>> = Mutex::new(Slab::new());

type Entries = MutexGuard<'static, Slab<Entry>>;

thread_local! {
    static REACTORS: Cell<usize> = const { Cell::new(0) };
    /// The forking thread holds the lock, so that the child finds the entries whole.
    static HELD: RefCell<Option<Entries>> = const { RefCell::new(None) };
}

pub(crate) fn thread_runs_reactor() -> bool {
    REACTORS.get() > 0
}

/// A reactor starts (1) or ends (-1) on this thread.
pub(crate) fn count_reactor(change: isize) {
    REACTORS.set(REACTORS.get().saturating_add_signed(change));
}

/// The process that made something.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Process {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            // SAFETY: the three functions take no arguments, and the C library forgets them if this
            // library is unloaded.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        });
        Process(FORKS.load(Ordering::Relaxed))
    }

    /// True in any process that was forked from it.
    #[inline]
    pub fn is_ancestor(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}

/// The error of any call on an inherited handle.
#[cold]
pub(crate) fn inherited() -> Error {
    Error::new(
        ErrorKind::Closed,
        "this handle belongs to the process that this one was forked from",
    )
    .with_remedy("start a new reactor after the fork")
}

/// Something that must be told of a fork, in the child. It may take no lock and allocate nothing.
pub(crate) trait Inheritable: Send + Sync {
    fn mark_inherited(&self);
}

pub(crate) enum Entry {
    Object(Weak<dyn Inheritable>),
    /// A listener's TCP port. A provider does not tell us its sockets, so the child finds them.
    Port(SocketAddr),
    /// A listener's RDMA port. Nothing tells which of the connection manager's descriptors hold it.
    /// A child can use none of its parent's RDMA objects, so it lets go of them all.
    RdmaPort,
    Descriptor(RawFd),
}

/// Keeps something on the list that a forked child works through.
#[derive(Debug)]
pub struct ForkGuard {
    forks: u32,
    place: usize,
}

impl ForkGuard {
    pub(crate) fn new(entry: Entry) -> ForkGuard {
        ForkGuard { forks: Process::current().0, place: entries().insert(entry) }
    }

    /// A forked child lets go of its copy of `descriptor`, which must outlive the guard.
    pub fn releasing(descriptor: BorrowedFd<'_>) -> ForkGuard {
        ForkGuard::new(Entry::Descriptor(descriptor.as_raw_fd()))
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        if !Process(self.forks).is_ancestor() {
            entries().remove(self.place);
        }
    }
}

fn entries() -> Entries {
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let _ = HELD.try_with(|held| held.replace(Some(entries())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(RefCell::take);
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    REACTORS.set(0);
    let Ok(Some(mut held)) = HELD.try_with(RefCell::take) else { return };
    let entries = mem::take(&mut *held);
    for (_, entry) in &entries {
        match entry {
            // The reference is never given up, since the object's destructor could wait for a lock
            // that one of the parent's threads held.
            Entry::Object(object) => {
                mem::forget(object.upgrade().inspect(|it| it.mark_inherited()))
            }
            Entry::Descriptor(descriptor) => release(*descriptor),
            Entry::Port(_) | Entry::RdmaPort => {}
        }
    }
    let ports = entries.iter().filter_map(|(_, entry)| match entry {
        Entry::Port(port) => Some(*port),
        _ => None,
    });
    if ports.clone().next().is_some() {
        release_sockets(|local| ports.clone().any(|port| is_bound_to(local, port)));
    }
    if entries.iter().any(|(_, entry)| matches!(entry, Entry::RdmaPort))
        && let Ok(manager) = stat(c"/dev/infiniband/rdma_cm")
    {
        let file = |about: Stat| (about.st_dev, about.st_ino);
        release_all(|descriptor| fstat(descriptor).map(file) == Ok(file(manager)));
    }
    mem::forget(entries);
}

/// True if a socket whose own end is `local` is the listener at `port`, or was accepted by it.
fn is_bound_to(local: SocketAddr, port: SocketAddr) -> bool {
    let any_host = port.ip().is_unspecified() && local.is_ipv4() == port.is_ipv4();
    local.port() == port.port() && (any_host || local.ip().to_canonical() == port.ip())
}

/// Releases each TCP socket of this process whose own end is `chosen`.
fn release_sockets(chosen: impl Fn(SocketAddr) -> bool) {
    release_all(|socket| {
        let local = getsockname(socket).ok().and_then(|local| SocketAddr::try_from(local).ok());
        local.is_some_and(&chosen) && sockopt::socket_type(socket) == Ok(SocketType::STREAM)
    });
}

fn release_all(chosen: impl Fn(BorrowedFd<'_>) -> bool) {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(folder) = open(c"/proc/self/fd", flags, Mode::empty()) else { return };
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut names = RawDir::new(folder, &mut buffer);
    while let Some(Ok(name)) = names.next() {
        let Ok(Ok(number)) = name.file_name().to_str().map(str::parse) else { continue };
        // SAFETY: the descriptor is open, and this process has no other thread to close it.
        if chosen(unsafe { BorrowedFd::borrow_raw(number) }) {
            release(number);
        }
    }
}

/// Makes `descriptor` stand for something harmless. It stays open, since its owner may close it.
fn release(descriptor: RawFd) {
    if let Ok(harmless) = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK) {
        // SAFETY: the call touches no memory, and leaves `descriptor` open.
        unsafe { libc::dup3(harmless.as_raw_fd(), descriptor, libc::O_CLOEXEC) };
    }
}
