//! Liveness: when a link tries a new channel, and when it gives up.

use std::time::Duration;

use super::{Link, Phase};
use crate::error::{Error, ErrorKind};
use crate::time::{MILLISECOND, NEVER, Nanos};

impl<F> Link<F> {
    /// The channel is gone. A dialer opens another; a listener waits for it to.
    pub fn handle_break(&mut self, now: Nanos, error: Error) {
        self.has_channel = false;
        self.silence.handle_break(now);
        self.outgoing.stuck_since = NEVER;
        if self.phase == Phase::Welcoming {
            self.end(now, Err(error));
        } else {
            self.last_break = Some(error);
            self.redial.handle_break(now, self.heartbeat());
        }
    }

    fn redial_due(&self) -> Nanos {
        // A missing frame that the backend still holds is usually just slow. After a reconnection it
        // is stuck on the connection that broke, so there is no point in waiting.
        let slow =
            if self.loss_counted { 0 } else { (2 * self.heartbeat()).max(1000 * MILLISECOND) };
        let stuck = self.outgoing.stuck_since.saturating_add(slow);
        match (self.phase, self.handshake.dials, self.has_channel) {
            (Phase::Ended, ..) | (_, false, false) => NEVER,
            (_, true, false) => self.redial.due,
            // A new channel would only go to the back of a busy listener's queue.
            (_, true, true) if self.keeps_silent_channel => stuck,
            // The kernel's own retries back off too far to beat the peer timeout.
            (Phase::Confirming | Phase::Open, true, true) => {
                // A channel can also fail in our direction alone, which only the peer can tell.
                let unheard = self.unheard_since.saturating_add(2 * self.heartbeat());
                let silent = self.silence.began()
                    + self.heartbeat()
                    + self.redial.jittered(2 * self.heartbeat());
                let urgent = match self.phase {
                    Phase::Open => self.silence.began() + self.terms.timeout / 10 * 8,
                    _ => NEVER,
                };
                // Once the shorter timeout has passed, the peer has gone or is waiting for nothing.
                let urgent = if self.redial.dialed < urgent.saturating_add(2 * self.heartbeat()) {
                    urgent
                } else {
                    NEVER
                };
                stuck.min(self.redial.give_up_at(unheard.min(silent), urgent, self.heartbeat()))
            }
            // By now the listener has given up any handshake that it saw on this channel.
            (Phase::Dialing, true, true) => {
                self.redial.dialed + self.peer_timeout.max(1000 * MILLISECOND)
            }
            _ => stuck,
        }
    }

    /// True if the owner should replace the channel now. It calls `handle_break` if it cannot.
    pub fn poll_redial(&mut self, now: Nanos) -> bool {
        if now < self.redial_due() {
            return false;
        }
        self.redial.handle_dial(now, self.has_channel);
        self.probe.reset();
        self.outgoing.rewind();
        self.loss_counted = false;
        self.unheard_since = NEVER;
        (self.has_channel, self.owes_answer) = (true, true);
        self.attempt += u64::from(self.handshake.dials);
        self.resumes += u64::from(!self.handshake.dials);
        true
    }

    /// Our own thread has not run for `pause`. That time is not the peer's silence.
    pub fn handle_pause(&mut self, now: Nanos, pause: Nanos) {
        let pause = self.silence.forgive_pause(now, pause);
        let moments = [
            &mut self.unheard_since,
            &mut self.redial.dialed,
            &mut self.outgoing.stuck_since,
            &mut self.outgoing.waiting_since,
        ];
        for moment in moments.into_iter().filter(|moment| **moment != NEVER) {
            *moment = (*moment + pause).min(now);
        }
        if self.phase == Phase::Welcoming {
            self.limit += pause;
        }
    }

    /// True if the link keeps resuming, so short frames cross, but its data never does.
    pub fn resumes_in_vain(&self, now: Nanos) -> bool {
        self.resumes >= self.resumes_at_progress + 3
            && now >= self.outgoing.waiting_since.saturating_add(2 * self.peer_timeout)
    }

    /// When to send a heartbeat. Links round this to common moments, so that one wake-up of the
    /// reactor serves many of them. A listener rounds up, so it seldom gets there: it answers the
    /// dialer's heartbeat first.
    pub(super) fn heartbeat_due(&self) -> Nanos {
        let (due, step) = (self.last_sent + self.heartbeat(), self.heartbeat() / 8);
        due - due % step + if self.handshake.dials { 0 } else { 2 * step }
    }

    pub fn handle_timeout(&mut self, now: Nanos) {
        let silent = self.phase == Phase::Open && now >= self.silence.began() + self.peer_timeout;
        if self.phase == Phase::Ended || !(silent || now >= self.limit) {
            return;
        }
        let lastly =
            self.last_break.as_ref().map_or(String::new(), |error| format!(" ({})", error.cause()));
        let error = match self.phase {
            _ if silent => {
                let timeout = Duration::from_nanos(self.peer_timeout);
                Error::new(
                    ErrorKind::PeerLost,
                    format_args!("the peer was silent for {timeout:?}{lastly}"),
                )
            }
            Phase::Open => {
                Error::new(ErrorKind::TimedOut, format_args!("the close deadline passed{lastly}"))
            }
            Phase::Welcoming => {
                Error::new(ErrorKind::TimedOut, "the peer did not finish its handshake")
            }
            _ if self.no_room.is_some() => self.no_room.take().expect("it was just seen"),
            _ => Error::new(ErrorKind::TimedOut, format_args!("no answer in time{lastly}"))
                .with_remedy(
                    "check that a listener runs there, and that both ends use the same scheme",
                ),
        };
        if self.phase == Phase::Open {
            self.abort(now, error)
        } else {
            self.end(now, Err(error))
        }
        // The deadline has passed, so give the channel up at once: it holds senders' memory.
        self.stop_lingering(now);
        self.timed_out = true;
    }

    /// When the link next needs attention. `can_speak` is false while the backend takes nothing.
    pub fn deadline(&self, now: Nanos, can_speak: bool) -> Nanos {
        let mut due = self.limit.min(self.redial_due());
        if self.phase == Phase::Open {
            // The reactor finds its own pauses by how late it is, so it must always have a timer.
            due = due.min(self.silence.began() + self.peer_timeout).min(now + self.heartbeat());
            if self.outgoing.resend_asked {
                due = due.min(self.resend_pause.due);
            }
        }
        if can_speak && self.has_channel && self.phase != Phase::Ended {
            due = due.min(self.probe.due);
            if self.phase == Phase::Open && self.attached == self.attempt {
                due = due.min(self.incoming.deadline()).min(self.heartbeat_due());
            }
        }
        due
    }
}
