//! The workload of publish/subscribe: host 0 publishes, and the others subscribe.
//!
//! A tag is a channel above a serial number. So subscriptions are ranges, and each message says
//! which it is.

mod publisher;
mod subscriber;

use std::ops::RangeInclusive;

use netio_core::pubsub::Mode;
use netio_core::{Reactor, Totals};
use publisher::Publishing;
use subscriber::Subscribing;

use crate::ledger::Record;
use crate::world::{Stage, Workload};
use crate::{MILLISECOND, Nanos};

const CHANNELS: u64 = 4;

fn tags_of(channel: u64) -> RangeInclusive<u64> {
    channel << 32..=channel << 32 | u64::from(u32::MAX)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    Message(usize),
    /// Any one message, which a subscriber was told that it has missed.
    Dropped,
    EndOfRun(u64),
}

/// A link as the publisher saw it.
#[derive(Debug)]
struct Outlet {
    subscriber: usize,
    mode: Mode,
    /// One bit for each channel.
    channels: u8,
    owed: Vec<Item>,
    left: Option<Left>,
}

#[derive(Debug)]
struct Left {
    totals: Totals,
    dropped: u64,
    clean: bool,
}

/// A link as the subscriber saw it.
#[derive(Debug, Default)]
struct Inlet {
    subscriber: usize,
    got: Vec<Item>,
    clean: bool,
    /// The subscriber closed it.
    quit: bool,
}

#[derive(Debug, Default)]
struct Book {
    published: Vec<Record>,
    outlets: Vec<Outlet>,
    inlets: Vec<Inlet>,
    subscribers: usize,
}

fn messages(items: &[Item]) -> u64 {
    items.iter().filter(|item| matches!(item, Item::Message(_))).count() as u64
}

impl Outlet {
    /// Whether `inlet` can be the other end of this link.
    fn explains(&self, inlet: &Inlet) -> bool {
        let agree = |(got, owed): (&Item, &Item)| match (got, owed, self.mode) {
            (Item::Dropped, Item::Message(_), Mode::Lossy) => true,
            _ => got == owed,
        };
        let Left { totals, dropped, clean } = self.left.as_ref().expect("every subscriber leaves");
        let is_whole =
            inlet.got.len() == self.owed.len() && totals.accepted + dropped == messages(&self.owed);
        self.subscriber == inlet.subscriber
            && inlet.got.len() <= self.owed.len()
            && inlet.got.iter().zip(&self.owed).all(agree)
            && totals.delivered <= messages(&inlet.got)
            && (!(inlet.clean || *clean) || totals.accepted == messages(&inlet.got))
            && (!inlet.clean || inlet.quit || is_whole)
    }
}

#[derive(Debug)]
pub struct PubSub {
    book: Book,
    publishing: Publishing,
    /// By host, from 1.
    subscribing: Vec<Vec<Subscribing>>,
}

impl Workload for PubSub {
    fn new(stage: &mut Stage) -> PubSub {
        let mut group =
            |host| (0..stage.rng.usize(1..=2)).map(|_| Subscribing::new(host)).collect();
        let subscribing = (1..stage.hosts).map(&mut group).collect();
        PubSub { book: Book::default(), publishing: Publishing::new(stage), subscribing }
    }

    fn guaranteed(&self, host: usize) -> usize {
        if host == 0 { 30 } else { 10 }
    }

    fn step(&mut self, stage: &mut Stage, host: usize, reactor: &Reactor) -> Nanos {
        // The hosts wait for each other's applications by looking now and then.
        let patience = if stage.weather.fair { MILLISECOND } else { stage.weather.timeout / 4 };
        let due = if host == 0 {
            let settled = self.subscribing.iter().flatten().all(|it| it.is_settled(&self.book));
            self.publishing.step(stage, &mut self.book, reactor, settled)
        } else {
            let ended = self.publishing.is_done();
            let step = |it: &mut Subscribing| it.step(stage, &mut self.book, reactor, ended);
            self.subscribing[host - 1].iter_mut().map(step).min().unwrap()
        };
        if self.is_done() { due } else { due.min(stage.now + patience) }
    }

    fn stopped(&mut self, stage: &mut Stage, host: usize) {
        match host.checked_sub(1) {
            None => self.publishing.stopped(stage, &mut self.book),
            Some(group) => {
                self.subscribing[group].iter_mut().for_each(|it| it.stopped(stage, &mut self.book))
            }
        }
    }

    fn is_done(&self) -> bool {
        self.publishing.is_done() && self.subscribing.iter().flatten().all(Subscribing::is_done)
    }

    fn conclude(&self) {
        let Book { outlets, inlets, .. } = &self.book;
        for inlet in inlets {
            let explained = outlets.iter().any(|outlet| outlet.explains(inlet));
            assert!(explained, "{inlet:?} matches none of {outlets:?}");
        }
        for outlet in outlets {
            let Left { totals, dropped, .. } = outlet.left.as_ref().unwrap();
            assert!(totals.accepted + dropped <= messages(&outlet.owed), "{outlet:?}");
            let explained = inlets.iter().any(|inlet| outlet.explains(inlet));
            assert!(explained || totals.delivered == 0, "{outlet:?} matches none of {inlets:?}");
        }
    }
}
