//! How much more a publisher will take.

use super::Publisher;
use super::event::PublisherEvent;
use super::table::SubscriberTable;
use crate::patterns::pubsub::Mode;
use crate::peer::Peer;
use crate::peer::room::{Room, Threshold};

impl Publisher {
    /// The least [room](crate::endpoint::Sender::room) of any lossless subscriber that has tags.
    /// Publishes on this handle that fit it are not refused as full. It is unlimited while there
    /// is no such subscriber, and zero once the publisher has closed.
    pub fn room(&mut self) -> Room {
        self.follow_changes();
        if self.closed {
            return Room::default();
        }
        let in_use =
            self.links.iter().filter(|it| it.mode == Mode::Lossless && !it.tags.is_empty());
        // A link that is closing has no room, but publishes pass it by.
        let rooms = in_use.filter_map(|link| {
            let room = link.sender.room();
            (room.buffers > 0 || link.sender.peer().is_open()).then_some(room)
        });
        rooms.fold(Room::UNLIMITED, Room::min)
    }

    /// Has the publisher give [`RoomLow`](PublisherEvent::RoomLow) and
    /// [`RoomRestored`](PublisherEvent::RoomRestored) in turn, or with `None` stop doing so. The
    /// marks apply to each lossless subscriber, later ones too.
    pub fn set_room_threshold(&self, threshold: Option<Threshold>) {
        let mut table = self.subscribers.lock();
        table.threshold = threshold;
        table.lossless().for_each(|it| it.peer.set_room_threshold(threshold));
        if threshold.is_none() {
            table.low.clear();
        }
    }
}

impl SubscriberTable {
    /// Notes whether a subscriber is low on room. Gives the event if it is the first to become so,
    /// or the last to recover.
    pub fn note_room(&mut self, peer: &Peer, is_low: bool) -> Option<PublisherEvent> {
        self.threshold?;
        match is_low {
            true => (self.low.insert(peer.id()) && self.low.len() == 1)
                .then(|| PublisherEvent::RoomLow { subscriber: peer.clone() }),
            false => (self.low.remove(&peer.id()) && self.low.is_empty())
                .then_some(PublisherEvent::RoomRestored),
        }
    }
}
