//! `--rate`: when each message may leave.

use std::str::FromStr;
use std::time::{Duration, Instant};

use netio_cli::parse_size;

/// How much lost time is made up. After a longer stall the schedule moves, so that no flood follows.
const MOST_LAG: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    MessagesPerSecond(f64),
    BytesPerSecond(f64),
    /// The times in a capture.
    Recorded,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Rate, String> {
        const FORMS: &str = "expected messages as in 1000/s, bytes as in 100MB/s, or `recorded`";
        let text = text.trim();
        if text.eq_ignore_ascii_case("recorded") {
            return Ok(Rate::Recorded);
        }
        let amount = text.strip_suffix("/s").or(text.strip_suffix("/S")).ok_or(FORMS)?.trim();
        if ["Kb", "Mb", "Gb", "Tb"].iter().any(|bits| amount.ends_with(bits)) {
            return Err("a rate counts bytes, not bits; write it like 100MB/s".into());
        }
        let (rate, amount): (fn(f64) -> Rate, f64) = match amount.ends_with(['b', 'B']) {
            true => (Rate::BytesPerSecond, parse_size(amount)? as f64),
            false => (Rate::MessagesPerSecond, amount.parse().map_err(|_| FORMS)?),
        };
        match amount.is_normal() && amount > 0.0 {
            true => Ok(rate(amount)),
            false => Err("the rate must be more than 0".into()),
        }
    }
}

/// Times are seconds since the first message.
pub struct Pacer {
    rate: Rate,
    start: Option<Instant>,
    due: f64,
    /// The time that the last message takes up at a fixed rate.
    gap: f64,
    /// The latest time that the capture has shown in this pass.
    latest_arrival: Option<u64>,
    /// The last reading of the clock, which is not read again for messages due before it.
    now: f64,
}

impl Pacer {
    pub fn new(rate: Rate) -> Pacer {
        Pacer { rate, start: None, due: 0.0, gap: 0.0, latest_arrival: None, now: 0.0 }
    }

    /// The capture starts again, and so do its times.
    pub fn rewind(&mut self) {
        self.latest_arrival = None;
    }

    /// Moves on to the next message. One whose time is unknown, or goes back, is due at once.
    pub fn schedule(&mut self, len: usize, arrival: u64) {
        self.start.get_or_insert_with(Instant::now);
        self.due += match self.rate {
            Rate::MessagesPerSecond(rate) => std::mem::replace(&mut self.gap, 1.0 / rate),
            Rate::BytesPerSecond(rate) => std::mem::replace(&mut self.gap, len as f64 / rate),
            Rate::Recorded if arrival == 0 => 0.0,
            Rate::Recorded => {
                let latest = self.latest_arrival.unwrap_or(arrival);
                self.latest_arrival = Some(latest.max(arrival));
                arrival.saturating_sub(latest) as f64 * 1e-9
            }
        };
    }

    /// `None` once the scheduled message is due.
    pub fn time_to_wait(&mut self) -> Option<Duration> {
        if self.due > self.now {
            self.now = self.start?.elapsed().as_secs_f64();
            self.due = self.due.max(self.now - MOST_LAG);
        }
        let wait = self.due - self.now;
        (wait > 0.0).then(|| Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(rate: &str, messages: &[(usize, u64)]) -> Vec<f64> {
        let mut pacer = Pacer::new(rate.parse().unwrap());
        let due = |&(len, arrival): &(usize, u64)| {
            pacer.schedule(len, arrival);
            (pacer.due * 1e3).round()
        };
        messages.iter().map(due).collect()
    }

    #[test]
    fn each_kind_of_rate_gives_its_schedule() {
        let messages = [(500, 7), (100, 0), (0, 30_000_007), (1, 9), (1, 40_000_007)];
        assert_eq!(schedule("0.5/s", &messages), [0.0, 2e3, 4e3, 6e3, 8e3]);
        assert_eq!(schedule("1 kB/s", &messages), [0.0, 500.0, 600.0, 600.0, 601.0]);
        assert_eq!(schedule("Recorded", &messages), [0.0, 0.0, 30.0, 30.0, 40.0]);
    }

    #[test]
    fn a_long_stall_is_not_made_up() {
        let mut pacer = Pacer::new(Rate::MessagesPerSecond(1.0));
        pacer.start = Instant::now().checked_sub(Duration::from_secs(20));
        let is_due = |_: &u32| {
            pacer.schedule(1, 0);
            pacer.time_to_wait().is_none()
        };
        assert!((0..20).take_while(is_due).count() < 5);
    }

    #[test]
    fn an_unclear_rate_is_refused() {
        for text in ["", "100", "0/s", "0B/s", "-1/s", "nan/s", "inf/s", "10k/s", "1Gb/s", "5/m"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
