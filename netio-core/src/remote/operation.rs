//! One read or write, shared by all that may touch its memory. The last to let go reports it.

use std::ops::Range;
use std::sync::Arc;

use super::pending::Promise;
use super::wire::Code;
use super::{Outcome, RegionHandle};
use crate::backend::direct::{Grant, Transfer, TransferOwner};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Memory, Region};
use crate::peer::Peer;
use crate::sync::{AtomicU64, AtomicUsize, Mutex, Ordering, lock};

pub(super) enum Purpose {
    Read(Promise<(Outcome, Region)>),
    /// With the value of its notice.
    Write(Promise<Outcome>, Option<u64>),
}

/// The counts of one link's operations.
#[derive(Default)]
pub(super) struct OperationCounters {
    pub unfinished: AtomicUsize,
    pub read_bytes: AtomicU64,
    pub written_bytes: AtomicU64,
    pub direct_bytes: AtomicU64,
}

impl OperationCounters {
    fn count_end(&self, writes: bool, done: usize, direct: usize) {
        let bytes = if writes { &self.written_bytes } else { &self.read_bytes };
        bytes.fetch_add(done as u64, Ordering::Relaxed);
        self.direct_bytes.fetch_add(direct as u64, Ordering::Relaxed);
        self.unfinished.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) struct Operation {
    pub peer: Peer,
    counters: Arc<OperationCounters>,
    /// The remote bytes.
    pub handle: RegionHandle,
    pub offset: u64,
    pub len: usize,
    /// Where the local bytes start: in their region, and in its block.
    pub start: usize,
    pub place: (Memory, usize),
    pub writes: bool,
    pub notice: Option<u64>,
    /// The bytes of direct transfers that the backend holds, and of those that it has confirmed.
    pub posted: AtomicUsize,
    pub confirmed: AtomicUsize,
    state: Mutex<Progress>,
}

struct Progress {
    local: Option<(Purpose, Region)>,
    outcome: Option<Outcome>,
    /// Some byte may have changed.
    begun: bool,
}

impl Operation {
    /// `range` is the start and length in `local`, or why it cannot be used. An operation that
    /// cannot succeed has its outcome at once.
    pub fn new(
        peer: &Peer,
        counters: Arc<OperationCounters>,
        purpose: Purpose,
        (handle, offset): (&RegionHandle, u64),
        local: Region,
        range: Result<(usize, usize)>,
    ) -> Arc<Operation> {
        let (start, len) = range.as_ref().map_or((0, 0), |range| *range);
        let (memory, at) = local.place();
        let (writes, notice) = match purpose {
            Purpose::Read(_) => (false, None),
            Purpose::Write(_, notice) => (true, notice),
        };
        let operation = Arc::new(Operation {
            peer: peer.clone(),
            counters,
            handle: *handle,
            offset,
            len,
            start,
            place: (memory, at + start),
            writes,
            notice,
            posted: AtomicUsize::new(0),
            confirmed: AtomicUsize::new(0),
            state: Mutex::new(Progress {
                local: Some((purpose, local)),
                outcome: None,
                begun: false,
            }),
        });
        operation.counters.unfinished.fetch_add(1, Ordering::Relaxed);
        // The owner checks again. This saves sending what it would refuse.
        match (range, handle.check(writes, offset, len as u64)) {
            (Err(error), _) => operation.fail(error),
            (_, Err(code)) => operation.answer(code),
            _ => {}
        }
        operation
    }

    pub fn with_region<T>(&self, work: impl FnOnce(&mut Region) -> T) -> T {
        let mut state = lock(&self.state);
        work(&mut state.local.as_mut().expect("the region leaves only in the destructor").1)
    }

    pub fn set_begun(&self, begun: bool) {
        lock(&self.state).begun = begun;
    }

    pub fn has_outcome(&self) -> bool {
        lock(&self.state).outcome.is_some()
    }

    /// `outcome` is told whether the operation has begun. The first outcome stands.
    fn end(&self, outcome: impl FnOnce(bool) -> Outcome) {
        let state = &mut *lock(&self.state);
        state.outcome.get_or_insert_with(|| outcome(state.begun));
    }

    pub fn fail(&self, error: Error) {
        let error =
            error.during(if self.writes { "write to" } else { "read from" }, self.peer.address());
        self.end(|begun| if begun { Outcome::Unknown(error) } else { Outcome::Refused(error) });
    }

    pub fn answer(&self, code: Code) {
        let refused = |cause: &str| Error::new(ErrorKind::Refused, cause);
        self.fail(match code {
            Code::DONE => return self.end(|_| Outcome::Done),
            Code::NO_REGION => refused("the peer has no such region")
                .with_remedy("the handle is revoked, or is another reactor's: get a new one"),
            Code::FORBIDDEN if self.writes => refused("the region is read-only"),
            Code::FORBIDDEN => refused("the region is write-only"),
            Code::OUT_OF_RANGE => refused(&format!(
                "{} bytes at offset {} are not within the region",
                self.len, self.offset
            )),
            Code::CLOSING => Error::new(ErrorKind::Closed, "the peer is closing the link"),
            Code::NO_MEMORY => Error::new(ErrorKind::OutOfResources, "the peer has no memory"),
            Code::CUT => refused("the region was revoked in the middle of the operation"),
            Code(other) => refused(&format!("the peer refused it, with code {other}")),
        });
    }

    /// `len` bytes from `at` on, for a backend that has been granted the `region`.
    pub fn part(self: &Arc<Operation>, at: usize, len: usize, region: Grant) -> Transfer {
        self.posted.fetch_add(len, Ordering::AcqRel);
        let address = region.address.wrapping_add(self.offset).wrapping_add(at as u64);
        Transfer::new(self.clone(), at..at + len, Grant::new(address, region.key))
    }

    /// The bytes of direct transfers that have neither succeeded nor failed.
    pub fn outstanding(&self) -> usize {
        self.posted.load(Ordering::Acquire)
    }
}

impl TransferOwner for Operation {
    fn is_write(&self) -> bool {
        self.writes
    }

    fn place(&self) -> (&Memory, Range<usize>) {
        (&self.place.0, self.place.1..self.place.1 + self.len)
    }

    fn part_confirmed(&self, len: usize) {
        self.confirmed.fetch_add(len, Ordering::AcqRel);
    }

    fn part_dropped(&self, len: usize) {
        self.posted.fetch_sub(len, Ordering::AcqRel);
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if !self.has_outcome() {
            self.fail(Error::new(ErrorKind::Closed, "the link has ended"));
        }
        let mut state = lock(&self.state);
        let Some(((purpose, region), outcome)) = state.local.take().zip(state.outcome.take())
        else {
            return;
        };
        let done = if matches!(outcome, Outcome::Done) { self.len } else { 0 };
        let direct = done.min(self.confirmed.load(Ordering::Acquire));
        self.counters.count_end(self.writes, done, direct);
        match purpose {
            Purpose::Read(promise) => promise.keep((outcome, region)),
            Purpose::Write(promise, _) => {
                drop(region);
                promise.keep(outcome);
            }
        }
    }
}
