//! How the reactor's thread wakes Python, and leaves events for it, without the GIL.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::{io, mem};

use netio::{Handle, Signal};
use pyo3::prelude::*;
use rustix::event::{EventfdFlags, eventfd};

use super::failure::Result;
use super::slot::{check_process, lock};
use super::value::{Value, record};

/// Beyond this many unread events, more are only counted.
const MOST_EVENTS: usize = 1 << 14;
/// Events that carry an application's data are kept until they take this much memory.
const MOST_BYTES: usize = 256 << 20;
/// About what an event takes beside its data.
const EVENT_BYTES: usize = 512;

/// A descriptor for one waiting thread, or for all the waiting tasks of one event loop.
#[pyclass(frozen, module = "netio._native")]
pub struct Bell(Arc<Rings>);

struct Rings {
    descriptor: OwnedFd,
    /// Who has been woken. The descriptor is readable while there is anyone.
    tokens: Mutex<Vec<u64>>,
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> Result<Bell> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|errno| netio::Error::from(io::Error::from(errno)))?;
        Ok(Bell(Arc::new(Rings { descriptor, tokens: Mutex::default() })))
    }

    fn fileno(&self) -> i32 {
        self.0.descriptor.as_raw_fd()
    }

    /// The tokens that have been woken since the last call.
    fn take(&self) -> Vec<u64> {
        let _ = rustix::io::read(&self.0.descriptor, &mut [0; 8]);
        mem::take(&mut lock(&self.0.tokens))
    }
}

impl Rings {
    fn ring(&self, token: u64) {
        let mut tokens = lock(&self.tokens);
        tokens.push(token);
        let is_first = tokens.len() == 1;
        drop(tokens);
        if is_first {
            let _ = rustix::io::write(&self.descriptor, &1u64.to_ne_bytes());
        }
    }
}

/// An endpoint's events, and those who wait for it to change.
#[pyclass(frozen, module = "netio._native")]
#[derive(Clone)]
pub struct Mailbox(Arc<Shared>);

struct Shared {
    handle: Handle,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    waiters: Vec<(Arc<Rings>, u64)>,
    /// Each with what it adds to `bytes`.
    events: VecDeque<(Value, usize)>,
    bytes: usize,
    skipped: u64,
}

impl Mailbox {
    pub fn new(handle: &Handle) -> Mailbox {
        Mailbox(Arc::new(Shared { handle: handle.clone(), contents: Mutex::default() }))
    }

    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// A signal that notifies, also when the reactor ends and drops it.
    pub fn signal(&self) -> Signal {
        struct Notifier(Mailbox);
        impl Drop for Notifier {
            fn drop(&mut self) {
                self.0.notify();
            }
        }
        impl Notifier {
            fn notify(&self) {
                self.0.notify();
            }
        }
        let notifier = Notifier(self.clone());
        self.0.handle.signal(move || notifier.notify())
    }

    /// Keeps an event, if there is one, and notifies.
    pub fn post(&self, event: Option<Value>) {
        if let Some(event) = event {
            self.keep(event, 0, |contents| contents.events.len() < MOST_EVENTS);
        }
        self.notify();
    }

    /// Keeps an event with `len` bytes of data, and notifies. False if there was no room.
    pub fn post_data(&self, event: Value, len: usize) -> bool {
        let kept = self.keep(event, len + EVENT_BYTES, |contents| contents.bytes < MOST_BYTES);
        self.notify();
        kept
    }

    fn keep(&self, event: Value, bytes: usize, has_room: fn(&Contents) -> bool) -> bool {
        let mut contents = lock(&self.0.contents);
        if !has_room(&contents) {
            contents.skipped += 1;
            return false;
        }
        contents.bytes += bytes;
        contents.events.push_back((event, bytes));
        true
    }
}

#[pymethods]
impl Mailbox {
    /// Has all who wait try again.
    pub fn notify(&self) {
        self.0.wake_by_ref();
    }

    /// Rings `bell` with `token` once, at the next change.
    fn watch(&self, bell: &Bell, token: u64) -> Result<()> {
        check_process(&self.0.handle)?;
        self.unwatch(bell, token);
        lock(&self.0.contents).waiters.push((bell.0.clone(), token));
        Ok(())
    }

    fn unwatch(&self, bell: &Bell, token: u64) {
        if !self.0.handle.is_inherited() {
            let waiters = &mut lock(&self.0.contents).waiters;
            waiters.retain(|(rings, its)| *its != token || !Arc::ptr_eq(rings, &bell.0));
        }
    }

    /// The next event. The count of those that were not kept comes last.
    fn take(&self) -> Result<Option<Value>> {
        check_process(&self.0.handle)?;
        let mut contents = lock(&self.0.contents);
        if let Some((event, bytes)) = contents.events.pop_front() {
            contents.bytes -= bytes;
            return Ok(Some(event));
        }
        let count = mem::take(&mut contents.skipped);
        Ok((count > 0).then(|| record!("Event", kind = "skipped", count)))
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.handle.is_inherited() {
            let waiters = mem::take(&mut lock(&self.contents).waiters);
            waiters.into_iter().for_each(|(rings, token)| rings.ring(token));
        }
    }
}
