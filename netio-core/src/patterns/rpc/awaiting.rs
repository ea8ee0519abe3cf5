//! A client's outcomes for tasks and for other event loops.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::client::{Client, next_outcome};
use super::pipeline::PipelineState;
use super::reply::{Completion, Reply, Ticket};
use crate::error::Result;
use crate::peer::counters::Totals;

impl Client {
    async fn until<T>(&self, find: impl Fn(&mut PipelineState) -> Option<Result<T>>) -> Result<T> {
        if self.0.handle.is_inherited() {
            self.0.may_block()?;
        }
        let result = self.0.announced.until(|| self.find_or_flush(&find)).await;
        // Another task may be waiting to learn that this outcome was the last.
        if self.is_finished() {
            self.0.announced.notify();
        }
        result.map_err(|error| error.during("call", self.peer().address()))
    }

    /// As [`recv`](Client::recv), to `.await`, with no timeout. An outcome is taken only in the
    /// poll that returns it, so dropping the future loses nothing.
    pub async fn recv_async(&self) -> Result<Completion> {
        self.until(next_outcome).await
    }

    /// As [`wait`](Client::wait), to `.await`. If the future is dropped, the ticket stays good.
    pub async fn wait_async(&self, ticket: Ticket) -> Result<Reply> {
        self.until(|state| self.claim(state, ticket)).await
    }

    /// As [`close`](Client::close), to `.await`.
    pub async fn close_async(&self, timeout: Duration) -> Result<Totals> {
        let (pipeline, limit) = (
            self.0.clone(),
            self.0.now().saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX)),
        );
        let _alarm = self.0.handle.after(timeout, move || pipeline.announced.notify());
        self.until(|state| (state.table.is_settled() || self.0.now() >= limit).then_some(Ok(())))
            .await?;
        let left = Duration::from_nanos(limit.saturating_sub(self.0.now()));
        self.0.stop_following().close_async(left).await
    }

    /// As [`Inbox::descriptor`](crate::Inbox::descriptor): when it is readable, call
    /// [`try_recv`](Client::try_recv) until that gives `None`. It also becomes readable when the
    /// link may have room.
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.0.announced.descriptor()
    }

    /// True if the last link has ended, and every outcome of a call with a ticket has been taken.
    pub fn is_finished(&self) -> bool {
        self.0.lock_unless_inherited().is_none_or(|state| state.is_finished())
    }
}
