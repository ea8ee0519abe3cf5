//! From a tag to its subscribers, in constant time.
//!
//! Answers are worked out when a tag is first published, and remembered. A change of subscriptions
//! only forgets them, so a monitor that comes or goes never has a large table rebuilt.

use std::sync::Arc;

use foldhash::HashMap;

use super::link::SubscriberLink;
use crate::patterns::pubsub::{Mode, Tags};

/// What is remembered before starting afresh, since a program may never use a tag twice.
const MOST_TAGS: usize = 900_000;
const MOST_PLACES: usize = 1 << 19;

/// The entries of [`Routes::cache`].
const CACHED: usize = 1 << 12;

/// A tag's entry in the cache. Neighbouring tags get neighbouring entries, which the processor
/// fetches ahead for a readout that takes its channels in turn.
#[inline(always)]
fn cache_entry(tag: u64) -> usize {
    let scattered = (tag / CACHED as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    tag.wrapping_add(scattered) as usize % CACHED
}

/// The subscribers of a tag: a run of [`Routes::places`], with the lossless ones first.
///
/// It is one word, which keeps the table of tags small. From the lowest bit, it has the run's start,
/// the number of lossless subscribers, the number of the others, and whether the tag is required.
#[derive(Clone, Copy, Default)]
pub(super) struct Audience(u64);

impl Audience {
    /// The width of each number. `max_peers` is at most 2^20, so a start fits too.
    const BITS: u32 = 21;
    const REQUIRED: u64 = 1 << 63;

    fn new(start: usize, lossless: usize, lossy: usize) -> Audience {
        let [start, lossless, lossy] = [start, lossless, lossy].map(|number| number as u64);
        Audience(start | lossless << Self::BITS | lossy << (2 * Self::BITS))
    }

    #[inline]
    fn number(self, index: u32) -> usize {
        (self.0 >> (index * Self::BITS) & ((1 << Self::BITS) - 1)) as usize
    }

    /// True if the tag is refused unless a lossless subscriber takes it.
    #[inline]
    pub fn is_required(self) -> bool {
        self.0 & Self::REQUIRED != 0
    }

    /// The place of its subscriber, if it has only one, who is lossless. Otherwise a number beyond all
    /// places, so that one comparison checks both.
    #[inline]
    pub fn sole(self) -> usize {
        ((self.0 ^ 1 << Self::BITS) & !Self::REQUIRED) as usize
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub required: Arc<Tags>,
    /// The start and the length of a range of tags that has one audience. Often this is all that is
    /// needed.
    recent: (u64, u64, Audience),
    /// Some entries of `by_tag`, which are found here with one load. Empty until that is needed.
    cache: Vec<(u64, Audience)>,
    by_tag: HashMap<u64, Audience>,
    by_places: HashMap<Vec<u32>, Audience>,
    /// Places among the links. It starts 0, 1, 2..., which serves every audience of one.
    places: Vec<u32>,
    found: Vec<u32>,
}

impl Routes {
    /// Must be called when the links, their tags or the required tags have changed.
    pub fn reset(&mut self, links: usize) {
        self.recent = Default::default();
        self.cache.clear();
        self.by_tag.clear();
        self.by_places.clear();
        self.places.clear();
        self.places.extend(0..links as u32);
    }

    /// The audience, if that is at hand.
    #[inline(always)]
    pub fn recall(&self, tag: u64) -> Option<Audience> {
        let (first, count, audience) = self.recent;
        if tag.wrapping_sub(first) < count {
            return Some(audience);
        }
        let (cached, audience) = *self.cache.get(cache_entry(tag))?;
        (cached == tag).then_some(audience)
    }

    #[inline(always)]
    pub fn find(&mut self, tag: u64, links: &[SubscriberLink]) -> Audience {
        self.recall(tag).unwrap_or_else(|| self.look_up(tag, links))
    }

    /// The places of an audience's lossless subscribers, and of its lossy ones.
    #[inline]
    pub fn places(&self, audience: Audience) -> (&[u32], &[u32]) {
        let [start, lossless, lossy] = [audience.number(0), audience.number(1), audience.number(2)];
        self.places[start..start + lossless + lossy].split_at(lossless)
    }

    #[inline(never)]
    fn look_up(&mut self, tag: u64, links: &[SubscriberLink]) -> Audience {
        let audience = self.by_tag.get(&tag).copied().unwrap_or_else(|| self.compute(tag, links));
        if self.cache.is_empty() && self.by_tag.len() > 1 {
            // An unused entry holds a tag that belongs in another.
            self.cache.extend((0..CACHED as u64).map(|entry| (entry ^ 1, Audience::default())));
        }
        self.cache.get_mut(cache_entry(tag)).into_iter().for_each(|entry| *entry = (tag, audience));
        audience
    }

    #[cold]
    fn compute(&mut self, tag: u64, links: &[SubscriberLink]) -> Audience {
        if self.by_tag.len() >= MOST_TAGS || self.places.len() >= MOST_PLACES + links.len() {
            self.reset(links.len());
        }
        let (required, mut first, mut last) = self.required.around(tag);
        let mut lossless = 0;
        self.found.clear();
        for (place, link) in links.iter().enumerate() {
            let (wanted, from, to) = link.tags.around(tag);
            (first, last) = (first.max(from), last.min(to));
            if wanted && link.mode == Mode::Lossless {
                self.found.insert(lossless, place as u32);
                lossless += 1;
            } else if wanted {
                self.found.push(place as u32);
            }
        }
        let mut audience = self.intern(lossless);
        audience.0 |= if required { Audience::REQUIRED } else { 0 };
        self.by_tag.insert(tag, audience);
        self.recent = (first, (last - first).saturating_add(1), audience);
        audience
    }

    /// The audience that consists of `found`.
    fn intern(&mut self, lossless: usize) -> Audience {
        let lossy = self.found.len() - lossless;
        let at = |start| Audience::new(start, lossless, lossy);
        match (&self.found[..], self.by_places.get(&self.found)) {
            ([], _) => Audience::default(),
            (&[place], _) => at(place as usize),
            (_, Some(known)) => *known,
            (_, None) => {
                let audience = at(self.places.len());
                self.places.extend(&self.found);
                self.by_places.insert(self.found.clone(), audience);
                audience
            }
        }
    }
}
