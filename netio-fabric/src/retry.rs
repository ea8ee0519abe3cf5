//! Says when a refused send is worth another try.
//!
//! No event tells that an RDM provider has connected, or that a queue has room again. Trying at
//! every wake-up would storm a dead port, so each channel has a timer that backs off.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use netio_core::backend::{Channel, Completion, Refusal};

const FIRST_DELAY: Duration = Duration::from_micros(50);

pub(crate) struct Retry {
    max_delay: Duration,
    waiting: HashMap<Channel, Waiting>,
    /// The running timers, each with its channel's number.
    timers: BTreeSet<(Instant, u64)>,
}

struct Waiting {
    /// `None` once `Ready` has been reported, until a send on the channel is refused again.
    due: Option<Instant>,
    delay: Duration,
}

impl Retry {
    pub fn new(max_delay: Duration) -> Retry {
        Retry {
            max_delay,
            waiting: HashMap::with_capacity_and_hasher(8, Default::default()),
            timers: BTreeSet::new(),
        }
    }

    /// Starts the channel's timer if a send was refused as busy, and otherwise stops it.
    #[inline]
    pub fn record(&mut self, channel: Channel, outcome: &Result<(), Refusal>) {
        match outcome {
            Err(Refusal::Busy) => self.refused(channel),
            _ => self.forget(channel),
        }
    }

    /// As `record`, for a step that comes before the send, and so never stops the timer.
    pub fn record_refusal(&mut self, channel: Channel, refusal: &Refusal) {
        if matches!(refusal, Refusal::Busy) {
            self.refused(channel);
        }
    }

    fn refused(&mut self, channel: Channel) {
        let waiting =
            self.waiting.entry(channel).or_insert(Waiting { due: None, delay: FIRST_DELAY });
        if waiting.due.is_none() {
            self.timers.insert((*waiting.due.insert(Instant::now() + waiting.delay), channel.0));
        }
    }

    #[inline]
    pub fn forget(&mut self, channel: Channel) {
        if !self.waiting.is_empty()
            && let Some(Waiting { due: Some(due), .. }) = self.waiting.remove(&channel)
        {
            self.timers.remove(&(due, channel.0));
        }
    }

    #[inline]
    pub fn poll(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        while self.due().is_some_and(|due| due <= now)
            && let Some((_, number)) = self.timers.pop_first()
            && let Some(waiting) = self.waiting.get_mut(&Channel(number))
        {
            *waiting = Waiting { due: None, delay: (waiting.delay * 3 / 2).min(self.max_delay) };
            completions.push(Completion::Ready(Channel(number)));
        }
    }

    #[inline]
    pub fn due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }
}
