//! Chooses where the pieces of large messages are pulled to, so that nothing copies them.
//!
//! A piece's place is known only if all frames before it have been taken, or are pieces that have
//! their places. Such a *run* may reach into later messages, which are given their memory in order.
//! A piece that finds no memory is read into a buffer of the pool, which its credit stands for, and
//! is copied later.

use std::collections::VecDeque;

use super::arrival::Arrival;
use super::assembly::Assembly;
use super::{Io, LinkDriver};
use crate::backend::landing::LandingSite;
use crate::backend::{Announcement, Buffer, Channel, Landing, Memory};
use crate::link::Verdict;
use crate::memory::Large;
use crate::time::{MILLISECOND, Nanos};
use crate::wire::header::{HEADER, Header, Kind};

/// After a card has refused a message's memory, it is not asked again for so long.
const REFUSAL_LASTS: Nanos = 1000 * MILLISECOND;

/// The messages that pieces are being read into. While there are any, the link's assembly is
/// `Assembly::Landing`.
#[derive(Default)]
pub(super) struct Places {
    messages: VecDeque<LandingSite>,
    spare: Vec<LandingSite>,
    /// Set while the last pull that was started is a piece of the last message.
    run: Option<Run>,
    /// Pulls into these messages have been given up, and the backend may still have them.
    abandoned: bool,
    refused_until: Nanos,
}

/// What the next piece must be, and where it belongs.
struct Run {
    sequence: u64,
    size: usize,
    missing: usize,
    place: (Memory, usize),
}

pub(super) enum Placement {
    /// In a message: the block, and the offset there.
    Message(Landing, (Memory, usize)),
    /// In a buffer of the pool.
    Frame,
    /// Ask again when the pulls before it have ended.
    Later,
}

impl Places {
    pub fn end_run(&mut self) {
        (self.run, self.abandoned) = (None, !self.messages.is_empty());
    }

    pub fn is_waiting_for_backend(&self) -> bool {
        self.abandoned
    }

    /// Makes `message` the last, with the piece of number `sequence` as its next.
    fn push(&mut self, message: Large, sequence: u64) {
        let (size, missing) = (message.size(), message.size() - message.filled());
        self.run = Some(Run { sequence, size, missing, place: message.place_of_rest() });
        let site = self.spare.pop().unwrap_or_default();
        drop(site.lend(message, 0));
        self.messages.push_back(site);
    }

    /// The place of a piece that continues the run within the last message.
    fn extend(&mut self, piece: Announcement) -> Option<Placement> {
        let run = self.run.as_mut().filter(|run| {
            (run.sequence, run.size) == (piece.sequence, piece.size) && piece.len <= run.missing
        })?;
        let placement = Placement::Message(self.messages.back()?.share(), run.place.clone());
        (run.sequence, run.missing) = (run.sequence + 1, run.missing - piece.len);
        run.place.1 += piece.len;
        Some(placement)
    }

    /// The first message, unless something is being read into it.
    fn pop(&mut self) -> Option<Large> {
        let message = self.messages.front()?.take_back()?;
        self.spare.extend(self.messages.pop_front());
        if self.messages.is_empty() {
            self.end_run();
        }
        Some(message)
    }
}

impl LinkDriver {
    fn places(&mut self) -> &mut Places {
        &mut self.inbound.pulls.get_or_insert_default().places
    }

    /// Where to read the frame with this `header`, and these lengths of head and body. It is the
    /// `first` if no other is being read.
    pub(super) fn place(
        &mut self,
        io: &mut Io<'_>,
        channel: Channel,
        header: &Header,
        (head_len, len): (usize, usize),
        first: bool,
    ) -> Placement {
        let (link, sequence, size) =
            (header.link.get(), header.sequence.get(), header.count.get() as usize);
        let is_piece = header.kind == Kind::Piece as u8
            && (head_len, len) == (HEADER, header.payload.get() as usize)
            && len <= size
            && size <= self.link.terms.max_message;
        let (piece, places) = (Announcement { link, sequence, len, size }, self.places());
        if !is_piece || io.now < places.refused_until {
            places.run = None;
            return Placement::Frame;
        }
        let message = match &places.run {
            _ if first => self.message_for(io.now, channel, piece),
            Some(run) if (run.sequence, run.missing) == (sequence, 0) => {
                // Only a piece that has arrived may wait in line.
                self.reserve_large(io.now, size).or_else(|| {
                    self.stop_waiting_for_room();
                    None
                })
            }
            _ => return places.extend(piece).unwrap_or(Placement::Later),
        };
        match message {
            Some(message) if io.backend.can_pull_into(channel, &message.place_of_rest().0) => {
                self.inbound.assembly = Some(Assembly::Landing);
                self.places().push(message, sequence);
                return self.places().extend(piece).expect("the piece fits its message");
            }
            Some(message) => {
                self.places().refused_until = io.now + REFUSAL_LASTS;
                match first {
                    true => self.inbound.assembly = Some(Assembly::Message(message)),
                    false => drop(self.hold_large(message)),
                }
            }
            None => {}
        }
        if !first {
            return Placement::Later;
        }
        self.places().run = None;
        Placement::Frame
    }

    /// Takes a piece that lies intact in the first message. `None` if it must be sent again.
    pub(super) fn accept_placed(
        &mut self,
        io: &mut Io<'_>,
        header: &Header,
        mut head: Buffer,
        landing: Landing,
    ) -> Option<Verdict> {
        let incoming = &self.link.incoming;
        (header.sequence.get() == incoming.taken && incoming.peek().is_none()).then_some(())?;
        head.set_len(HEADER);
        let arrival = Arrival::placed(header, head, &self.link.terms);
        let (label, len) = (arrival.label, arrival.payload);
        if self.link.handle_numbered(io.now, header, arrival.credit(), arrival) == Verdict::Bad {
            return Some(Verdict::Bad);
        }
        let arrival = self.link.incoming.pop()?;
        self.take(io, arrival);
        if landing.finish_piece(len) {
            let message = self.places().pop().expect("no piece of a whole message is being read");
            let more = !self.places().messages.is_empty();
            self.inbound.assembly = more.then_some(Assembly::Landing);
            self.hand_on_large(io, message, label);
        }
        Some(self.deliver_accepted(io))
    }

    /// The first message, once nothing is being read into any. The others have no piece yet, and
    /// give their memory back.
    pub(super) fn take_back_placed(&mut self) -> Option<Large> {
        let places = &mut self.inbound.pulls.as_mut()?.places;
        places.messages.iter().all(LandingSite::is_unused).then_some(())?;
        let first = places.pop();
        while let Some(later) = self.places().pop() {
            drop(self.hold_large(later));
        }
        first
    }
}
