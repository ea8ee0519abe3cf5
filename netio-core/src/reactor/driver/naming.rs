//! Names the frames whose bodies the peer is to read from our memory. See `backend::pull`.
//!
//! Over TCP a short frame costs a tenth of a page, so one Pull frame names a run of several.

use super::{Io, LinkDriver};
use crate::backend::{Channel, MAX_HEAD, MAX_JOINED, Refusal};
use crate::link::Phase;
use crate::peer::outbox::{Frame, OutboxState};
use crate::wire::checksum;
use crate::wire::header::Kind;

/// True if the next frame may be named with this one. A run ends with its large message, which then
/// does not wait for the next to be read.
fn is_continued(frame: &Frame) -> bool {
    frame.is_pulled && !(frame.is(Kind::Piece) && frame.messages > 0)
}

impl LinkDriver {
    /// True if the peer is to read the frame's body from our memory. It does that for short pieces
    /// too, so that it can put them all in their place, unless the path costs more than a copy.
    pub(super) fn is_for_pulling(&self, frame: &Frame) -> bool {
        let is_placed = || frame.is(Kind::Piece) && !self.link.outgoing.has_slow_path();
        self.link.terms.pulls
            && (frame.len() > self.longest_pushed || is_placed())
            && !frame.body.is_empty()
    }

    /// Numbers the frames that can be named with the one at `position`, and returns how many the run
    /// has in all.
    pub(super) fn number_run(
        &mut self,
        io: &mut Io<'_>,
        state: &mut OutboxState,
        position: usize,
    ) -> usize {
        let mut end = position + 1;
        while end < position + MAX_JOINED
            && is_continued(&self.flight[end - 1])
            && (end < self.flight.len()
                || (self.link.outgoing.may_number() && self.number_next_frame(io, state)))
            && self.flight[end].is_pulled
        {
            end += 1;
        }
        end - position
    }

    /// True if the page at `position` should wait to be named with the next. That is at most until the
    /// peer has received the frames before it.
    pub(super) fn awaits_company(&self, position: usize) -> bool {
        let (frame, outgoing) = (&self.flight[position], &self.link.outgoing);
        frame.is(Kind::Messages)
            && frame.len() > self.link.terms.page_size / 4 * 3
            && position + 1 == self.flight.len()
            && outgoing.received < outgoing.next
    }

    /// Sends a Pull frame for the first of the `count` frames at `position`, and for as many more as
    /// it can take.
    pub(super) fn name_run(
        &mut self,
        io: &mut Io<'_>,
        position: usize,
        count: usize,
        depth: usize,
    ) {
        let Some(channel) = self.channel else { return self.busy = true };
        let (mut pull, mut len, mut prompts) = ([0; MAX_HEAD], 0, [false; MAX_JOINED]);
        let mut named = 0;
        while named < count {
            prompts[named] = self.write_head(io.head, position + named, named as u64, depth);
            let run = position + named..position + count;
            match self.name_frame(io, channel, run, (&mut pull, len)) {
                Ok(Some(longer)) => (len, named) = (longer, named + 1),
                _ if named > 0 => break,
                Ok(None) => unreachable!("one frame always fits"),
                // Memory that cannot be opened to the peer may still be sent.
                Err(Refusal::Fatal(_)) if self.flight[position].len() <= self.longest_pushed => {
                    return self.flight[position].is_pulled = false;
                }
                Err(refusal) => return self.handle_refusal(io, refusal),
            }
        }
        if self.link.terms.checksum {
            checksum::seal(&mut pull[..len], std::iter::empty());
        }
        match io.backend.send(channel, &pull[..len], None) {
            Ok(()) => {
                (0..named).for_each(|at| self.count_sent(io, position + at, prompts[at], false))
            }
            Err(refusal) => self.handle_refusal(io, refusal),
        }
    }

    /// Adds the first frame of `run`, whose head has been written, to a Pull frame. As
    /// `Descriptor::append_to`.
    fn name_frame(
        &self,
        io: &mut Io<'_>,
        channel: Channel,
        run: std::ops::Range<usize>,
        (pull, len): (&mut [u8], usize),
    ) -> Result<Option<usize>, Refusal> {
        let body = &self.flight[run.start].body;
        if self.link.terms.checksum {
            checksum::seal(io.head, body.pieces().map(|piece| piece.bytes));
        }
        let last = body.pieces().last().expect("a frame with no body is not pulled");
        // Other frames' memory is handed back one frame at a time, and so needs a key for each.
        let end = if self.flight[run.start].is(Kind::Piece) { run.end } else { run.start + 1 };
        let later = self.flight.range(run.start + 1..end).flat_map(|it| it.body.pieces());
        let ahead = later.scan(last.bytes.as_ptr_range().end, |end, piece| {
            let follows = piece.memory.id() == last.memory.id() && piece.bytes.as_ptr() == *end;
            *end = piece.bytes.as_ptr_range().end;
            follows.then_some(piece.bytes.len())
        });
        let number = self.released + run.start as u64;
        let exposure = io.backend.expose(channel, number, body, ahead.sum())?;
        Ok(exposure.descriptor(io.head).append_to(pull, len))
    }

    /// Has the backend let go of the bodies that the peer will not read any more.
    #[inline]
    pub(super) fn release_exposed(&mut self, io: &mut Io<'_>) {
        if let Some(channel) = self.channel.filter(|_| self.link.terms.pulls) {
            let has_ended = self.link.phase == Phase::Ended;
            io.backend.release_exposed(channel, self.link.outgoing.received, has_ended);
        }
    }
}
