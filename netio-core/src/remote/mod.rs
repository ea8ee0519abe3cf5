//! One-sided reads and writes of another process's memory.
//!
//! The owner [exposes](crate::Handle::expose) a [`Region`] and passes its [`RegionHandle`] on by any
//! means. Whoever holds that handle and a two-link link to the owner's reactor can
//! [read](Peer::read) and [write](Peer::write) the region. The link may be of any kind, and its
//! handlers see nothing of this.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use netio_core::remote::RegionHandle;
//! # use netio_core::{Peer, Region};
//! # fn copy(owner: &Peer, from: RegionHandle, to: RegionHandle) -> netio_core::Result<()> {
//! let patience = Duration::from_secs(10);
//! let (outcome, buffer) = owner.read(&from, 0, Region::new(4096)?, ..).wait(patience)?;
//! outcome.into_result()?;
//! owner.write(&to, 8192, buffer.span(..)?).wait(patience)?.into_result()
//! # }
//! ```
//!
//! Operations in flight together take effect in any order, and keep none with the link's messages.

mod context;
mod direct;
mod exchange;
mod exposed;
mod exposure;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod grants;
mod handle;
mod holder;
mod operation;
mod owner;
mod pending;
mod queue;
mod request;
mod wire;

use std::ops::RangeBounds;

pub use crate::backend::direct::Access;
pub(crate) use context::LinkContext;
pub(crate) use exchange::Exchange;
pub use exposed::Exposed;
pub use exposure::Notice;
pub(crate) use exposure::{Exposure, Exposures};
pub use handle::RegionHandle;
use operation::{Operation, Purpose};
pub use pending::Pending;
use pending::StandIn;
pub(crate) use queue::RemoteQueue;

use crate::error::{Error, Result};
use crate::memory::{Region, Span};
use crate::peer::Peer;
use crate::process;

/// How a read or a write ended.
///
/// ```
/// # use netio_core::remote::Outcome;
/// fn may_have_changed_the_target(outcome: &Outcome) -> bool {
///     !matches!(outcome, Outcome::Refused(_))
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "the operation may have failed"]
pub enum Outcome {
    /// The data is there.
    Done,
    /// No byte changed, at either end.
    Refused(Error),
    /// It was cut short. Any part of it may have taken effect, and it is not tried again.
    Unknown(Error),
}

impl Outcome {
    /// `Ok` if it is done.
    pub fn into_result(self) -> Result<()> {
        match self {
            Outcome::Done => Ok(()),
            Outcome::Refused(error) | Outcome::Unknown(error) => Err(error),
        }
    }
}

impl StandIn for Outcome {
    fn stand_in() -> Option<Outcome> {
        Some(Outcome::Unknown(process::inherited()))
    }
}

impl Peer {
    /// Starts to fill `range` of `into` from the peer's region, from `offset` on. The result gives
    /// `into` back, whatever the outcome.
    ///
    /// This never blocks, and works on any thread. It may be called before the link is up.
    pub fn read(
        &self,
        from: &RegionHandle,
        offset: u64,
        mut into: Region,
        range: impl RangeBounds<usize>,
    ) -> Pending<(Outcome, Region)> {
        let (promise, pending) = Pending::new(&self.0.reactor);
        if self.is_inherited() {
            promise.keep((Outcome::Refused(process::inherited()), into));
            return pending;
        }
        let place = into.require_writable().and_then(|()| into.locate(range));
        self.submit_operation(Operation::new(
            self,
            RemoteQueue::of(self).counters.clone(),
            Purpose::Read(promise),
            (from, offset),
            into,
            place,
        ));
        pending
    }

    /// Starts to copy `from` into the peer's region, at `offset`. The span's region is
    /// [lent](Region::is_lent) until the outcome is known.
    ///
    /// This never blocks, and works on any thread. It may be called before the link is up.
    pub fn write(&self, to: &RegionHandle, offset: u64, from: Span<'_>) -> Pending<Outcome> {
        self.start_write((to, offset), from, None)
    }

    /// As [`write`](Peer::write). Once all the data is there, the owner gets a [`Notice`] with
    /// `value`.
    pub fn write_and_notify(
        &self,
        to: &RegionHandle,
        offset: u64,
        from: Span<'_>,
        value: u64,
    ) -> Pending<Outcome> {
        self.start_write((to, offset), from, Some(value))
    }

    fn start_write(
        &self,
        to: (&RegionHandle, u64),
        from: Span<'_>,
        notice: Option<u64>,
    ) -> Pending<Outcome> {
        let (promise, pending) = Pending::new(&self.0.reactor);
        if self.is_inherited() {
            promise.keep(Outcome::Refused(process::inherited()));
            return pending;
        }
        let purpose = Purpose::Write(promise, notice);
        self.submit_operation(Operation::new(
            self,
            RemoteQueue::of(self).counters.clone(),
            purpose,
            to,
            from.to_region(),
            Ok((0, from.len())),
        ));
        pending
    }
}
