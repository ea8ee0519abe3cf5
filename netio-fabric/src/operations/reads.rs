//! The pulls of one endpoint, posted and waiting.

use std::collections::VecDeque;
use std::ffi::c_void;

use foldhash::HashMap;
use libfabric_sys::fi_addr_t;
use netio_core::backend::{Channel, Completion, MAX_SOURCES, Pull};

use super::slots::Slots;

pub(super) struct Reads {
    pub posted: Slots<Read>,
    /// The pulls that wait for room in the provider's queue, oldest first.
    pub waiting: VecDeque<Read>,
    /// For each peer with a read posted, the ticks since one of its reads last completed.
    pub ages: HashMap<fi_addr_t, u32>,
    /// The reads whose peers had stalled at the last tick. Others may be posted in their place.
    pub stalled: usize,
}

pub(super) struct Read {
    pub channel: Channel,
    pub peer: fi_addr_t,
    pub pull: Pull,
    /// The bytes of that which the posted read takes.
    pub len: usize,
    /// The pulls whose bodies the same read takes first.
    pub earlier: [Option<Pull>; MAX_SOURCES - 1],
}

impl Read {
    /// The pieces of all its bodies.
    fn source_count(&self) -> usize {
        self.earlier.iter().flatten().chain([&self.pull]).map(Pull::source_count).sum()
    }
}

impl Reads {
    pub fn new() -> Reads {
        Reads {
            posted: Slots::new(),
            waiting: VecDeque::new(),
            ages: HashMap::default(),
            stalled: 0,
        }
    }

    /// The channel of each read that is posted.
    pub fn posted_by(&self) -> impl Iterator<Item = Channel> {
        self.posted.iter().map(|(_, read)| read.channel)
    }

    pub fn waiting_for(&self) -> impl Iterator<Item = Channel> {
        self.waiting.iter().map(|read| read.channel)
    }

    /// True if a pull waits, and no read will complete to say that there is room.
    pub fn is_held_up(&self) -> bool {
        !self.waiting.is_empty() && self.posted.len() <= self.stalled
    }

    /// The next read to post, with the channel's later pulls that make up to `sources` pieces in all.
    /// The kernel moves one long answer faster than several short ones. So a read that could take more
    /// waits for that, while its peer has others to answer.
    pub fn pop_waiting(&mut self, sources: usize) -> Option<Read> {
        const ENOUGH_POSTED: usize = 2;
        let mut read = self.waiting.pop_front()?;
        while let Some(next) = self.waiting.front()
            && (next.channel, next.peer) == (read.channel, read.peer)
            && next.earlier[0].is_none()
            && read.source_count() + next.source_count() <= sources.min(MAX_SOURCES)
            && read.pull.goes_with(&next.pull)
        {
            let earlier = std::mem::replace(&mut read.pull, self.waiting.pop_front()?.pull);
            *read.earlier.iter_mut().find(|it| it.is_none()).expect("each has a source") =
                Some(earlier);
        }
        if self.waiting.is_empty()
            && read.source_count() < sources
            && self.posted_by().filter(|channel| *channel == read.channel).count() >= ENOUGH_POSTED
        {
            self.waiting.push_front(read);
            return None;
        }
        Some(read)
    }

    /// Ends the read behind `context`, if there is one.
    pub fn finish(&mut self, context: *mut c_void, succeeded: bool, out: &mut Vec<Completion>) {
        let read = self.posted.number(context).and_then(|number| self.posted.take(number));
        let Some(mut read) = read else { return };
        if !self.ages.is_empty() {
            self.ages.remove(&read.peer);
        }
        if !succeeded {
            self.posted.quarantine(context);
            out.push(Completion::Ready(read.channel));
        } else if read.pull.advance(read.len) {
            for mut earlier in read.earlier.into_iter().flatten() {
                earlier.finish_with(&mut read.pull);
                out.push(Completion::Pulled(read.channel, earlier));
            }
            out.push(Completion::Pulled(read.channel, read.pull));
        } else {
            self.waiting.push_front(read);
        }
    }
}
