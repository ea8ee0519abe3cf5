//! Says when a refused send is worth another try.
//!
//! No event tells that an RDM provider has connected, or that a queue has room again. Trying at
//! every wake-up would storm a dead port, so each channel has a timer that backs off.

use std::time::{Duration, Instant};

use netio_core::backend::{Channel, Completion, Refusal};

const FIRST_DELAY: Duration = Duration::from_micros(50);

pub(crate) struct Retry {
    max_delay: Duration,
    waiting: Vec<Waiting>,
}

struct Waiting {
    channel: Channel,
    /// `None` once `Ready` has been reported, until a send on the channel is refused again.
    due: Option<Instant>,
    delay: Duration,
}

impl Retry {
    pub fn new(max_delay: Duration) -> Retry {
        Retry { max_delay, waiting: Vec::with_capacity(8) }
    }

    /// Starts the channel's timer if a send was refused as busy, and otherwise stops it.
    #[inline]
    pub fn record(&mut self, channel: Channel, outcome: &Result<(), Refusal>) {
        match outcome {
            Err(Refusal::Busy) => self.refused(channel),
            _ => self.forget(channel),
        }
    }

    fn refused(&mut self, channel: Channel) {
        let now = Instant::now();
        match self.waiting.iter_mut().find(|waiting| waiting.channel == channel) {
            Some(waiting) => waiting.due = waiting.due.or(Some(now + waiting.delay)),
            None => self.waiting.push(Waiting {
                channel,
                due: Some(now + FIRST_DELAY),
                delay: FIRST_DELAY,
            }),
        }
    }

    #[inline]
    pub fn forget(&mut self, channel: Channel) {
        if let Some(index) = self.waiting.iter().position(|waiting| waiting.channel == channel) {
            self.waiting.swap_remove(index);
        }
    }

    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        for waiting in &mut self.waiting {
            if waiting.due.take_if(|due| *due <= now).is_some() {
                waiting.delay = (waiting.delay * 3 / 2).min(self.max_delay);
                completions.push(Completion::Ready(waiting.channel));
            }
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(|waiting| waiting.due).min()
    }
}
