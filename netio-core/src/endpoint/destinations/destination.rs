//! A destination that has been looked up, and its sends.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::entry::Entry;
use super::options::SendMode;
use crate::address::Address;
use crate::endpoint::Sender;
use crate::endpoint::retry::unless_passing;
use crate::error::{Result, SendError};
use crate::memory::Span;
use crate::peer::Peer;
use crate::peer::room::Room;
use crate::wire::index::Label;

/// One of the [`Destinations`](crate::Destinations), kept so that a send needs no look-up.
///
/// It is used like a [`Sender`]: its messages keep their order, and each thread or task takes its
/// own clone. It moves on to each new link of a destination that follows its peer. It does not keep
/// the destination open, and says [`Closed`](SendError::Closed) once that has been closed.
pub struct Destination {
    /// From the first send on a link.
    sender: Option<Sender>,
    mode: SendMode,
    /// The entry's generation when this was made, or last took a sender.
    generation: u64,
    entry: Arc<Entry>,
}

impl Destination {
    pub(super) fn new(entry: Arc<Entry>) -> Destination {
        Destination { sender: None, mode: entry.mode, generation: entry.generation(), entry }
    }

    pub(super) fn is_stale(&self) -> bool {
        self.generation != self.entry.generation()
    }

    pub(super) fn is_of(&self, entry: &Arc<Entry>) -> bool {
        Arc::ptr_eq(&self.entry, entry)
    }

    /// The address that it was opened with.
    #[inline]
    pub fn address(&self) -> &Address {
        &self.entry.address
    }

    /// The link that is open or being opened, if there is one.
    pub fn peer(&self) -> Option<Peer> {
        self.entry.peer()
    }

    /// As [`Sender::try_send`]. Between two links of a destination that follows its peer, a send is
    /// refused as [`NotConnected`](SendError::NotConnected).
    #[inline(always)]
    pub fn try_send(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<(), SendError> {
        let label = label.into();
        if let Some(sender) = &mut self.sender
            && self.mode != SendMode::ZeroCopy
        {
            match sender.try_send(label, data) {
                Err(SendError::Closed) => {}
                result => return result,
            }
        }
        self.copy_with_new_sender(label, data)
    }

    #[cold]
    #[inline(never)]
    fn copy_with_new_sender(&mut self, label: Label, data: &[u8]) -> Result<(), SendError> {
        if self.mode == SendMode::ZeroCopy {
            return Err(SendError::WrongMode);
        }
        self.with_new_sender(|sender| sender.try_send(label, data))
    }

    /// As [`Sender::try_send_spans`].
    #[inline]
    pub fn try_send_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), SendError> {
        if self.mode == SendMode::Buffered {
            return Err(SendError::WrongMode);
        }
        let label = label.into();
        let send = |sender: &mut Sender| sender.try_send_spans(label, header, spans, key);
        match self.sender.as_mut().map(send) {
            None | Some(Err(SendError::Closed)) => self.with_new_sender(send),
            Some(result) => result,
        }
    }

    /// There is no sender yet, or its link has closed.
    #[cold]
    fn with_new_sender(
        &mut self,
        send: impl Fn(&mut Sender) -> Result<(), SendError>,
    ) -> Result<(), SendError> {
        loop {
            self.sender = None;
            let peer;
            (peer, self.generation) = self.entry.open_link()?;
            match send(self.sender.insert(peer.sender().map_err(|_| SendError::OutOfMemory)?)) {
                Err(SendError::Closed) => {}
                result => return result,
            }
        }
    }

    /// As [`Sender::send`].
    #[inline]
    pub fn send(&mut self, label: impl Into<Label>, data: &[u8], timeout: Duration) -> Result<()> {
        let label = label.into();
        self.block(timeout, |this| this.try_send(label, data))
    }

    /// As [`Sender::send_spans`].
    pub fn send_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<()> {
        let label = label.into();
        self.block(timeout, |this| this.try_send_spans(label, header, spans, key))
    }

    #[inline]
    fn block(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Destination) -> Result<(), SendError>,
    ) -> Result<()> {
        self.entry.reactor.may_block().map_err(|error| error.during("send to", self.address()))?;
        let Err(mut refusal) = attempt(self) else { return Ok(()) };
        let entry = self.entry.clone();
        let retry = || unless_passing(attempt(self).inspect_err(|latest| refusal = *latest));
        let result = entry.changed.wait(timeout, retry);
        result.unwrap_or(Err(refusal)).map_err(|refusal| entry.explain(refusal))
    }

    /// As [`Sender::send_async`].
    pub async fn send_async(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<()> {
        let label = label.into();
        self.until_taken(|this| this.try_send(label, data)).await
    }

    /// As [`Sender::send_spans_async`].
    pub async fn send_spans_async(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<()> {
        let label = label.into();
        self.until_taken(|this| this.try_send_spans(label, header, spans, key)).await
    }

    async fn until_taken(
        &mut self,
        mut attempt: impl FnMut(&mut Destination) -> Result<(), SendError>,
    ) -> Result<()> {
        if attempt(self).is_ok() {
            return Ok(());
        }
        let entry = self.entry.clone();
        let result = entry.changed.until(|| unless_passing(attempt(self))).await;
        result.map_err(|refusal| entry.explain(refusal))
    }

    /// Sends what the destination has accepted, from any thread, without waiting for pages to fill.
    pub fn flush(&self) {
        match &self.sender {
            Some(sender) if !self.is_stale() => sender.peer().flush(),
            _ => self.peer().iter().for_each(Peer::flush),
        }
    }

    /// As [`Sender::room`]. There is none while no link is open.
    pub fn room(&mut self) -> Room {
        if self.sender.is_none() || self.is_stale() {
            let _ = self.with_new_sender(|_| Ok(()));
        }
        self.sender.as_ref().map(Sender::room).unwrap_or_default()
    }
}

/// The clone has an order and a page of its own.
impl Clone for Destination {
    fn clone(&self) -> Destination {
        Destination::new(self.entry.clone())
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Destination({})", self.address())
    }
}
