//! Writing a message in place.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::sender::publish;
use crate::endpoint::Sender;
use crate::error::SendError;
use crate::memory::Region;
use crate::wire::index::Label;

/// Space for one message, which dereferences to its bytes. They start as whatever the page held
/// before. Nothing is sent until [`commit`](Reservation::commit); dropping it gives the space back.
///
/// ```no_run
/// # fn fill(sender: &mut netio_core::Sender) -> Result<(), netio_core::SendError> {
/// let mut space = sender.try_reserve(8)?;
/// space.copy_from_slice(&42u64.to_le_bytes());
/// space.commit(7)
/// # }
/// ```
#[must_use = "nothing is sent until it is committed"]
pub struct Reservation<'a> {
    sender: &'a mut Sender,
    len: usize,
    /// Where a message larger than a page lies.
    large: Option<Region>,
}

impl Sender {
    /// Reserves `len` bytes for a message that is written in place.
    #[inline]
    pub fn try_reserve(&mut self, len: usize) -> Result<Reservation<'_>, SendError> {
        self.prepare(len, 0)?;
        let large =
            if len > self.small { Some(self.peer.0.outbox.lock().take_copy(len)?) } else { None };
        Ok(Reservation { sender: self, len, large })
    }

    /// Borrows a whole page, for a message whose length is not known yet: fill it,
    /// [`truncate`](Reservation::truncate) it and commit it.
    pub fn try_reserve_page(&mut self) -> Result<Reservation<'_>, SendError> {
        self.is_small(0)?;
        self.try_reserve(self.small)
    }
}

impl Reservation<'_> {
    /// Shortens the message to `len` bytes, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Sends the message. This fails only if the link has closed meanwhile.
    #[inline]
    pub fn commit(self, label: impl Into<Label>) -> Result<(), SendError> {
        let Reservation { sender, len, large } = self;
        match (large, &mut sender.writer) {
            (Some(copy), _) => sender.send_copy(label.into(), copy, len),
            (None, Some(writer)) => {
                writer.advance(len);
                publish(writer, &mut sender.label, label.into(), len);
                if sender.peer.0.outbox.wants_attention() {
                    sender.attend()?;
                }
                sender.seal_if_full();
                Ok(())
            }
            (None, None) => Err(SendError::Closed),
        }
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match (&self.large, &self.sender.writer) {
            (Some(copy), _) => &copy.as_slice()[..self.len],
            (None, writer) => writer.as_ref().map_or(&[], |writer| writer.peek(self.len)),
        }
    }
}

impl DerefMut for Reservation<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match (&mut self.large, &mut self.sender.writer) {
            (Some(copy), _) => {
                &mut copy.as_mut_slice().expect("a fresh copy is not lent")[..self.len]
            }
            (None, writer) => writer.as_mut().map_or(&mut [], |writer| writer.space(self.len)),
        }
    }
}

impl fmt::Debug for Reservation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({} bytes)", self.len)
    }
}
