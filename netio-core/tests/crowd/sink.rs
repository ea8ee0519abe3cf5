//! The application that receives. It checks each message, and keeps pages as its habit says.

use std::collections::VecDeque;
use std::sync::mpsc;

use netio_core::{Event, Listener, Page, Reactor};

use crate::Nanos;
use crate::backend::URL;
use crate::source::message;
use crate::world::Scenario;

#[derive(Clone, Copy, Debug)]
pub enum Habit {
    DropsPages,
    /// Keeps each link's latest page until the next one comes.
    KeepsLatest,
    /// Keeps a link's nth message until every link has sent its nth.
    BuildsEvents,
    /// Keeps all pages of the first so many links, until the scenario ends.
    Hoards(usize),
}

/// What has come on one link.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub messages: u64,
    /// When each page came, and its bytes.
    pub pages: Vec<(Nanos, usize)>,
}

pub struct Sink {
    _listener: Listener,
    events: mpsc::Receiver<Event>,
    pub records: Vec<Record>,
    /// For each link, the pages and how many of its messages had come with each.
    kept: Vec<VecDeque<(u64, Page)>>,
    pub closed: usize,
}

impl Sink {
    pub fn new(reactor: &Reactor, links: usize) -> Sink {
        let (feed, events) = mpsc::channel();
        let _listener = reactor.listen(URL, move |event| drop(feed.send(event))).unwrap();
        let kept = (0..links).map(|_| VecDeque::new()).collect();
        Sink { _listener, events, records: vec![Record::default(); links], kept, closed: 0 }
    }

    pub fn step(&mut self, now: Nanos, scenario: &Scenario) {
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Page(page) => self.take(now, page, scenario),
                Event::Closed(..) => self.closed += 1,
                Event::Lost(_, _, error) => panic!("the receiver, at {now} ns: {error}"),
                _ => {}
            }
        }
    }

    fn take(&mut self, now: Nanos, page: Page, scenario: &Scenario) {
        let link = page.iter().next().unwrap().tag as usize;
        let record = &mut self.records[link];
        for got in &page {
            let expected = message(link, record.messages, scenario.links[link].size);
            assert!(got.data == expected, "link {link}: message {} is wrong", record.messages);
            record.messages += 1;
        }
        record.pages.push((now, page.payload().len()));
        let kept = (record.messages, page);
        match scenario.habit {
            _ if now >= scenario.end => {}
            Habit::KeepsLatest => self.kept[link] = [kept].into(),
            Habit::Hoards(links) if link < links => self.kept[link].push_back(kept),
            Habit::BuildsEvents => {
                self.kept[link].push_back(kept);
                let built = self.records.iter().map(|record| record.messages).min().unwrap();
                for pages in &mut self.kept {
                    while pages.front().is_some_and(|(messages, _)| *messages <= built) {
                        pages.pop_front();
                    }
                }
            }
            _ => {}
        }
    }

    pub fn drop_pages(&mut self) {
        self.kept.iter_mut().for_each(VecDeque::clear);
    }
}
