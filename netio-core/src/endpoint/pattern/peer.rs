//! What a pattern does with one link, beside sending messages.

use crate::error::SendError;
use crate::peer::Peer;
use crate::peer::outbox::OutboxState;
use crate::sync::Ordering;
use crate::wire::index::Label;
use crate::wire::limits::MAX_NOTE;

impl Peer {
    /// The [`introduction`](super::LinkOptions::introduction) of the other end. Empty until the
    /// link is connected.
    pub fn introduction(&self) -> &[u8] {
        self.0.introduction.get().map_or(&[], Vec::as_slice)
    }

    /// Sends a note: up to [`MAX_NOTE`] bytes of a pattern's control data, for the peer's
    /// [`Handler::handle_note`](crate::Handler::handle_note).
    ///
    /// It leaves at once, behind all that the link's senders have accepted. It needs no page, and
    /// is not counted as a message. It is refused as full while 4,096 notes are unconfirmed, and
    /// as closed if the peer opened the link with [`Handle::sender`](crate::Handle::sender).
    pub fn send_note(&self, label: impl Into<Label>, payload: &[u8]) -> Result<(), SendError> {
        if payload.len() > MAX_NOTE {
            return Err(SendError::TooLarge { size: payload.len(), limit: MAX_NOTE });
        }
        let (label, mut outbox) = (label.into(), self.lock_outbox()?);
        let result = admit_note(&mut outbox).and_then(|()| outbox.push_note(label, payload));
        drop(outbox);
        self.wake();
        result
    }

    /// After `Ok`, the link's next note is not refused as full. Ask each link first, to send a
    /// note to all or none.
    pub fn prepare_note(&self) -> Result<(), SendError> {
        admit_note(&mut *self.lock_outbox()?)
    }

    /// Counts messages that a pattern dropped rather than sent on this link, in
    /// [`PeerCounters::dropped`](crate::PeerCounters::dropped). Returns the new total. Calls are
    /// sequentially consistent.
    #[inline]
    pub fn add_dropped(&self, messages: u64) -> u64 {
        self.0.dropped.fetch_add(messages, Ordering::SeqCst).wrapping_add(messages)
    }
}

fn admit_note(outbox: &mut OutboxState) -> Result<(), SendError> {
    outbox.admit_note()?;
    outbox.terms.check_peer_receives().map_err(|_| SendError::Closed)
}
