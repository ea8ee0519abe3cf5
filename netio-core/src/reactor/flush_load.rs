//! Keeps the flush timers of many busy links from taking all of a reactor's time.
//!
//! A thousand links cannot each send a frame every millisecond. A reactor that tries sends ever
//! shorter frames, late, and carries a tenth of what it could. So once flushing takes a third of its
//! time, it spaces out the timed flushes of each link until they take little. A link that has been
//! quiet for that long still flushes after its own interval, and so does `Sender::flush`.
//!
//! Spaced flushes do not show what the load would be without spacing, so now and then the reactor
//! tries without.

use crate::time::{MILLISECOND, NEVER, Nanos};

const PERIOD: Nanos = 5 * MILLISECOND;
const TRY_WITHOUT_AFTER: Nanos = 2000 * MILLISECOND;
/// Spaced flushes take about one part in this of the time.
const DILUTION: Nanos = 16;
const MOST_SPACING: Nanos = 100 * MILLISECOND;
/// A longer frame is worth its fixed cost, however it was cut.
const SHORT_FRAME: usize = 16 << 10;
/// A flush that seems to take longer was interrupted.
const LONGEST_FLUSH: Nanos = 200_000;

#[derive(Default)]
pub(super) struct FlushLoad {
    period_began: Nanos,
    /// In this period: the links that have sent, the short frames that their timers have cut, and
    /// the time that sending those has taken.
    active_links: u64,
    pub flushes: u64,
    spent: Nanos,
    /// While flushes are spaced: what one takes, and when to try without.
    overload: Option<(Nanos, Nanos)>,
    spacing: Nanos,
}

impl FlushLoad {
    /// A link that `last_sent` at that time has sent a frame of `len` bytes.
    #[inline]
    pub fn count_frame(&mut self, last_sent: Nanos, len: usize, by_timer: bool) {
        self.active_links += u64::from(last_sent <= self.period_began || last_sent == NEVER);
        self.flushes += u64::from(by_timer && len < SHORT_FRAME);
    }

    /// The time of a step that has added to `flushes`.
    pub fn add_time(&mut self, spent: Nanos) {
        self.spent += spent.min(LONGEST_FLUSH);
    }

    /// The least time from a link's last frame to its next timed flush.
    pub fn spacing(&mut self, now: Nanos, links: usize) -> Nanos {
        let period = now - self.period_began;
        if period >= PERIOD.max(self.spacing) {
            // An overloaded reactor may not have got round to all its active links in one period.
            let active = if self.overload.is_some() { self.active_links } else { links as u64 };
            let overload = match 3 * self.spent >= period {
                true => Some((self.spent / self.flushes.max(1), now + TRY_WITHOUT_AFTER)),
                false => self.overload.filter(|(_, until)| now < *until),
            };
            let spacing =
                overload.map_or(0, |(each, _)| DILUTION * each * active).min(MOST_SPACING);
            *self = FlushLoad { period_began: now, overload, spacing, ..FlushLoad::default() };
        }
        self.spacing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLUSH: Nanos = 10_000;

    /// Runs for `seconds` while `busy` of 10,000 links always have data. Returns the usual spacing,
    /// and the percentage of the time that went on flushing.
    fn run(load: &mut FlushLoad, now: &mut Nanos, busy: u64, seconds: u64) -> (Nanos, u64) {
        let (began, mut spacings) = (*now, Vec::new());
        while *now < began + seconds * 1000 * MILLISECOND {
            let (last_sent, spacing) = (*now, load.spacing(*now, 10_000));
            *now += spacing.max(MILLISECOND).max(busy * FLUSH);
            for _ in 0..busy {
                load.count_frame(last_sent, 100, true);
                load.add_time(FLUSH);
            }
            spacings.push(spacing);
        }
        let percent = 100 * spacings.len() as u64 * busy * FLUSH / (*now - began);
        spacings.sort();
        (spacings[spacings.len() / 2], percent)
    }

    #[test]
    fn flushes_are_spaced_out_only_while_they_would_take_a_third_of_the_time() {
        let (mut load, mut now) = (FlushLoad::default(), 0);
        assert_eq!(run(&mut load, &mut now, 30, 10), (0, 30));
        assert_eq!(run(&mut load, &mut now, 256, 10), (256 * FLUSH * DILUTION, 6));
        assert_eq!(run(&mut load, &mut now, 2000, 10).0, MOST_SPACING);
        assert_eq!(run(&mut load, &mut now, 30, 3).0, 0);
    }
}
