//! What a client's threads share with its reactor: the table, the sender, and who waits for them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::task::Waker;
use std::time::Duration;

use super::Ticket;
use super::table::{Table, Taker};
use super::wire::Request;
use crate::endpoint::Sender;
use crate::endpoint::pattern::{Notifier, retry_until};
use crate::error::{Error, ErrorKind, SendError};
use crate::memory::Span;
use crate::patterns::wait::{MILLISECOND, NEVER, Nanos, deadline, lock, wait_until};
use crate::peer::Peer;
use crate::reactor::{Handle, Signal, Watch};

/// Checking the deadlines visits every slot, so two checks are at least this far apart.
const ALARM_GAP: Nanos = MILLISECOND;

pub(super) struct Pipeline {
    pub handle: Handle,
    /// The first link. The current one is the sender's.
    pub peer: Peer,
    /// For tasks and the descriptor: a call may have ended, or the link may have room.
    pub announced: Notifier,
    state: Mutex<PipelineState>,
    changed: Condvar,
    me: Weak<Pipeline>,
}

pub(super) struct PipelineState {
    pub sender: Sender,
    /// Another link will follow the sender's.
    pub follows: bool,
    pub table: Table,
    /// Something has been sent since the last flush.
    pub unflushed: bool,
    pub late_answers: u64,
    /// Futures that wait for room, by order of arrival, with their deadlines. Only the first is
    /// woken, and it wakes the next when it leaves.
    pub queue: BTreeMap<u64, (Nanos, Option<Waker>)>,
    pub signal: Option<Signal>,
    /// A thread waits on `changed`, and has not been notified yet.
    asleep: bool,
    /// When the deadlines are next checked, and the timer that does it. No call's deadline is more
    /// than `ALARM_GAP` earlier.
    alarm: (Nanos, Option<Watch>),
}

/// What a call carries.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    pub method: u16,
    pub bytes: &'a [u8],
    pub spans: &'a [Span<'a>],
}

impl PipelineState {
    /// True if the last link has ended.
    pub fn is_over(&self) -> bool {
        !self.follows && self.sender.peer().totals().is_some()
    }

    /// True if there can be no more outcomes of calls with a ticket.
    pub fn is_finished(&self) -> bool {
        !self.table.has_shared() && self.is_over()
    }

    /// A link that another will follow is only not connected.
    #[cold]
    pub fn allow_for_next_link(&self, refusal: SendError) -> SendError {
        if refusal == SendError::Closed && self.follows { SendError::NotConnected } else { refusal }
    }

    #[inline]
    pub fn flush(&mut self) {
        if mem::take(&mut self.unflushed) {
            self.sender.flush();
        }
    }
}

impl Pipeline {
    pub fn new(handle: Handle, sender: Sender, table: Table, follows: bool) -> Arc<Pipeline> {
        let peer = sender.peer().clone();
        let state = Mutex::new(PipelineState {
            sender,
            follows,
            table,
            unflushed: false,
            late_answers: 0,
            queue: BTreeMap::new(),
            signal: None,
            asleep: false,
            alarm: (NEVER, None),
        });
        let (changed, announced) = Default::default();
        Arc::new_cyclic(|me| Pipeline { handle, peer, announced, state, changed, me: me.clone() })
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, PipelineState> {
        lock(&self.state)
    }

    /// In a forked child, the lock may be held by a thread that is not there.
    #[inline]
    pub fn lock_unless_inherited(&self) -> Option<MutexGuard<'_, PipelineState>> {
        (!self.handle.is_inherited()).then(|| self.lock())
    }

    /// Makes the current link the last, and returns it.
    pub fn stop_following(&self) -> Peer {
        let mut state = self.lock();
        state.follows = false;
        let peer = state.sender.peer().clone();
        self.announce(state);
        peer
    }

    /// Moves to a new link, unless the client has been closed meanwhile.
    pub fn replace_sender(&self, mut sender: Sender) {
        let mut state = self.lock();
        if state.follows {
            mem::swap(&mut state.sender, &mut sender);
        }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.handle.now_nanos()
    }

    #[inline]
    pub fn deadline(&self, timeout: Duration) -> Nanos {
        self.handle.deadline_nanos(timeout)
    }

    #[inline]
    pub fn start(
        &self,
        state: &mut PipelineState,
        Arguments { method, bytes, spans }: Arguments<'_>,
        deadline: Nanos,
        taker: Taker,
    ) -> Result<Ticket, SendError> {
        let Some(ticket) = state.table.vacancy() else {
            state.flush();
            // Calls fill the table, so the link has been connected.
            let is_open = state.sender.peer().is_open();
            return Err(state.allow_for_next_link(if is_open {
                SendError::Full
            } else {
                SendError::Closed
            }));
        };
        let label = Request::Call { number: ticket.0, method }.label();
        let sent = if spans.is_empty() {
            state.sender.try_send(label, bytes)
        } else {
            state.sender.try_send_spans(label, bytes, spans, ticket.0)
        };
        sent.map_err(|refusal| state.allow_for_next_link(refusal))?;
        state.table.insert(method, deadline, taker, !spans.is_empty());
        state.unflushed = true;
        self.check_deadlines_by(state, deadline);
        Ok(ticket)
    }

    /// Makes sure that the deadlines are looked at by `due`. Calls with one timeout share one timer
    /// for that long.
    #[inline]
    pub fn check_deadlines_by(&self, state: &mut PipelineState, due: Nanos) {
        if due + ALARM_GAP < state.alarm.0 {
            self.set_alarm(state, due);
        }
    }

    #[cold]
    fn set_alarm(&self, state: &mut PipelineState, due: Nanos) {
        let (me, delay) = (self.me.clone(), Duration::from_nanos(due.saturating_sub(self.now())));
        let ring = move || me.upgrade().into_iter().for_each(|me| me.expire(me.lock()));
        state.alarm = (due, Some(self.handle.after(delay, ring)));
    }

    fn expire(&self, mut guard: MutexGuard<'_, PipelineState>) {
        let (state, now) = (&mut *guard, self.now());
        let mut next = state.table.expire(now, |method| timed_out(&self.peer, method));
        for (deadline, waker) in state.queue.values_mut() {
            if *deadline <= now {
                state.table.wakers.extend(waker.take());
            } else {
                next = next.min(*deadline);
            }
        }
        state.alarm = (NEVER, None);
        if next != NEVER {
            self.set_alarm(state, next.max(now + ALARM_GAP));
        }
        self.announce(guard);
    }

    /// Releases the lock after the reactor has changed something.
    pub fn announce(&self, mut state: MutexGuard<'_, PipelineState>) {
        state.signal.iter().for_each(Signal::raise);
        state.advance_queue();
        self.wake(state);
        self.announced.notify();
    }

    /// Releases the lock after a slot may have become free.
    #[inline]
    pub fn release(&self, mut state: MutexGuard<'_, PipelineState>) {
        if state.asleep || !state.queue.is_empty() {
            state.advance_queue();
            self.wake(state);
        }
    }

    /// A waker is the user's code, so it runs without the lock.
    pub fn wake(&self, mut state: MutexGuard<'_, PipelineState>) {
        let asleep = mem::take(&mut state.asleep);
        let wakers = (!state.table.wakers.is_empty()).then(|| mem::take(&mut state.table.wakers));
        drop(state);
        if asleep {
            self.changed.notify_all();
        }
        if let Some(mut wakers) = wakers {
            wakers.drain(..).for_each(Waker::wake);
            let spare = &mut self.lock().table.wakers;
            if spare.capacity() == 0 {
                *spare = wakers;
            }
        }
    }

    /// Flushes, and blocks until `done` gives something or the clock reaches `limit`.
    pub fn wait<T>(
        &self,
        limit: Nanos,
        mut done: impl FnMut(&mut PipelineState) -> Option<T>,
    ) -> Option<T> {
        let (mut state, mut expired) = (self.lock(), false);
        loop {
            if let Some(result) = done(&mut state) {
                self.release(state);
                return Some(result);
            }
            if expired {
                return None;
            }
            state = self.sleep(state, limit);
            expired = self.now() >= limit;
        }
    }

    /// Flushes, and blocks until something may have changed or the clock reaches `limit`.
    fn sleep<'a>(
        &'a self,
        mut state: MutexGuard<'a, PipelineState>,
        limit: Nanos,
    ) -> MutexGuard<'a, PipelineState> {
        state.flush();
        // The reactor expires calls. If it is stuck, or nobody runs it, the waiting thread does.
        let (now, overdue) = (self.now(), state.alarm.0.saturating_add(100 * MILLISECOND));
        if now >= overdue {
            self.expire(state);
            return self.lock();
        }
        state.asleep = true;
        let until = deadline(Duration::from_nanos(limit.min(overdue).saturating_sub(now)));
        wait_until(&self.changed, state, until).unwrap_or_else(|state| state)
    }

    /// Blocks while `attempt` is refused for lack of room or of a connection.
    pub fn retry_until<T>(
        &self,
        limit: Nanos,
        mut attempt: impl FnMut(&mut PipelineState) -> Result<T, SendError>,
    ) -> Result<T, Error> {
        self.may_block()?;
        // `limit` is also the call's deadline, so the wait follows the reactor's clock.
        let mut expired = false;
        let wait = |state, _| {
            let state = (!expired).then(|| self.sleep(state, limit));
            expired = self.now() >= limit;
            state
        };
        retry_until(self.lock(), Duration::MAX, |state| attempt(state), wait)
            .map_err(|refusal| self.explain(&self.lock(), refusal))
    }

    #[inline]
    pub fn may_block(&self) -> Result<(), Error> {
        self.handle.check_may_block().map_err(|error| error.during("call", self.peer.address()))
    }

    /// The error of a call that was never sent.
    pub fn explain(&self, state: &PipelineState, refusal: SendError) -> Error {
        let error = match refusal {
            SendError::Full => {
                Error::new(ErrorKind::TimedOut, "there was no room for the call by its deadline")
                    .with_remedy("take the outcomes of earlier calls, or raise the depth")
            }
            SendError::Closed => state.sender.peer().error().unwrap_or_else(|| refusal.into()),
            _ => refusal.into(),
        };
        error.during("call", self.peer.address())
    }
}

impl PipelineState {
    /// Has the first future in the queue try again, if that could work.
    pub fn advance_queue(&mut self) {
        if let Some(mut first) = self.queue.first_entry()
            && (self.table.has_room() || !(self.follows || self.sender.peer().is_open()))
        {
            self.table.wakers.extend(first.get_mut().1.take());
        }
    }
}

fn timed_out(peer: &Peer, method: u16) -> Error {
    Error::new(ErrorKind::TimedOut, format_args!("method {method} had no answer by its deadline"))
        .during("call", peer.address())
}
