//! The publishing application, which notes what it owes to whom.

use std::collections::BTreeMap;
use std::sync::mpsc;

use netio_core::pubsub::{Mode, Publisher, PublisherEvent, Tags};
use netio_core::{Peer, PeerId, Reactor, Region, SendError};

use super::{Book, CHANNELS, Item, Left, Outlet};
use crate::backend::{label_of, url};
use crate::ledger::{Record, scatter};
use crate::weather::{one_in, pick};
use crate::world::Stage;
use crate::{MILLISECOND, NEVER, Nanos};

#[derive(Debug)]
pub struct Publishing {
    publisher: Option<(Publisher, mpsc::Receiver<PublisherEvent>)>,
    /// Places in the book.
    members: BTreeMap<PeerId, usize>,
    lent: BTreeMap<u64, Vec<Region>>,
    to_publish: usize,
    next_burst: Nanos,
    /// After "full" it publishes nothing until the event that it is owed.
    waiting: bool,
    closing: bool,
}

fn channels_in(tags: &Tags) -> u8 {
    (0..CHANNELS).map(|channel| u8::from(tags.contains(channel << 32)) << channel).sum()
}

impl Publishing {
    pub fn new(stage: &mut Stage) -> Publishing {
        Publishing {
            publisher: None,
            members: BTreeMap::new(),
            lent: BTreeMap::new(),
            to_publish: pick(&mut stage.rng, &[10, 60, 150]),
            next_burst: 0,
            waiting: false,
            closing: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.closing && self.publisher.is_none()
    }

    /// `settled` says that every subscriber is there, with the tags that it wants.
    pub fn step(
        &mut self,
        stage: &mut Stage,
        book: &mut Book,
        reactor: &Reactor,
        settled: bool,
    ) -> Nanos {
        if self.publisher.is_none() && !self.closing {
            let (events, taken) = mpsc::channel();
            let publisher = reactor.publisher(url(0, 0), move |event| drop(events.send(event)));
            self.publisher = Some((publisher.unwrap(), taken));
        }
        self.take_events(stage, book);
        if self.closing && self.lent.is_empty() && reactor.counters().peers == 0 {
            self.publisher.take_if(|_| self.members.is_empty());
        }
        if self.closing || self.waiting || (self.members.is_empty() && !settled) {
            return NEVER;
        }
        if self.to_publish == 0 {
            if settled {
                self.end_run(book);
                self.publisher.as_mut().unwrap().0.start_close(reactor.config().close_timeout);
                self.closing = true;
            }
            return NEVER;
        }
        if stage.now >= self.next_burst {
            let is_stormy = stage.now < stage.weather.calm_from && one_in(&mut stage.rng, 3);
            let longest = if is_stormy { stage.weather.timeout / 2 } else { 2 * MILLISECOND };
            self.next_burst = stage.now + stage.rng.u64(1..longest);
            for _ in 0..pick(&mut stage.rng, &[1, 3, 30]).min(self.to_publish) {
                if !self.waiting {
                    self.publish(stage, book, reactor);
                }
            }
        }
        self.next_burst
    }

    fn end_run(&mut self, book: &mut Book) {
        let run = book.published.len() as u64;
        self.publisher.as_mut().unwrap().0.try_end_run(run).unwrap();
        self.members.values().for_each(|&place| book.outlets[place].owed.push(Item::EndOfRun(run)));
    }

    fn publish(&mut self, stage: &mut Stage, book: &mut Book, reactor: &Reactor) {
        let (serial, channel) = (book.published.len(), stage.rng.u64(..CHANNELS));
        let (tag, config) = (channel << 32 | serial as u64, reactor.config());
        let record = Record::new(&mut stage.rng, tag, config.page_size, config.max_message, 0);
        let publisher = &mut self.publisher.as_mut().unwrap().0;
        let result = if one_in(&mut stage.rng, 3) {
            let regions = scatter(&mut stage.rng, record.bytes());
            let spans: Vec<_> = regions.iter().map(|region| region.span(..).unwrap()).collect();
            let key = tag | u64::from(stage.rng.bool()) << 63;
            let result = publisher.try_publish_spans(record.label, &[], &spans, key);
            result.map(|()| assert!(self.lent.insert(key, regions).is_none()))
        } else {
            publisher.try_publish(record.label, record.bytes())
        };
        let wants = |place: &usize| book.outlets[*place].channels >> channel & 1 != 0;
        let audience: Vec<usize> = self.members.values().copied().filter(wants).collect();
        match result {
            Ok(()) => {
                assert!(!audience.is_empty(), "a message for nobody was accepted");
                book.published.push(record);
                audience.iter().for_each(|&it| book.outlets[it].owed.push(Item::Message(serial)));
            }
            Err(SendError::Full) => {
                stage.count(0, "full");
                let lossless = audience.iter().any(|&it| book.outlets[it].mode == Mode::Lossless);
                assert!(lossless, "only lossy subscribers were in the way");
                return self.waiting = true;
            }
            Err(SendError::NoSubscribers) => {
                let mut there = publisher.subscribers().into_iter().filter(Peer::is_open);
                assert!(!there.any(|peer| audience.contains(&self.members[&peer.id()])));
            }
            Err(SendError::TooLarge { size, limit }) if size == record.len && size > limit => {}
            Err(error) => panic!("{record:?} was refused: {error}"),
        }
        self.to_publish -= 1;
        if one_in(&mut stage.rng, 20) {
            self.end_run(book);
        }
    }

    fn take_events(&mut self, stage: &mut Stage, book: &mut Book) {
        while let Some(event) = self.publisher.as_ref().and_then(|it| it.1.try_recv().ok()) {
            stage.net.lock().trace(0, format_args!("{event:?}"));
            match event {
                PublisherEvent::Subscribed { subscriber, mode, tags, .. } => {
                    let place = *self.members.entry(subscriber.id()).or_insert_with(|| {
                        let (subscriber, owed) = (label_of(subscriber.address()), Vec::new());
                        book.outlets.push(Outlet {
                            subscriber,
                            mode,
                            channels: 0,
                            owed,
                            left: None,
                        });
                        book.outlets.len() - 1
                    });
                    book.outlets[place].channels |= channels_in(&tags);
                }
                PublisherEvent::Unsubscribed { subscriber, tags, .. } => {
                    book.outlets[self.members[&subscriber.id()]].channels &= !channels_in(&tags);
                }
                PublisherEvent::Left { subscriber, totals, error, .. } => {
                    let harmed = (0..stage.hosts).any(|host| stage.is_harmed([0, host], 0));
                    assert!(error.is_none() || harmed, "lost without cause: {error:?}");
                    let (dropped, clean) = (subscriber.counters().dropped, error.is_none());
                    let place = self.members.remove(&subscriber.id()).expect("it left twice");
                    book.outlets[place].left = Some(Left { totals, dropped, clean });
                }
                PublisherEvent::Writable => self.waiting = false,
                PublisherEvent::Returned { key, .. } => {
                    for mut region in self.lent.remove(&key).expect("a key came back twice") {
                        region.as_mut_slice().expect("its key is back").fill(0xdd);
                    }
                }
                _ => unreachable!(),
            }
        }
    }

    pub fn stopped(&mut self, stage: &mut Stage, book: &mut Book) {
        self.take_events(stage, book);
        assert!(self.members.is_empty() && self.lent.is_empty(), "a dropped reactor left {self:?}");
        (self.publisher, self.waiting) = (None, false);
    }
}
