//! Bounds the connections that have no link yet, in number and in time.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::error::{Error, ErrorKind};

/// From this age on, an unfinished handshake gives way to a newcomer.
pub(crate) fn stale_after(timeout: Duration) -> Duration {
    (timeout / 5).min(Duration::from_secs(1))
}

/// The channels whose handshake is unfinished, oldest first. No call visits them all.
///
/// `C` names a channel.
#[derive(Debug)]
pub struct Handshakes<C> {
    timeout: Duration,
    limit: usize,
    next_serial: u64,
    /// Each channel and its deadline, by serial number.
    by_age: BTreeMap<u64, (C, Instant)>,
    serials: HashMap<C, u64>,
}

impl<C: Copy + Eq + Hash> Handshakes<C> {
    /// Allows `limit` handshakes at once, and `timeout` for each.
    pub fn new(timeout: Duration, limit: usize) -> Handshakes<C> {
        let (by_age, serials) = Default::default();
        Handshakes { timeout, limit, next_serial: 0, by_age, serials }
    }

    /// Starts the channel's timeout, or starts it again.
    pub fn begin(&mut self, channel: C, now: Instant) {
        self.end(channel);
        self.serials.insert(channel, self.next_serial);
        self.by_age.insert(self.next_serial, (channel, now + self.timeout));
        self.next_serial += 1;
    }

    /// Forgets a channel that has a link or has closed. An unknown one is ignored.
    pub fn end(&mut self, channel: C) {
        if let Some(serial) = self.serials.remove(&channel) {
            self.by_age.remove(&serial);
        }
    }

    /// True if no handshake is unfinished.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_age.is_empty()
    }

    /// When the oldest handshake times out.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.by_age.first_key_value().map(|(_, (_, deadline))| *deadline)
    }

    /// How many more may begin without pushing out one that could still finish. In a storm of
    /// connections, the newest would otherwise keep pushing out all the others.
    pub fn room(&self, now: Instant) -> usize {
        let stale = |deadline| now + self.timeout >= deadline + stale_after(self.timeout);
        let free = self.limit.saturating_sub(self.by_age.len());
        free.max(self.next_deadline().is_some_and(stale).into())
    }

    /// Takes the oldest channel if there are too many. The backend breaks it with the error.
    pub fn pop_excess(&mut self) -> Option<(C, Error)> {
        if self.by_age.len() <= self.limit {
            return None;
        }
        self.pop_oldest(ErrorKind::OutOfResources, "too many handshakes are unfinished")
    }

    /// As [`pop_excess`](Self::pop_excess), and also takes a channel whose time is up.
    pub fn pop_expired(&mut self, now: Instant) -> Option<(C, Error)> {
        self.pop_excess().or_else(|| {
            self.next_deadline().filter(|deadline| *deadline <= now)?;
            self.pop_oldest(ErrorKind::TimedOut, "the connection was not set up in time")
        })
    }

    fn pop_oldest(&mut self, kind: ErrorKind, cause: &str) -> Option<(C, Error)> {
        let (_, (channel, _)) = self.by_age.pop_first()?;
        self.serials.remove(&channel);
        Some((channel, Error::new(kind, cause)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn expired(handshakes: &mut Handshakes<u64>, now: Instant) -> Vec<(u64, ErrorKind)> {
        let all = std::iter::from_fn(|| handshakes.pop_expired(now));
        all.map(|(channel, error)| (channel, error.kind())).collect()
    }

    #[test]
    fn the_oldest_give_way_when_there_are_too_many() {
        let (mut handshakes, now) = (Handshakes::new(SECOND, 2), Instant::now());
        [9, 3, 7, 5, 1].into_iter().for_each(|number| handshakes.begin(number, now));
        handshakes.end(3);
        let kind = ErrorKind::OutOfResources;
        assert_eq!(expired(&mut handshakes, now), [(9, kind), (7, kind)]);
    }

    #[test]
    fn a_handshake_times_out_once_counting_from_its_last_start() {
        let (mut handshakes, start) = (Handshakes::new(2 * SECOND, 9), Instant::now());
        handshakes.begin(1, start);
        handshakes.begin(2, start);
        handshakes.begin(1, start + SECOND);
        assert_eq!(expired(&mut handshakes, start + SECOND), []);
        assert_eq!(expired(&mut handshakes, start + 2 * SECOND), [(2, ErrorKind::TimedOut)]);
        assert_eq!(handshakes.next_deadline(), Some(start + 3 * SECOND));
        assert_eq!(expired(&mut handshakes, start + 3 * SECOND), [(1, ErrorKind::TimedOut)]);
        assert!(handshakes.is_empty());
    }
}
