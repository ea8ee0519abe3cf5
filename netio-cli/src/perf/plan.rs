//! What is to be measured, and the settings that suit it.

use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use netio::pubsub::MAX_RANGES;
use netio::{Config, Wait};
use netio_cli::{parse_size, parse_time};
use serde::{Deserialize, Serialize};

use super::sizes::Sizes;
use crate::failure::{Failure, Result};
use crate::session::Session;

/// Every message starts with its sequence number.
pub const SEQUENCE: usize = size_of::<u64>();

/// The most memory that either side's slots for reads or writes may take.
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    Stream,
    Pingpong,
    Rpc,
    Read,
    Write,
    Pubsub,
    Work,
    Build,
}

#[derive(Args, Clone)]
pub struct Load {
    /// The size of each message, 8 bytes or more
    #[arg(long, value_parser = parse_size, default_value = "64")]
    pub size: usize,
    /// For stream and pubsub: draw each message's size at random, from --size up to this
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "zero_copy")]
    pub max_size: Option<usize>,
    /// For a stream with --local: send so many messages a second, and time each from when it was due
    #[arg(long, value_name = "N", requires = "local", conflicts_with_all = ["zero_copy", "links"])]
    pub rate: Option<u64>,
    /// How long to measure
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "2s")]
    pub duration: Duration,
    /// Send from regions rather than copying into pages. On shm://, lend shared ones
    #[arg(long)]
    pub zero_copy: bool,
    /// For a stream: the links to send on in turn, a message at a time. For build: the sources
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub links: usize,
    /// For pubsub: the separate tags to subscribe to, and to publish on in turn
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub tags: usize,
    /// The calls, reads or writes in flight, or the items or ranges that are held
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// Keep the library's default wait mode, rather than spinning
    #[arg(long)]
    pub defaults: bool,
    /// Give the driver's reactor a thread of its own, and send from another
    #[arg(long)]
    pub worker: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub job: Job,
    pub size: usize,
    #[serde(default)]
    pub max_size: Option<usize>,
    #[serde(default)]
    pub rate: Option<u64>,
    pub duration: Duration,
    pub zero_copy: bool,
    /// The scheme lends shared regions.
    #[serde(default)]
    pub lends: bool,
    pub links: usize,
    pub tags: usize,
    pub depth: Option<usize>,
    #[serde(default)]
    pub defaults: bool,
    pub worker: bool,
    pub page_size: usize,
    pub window: usize,
    pub flush_interval: Duration,
    pub wait: String,
}

const WAITS: [(&str, Wait); 3] =
    [("spin", Wait::Spin), ("sleep", Wait::Sleep), ("adaptive", Wait::Adaptive)];

impl Plan {
    /// Chooses the settings that no flag or file has.
    pub fn new(job: Job, load: &Load, session: &Session) -> Result<Plan> {
        let (options, mut config) = (&session.options, session.config.clone());
        // A reactor that spins would take its core from the worker.
        if !(load.defaults || load.worker) && options.config.is_none() && options.wait.is_none() {
            config.wait = Wait::Spin;
        }
        let Load {
            size,
            max_size,
            rate,
            duration,
            zero_copy,
            links,
            tags,
            depth,
            defaults,
            worker,
        } = *load;
        let Config { page_size, window, flush_interval, .. } = config;
        let wait = WAITS
            .iter()
            .find(|(_, wait)| *wait == config.wait)
            .map_or("adaptive", |(name, _)| name)
            .into();
        let plan = Plan {
            job,
            size,
            max_size,
            rate,
            duration,
            zero_copy,
            lends: false,
            links,
            tags,
            depth,
            defaults,
            worker,
            page_size,
            window,
            flush_interval,
            wait,
        };
        plan.config(&session.config).map(|_| plan)
    }

    /// Checks the plan, which a server has from a stranger, and applies it to `config`.
    pub fn config(&self, config: &Config) -> Result<Config> {
        let within = |name, value, least, most| match (least..=most).contains(&value) {
            true => Ok(()),
            false => Err(Failure::usage(format_args!(
                "{name} is {value}, but must be from {least} to {most}"
            ))),
        };
        within("--size", self.size, SEQUENCE, config.max_message)?;
        let only_for = |flag, jobs| Err(Failure::usage(format_args!("{flag} is only for {jobs}")));
        match (self.max_size, self.job) {
            (None, _) => {}
            (Some(most), Job::Stream | Job::Pubsub) => {
                within("--max-size", most, self.size, config.max_message)?
            }
            _ => return only_for("--max-size", "stream and pubsub"),
        }
        match (self.rate, self.job) {
            (None, _) => {}
            (Some(rate), Job::Stream) => within("--rate", rate as usize, 1, 1_000_000_000)?,
            _ => return only_for("--rate", "stream"),
        }
        within(
            "--links",
            self.links,
            1,
            match self.job {
                Job::Stream => config.max_peers,
                Job::Build => config.max_peers - 1,
                _ => 1,
            },
        )?;
        within("--tags", self.tags, 1, if self.job == Job::Pubsub { MAX_RANGES } else { 1 })?;
        within("--depth", self.depth.unwrap_or(1), 1, 1 << 16)?;
        if matches!(self.job, Job::Read | Job::Write) {
            self.slots()?;
        }
        if self.duration.is_zero() || self.duration > Duration::from_secs(24 * 3600) {
            return Err(Failure::usage("--duration must be more than 0, and at most a day"));
        }
        let mut config = config.clone();
        (config.page_size, config.window, config.flush_interval) =
            (self.page_size, self.window, self.flush_interval);
        config.wait = WAITS
            .iter()
            .find(|(name, _)| *name == self.wait)
            .map_or(config.wait, |(_, wait)| *wait);
        if self.job == Job::Build {
            // One reactor admits what the coordinator and all the sources would each on its own host.
            config.max_peers = config.max_peers.max(2 * self.links + 1);
        }
        config.validate()?;
        Ok(config)
    }

    pub fn sizes(&self) -> Sizes {
        Sizes::new(self.size, self.max_size.unwrap_or(self.size))
    }

    /// How many reads or writes are in flight, or why there cannot be so many.
    pub fn slots(&self) -> Result<usize> {
        let most = (MOST_BYTES / self.size).clamp(1, 4096);
        match self.depth.unwrap_or(((4 << 20) / self.size).clamp(4, 64).min(most)) {
            depth if depth <= most => Ok(depth),
            depth => Err(Failure::usage(format_args!(
                "--depth is {depth}, but must be from 1 to {most} at this size"
            ))),
        }
    }

    pub fn describe_settings(&self) -> String {
        let Plan { window, flush_interval, wait, .. } = self;
        let page_size = ByteSize(self.page_size as u64);
        format!(
            "page size {page_size}, window {window}, flush interval {flush_interval:?}, wait {wait}"
        )
    }
}
