//! The reactor's table of timers, signals from other threads, and the user's descriptors.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::deliveries::{Deliveries, Delivery};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AtomicBool, Ordering};
use crate::time::{NEVER, Nanos};

/// What an entry shares with its handle.
pub(super) struct Flags {
    pub id: usize,
    pub cancelled: AtomicBool,
    pub raised: AtomicBool,
}

impl Flags {
    pub fn new() -> Arc<Flags> {
        static NEXT_ID: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Flags { id, cancelled: AtomicBool::new(false), raised: AtomicBool::new(false) })
    }
}

struct Callback {
    flags: Arc<Flags>,
    work: RefCell<Box<dyn FnMut()>>,
}

impl Callback {
    pub fn run(&self) {
        if !self.flags.cancelled.load(Ordering::Acquire) {
            self.work.borrow_mut()();
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        crate::deferred_drop::drop_later(self.work.replace(Box::new(|| {})));
    }
}

pub(super) enum Cause {
    Timer { due: Nanos, period: Option<Nanos> },
    Signal,
    Descriptor(OwnedFd),
    Shutdown,
}

struct Entry {
    flags: Arc<Flags>,
    callback: Rc<dyn Fn()>,
    cause: Cause,
}

impl Entry {
    fn fire(&self, deliveries: &mut Deliveries) {
        deliveries.push(Delivery::Callback(self.callback.clone()));
    }

    fn fire_if_raised(&self, deliveries: &mut Deliveries) {
        if self.flags.raised.swap(false, Ordering::AcqRel) {
            self.fire(deliveries);
        }
    }
}

fn unwatchable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => Error::new(
            ErrorKind::InvalidInput,
            "the descriptor cannot be watched: like a regular file, it is always ready",
        ),
        _ => cause.into(),
    }
}

pub(super) struct Watches {
    registry: Registry,
    entries: BTreeMap<usize, Entry>,
    timers: BTreeSet<(Nanos, usize)>,
    signals: BTreeSet<usize>,
    descriptors: usize,
}

impl Watches {
    pub fn new(registry: Registry) -> Watches {
        let (entries, timers, signals) = Default::default();
        Watches { registry, entries, timers, signals, descriptors: 0 }
    }

    /// Only a descriptor can be refused.
    pub fn add(
        &mut self,
        flags: Arc<Flags>,
        cause: Cause,
        work: Box<dyn FnMut()>,
        deliveries: &mut Deliveries,
    ) -> Result<()> {
        let id = flags.id;
        let callback = Callback { flags: flags.clone(), work: RefCell::new(work) };
        match &cause {
            Cause::Timer { due, .. } => drop(self.timers.insert((*due, id))),
            Cause::Signal => drop(self.signals.insert(id)),
            Cause::Descriptor(fd) => {
                self.registry
                    .register(&mut SourceFd(&fd.as_raw_fd()), Token(id), Interest::READABLE)
                    .map_err(unwatchable)?;
                self.descriptors += 1;
            }
            Cause::Shutdown => {}
        }
        let entry = Entry { flags, callback: Rc::new(move || callback.run()), cause };
        entry.fire_if_raised(deliveries);
        self.entries.insert(id, entry);
        Ok(())
    }

    pub fn remove(&mut self, id: usize, deliveries: &mut Deliveries) {
        let Some(entry) = self.entries.remove(&id) else { return };
        entry.fire_if_raised(deliveries);
        match entry.cause {
            Cause::Timer { due, .. } => drop(self.timers.remove(&(due, id))),
            Cause::Signal => drop(self.signals.remove(&id)),
            Cause::Descriptor(fd) => {
                // Closing our duplicate alone would leave it in the set.
                let _ = self.registry.deregister(&mut SourceFd(&fd.as_raw_fd()));
                self.descriptors -= 1;
            }
            Cause::Shutdown => {}
        }
    }

    /// The callbacks that are to run before the reactor closes its links.
    pub fn for_shutdown(&self) -> Vec<Rc<dyn Fn()>> {
        let entries = self.entries.values().filter(|entry| matches!(entry.cause, Cause::Shutdown));
        entries.map(|entry| entry.callback.clone()).collect()
    }

    pub fn has_descriptors(&self) -> bool {
        self.descriptors > 0
    }

    pub fn earliest(&self) -> Nanos {
        self.timers.first().map_or(NEVER, |(due, _)| *due)
    }

    pub fn expire(&mut self, now: Nanos, deliveries: &mut Deliveries) {
        while self.earliest() <= now {
            let Some((_, id)) = self.timers.pop_first() else { return };
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            entry.fire(deliveries);
            match &mut entry.cause {
                // Ticks that were missed are skipped, and the rest keep their phase.
                Cause::Timer { due, period: Some(period) } => {
                    *due += ((now - *due) / *period + 1) * *period;
                    self.timers.insert((*due, id));
                }
                _ => drop(self.entries.remove(&id)),
            }
        }
    }

    pub fn collect_signals(&self, deliveries: &mut Deliveries) {
        self.signals.iter().for_each(|id| self.entries[id].fire_if_raised(deliveries));
    }

    pub fn ready(&self, token: Token, deliveries: &mut Deliveries) {
        if let Some(entry) = self.entries.get(&token.0) {
            entry.fire(deliveries);
        }
    }
}
