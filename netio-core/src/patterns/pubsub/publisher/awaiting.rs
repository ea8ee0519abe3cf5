//! A publisher's calls as futures, for any executor.
//!
//! A message is accepted only in the poll that returns `Ok`. So a future that is dropped sooner has
//! published nothing, and can be raced against a timer.

use std::time::Duration;

use super::Publisher;
use crate::error::{Result, SendError};
use crate::memory::Span;
use crate::wire::index::Label;

impl Publisher {
    /// As [`publish`](Publisher::publish), to `.await`, with no timeout. If the future is dropped
    /// before it is ready, nobody has the message.
    pub async fn publish_async(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<()> {
        let label = label.into();
        self.retry(|publisher| publisher.try_publish(label, data)).await
    }

    /// As [`publish_spans`](Publisher::publish_spans), to `.await`, with no timeout.
    pub async fn publish_spans_async(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<()> {
        let label = label.into();
        self.retry(|publisher| publisher.try_publish_spans(label, header, spans, key)).await
    }

    /// As [`wait_writable`](Publisher::wait_writable), to `.await`, with no timeout. With it, any
    /// `try_` call can be awaited.
    pub async fn wait_writable_async(&mut self) {
        let (subscribers, place) = (&*self.subscribers, self.place);
        subscribers.until(|table| !table.is_refused(place)).await;
    }

    /// As [`close`](Publisher::close), to `.await`. If the future is dropped after its first poll,
    /// the close goes on.
    pub async fn close_async(&mut self, timeout: Duration) -> Result<()> {
        let before = self.status();
        self.start_close(timeout);
        self.endpoint.listener.close_async(timeout).await?;
        self.subscribers.until(|table| table.present == 0).await;
        before.first_loss().map_or(Ok(()), Err)
    }

    async fn retry(
        &mut self,
        mut attempt: impl FnMut(&mut Publisher) -> Result<(), SendError>,
    ) -> Result<()> {
        loop {
            match attempt(self) {
                Err(SendError::Full | SendError::NotConnected) => self.wait_writable_async().await,
                result => return result.map_err(|refusal| self.explain(refusal)),
            }
        }
    }
}
