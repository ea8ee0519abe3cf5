//! Puts large messages together from pieces, and frames from segments.

use super::arrival::Arrival;
use super::stall::Stall;
use super::{Io, LinkDriver};
use crate::error::{Error, ErrorKind};
use crate::memory::{Buffer, Large, Place, Received, Shortage};
use crate::peer::receipts::{Debt, Receipts};
use crate::sync::Ordering;
use crate::time::{MILLISECOND, Nanos};
use crate::wire::batch::Batch;
use crate::wire::header::{HEADER, Kind};
use crate::wire::index::Label;

/// For so long after a link's last large message, the budget keeps memory for its next.
const STREAM_LASTS: Nanos = 2000 * MILLISECOND;

pub(super) enum Assembly {
    /// A large message, from pieces.
    Message(Large),
    /// The same, while a backend has the places of its next pieces.
    Landing,
    /// A frame from segments, and its length behind the header.
    Frame(Buffer, usize),
}

impl Assembly {
    pub fn is_continued_by(&self, next: &Arrival) -> bool {
        let (kind, size, have) = match self {
            Assembly::Message(large) => (Kind::Piece, large.size(), large.filled()),
            Assembly::Landing => return false,
            Assembly::Frame(buffer, size) => (Kind::Segment, *size, buffer.len() - HEADER),
        };
        next.kind == kind && next.count == size && next.part().len() <= size - have
    }

    /// True once it is whole.
    fn add(&mut self, next: &Arrival) -> bool {
        let part = next.part();
        match self {
            Assembly::Message(large) => {
                large.append(part);
                // The rest of the payload is in its place already.
                large.advance(next.payload - part.len());
                large.filled() == large.size()
            }
            Assembly::Landing => false,
            Assembly::Frame(buffer, size) => {
                let (start, end) = (buffer.len(), buffer.len() + part.len());
                buffer.space()[start..end].copy_from_slice(part);
                buffer.set_len(end);
                end == HEADER + *size
            }
        }
    }
}

/// What a message counts as in its link's share of the budget. None takes less memory than the floor.
fn cost(large: &Large) -> usize {
    large.size().max(4096)
}

impl LinkDriver {
    pub(super) fn start_assembly(
        &mut self,
        now: Nanos,
        kind: Kind,
        size: usize,
    ) -> Option<Assembly> {
        if kind == Kind::Piece {
            return self.reserve_large(now, size).map(Assembly::Message);
        }
        let buffer = self.window.start_assembly(HEADER + size, self.link.incoming.counts.credit);
        self.inbound.shortage = buffer.is_none().then_some(Stall::Pool);
        buffer.map(|mut buffer| {
            buffer.set_len(HEADER);
            Assembly::Frame(buffer, size)
        })
    }

    /// The place for a message of `size` bytes, unless it must wait for one.
    pub(super) fn reserve_large(&mut self, now: Nanos, size: usize) -> Option<Large> {
        if self.inbound.slots.as_ref().is_some_and(|slots| slots.wants(size)) {
            return self.reserve_slot(size);
        }
        let (config, held) = (&self.peer.0.config, &self.window.receipts.large);
        let holds = held.load(Ordering::Acquire);
        if holds + size > self.link.terms.max_message.max(config.window * config.page_size) {
            return None;
        }
        let budget = &self.peer.0.reactor.budget;
        match budget.take(size, holds == 0, &mut self.inbound.budget_ticket) {
            Ok(room) => {
                let large = Large::in_budget(room, size);
                held.fetch_add(cost(&large), Ordering::Relaxed);
                self.inbound.stream.get_or_insert_with(|| (budget.stream(), 0)).1 =
                    now + STREAM_LASTS;
                return Some(large);
            }
            // While the application holds messages of this link, it is the one that makes it wait.
            Err(_) if holds > 0 => {}
            Err(Shortage::Budget) => self.inbound.shortage = Some(Stall::Budget(size)),
            Err(Shortage::Host) => {
                let cause = format_args!("the receiver cannot allocate a message of {size} bytes");
                let error = Error::new(ErrorKind::OutOfResources, cause);
                self.link.abort(now, error.with_remedy("raise its limit on memory, or send less"));
            }
        }
        None
    }

    /// Gives up any place in the lines for the budget and the slots.
    pub(super) fn stop_waiting_for_room(&mut self) {
        self.inbound.budget_ticket = None;
        self.inbound.slots.iter().for_each(|slots| slots.leave_line());
    }

    /// From now on, dropping the result gives back what `reserve_large` gave.
    pub(super) fn hold_large(&mut self, large: Large) -> Received<Receipts> {
        let debt = if large.slot().is_some() { Debt::Slot } else { Debt::Large(cost(&large)) };
        self.window.hold(Place::Large(large), debt)
    }

    pub(super) fn hand_on_large(&mut self, io: &mut Io<'_>, large: Large, label: Label) {
        let (message, storage) = (Batch::single(label, large.size()), self.hold_large(large));
        self.hand_on(io, storage, message, true);
    }

    pub(super) fn assemble(&mut self, io: &mut Io<'_>, arrival: &Arrival) {
        if arrival.kind == Kind::Piece {
            self.counters.frames_received += 1;
            self.counters.placed_bytes += (arrival.payload - arrival.part().len()) as u64;
            self.counters.copied_bytes += arrival.part().len() as u64;
        }
        match self.inbound.assembly.take_if(|assembly| assembly.add(arrival)) {
            None | Some(Assembly::Landing) => {}
            Some(Assembly::Message(large)) => self.hand_on_large(io, large, arrival.label),
            Some(Assembly::Frame(buffer, _)) => {
                match Arrival::assembled(arrival, buffer, &self.link.terms) {
                    Some(whole) => {
                        self.window.finish_assembly();
                        self.hand_on_frame(io, whole);
                    }
                    None => _ = self.link.violated(io.now, "a frame's lengths do not add up"),
                }
            }
        }
    }
}
