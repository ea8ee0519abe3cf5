//! Queues a span of a shared region as a loan: one frame, whose payload stays where it is.

use super::frame::Loan;
use super::{Frame, OutboxState};
use crate::error::SendError;
use crate::memory::Span;
use crate::wire::header::Kind;
use crate::wire::index::Label;

/// A shorter message costs less to copy than to lend.
const WORTH_LENDING: usize = 4 << 10;
/// A loan takes no buffer for its bytes, so this many count as one page of the window.
const LOANS_PER_PAGE: usize = 16;

/// The span, if the message is one that a transport could lend.
#[inline]
pub(crate) fn lendable<'a>(header: &[u8], spans: &[Span<'a>]) -> Option<Span<'a>> {
    match (header, spans) {
        ([], [span]) if span.len() >= WORTH_LENDING && span.is_shared() => Some(*span),
        _ => None,
    }
}

impl OutboxState {
    /// False if the message is to be sent like any other. Unless it `is_admitted` as a large one, it
    /// has only been promised room in a page, and goes there if too many loans are unconfirmed.
    pub fn push_loan(
        &mut self,
        lane: usize,
        (label, span, key): (Label, Span<'_>, Option<u64>),
        is_admitted: bool,
    ) -> Result<bool, SendError> {
        self.check_open()?;
        if !self.lends || !(is_admitted || self.has_room_for_large(lane)) {
            return Ok(false);
        }
        let mut frame = self.queue.blank();
        frame.describe(Kind::Piece, label, span.len(), span.len());
        frame.body.edit().push_span(span);
        frame.keys.extend(key);
        (frame.messages, frame.bytes, frame.loan) = (1, span.len() as u64, Loan::Wanted);
        let (weight, units) = (self.weight(&frame), self.page_units().div_ceil(LOANS_PER_PAGE));
        let state = &mut self.lanes[lane];
        state.cut(&mut self.queue);
        state.enqueue(&mut self.queue, frame);
        state.large += weight;
        state.promised = state.promised.saturating_sub(units);
        state.large_admitted &= !is_admitted;
        self.note_lowest_room();
        Ok(true)
    }

    /// What the last frame of a message in pieces, or a loan, adds to its lane's `large`.
    pub(super) fn weight(&self, frame: &Frame) -> usize {
        match frame.loan {
            Loan::No => (frame.bytes as usize).max(self.terms.page_size),
            _ => self.terms.page_size / LOANS_PER_PAGE,
        }
    }

    /// The frame that is to leave next, if it is a loan that the transport has not agreed to yet.
    #[inline]
    pub fn next_loan(&mut self) -> Option<&mut Frame> {
        self.queue.ready.front_mut().filter(|frame| frame.loan == Loan::Wanted)
    }

    /// Gives the lane its room back. The frame is kept until its loan has returned too.
    pub fn confirm_loan(&mut self, frame: &mut Frame) {
        if let Some(lane) = frame.lane.take() {
            self.lanes[lane].large -= self.weight(frame);
        }
    }
}
