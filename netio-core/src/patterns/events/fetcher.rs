//! A builder's links: it takes ranges from the coordinator, and fetches them from the sources.
//!
//! Ranges are fetched and handed out in order. So on each link, the pages ahead of the oldest
//! range's belong to the application, and those of the oldest range are given back if it stalls.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::assembly::Assembly;
use super::types::{BuilderEvent, BuilderOptions};
use super::wire::{
    ALREADY_RELEASED, ANSWERED, END_RUN, FETCH, MAX_SOURCES, ORDER, Order, SOURCE_AT, SOURCE_GONE,
    Share, source_address,
};
use crate::address::Address;
use crate::endpoint::pattern::Service;
use crate::endpoint::{Feed, Sender};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::{Nanos, lock};
use crate::patterns::work::acks::Acks;
use crate::patterns::work::context::span_of;
use crate::patterns::work::wire::{Outcome, violation};
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::peer::{Peer, PeerId};
use crate::reactor::Watch;
use crate::wire::index::Label;

/// How long the oldest range may get nothing before its pages are given back.
const STALL: Duration = Duration::from_millis(5);

#[derive(Default)]
struct SourceLink {
    /// `None` before it has joined, and after it has gone.
    address: Option<Address>,
    sender: Option<Sender>,
    /// The serial numbers of the ranges that it owes, and how many of those it has been asked for.
    owed: VecDeque<u64>,
    asked: usize,
    /// When it last answered, or had an excuse not to.
    heard: Nanos,
    /// Cloned by each of its pages that is kept.
    token: Arc<()>,
}

pub struct Fetcher {
    acks: Arc<Acks>,
    options: BuilderOptions,
    /// Gone once the coordinator's link has ended.
    feed: Option<Feed<BuilderEvent>>,
    sources: Vec<SourceLink>,
    by_peer: BTreeMap<PeerId, usize>,
    /// The ranges that are being fetched, from the serial number `oldest` on.
    ranges: VecDeque<Assembly>,
    oldest: u64,
    /// The bytes that the sources owe.
    owed_bytes: u64,
    /// Cloned by each range that has been handed out.
    token: Arc<()>,
    has_ended_run: bool,
    /// The check for a stall. Its pause doubles while the oldest range gets nothing.
    check: Option<Watch>,
    pause: Duration,
    has_progressed: bool,
    me: Weak<Mutex<Fetcher>>,
}

impl Fetcher {
    pub fn start(
        acks: Arc<Acks>,
        options: &BuilderOptions,
        feed: Feed<BuilderEvent>,
    ) -> impl Handler {
        let fetcher = Arc::new_cyclic(|me| {
            Mutex::new(Fetcher {
                acks,
                options: options.clone(),
                feed: Some(feed),
                sources: Vec::new(),
                by_peer: BTreeMap::new(),
                ranges: VecDeque::new(),
                oldest: 0,
                owed_bytes: 0,
                token: Arc::default(),
                has_ended_run: false,
                check: None,
                pause: STALL,
                has_progressed: false,
                me: me.clone(),
            })
        });
        CoordinatorHandler(fetcher)
    }

    fn source(&mut self, source: u64) -> Result<&mut SourceLink> {
        if source >= MAX_SOURCES.into() {
            return Err(violation("a source's number is too large"));
        }
        self.sources.resize_with(self.sources.len().max(source as usize + 1), Default::default);
        Ok(&mut self.sources[source as usize])
    }

    fn obey(&mut self, page: &Page) -> Result<()> {
        for message in page {
            match message.status {
                SOURCE_AT => {
                    self.source(message.tag)?.address =
                        Some(source_address(message.data, page.peer().address())?)
                }
                SOURCE_GONE => {
                    self.source(message.tag)?.address = None;
                    let gone = Error::new(ErrorKind::PeerLost, "the source has left the run");
                    self.give_up(message.tag as usize, gone);
                }
                ORDER => {
                    let order = Order::parse(message.data)?;
                    self.source(order.shares.len() as u64 - 1)?;
                    if (self.ranges.len() + Arc::strong_count(&self.token)) as u64 > self.acks.depth
                    {
                        return Err(violation("it sent more ranges than the builder's depth"));
                    }
                    self.ranges.push_back(Assembly::new(order));
                }
                END_RUN => self.has_ended_run = true,
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks further sources, each range starting at its own, while the bytes that are owed allow.
    fn fetch(&mut self) {
        for place in 0..self.ranges.len() {
            while let range = &mut self.ranges[place]
                && range.visited < range.order.shares.len()
            {
                let source =
                    (range.order.first_source as usize + range.visited) % range.order.shares.len();
                let link = &mut self.sources[source];
                let is_wanted = link.address.is_some() && range.returned.is_none();
                let (Share::Bytes(bytes), true) = (range.order.shares[source], is_wanted) else {
                    range.visited += 1;
                    continue;
                };
                let owed_bytes = self.owed_bytes + u64::from(bytes);
                if self.owed_bytes > 0 && owed_bytes > self.options.fetch_bytes as u64 {
                    return;
                } else if link.owed.is_empty() {
                    link.heard = self.acks.context.handle.now_nanos();
                }
                link.owed.push_back(self.oldest + place as u64);
                (range.visited, range.unanswered) = (range.visited + 1, range.unanswered + 1);
                self.owed_bytes = owed_bytes;
                self.ask(source).unwrap_or_else(|error| self.give_up(source, error));
            }
        }
    }

    /// Sends a source the fetches that it has not had. A link that refuses has an event later.
    fn ask(&mut self, source: usize) -> Result<()> {
        let link = &mut self.sources[source];
        if let (None, Some(address), Some(me)) = (&link.sender, &link.address, self.me.upgrade()) {
            let options = self.acks.context.links(Service::FRAGMENTS);
            let sender =
                self.acks.context.handle.connect_with(address, &options, SourceHandler(me))?;
            self.by_peer.insert(link.sender.insert(sender).peer().id(), source);
        }
        while let (Some(sender), Some(serial)) = (&link.sender, link.owed.get(link.asked)) {
            let numbers = self.ranges[(serial - self.oldest) as usize].order.numbers();
            if sender.peer().send_note((numbers.start, FETCH), &numbers.end.to_le_bytes()).is_err()
            {
                break;
            }
            link.asked += 1;
        }
        Ok(())
    }

    /// Takes the oldest range off what `source` owes.
    fn forgive(&mut self, source: usize) -> Option<&mut Assembly> {
        let link = &mut self.sources[source];
        let range = &mut self.ranges[(link.owed.pop_front()? - self.oldest) as usize];
        link.asked = link.asked.saturating_sub(1);
        range.unanswered -= 1;
        if let Share::Bytes(bytes) = range.order.shares[source] {
            self.owed_bytes -= u64::from(bytes);
        }
        Some(range)
    }

    /// Ends the link to `source`. While the coordinator still has that source, the fault may be
    /// ours, so another builder gets a chance before any event is incomplete.
    fn give_up(&mut self, source: usize, why: Error) {
        let link = &mut self.sources[source];
        let is_alive = link.address.is_some();
        if is_alive && !link.owed.is_empty() {
            log::warn!("a builder cannot fetch from source {source}: {why}");
        }
        if let Some(sender) = link.sender.take() {
            self.by_peer.remove(&sender.peer().id());
            if !link.owed.is_empty() {
                sender.peer().abort(why);
            }
        }
        while let Some(range) = self.forgive(source) {
            if is_alive && range.order.returnable {
                range.returned.get_or_insert(Outcome::Failed);
            }
        }
    }

    /// Notes that `source` is answering, and returns the place of the range that it answers.
    fn hear(&mut self, source: usize) -> Result<usize> {
        let link = &mut self.sources[source];
        let serial = link.owed.front().filter(|_| link.asked > 0);
        let place = serial.ok_or_else(|| violation("it answered no fetch"))? - self.oldest;
        link.heard = self.acks.context.handle.now_nanos();
        self.has_progressed |= place == 0;
        Ok(place as usize)
    }

    fn receive(&mut self, source: usize, page: Page) -> Result<()> {
        let (place, half_window) = (self.hear(source)?, self.acks.context.window_bytes() / 2);
        self.ranges[place].add(source, page, &self.sources[source].token, half_window)
    }

    fn end_answer(&mut self, source: usize, label: Label) -> Result<()> {
        let place = self.hear(source)?;
        if label.tag != self.ranges[place].order.numbers().start {
            return Err(violation("it answered another fetch"));
        }
        match (self.forgive(source), label.status) {
            (Some(range), ANSWERED) => range.finish_answer(source),
            // The range has passed its deadline here, and was built elsewhere.
            (Some(range), _) => range.returned = Some(Outcome::Failed),
            (None, _) => {}
        }
        Ok(())
    }

    fn advance(&mut self) {
        self.fetch();
        let Some(feed) = &mut self.feed else { return };
        let is_built = |it: &Assembly| it.unanswered == 0 && it.visited == it.order.shares.len();
        while self.ranges.front().is_some_and(is_built) {
            let Some(range) = self.ranges.pop_front() else { break };
            (self.oldest, self.has_progressed) = (self.oldest + 1, true);
            if let Some((position, _)) = self.acks.arrive(range.order.events.len() as u64) {
                let events = range.into_events(position, self.acks.clone(), self.token.clone());
                events.for_each(|event| feed.push(BuilderEvent::Event(event)));
            }
        }
        feed.commit();
        if self.has_progressed && self.pause > STALL {
            (self.check, self.pause) = (None, STALL);
        }
        if self.check.is_none() && !self.ranges.is_empty() {
            let me = self.me.clone();
            let check = move || me.upgrade().iter().for_each(|me| lock(me).check_for_stall());
            self.check = Some(self.acks.context.handle.after(self.pause, check));
        }
    }

    fn check_for_stall(&mut self) {
        self.check = None;
        if !std::mem::take(&mut self.has_progressed)
            && let Some(range) = self.ranges.front_mut()
        {
            let owes = |source: usize| self.sources[source].owed.front() == Some(&self.oldest);
            range.free_credit(owes);
            self.pause = (2 * self.pause).min(self.options.timeout / 8).max(STALL);
        }
        let (now, timeout) = (self.acks.context.handle.now_nanos(), span_of(self.options.timeout));
        for source in 0..self.sources.len() {
            let link = &mut self.sources[source];
            // A source whose pages we keep may be waiting for us.
            if link.owed.is_empty() || Arc::strong_count(&link.token) > 1 {
                link.heard = now;
            } else if now >= link.heard.saturating_add(timeout) {
                self.give_up(source, Error::new(ErrorKind::TimedOut, "the source did not answer"));
            }
        }
        self.advance();
    }

    fn end(&mut self, last: BuilderEvent) {
        for source in 0..self.sources.len() {
            self.sources[source].address = None;
            self.give_up(source, Error::new(ErrorKind::Closed, "the builder has closed"));
        }
        self.ranges.clear();
        self.check = None;
        if let Some(mut feed) = self.feed.take() {
            self.has_ended_run.then(|| feed.push(BuilderEvent::EndOfRun));
            feed.push(last);
        }
    }
}

/// Only the reactor's thread takes the fetcher's lock.
struct CoordinatorHandler(Arc<Mutex<Fetcher>>);

impl Handler for CoordinatorHandler {
    fn handle(&mut self, event: Event) {
        let fetcher = &mut *lock(&self.0);
        match event {
            Event::Connected(peer) => fetcher.acks.join(&peer),
            Event::Page(page) => fetcher.obey(&page).unwrap_or_else(|it| page.peer().abort(it)),
            Event::Writable(_) => fetcher.acks.flush(),
            Event::Closed(..) => fetcher.end(BuilderEvent::Closed),
            Event::Lost(_, _, error) => fetcher.end(BuilderEvent::Lost(error)),
            _ => {}
        }
    }

    fn after_batch(&mut self) {
        lock(&self.0).advance();
    }
}

struct SourceHandler(Arc<Mutex<Fetcher>>);

impl SourceHandler {
    fn on(&self, peer: PeerId, act: impl FnOnce(&mut Fetcher, usize) -> Result<()>) {
        let fetcher = &mut *lock(&self.0);
        if let Some(&source) = fetcher.by_peer.get(&peer) {
            act(fetcher, source).unwrap_or_else(|error| fetcher.give_up(source, error));
        }
    }
}

impl Handler for SourceHandler {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Connected(peer) | Event::Writable(peer) => self.on(peer.id(), Fetcher::ask),
            Event::Page(page) => self.on(page.peer().id(), |it, source| it.receive(source, page)),
            Event::Closed(peer, _) => {
                self.on(peer.id(), |_, _| Err(Error::new(ErrorKind::Closed, "it has closed")));
            }
            Event::Lost(peer, _, error) => self.on(peer.id(), |_, _| Err(error)),
            _ => {}
        }
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, _: &[u8]) {
        if matches!(label.status, ANSWERED | ALREADY_RELEASED) {
            self.on(peer.id(), |fetcher, source| fetcher.end_answer(source, label));
        }
    }

    fn after_batch(&mut self) {
        lock(&self.0).advance();
    }
}
