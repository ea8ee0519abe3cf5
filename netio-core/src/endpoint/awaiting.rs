//! Sends and closes as plain futures, which work with any executor.

use std::time::Duration;

use super::retry::unless_passing;
use super::sender::Sender;
use crate::error::{Result, SendError};
use crate::memory::Span;
use crate::peer::Peer;
use crate::peer::counters::Totals;
use crate::wire::index::Label;

impl Sender {
    /// As [`send`](Sender::send), to `.await`, with no timeout. The message is accepted in the poll
    /// that returns `Ok`, so a future that is dropped has sent nothing.
    ///
    /// It yields only when the link has no room. The reactor must run meanwhile: on a thread of its
    /// own, or [driven](crate::Reactor::drive) by the same executor.
    pub async fn send_async(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<()> {
        let label = label.into();
        self.until_taken(|sender| sender.try_send(label, data)).await
    }

    /// As [`send_spans`](Sender::send_spans), to `.await` like [`send_async`](Sender::send_async).
    pub async fn send_spans_async(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<()> {
        let label = label.into();
        self.until_taken(|sender| sender.try_send_spans(label, header, spans, key)).await
    }

    async fn until_taken(
        &mut self,
        mut attempt: impl FnMut(&mut Sender) -> Result<(), SendError>,
    ) -> Result<()> {
        if attempt(self).is_ok() {
            return Ok(());
        }
        let peer = self.peer.clone();
        let result = peer.0.tasks.until(|| unless_passing(attempt(self))).await;
        result.map_err(|refusal| peer.explain(refusal))
    }

    /// As [`Peer::close_async`].
    pub async fn close_async(&mut self, timeout: Duration) -> Result<Totals> {
        self.peer.close_async(timeout).await
    }
}

impl Peer {
    /// As [`close`](Peer::close), to `.await`. The close starts at the first poll, and goes on if
    /// the future is dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<Totals> {
        self.0.reactor.check_process()?;
        self.start_close(timeout);
        let totals = self.0.tasks.until(|| self.totals()).await;
        self.error().map_or(Ok(totals), Err)
    }

    /// As [`wait_connected`](Peer::wait_connected), to `.await`. It ends by the connect timeout.
    pub async fn wait_connected_async(&self) -> Result<()> {
        self.0.reactor.check_process()?;
        let outcome = || match (self.0.introduction.get(), self.totals()) {
            (Some(_), ended) if ended.is_some() || self.max_message().is_some() => Some(Ok(())),
            (_, ended) => ended.map(|_| Err(self.explain(SendError::Closed))),
        };
        self.0.tasks.until(outcome).await
    }
}
