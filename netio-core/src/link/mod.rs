//! The state machine of one link. It has no sockets, no clock and no unsafe code.
//!
//! Inputs are `handle_*` and outputs `poll_*`. The link counts frames and decides what may be sent
//! when. Its owner, the reactor's `LinkDriver`, stores the outgoing frames and moves the bytes.
//!
//! ```text
//!        dialer                                          listener
//!
//!     +-----------+  sends Hello                      +-----------+  answers Hello with Welcome
//!     |  Dialing  |<-------------+                    | Welcoming |
//!     +-----------+              | the listener has   +-----------+
//!           | Welcome            | forgotten the            |
//!           v                    | handshake                | Attach with a good proof,
//!     +------------+ ------------+                          | and room for the peer
//!     | Confirming |  sends Attach                          |
//!     +------------+                                        |
//!           | Attached          +--------+                  |
//!           +------------------>|  Open  |<-----------------+
//!                               +--------+
//!        the channel breaks or   |  ^   |   both ends are FINAL and DONE: a clean end
//!        goes silent: the dialer +--+   |
//!        sends Attach on a new one      v
//!                               +---------+
//!   from any phase ------------>|  Ended  |  lingers to repeat its Refuse or its last Status
//!   (Refuse, a timeout, an      +---------+
//!   abort or an impossible frame)
//! ```

mod backoff;
mod frame_pacer;
mod handshake;
mod incoming;
mod outgoing;
mod receive;
mod redial;
mod silence;
mod timers;
mod transmit;

use backoff::Backoff;
pub(crate) use frame_pacer::FramePacer;
pub(crate) use handshake::{Handshake, Terms};
use incoming::Incoming;
pub(crate) use outgoing::Allowance;
use outgoing::Outgoing;
pub(crate) use receive::{Attach, Verdict};
use redial::Redial;
use silence::Silence;

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::time::{MILLISECOND, NEVER, Nanos, nanos};
use crate::wire::greeting::{Greeting, Offer};
use crate::wire::header::{flag, reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Sending `Hello`.
    Dialing,
    /// Sending the first `Attach`.
    Confirming,
    /// Answering `Hello`, with nothing reserved for the peer yet.
    Welcoming,
    Open,
    /// Only repeats its Refuse or its last Status, until `limit`.
    Ended,
}

/// The reason and the text of a `Refuse`.
pub(crate) type RefuseReason = (u8, String);

/// One end of a link. `F` is a received frame, which the link only puts in order.
pub(crate) struct Link<F> {
    pub phase: Phase,
    pub handshake: Handshake,
    pub terms: Terms,
    pub outgoing: Outgoing,
    pub incoming: Incoming<F>,
    /// How often lost frames were made up for, or the link moved to a new channel.
    pub resumes: u64,
    /// How often the transport reconnected by itself. Only the end that sends first notices, so
    /// each status carries this count.
    reconnections: u64,
    /// The last reconnection has been counted as a resume, so the resend that follows is not.
    loss_counted: bool,
    /// `resumes` when the peer last received a frame, or when none was on its way.
    resumes_at_progress: u64,
    /// Spaces out the resends that the peer asks for.
    resend_pause: Backoff,
    /// How the link ended, until `poll_outcome` takes that.
    outcome: Option<Result<()>>,
    refuse_reason: Option<RefuseReason>,
    timed_out: bool,

    peer_timeout: Nanos,
    /// The end of the handshake, of the close or of the lingering.
    limit: Nanos,
    pub silence: Silence,
    /// When we last sent the peer a frame.
    last_sent: Nanos,
    /// When `poll_control` was last called.
    last_polled: Nanos,
    /// Since when the peer has been saying that it does not hear us.
    unheard_since: Nanos,
    /// The peer is waiting for a control frame.
    owes_answer: bool,
    owes_attached: bool,
    /// Repeats the handshake, or asks for an acknowledgement that may have been lost.
    probe: Backoff,
    probing: bool,

    has_channel: bool,
    /// The transport reports every break, so silence is no reason to dial again.
    pub keeps_silent_channel: bool,
    redial: Redial,
    /// Why the listener last had no room for us.
    no_room: Option<Error>,
    last_break: Option<Error>,
    /// The number of the dialer's current channel, and of the last one that the listener answered
    /// on. The dialer sends no data while they differ.
    attempt: u64,
    attached: u64,
    /// The last attempt whose `Attach` has left.
    tried: u64,

    /// The closing flags that we have sent, and that we have received.
    flags_told: u8,
    flags_heard: u8,
}

impl<F> Link<F> {
    fn new(now: Nanos, phase: Phase, handshake: Handshake, config: &Config, seed: u64) -> Link<F> {
        let peer_timeout = nanos(config.peer_timeout);
        let patience = if handshake.dials { nanos(config.connect_timeout) } else { peer_timeout };
        Link {
            phase,
            handshake,
            terms: Terms { timeout: peer_timeout, ..Terms::default() },
            outgoing: Outgoing::new(),
            incoming: Incoming::new(),
            resumes: 0,
            reconnections: 0,
            loss_counted: false,
            resumes_at_progress: 0,
            resend_pause: Backoff::new(5 * MILLISECOND),
            outcome: None,
            refuse_reason: None,
            timed_out: false,
            peer_timeout,
            limit: now + patience,
            silence: Silence::new(now),
            last_sent: now,
            last_polled: now,
            unheard_since: NEVER,
            owes_answer: true,
            owes_attached: false,
            probe: Backoff::new(20 * MILLISECOND),
            probing: false,
            has_channel: true,
            keeps_silent_channel: false,
            redial: Redial::new(now, seed),
            no_room: None,
            last_break: None,
            attempt: u64::from(phase == Phase::Dialing),
            attached: 0,
            tried: 0,
            flags_told: 0,
            flags_heard: 0,
        }
    }

    /// A link that reaches out, on a channel that is being opened. `seed` draws its waits.
    pub fn dial(now: Nanos, ours: Greeting, config: &Config, seed: u64) -> Link<F> {
        Link::new(now, Phase::Dialing, Handshake::new(ours, true, config), config, seed)
    }

    /// A link that answers a hello, with a welcome or a refusal.
    pub fn answer(now: Nanos, mut ours: Greeting, theirs: Greeting, config: &Config) -> Link<F> {
        if theirs.extended().is_none() {
            ours.offer.flags &= !Offer::EXTENDED;
            ours.extension.clear();
        }
        let mut link =
            Link::new(now, Phase::Welcoming, Handshake::new(ours, false, config), config, 0);
        link.handshake.theirs = theirs;
        match link.handshake.agree() {
            Ok(terms) => link.terms = terms,
            Err(why) => link.abort(now, Error::new(ErrorKind::Refused, why)),
        }
        link
    }

    /// A link that only tells `remote` that the link it knows as `local` does not exist,
    /// and `why` if that is remembered.
    pub fn refuse_unknown(
        now: Nanos,
        (local, remote): (u64, u64),
        why: Option<RefuseReason>,
        config: &Config,
    ) -> Link<F> {
        let mut link = Link::new(
            now,
            Phase::Welcoming,
            Handshake::new(Greeting::default(), false, config),
            config,
            0,
        );
        link.handshake.ours.offer.id.set(local);
        link.handshake.theirs.offer.id.set(remote);
        link.abort(
            now,
            Error::new(ErrorKind::Refused, "it tried to resume a link that is not known here"),
        );
        link.refuse_reason = why.or(Some((reason::UNKNOWN_LINK, String::new())));
        link
    }

    pub fn local_id(&self) -> u64 {
        self.handshake.ours.offer.id.get()
    }

    pub fn remote_id(&self) -> u64 {
        self.handshake.theirs.offer.id.get()
    }

    pub fn heartbeat(&self) -> Nanos {
        self.terms.heartbeat()
    }

    /// Everything in both directions has been delivered, so nothing can spoil the outcome.
    fn is_complete(&self) -> bool {
        self.outgoing.is_confirmed() && self.incoming.is_finished()
    }

    /// Sets the deadline of a close. The owner sets `outgoing.finished` when its last frame is out.
    pub fn close(&mut self, now: Nanos, deadline: Nanos) {
        match self.phase {
            Phase::Dialing | Phase::Welcoming => self.end(now, Ok(())),
            Phase::Confirming | Phase::Open => self.limit = self.limit.min(deadline),
            Phase::Ended => {}
        }
    }

    /// Ends the link now, and tells the peer why.
    pub fn abort(&mut self, now: Nanos, error: Error) {
        if self.phase == Phase::Ended {
            return;
        }
        if self.remote_id() != 0 && !self.is_complete() {
            let reason = if error.kind() == ErrorKind::Refused {
                reason::REFUSED
            } else {
                reason::ABANDONED
            };
            self.refuse_reason = Some((reason, error.cause().into()));
        }
        self.end(now, Err(error));
    }

    /// Refuses a dialer that may try again later.
    pub fn refuse_for_now(&mut self, now: Nanos, error: &Error) {
        if self.phase == Phase::Welcoming {
            self.abort(now, Error::new(ErrorKind::Refused, error));
            // A dialer with no extension knows only the final refusal.
            if let Some((why, _)) = self.refuse_reason.as_mut().filter(|_| self.terms.sized_credit)
            {
                *why = reason::NO_ROOM;
            }
        }
    }

    /// Why the listener has refused us, while we go on trying.
    pub fn lack_of_room(&self) -> Option<&Error> {
        self.no_room.as_ref()
    }

    fn end(&mut self, now: Nanos, outcome: Result<()>) {
        // Giving up the channel now would throw away a Refuse or a last Status that is queued in it.
        let lingers = self.refuse_reason.is_some()
            || (self.phase == Phase::Open
                && self.is_complete()
                && self.flags_heard & flag::SEEN == 0);
        self.outcome = Some(if self.is_complete() { Ok(()) } else { outcome });
        self.limit =
            if lingers { now + (2 * self.heartbeat()).min(1000 * MILLISECOND) } else { now };
        self.owes_answer = self.refuse_reason.is_some();
        self.phase = Phase::Ended;
    }

    /// How the link ended, once.
    pub fn poll_outcome(&mut self) -> Option<Result<()>> {
        self.outcome.take()
    }

    /// True once the link has ended and has no frame left to repeat.
    pub fn is_over(&self, now: Nanos) -> bool {
        self.phase == Phase::Ended && (now >= self.limit || !self.has_channel)
    }

    /// Ends the wait in which a link that was given up repeats its `Refuse`.
    pub fn stop_lingering(&mut self, now: Nanos) {
        if self.refuse_reason.is_some() {
            self.limit = now;
        }
    }

    /// The Refuse to send to a dialer that attaches after the link is gone. After a timeout there is
    /// none, so that a dialer that was still in its handshake starts again.
    pub fn take_refuse_reason(&mut self) -> Option<RefuseReason> {
        self.refuse_reason.take().filter(|_| !self.timed_out)
    }

    /// True until the backend has taken the `Refuse` of a link that has ended.
    pub fn owes_refuse(&self) -> bool {
        self.refuse_reason.is_some() && self.owes_answer
    }

    /// Asks the peer to spend the credit that it holds beyond two frames of the advised size.
    pub fn recall(&mut self) {
        self.incoming.recalling = true;
    }

    fn opened(&mut self) {
        (self.phase, self.limit) = (Phase::Open, NEVER);
        self.no_room = None;
    }
}
