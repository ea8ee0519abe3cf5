//! Sending one message on several links, or on none.

use std::fmt;

use crate::endpoint::Sender;
use crate::error::SendError;
use crate::wire::index::Label;

/// Some of a pattern's links, which all take a message unless one has no room for it. A refused
/// message can therefore be tried again without duplicates. Links that have closed are left out.
///
/// ```
/// # use netio_core::{SendError, Sender, pattern::FanOut};
/// fn to_all(senders: &mut [Sender], data: &[u8]) -> Result<usize, SendError> {
///     let all = 0..senders.len();
///     FanOut::new(senders, all, |sender| Some(sender)).try_send(0, data)
/// }
/// ```
pub struct FanOut<'a, T, I, F> {
    links: &'a mut [T],
    chosen: I,
    sender: F,
}

impl<'a, T, I, F> FanOut<'a, T, I, F>
where
    I: Iterator<Item = usize> + Clone,
    F: Fn(&mut T) -> Option<&mut Sender>,
{
    /// `chosen` gives indices into `links`, each once, and `sender` finds a link's sender. An index
    /// that is out of range or has no sender is left out.
    #[inline]
    pub fn new(links: &'a mut [T], chosen: I, sender: F) -> Self {
        FanOut { links, chosen, sender }
    }

    #[inline]
    fn sender(&mut self, index: usize) -> Option<&mut Sender> {
        (self.sender)(self.links.get_mut(index)?)
    }

    /// Copies a message to every link, and returns how many took it. After an error none has it.
    /// The links share one copy of a message that is larger than a page.
    #[inline]
    pub fn try_send(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<usize, SendError> {
        let label = label.into();
        // The copy is made before any link has the message, since making it can fail.
        let copy = match self.make_room(data.len(), 0)?.and_then(|index| self.sender(index)) {
            Some(sender) => Some((sender.copy_large(data)?, sender.peer().clone())),
            None => None,
        };
        let span = copy.as_ref().and_then(|(copy, _)| copy.span(..data.len()).ok());
        let mut taken = 0;
        for index in self.chosen.clone() {
            let Some(sender) = self.sender(index) else { continue };
            let sent = match span {
                Some(span) if sender.needs_pieces(data.len()) => {
                    sender.send_admitted(label, span, true)
                }
                _ => sender.try_send(label, data),
            };
            taken += usize::from(sent.is_ok());
        }
        if let Some((copy, owner)) = copy {
            owner.0.outbox.lock().keep_copy(copy);
        }
        Ok(taken)
    }

    /// Makes room on every link for a message of `size` bytes, and sends nothing. `header` is how
    /// many of them [`Sender::try_send_spans`] will be given to copy.
    ///
    /// After `Ok`, each sender's next message of that size is not refused as full.
    #[inline]
    pub fn prepare(&mut self, size: usize, header: usize) -> Result<(), SendError> {
        self.make_room(size, header).map(drop)
    }

    /// Returns the index of a link that needs the message in pieces, if any does.
    #[inline]
    fn make_room(&mut self, size: usize, header: usize) -> Result<Option<usize>, SendError> {
        let mut in_pieces = None;
        for index in self.chosen.clone() {
            let Some(sender) = self.sender(index) else { continue };
            match sender.prepare(size, header) {
                Ok(()) if sender.needs_pieces(size) => in_pieces = in_pieces.or(Some(index)),
                Ok(()) | Err(SendError::Closed) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(in_pieces)
    }
}

impl<T, I, F> fmt::Debug for FanOut<'_, T, I, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FanOut")
    }
}
