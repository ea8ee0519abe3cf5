//! Where a link's senders, on any thread, leave frames for the reactor.
//!
//! Each sender has a *lane*: its open page, and what it has sent that is not confirmed yet. The lock
//! is taken once a page, and once a zero-copy message. `flush.rs` says how a copied message goes
//! without it.

mod drain;
mod fill;
mod flush;
mod frame;
mod gauge;
mod lane;
mod loans;
mod room;

use std::sync::Arc;

use flush::LockFreeSends;
use frame::FrameQueue;
pub(crate) use frame::{Frame, Loan};
use gauge::Gauge;
pub(crate) use lane::LargeMessage;
use lane::SenderLane;
pub(crate) use loans::lendable;
use slab::Slab;

use super::counters::{PeerCounters, Totals};
use super::shared::Shared;
use crate::config::Config;
use crate::error::{Error, Result, SendError};
use crate::link::Terms;
use crate::memory::{Quota, Region};
use crate::sync::{self, AtomicBool, Condvar, Mutex, MutexGuard};
use crate::time::{NEVER, Nanos, nanos};

pub(crate) struct Outbox {
    /// Set while a sender must take the lock after each message.
    attention: AtomicBool,
    state: Mutex<OutboxState>,
    changed: Condvar,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Connecting,
    Open,
    Shut,
}

pub(crate) struct OutboxState {
    reactor: Arc<Shared>,
    stage: Stage,
    pub terms: Terms,
    most_pieces: usize,
    /// The transport may lend spans of shared regions.
    pub lends: bool,
    /// The transport moves two full pages together faster than one after the other.
    pub prefers_pairs: bool,
    /// A lane outlives its sender until all that it sent has been confirmed.
    lanes: Slab<SenderLane>,
    senders: usize,
    queue: FrameQueue,

    /// Guarantees one unit to each sender, and one more.
    quota: Quota,
    /// The most that may be unconfirmed, in pages of the agreed size.
    window: usize,
    /// The longest frame that the peer can take now.
    pub advised_frame: usize,
    /// The longest frame that the path is likely to take by the time that a new page is full.
    pub paced_frame: usize,
    /// How many pages of the size last opened may be unconfirmed.
    depth: usize,
    /// A sender with nothing in flight has found no buffer in the pool.
    lacks_buffer: bool,
    /// Memory for copies of messages that are sent in pieces.
    copies: Vec<Region>,
    notes: usize,
    /// A note has been refused as full, and is owed an event.
    note_refused: bool,
    waiters: usize,
    gauge: Gauge,

    lock_free: LockFreeSends,
    flush_interval: Nanos,
    flush_due: Nanos,
    /// When a page was last flushed or opened.
    last_cut: Nanos,
    /// Some lane is to be flushed.
    flushing: bool,

    close_deadline: Nanos,
    abort: Option<Error>,
    /// As of the reactor's last look at the link, for which it takes this lock anyway.
    pub counters: PeerCounters,
    /// How the link ended.
    pub end: Option<(Totals, Result<()>)>,
}

impl Outbox {
    pub fn new(reactor: &Arc<Shared>, config: &Config) -> Result<Outbox> {
        let state = OutboxState {
            reactor: reactor.clone(),
            stage: Stage::Connecting,
            terms: Terms::default(),
            most_pieces: 0,
            lends: false,
            prefers_pairs: false,
            lanes: Slab::new(),
            senders: 0,
            queue: FrameQueue::default(),
            quota: reactor.pool.reserve(0)?,
            window: config.window,
            advised_frame: usize::MAX,
            paced_frame: usize::MAX,
            depth: 1,
            lacks_buffer: false,
            copies: Vec::new(),
            notes: 0,
            note_refused: false,
            waiters: 0,
            gauge: Gauge::default(),
            lock_free: LockFreeSends::OFF,
            flush_interval: nanos(config.flush_interval),
            flush_due: NEVER,
            last_cut: 0,
            flushing: false,
            close_deadline: NEVER,
            abort: None,
            counters: PeerCounters::default(),
            end: None,
        };
        Ok(Outbox {
            attention: AtomicBool::new(true),
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, OutboxState> {
        sync::lock(&self.state)
    }

    /// Takes no more messages, and queues all that were accepted.
    pub fn shut(&self, state: &mut OutboxState) {
        if state.stage == Stage::Shut {
            return;
        }
        self.see_all_messages(state);
        for (_, lane) in &mut state.lanes {
            lane.seal(&mut state.queue);
            (lane.flushing, lane.refused) = (false, None);
        }
        (state.stage, state.flush_due, state.flushing) = (Stage::Shut, NEVER, false);
        (state.note_refused, state.lacks_buffer) = (false, false);
        state.quota.leave_line();
        self.notify(state);
    }

    /// Asks the reactor to end the link by `deadline`, or with `abort` at once.
    pub fn close(&self, deadline: Nanos, abort: Option<Error>) {
        let mut state = self.lock();
        self.shut(&mut state);
        state.close_deadline = state.close_deadline.min(deadline);
        state.abort = state.abort.take().or(abort);
    }

    fn notify(&self, state: &OutboxState) {
        if state.waiters > 0 {
            self.changed.notify_all();
        }
    }

    /// Blocks until `done` gives something, or `deadline` passes.
    pub fn wait<T>(
        &self,
        deadline: std::time::Instant,
        done: impl Fn(&OutboxState) -> Option<T>,
    ) -> Option<T> {
        let mut state = self.lock();
        state.waiters += 1;
        let mut result = done(&state);
        let mut expired = false;
        while result.is_none() && !expired {
            let woken = sync::wait_until(&self.changed, state, deadline);
            expired = woken.is_err();
            state = woken.unwrap_or_else(|state| state);
            result = done(&state);
        }
        state.waiters -= 1;
        result
    }
}

impl OutboxState {
    pub fn check_open(&self) -> Result<(), SendError> {
        match self.stage {
            Stage::Connecting => Err(SendError::NotConnected),
            Stage::Open => Ok(()),
            Stage::Shut => Err(SendError::Closed),
        }
    }

    /// True if a send that was refused on this lane is worth another try.
    pub fn is_worth_trying(&self, lane: usize) -> bool {
        self.stage != Stage::Connecting && self.lanes[lane].refused.is_none() && !self.note_refused
    }
}
