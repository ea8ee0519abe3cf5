//! The applications that send. A busy one tries again only when an event tells it to.

use std::collections::BTreeSet;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use netio_core::{Event, Reactor, SendError, Sender, Totals};

use crate::backend::URL;
use crate::{NEVER, Nanos};

/// What one link sends.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub start: Nanos,
    pub size: usize,
    /// The time between two messages. Without one, it sends as fast as it may.
    pub period: Option<Nanos>,
    /// It closes after so many messages, or when the scenario ends.
    pub count: u64,
}

/// The bytes of a message, which differ from those of its neighbours.
pub fn message(link: usize, number: u64, size: usize) -> &'static [u8] {
    const STARTS: usize = 4093;
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; (1 << 20) + STARTS];
        fastrand::Rng::with_seed(0).fill(&mut noise);
        noise
    });
    &NOISE[(link * 61 + number as usize) % STARTS..][..size]
}

struct Source {
    link: usize,
    traffic: Traffic,
    sender: Option<Sender>,
    sent: u64,
    is_closing: bool,
}

/// An event, and the place of its source among those of the host.
type PlacedEvent = (usize, Event);

/// The sources of one host.
pub struct Sources {
    sources: Vec<Source>,
    /// When each is next to run, by its place in `sources`.
    timers: BTreeSet<(Nanos, usize)>,
    events: (mpsc::Sender<PlacedEvent>, mpsc::Receiver<PlacedEvent>),
    end: Nanos,
}

impl Sources {
    pub fn new(links: impl Iterator<Item = (usize, Traffic)>, end: Nanos) -> Sources {
        let source =
            |(link, traffic)| Source { link, traffic, sender: None, sent: 0, is_closing: false };
        let sources = Vec::from_iter(links.map(source));
        let times =
            |(place, source): (usize, &Source)| [(source.traffic.start, place), (end, place)];
        let timers = sources.iter().enumerate().flat_map(times).collect();
        Sources { sources, timers, events: mpsc::channel(), end }
    }

    pub fn due(&self) -> Nanos {
        self.timers.first().map_or(NEVER, |(due, _)| *due)
    }

    pub fn step(&mut self, now: Nanos, reactor: &Reactor) {
        while let Ok((place, event)) = self.events.1.try_recv() {
            match event {
                Event::Connected(_) | Event::Writable(_) => self.run(place, now, reactor),
                Event::Lost(_, _, error) => panic!("link {}: {error}", self.sources[place].link),
                _ => {}
            }
        }
        while self.due() <= now {
            let (_, place) = self.timers.pop_first().unwrap();
            self.run(place, now, reactor);
        }
    }

    fn run(&mut self, place: usize, now: Nanos, reactor: &Reactor) {
        let Source { link, traffic, sender, sent, is_closing } = &mut self.sources[place];
        let sender = sender.get_or_insert_with(|| {
            let feed = self.events.0.clone();
            let opened = match traffic.period {
                Some(_) => reactor.sender(URL),
                None => reactor.connect(URL, move |event| drop(feed.send((place, event)))),
            };
            opened.unwrap()
        });
        while *sent < traffic.count && now < self.end {
            match sender.try_send(*link as u64, message(*link, *sent, traffic.size)) {
                Ok(()) => *sent += 1,
                Err(SendError::Full | SendError::NotConnected) if traffic.period.is_none() => {
                    return;
                }
                Err(SendError::Full | SendError::NotConnected) => {}
                Err(refusal) => panic!("link {link}: {refusal}: {:?}", sender.peer().error()),
            }
            if let Some(period) = traffic.period {
                self.timers.insert((now + period, place));
                return;
            }
        }
        if !std::mem::replace(is_closing, true) {
            sender.peer().start_close(Duration::from_secs(3600));
        }
    }

    /// Checks that each link has closed with all its messages confirmed, and says how many those were.
    pub fn finish(self) -> impl Iterator<Item = (usize, u64)> {
        self.sources.into_iter().map(|Source { link, sender, sent, .. }| {
            let peer = sender.as_ref().unwrap().peer();
            assert!(peer.error().is_none(), "link {link}: {:?}", peer.error());
            let Totals { accepted, delivered, .. } = peer.totals().expect("the link has ended");
            assert_eq!((accepted, delivered), (sent, sent), "link {link}");
            (link, sent)
        })
    }
}
