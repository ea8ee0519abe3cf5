//! Where a link's senders, on any thread, leave frames for the reactor.
//!
//! The lock is taken once a page, and once a zero-copy message. A buffered message takes none: its
//! sender publishes it, and then reads `attention`. Whoever needs to see every published message
//! sets `attention`, passes the heavy fence, and then reads the pages. So either that reader sees
//! the message, or its sender sees the flag and comes for the lock.

mod drain;
mod fill;
mod frame;
mod lane;

use slab::Slab;

pub(crate) use frame::Frame;
use frame::FrameQueue;
pub(crate) use lane::LargeMessage;
use lane::SenderLane;

use crate::config::Config;
use crate::error::{Error, Result, SendError};
use crate::link::Terms;
use crate::memory::{BufferRef, Quota, Region};
use crate::peer::counters::Totals;
use crate::sync::{self, AtomicBool, Condvar, Mutex, MutexGuard, Ordering};
use crate::time::{NEVER, Nanos, nanos};

pub(crate) struct Outbox {
    /// Set while no flush timer runs, and once the link takes no more messages.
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
    stage: Stage,
    pub terms: Terms,
    most_pieces: usize,
    lanes: Slab<SenderLane>,
    queue: FrameQueue,

    /// Guarantees one page to each lane, and one more.
    quota: Quota,
    window: usize,
    /// Pages that are finished, but whose frames are not all confirmed.
    sealed: Vec<BufferRef>,
    most_sealed: usize,
    /// The bytes of unconfirmed messages that are sent in pieces, and copies for such messages.
    large: usize,
    copies: Vec<Region>,
    notes: usize,
    /// A sender has been told "full", and is owed an event.
    refused: bool,
    waiters: usize,

    flush_interval: Nanos,
    flush_due: Nanos,
    /// The open pages leave with the next credit. Until then, they keep filling.
    flushing: bool,

    close_deadline: Nanos,
    abort: Option<Error>,
    /// How the link ended.
    pub end: Option<(Totals, Result<()>)>,
}

impl Outbox {
    pub fn new(config: &Config, quota: Quota, window: usize) -> Outbox {
        let state = OutboxState {
            stage: Stage::Connecting,
            terms: Terms::default(),
            most_pieces: 0,
            lanes: Slab::new(),
            queue: FrameQueue::empty(),
            quota,
            window,
            sealed: Vec::new(),
            most_sealed: 1,
            large: 0,
            copies: Vec::new(),
            notes: 0,
            refused: false,
            waiters: 0,
            flush_interval: nanos(config.flush_interval),
            flush_due: NEVER,
            flushing: false,
            close_deadline: NEVER,
            abort: None,
            end: None,
        };
        Outbox {
            attention: AtomicBool::new(true),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, OutboxState> {
        sync::lock(&self.state)
    }

    /// Call after publishing a message. If true, the sender must call `published`.
    #[inline]
    pub fn wants_attention(&self) -> bool {
        sync::light_fence();
        self.attention.load(Ordering::Relaxed)
    }

    /// After this, every message that a sender was told is accepted is visible in its page.
    fn call_attention(&self, state: &OutboxState) {
        if !self.attention.swap(true, Ordering::Relaxed)
            && state.lanes.iter().any(|(_, lane)| lane.page.is_some())
        {
            sync::heavy_fence();
        }
    }

    /// Makes sure that what is published from now on leaves within the flush interval.
    /// True if that started the timer, which the reactor must be told.
    fn watch(&self, state: &mut OutboxState, now: impl FnOnce() -> Nanos) -> bool {
        // Without the heavy fence the flag stays set, and every message takes the lock.
        self.attention.store(!sync::has_heavy_fence(), Ordering::Relaxed);
        let starts = state.flush_due == NEVER && !state.flushing;
        if starts {
            state.flush_due = now() + state.flush_interval;
        }
        starts
    }

    /// Takes no more messages, and queues all that were accepted.
    pub fn shut(&self, state: &mut OutboxState) {
        if state.stage == Stage::Shut {
            return;
        }
        self.call_attention(state);
        for lane in state.lanes.iter_mut().map(|(_, lane)| lane) {
            lane.cut(&mut state.queue);
            state.sealed.extend(lane.page.take());
        }
        (state.stage, state.flush_due, state.flushing, state.refused) =
            (Stage::Shut, NEVER, false, false);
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

    /// True if a refused send is worth another try.
    pub fn is_worth_trying(&self) -> bool {
        self.stage != Stage::Connecting && !self.refused
    }

    fn has_room_for_large(&self) -> bool {
        self.large < self.window * self.terms.page_size
    }

    /// Sizes the quota to the pages in use. True if a lane may open another.
    fn has_room_for_page(&mut self) -> bool {
        self.sealed.retain(|page| !page.is_sole());
        let (lanes, sealed) = (self.lanes.len(), self.sealed.len());
        self.most_sealed =
            self.quota.adjust(lanes + self.window - 1, lanes + sealed).saturating_sub(lanes);
        sealed <= self.most_sealed
    }
}
