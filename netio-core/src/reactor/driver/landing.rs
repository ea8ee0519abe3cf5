//! Tells a backend where an announced piece belongs, so that nothing copies it.
//!
//! Only the very next frame of a link gets a place. Its header has not passed the checksum yet, and
//! its channel may break. So the place lies behind the bytes that have come, and the piece counts only
//! once the link has accepted it like any other frame.

use super::arrival::Arrival;
use super::assembly::Assembly;
use super::{Io, LinkDriver};
use crate::backend::{Announcement, Buffer, Channel, Landing};
use crate::link::{Phase, Verdict};
use crate::memory::Large;
use crate::time::Nanos;
use crate::wire::header::{HEADER, Header};

impl LinkDriver {
    pub fn handle_announcement(&mut self, channel: Channel, piece: Announcement) {
        self.inbound.announced = Some((channel, piece));
    }

    /// This waits for the end of the turn, when a handler has dropped the previous message. Its
    /// memory is then free for this one, and still in the cache.
    #[inline]
    pub(super) fn answer_announcement(&mut self, io: &mut Io<'_>) {
        let Some((channel, piece)) = self.inbound.announced.take() else { return };
        let landing = self.message_for(io.now, channel, piece).map(|message| {
            self.inbound.assembly = Some(Assembly::Landing);
            self.inbound.site.get_or_insert_default().lend(message, piece.len)
        });
        io.backend.place(channel, landing);
    }

    /// Takes the message that `piece` starts or continues. Any fault is left for when it has arrived.
    pub(super) fn message_for(
        &mut self,
        now: Nanos,
        channel: Channel,
        piece: Announcement,
    ) -> Option<Large> {
        let (link, Announcement { len, size, .. }) = (&self.link, piece);
        let is_next = link.phase == Phase::Open
            && (Some(channel), piece.link) == (self.channel, link.local_id())
            && piece.sequence == link.incoming.taken
            && link.incoming.peek().is_none()
            && self.inbound.split.is_none();
        if !is_next || HEADER + len > link.terms.longest_frame() {
            return None;
        }
        match self.inbound.assembly.take() {
            None if len <= size && size <= link.terms.max_message => {
                // Only a piece that has arrived may wait in line, since this one might never.
                let message = self.reserve_large(now, size);
                if message.is_none() {
                    self.stop_waiting_for_room();
                }
                message
            }
            Some(Assembly::Message(message))
                if message.size() == size && len <= size - message.filled() =>
            {
                Some(message)
            }
            other => {
                self.inbound.assembly = other;
                None
            }
        }
    }

    /// The announced piece has arrived intact.
    pub fn handle_placed(
        &mut self,
        io: &mut Io<'_>,
        header: &Header,
        head: Buffer,
        landing: Landing,
    ) -> Verdict {
        let site = self.inbound.site.as_ref().filter(|site| site.has_lent(&landing));
        drop(landing);
        let Some(message) = site.and_then(|site| site.take_back()) else { return Verdict::Ignored };
        self.inbound.assembly = Some(Assembly::Message(message));
        let arrival = Arrival::placed(header, head, &self.link.terms);
        // A copy that came another way meanwhile makes this a duplicate, and takes its place.
        match self.link.handle_numbered(io.now, header, arrival.credit(), arrival) {
            Verdict::Bad => Verdict::Bad,
            _ => self.deliver_accepted(io),
        }
    }

    /// Takes back the message if its landing has been dropped unreported. False while a backend has it.
    pub(super) fn abandon_landing(&mut self) -> bool {
        let announced = self.inbound.site.as_ref().and_then(|site| site.take_back());
        let Some(message) = announced.or_else(|| self.take_back_placed()) else { return false };
        // The size of a message with no piece yet may have come from a damaged header.
        self.inbound.assembly = match message.filled() {
            0 => {
                drop(self.hold_large(message));
                None
            }
            _ => Some(Assembly::Message(message)),
        };
        true
    }
}
