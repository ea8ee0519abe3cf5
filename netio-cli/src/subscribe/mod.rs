//! `netio sub`: records the runs of one or more publishers.

mod recorder;
mod runs;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use netio::Address;
use netio::pubsub::{Folder, Mode, SubscriberOptions, Tags};

use crate::failure::Result;
use crate::options::{parse_count, union};
use crate::output::OutputOptions;
use crate::output::series::Rotation;
use crate::session::Session;
use recorder::Recorder;
use runs::Runs;

pub const EXAMPLES: &str = "\
Examples:
  netio sub daq1:7000 --tags 1,5-9,0x1f --out part.raw
  netio sub ofi+tcp://daq1:7000 --tags all --latest --format capture | ./display
  netio sub --directory /daq/readout --tags 0-47 --name recorder --runs all \\
      --format capture --rotate 2GiB --out 'run{run}-{part}.cap'";

#[derive(Args, Debug)]
pub struct Subscribe {
    /// The publishers, as in tcp://HOST:PORT or ofi+tcp://HOST:PORT
    #[arg(value_name = "URL", required_unless_present = "directory")]
    urls: Vec<String>,
    /// Find the publishers of the tags in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "urls")]
    directory: Option<PathBuf>,
    /// `all`, or tags and inclusive ranges such as 1,5-9,0x1f; repeats add up
    #[arg(long, required = true)]
    tags: Vec<Tags>,
    /// Have messages dropped, and counted, rather than slow the publisher
    #[arg(long)]
    lossy: bool,
    /// As --lossy, but a slow reader gets the newest message of each tag
    #[arg(long)]
    latest: bool,
    /// How many runs to record; {run} in --out stands for each one's number
    #[arg(long, value_name = "N|all", default_value = "1", value_parser = parse_runs)]
    runs: u64,
    /// Start the next file at this size or after this time; {part} in --out counts the files
    #[arg(long, value_name = "SIZE|TIME")]
    rotate: Option<Rotation>,
    #[command(flatten)]
    output: OutputOptions,
}

fn parse_runs(text: &str) -> Result<u64, String> {
    match text.trim().eq_ignore_ascii_case("all") {
        true => Ok(u64::MAX),
        false => parse_count(text).map_err(|why| format!("{why}, or `all`")),
    }
}

impl Subscribe {
    fn mode(&self) -> Mode {
        match (self.latest, self.lossy) {
            (true, _) => Mode::Latest,
            (_, true) => Mode::Lossy,
            _ => Mode::Lossless,
        }
    }

    pub fn run(&self, session: &Session) -> Result {
        let summary = &session.summary;
        summary.declare("received", &["runs", "dropped", "gaps", "resumes"]);
        summary.set("aborted", 0);
        self.output.check(session)?;
        let addresses: Vec<Address> =
            self.urls.iter().map(|url| url.parse()).collect::<Result<_, _>>()?;
        let reactor = session.start_reactor()?;
        let monitor = session.announce(&reactor, None)?;
        // A run must not start before there is somewhere to write it.
        let output = self.output.open_recording(self.rotate, summary)?;
        let mut options = SubscriberOptions::new(self.mode());
        options.replace = !session.config.name.is_empty();
        let (subscriber, tags) = (reactor.subscriber_with(&options)?, union(&self.tags));
        for address in &addresses {
            subscriber.subscribe(address, tags.clone())?;
        }
        if let Some(directory) = &self.directory {
            subscriber.subscribe_in(Folder::new(directory), tags.clone())?;
        }

        let patience = session.config.connect_timeout;
        let runs =
            Runs::new(&addresses, self.directory.is_some().then_some(tags), self.runs, patience);
        let is_lossless = self.mode() == Mode::Lossless;
        let received =
            Recorder::new(&subscriber, runs, output, is_lossless, &monitor, session).record();
        subscriber.start_close(Duration::ZERO);
        received.and(monitor.finish())
    }
}
