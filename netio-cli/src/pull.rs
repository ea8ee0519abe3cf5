//! `netio pull`.

use clap::Args;
use netio::work::{MAX_DEPTH, Worker, WorkerEvent, WorkerOptions};
use netio::{Address, ErrorKind};

use crate::failure::{Failure, Result, TICK};
use crate::options::parse_count;
use crate::output::file::OutputFile;
use crate::output::{OutputOptions, show_progress};
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  netio pull daq1:7000 --format capture --out worker1.cap
  netio pull daq1:7000 --depth 4 | ./analysis";

#[derive(Args, Debug)]
pub struct Pull {
    /// Where `netio push` listens, as in tcp://HOST:PORT or ofi+tcp://HOST:PORT
    url: String,
    #[command(flatten)]
    output: OutputOptions,
    /// The most messages that this worker holds; fewer share slow work more evenly
    #[arg(long, value_name = "N", default_value = "256", value_parser = parse_count)]
    depth: u64,
}

impl Pull {
    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        summary.declare("received", &["repeated", "resumes"]);
        self.output.check(session)?;
        if self.depth > MAX_DEPTH as u64 {
            return Err(Failure::usage(format_args!("--depth must be from 1 to {MAX_DEPTH}")));
        }
        let address: Address = self.url.parse()?;
        let reactor = session.start_reactor()?;
        let monitor = session.announce(&reactor, None)?;
        // No work is taken before there is somewhere to write it.
        let mut output = self.output.open(summary)?;
        let worker = reactor.worker(&address, &WorkerOptions::new(self.depth as usize))?;

        let worked = work(&worker, &mut output, session);
        // What has not been written goes to other workers.
        let left = worker.close(session.signals.drain_time());
        summary.add_link(worker.peer());
        monitor.link_ended(worker.peer());
        worked.and(left.map_err(Failure::from)).and(monitor.finish())
    }
}

fn work(worker: &Worker, output: &mut OutputFile, session: &Session) -> Result {
    let (summary, address) = (&session.summary, worker.peer().address());
    let progress = show_progress(Some(output), summary);
    let (mut is_linked, mut in_run) = (false, false);
    while !session.signals.is_stopping() {
        let event = worker.recv(TICK);
        if !is_linked && worker.peer().max_message().is_some() {
            is_linked = true;
            summary.start_clock();
            output.start()?;
        }
        match event {
            Ok(WorkerEvent::Items(items)) => {
                let messages = items.iter().map(|item| ((item.tag, item.status).into(), item.data));
                // Leave before handing them back, or they could use up their attempts here.
                output
                    .write(messages)
                    .inspect_err(|_| worker.start_close(session.signals.drain_time()))?;
                summary.add("repeated", items.iter().filter(|item| item.is_repeat).count() as u64);
                items.done();
            }
            Ok(WorkerEvent::BeginOfRun(_)) => in_run = true,
            Ok(WorkerEvent::Closed) if in_run => {
                return Err(Failure::new(format_args!("{address} closed the link in mid-run")));
            }
            Ok(WorkerEvent::EndOfRun(_) | WorkerEvent::Closed) => return Ok(()),
            Ok(WorkerEvent::Lost(error)) => return Err(error.into()),
            Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
            _ if is_linked => progress.waiting_for(|| format!("work from {address}")),
            _ => progress.waiting_for(|| format!("{address} to answer")),
        }
    }
    if !is_linked {
        worker.start_close(std::time::Duration::ZERO);
        return Err(Failure::new(format_args!("stopped before {address} answered")));
    }
    Ok(())
}
