//! The receiving half of a link: order, credit, and when to acknowledge.

use std::collections::VecDeque;

use super::backoff::Backoff;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::header::{Header, flag};

/// How long an acknowledgement waits for a frame to ride on.
const ACK_DELAY: Nanos = MILLISECOND;
/// How long a gap may pass for reordering.
const GAP_DELAY: Nanos = 20 * MILLISECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    /// Frames that arrived with no gap before them.
    pub received: u64,
    pub delivered: u64,
    /// The units of buffer that the peer has been granted.
    pub credit: u64,
    /// The order of the longest frame that it should send.
    pub advice: u8,
}

pub(crate) struct Incoming<F> {
    pub counts: Counts,
    reported: Counts,
    /// Frames from `taken` on, with holes for those that are missing.
    frames: VecDeque<Option<F>>,
    pub taken: u64,
    /// The frames that have arrived, in any order, and the credit that they took.
    arrived: u64,
    pub spent: u64,
    /// How many frames the peer is known to have sent.
    known: u64,
    finished: bool,
    window: u64,
    /// The peer wants to hear as soon as this many are delivered.
    prompt: u64,
    pub(super) recalling: bool,
    ack_due: Nanos,
    gap: Backoff,
    ask_resend: bool,
    /// The owner is reading frames from the peer's memory, so a gap does not show a loss.
    pub is_pulling: bool,
    /// How many frames first came as a `REPEAT`, and so had been lost rather than late.
    pub(super) repairs: u32,
}

impl<F> Incoming<F> {
    pub(super) fn new() -> Incoming<F> {
        Incoming {
            counts: Counts::default(),
            reported: Counts::default(),
            frames: VecDeque::new(),
            taken: 0,
            arrived: 0,
            spent: 0,
            known: 0,
            finished: false,
            window: 0,
            prompt: 0,
            recalling: false,
            ack_due: NEVER,
            gap: Backoff::new(GAP_DELAY),
            ask_resend: false,
            is_pulling: false,
            repairs: 0,
        }
    }

    /// Keeps a numbered frame that takes `cost` units of credit. False if it is a duplicate.
    pub(super) fn insert(
        &mut self,
        header: &Header,
        cost: u64,
        frame: F,
    ) -> Result<bool, &'static str> {
        let number = header.sequence.get();
        if number >= self.most_frames() || (self.finished && number >= self.known) {
            return Err("it sent a frame without credit");
        }
        let Some(place) = number.checked_sub(self.taken).map(|place| place as usize) else {
            return Ok(false);
        };
        if place >= self.frames.len() {
            self.frames.resize_with(place + 1, || None);
        }
        if self.frames[place].is_some() {
            return Ok(false);
        }
        if cost > self.unspent() {
            return Err("it sent a frame without credit");
        }
        self.count_arrival(header, cost);
        self.frames[place] = Some(frame);
        while let Some(Some(_)) = self.frames.get((self.counts.received - self.taken) as usize) {
            self.count_received();
        }
        Ok(true)
    }

    /// True for the usual frame: the next in order, with credit, and with none waiting before it.
    #[inline]
    pub fn is_next(&self, header: &Header, cost: u64) -> bool {
        header.sequence.get() == self.taken
            && self.frames.is_empty()
            && cost <= self.unspent()
            && !self.finished
            && !header.has(flag::REPEAT)
    }

    /// As `insert` and `pop`, for a frame that `is_next`.
    #[inline]
    pub(super) fn pass(&mut self, header: &Header, cost: u64) {
        self.count_arrival(header, cost);
        self.count_received();
        self.taken += 1;
    }

    #[inline]
    fn count_arrival(&mut self, header: &Header, cost: u64) {
        let count = header.sequence.get() + 1;
        (self.arrived, self.spent) = (self.arrived + 1, self.spent + cost);
        self.known = self.known.max(count);
        if header.has(flag::PROMPT) {
            self.prompt = self.prompt.max(count);
        }
    }

    #[inline]
    fn count_received(&mut self) {
        self.counts.received += 1;
        self.gap.reset();
        self.ask_resend = false;
    }

    pub(super) fn handle_status(&mut self, header: &Header) -> Result<(), &'static str> {
        let (sent, last) = (header.sequence.get(), header.has(flag::FINAL));
        if sent > self.most_frames()
            || (last && sent < self.known)
            || (self.finished && sent > self.known)
        {
            return Err("its count of frames is impossible");
        }
        self.known = self.known.max(sent);
        self.finished |= last;
        Ok(())
    }

    /// True if the peer is known to have sent a frame that has not arrived.
    pub(super) fn misses_frames(&self) -> bool {
        self.counts.received < self.known
    }

    /// True if the frame with this number has arrived.
    pub fn has(&self, number: u64) -> bool {
        let place = number.checked_sub(self.taken);
        place.is_none_or(|place| self.frames.get(place as usize).is_some_and(Option::is_some))
    }

    /// The next frame in order.
    pub fn peek(&self) -> Option<&F> {
        self.frames.front()?.as_ref()
    }

    pub fn pop(&mut self) -> Option<F> {
        self.peek()?;
        self.taken += 1;
        self.frames.pop_front()?
    }

    pub fn clear(&mut self) {
        self.frames.clear();
    }

    /// Lets the peer spend `credit` units in all, about `window` at a time, in frames of order
    /// `advice`.
    pub fn grant(&mut self, credit: u64, window: usize, advice: u8) {
        self.window = window as u64;
        self.frames.reserve(window.min(32).saturating_sub(self.frames.len()));
        self.counts.credit = self.counts.credit.max(credit);
        self.counts.advice = advice;
        self.recalling &= self.unspent() > self.window.max(2 << advice);
    }

    pub fn unspent(&self) -> u64 {
        self.counts.credit - self.spent
    }

    /// The most frames that the peer can have sent, since each takes a unit or more.
    fn most_frames(&self) -> u64 {
        self.arrived + self.unspent()
    }

    /// True once the peer has said that it is finished, and the application has all that it sent.
    pub fn is_finished(&self) -> bool {
        self.finished && self.counts.delivered == self.known
    }

    /// Whether the peer should hear from us now. If not, sets the timers for when it should.
    pub(super) fn wants_status(&mut self, now: Nanos, heartbeat: Nanos) -> bool {
        if self.is_pulling {
            self.gap.reset();
        } else if self.misses_frames() {
            self.ask_resend |= self.gap.expire(now);
            self.gap.start(now, heartbeat);
        }
        let (counts, reported) = (self.counts, self.reported);
        if counts != reported {
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        }
        let due = now >= self.ack_due;
        let step = (self.window / 4).max(1);
        let may_be_blocked = reported.credit < self.spent + (1 << reported.advice);
        due || self.ask_resend
            || counts.credit >= reported.credit + step
            || ((counts.credit > reported.credit || counts.advice < reported.advice)
                && may_be_blocked)
            || (counts.delivered > reported.delivered && self.prompt > reported.delivered)
    }

    pub(super) fn deadline(&self) -> Nanos {
        self.ack_due.min(self.gap.due)
    }

    pub(super) fn stamp(&self, header: &mut Header) {
        header.received.set(self.counts.received);
        header.delivered.set(self.counts.delivered);
        header.credit.set(self.counts.credit);
        header.advice = self.counts.advice;
        header.flags |= if self.ask_resend { flag::RESEND } else { 0 };
        header.flags |= if self.recalling { flag::RECALL } else { 0 };
    }

    /// The header from `stamp` has left.
    pub(super) fn reported(&mut self) {
        (self.reported, self.ack_due, self.ask_resend) = (self.counts, NEVER, false);
    }
}
