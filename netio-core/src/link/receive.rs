//! What a link does with each kind of frame.

use super::{Link, Phase};
use crate::error::{Error, ErrorKind, printable};
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::greeting::{self, Greeting};
use crate::wire::header::{Header, Kind, flag, reason};
use crate::wire::limits::MAX_NOTE;

/// For this long after a frame has left, the peer's frames may have been sent before it came.
const CROSSING: Nanos = 20 * MILLISECOND;

/// What the link made of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accepted,
    /// The dialer's handshake is complete.
    Opened,
    /// A duplicate, or one that has been overtaken.
    Ignored,
    /// No correct peer sends such a frame, so the link has been ended.
    Bad,
}

/// What an `Attach` frame asks for.
pub(crate) enum Attach<'a> {
    /// The owner opens a channel to this reply address, and calls `handle_attached`.
    Move(&'a [u8]),
    Nothing(Verdict),
}

impl<F> Link<F> {
    /// Ends the link over a frame that no correct peer sends.
    #[cold]
    pub fn violated(&mut self, now: Nanos, what: &str) -> Verdict {
        self.abort(
            now,
            Error::new(ErrorKind::Protocol, format_args!("the peer broke the protocol: {what}")),
        );
        Verdict::Bad
    }

    #[inline]
    fn note_if_caught_up(&mut self) {
        if !self.incoming.misses_frames() {
            self.silence.catch_up();
        }
    }

    pub fn has_been_violated(&self) -> bool {
        matches!(&self.outcome, Some(Err(error)) if error.kind() == ErrorKind::Protocol)
    }

    /// The dialer has repeated its hello.
    pub fn handle_hello(&mut self, now: Nanos) {
        self.owes_answer |= self.phase != Phase::Open && self.may_answer_hello(now);
    }

    /// Without connections the answer goes to an address that the hello chose, so a flood of hellos
    /// must not become a flood of answers.
    pub fn may_answer_hello(&self, now: Nanos) -> bool {
        now >= self.last_sent + CROSSING / 2
    }

    /// Part of a frame has arrived.
    pub fn handle_progress(&mut self, now: Nanos) {
        self.silence.hear(now);
    }

    pub fn handle_attach<'a>(
        &mut self,
        now: Nanos,
        header: &Header,
        payload: &'a [u8],
    ) -> Attach<'a> {
        let attempt = header.tag.get();
        if self.handshake.dials
            || self.phase == Phase::Ended
            || header.sequence.get() != self.remote_id()
        {
            self.owes_answer |= self.phase == Phase::Ended;
            return Attach::Nothing(Verdict::Ignored);
        }
        match greeting::parse_attach(payload) {
            Some((proof, reply)) if self.handshake.verify(Kind::Attach, attempt, reply, proof) => {
                if attempt > self.attached {
                    return Attach::Move(reply);
                }
                if attempt == self.attached && self.phase == Phase::Open {
                    self.owes_attached = true;
                    self.silence.hear(now);
                }
                Attach::Nothing(Verdict::Ignored)
            }
            _ if self.phase == Phase::Open => Attach::Nothing(Verdict::Ignored),
            _ => {
                self.abort(
                    now,
                    Error::new(ErrorKind::Refused, "the two ends have different shared keys"),
                );
                Attach::Nothing(Verdict::Ignored)
            }
        }
    }

    /// The link has moved to a new channel, so whatever was on its way may be lost.
    pub fn handle_attached(&mut self, now: Nanos, header: &Header) -> Verdict {
        let first = self.phase != Phase::Open;
        if first {
            self.opened();
        }
        self.resumes += u64::from(!first);
        if self.outgoing.pacer.is_on() && self.silence.length(now) >= 2 * self.heartbeat() {
            self.silence.await_slow_frame(2 * self.peer_timeout);
        }
        if self.handshake.dials {
            self.attached = self.attempt;
        } else {
            (self.attempt, self.attached) = (header.tag.get(), header.tag.get());
            self.owes_attached = true;
        }
        (self.has_channel, self.last_break, self.owes_answer) = (true, None, true);
        self.redial.handle_attached();
        self.probe.reset();
        if self.handle_counts(now, header) == Verdict::Bad {
            return Verdict::Bad;
        }
        self.outgoing.rewind();
        if first { Verdict::Opened } else { Verdict::Accepted }
    }

    #[inline(always)]
    fn handle_counts(&mut self, now: Nanos, header: &Header) -> Verdict {
        self.silence.hear(now);
        self.unheard_since =
            if header.has(flag::UNHEARD) { self.unheard_since.min(now) } else { NEVER };
        if header.received.get() > self.outgoing.received {
            self.resumes_at_progress = self.resumes;
        }
        match self.outgoing.handle(now, header, &self.terms) {
            Ok(true) => self.probe.reset(),
            Ok(false) => {}
            Err(what) => return self.violated(now, what),
        }
        Verdict::Accepted
    }

    /// Takes a numbered frame whose contents the owner has checked, and that takes `cost` units.
    pub fn handle_numbered(&mut self, now: Nanos, header: &Header, cost: u64, frame: F) -> Verdict {
        if self.phase != Phase::Open {
            return Verdict::Ignored;
        }
        match self.incoming.insert(header, cost, frame) {
            Ok(true) => {
                self.note_if_caught_up();
                if header.has(flag::REPEAT) {
                    self.incoming.repairs = self.incoming.repairs.saturating_add(1);
                    self.owes_answer = true;
                }
                self.handle_counts(now, header)
            }
            Ok(false) => {
                self.silence.hear(now);
                self.owes_answer = true;
                Verdict::Ignored
            }
            Err(what) => self.violated(now, what),
        }
    }

    /// As `handle_numbered`, for a frame that `Incoming::is_next` on an open link. The owner keeps
    /// the frame, and passes it on if it is accepted.
    #[inline]
    pub fn handle_next(&mut self, now: Nanos, header: &Header, cost: u64) -> Verdict {
        let verdict = self.handle_counts(now, header);
        if verdict == Verdict::Accepted {
            self.incoming.pass(header, cost);
            self.note_if_caught_up();
        }
        verdict
    }

    /// Takes any other frame but `Hello` and `Attach`.
    pub fn handle_control(
        &mut self,
        now: Nanos,
        kind: Kind,
        header: &Header,
        payload: &[u8],
    ) -> Verdict {
        let from_our_peer = header.sequence.get() == self.remote_id();
        match (kind, self.phase) {
            (Kind::Status, Phase::Open) => self.handle_status(now, header),
            (Kind::Status, Phase::Ended) => {
                // A Status that was sent well after our Refuse shows that the Refuse was lost.
                let unheard = self.refuse_reason.is_some() && now >= self.last_sent + CROSSING;
                self.owes_answer |= header.has(flag::PROMPT) || unheard;
                Verdict::Ignored
            }
            (Kind::Welcome, Phase::Dialing) => self.handle_welcome(now, payload),
            (Kind::Attached, Phase::Confirming | Phase::Open)
                if self.handshake.dials && from_our_peer =>
            {
                let attempt = header.tag.get();
                if attempt <= self.attached || attempt > self.attempt || !self.has_channel {
                    return Verdict::Ignored;
                }
                match payload.first_chunk() {
                    Some(proof) if self.handshake.verify(kind, attempt, &[], proof) => {
                        self.handle_attached(now, header)
                    }
                    _ => self.violated(now, "it did not prove the shared key"),
                }
            }
            (Kind::Refuse, phase)
                if phase == Phase::Dialing || (phase != Phase::Ended && from_our_peer) =>
            {
                // The counts in a Refuse may confirm messages that would otherwise stay in doubt.
                if phase == Phase::Open && self.handle_counts(now, header) == Verdict::Bad {
                    return Verdict::Bad;
                }
                self.handle_refusal(now, header.status, &payload[..payload.len().min(MAX_NOTE)]);
                Verdict::Accepted
            }
            _ => Verdict::Ignored,
        }
    }

    fn handle_welcome(&mut self, now: Nanos, payload: &[u8]) -> Verdict {
        let Some((theirs, _)) = Greeting::parse(payload) else {
            return self.violated(now, "its welcome is malformed");
        };
        self.handshake.theirs = theirs;
        match self.handshake.agree() {
            Ok(terms) => {
                (self.terms, self.phase, self.owes_answer) = (terms, Phase::Confirming, true);
                self.silence.hear(now);
                self.probe.reset();
            }
            Err(why) => self.abort(now, Error::new(ErrorKind::Refused, why)),
        }
        Verdict::Accepted
    }

    /// The transport has replaced a broken connection by itself.
    pub fn handle_reconnection(&mut self) {
        if self.phase == Phase::Open {
            self.count_reconnections(self.reconnections.saturating_add(1));
            self.owes_answer = true;
        }
    }

    fn count_reconnections(&mut self, count: u64) {
        if count > self.reconnections {
            (self.reconnections, self.loss_counted) = (count, true);
            self.resumes += 1;
        }
    }

    fn handle_status(&mut self, now: Nanos, header: &Header) -> Verdict {
        if let Err(what) = self.incoming.handle_status(header) {
            return self.violated(now, what);
        }
        self.note_if_caught_up();
        self.owes_answer |= header.has(flag::PROMPT);
        // An answer costs less than a heartbeat of its own later: the link is in the cache, and on
        // TCP the frame carries the kernel's acknowledgement.
        self.owes_answer |= !self.handshake.dials && now >= self.last_sent + self.heartbeat() / 2;
        self.count_reconnections(header.tag.get());
        if header.count.get() > self.outgoing.repairs {
            self.outgoing.repairs = header.count.get();
            self.resumes += 1;
        }
        self.flags_heard |= header.flags & (flag::DONE | flag::SEEN);
        self.handle_counts(now, header)
    }

    fn handle_refusal(&mut self, now: Nanos, why: u8, text: &[u8]) {
        let text = printable(text);
        let error = match (why, self.phase) {
            (reason::UNKNOWN_LINK, Phase::Dialing) => return,
            // The listener dropped the handshake, or restarted in the middle of it.
            (reason::UNKNOWN_LINK, Phase::Confirming) => {
                (self.phase, self.handshake.theirs) = (Phase::Dialing, Greeting::default());
                return self.handle_break(
                    now,
                    Error::new(ErrorKind::Refused, "the listener forgot the handshake"),
                );
            }
            (reason::NO_ROOM, Phase::Dialing | Phase::Confirming) => {
                (self.phase, self.handshake.theirs) = (Phase::Dialing, Greeting::default());
                let error = Error::new(ErrorKind::Refused, format_args!("refused: {text}"));
                self.redial.handle_lack_of_room(now);
                self.no_room = Some(error.clone());
                return self.handle_break(now, error);
            }
            (reason::UNKNOWN_LINK, _) => {
                Error::new(ErrorKind::PeerLost, "the peer has restarted, or has given up the link")
            }
            (reason::REFUSED, _) => Error::new(ErrorKind::Refused, format_args!("refused: {text}")),
            _ => Error::new(ErrorKind::PeerLost, format_args!("the peer gave up the link: {text}")),
        };
        self.end(now, Err(error));
    }
}
