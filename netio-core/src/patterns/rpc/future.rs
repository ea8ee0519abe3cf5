//! A call as a plain `Future`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::pipeline::{Arguments, Pipeline};
use super::table::Taker;
use super::{Reply, Ticket};
use crate::error::{Result, SendError};
use crate::patterns::wait::Nanos;

/// A call from [`Client::call_async`](super::Client::call_async). It works with any executor.
///
/// The call is sent at the first poll that finds a connection and room. Dropping the future frees
/// its place in the pipeline; the server may still run the method.
///
/// ```
/// # use std::time::Duration;
/// # use netio_core::{Result, rpc::Client};
/// async fn status(client: &Client) -> Result<Vec<u8>> {
///     Ok(client.call_async(1, b"status", Duration::from_secs(5)).await?.to_vec())
/// }
/// ```
#[must_use = "nothing is sent until it is polled"]
pub struct CallFuture<'a> {
    pipeline: &'a Pipeline,
    arguments: Arguments<'a>,
    deadline: Nanos,
    step: Step,
}

#[derive(Clone, Copy)]
enum Step {
    New,
    /// With its key in the queue for room.
    Queued(u64),
    Sent(Ticket),
    Over,
}

impl<'a> CallFuture<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, arguments: Arguments<'a>, deadline: Nanos) -> Self {
        CallFuture { pipeline, arguments, deadline, step: Step::New }
    }
}

impl Future for CallFuture<'_> {
    type Output = Result<Reply>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Reply>> {
        let CallFuture { pipeline, arguments, deadline, step } = self.get_mut();
        if pipeline.handle.is_inherited() {
            return Poll::Ready(Err(pipeline
                .may_block()
                .expect_err("an inherited handle never blocks")));
        }
        // Cloning or dropping a waker is the user's code, so it happens outside the lock.
        let mut waker = Some(context.waker().clone());
        let (mut replaced, mut result) = (None, Poll::Pending);
        let mut state = pipeline.lock();
        if let Step::New | Step::Queued(_) = *step {
            let last = state.queue.last_key_value().map(|(key, _)| *key);
            let key =
                if let Step::Queued(key) = *step { key } else { last.map_or(0, |key| key + 1) };
            replaced = state.queue.remove(&key);
            // Futures that have waited longer for room go first.
            let started = if state.queue.first_key_value().is_some_and(|(first, _)| *first < key) {
                Err(SendError::Full)
            } else {
                pipeline.start(&mut state, *arguments, *deadline, Taker::Starter)
            };
            match started {
                Ok(ticket) => *step = Step::Sent(ticket),
                Err(SendError::Full | SendError::NotConnected) if pipeline.now() < *deadline => {
                    state.queue.insert(key, (*deadline, waker.take()));
                    pipeline.check_deadlines_by(&mut state, *deadline);
                    *step = Step::Queued(key);
                    drop(state);
                    return Poll::Pending;
                }
                Err(refusal) => result = Poll::Ready(Err(pipeline.explain(&state, refusal))),
            }
        }
        if let Step::Sent(ticket) = *step {
            match state.table.take(ticket) {
                Some(outcome) => result = Poll::Ready(outcome),
                None => {
                    waker = waker.and_then(|waker| state.table.watch(ticket, waker));
                    // The reactor sends it, together with the calls of the other tasks that are ready.
                    state.sender.flush_soon();
                }
            }
        }
        if result.is_ready() {
            *step = Step::Over;
        }
        pipeline.release(state);
        drop((waker, replaced));
        result
    }
}

impl Drop for CallFuture<'_> {
    fn drop(&mut self) {
        if matches!(self.step, Step::New | Step::Over) || self.pipeline.handle.is_inherited() {
            return;
        }
        let mut state = self.pipeline.lock();
        let waker = match self.step {
            Step::Queued(key) => state.queue.remove(&key).and_then(|(_, waker)| waker),
            Step::Sent(ticket) => state.table.cancel(ticket),
            _ => None,
        };
        self.pipeline.release(state);
        drop(waker);
    }
}

impl fmt::Debug for CallFuture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CallFuture(method {})", self.arguments.method)
    }
}
