//! The way to a reactor from anywhere.

use std::fmt;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::core::Control;
use super::watch::{Signal, Watch};
use super::watches::{Cause, Flags};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Region, Ring};
use crate::peer::Peer;
use crate::peer::counters::Counters;
use crate::sync::{Ordering, lock};
use crate::time::nanos;

/// Opens endpoints and timers on a reactor. Clones are cheap, and work on any thread and inside
/// handlers. A handle does not keep its reactor running.
///
/// On another thread, opening an endpoint waits for the reactor's next turn.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn report(handle: netio_core::Handle) {
/// let counted = handle.clone();
/// handle.every(Duration::from_secs(1), move || println!("{:?}", counted.counters())).detach();
/// # }
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Control>);

impl Handle {
    /// The reactor's settings.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Makes [`Reactor::run`](crate::Reactor::run) return. A reactor on its own thread then shuts
    /// down.
    pub fn stop(&self) {
        self.0.stopping.store(true, Ordering::Release);
        self.0.send(|_| {});
    }

    /// The reactor's counts. Reading them does not involve its thread. In a forked child they are
    /// all 0.
    pub fn counters(&self) -> Counters {
        if self.0.is_inherited() {
            return Counters::default();
        }
        let registry = &self.0.registry;
        let peers = lock(&self.0.registry.peers).len() as u64;
        Counters {
            pool: self.0.pool.counters(),
            peers,
            peers_closed: registry.peers_closed.load(Ordering::Relaxed),
            peers_lost: registry.peers_lost.load(Ordering::Relaxed),
            peers_refused: registry.peers_refused.load(Ordering::Relaxed),
            corrupt_frames: registry.corrupt_frames.load(Ordering::Relaxed),
            stalls: registry.stalls.load(Ordering::Relaxed),
            refused_frames: registry.refused_frames.load(Ordering::Relaxed),
        }
    }

    /// The links that are open, oldest first.
    pub fn peers(&self) -> Vec<Peer> {
        if self.0.is_inherited() {
            return Vec::new();
        }
        lock(&self.0.registry.peers).values().cloned().collect()
    }

    /// Registers a region with the backends that are open, so that a refusal shows now. Otherwise
    /// it is registered at its first send, and a refusal ends that link.
    ///
    /// This also succeeds for memory that can be sent only as a copy: see
    /// [`register_zero_copy`](Handle::register_zero_copy).
    pub fn register(&self, region: &Region) -> Result<()> {
        let memory = region.memory().clone();
        self.0.call(move |core| core.register(&memory))
    }

    /// As [`register`](Handle::register), but fails with [`ErrorKind::Registration`] if a card
    /// cannot pin this kind of memory, such as a driver's own mapping. The region can still be
    /// sent then, but each send copies it.
    pub fn register_zero_copy(&self, region: &Region) -> Result<()> {
        self.register(region)?;
        if region.memory().is_unpinnable() {
            let cause = "the card cannot pin this kind of memory, so sends from it are copied";
            return Err(Error::new(ErrorKind::Registration, cause).with_remedy(
                "use ordinary writable memory or huge pages, and let the driver fill those",
            ));
        }
        Ok(())
    }

    /// The peers on this reactor that hold the oldest span of a ring, and so keep its
    /// [release position](Ring::released) where it is. On another thread, this waits for the
    /// reactor's next turn.
    pub fn holders(&self, ring: &mut Ring) -> Result<Vec<Peer>> {
        match ring.oldest_lease() {
            Some(lease) => self.0.call(move |core| Ok(core.holders(&lease))),
            None => Ok(Vec::new()),
        }
    }

    /// Runs `callback` once on the reactor's thread, after `delay`.
    pub fn after(&self, delay: Duration, callback: impl FnOnce() + Send + 'static) -> Watch {
        let cause = Cause::Timer { due: self.0.clock.now() + nanos(delay), period: None };
        self.guard(self.add(cause, once(callback)))
    }

    /// Runs `callback` on the reactor's thread once each `period`. Missed ticks are skipped.
    pub fn every(&self, period: Duration, callback: impl FnMut() + Send + 'static) -> Watch {
        let period = nanos(period).max(1);
        self.guard(
            self.add(
                Cause::Timer { due: self.0.clock.now() + period, period: Some(period) },
                callback,
            ),
        )
    }

    /// Runs `callback` on the reactor's thread whenever the signal is raised.
    pub fn signal(&self, callback: impl FnMut() + Send + 'static) -> Signal {
        Signal::new(self.add(Cause::Signal, callback), self.0.clone())
    }

    /// Runs `callback` on the reactor's thread when `descriptor` becomes readable. This is
    /// edge-triggered, so the callback should read until it would block.
    pub fn watch(
        &self,
        descriptor: impl AsFd,
        callback: impl FnMut() + Send + 'static,
    ) -> Result<Watch> {
        self.add_at_once(Cause::Descriptor(descriptor.as_fd().try_clone_to_owned()?), callback)
    }

    /// Runs `callback` on the reactor's thread when the reactor shuts down, before it closes its
    /// links. This is a [pattern](crate::pattern)'s last chance to send on them.
    pub fn before_shutdown(&self, callback: impl FnOnce() + Send + 'static) -> Result<Watch> {
        self.add_at_once(Cause::Shutdown, once(callback))
    }

    fn add_at_once(&self, cause: Cause, callback: impl FnMut() + Send + 'static) -> Result<Watch> {
        let (flags, watch) = (Flags::new(), self.clone());
        self.0.call(move |core| {
            core.watches.add(flags.clone(), cause, Box::new(callback), &mut core.deliveries)?;
            Ok(watch.guard(flags))
        })
    }

    /// Sends a command even on the reactor's thread, so that it stays in order with its removal.
    fn add(&self, cause: Cause, callback: impl FnMut() + Send + 'static) -> Arc<Flags> {
        let flags = Flags::new();
        let added = flags.clone();
        self.0.send(move |core| {
            drop(core.watches.add(added, cause, Box::new(callback), &mut core.deliveries))
        });
        flags
    }

    fn guard(&self, flags: Arc<Flags>) -> Watch {
        Watch { flags: Some(flags), reactor: self.0.clone() }
    }
}

fn once(callback: impl FnOnce() + Send) -> impl FnMut() + Send {
    let mut callback = Some(callback);
    move || callback.take().into_iter().for_each(|callback| callback())
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handle")
    }
}
