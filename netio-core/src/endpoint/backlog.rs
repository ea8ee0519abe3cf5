//! Bounds the events that wait in an inbox. Pages need no bound here, since credits give them one.

use crate::peer::event::{Event, Skipped};

/// The most returned keys and other passing notices that wait in one inbox.
pub(super) const MOST_NOTICES: usize = 1 << 20;
/// The most starts and ends of links. They are counted apart, so that keys cannot crowd them out.
pub(super) const MOST_LINK_EVENTS: usize = 1 << 18;

/// Which limit an item counts against.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Class {
    Unlimited,
    Key { delivered: bool },
    Notice,
    Link,
}

/// An item of a bounded inbox.
pub trait Bounded {
    /// Which limit it counts against.
    fn class(&self) -> Class;

    /// The item that stands for those that did not fit.
    fn skipped(counts: Skipped) -> Self;
}

impl Bounded for Event {
    fn class(&self) -> Class {
        match self {
            Event::Page(_) => Class::Unlimited,
            Event::Returned { delivered, .. } => Class::Key { delivered: *delivered },
            Event::Connected(_) | Event::Closed(..) | Event::Lost(..) => Class::Link,
            _ => Class::Notice,
        }
    }

    fn skipped(counts: Skipped) -> Event {
        Event::Skipped(counts)
    }
}

pub(super) struct Backlog<T> {
    class: fn(&T) -> Class,
    skipped: fn(Skipped) -> T,
    notices: usize,
    link_events: usize,
    /// How many items precede the first that was skipped, and the counts from then on.
    gap: Option<(usize, Skipped)>,
}

impl<T> Backlog<T> {
    pub fn new() -> Backlog<T>
    where
        T: Bounded,
    {
        Backlog { class: T::class, skipped: T::skipped, notices: 0, link_events: 0, gap: None }
    }

    fn count_and_limit(&mut self, class: Class) -> Option<(&mut usize, usize)> {
        match class {
            Class::Unlimited => None,
            Class::Key { .. } | Class::Notice => Some((&mut self.notices, MOST_NOTICES)),
            Class::Link => Some((&mut self.link_events, MOST_LINK_EVENTS)),
        }
    }

    pub fn has_gap(&self) -> bool {
        self.gap.is_some()
    }

    /// Counts `item` as queued behind `queued` others, or else as skipped. True if it is queued.
    pub fn admit(&mut self, item: &T, queued: usize) -> bool {
        let class = (self.class)(item);
        let Some((count, limit)) = self.count_and_limit(class) else { return true };
        if *count < limit {
            *count += 1;
            return true;
        }
        let (_, counts) = self.gap.get_or_insert((queued, Skipped::default()));
        counts.events += 1;
        if let Class::Key { delivered } = class {
            counts.keys += 1;
            counts.undelivered_keys += u64::from(!delivered);
        }
        false
    }

    /// The report of the skipped items, once all before them have been taken.
    pub fn take_report(&mut self) -> Option<T> {
        self.gap.take_if(|(before, _)| *before == 0).map(|(_, counts)| (self.skipped)(counts))
    }

    /// The application has taken `item`.
    pub fn remove(&mut self, item: &T) {
        if let Some((count, _)) = self.count_and_limit((self.class)(item)) {
            *count -= 1;
        }
        self.gap.iter_mut().for_each(|(before, _)| *before -= 1);
    }
}
