//! From a tag to its subscribers, in constant time.
//!
//! Answers are worked out when a tag is first published, and remembered. A change of subscriptions
//! only forgets them, so a monitor that comes or goes never has a large table rebuilt.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::link::SubscriberLink;
use crate::patterns::pubsub::{Mode, Tags};

/// What is remembered before starting afresh, since a program may never use a tag twice.
const MOST_TAGS: usize = 900_000;
const MOST_PLACES: usize = 1 << 20;

/// The subscribers of a tag: a run of [`Routes::places`], with the lossless ones first.
#[derive(Clone, Copy, Default)]
pub(super) struct Audience {
    start: u32,
    middle: u32,
    end: u32,
    /// The tag is refused unless a lossless subscriber takes it.
    pub required: bool,
}

impl Audience {
    /// The place of its subscriber, if it has only one, who is lossless.
    #[inline]
    pub fn sole(self) -> Option<usize> {
        (self.middle == self.start + 1 && self.end == self.middle).then_some(self.start as usize)
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub required: Arc<Tags>,
    /// The first and last tag of a range that has one audience. Often this is all that is needed.
    recent: Option<(u64, u64, Audience)>,
    by_tag: HashMap<u64, Audience>,
    by_places: HashMap<Vec<u32>, Audience>,
    /// Places among the links. It starts 0, 1, 2..., which serves every audience of one.
    places: Vec<u32>,
    found: Vec<u32>,
}

impl Routes {
    /// Must be called when the links, their tags or the required tags have changed.
    pub fn reset(&mut self, links: usize) {
        self.recent = None;
        self.by_tag.clear();
        self.by_places.clear();
        self.places.clear();
        self.places.extend(0..links as u32);
    }

    #[inline]
    pub fn find(&mut self, tag: u64, links: &[SubscriberLink]) -> Audience {
        match self.recent {
            Some((first, last, audience)) if first <= tag && tag <= last => audience,
            _ => self.look_up(tag, links),
        }
    }

    /// The places of an audience's lossless subscribers, and of its lossy ones.
    #[inline]
    pub fn places(&self, audience: Audience) -> (&[u32], &[u32]) {
        let part = |part: Range<u32>| &self.places[part.start as usize..part.end as usize];
        (part(audience.start..audience.middle), part(audience.middle..audience.end))
    }

    fn look_up(&mut self, tag: u64, links: &[SubscriberLink]) -> Audience {
        self.by_tag.get(&tag).copied().unwrap_or_else(|| self.compute(tag, links))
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
        let audience = Audience { required, ..self.intern(lossless as u32) };
        self.by_tag.insert(tag, audience);
        self.recent = Some((first, last, audience));
        audience
    }

    /// The audience that consists of `found`.
    fn intern(&mut self, lossless: u32) -> Audience {
        let len = self.found.len() as u32;
        let at =
            |start| Audience { start, middle: start + lossless, end: start + len, required: false };
        match (&self.found[..], self.by_places.get(&self.found)) {
            ([], _) => Audience::default(),
            (&[place], _) => at(place),
            (_, Some(known)) => *known,
            (_, None) => {
                let audience = at(self.places.len() as u32);
                self.places.extend(&self.found);
                self.by_places.insert(self.found.clone(), audience);
                audience
            }
        }
    }
}
