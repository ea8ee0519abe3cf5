//! The calling side.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::dialer::{ClientEvent, ClientOptions, Dialer};
use super::pipeline::{Arguments, Pipeline, PipelineState};
use super::table::{Table, Taker};
use super::wire::{NUMBER_BITS, Request};
use super::{CallFuture, Completion, MOST_CALLS, Reply, Ticket};
use crate::address::ToAddress;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::memory::Span;
use crate::patterns::wait::NEVER;
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::reactor::{Handle, Signal};

/// Calls one server, over one link. Clones share the link and its pipeline, on any thread.
/// Dropping the last one closes the link.
///
/// Calls that are started together share a frame. They leave on [`flush`](Client::flush), when
/// the caller looks for an outcome and finds none, or after the flush interval.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn ask(net: netio_core::Handle) -> netio_core::Result<()> {
/// let patience = Duration::from_secs(5);
/// let client = net.rpc_client("tcp://127.0.0.1:7000", 64)?;
/// for channel in 0..64u32 {
///     client.start_call(1, &channel.to_le_bytes(), patience)?;
/// }
/// for _ in 0..64 {
///     let done = client.recv(Duration::MAX)?;
///     println!("{:?}: {} bytes", done.ticket, done.outcome?.len());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "dropping the last clone of a client closes its link"]
pub struct Client(pub(super) Arc<Pipeline>);

impl Client {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        options: &ClientOptions,
        on_event: impl FnMut(ClientEvent) + Send + 'static,
    ) -> Result<Client> {
        let depth = options.depth;
        if !(1..=MOST_CALLS).contains(&depth) {
            let cause = format!("the depth is {depth}, but must be from 1 to {MOST_CALLS}");
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        let dialer = Dialer::new(handle, address.to_remote()?, options, Box::new(on_event));
        let sender = dialer.dial()?;
        // So that a ticket given to the wrong client is an error, not another call's outcome.
        let first = (u64::from(sender.peer().id()) % 0x7fff + 1) << NUMBER_BITS;
        let pipeline =
            Pipeline::new(handle.clone(), sender, Table::new(depth, first), options.follow);
        dialer.pipeline.get_or_init(|| Arc::downgrade(&pipeline));
        Ok(Client(pipeline))
    }

    /// The server's end of the link, with its counters. For a client that follows its server this
    /// is the first link, and [`ClientEvent::Opened`] names the later ones.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// Calls `method` and waits for its outcome. `timeout` includes any wait for the connection and
    /// for room.
    pub fn call(&self, method: u16, payload: &[u8], timeout: Duration) -> Result<Reply> {
        let arguments = Arguments { method, bytes: payload, spans: &[] };
        let ticket = self.start(arguments, timeout, Taker::Starter)?;
        let outcome = self.0.wait(NEVER, |state| state.table.take(ticket));
        outcome.expect("a wait without a limit ends only in its result")
    }

    /// As [`call`](Client::call), to `.await`. `timeout` runs from now.
    pub fn call_async<'a>(
        &'a self,
        method: u16,
        payload: &'a [u8],
        timeout: Duration,
    ) -> CallFuture<'a> {
        let arguments = Arguments { method, bytes: payload, spans: &[] };
        CallFuture::new(&self.0, arguments, self.0.deadline(timeout))
    }

    /// Starts a call, or says at once why not. It has one outcome within `timeout`.
    #[inline]
    pub fn try_call(
        &self,
        method: u16,
        payload: &[u8],
        timeout: Duration,
    ) -> Result<Ticket, SendError> {
        self.try_call_spans(method, payload, &[], timeout)
    }

    /// As [`try_call`](Client::try_call), with a payload of `header` and then `spans`, which are
    /// sent as by [`Sender::try_send_spans`](crate::Sender::try_send_spans).
    ///
    /// The outcome of a call that is answered waits for its spans to come back. After its
    /// deadline or a loss they may be [lent](crate::Region::is_lent) for longer.
    #[inline]
    pub fn try_call_spans(
        &self,
        method: u16,
        header: &[u8],
        spans: &[Span<'_>],
        timeout: Duration,
    ) -> Result<Ticket, SendError> {
        let (arguments, deadline) =
            (Arguments { method, bytes: header, spans }, self.0.deadline(timeout));
        let mut state = self.0.lock_unless_inherited().ok_or(SendError::Closed)?;
        self.0.start(&mut state, arguments, deadline, Taker::Anyone)
    }

    /// As [`try_call`](Client::try_call), but waits for the connection and for room, which uses
    /// up some of `timeout`.
    pub fn start_call(&self, method: u16, payload: &[u8], timeout: Duration) -> Result<Ticket> {
        self.start_call_spans(method, payload, &[], timeout)
    }

    /// As [`try_call_spans`](Client::try_call_spans), but waits like
    /// [`start_call`](Client::start_call).
    pub fn start_call_spans(
        &self,
        method: u16,
        header: &[u8],
        spans: &[Span<'_>],
        timeout: Duration,
    ) -> Result<Ticket> {
        self.start(Arguments { method, bytes: header, spans }, timeout, Taker::Anyone)
    }

    fn start(&self, arguments: Arguments<'_>, timeout: Duration, taker: Taker) -> Result<Ticket> {
        let deadline = self.0.deadline(timeout);
        self.0.retry_until(deadline, |state| self.0.start(state, arguments, deadline, taker))
    }

    /// Makes a call that has no outcome and takes no place in the pipeline, or says at once why
    /// not. It keeps its order among the others, and [`close`](Client::close) confirms it.
    pub fn try_call_one_way(&self, method: u16, payload: &[u8]) -> Result<(), SendError> {
        one_way(&mut *self.0.lock_unless_inherited().ok_or(SendError::Closed)?, method, payload)
    }

    /// As [`try_call_one_way`](Client::try_call_one_way), but waits up to `timeout` for the
    /// connection and for room.
    pub fn call_one_way(&self, method: u16, payload: &[u8], timeout: Duration) -> Result<()> {
        self.0.retry_until(self.0.deadline(timeout), |state| one_way(state, method, payload))
    }

    /// Sends the calls that have been started, without waiting for more. Returns at once.
    pub fn flush(&self) {
        self.0.lock_unless_inherited().iter_mut().for_each(|state| state.flush());
    }

    /// The outcome of a call, if it has one now. A ticket that is not in flight gives an error of
    /// kind [`InvalidInput`](ErrorKind::InvalidInput).
    pub fn poll(&self, ticket: Ticket) -> Option<Result<Reply>> {
        self.find_or_flush(|state| self.claim(state, ticket))
    }

    /// Waits for the outcome of a call, which comes by its deadline.
    pub fn wait(&self, ticket: Ticket) -> Result<Reply> {
        self.0.may_block()?;
        let outcome = self.0.wait(NEVER, |state| self.claim(state, ticket));
        outcome.expect("a wait without a limit ends only in its result")
    }

    pub(super) fn claim(&self, state: &mut PipelineState, ticket: Ticket) -> Option<Result<Reply>> {
        if state.table.is_shared(ticket) {
            return state.table.take(ticket);
        }
        let cause = "the ticket is not this client's, or its outcome has been taken";
        Some(Err(Error::new(ErrorKind::InvalidInput, cause).during("call", self.peer().address())))
    }

    /// The next outcome of any call with a ticket, if there is one now.
    #[inline]
    pub fn try_recv(&self) -> Option<Completion> {
        self.find_or_flush(|state| {
            let completion = state.table.pop();
            if completion.is_none() && !state.is_finished() {
                self.0.announced.clear();
            }
            completion
        })
    }

    /// Waits for the next outcome of any call with a ticket. Fails with
    /// [`TimedOut`](ErrorKind::TimedOut), or with [`Closed`](ErrorKind::Closed) once there can be
    /// no more.
    pub fn recv(&self, timeout: Duration) -> Result<Completion> {
        self.0.may_block()?;
        let nothing =
            || Err(Error::new(ErrorKind::TimedOut, format_args!("no call ended in {timeout:?}")));
        let result = self.0.wait(self.0.deadline(timeout), next_outcome).unwrap_or_else(nothing);
        result.map_err(|error| error.during("call", self.peer().address()))
    }

    #[inline]
    pub(super) fn find_or_flush<T>(
        &self,
        find: impl FnOnce(&mut PipelineState) -> Option<T>,
    ) -> Option<T> {
        let mut state = self.0.lock_unless_inherited()?;
        let found = find(&mut state);
        match found {
            Some(_) => self.0.release(state),
            None => state.flush(),
        }
        found
    }

    /// Raises `signal` now, and whenever a call may have ended or the link may have room. Its
    /// callback can then use the methods that do not block. It is kept until the link has
    /// ended, or another is set.
    pub fn set_signal(&self, signal: Signal) {
        let Some(mut state) = self.0.lock_unless_inherited() else { return };
        signal.raise();
        // The table settles after the link has its totals, and under this lock.
        let over = state.is_over() && state.table.is_settled();
        state.signal = Some(signal).filter(|_| !over);
    }

    /// The calls whose outcome has not been taken.
    pub fn in_flight(&self) -> usize {
        self.0.lock_unless_inherited().map_or(0, |state| state.table.in_flight())
    }

    /// The answers that were discarded, because their call had timed out or was given up.
    pub fn late_answers(&self) -> u64 {
        self.0.lock_unless_inherited().map_or(0, |state| state.late_answers)
    }

    /// Waits for the calls in flight to end, and closes the link, all within `timeout`. `Ok` means
    /// that the server has had every call. Outcomes can still be taken afterwards. For a client that
    /// follows its server, the result is that of the last link.
    pub fn close(&self, timeout: Duration) -> Result<Totals> {
        self.0.may_block()?;
        let limit = self.0.deadline(timeout);
        self.0.wait(limit, |state| state.table.is_settled().then_some(()));
        self.0.stop_following().close(Duration::from_nanos(limit.saturating_sub(self.0.now())))
    }
}

/// What `recv` returns, unless it must wait.
pub(super) fn next_outcome(state: &mut PipelineState) -> Option<Result<Completion>> {
    match state.table.pop() {
        None if state.is_finished() => {
            Some(Err(Error::new(ErrorKind::Closed, "the link has ended")))
        }
        completion => completion.map(Ok),
    }
}

fn one_way(state: &mut PipelineState, method: u16, payload: &[u8]) -> Result<(), SendError> {
    state.unflushed = true;
    let sent = state.sender.try_send(Request::OneWay { method }.label(), payload);
    sent.map_err(|refusal| state.allow_for_next_link(refusal))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client(of {:?})", self.peer())
    }
}
