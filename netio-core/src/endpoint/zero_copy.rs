//! Sending from memory that is not a page.

use std::time::Duration;

use super::sender::publish;
use crate::endpoint::Sender;
use crate::error::{Result, SendError};
use crate::memory::{Region, Span, Writer};
use crate::peer::outbox::{LargeMessage, lendable};
use crate::wire::index::Label;

impl Sender {
    /// Sends one message made of `header`, which is copied and fits a page, and then `spans`.
    ///
    /// If it is accepted, its regions are [lent](Region::is_lent) until `key` comes back, once, in
    /// [`Event::Returned`](crate::Event::Returned). It keeps its place among buffered messages,
    /// and like them may wait for the flush interval. Spans under 4 KiB may be copied, as that is
    /// faster.
    ///
    /// ```no_run
    /// # fn send(sender: &mut netio_core::Sender, region: &netio_core::Region) -> netio_core::Result<()> {
    /// sender.try_send_spans(7, b"header", &[region.span(..65536)?], 1)?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn try_send_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), SendError> {
        self.lend(label.into(), header, spans, Some(key))
    }

    /// As [`try_send_spans`](Sender::try_send_spans), but waits up to `timeout` for the peer and
    /// for room.
    pub fn send_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<()> {
        let label = label.into();
        self.retry_until(timeout, |sender| sender.lend(label, header, spans, Some(key)))
    }

    /// Without a key there is no event, and only the leases say when the send is over.
    fn lend(
        &mut self,
        label: Label,
        header: &[u8],
        spans: &[Span<'_>],
        key: Option<u64>,
    ) -> Result<(), SendError> {
        let size = spans.iter().fold(header.len(), |size, span| size.saturating_add(span.len()));
        self.check_process()?;
        self.prepare(size, header.len())?;
        let outbox = &self.peer.0.outbox;
        if let Some(span) = lendable(header, spans)
            && outbox.lock().push_loan(self.lane, (label, span, key), self.needs_pieces(size))?
        {
            self.peer.wake();
            return Ok(());
        }
        match &mut self.writer {
            Some(writer) if size <= self.small => {
                let index = |writer: &mut Writer| publish(writer, &mut self.label, label, size);
                if outbox.push_spans(self.lane, writer, (header, spans, key), index)? {
                    self.peer.wake();
                }
                self.seal_if_full();
            }
            writer => {
                outbox.lock().push_large(
                    self.lane,
                    writer.as_mut(),
                    &LargeMessage { label, header, spans, size, key, is_buffered: false },
                )?;
                self.peer.post(true);
            }
        }
        Ok(())
    }

    /// True if a message of `size`, which `prepare` has let in, is larger than a page.
    #[inline]
    pub(super) fn needs_pieces(&self, size: usize) -> bool {
        size > self.small
    }

    /// A region that starts with `data`, for `send_admitted` on any links.
    pub(super) fn copy_large(&self, data: &[u8]) -> Result<Region, SendError> {
        let mut copy = self.peer.0.outbox.lock().take_copy(data.len())?;
        copy.as_mut_slice().expect("a fresh copy is not lent")[..data.len()].copy_from_slice(data);
        Ok(copy)
    }

    /// Sends a large message that `prepare` has let in. It is not refused as full.
    /// `is_buffered` says that the span is our own copy of it.
    pub(super) fn send_admitted(
        &mut self,
        label: Label,
        span: Span<'_>,
        is_buffered: bool,
    ) -> Result<(), SendError> {
        let message = LargeMessage {
            label,
            header: &[],
            spans: &[span],
            size: span.len(),
            key: None,
            is_buffered,
        };
        self.peer.lock_outbox()?.push_large(self.lane, None, &message)?;
        self.peer.post(true);
        Ok(())
    }

    /// Sends the first `size` bytes of a copy, which was made after `prepare`.
    pub(super) fn send_copy(
        &mut self,
        label: Label,
        copy: Region,
        size: usize,
    ) -> Result<(), SendError> {
        self.send_admitted(label, copy.span(..size).expect("a copy holds its message"), true)?;
        self.peer.0.outbox.lock().keep_copy(copy);
        Ok(())
    }
}
