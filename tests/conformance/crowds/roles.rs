//! A process that checks many streams, and the processes that send them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use netio::{Event, PeerId, SendError, Sender};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::*;

/// What each link of a source sends.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// Ten short messages a second, or fewer where a process would send over 2,000 in all.
    Light,
    /// All that it can.
    Busy,
}

const LIGHT_LEN: usize = 64;
const BUSY_LEN: usize = 16_000;

pub struct Crowd {
    pub sink: Child,
    address: String,
    sources: Vec<Child>,
    links: usize,
}

/// How a crowd ended, with no link lost and every message delivered once.
pub struct Outcome {
    messages: usize,
    /// The links that resumed at least once.
    pub resumed: usize,
    resident: usize,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { messages, resumed, resident } = self;
        write!(f, "{messages} messages, {resumed} links resumed, {} MiB resident", resident / MIB)
    }
}

fn numbers<const N: usize>(line: &str) -> [usize; N] {
    let numbers = Vec::from_iter(line.split(' ').map_while(|word| word.parse().ok()));
    numbers.try_into().unwrap_or_else(|_| panic!("{line}"))
}

impl Crowd {
    pub fn new(on: &Scheme) -> Crowd {
        Crowd::start(on, "")
    }

    pub fn with_locked_pool(on: &Scheme) -> Crowd {
        if let Err(error) = netio::start(config_with(|config| config.lock_memory = true)) {
            skip(error);
        }
        Crowd::start(on, "locked")
    }

    fn start(on: &Scheme, pool: &str) -> Crowd {
        let sink = on.spawn(pool, run_sink);
        Crowd { address: sink.hear(), sink, sources: Vec::new(), links: 0 }
    }

    /// Starts two processes, which open `links` between them all at once.
    ///
    /// On RDM the links of a reactor share a connection, so light ones are also spread over many
    /// reactors. Busy ones are not, since their shares would then show the kernel's scheduler.
    pub fn add(&mut self, on: &Scheme, load: Load, links: usize) {
        let (half, is_busy) = (links / 2, usize::from(load == Load::Busy));
        let many = if load == Load::Busy { 1 } else { half.div_ceil(16).clamp(1, 32) };
        for (links, reactors) in [(links - half, 1), (half, many)] {
            let order = format!("{links} {reactors} {is_busy} {}", self.address);
            self.sources.push(on.spawn(order, run_source));
        }
        self.links += links;
    }

    /// Waits until every link has brought two more messages.
    pub fn await_progress(&mut self) {
        self.await_bytes(2 * BUSY_LEN);
    }

    /// Waits until every link has brought as many more messages as make `bytes` on a busy one.
    pub fn await_bytes(&mut self, bytes: usize) {
        self.sink.tell(format_args!("progress {} {}", self.links, bytes / BUSY_LEN));
        self.sink.hear();
    }

    /// The least and the most that a link brings of the next `bytes`.
    pub fn shares_of(&mut self, bytes: usize) -> (usize, usize) {
        self.sink.tell(format_args!("shares {} {}", self.links, bytes / BUSY_LEN));
        numbers(&self.sink.hear()).map(|messages| messages * BUSY_LEN).into()
    }

    /// Closes every link, and checks that all that was sent has arrived.
    pub fn finish(mut self) -> Outcome {
        let mut outcome = Outcome { messages: 0, resumed: 0, resident: self.sink.resident() };
        self.sources.iter_mut().for_each(|source| source.tell("close"));
        for source in self.sources {
            let [messages, resumed] = numbers(&source.hear());
            outcome.messages += messages;
            outcome.resumed += resumed;
            source.finish();
        }
        self.sink.tell(format_args!("total {} 0", self.links));
        assert_eq!(numbers(&self.sink.hear()), [outcome.messages]);
        self.sink.finish();
        outcome
    }
}

pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

/// What the sink has seen.
#[derive(Clone, Default)]
struct Tally {
    messages: HashMap<PeerId, u64>,
    total: u64,
    closed: usize,
    lost: Option<String>,
}

impl Tally {
    /// How many messages each link has brought since `before`.
    fn gains<'a>(&'a self, before: &'a Tally) -> impl Iterator<Item = u64> + Clone + 'a {
        self.messages.iter().map(|(peer, now)| now - before.messages.get(peer).unwrap_or(&0))
    }
}

fn run_sink(on: &Scheme, pool: &str) {
    raise_descriptor_limit();
    let net = on.start(config_with(|config| config.lock_memory = pool == "locked"));
    let (tally, mut unpaid) = (Arc::new(Mutex::new(Tally::default())), 0);
    let shared = tally.clone();
    let listener = net.listen(on.url(), move |event| {
        let mut tally = shared.lock().unwrap();
        match event {
            Event::Page(page) => {
                let len = if page.iter().any(|it| it.data.len() > LIGHT_LEN) {
                    BUSY_LEN
                } else {
                    LIGHT_LEN
                };
                check_page(&page, tally.messages.entry(page.peer().id()).or_default(), |_| len);
                tally.total += page.len() as u64;
                unpaid += page.len() * len;
            }
            Event::Closed(..) => tally.closed += 1,
            Event::Lost(_, _, error) => drop(tally.lost.get_or_insert(error.to_string())),
            _ => {}
        }
        drop(tally);
        // Links only compete while their receiver is slower than their senders.
        if unpaid >= 2 * MIB {
            unpaid = 0;
            thread::sleep(Duration::from_millis(1));
        }
    });
    let listener = listener.unwrap();
    say(listener.address());
    while let Some((command, counts)) = hear().split_once(' ') {
        let (before, [links, count]) = (tally.lock().unwrap().clone(), numbers(counts));
        let answer = |now: &Tally| match command {
            "progress" => (now.gains(&before).filter(|gain| *gain >= count as u64).count()
                == links)
                .then(String::new),
            "shares" => (now.total >= before.total + count as u64).then(|| {
                let gains = now.gains(&before);
                format!("{} {}", gains.clone().min().unwrap(), gains.max().unwrap())
            }),
            _ => (now.closed == links).then(|| now.total.to_string()),
        };
        eventually(&format!("the sink has its {command}"), || {
            thread::sleep(Duration::from_millis(30));
            // A copy, so that the reactor never waits for this thread.
            let now = tally.lock().unwrap().clone();
            assert_eq!(now.lost, None, "the sink lost a link");
            answer(&now).map(say).is_some()
        });
    }
}

fn run_source(on: &Scheme, order: &str) {
    static CLOSING: AtomicBool = AtomicBool::new(false);
    raise_descriptor_limit();
    let ([links, reactors, is_busy], address) = (numbers(order), order.rsplit(' ').next().unwrap());
    let nets = Vec::from_iter((0..reactors).map(|_| on.start(config())));
    let open = |net: &netio::ReactorThread| (net.sender(address).unwrap(), 0);
    let mut streams = Vec::from_iter(nets.iter().cycle().take(links).map(open));
    thread::spawn(|| {
        hear();
        CLOSING.store(true, Ordering::Relaxed);
    });
    let (len, burst, rest) =
        if is_busy == 1 { (BUSY_LEN, 64, 1) } else { (LIGHT_LEN, 1, (links as u64 / 2).max(100)) };
    while !CLOSING.load(Ordering::Relaxed) {
        for (sender, next) in &mut streams {
            *next += (*next..*next + burst).take_while(|at| offer(sender, *at, len)).count() as u64;
        }
        thread::sleep(Duration::from_millis(rest));
    }
    let resumed = streams.iter().filter(|(sender, _)| sender.peer().counters().resumes > 0).count();
    let messages: u64 = streams.iter().map(|(_, sent)| sent).sum();
    for (mut sender, sent) in streams {
        let totals = sender.close(patience()).unwrap();
        assert_eq!((totals.delivered, totals.unconfirmed), (sent, 0));
    }
    say(format_args!("{messages} {resumed}"));
}

/// False if the link cannot take the message yet.
fn offer(sender: &mut Sender, number: u64, len: usize) -> bool {
    match sender.try_send(number, payload(number, len)) {
        Ok(()) => true,
        Err(SendError::Full | SendError::NotConnected) => false,
        Err(refusal) => panic!("{refusal}: {:?}", sender.peer().error()),
    }
}
