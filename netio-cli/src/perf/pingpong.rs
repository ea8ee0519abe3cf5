//! One message at a time, there and back. Each side sends from its handler.

use std::time::Instant;

use netio::{Address, Event, Handler, Region, SendError, Sender};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Outcome, Trips, check, payload, stamp};
use super::plan::Plan;
use super::source;
use crate::failure::{Failure, Result};
use crate::signals::Signals;

/// Sends message after message when it is told to.
struct Voice {
    sender: Option<Sender>,
    size: usize,
    buffer: Vec<u8>,
    /// Empty unless the plan is zero-copy.
    regions: Vec<Region>,
    /// The next sequence number to send, and to receive.
    next: u64,
    heard: u64,
    /// A message is waiting for room.
    owed: bool,
}

impl Voice {
    fn new(plan: &Plan) -> Result<Voice> {
        let regions = if plan.zero_copy { source::regions(plan)? } else { Vec::new() };
        Ok(Voice {
            sender: None,
            size: plan.size,
            buffer: payload(plan.size),
            regions,
            next: 0,
            heard: 0,
            owed: false,
        })
    }

    fn speak(&mut self) -> Result {
        let Some(sender) = &mut self.sender else { return Ok(()) };
        let place = self.next as usize % self.regions.len().clamp(1, 4);
        let sent = match self.regions.get_mut(place) {
            Some(region) if region.is_lent() => Err(SendError::Full),
            Some(region) => {
                stamp(region.as_mut_slice()?, self.next);
                sender.try_send_spans(0, &[], &[region.span(..)?], self.next)
            }
            None => {
                stamp(&mut self.buffer, self.next);
                sender.try_send(0, &self.buffer)
            }
        };
        self.owed = sent == Err(SendError::Full);
        if !self.owed {
            sent.map_err(netio::Error::from)?;
            sender.flush();
            self.next += 1;
        }
        Ok(())
    }

    /// True if it is our turn.
    fn hear(&mut self, event: &Event) -> Result<bool> {
        match event {
            Event::Connected(peer) => self.sender = Some(peer.sender()?),
            Event::Page(page) => {
                for message in page {
                    check(message.data, self.size, self.heard)?;
                    self.heard += 1;
                }
                return Ok(true);
            }
            Event::Writable(_) | Event::Returned { .. } if self.owed => self.speak()?,
            Event::Lost(_, _, error) => return Err(Failure::new(error)),
            _ => {}
        }
        Ok(false)
    }
}

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let (mut voice, (report, verdict)) = (Voice::new(&bench.plan)?, Verdict::new());
    let listener = bench.handle().listen(address, move |event| {
        match voice.hear(&event).and_then(|turn| if turn { voice.speak() } else { Ok(()) }) {
            Ok(()) if matches!(event, Event::Closed(..)) => report.set(Ok(Outcome::default())),
            Ok(()) => {}
            Err(failure) => report.set(Err(failure)),
        }
    })?;
    ready(listener.address())?;
    bench.start();
    bench.serve_until(|| verdict.take())
}

struct Pinger {
    voice: Voice,
    plan: Plan,
    signals: Signals,
    trips: Trips,
    /// When the last message left, and when to stop. The first trip only warms up.
    clock: Option<(Instant, Instant)>,
    report: Verdict<Outcome>,
}

impl Pinger {
    fn step(&mut self, event: &Event) -> Result {
        if !self.voice.hear(event)? {
            return match event {
                Event::Connected(_) => self.voice.speak(),
                Event::Closed(..) => Err(Failure::new("the server closed the link")),
                _ => Ok(()),
            };
        }
        let now = Instant::now();
        let end = self.clock.map_or_else(|| now + self.plan.duration, |(_, end)| end);
        let over = now >= end || self.signals.is_stopping();
        if !over {
            self.voice.speak()?;
        }
        // Recorded while the next message travels, so that the histogram is no part of its trip.
        if let Some((sent, _)) = self.clock.replace((now, end)) {
            self.trips.add(now - sent);
        }
        if over {
            self.report.set(Ok(self.trips.outcome()));
        }
        Ok(())
    }
}

impl Handler for Pinger {
    fn handle(&mut self, event: Event) {
        if let Err(failure) = self.step(&event) {
            self.report.set(Err(failure));
        }
    }
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let ((report, verdict), plan) = (Verdict::new(), bench.plan.clone());
    let pinger = Pinger {
        voice: Voice::new(&plan)?,
        plan,
        signals: bench.signals.clone(),
        trips: Trips::new(),
        clock: None,
        report,
    };
    let link = [bench.handle().connect(address, pinger)?];
    bench.start();
    let outcome = bench.wait_for(|| verdict.take())?;
    bench.close(&link).map(|()| outcome)
}
