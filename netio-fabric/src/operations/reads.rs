//! The pulls of one queue, posted and waiting.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ffi::c_void;

use foldhash::HashMap;
use netio_core::backend::{Channel, Completion, Pull, PullRun};

use super::slots::{Slot, Slots};

pub(super) struct Reads {
    pub posted: Slots<Read>,
    /// How many of those each channel has.
    counts: HashMap<Channel, usize>,
    /// Those that wait for room in the provider's queue, oldest first.
    pub waiting: VecDeque<Read>,
    /// For each peer with a read posted, the ticks since one of its reads last completed.
    pub ages: HashMap<u64, u32>,
    /// The reads whose peers had stalled at the last tick. Others may be posted in their place.
    pub stalled: usize,
    /// Something has happened since the last attempt to post that may let a waiting read go.
    pub is_fresh: bool,
}

pub(super) struct Read {
    pub channel: Channel,
    /// The index in the address vector, or on MSG endpoints the token of the connection.
    pub peer: u64,
    pub run: PullRun,
    /// The bytes of that which the posted read takes.
    pub len: usize,
}

impl Reads {
    pub fn new() -> Reads {
        let (counts, waiting, ages) = Default::default();
        Reads { posted: Slots::new(), counts, waiting, ages, stalled: 0, is_fresh: false }
    }

    /// Has the last waiting read take `pull` too, if it can.
    pub fn add(&mut self, channel: Channel, peer: u64, pull: Pull) {
        let last = self.waiting.back_mut().filter(|it| (it.channel, it.peer) == (channel, peer));
        let left_out = match last {
            Some(last) => last.run.join(pull),
            None => Some(pull),
        };
        self.waiting.extend(left_out.map(|it| Read { channel, peer, run: it.into(), len: 0 }));
        self.is_fresh = true;
    }

    pub fn fill(&mut self, slot: Slot, read: Read) {
        *self.counts.entry(read.channel).or_default() += 1;
        self.posted.fill(slot, read);
    }

    fn take(&mut self, number: usize) -> Option<Read> {
        let read = self.posted.take(number)?;
        if let Entry::Occupied(mut count) = self.counts.entry(read.channel) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Some(read)
    }

    pub fn is_posted_by(&self, channel: Channel) -> bool {
        self.counts.contains_key(&channel)
    }

    /// The channels that have a read posted or waiting, some of them more than once.
    pub fn channels(&self) -> impl Iterator<Item = Channel> {
        self.counts.keys().copied().chain(self.waiting.iter().map(|read| read.channel))
    }

    /// True if a waiting read may be posted now.
    pub fn has_work(&self) -> bool {
        self.is_fresh && !self.waiting.is_empty()
    }

    /// True if a read waits, and none will complete to say that there is room.
    pub fn is_held_up(&self) -> bool {
        !self.waiting.is_empty() && self.posted.len() <= self.stalled
    }

    /// The next read to post. The kernel moves one long answer faster than several short ones. So
    /// `over_tcp` a read that could take more waits for that, while its peer has others to answer.
    pub fn pop_waiting(&mut self, over_tcp: bool) -> Option<Read> {
        const ENOUGH_POSTED: usize = 2;
        let read = self.waiting.front()?;
        let waits = over_tcp
            && self.waiting.len() == 1
            && read.run.may_grow()
            && self.counts.get(&read.channel).is_some_and(|count| *count >= ENOUGH_POSTED);
        if waits { None } else { self.waiting.pop_front() }
    }

    /// Drops the reads that a closed endpoint never completed.
    pub fn abandon(&mut self, channel: Channel) {
        if self.is_posted_by(channel) {
            let theirs = self.posted.iter().filter(|(_, read)| read.channel == channel);
            for number in Vec::from_iter(theirs.map(|(slot, _)| slot.number)) {
                self.take(number);
            }
        }
    }

    /// Ends the read behind `context`, if there is one.
    pub fn finish(&mut self, context: *mut c_void, succeeded: bool, out: &mut Vec<Completion>) {
        let read = self.posted.number(context).and_then(|number| self.take(number));
        let Some(mut read) = read else { return };
        if !self.ages.is_empty() {
            self.ages.remove(&read.peer);
        }
        self.is_fresh = true;
        if !succeeded {
            self.posted.quarantine(context);
            out.push(Completion::Ready(read.channel));
        } else if read.run.advance(read.len) {
            out.extend(read.run.finish().map(|pull| Completion::Pulled(read.channel, pull)));
        } else {
            self.waiting.push_front(read);
        }
    }
}
