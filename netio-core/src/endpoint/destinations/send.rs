//! The calls that look a destination up for each use.

use std::time::Duration;

use super::Destinations;
use crate::address::Address;
use crate::error::{Error, Result, SendError};
use crate::memory::Span;
use crate::peer::room::Room;
use crate::wire::index::Label;

impl Destinations {
    /// As [`Destination::try_send`](crate::Destination::try_send). An address that is not open is
    /// refused as [`NotOpen`](SendError::NotOpen).
    ///
    /// Each thread fills a page of its own for each address. It gives back those of closed
    /// destinations at its next call.
    #[inline(always)]
    pub fn try_send(
        &self,
        address: &Address,
        label: impl Into<Label>,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.table.with(address, |destination| destination.try_send(label, data))?
    }

    /// As [`Destination::try_send_spans`](crate::Destination::try_send_spans).
    #[inline]
    pub fn try_send_spans(
        &self,
        address: &Address,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), SendError> {
        self.table
            .with(address, |destination| destination.try_send_spans(label, header, spans, key))?
    }

    /// As [`try_send`](Destinations::try_send), but waits up to `timeout` for the peer and for room.
    #[inline]
    pub fn send(
        &self,
        address: &Address,
        label: impl Into<Label>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<()> {
        let sent = self.table.with(address, |destination| destination.send(label, data, timeout));
        sent.map_err(|refusal| self.explain(address, refusal))?
    }

    /// As [`try_send_spans`](Destinations::try_send_spans), but waits up to `timeout` for the peer
    /// and for room.
    pub fn send_spans(
        &self,
        address: &Address,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<()> {
        let sent = self.table.with(address, |destination| {
            destination.send_spans(label, header, spans, key, timeout)
        });
        sent.map_err(|refusal| self.explain(address, refusal))?
    }

    /// As [`Destination::flush`](crate::Destination::flush).
    pub fn flush(&self, address: &Address) -> Result<(), SendError> {
        self.table.with(address, |destination| destination.flush())
    }

    /// As [`Destination::room`](crate::Destination::room).
    pub fn room(&self, address: &Address) -> Result<Room, SendError> {
        self.table.with(address, |destination| destination.room())
    }

    #[cold]
    fn explain(&self, address: &Address, refusal: SendError) -> Error {
        let error = self.table.handle.0.check_process().err().unwrap_or_else(|| refusal.into());
        error.during("send to", address)
    }
}
