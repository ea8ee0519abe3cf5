//! Says when a refused send is worth another try.
//!
//! No event tells that an RDM provider has connected, or that a queue has room again. Trying at
//! every wake-up would storm a dead port, so each channel has a timer that backs off.

use std::time::{Duration, Instant};

use netio_core::backend::{Channel, Completion};

const FIRST: Duration = Duration::from_micros(50);

pub(crate) struct Retry {
    longest: Duration,
    waiting: Vec<Waiting>,
}

struct Waiting {
    channel: Channel,
    /// `None` from the moment that it is told to try until it is refused again.
    due: Option<Instant>,
    delay: Duration,
}

impl Retry {
    pub fn new(longest: Duration) -> Retry {
        Retry { longest, waiting: Vec::with_capacity(8) }
    }

    pub fn refused(&mut self, channel: Channel) {
        let now = Instant::now();
        match self.waiting.iter_mut().find(|waiting| waiting.channel == channel) {
            Some(waiting) => waiting.due = waiting.due.or(Some(now + waiting.delay)),
            None => self.waiting.push(Waiting { channel, due: Some(now + FIRST), delay: FIRST }),
        }
    }

    #[inline]
    pub fn forget(&mut self, channel: Channel) {
        if let Some(place) = self.waiting.iter().position(|waiting| waiting.channel == channel) {
            self.waiting.swap_remove(place);
        }
    }

    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        for waiting in &mut self.waiting {
            if waiting.due.take_if(|due| *due <= now).is_some() {
                waiting.delay = (waiting.delay * 3 / 2).min(self.longest);
                completions.push(Completion::Ready(waiting.channel));
            }
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(|waiting| waiting.due).min()
    }
}
