//! What a link sends.

use zerocopy::IntoBytes;

use super::{Link, Phase};
use crate::time::{NEVER, Nanos};
use crate::wire::header::{Header, Kind, flag};
use crate::wire::limits::MAX_NOTE;

/// An answer may wait this long for each other link of the reactor to have its turn. Asking again
/// sooner would only add to the queue.
const TURN_OF_A_LINK: Nanos = 100_000;

impl<F> Link<F> {
    pub fn is_attached(&self) -> bool {
        self.phase == Phase::Open && self.has_channel && self.attached == self.attempt
    }

    /// The number of the frame that may be sent now. A new one must also fit the allowance.
    pub fn poll_numbered(&self) -> Option<u64> {
        (self.is_attached() && self.outgoing.may_send()).then_some(self.outgoing.next)
    }

    /// The dialer sends nothing until it has our `Attached`, which must not queue behind data.
    pub fn owes_attached(&self) -> bool {
        self.owes_attached
    }

    /// True if no `Attach` has left on the dialer's new channel.
    pub fn owes_attach(&self) -> bool {
        matches!(self.phase, Phase::Confirming | Phase::Open)
            && self.attempt > self.attached.max(self.tried)
    }

    /// Completes the header of the frame from `poll_numbered`, or of one so many `later`.
    pub fn stamp_numbered(&self, header: &mut Header, later: u64) {
        self.stamp(header);
        header.sequence += later;
        if self.outgoing.repeat == Some(header.sequence.get()) {
            header.flags |= flag::REPEAT;
        }
    }

    fn stamp(&self, header: &mut Header) {
        header.link.set(self.remote_id());
        header.sequence.set(self.outgoing.next);
        self.incoming.stamp(header);
        if self.phase == Phase::Open
            && self.last_polled >= self.silence.began() + 2 * self.heartbeat()
        {
            header.flags |= flag::UNHEARD;
        }
    }

    pub fn numbered_sent(&mut self, now: Nanos) {
        if self.outgoing.waiting_since == NEVER {
            (self.outgoing.waiting_since, self.resumes_at_progress) = (now, self.resumes);
        }
        self.outgoing.next += 1;
        self.outgoing.sent = self.outgoing.sent.max(self.outgoing.next);
        self.incoming.reported();
        self.probe.reset();
        self.last_sent = now;
    }

    /// The frame that the peer misses, if it has asked for it. One request makes us send a whole
    /// window again, so the pause between two of them doubles until the peer has all our frames.
    pub fn poll_missing(&mut self, now: Nanos) -> Option<u64> {
        if self.outgoing.received == self.outgoing.sent {
            self.resend_pause.reset();
        }
        self.resend_pause.expire(now);
        let asked = self.phase == Phase::Open && self.outgoing.resend_asked;
        (asked && self.resend_pause.due == NEVER).then_some(self.outgoing.received)
    }

    /// A frame that is `pending` in the backend is slow rather than lost, and is not sent twice.
    pub fn resend(&mut self, now: Nanos, pending: bool) {
        if pending {
            self.outgoing.resend_asked = false;
            self.outgoing.stuck_since = self.outgoing.stuck_since.min(now);
        } else {
            self.outgoing.rewind();
            self.resend_pause.start(now, self.heartbeat() / 4);
            // Only the peer can tell a lost frame from a late one, so its answer does the counting.
            let counted = std::mem::take(&mut self.loss_counted);
            self.outgoing.repeat = (!counted).then_some(self.outgoing.next);
        }
    }

    fn closing_flags(&self) -> u8 {
        let done =
            if self.flags_heard & flag::DONE != 0 { flag::DONE | flag::SEEN } else { flag::DONE };
        match (self.outgoing.finished, self.is_complete()) {
            (_, true) => flag::FINAL | done,
            (true, _) => flag::FINAL,
            _ => 0,
        }
    }

    /// The kind of control frame that is due. `backlog` says that frames are waiting for credit,
    /// and `links` how many the reactor has.
    pub fn poll_control(&mut self, now: Nanos, backlog: bool, links: usize) -> Option<Kind> {
        self.last_polled = now;
        let waiting = match self.phase {
            Phase::Dialing | Phase::Confirming => true,
            Phase::Welcoming | Phase::Ended => false,
            Phase::Open => {
                let outgoing = &self.outgoing;
                backlog
                    || outgoing.finished
                    || outgoing.delivered < outgoing.sent
                    || !self.is_attached()
            }
        };
        self.probing |= self.probe.expire(now) && waiting;
        if waiting {
            self.probe.start_slowly(now, links as Nanos * TURN_OF_A_LINK, self.heartbeat());
        }
        let asked = self.owes_answer || self.probing;
        let (kind, due) = match self.phase {
            Phase::Dialing => (Kind::Hello, asked),
            Phase::Welcoming => (Kind::Welcome, asked),
            Phase::Ended if self.refuse_reason.is_some() => (Kind::Refuse, self.owes_answer),
            Phase::Ended => (Kind::Status, self.owes_answer && self.is_complete()),
            _ if self.attached != self.attempt => (Kind::Attach, asked),
            _ if self.owes_attached => (Kind::Attached, true),
            _ => {
                let news = self.incoming.wants_status(now, self.heartbeat())
                    || self.closing_flags() != self.flags_told;
                let is_quiet = now >= self.last_sent + self.heartbeat() / 2;
                (Kind::Status, asked || news || (is_quiet && now >= self.heartbeat_due()))
            }
        };
        (due && self.has_channel).then_some(kind)
    }

    /// Appends the frame from `poll_control`. A dialer's handshake needs its `reply` address.
    pub fn write_control(&self, kind: Kind, reply: &[u8], out: &mut Vec<u8>) {
        let mut header = Header::new(kind);
        self.stamp(&mut header);
        header.sequence.set(self.local_id());
        match (kind, &self.refuse_reason) {
            (Kind::Status, _) => {
                header.sequence.set(self.outgoing.sent);
                header.tag.set(self.reconnections);
                header.count.set(self.incoming.repairs);
                let prompt = self.probing && self.phase == Phase::Open;
                header.flags |= self.closing_flags() | if prompt { flag::PROMPT } else { 0 };
            }
            (Kind::Hello, _) if self.no_room.is_some() => header.flags |= flag::REPEAT,
            (Kind::Attach | Kind::Attached, _) => header.tag.set(self.attempt),
            (Kind::Refuse, Some((reason, _))) => header.status = *reason,
            _ => {}
        }
        out.extend_from_slice(header.as_bytes());
        match (kind, &self.refuse_reason) {
            (Kind::Hello, _) => self.handshake.ours.write(reply, out),
            (Kind::Welcome, _) => self.handshake.ours.write(&[], out),
            (Kind::Attach, _) => {
                out.extend(self.handshake.prove(kind, self.attempt, reply));
                out.push(reply.len() as u8);
                out.extend_from_slice(reply);
            }
            (Kind::Attached, _) => out.extend(self.handshake.prove(kind, self.attempt, &[])),
            (Kind::Refuse, Some((_, text))) => out.extend(text.bytes().take(MAX_NOTE)),
            _ => {}
        }
    }

    pub fn control_sent(&mut self, now: Nanos, kind: Kind) {
        self.last_sent = now;
        if kind == Kind::Attach && self.owes_attach() {
            // The wait for an answer starts here, however long the channel took to open.
            (self.tried, self.redial.dialed) = (self.attempt, now);
        }
        if kind == Kind::Attached {
            self.owes_attached = false;
            return;
        }
        (self.owes_answer, self.probing) = (false, false);
        if kind == Kind::Status {
            self.incoming.reported();
            self.flags_told = self.closing_flags();
        }
    }

    /// Call while no control frame is pending in the backend. The link ends cleanly once neither
    /// end needs anything more, and our last Status has left.
    pub fn handle_quiet(&mut self, now: Nanos) {
        let informed = self.flags_told & flag::SEEN != 0 || self.flags_heard & flag::SEEN != 0;
        let peer_done = self.flags_heard & flag::DONE != 0;
        if self.phase == Phase::Open
            && peer_done
            && self.is_complete()
            && (informed || !self.has_channel)
        {
            self.end(now, Ok(()));
        }
    }
}
