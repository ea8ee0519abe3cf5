//! Moves frames from the outbox to the backend, and back once they are confirmed.

use std::rc::Rc;
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::{Io, LinkDriver};
use crate::backend::{MAX_HEAD, Refusal};
use crate::link::{Allowance, Phase};
use crate::peer::event::Event;
use crate::peer::outbox::{Frame, Loan, Outbox, OutboxState};
use crate::reactor::deliveries::Deliveries;
use crate::sync::MutexGuard;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::checksum;
use crate::wire::header::{Header, Kind, flag};
use crate::wire::index::{Entries, Label};

/// An acknowledgement costs little beside a frame this long, and lets its page be filled again
/// while it is still in the cache.
const PROMPT_FROM: usize = 192 << 10;

/// How often a link looks whether other links have given buffers back to the pool.
const POOL_RETRY: Nanos = 5 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blocked {
    Credit,
    Transport,
}

/// True if a sender gains from hearing at once that the frame was delivered.
#[inline]
fn is_awaited(frame: &Frame) -> bool {
    !frame.keys.is_empty() || frame.body.len() >= PROMPT_FROM
}

impl LinkDriver {
    /// Sends what may be sent, and returns when the outbox next needs a look.
    pub(super) fn transmit(&mut self, io: &mut Io<'_>) -> Nanos {
        self.release_exposed(io);
        let remote_due = self.advance_remote(io);
        let peer = Rc::clone(&self.peer);
        let outbox = &peer.0.outbox;
        if self.link.owes_attached() {
            self.send_control(io, false);
        }
        let mut state = outbox.lock();
        if let Some(deadline) = state.close_deadline() {
            match state.take_abort() {
                Some(error) => self.link.abort(io.now, error),
                None => self.link.close(io.now, deadline),
            }
        }
        // The peer has closed. Its last messages may still be owed replies, by a handler that is
        // running or about to.
        let mut due = remote_due;
        match (self.link.incoming.is_finished(), io.deliveries.has_handled(self.inbound.last_event))
        {
            (true, true) => outbox.shut(&mut state),
            (true, false) => due = io.now,
            _ => {}
        }
        state.advised_frame = self.link.outgoing.advised_frame(&self.link.terms);
        state.paced_frame = self.link.outgoing.pacer.next_limit();
        self.flush_expired |= io.now >= state.flush_due();
        outbox.tick(&mut state, io.now);
        if let Some(number) = self.link.poll_missing(io.now) {
            // The peer does not ask for a frame while it reads it.
            let frame = &self.flight[(number - self.released) as usize];
            self.link.resend(io.now, frame.is_in_transport() && !frame.is_pulled);
        }
        if state.may_have_frame() || self.owes_frame() {
            state = self.send_frames(io, outbox, state).unwrap_or_else(|| outbox.lock());
        }
        // After the sends, which a peer may be waiting for.
        self.release(&mut state, io.deliveries);
        let unsent = self.released + self.flight.len() as u64;
        let backlog =
            self.link.outgoing.next < unsent || state.has_backlog() || self.has_remote_frame();
        self.link.outgoing.finished |= self.link.phase == Phase::Open
            && state.is_drained()
            && self.is_remote_idle()
            && self.link.outgoing.sent == unsent;
        if self.link.phase == Phase::Open && outbox.poll_writable(&mut state) {
            self.emit(io.deliveries, Event::Writable(self.handle()));
        }
        if let Some(is_low) = state.poll_threshold() {
            let event = if is_low { Event::RoomLow } else { Event::RoomRestored };
            self.emit(io.deliveries, event(self.handle()));
        }
        self.lacks_buffer = state.lacks_buffer();
        due = due.min(state.flush_due()).min(if self.lacks_buffer {
            io.now + POOL_RETRY
        } else {
            NEVER
        });
        if self.last_sent != NEVER {
            let quiet = self.last_sent + 2 * self.link.heartbeat();
            if io.now >= quiet && self.flight.is_empty() {
                state.trim();
                self.last_sent = NEVER;
            }
            due = due.min(if io.now < quiet { quiet } else { NEVER });
        }
        self.time_blockage(io.now, backlog);
        state.counters = self.counters;
        drop(state);
        self.flush_expired &= backlog;
        self.send_control(io, backlog);
        due
    }

    /// Only sends what is ready, if `flush` finds anything. This is for a link that will be
    /// serviced before the turn ends.
    pub fn send_ahead(&mut self, io: &mut Io<'_>, flush: impl Fn(&mut OutboxState) -> bool) {
        let peer = Rc::clone(&self.peer);
        let mut state = peer.0.outbox.lock();
        if flush(&mut state) && self.link.phase == Phase::Open && !self.link.owes_attached() {
            self.count_delivered();
            drop(self.send_frames(io, &peer.0.outbox, state));
        }
    }

    #[inline]
    fn owes_frame(&self) -> bool {
        self.link.outgoing.owes_frame() || self.remote.is_some()
    }

    /// Sends numbered frames until there are no more, or the peer or the backend takes no more.
    /// Gives the lock back if it still has it.
    fn send_frames<'a>(
        &mut self,
        io: &mut Io<'_>,
        outbox: &'a Outbox,
        mut state: MutexGuard<'a, OutboxState>,
    ) -> Option<MutexGuard<'a, OutboxState>> {
        while let Some(number) = self.link.poll_numbered().filter(|_| !self.busy) {
            let position = (number - self.released) as usize;
            if position == self.flight.len() && !self.number_next_frame(io, &mut state) {
                break;
            }
            let (depth, more) = (state.depth(), state.next_loan().is_some());
            let run =
                self.flight[position].is_pulled.then(|| self.number_run(io, &mut state, position));
            if run == Some(1) && state.prefers_pairs && self.awaits_company(position) {
                break;
            }
            if run.is_none() && state.prefers_pairs {
                self.number_second_page(io, &mut state, position);
            }
            let is_last = !state.may_have_frame();
            // Senders must not wait for a system call.
            drop(state);
            match run {
                Some(count) => self.name_run(io, position, count, depth),
                None => self.send_numbered(io, position, depth, more),
            }
            // A sender that has added a frame meanwhile has also woken the link.
            if is_last && !self.owes_frame() {
                return None;
            }
            state = outbox.lock();
        }
        Some(state)
    }

    /// Adds a new frame to the flight. False if there is none that may go now.
    #[inline(always)]
    pub(super) fn number_next_frame(&mut self, io: &mut Io<'_>, state: &mut OutboxState) -> bool {
        if !self.settle_offer(io, state) {
            return false;
        }
        let allowance = self.link.outgoing.allowance(&self.link.terms);
        if let Some(mut frame) = self.next_frame(io, state, allowance) {
            self.link.outgoing.number_frame(frame.len(), &self.link.terms);
            frame.is_pulled = self.is_for_pulling(&frame);
            self.add_to_flight(frame);
        } else if !state.has_backlog()
            && let Some(count) = self.link.outgoing.number_skip(&self.link.terms)
        {
            let mut skip = state.skip();
            skip.header.count.set(count);
            self.flight.push_back(skip);
        } else {
            return false;
        }
        true
    }

    /// Numbers a frame to follow the page at `position`, if one is ready, so that they leave together.
    fn number_second_page(&mut self, io: &mut Io<'_>, state: &mut OutboxState, position: usize) {
        if position + 1 == self.flight.len()
            && self.flight[position].body.len() > MAX_HEAD
            && (state.may_have_frame() || self.has_remote_frame())
            && self.link.outgoing.may_number()
        {
            self.number_next_frame(io, state);
        }
    }

    /// Gives a frame from the outbox its place in the sequence.
    #[inline(always)]
    pub(super) fn add_to_flight(&mut self, frame: Frame) {
        self.counters.submitted += frame.messages;
        self.counters.submitted_bytes += frame.bytes;
        self.counters.copied_bytes += frame.copied_bytes;
        let carries_messages = frame.is(Kind::Piece) || frame.messages > 0;
        self.counters.frames_sent += u64::from(carries_messages);
        self.flight.push_back(frame);
    }

    #[inline]
    pub(super) fn next_from_outbox(
        &self,
        state: &mut OutboxState,
        now: Nanos,
        allowance: Allowance,
    ) -> Option<Frame> {
        state.next_frame(now, allowance, |frame| {
            if self.peer.0.config.count_tags && frame.messages > 0 {
                self.count_tags_sent(now, frame);
            }
        })
    }

    #[inline(never)]
    fn count_tags_sent(&self, now: Nanos, frame: &Frame) {
        let label = Label::from(frame.header.tag.get());
        let last = frame.body.pieces().last().map_or(&[][..], |piece| piece.bytes);
        let index = &last[last.len() - (frame.body.len() - frame.header.payload.get() as usize)..];
        let entries = Entries::of_frame(index, label, frame.messages as u32, frame.bytes as u32);
        let messages = entries.map(|(label, len)| (label.tag, len));
        self.peer.count_tags(now, messages, |counts, len| {
            counts.submitted += 1;
            counts.submitted_bytes += len;
        });
    }

    /// Puts the start of the frame at `position` in `head`. It goes so many frames `later` than the
    /// next. True if it asks for a prompt acknowledgement.
    #[inline(always)]
    pub(super) fn write_head(
        &self,
        head: &mut Vec<u8>,
        position: usize,
        later: u64,
        depth: usize,
    ) -> bool {
        let frame = &self.flight[position];
        head.clear();
        head.extend_from_slice(frame.header.as_bytes());
        let header = Header::mut_from_bytes(head).expect("it holds just a header");
        self.link.stamp_numbered(header, later);
        let unconfirmed = (self.link.outgoing.next - self.link.outgoing.delivered) as usize;
        // Ask early enough that the senders never run out of pages.
        // One acknowledgement does for frames that leave together. A page that is to be pulled may
        // not leave, since it can wait for this very acknowledgement.
        let asks_too = |next: &Frame| is_awaited(next) && (!next.is_pulled || next.is(Kind::Piece));
        let prompt = (is_awaited(frame) && !self.flight.get(position + 1).is_some_and(asks_too))
            || unconfirmed.min(self.unprompted) + later as usize + 1 >= (depth / 2).max(2);
        header.flags |= if prompt { flag::PROMPT } else { 0 };
        if !frame.note.is_empty() {
            head.extend_from_slice(&frame.note);
        }
        prompt
    }

    fn send_numbered(&mut self, io: &mut Io<'_>, position: usize, depth: usize, more: bool) {
        let Some(channel) = self.channel else { return self.busy = true };
        let (frame, prompt) =
            (&self.flight[position], self.write_head(io.head, position, 0, depth));
        // However short the last piece of a zero-copy message is, it stays where it lies.
        let stays = frame.is(Kind::Piece) && !frame.is_buffered;
        let inline = !stays && io.head.len() + frame.body.len() <= MAX_HEAD;
        if inline {
            frame.body.pieces().for_each(|piece| io.head.extend_from_slice(piece.bytes));
        }
        if self.link.terms.checksum {
            checksum::seal(
                io.head,
                frame.body.pieces().filter(|_| !inline).map(|piece| piece.bytes),
            );
        }
        let is_followed =
            position + 1 < self.flight.len() || (frame.is(Kind::Piece) && frame.messages == 0);
        let sent = if frame.loan == Loan::Agreed {
            io.backend.lend(channel, io.head, &frame.body, more)
        } else if is_followed && !inline {
            io.backend.send_more(channel, io.head, &frame.body)
        } else {
            io.backend.send(channel, io.head, (!inline).then_some(&frame.body))
        };
        match sent {
            Ok(()) => self.count_sent(io, position, prompt, inline),
            Err(refusal) => self.handle_refusal(io, refusal),
        }
    }

    /// The backend has taken the frame at `position`, perhaps with its body `inline`.
    #[inline(always)]
    pub(super) fn count_sent(
        &mut self,
        io: &mut Io<'_>,
        position: usize,
        prompt: bool,
        inline: bool,
    ) {
        let frame = &self.flight[position];
        let is_zero_copy = !frame.is_buffered && !frame.is(Kind::Remote);
        if (inline || frame.body.take_note_of_copy()) && is_zero_copy {
            self.counters.copied_bytes += frame.body.span_bytes() as u64;
        }
        self.unprompted = if prompt { 0 } else { self.unprompted + 1 };
        io.flush_load.count_frame(self.last_sent, frame.body.len(), self.flush_expired);
        self.last_sent = io.now;
        *io.frames_sent += 1;
        self.link.numbered_sent(io.now);
    }

    pub(super) fn send_control(&mut self, io: &mut Io<'_>, backlog: bool) {
        // `Attached` is followed at once by a status.
        while let Some(kind) = self.link.poll_control(io.now, backlog, io.links) {
            // A link may have no later chance to refuse, so its first Refuse does not wait for a
            // pending Status.
            let first_refuse = kind == Kind::Refuse && !self.has_refused;
            let free = !self.busy && (first_refuse || !self.control.is_pending());
            let Some(channel) = self.channel.filter(|_| free) else { break };
            let is_handshake = matches!(kind, Kind::Hello | Kind::Attach);
            let reply = if is_handshake { io.backend.reply_address(channel) } else { Vec::new() };
            io.head.clear();
            self.link.write_control(kind, &reply, io.head);
            if self.link.terms.checksum && !matches!(kind, Kind::Hello | Kind::Welcome) {
                checksum::seal(io.head, std::iter::empty());
            }
            match io.backend.send(channel, io.head, Some(&self.control)) {
                Ok(()) => {
                    self.has_refused |= first_refuse;
                    self.link.control_sent(io.now, kind);
                }
                Err(refusal) => self.handle_refusal(io, refusal),
            }
        }
        if !self.control.is_pending() {
            self.link.handle_quiet(io.now);
        }
    }

    #[cold]
    pub(super) fn handle_refusal(&mut self, io: &mut Io<'_>, refusal: Refusal) {
        match refusal {
            Refusal::Busy => self.busy = true,
            Refusal::Broken(error) => self.handle_break(io, error),
            Refusal::Fatal(error) => {
                self.busy = self.link.phase == Phase::Ended;
                self.link.abort(io.now, error);
            }
        }
    }

    /// Counts what the peer has confirmed, and lets go of the frames that nobody needs any more.
    pub(super) fn release(&mut self, state: &mut OutboxState, deliveries: &mut Deliveries) {
        for number in self.confirmed..self.link.outgoing.delivered {
            let frame = &self.flight[(number - self.released) as usize];
            self.counters.delivered += frame.messages;
            self.counters.delivered_bytes += frame.bytes;
        }
        self.confirmed = self.link.outgoing.delivered;
        self.collect_loans(state, deliveries);
        let released = self.released;
        let needed = |driver: &LinkDriver| {
            driver.released >= driver.confirmed && driver.link.phase != Phase::Ended
        };
        while !needed(self) && self.flight.front().is_some_and(|frame| !frame.is_in_transport()) {
            let Some(frame) = self.flight.pop_front() else { break };
            self.retire_frame((frame, self.released < self.confirmed), state, deliveries);
            self.released += 1;
        }
        if self.released > released {
            state.repay_if_drained();
        }
    }

    fn time_blockage(&mut self, now: Nanos, backlog: bool) {
        if let Some((on, since)) = self.blocked {
            *match on {
                Blocked::Credit => &mut self.counters.blocked_on_credit,
                Blocked::Transport => &mut self.counters.blocked_on_transport,
            } += Duration::from_nanos(now.saturating_sub(since));
        }
        let waits_for_peer = !self.busy
            && self.link.is_attached()
            && !self.link.outgoing.is_paced()
            && !self.link.outgoing.has_numbered_frame();
        let on = if waits_for_peer { Blocked::Credit } else { Blocked::Transport };
        self.blocked = backlog.then_some((on, now));
    }
}
