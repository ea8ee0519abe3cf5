//! `netio perf`: measures the library through its public API, one call a message.
//!
//! A driver sends a [`Plan`] to a server. Both then make a reactor for it, and run their side of
//! the job. The side that receives checks every sequence number, and gives the result.

mod bench;
mod build;
mod control;
mod local;
mod meter;
mod paced;
mod pingpong;
mod plan;
mod plot;
mod pubsub;
mod remote;
mod rpc;
mod sizes;
mod source;
mod stream;
mod sweep;
mod work;

use clap::{Args, Subcommand};
use netio::Address;

use crate::console;
use crate::failure::{Failure, Result};
use crate::session::Session;
use bench::Bench;
use local::{Place, Server};
use meter::Outcome;
use plan::{Job, Load, Plan};

pub const EXAMPLES: &str = "\
Examples:
  netio perf stream 127.0.0.1:0 --local --size 64      both sides on this host
  netio perf serve ofi+verbs://10.0.0.1:7000           on one host, and on another:
  netio perf stream ofi+verbs://10.0.0.1:7000 --size 1MiB --zero-copy
  netio perf sweep 127.0.0.1:0 ofi+tcp://127.0.0.1:0 --local --plot sweep.svg";

#[derive(Subcommand)]
pub enum Perf {
    /// Be the other side of any measurement, one at a time
    Serve(control::Serve),
    /// Measure the rate of messages in one direction
    Stream(Measure),
    /// Measure the time for a message to come back
    Pingpong(Measure),
    /// Measure calls that return their payload: the time for one, or with --depth their rate
    Rpc(Measure),
    /// Measure one-sided reads of the server's memory
    Read(Measure),
    /// Measure one-sided writes to the server's memory
    Write(Measure),
    /// Measure the rate from a publisher, on the serving side, to one lossless subscriber
    Pubsub(Measure),
    /// Measure the items that one worker does for a dispatcher, on the serving side
    Work(Measure),
    /// Measure the fragments that one builder makes into events, from sources on the serving side
    Build(Measure),
    /// Measure streams and round trips over a range of sizes
    Sweep(sweep::Sweep),
}

#[derive(Args)]
pub struct Measure {
    /// Where `netio perf serve` listens, or with --local where it should
    url: Address,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    load: Load,
}

/// Tells the driver where the job's listener is.
type Ready<'a> = &'a mut dyn FnMut(&Address) -> Result;

impl Job {
    /// Listens at `address`, calls `ready`, and returns once the driver's links have ended.
    fn serve(self, bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
        match self {
            Job::Stream => match bench.plan.rate {
                Some(rate) => paced::serve(bench, address, ready, rate),
                None => stream::serve(bench, address, ready),
            },
            Job::Pingpong => pingpong::serve(bench, address, ready),
            Job::Rpc => rpc::serve(bench, address, ready),
            Job::Read => remote::serve_reads(bench, address, ready),
            Job::Write => remote::serve_writes(bench, address, ready),
            Job::Pubsub => pubsub::serve(bench, address, ready),
            Job::Work => work::serve(bench, address, ready),
            Job::Build => build::serve(bench, address, ready),
        }
    }

    /// A side that measures nothing returns the default outcome.
    fn drive(self, bench: &mut Bench, address: &Address) -> Result<Outcome> {
        match self {
            Job::Stream => match bench.plan.rate {
                Some(rate) => paced::drive(bench, address, rate),
                None => stream::drive(bench, address),
            },
            Job::Pingpong => pingpong::drive(bench, address),
            Job::Rpc => rpc::drive(bench, address),
            Job::Read => remote::read(bench, address),
            Job::Write => remote::write(bench, address),
            Job::Pubsub => pubsub::drive(bench, address),
            Job::Work => work::drive(bench, address),
            Job::Build => build::drive(bench, address),
        }
    }
}

impl Perf {
    pub fn run(&self, session: &Session) -> Result {
        match self {
            Perf::Serve(serve) => serve.run(session),
            Perf::Stream(measure) => measure.run(Job::Stream, session),
            Perf::Pingpong(measure) => measure.run(Job::Pingpong, session),
            Perf::Rpc(measure) => measure.run(Job::Rpc, session),
            Perf::Read(measure) => measure.run(Job::Read, session),
            Perf::Write(measure) => measure.run(Job::Write, session),
            Perf::Pubsub(measure) => measure.run(Job::Pubsub, session),
            Perf::Work(measure) => measure.run(Job::Work, session),
            Perf::Build(measure) => measure.run(Job::Build, session),
            Perf::Sweep(sweep) => sweep.run(session),
        }
    }
}

impl Measure {
    fn run(&self, job: Job, session: &Session) -> Result {
        let plan = Plan::new(job, &self.load, session)?;
        let server = Server::find(&self.url, &self.place, session)?;
        let outcome = measure(&server, &plan, session)?;
        console::say(outcome.describe(&plan));
        console::say(plan.describe_settings());
        for (key, value) in outcome.to_json(&plan, self.url.scheme()) {
            session.summary.set(&key, value);
        }
        Ok(())
    }
}

fn measure(server: &Server, plan: &Plan, session: &Session) -> Result<Outcome> {
    let plan = &Plan { lends: server.address().scheme() == "shm", ..plan.clone() };
    let address = control::start(server.address(), plan, session)?;
    let mut bench = Bench::new(plan, plan.worker, session)?;
    let monitor = session.announce(&bench.handle(), None)?;
    let driven = plan.job.drive(&mut bench, &address);
    monitor.finish()?;
    let driven = bench.finish(driven)?;
    let outcome = driven.with_server(control::outcome(server.address(), &address, session)?);
    match outcome.messages {
        0 => Err(Failure::new("too few messages arrived to give a rate; raise --duration")),
        _ => Ok(outcome),
    }
}
