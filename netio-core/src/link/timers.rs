//! Liveness: when a link tries a new channel, and when it gives up.

use std::time::Duration;

use super::{Link, Phase};
use crate::error::{Error, ErrorKind};
use crate::time::{MILLISECOND, NEVER, Nanos};

impl<F> Link<F> {
    /// The channel is gone. A dialer opens another; a listener waits for it to.
    pub fn handle_break(&mut self, now: Nanos, error: Error) {
        self.has_channel = false;
        self.outgoing.stuck_since = NEVER;
        if self.phase == Phase::Welcoming {
            self.end(now, Err(error));
        } else {
            self.last_break = Some(error);
            self.redial.start(now, self.heartbeat().min(200 * MILLISECOND));
        }
    }

    fn redial_due(&self) -> Nanos {
        // After a reconnection, a frame that the peer misses was on the connection that broke.
        let slow =
            if self.loss_counted { 0 } else { (2 * self.heartbeat()).max(1000 * MILLISECOND) };
        let stuck = self.outgoing.stuck_since.saturating_add(slow);
        match (self.phase, self.handshake.dials, self.has_channel) {
            (Phase::Ended, ..) | (_, false, false) => NEVER,
            (_, true, false) => self.redial.due,
            // The kernel's own retries back off too far to beat the peer timeout.
            (Phase::Confirming | Phase::Open, true, true) => {
                let patience = self.heartbeat().max(200 * MILLISECOND);
                // A channel can also fail in our direction alone, which only the peer can tell.
                let unheard = self.unheard_since.saturating_add(2 * self.heartbeat());
                let suspect = unheard.min(self.heard + 3 * self.heartbeat());
                stuck.min(suspect.max(self.dialed + patience))
            }
            // By now the listener has given up any handshake that it saw on this channel.
            (Phase::Dialing, true, true) => self.dialed + self.peer_timeout.max(1000 * MILLISECOND),
            _ => stuck,
        }
    }

    /// True if the owner should replace the channel now. It calls `handle_break` if it cannot.
    pub fn poll_redial(&mut self, now: Nanos) -> bool {
        if now < self.redial_due() {
            return false;
        }
        self.redial.expire(now);
        self.probe.reset();
        self.outgoing.rewind();
        self.loss_counted = false;
        self.unheard_since = NEVER;
        (self.has_channel, self.dialed, self.owes_answer) = (true, now, true);
        self.attempt += u64::from(self.handshake.dials);
        self.resumes += u64::from(!self.handshake.dials);
        true
    }

    pub fn handle_timeout(&mut self, now: Nanos) {
        let silent = self.phase == Phase::Open && now >= self.heard + self.peer_timeout;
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
        // Its time is up, and the memory that the channel holds must come back.
        self.stop_lingering(now);
        self.timed_out = true;
    }

    /// When the link next needs attention. `can_speak` is false while the backend takes nothing.
    pub fn deadline(&self, can_speak: bool) -> Nanos {
        let mut due = self.limit.min(self.redial_due());
        if self.phase == Phase::Open {
            due = due.min(self.heard + self.peer_timeout);
        }
        if can_speak && self.has_channel && self.phase != Phase::Ended {
            due = due.min(self.probe.due);
            if self.phase == Phase::Open && self.attached == self.attempt {
                due = due.min(self.incoming.deadline()).min(self.spoke + self.heartbeat());
            }
        }
        due
    }
}
