//! One read or write, shared by all that may touch its memory. The last to let go reports it.

use std::sync::Arc;

use super::pending::Promise;
use super::wire::Code;
use super::{Outcome, RegionHandle};
use crate::memory::Memory;
use crate::sync::{AtomicUsize, Mutex, Ordering, lock};
use crate::{Error, ErrorKind, Peer, Region, Result};

pub(super) enum Purpose {
    Read(Promise<(Outcome, Region)>),
    /// With the value of its notice.
    Write(Promise<Outcome>, Option<u64>),
}

pub(super) struct Job {
    pub peer: Peer,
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
    state: Mutex<State>,
}

struct State {
    local: Option<(Purpose, Region)>,
    outcome: Option<Outcome>,
    /// Some byte may have changed.
    begun: bool,
}

impl Job {
    /// `range` is the start and length in `local`, or why it cannot be used.
    pub fn submit(
        peer: &Peer,
        purpose: Purpose,
        (handle, offset): (&RegionHandle, u64),
        local: Region,
        range: Result<(usize, usize)>,
    ) {
        let (start, len) = range.as_ref().map_or((0, 0), |range| *range);
        let (memory, at) = local.place();
        let (writes, notice) = match purpose {
            Purpose::Read(_) => (false, None),
            Purpose::Write(_, notice) => (true, notice),
        };
        let job = Arc::new(Job {
            peer: peer.clone(),
            handle: *handle,
            offset,
            len,
            start,
            place: (memory, at + start),
            writes,
            notice,
            posted: AtomicUsize::new(0),
            confirmed: AtomicUsize::new(0),
            state: Mutex::new(State { local: Some((purpose, local)), outcome: None, begun: false }),
        });
        peer.0.desk.count_job();
        // The owner checks again. This saves sending what it would refuse.
        match (range, handle.check(writes, offset, len as u64)) {
            (Err(error), _) => job.fail(error),
            (_, Err(code)) => job.answer(code),
            _ => peer.hand_in(job),
        }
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

    /// `outcome` is told whether the job has begun. The first outcome stands.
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

    /// The bytes of direct transfers that have neither succeeded nor failed.
    pub fn outstanding(&self) -> usize {
        self.posted.load(Ordering::Acquire)
    }
}

impl Drop for Job {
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
        self.peer.0.desk.count_end(self.writes, done, direct);
        match purpose {
            Purpose::Read(promise) => promise.keep((outcome, region)),
            Purpose::Write(promise, _) => {
                drop(region);
                promise.keep(outcome);
            }
        }
    }
}
