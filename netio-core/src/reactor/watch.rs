//! The user's handles to timers, signals and watched descriptors.

use std::fmt;
use std::sync::Arc;

use super::core::Control;
use super::watches::Flags;
use crate::sync::Ordering;

/// Keeps a timer or a descriptor's callback going. Dropping it cancels that; on another thread
/// than the reactor's, a call that has begun may still be running.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn guard(handle: netio_core::Handle) {
/// let alarm = handle.after(Duration::from_secs(5), || eprintln!("no trigger for 5 s"));
/// drop(alarm); // one came
/// # }
/// ```
#[must_use = "dropping a watch cancels it"]
pub struct Watch {
    pub(super) flags: Option<Arc<Flags>>,
    pub(super) reactor: Arc<Control>,
}

impl Watch {
    /// Lets it go on for as long as the reactor does.
    pub fn detach(mut self) {
        self.flags = None;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(flags) = self.flags.take() {
            flags.cancelled.store(true, Ordering::Release);
            self.reactor.send(move |core| core.watches.remove(flags.id, &mut core.deliveries));
        }
    }
}

/// Has a callback run on the reactor's thread. It lasts as long as any clone of this.
///
/// ```no_run
/// # fn wake(handle: netio_core::Handle) {
/// let signal = handle.signal(|| println!("the card has data"));
/// let for_driver = signal.clone();
/// std::thread::spawn(move || for_driver.raise());
/// # }
/// ```
#[derive(Clone)]
#[must_use = "dropping the last clone of a signal cancels it"]
pub struct Signal(Arc<Trigger>);

struct Trigger {
    flags: Arc<Flags>,
    reactor: Arc<Control>,
}

impl Signal {
    pub(super) fn new(flags: Arc<Flags>, reactor: Arc<Control>) -> Signal {
        Signal(Arc::new(Trigger { flags, reactor }))
    }

    /// The callback runs at least once after this. Raises that come close together share a call.
    pub fn raise(&self) {
        if !self.0.flags.raised.swap(true, Ordering::AcqRel) {
            self.0.reactor.signalled.swap(true, Ordering::AcqRel);
            self.0.reactor.ring();
        }
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        let id = self.flags.id;
        self.reactor.send(move |core| core.watches.remove(id, &mut core.deliveries));
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watch")
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Signal")
    }
}
