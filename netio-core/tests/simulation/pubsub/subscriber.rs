//! A subscribing application, which changes its mind, stalls, and notes what it gets.

use std::iter::repeat_n;

use netio_core::pubsub::{Mode, Subscriber, SubscriberEvent};
use netio_core::{Peer, Reactor};

use super::{Book, CHANNELS, Inlet, Item, tags_of};
use crate::backend::url;
use crate::weather::{one_in, pick};
use crate::world::Stage;
use crate::{MILLISECOND, NEVER, Nanos};

#[derive(Debug, Default)]
pub struct Subscribing {
    host: usize,
    /// A restarted process gets a new one.
    number: usize,
    subscriber: Option<Subscriber>,
    channels: u8,
    requested: u64,
    confirmed: u64,
    changes_left: usize,
    next_change: Nanos,
    stalled_until: Nanos,
    /// Its present link and the place of that in the book, from the first confirmation on.
    link: Option<(Peer, usize)>,
    owed_gap: bool,
    closed: bool,
}

impl Subscribing {
    pub fn new(host: usize) -> Subscribing {
        Subscribing { host, ..Subscribing::default() }
    }

    pub fn is_done(&self) -> bool {
        self.closed
    }

    pub fn is_settled(&self, book: &Book) -> bool {
        let mut present = book.outlets.iter().filter(|outlet| outlet.left.is_none());
        self.closed
            || (self.link.is_some()
                && (self.changes_left, self.confirmed) == (0, self.requested)
                && present.any(|outlet| outlet.subscriber == self.number))
    }

    /// `ended` says that the publisher has gone for good.
    pub fn step(
        &mut self,
        stage: &mut Stage,
        book: &mut Book,
        reactor: &Reactor,
        ended: bool,
    ) -> Nanos {
        if self.subscriber.is_none() && !self.closed {
            let mode = pick(&mut stage.rng, &[Mode::Lossless, Mode::Lossy]);
            book.subscribers += 1;
            (self.number, self.changes_left) = (book.subscribers, stage.rng.usize(..4));
            let subscriber = self.subscriber.insert(reactor.subscriber(mode));
            self.channels = stage.rng.u8(..1 << CHANNELS) | stage.rng.u8(..1 << CHANNELS);
            let channels = (0..CHANNELS).filter(|channel| self.channels >> channel & 1 != 0);
            let tags: netio_core::pubsub::Tags = channels.map(tags_of).collect();
            self.requested = subscriber.subscribe(url(0, self.number), tags).unwrap();
            self.next_change = stage.now + stage.rng.u64(1..4 * stage.weather.latency);
        }
        if stage.now >= self.stalled_until {
            self.take_events(stage, book);
            if stage.now < stage.weather.calm_from && one_in(&mut stage.rng, 30) {
                stage.count(self.host, "stall");
                let longest = pick(&mut stage.rng, &[10 * MILLISECOND, 2 * stage.weather.timeout]);
                self.stalled_until = stage.now + stage.rng.u64(..longest);
            }
        }
        let changes = self.changes_left > 0 && stage.now >= self.next_change;
        if !self.closed && (ended || (changes && one_in(&mut stage.rng, 8))) {
            self.subscriber.as_ref().unwrap().start_close(reactor.config().close_timeout);
            self.closed = true;
        } else if !self.closed && changes {
            self.change(stage);
        }
        let due = if self.changes_left > 0 && !self.closed { self.next_change } else { NEVER };
        if stage.now < self.stalled_until { due.min(self.stalled_until) } else { due }
    }

    fn change(&mut self, stage: &mut Stage) {
        let (subscriber, channel) = (self.subscriber.as_ref().unwrap(), stage.rng.u64(..CHANNELS));
        self.channels ^= 1 << channel;
        let request = match self.channels >> channel & 1 {
            0 => subscriber.unsubscribe(url(0, self.number), tags_of(channel)),
            _ => subscriber.subscribe(url(0, self.number), tags_of(channel)),
        };
        (self.requested, self.changes_left) = (request.unwrap(), self.changes_left - 1);
        self.next_change =
            stage.now + stage.rng.u64(1..5 * MILLISECOND + stage.weather.calm_from / 8);
    }

    fn got<'a>(&self, book: &'a mut Book, publisher: &Peer) -> &'a mut Vec<Item> {
        let (peer, place) = self.link.as_ref().expect("the confirmation comes first");
        assert_eq!(peer, publisher);
        &mut book.inlets[*place].got
    }

    fn take_events(&mut self, stage: &mut Stage, book: &mut Book) {
        while let Some(event) = self.subscriber.as_ref().and_then(Subscriber::try_recv) {
            stage.net.lock().trace(self.host, format_args!("link{}: {event:?}", self.number));
            match event {
                SubscriberEvent::Page(page) => {
                    for message in &page {
                        let serial = message.tag as u32 as usize;
                        assert!(book.published[serial].is(&message), "message {serial} is wrong");
                        self.got(book, page.peer()).push(Item::Message(serial));
                    }
                }
                SubscriberEvent::Dropped { publisher, messages, .. } => {
                    stage.count(self.host, "dropped");
                    self.got(book, &publisher).extend(repeat_n(Item::Dropped, messages as usize));
                }
                SubscriberEvent::EndOfRun { publisher, run, .. } => {
                    self.got(book, &publisher).push(Item::EndOfRun(run));
                }
                SubscriberEvent::Gap { .. } => {
                    stage.count(self.host, "gap");
                    assert!(std::mem::take(&mut self.owed_gap), "a gap without a loss");
                }
                SubscriberEvent::Confirmed { publisher, request, .. } => {
                    self.confirm(book, publisher, request)
                }
                SubscriberEvent::Left { error, .. } => {
                    let harmed = stage.is_harmed([0, self.host], 0);
                    assert!(error.is_none() || harmed, "lost without cause: {error:?}");
                    if let Some((_, place)) = self.link.take() {
                        let inlet = &mut book.inlets[place];
                        (inlet.clean, inlet.quit) = (error.is_none(), self.closed);
                        (self.owed_gap, self.confirmed) = (true, 0);
                    }
                }
                SubscriberEvent::Unreachable { error, .. } => {
                    assert!(stage.is_harmed([0, self.host], 0), "unreachable: {error}");
                }
                _ => unreachable!(),
            }
        }
    }

    fn confirm(&mut self, book: &mut Book, publisher: Peer, request: u64) {
        assert!(!self.owed_gap, "a new link came without its gap");
        assert!((self.confirmed..=self.requested).contains(&request));
        self.confirmed = request;
        let mut ours = book.outlets.iter().filter(|outlet| outlet.subscriber == self.number);
        let in_force = ours.any(|outlet| outlet.channels == self.channels);
        assert!(in_force || request < self.requested, "a request was confirmed, and not heeded");
        self.link.get_or_insert_with(|| {
            book.inlets.push(Inlet { subscriber: self.number, ..Inlet::default() });
            (publisher, book.inlets.len() - 1)
        });
    }

    pub fn stopped(&mut self, stage: &mut Stage, book: &mut Book) {
        let was_closed = std::mem::replace(&mut self.closed, true);
        self.take_events(stage, book);
        assert!(self.link.is_none(), "a dropped reactor left a link without its end");
        *self = Subscribing { closed: was_closed, ..Subscribing::new(self.host) };
    }
}
