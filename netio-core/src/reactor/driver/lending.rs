//! Messages that stay in shared memory. Each travels as a piece that has only its header.
//!
//! The link orders and confirms such a frame like any other. The loan is the backend's: it holds the
//! frame's body for as long as the receiver may read it, even after the link has ended.

use super::arrival::Arrival;
use super::{Io, LinkDriver};
use crate::backend::{Borrowed, Buffer, Offer};
use crate::link::{Phase, Verdict};
use crate::memory::Place;
use crate::peer::event::Event;
use crate::peer::outbox::{Frame, Loan, OutboxState};
use crate::peer::receipts::Debt;
use crate::reactor::deliveries::Deliveries;
use crate::wire::batch::Batch;
use crate::wire::header::Header;

impl LinkDriver {
    /// If the next frame is a loan, has the transport agree to it or decline it. False while that
    /// takes an answer from the peer.
    #[inline]
    pub(super) fn settle_offer(&mut self, io: &mut Io<'_>, state: &mut OutboxState) -> bool {
        let Some(frame) = state.next_loan() else { return true };
        frame.loan = match self.channel.map(|channel| io.backend.offer(channel, &frame.body)) {
            None | Some(Offer::Pending) => return false,
            Some(Offer::Accepted) => Loan::Agreed,
            Some(Offer::Declined) => Loan::Declined,
        };
        true
    }

    /// Takes a frame that the link has finished with, and keeps it while its loan is out.
    #[inline]
    pub(super) fn retire_frame(
        &mut self,
        (mut frame, delivered): (Frame, bool),
        state: &mut OutboxState,
        deliveries: &mut Deliveries,
    ) {
        if frame.body.is_pending() {
            state.confirm_loan(&mut frame);
            return self.lent.push((frame, delivered));
        }
        let peer = self.peer.id();
        for &key in &frame.keys {
            self.emit(deliveries, Event::Returned { peer, key, delivered });
        }
        state.recycle(frame);
    }

    /// Returns the keys of the loans that have come back since their frames were confirmed.
    #[inline]
    pub(super) fn collect_loans(&mut self, state: &mut OutboxState, deliveries: &mut Deliveries) {
        if self.lent.is_empty() {
            return;
        }
        let mut lent = std::mem::take(&mut self.lent);
        for returned in lent.extract_if(.., |(frame, _)| !frame.body.is_pending()) {
            self.retire_frame(returned, state, deliveries);
        }
        self.lent = lent;
    }

    /// Takes a frame whose payload has been lent to us.
    pub fn handle_borrowed(&mut self, io: &mut Io<'_>, head: Buffer, bytes: Borrowed) -> Verdict {
        if self.link.phase != Phase::Open {
            return Verdict::Ignored;
        }
        let header = Header::parse(&head).map(|(header, _)| header);
        let header = header.filter(|header| header.link == self.link.local_id());
        let arrival = header.and_then(|it| Arrival::lent(&it, head, bytes, &self.link.terms));
        let Some((header, arrival)) = header.zip(arrival) else {
            return self.link.violated(io.now, "a loan does not match its header");
        };
        if !self.passes_at_once(&header, arrival.credit()) {
            return self.queue_arrival(io, &header, arrival);
        }
        let verdict = self.link.handle_next(io.now, &header, arrival.credit());
        if verdict == Verdict::Accepted {
            self.count_taken(arrival.credit(), arrival.len());
            self.hand_on_borrowed(io, arrival);
        }
        verdict
    }

    /// True if the frame is a loan that becomes a page as it is. One that the application wants in a
    /// slot of its own is copied there, like any piece.
    #[inline]
    pub(super) fn stays_borrowed(&self, arrival: &Arrival) -> bool {
        arrival.borrowed.is_some()
            && self.inbound.assembly.is_none()
            && !self.inbound.slots.as_ref().is_some_and(|slots| slots.wants(arrival.count))
    }

    /// The page keeps its frame's credit, which bounds the loans that an application can hold.
    #[inline(always)]
    pub(super) fn hand_on_borrowed(&mut self, io: &mut Io<'_>, arrival: Arrival) {
        let credit = arrival.credit();
        let Arrival { label, count, borrowed: Some(bytes), .. } = arrival else { return };
        self.counters.frames_received += 1;
        self.counters.borrowed_bytes += count as u64;
        let storage = self.window.hold(Place::Borrowed(bytes), Debt::Credit(credit));
        self.hand_on(io, storage, Batch::single(label, count), true);
    }
}
