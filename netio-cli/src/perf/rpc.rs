//! Calls to a method that returns its payload, with `--depth` of them in flight.

use std::time::{Duration, Instant};

use netio::rpc::{Client, Completion};
use netio::{Address, ErrorKind, Peer, Region, SendError};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome, Trips, check, payload, stamp};
use super::source;
use crate::failure::{Result, TICK};

const ECHO: u16 = 1;
/// Long enough for a deep pipeline of large calls on a slow link.
const TIMEOUT: Duration = Duration::from_secs(600);

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let ((report, verdict), size, mut next) = (Verdict::new(), bench.plan.size, 0);
    let server = bench.handle().rpc_server(address, move |call| {
        if next == 0 {
            report.set(Ok(call.peer().clone()));
        }
        let payload = call.payload();
        match check(payload, size, next) {
            Ok(()) => call.reply(payload),
            Err(_) => call.fail(0, format_args!("call {next} is missing, or has the wrong size")),
        }
        next += 1;
    })?;
    ready(server.address())?;
    bench.start();
    let driver = bench.serve_until(|| verdict.take())?;
    bench.serve_until(|| ending(&driver)).map(|()| Outcome::default())
}

fn ending(peer: &Peer) -> Option<Result> {
    peer.totals().map(|_| peer.error().map_or(Ok(()), |error| Err(error.into())))
}

struct Caller {
    client: Client,
    buffer: Vec<u8>,
    /// Empty unless the plan is zero-copy.
    regions: Vec<Region>,
    depth: u64,
    /// Calls are flushed in groups of this many, so that both sides have work at once.
    group: u64,
    started: u64,
    answered: u64,
}

impl Caller {
    /// False if there is no room for another call.
    #[inline]
    fn start(&mut self) -> Result<bool> {
        if self.started - self.answered == self.depth {
            return Ok(false);
        }
        let started = if self.regions.is_empty() {
            stamp(&mut self.buffer, self.started);
            self.client.try_call(ECHO, &self.buffer, TIMEOUT)
        } else {
            let place = self.started as usize % self.regions.len();
            let region = &mut self.regions[place];
            if region.is_lent() {
                return Ok(false);
            }
            stamp(region.as_mut_slice()?, self.started);
            self.client.try_call_spans(ECHO, &[], &[region.span(..)?], TIMEOUT)
        };
        match started {
            Ok(_) => self.started += 1,
            Err(SendError::Full | SendError::NotConnected) => return Ok(false),
            Err(refusal) => {
                return Err(self.client.peer().error().unwrap_or(refusal.into()).into());
            }
        }
        if self.started & (self.group - 1) == 0 {
            self.client.flush();
        }
        Ok(true)
    }

    #[inline]
    fn finish(&mut self, done: Completion) -> Result {
        check(&done.outcome?, self.buffer.len(), self.answered)?;
        self.answered += 1;
        Ok(())
    }

    /// Waits until something has happened, and takes the replies that there are.
    fn collect(&mut self, bench: &mut Bench, refill: bool) -> Result {
        self.client.flush();
        if bench.plan.worker && self.started > self.answered && !bench.signals.is_overdue() {
            match self.client.recv(TICK) {
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                done => self.finish(done?)?,
            }
        } else {
            bench.wait()?;
        }
        for _ in self.answered..self.started {
            let Some(done) = self.client.try_recv() else { break };
            self.finish(done)?;
            if refill {
                self.start()?;
            }
        }
        Ok(())
    }

    /// Makes one call, with none in flight, and waits for its reply.
    fn round_trip(&mut self, bench: &mut Bench) -> Result {
        while !self.start()? {
            bench.wait()?;
        }
        self.drain(bench)
    }

    fn drain(&mut self, bench: &mut Bench) -> Result {
        while self.answered < self.started {
            self.collect(bench, false)?;
        }
        Ok(())
    }
}

pub fn drive(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let (plan, depth) = (&bench.plan, bench.plan.depth.unwrap_or(1));
    let mut caller = Caller {
        client: bench.handle().rpc_client(address, depth)?,
        buffer: payload(plan.size),
        regions: if plan.zero_copy { source::regions(plan)? } else { Vec::new() },
        depth: depth as u64,
        group: (depth / 2).next_power_of_two() as u64,
        started: 0,
        answered: 0,
    };
    // The first call waits for the connection, and is not measured.
    caller.round_trip(bench)?;
    let end = bench.start();
    let measure = if depth == 1 { one_at_a_time } else { pipelined };
    let outcome = measure(&mut caller, bench, end)?;
    caller.drain(bench)?;
    let server = caller.client.peer();
    server.start_close(bench.signals.drain_time());
    bench.wait_for(|| ending(server)).map(|()| outcome)
}

fn one_at_a_time(caller: &mut Caller, bench: &mut Bench, end: Instant) -> Result<Outcome> {
    let (mut trips, mut sent) = (Trips::new(), Instant::now());
    while sent < end && !bench.signals.is_stopping() {
        caller.round_trip(bench)?;
        let now = Instant::now();
        trips.add(now - sent);
        sent = now;
    }
    Ok(trips.outcome())
}

fn pipelined(caller: &mut Caller, bench: &mut Bench, end: Instant) -> Result<Outcome> {
    let mut meter = Meter::default();
    while bench.goes_on(end) {
        while caller.start()? {}
        let before = caller.answered;
        caller.collect(bench, true)?;
        if caller.answered > before {
            meter.add((caller.answered - before) as usize);
        }
    }
    Ok(meter.outcome())
}
