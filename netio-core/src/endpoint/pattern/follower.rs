//! Following a peer from one link to the next.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::peer::counters::Totals;

/// The pause after a link that was open. It keeps a peer that drops every link from causing a spin.
const AFTER_LINK: Duration = Duration::from_millis(10);
/// The pause after an attempt that failed.
const AFTER_REFUSAL: Duration = Duration::from_millis(200);

/// Decides when an endpoint that follows a restarted peer starts its next link, and measures the
/// gaps. Tell it of each link's start and end.
#[derive(Debug, Default)]
pub struct Follower {
    is_open: bool,
    /// When the last open link ended, and what it left unconfirmed.
    outage: Option<(Instant, u64)>,
    last_refusal: Option<String>,
}

/// What lies between two links to one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The old link's last so many messages, which may not have arrived.
    pub unconfirmed: u64,
    /// The time between the end of that link and the start of the new one.
    pub duration: Duration,
}

/// What [`Follower::ended`] makes of a link's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ending {
    /// False if the link never came up.
    pub was_open: bool,
    /// False if it failed to come up for the same cause as the one before it.
    pub is_news: bool,
    /// How long to wait before starting the next.
    pub pause: Duration,
}

impl Follower {
    /// A link has come up. There is a gap unless it is the first.
    pub fn connected(&mut self) -> Option<Gap> {
        (self.is_open, self.last_refusal) = (true, None);
        self.outage
            .take()
            .map(|(since, unconfirmed)| Gap { unconfirmed, duration: since.elapsed() })
    }

    /// A link has ended, or could not be started.
    pub fn ended(&mut self, totals: Totals, error: Option<&Error>) -> Ending {
        if std::mem::take(&mut self.is_open) {
            self.outage = Some((Instant::now(), totals.unconfirmed));
            return Ending { was_open: true, is_news: true, pause: AFTER_LINK };
        }
        let cause = error.map(|error| error.cause().to_owned());
        let is_news = cause.is_none() || cause != self.last_refusal;
        self.last_refusal = cause;
        Ending { was_open: false, is_news, pause: AFTER_REFUSAL }
    }
}
