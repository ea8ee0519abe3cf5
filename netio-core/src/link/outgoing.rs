//! The sending half of a link: which frames may go, and which the peer has confirmed.

use super::MIN_WINDOW;
use crate::config::MAX_WINDOW;
use crate::time::{NEVER, Nanos};
use crate::wire::header::{Header, flag};

/// Running counts of frames: `delivered <= received <= next <= sent`.
pub(crate) struct Outgoing {
    /// The frame to post next. It steps back to resend.
    pub next: u64,
    pub sent: u64,
    pub received: u64,
    pub delivered: u64,
    credit: u64,
    /// Frames below this should be spent, even on nothing.
    recalled: u64,
    /// No frame will follow those sent.
    pub finished: bool,
    pub(super) resend_asked: bool,
    /// The frame that is to go again as a `REPEAT`.
    pub(super) repeat: Option<u64>,
    /// How many of those the peer has said that it needed.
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
            credit: 0,
            recalled: 0,
            finished: false,
            resend_asked: false,
            repeat: None,
            repairs: 0,
            stuck_since: NEVER,
        }
    }

    /// Takes in the counts of any frame from the peer. True if one has advanced.
    pub(super) fn handle(&mut self, header: &Header) -> Result<bool, &'static str> {
        let (received, delivered, credit) =
            (header.received.get(), header.delivered.get(), header.credit.get());
        if received > self.sent || delivered > received {
            return Err("it acknowledged frames that were not sent");
        }
        let advanced =
            received > self.received || delivered > self.delivered || credit > self.credit;
        if received > self.received {
            (self.resend_asked, self.stuck_since) = (false, NEVER);
        }
        self.received = self.received.max(received);
        self.delivered = self.delivered.max(delivered);
        self.credit = self.credit.max(credit);
        self.next = self.next.max(self.received);
        self.resend_asked |=
            header.has(flag::RESEND) && received == self.received && received < self.next;
        if header.has(flag::RECALL) {
            self.recalled = credit.saturating_sub(MIN_WINDOW as u64);
        }
        Ok(advanced)
    }

    /// The second bound keeps our memory in check whatever credit a peer claims to give.
    pub fn has_credit(&self) -> bool {
        self.next < self.credit.min(self.delivered + MAX_WINDOW as u64)
    }

    pub fn is_recalled(&self) -> bool {
        self.next < self.recalled && !self.finished
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.repeat) = (self.received, None);
        (self.resend_asked, self.stuck_since) = (false, NEVER);
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.finished && self.delivered == self.sent
    }
}
