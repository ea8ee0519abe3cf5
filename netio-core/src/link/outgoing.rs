//! The sending half of a link: which frames may go, and which the peer has confirmed.

use super::frame_pacer::FramePacer;
use super::handshake::Terms;
use crate::config::MAX_WINDOW;
use crate::time::{NEVER, Nanos};
use crate::wire::header::{Header, flag};

/// What the peer and the path allow a new frame to be.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// A longer frame must be split.
    pub longest: usize,
    /// A longer frame must wait for more credit.
    pub affordable: usize,
    /// The frames before it that the peer has not handed to its application.
    pub undelivered: usize,
}

impl Allowance {
    /// For a link that has ended, whose frames are only counted.
    pub const UNLIMITED: Allowance =
        Allowance { longest: usize::MAX, affordable: usize::MAX, undelivered: 0 };
}

/// Running counts of frames: `delivered <= received <= next <= sent <= numbered`.
pub(crate) struct Outgoing {
    /// The frame to post next. It steps back to resend.
    pub next: u64,
    pub sent: u64,
    pub received: u64,
    pub delivered: u64,
    numbered: u64,
    /// Running counts of the peer's buffer units: those it has granted, and those that frames took.
    credit: u64,
    spent: u64,
    /// The order of the longest frame that the peer can take, once it has said.
    advice: Option<u8>,
    pub pacer: FramePacer,
    /// Since when frames have been on their way without the peer receiving any.
    pub waiting_since: Nanos,
    /// Credit below this should be spent, even on nothing.
    recalled: u64,
    /// No frame will follow those sent.
    pub finished: bool,
    pub(super) resend_asked: bool,
    /// The frame that is to go again as a `REPEAT`.
    pub(super) repeat: Option<u64>,
    /// How many `REPEAT` frames the peer has reported as lost rather than late.
    pub(super) repairs: u32,
    /// Since when the peer has missed a frame that the backend still holds.
    pub(super) stuck_since: Nanos,
}

impl Outgoing {
    pub(super) fn new() -> Outgoing {
        Outgoing {
            next: 0,
            sent: 0,
            received: 0,
            delivered: 0,
            numbered: 0,
            credit: 0,
            spent: 0,
            advice: None,
            pacer: FramePacer::off(),
            waiting_since: NEVER,
            recalled: 0,
            finished: false,
            resend_asked: false,
            repeat: None,
            repairs: 0,
            stuck_since: NEVER,
        }
    }

    /// Takes in the counts of any frame from the peer. True if one has advanced.
    pub(super) fn handle(
        &mut self,
        now: Nanos,
        header: &Header,
        terms: &Terms,
    ) -> Result<bool, &'static str> {
        let (received, delivered, credit) =
            (header.received.get(), header.delivered.get(), header.credit.get());
        if received > self.sent || delivered > received {
            return Err("it acknowledged frames that were not sent");
        }
        let advanced =
            received > self.received || delivered > self.delivered || credit > self.credit;
        if received > self.received {
            (self.resend_asked, self.stuck_since) = (false, NEVER);
            if self.pacer.is_on() {
                let took = now.saturating_sub(self.waiting_since);
                self.pacer.handle_received(received, took, terms.heartbeat());
            }
            self.waiting_since = if received < self.sent { now } else { NEVER };
        }
        if credit >= self.credit.max(1) {
            self.advice = Some(header.advice.min(terms.their_sizes.top()));
        }
        self.received = self.received.max(received);
        self.delivered = self.delivered.max(delivered);
        self.credit = self.credit.max(credit);
        self.next = self.next.max(self.received);
        self.resend_asked |=
            header.has(flag::RESEND) && received == self.received && received < self.next;
        if header.has(flag::RECALL) {
            self.recalled = credit.saturating_sub(2 << self.advice.unwrap_or(0));
        }
        Ok(advanced)
    }

    /// True if a frame may go again, or a new one of some size may follow.
    pub(super) fn may_send(&self) -> bool {
        self.has_numbered_frame() || self.may_number()
    }

    /// True if a frame that has its credit is still to go, or to go again.
    #[inline]
    pub fn has_numbered_frame(&self) -> bool {
        self.next < self.numbered
    }

    /// True if a new frame of some size may follow.
    #[inline]
    pub fn may_number(&self) -> bool {
        // This keeps our memory in check, whatever credit a peer claims to give.
        let few = self.numbered < self.delivered + MAX_WINDOW as u64;
        few && self.spent < self.credit && !self.is_paced()
    }

    /// True if a frame is to go again, or credit has been recalled.
    #[inline]
    pub fn owes_frame(&self) -> bool {
        self.has_numbered_frame() || self.spent < self.recalled
    }

    /// True if a new frame must wait for the path, rather than for credit.
    pub fn is_paced(&self) -> bool {
        !self.pacer.allows_more()
    }

    /// True if each byte and each round trip is dear.
    pub fn has_slow_path(&self) -> bool {
        self.pacer.is_slow()
    }

    /// The longest frame that the peer can take, if need be after a wait for credit.
    pub fn advised_frame(&self, terms: &Terms) -> usize {
        let advised = self.advice.map_or(usize::MAX, |order| terms.their_sizes.size(order));
        advised.min(terms.longest_frame())
    }

    /// What a new frame may be, while `may_number`.
    pub fn allowance(&self, terms: &Terms) -> Allowance {
        let (sizes, unspent) = (terms.their_sizes, (self.credit - self.spent) as usize);
        let longest = self.advised_frame(terms).min(self.pacer.limit());
        let affordable = sizes.size(sizes.order_within(unspent)).min(longest);
        Allowance { longest, affordable, undelivered: (self.numbered - self.delivered) as usize }
    }

    /// Gives the next number to a frame of `len` bytes, which is affordable.
    pub fn number_frame(&mut self, len: usize, terms: &Terms) {
        self.pacer.handle_numbered(self.numbered, len);
        self.numbered += 1;
        self.spent += terms.their_sizes.cost(len) as u64;
    }

    /// If the peer has recalled credit, numbers a `Skip` and returns the `count` for it.
    pub fn number_skip(&mut self, terms: &Terms) -> Option<u32> {
        let recalled =
            self.recalled.checked_sub(self.spent).filter(|left| *left > 0 && !self.finished)?;
        let count = if terms.sized_credit { recalled.min(u32::MAX.into()) } else { 0 };
        self.numbered += 1;
        self.spent += count.max(1);
        Some(count as u32)
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.repeat) = (self.received, None);
        (self.resend_asked, self.stuck_since) = (false, NEVER);
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.finished && self.delivered == self.sent
    }
}
