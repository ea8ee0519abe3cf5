//! Reports a link that stands still for a reason other than its application's own back-pressure.

use std::fmt;
use std::mem::discriminant;

use super::{Io, LinkDriver};
use crate::error::{Error, ErrorKind};
use crate::link::Phase;
use crate::peer::outbox::Frame;
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};

/// How long a link stands still before that is reported.
const STALL: Nanos = 2000 * MILLISECOND;

const SMALLEST_MTU: usize = 1280;
const CHECK_MTU: &str =
    "check that the MTU is the same on both hosts and on every switch between them";

#[derive(Clone, Copy)]
pub(super) enum Stall {
    /// A message of this size waits for room in the budget.
    Budget(usize),
    /// The link holds none of the user's slots, and waits for one.
    Slots,
    Pool,
    Silence,
    /// The peer is heard, but receives none of our frames.
    Path,
    /// The peer is heard, but the backend takes none of our frames.
    Transport,
}

#[derive(Default)]
pub(super) struct StallWatch {
    /// What holds the link up, since when, and whether that has been reported.
    current: Option<(Stall, Nanos, bool)>,
    /// The length of the oldest frame that the peer had not received at the last look.
    oldest_unreceived: usize,
    /// While nothing holds the link up, one look in a millisecond is enough.
    looked: Nanos,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stall::Budget(size) => write!(
                f,
                "its message of {size} bytes waits while other peers' messages fill large_budget; \
                 raise large_budget, or drop messages sooner"
            ),
            Stall::Slots => f.write_str(
                "its message waits while other peers' messages fill the slots; give it more slots, \
                 or drop messages sooner",
            ),
            Stall::Pool => f.write_str(
                "other links' pages fill the pool; raise pool_size, or drop pages sooner",
            ),
            Stall::Silence => f.write_str(
                "the peer is silent; check that it runs, and the path to it",
            ),
            Stall::Path => f.write_str(
                "the peer answers, but no frame has reached it; check the path's rate, loss and MTU",
            ),
            Stall::Transport => f.write_str(
                "the transport takes no frames; check its queues, and the limit on locked memory",
            ),
        }
    }
}

impl LinkDriver {
    /// What holds the link up now, and since when if that is known.
    fn find_stall(&self, now: Nanos) -> Option<(Stall, Nanos)> {
        let (heard, waiting) = (self.link.silence.began(), self.link.outgoing.waiting_since);
        if now >= heard + 2 * self.link.heartbeat() {
            Some((Stall::Silence, heard + self.link.heartbeat()))
        } else if now >= waiting.saturating_add(STALL) {
            Some((Stall::Path, waiting))
        } else if self.lacks_buffer || self.window.lacks_loan {
            Some((Stall::Pool, now))
        } else if self.busy && waiting == NEVER {
            Some((Stall::Transport, now))
        } else {
            self.inbound.shortage.map(|shortage| (shortage, now))
        }
    }

    /// Logs and counts each stall once. Heartbeats bring the link here often enough.
    pub(super) fn watch_for_stall(&mut self, io: &mut Io<'_>) {
        if let Some(refusal) = self.link.lack_of_room()
            && self.peer.0.lack_of_room.get().is_none()
        {
            let _ = self.peer.0.lack_of_room.set(refusal.clone());
            let address = self.peer.address();
            io.warnings.warn(format_args!(
                "{address} has {}; trying again until the connect timeout",
                refusal.cause()
            ));
        }
        let is_early = self.stalls.current.is_none() && io.now < self.stalls.looked + MILLISECOND;
        if self.link.phase != Phase::Open || is_early {
            return;
        }
        self.stalls.looked = io.now;
        let position = (self.link.outgoing.received - self.released) as usize;
        self.stalls.oldest_unreceived = self.flight.get(position).map_or(0, Frame::len);
        if self.link.resumes_in_vain(io.now) {
            return self.give_up_on_path(io.now);
        }
        let found = self.find_stall(io.now);
        self.stalls.current = match (found, self.stalls.current) {
            (Some((new, _)), Some(old)) if discriminant(&new) == discriminant(&old.0) => Some(old),
            // A stall whose cause changes as the link recovers is still the same stall.
            (_, old) => found.map(|(stall, since)| (stall, since, old.is_some_and(|old| old.2))),
        };
        if let Some((stall, since, reported @ false)) = &mut self.stalls.current
            && io.now >= *since + STALL
        {
            *reported = true;
            self.counters.stalls += 1;
            io.registry.stalls.fetch_add(1, Ordering::Relaxed);
            io.warnings
                .warn(format_args!("the link with {} has stalled: {stall}", self.peer.address()));
        }
    }

    fn give_up_on_path(&mut self, now: Nanos) {
        let len = self.stalls.oldest_unreceived;
        let cause = format_args!(
            "small frames pass and large ones do not: the link keeps resuming, but a frame of {len} bytes never arrives"
        );
        self.link.abort(now, Error::new(ErrorKind::PeerLost, cause).with_remedy(CHECK_MTU));
    }

    /// A provider that keeps its own connections cannot resume past a frame that never crosses, so
    /// the peer finds us silent. We can tell that from its heartbeats, which kept coming.
    pub(super) fn explain_loss(&self, error: Error) -> Error {
        let (len, waiting) = (self.stalls.oldest_unreceived, self.link.outgoing.waiting_since);
        let heard_meanwhile =
            self.link.silence.began() >= waiting.saturating_add(8 * self.link.heartbeat());
        if error.kind() != ErrorKind::PeerLost
            || error.remedy().is_some()
            || !heard_meanwhile
            || len < SMALLEST_MTU
        {
            return error;
        }
        error.with_remedy(format_args!(
            "its heartbeats came while a frame of {len} bytes never reached it, as when small frames pass and large ones do not: {CHECK_MTU}"
        ))
    }
}
