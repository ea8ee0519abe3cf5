//! Asking a link how much more it will take.

use super::sender::Sender;
use crate::peer::Peer;
use crate::peer::room::{Room, Threshold};

impl Sender {
    /// The link's room, which is also a promise. Until this sender reads it again, it is not
    /// refused as full for the next [`buffers`](Room::buffers) messages of up to a page each, or for
    /// one of up to [`bytes`](Room::bytes). That holds whatever other senders and links do: if
    /// they have used up the pool meanwhile, the pages come from outside it.
    ///
    /// It takes the link's lock, but makes no system call and does not involve the reactor's thread.
    pub fn room(&self) -> Room {
        self.peer
            .lock_outbox()
            .map(|mut state| state.read_room(Some(self.lane)))
            .unwrap_or_default()
    }
}

impl Peer {
    /// The link's room, for monitoring. Only [`Sender::room`] promises it to a sender.
    pub fn room(&self) -> Room {
        self.lock_outbox().map(|mut state| state.read_room(None)).unwrap_or_default()
    }

    /// Has the link give [`RoomLow`](crate::Event::RoomLow) and
    /// [`RoomRestored`](crate::Event::RoomRestored) in turn, or with `None` stop doing so.
    pub fn set_room_threshold(&self, threshold: Option<Threshold>) {
        self.lock_outbox().iter_mut().for_each(|state| state.set_threshold(threshold));
        self.wake();
    }

    /// As [`Sender::flush`], for all the link's senders.
    pub(super) fn flush(&self) {
        self.flush_by(|state| state.flush_any());
    }
}
