//! Keeps the flush timers of many busy links from taking all of a reactor's time.
//!
//! A thousand links cannot each send a frame every millisecond. A reactor that tries sends ever
//! shorter frames, late, and carries a tenth of what it could. So once flushing takes half of its
//! time, it spaces out the timed flushes of each link until they take little. A link that has been
//! quiet for that long still flushes after its own interval, and so does `Sender::flush`.

use crate::time::{MILLISECOND, Nanos};

const PERIOD: Nanos = 5 * MILLISECOND;
const LEAST_SPACING: Nanos = 2 * MILLISECOND;
/// For each link, about five times what a flush takes.
const FIRST_GUESS: Nanos = 50_000;
const MOST_SPACING: Nanos = 50 * MILLISECOND;

#[derive(Default)]
pub(super) struct FlushLoad {
    period_began: Nanos,
    /// The time that timed flushes have taken in this period.
    spent: Nanos,
    spacing: Nanos,
}

impl FlushLoad {
    pub fn add(&mut self, spent: Nanos) {
        self.spent += spent;
    }

    /// The least time from a link's last frame to its next timed flush.
    pub fn spacing(&mut self, now: Nanos, links: usize) -> Nanos {
        let period = now - self.period_began;
        if period >= PERIOD.max(self.spacing) {
            let spacing = match (100 * self.spent / period, self.spacing) {
                (50.., spacing) => {
                    (2 * spacing).max(links as Nanos * FIRST_GUESS).max(LEAST_SPACING)
                }
                (15.., spacing) => 2 * spacing,
                (5.., spacing) => spacing,
                (_, spacing) if period < 4 * MOST_SPACING => spacing - spacing / 8,
                _ => 0,
            };
            let spacing = if spacing < LEAST_SPACING { 0 } else { spacing.min(MOST_SPACING) };
            *self = FlushLoad { period_began: now, spent: 0, spacing };
        }
        self.spacing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spacing after a second in which `links` always have data, and a flush takes 10 µs.
    fn after_a_second(load: &mut FlushLoad, now: &mut Nanos, links: u64) -> Nanos {
        let (end, round) = (*now + 1000 * MILLISECOND, links * 10_000);
        while *now < end {
            *now += load.spacing(*now, links as usize).max(MILLISECOND).max(round);
            load.add(round);
        }
        load.spacing(*now, links as usize)
    }

    #[test]
    fn flushes_are_spaced_out_only_while_they_would_take_half_of_the_time() {
        let (mut load, mut now) = (FlushLoad::default(), 0);
        assert_eq!(after_a_second(&mut load, &mut now, 40), 0);
        assert!(
            (17 * MILLISECOND..=MOST_SPACING).contains(&after_a_second(&mut load, &mut now, 256))
        );
        assert_eq!(after_a_second(&mut load, &mut now, 10_000), MOST_SPACING);
        assert_eq!(after_a_second(&mut load, &mut now, 4), 0);
    }
}
