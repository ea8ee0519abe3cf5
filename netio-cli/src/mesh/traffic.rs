//! The messages between the ranks: sending them, checking them and timing them.
//!
//! Every rank makes the same block of noise. A message is a piece of it, chosen by its sender, its
//! receiver and its number on the link, and that number is its tag.

use std::time::{Duration, Instant};

use netio::{Config, Handle, Label, Page, Peer, Region, SendError, Sender};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::launch::Rank;
use crate::failure::{Failure, Result};

/// The offsets at which a message may start in the noise. A prime, so that neighbours differ.
const OFFSETS: usize = 65_521;
/// What the checked round sends on each link, unless four messages are more.
const CHECKED_BYTES: usize = 1 << 20;
/// What a link is offered before the next has its turn.
const BURST_BYTES: usize = 256 << 10;
const BURST_MESSAGES: usize = 256;
/// The status of the empty message that ends a round on a link.
const END: u8 = 1;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Plan {
    pub size: usize,
    pub duration: Duration,
    pub zero_copy: bool,
}

impl Plan {
    pub fn check(&self, config: &Config) -> Result {
        let most = config.max_message;
        if !(1..=most).contains(&self.size) {
            Err(Failure::usage(format_args!(
                "--size is {}, but must be from 1 to {most}",
                self.size
            )))
        } else if self.duration.is_zero() || self.duration > Duration::from_secs(24 * 3600) {
            Err(Failure::usage("--duration must be more than 0, and at most a day"))
        } else {
            Ok(())
        }
    }

    /// The messages of the checked round, on each link.
    pub fn checked_messages(&self) -> u64 {
        (CHECKED_BYTES / self.size).clamp(4, 16_384) as u64
    }
}

/// As a number, it is how many rounds a link has ended when this one is over.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Checked = 1,
    Timed = 2,
}

/// What one rank measured.
#[derive(Serialize, Deserialize)]
pub struct Results {
    /// By sending rank: the messages of the timed round, and the seconds until the last had come.
    pub received: Vec<(u64, f64)>,
    pub cpu_seconds: f64,
    pub resumes: u64,
    pub corrupt_frames: u64,
    pub stalls: u64,
}

#[derive(Clone, Default)]
struct Inflow {
    next: u64,
    rounds: u8,
    timed_messages: u64,
    seconds: f64,
}

struct Outflow {
    to: usize,
    sender: Sender,
    next: u64,
    rounds: u8,
}

pub struct Traffic {
    rank: Rank,
    plan: Plan,
    noise: Region,
    inflows: Vec<Inflow>,
    outflows: Vec<Outflow>,
    round: Round,
    /// The start of the timed round, by the clock and in CPU time: our own, or the first sign of
    /// another rank's.
    started: Option<(Instant, f64)>,
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn make_noise(size: usize) -> Result<Region> {
    let (mut noise, mut state) = (Region::new(size + OFFSETS)?, 1u64);
    noise.as_mut_slice()?.fill_with(|| {
        // Knuth's generator. All ranks must agree on it, whatever they were built with.
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    });
    Ok(noise)
}

fn piece(from: usize, to: usize, number: u64, size: usize) -> std::ops::Range<usize> {
    let start = (from * 7919 + to * 257 + (number % OFFSETS as u64) as usize * 64) % OFFSETS;
    start..start + size
}

impl Traffic {
    pub fn new(rank: Rank) -> Result<Traffic> {
        Ok(Traffic {
            rank,
            plan: Plan::default(),
            noise: make_noise(0)?,
            inflows: vec![Inflow::default(); rank.count],
            outflows: Vec::new(),
            round: Round::Checked,
            started: None,
        })
    }

    /// Takes the link to each other rank.
    pub fn start(&mut self, plan: Plan, senders: Vec<(usize, Sender)>, handle: &Handle) -> Result {
        (self.plan, self.noise) = (plan, make_noise(plan.size)?);
        let open = |(to, sender)| Outflow { to, sender, next: 0, rounds: 0 };
        self.outflows = senders.into_iter().map(open).collect();
        // Each rank starts with the one after it, so that they do not all turn to the same one.
        let before = self.outflows.partition_point(|outflow| outflow.to < self.rank.own);
        self.outflows.rotate_left(before);
        if plan.zero_copy {
            handle.register(&self.noise)?;
        }
        Ok(())
    }

    fn start_clock(&mut self) -> Instant {
        self.started.get_or_insert_with(|| (Instant::now(), cpu_seconds())).0
    }

    pub fn begin(&mut self, round: Round) {
        self.round = round;
        if round == Round::Timed {
            self.start_clock();
        }
    }

    pub fn is_timing(&self) -> bool {
        self.started.is_some_and(|(started, _)| started.elapsed() < self.plan.duration)
    }

    /// Offers each link a burst, or the end of the round. False if none took anything.
    pub fn send(&mut self) -> Result<bool> {
        let (Plan { size, zero_copy, .. }, round) = (self.plan, self.round as u8);
        let checked = self.plan.checked_messages();
        // The timed round has at least one message on each link.
        let last = match self.round {
            Round::Checked => checked,
            Round::Timed if self.is_timing() => u64::MAX,
            Round::Timed => checked + 2,
        };
        let mut sent_any = false;
        for link in self.outflows.iter_mut().filter(|link| link.rounds < round) {
            for _ in 0..BURST_BYTES.div_ceil(size).min(BURST_MESSAGES) {
                let (number, ends) = (link.next, link.next >= last);
                let piece = piece(self.rank.own, link.to, number, size);
                let sent = if ends {
                    link.sender.try_send(Label { tag: number, status: END }, &[])
                } else if zero_copy {
                    link.sender.try_send_spans(number, &[], &[self.noise.span(piece)?], number)
                } else {
                    link.sender.try_send(number, &self.noise.as_slice()[piece])
                };
                match sent {
                    Ok(()) => (link.next, sent_any) = (number + 1, true),
                    // The reason why a link has closed follows in an event.
                    Err(SendError::Full | SendError::Closed) => break,
                    Err(refusal) => return Err(Failure::during("send to rank", link.to)(refusal)),
                }
                if ends {
                    link.rounds += 1;
                    link.sender.flush();
                    break;
                }
            }
        }
        Ok(sent_any)
    }

    pub fn receive(&mut self, from: usize, page: &Page) -> Result {
        let started = (self.inflows[from].rounds > 0).then(|| self.start_clock());
        let (inflow, size, to) = (&mut self.inflows[from], self.plan.size, self.rank.own);
        for message in page {
            let number = inflow.next;
            let wrong = |what: String| {
                Failure::new(format_args!("message {number} from rank {from} to rank {to} {what}"))
            };
            if message.tag != number {
                return Err(wrong(format!("is missing: message {} came instead", message.tag)));
            } else if message.status == END {
                inflow.rounds = inflow.rounds.saturating_add(1);
                inflow.seconds = started.map_or(0.0, |started| started.elapsed().as_secs_f64());
            } else if message.data.len() != size {
                return Err(wrong(format!("has {} bytes instead of {size}", message.data.len())));
            } else if inflow.rounds > 0 {
                inflow.timed_messages += 1;
            } else if let expected = &self.noise.as_slice()[piece(from, to, number, size)]
                && message.data != expected
            {
                let same = message.data.iter().zip(expected).take_while(|(got, own)| got == own);
                return Err(wrong(format!("is damaged at byte {}", same.count())));
            }
            inflow.next += 1;
        }
        Ok(())
    }

    /// The ranks with which the round is not over, in either direction.
    pub fn unfinished(&self) -> Vec<usize> {
        let is_behind =
            |link: &&Outflow| link.rounds.min(self.inflows[link.to].rounds) < self.round as u8;
        self.outflows.iter().filter(is_behind).map(|link| link.to).collect()
    }

    pub fn messages_moved(&self) -> u64 {
        self.outflows.iter().map(|link| link.next + self.inflows[link.to].next).sum()
    }

    pub fn results<'a>(&self, links: impl Iterator<Item = &'a Peer>) -> Results {
        let counters = Vec::from_iter(links.map(Peer::counters));
        Results {
            received: self.inflows.iter().map(|link| (link.timed_messages, link.seconds)).collect(),
            cpu_seconds: self.started.map_or(0.0, |(_, before)| cpu_seconds() - before),
            resumes: counters.iter().map(|link| link.resumes).sum(),
            corrupt_frames: counters.iter().map(|link| link.corrupt_frames).sum(),
            stalls: counters.iter().map(|link| link.stalls).sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use netio::Event;

    use super::*;

    /// What rank 0 says to a first message from rank 1 that `spoil` has changed.
    fn verdict(spoil: fn(&mut u64, &mut Vec<u8>)) -> Result<(), String> {
        let (net, patience) = (netio::start(Config::default()).unwrap(), Duration::from_secs(60));
        let mut traffic = Traffic::new(Rank { own: 0, count: 2 }).unwrap();
        traffic.start(Plan { size: 100, ..Plan::default() }, Vec::new(), &net).unwrap();
        let (mut tag, mut data) = (0, traffic.noise.as_slice()[piece(1, 0, 0, 100)].to_vec());
        spoil(&mut tag, &mut data);
        let receiver = net.receiver("127.0.0.1:0").unwrap();
        let mut sender = net.sender(receiver.address()).unwrap();
        sender.send(tag, &data, patience).unwrap();
        loop {
            if let Event::Page(page) = receiver.recv(patience).unwrap() {
                return traffic.receive(1, &page).map_err(|failure| failure.message);
            }
        }
    }

    #[test]
    fn the_checked_round_finds_a_changed_bit_a_short_message_and_a_missing_one() {
        assert_eq!(verdict(|_, _| {}), Ok(()));
        assert!(verdict(|_, data| data[99] ^= 1).unwrap_err().ends_with("damaged at byte 99"));
        assert!(verdict(|_, data| data.truncate(7)).unwrap_err().contains("7 bytes"));
        assert!(verdict(|tag, _| *tag = 1).unwrap_err().contains("missing"));
    }
}
