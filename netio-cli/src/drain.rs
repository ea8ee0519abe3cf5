//! How long a command waits for its links to end. The close timeout counts from the last progress,
//! so a slow peer gets all the time that it needs. After a signal it is a fixed deadline.

use std::time::{Duration, Instant};

use netio::Peer;

use crate::session::Session;

pub struct Drain<'a> {
    session: &'a Session,
    /// The last measure of progress, and when it was first seen.
    last: Option<(u64, Instant)>,
}

impl Drain<'_> {
    /// A link keeps the earliest deadline that it is given, so this stands for none.
    pub const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

    pub fn new(session: &Session) -> Drain<'_> {
        Drain { session, last: None }
    }

    /// The timeout for a `start_close` now. Call it once a tick, with a count that progress changes.
    pub fn timeout(&mut self, progress: u64) -> Duration {
        self.last.take_if(|(seen, _)| *seen != progress);
        let (_, since) = self.last.get_or_insert_with(|| (progress, Instant::now()));
        if since.elapsed() >= self.session.config.close_timeout {
            Duration::ZERO
        } else if self.session.signals.is_stopping() {
            self.session.signals.drain_time()
        } else {
            Drain::NO_DEADLINE
        }
    }

    /// Closes a link that we send on. Call it once a tick, until the link has ended.
    pub fn close(&mut self, peer: &Peer) {
        // Frames count too, since one large message may take longer than the timeout.
        let counters = peer.counters();
        peer.start_close(self.timeout(counters.delivered + counters.frames_sent));
    }
}
