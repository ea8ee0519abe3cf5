//! The application at one end of a link: it sends, keeps pages, closes, and checks its events.

use std::collections::VecDeque;
use std::time::Duration;

use netio_core::{Config, Event, Page, Peer, Region, SendError, Sender, Totals};

use crate::ledger::{Ledger, Record, scatter};
use crate::remote::Operations;
use crate::weather::{one_in, pick};
use crate::world::Stage;
use crate::{MILLISECOND, NEVER, Nanos};

#[derive(Debug)]
struct Lane {
    sender: Option<Sender>,
    stream: usize,
    /// Each key is the place of its message in the stream.
    lent: VecDeque<(usize, Vec<Region>)>,
}

#[derive(Debug, Default)]
pub struct End {
    pub number: usize,
    pub host: usize,
    pub dials: bool,
    /// From `Handle::sender`: it has no events, and can receive nothing.
    pub mute: bool,
    pub peer: Option<Peer>,
    pub connected: bool,
    /// It closed with a deadline that may be too short.
    pub hasty: bool,
    pub outcome: Option<(Totals, Option<netio_core::Error>)>,
    pub received: u64,
    pub remote: Operations,

    config: Config,
    lanes: Vec<Lane>,
    to_send: usize,
    /// After a refusal it sends nothing until the event that it is owed.
    waiting: bool,
    next_send: Nanos,
    keys_confirmed: usize,
    first_unconfirmed: Option<usize>,
    kept: Vec<(Page, Vec<u8>)>,
    keep_until: Nanos,
}

impl End {
    pub fn new(number: usize, host: usize, dials: bool, config: &Config) -> End {
        End { number, host, dials, config: config.clone(), waiting: true, ..End::default() }
    }

    pub fn add_sender(&mut self, stage: &mut Stage, ledger: &mut Ledger, sender: Sender) {
        self.to_send += pick(&mut stage.rng, &[0, 1, 10, 40]);
        let stream = ledger.open();
        self.lanes.push(Lane { sender: Some(sender), stream, lent: VecDeque::new() });
    }

    pub fn accepted(&self, ledger: &Ledger) -> u64 {
        self.lanes.iter().map(|lane| ledger.0[lane.stream].sent.len() as u64).sum()
    }

    fn handed(&self, ledger: &Ledger) -> u64 {
        self.lanes.iter().map(|lane| ledger.0[lane.stream].handed as u64).sum()
    }

    pub fn is_done(&self) -> bool {
        self.peer.is_none() && self.kept.is_empty()
    }

    pub fn handle(&mut self, stage: &mut Stage, ledger: &mut Ledger, event: Event) {
        stage.net.lock().trace(self.host, format_args!("end {}: {event:?}", self.number));
        let (is_key, is_over) = (matches!(event, Event::Returned { .. }), self.outcome.is_some());
        assert!(is_key || !is_over, "{event:?} came after the end");
        match event {
            Event::Connected(_) if !self.connected => {
                (self.connected, self.waiting) = (true, false)
            }
            Event::Closed(_, totals) => self.end(ledger, totals, None),
            Event::Lost(_, totals, error) => self.end(ledger, totals, Some(error)),
            _ if !self.connected => panic!("{event:?} came before Connected"),
            Event::Page(page) => self.take(stage, ledger, page),
            Event::Writable(_) => self.waiting = false,
            Event::Returned { key, delivered, .. } => self.take_key(stage, ledger, key, delivered),
            Event::Resumed(_) if !stage.weather.fair => stage.count(self.host, "resumed"),
            _ => panic!("{event:?} has no cause"),
        }
    }

    fn take(&mut self, stage: &mut Stage, ledger: &mut Ledger, page: Page) {
        assert_eq!(page.iter().count(), page.len());
        for message in &page {
            let waited = stage.now - ledger.handed(self.number, &message);
            // Less than the first probe, which would cover for a wake-up that is missed.
            assert!(!stage.weather.fair || waited < 19 * MILLISECOND, "it took {waited} ns");
        }
        self.received += page.len() as u64;
        if !stage.weather.fair && stage.now < stage.weather.calm_from && one_in(&mut stage.rng, 30)
        {
            stage.count(self.host, "stall");
            let longest = pick(&mut stage.rng, &[10 * MILLISECOND, 2 * stage.weather.timeout]);
            self.keep_until = stage.now + stage.rng.u64(..longest);
        }
        if stage.now < self.keep_until {
            let copy = page.payload().to_vec();
            self.kept.push((page, copy));
            // However short, a frame takes a buffer of 1 KiB, and at most twice what it needs.
            let pages = self.kept.iter().filter(|(_, copy)| copy.len() <= 900).count();
            let window = self.config.window * (self.config.page_size + 256);
            let most =
                if self.config.page_size < 2048 { self.config.window } else { 2 * window / 1024 };
            assert!(pages <= most, "more pages than the window");
        }
    }

    fn take_key(&mut self, stage: &mut Stage, ledger: &Ledger, key: u64, delivered: bool) {
        let lane = &mut self.lanes[(key >> 32) as usize];
        let (place, regions) = lane.lent.pop_front().expect("a key came back twice");
        assert_eq!(place, key as u32 as usize, "keys come back in order");
        for mut region in regions {
            region.as_mut_slice().expect("its key is back").fill(0xdd);
        }
        if delivered {
            assert!(place < ledger.0[lane.stream].handed, "a key was confirmed too early");
            assert_eq!(self.first_unconfirmed, None, "the delivered are not a prefix");
            self.keys_confirmed = place + 1;
        } else {
            stage.count(self.host, "unconfirmed key");
            self.first_unconfirmed.get_or_insert(place);
        }
    }

    fn end(&mut self, ledger: &Ledger, totals: Totals, error: Option<netio_core::Error>) {
        assert_eq!(totals.accepted, self.accepted(ledger));
        assert_eq!(totals.accepted, totals.delivered + totals.unconfirmed);
        assert_eq!(totals.received, self.received);
        assert!(totals.delivered <= self.handed(ledger), "more is confirmed than was handed over");
        assert!(error.is_some() || totals.unconfirmed == 0, "a clean end left {totals:?}");
        self.outcome = Some((totals, error));
    }

    /// Returns when it next wants to run.
    pub fn step(&mut self, stage: &mut Stage, ledger: &mut Ledger) -> Nanos {
        if stage.now >= self.keep_until {
            self.drop_pages();
        }
        let due = if self.kept.is_empty() { NEVER } else { self.keep_until };
        let Some(peer) = self.peer.clone() else { return due };
        if self.mute {
            self.connected |= peer.max_message().is_some();
            self.waiting = !self.connected;
            peer.totals().into_iter().for_each(|totals| self.end(ledger, totals, peer.error()));
        }
        self.remote.collect(stage, self.host);
        let counters = peer.counters();
        assert!(counters.delivered <= self.handed(ledger), "more is confirmed than handed over");
        if self.outcome.is_some() {
            self.retire(&peer);
            return due;
        }
        if !self.waiting && stage.now >= self.next_send {
            if self.to_send == 0 {
                self.finish(stage, &peer);
            } else if stage.weather.roaming && one_in(&mut stage.rng, 40) {
                // On another thread, a sender wakes the reactor instead of posting its own frames.
                std::thread::scope(|scope| drop(scope.spawn(|| self.burst(stage, ledger, &peer))));
            } else {
                self.burst(stage, ledger, &peer);
            }
        }
        if self.waiting { due } else { due.min(self.next_send) }
    }

    pub fn drop_pages(&mut self) {
        for (page, copy) in self.kept.drain(..) {
            assert!(page.payload() == copy, "a page changed while it was kept");
        }
    }

    /// Lets go of an ended link once its keys are back.
    fn retire(&mut self, peer: &Peer) {
        for mut sender in self.lanes.iter_mut().filter_map(|lane| lane.sender.take()) {
            assert_eq!(sender.try_send(0, b""), Err(SendError::Closed));
        }
        if self.lanes.iter().any(|lane| !lane.lent.is_empty()) || !self.remote.are_over() {
            return;
        }
        let totals = peer.totals().unwrap();
        if self.lanes.len() == 1 {
            let bounds = self.keys_confirmed..=self.first_unconfirmed.unwrap_or(usize::MAX);
            assert!(bounds.contains(&(totals.delivered as usize)), "keys and counts disagree");
        }
        if self.config.count_tags {
            let tags = peer.tag_counters();
            assert_eq!(tags.iter().map(|tag| tag.1.submitted).sum::<u64>(), totals.accepted);
            assert_eq!(tags.iter().map(|tag| tag.1.received).sum::<u64>(), totals.received);
        }
        self.peer = None;
    }

    fn finish(&mut self, stage: &mut Stage, peer: &Peer) {
        self.next_send = NEVER;
        if !self.dials && !one_in(&mut stage.rng, 4) {
            return;
        }
        self.hasty = !stage.weather.fair && one_in(&mut stage.rng, 10);
        stage.net.lock().trace(self.host, format_args!("end {} closes", self.number));
        if self.hasty {
            peer.start_close(Duration::from_nanos(stage.rng.u64(..4 * stage.weather.latency)));
        } else if self.dials && stage.rng.bool() {
            self.lanes.iter_mut().for_each(|lane| lane.sender = None);
        } else {
            peer.start_close(self.config.close_timeout);
        }
    }

    fn burst(&mut self, stage: &mut Stage, ledger: &mut Ledger, peer: &Peer) {
        let longest = match (one_in(&mut stage.rng, 4), stage.now < stage.weather.calm_from) {
            (true, true) => stage.weather.timeout / 2,
            // Long enough that only the flush timer can send the last message in time.
            (true, false) => 100 * MILLISECOND,
            _ => 2 * MILLISECOND,
        };
        self.next_send = stage.now + stage.rng.u64(1..longest);
        if one_in(&mut stage.rng, 4) {
            self.remote.start(&mut stage.rng, peer);
        }
        let (page, limit) = (peer.counters().page_size as usize, peer.max_message().unwrap());
        for _ in 0..pick(&mut stage.rng, &[1, 3, 30]).min(self.to_send) {
            let lane = stage.rng.usize(..self.lanes.len());
            let stream = self.lanes[lane].stream;
            let tag = Ledger::tag(&mut stage.rng, stream);
            let record = Record::new(&mut stage.rng, tag, page, limit, stage.now);
            match self.send(stage, lane, record, ledger.0[stream].sent.len()) {
                Ok(()) => ledger.sent(stream, record),
                Err(SendError::Full) => {
                    stage.count(self.host, "full");
                    return self.waiting = true;
                }
                Err(SendError::Closed) if !peer.is_open() => return self.to_send = 0,
                Err(SendError::TooLarge { size, .. }) if size > limit && size == record.len => {}
                Err(error) => panic!("{record:?} was refused: {error}"),
            }
            if (page + 1..=limit).contains(&record.len) {
                stage.count(self.host, "large");
            }
            self.to_send -= 1;
            // Pages, and as much again in large messages. One for each sender may pass the mark.
            let pages = 2 * self.config.window + 2;
            let most =
                pages * (self.config.page_size * (page + 256) / page) + self.lanes.len() * limit;
            assert!(ledger.0[stream].backlog <= most, "the sender holds too much");
        }
    }

    fn send(
        &mut self,
        stage: &mut Stage,
        lane: usize,
        record: Record,
        place: usize,
    ) -> Result<(), SendError> {
        let (key, lane) = ((lane << 32 | place) as u64, &mut self.lanes[lane]);
        let (sender, bytes, rng) = (lane.sender.as_mut().unwrap(), record.bytes(), &mut stage.rng);
        match rng.u8(..8) {
            0 | 1 if !self.mute => {
                let (header, rest) = bytes.split_at(pick(rng, &[0, 16]).min(bytes.len()));
                let regions = scatter(rng, rest);
                let spans: Vec<_> = regions.iter().map(|region| region.span(..).unwrap()).collect();
                sender.try_send_spans(record.label, header, &spans, key)?;
                lane.lent.push_back((place, regions));
            }
            2 => {
                let mut space = sender.try_reserve(bytes.len())?;
                space.copy_from_slice(bytes);
                space.commit(record.label)?;
            }
            _ => sender.try_send(record.label, bytes)?,
        }
        if one_in(rng, 6) {
            sender.flush();
        }
        Ok(())
    }
}
