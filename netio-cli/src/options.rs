//! The flags that every command takes, and the settings that they add up to.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use netio::pubsub::Tags;
use netio::{Config, Key, Wait};
use netio_cli::{parse_size, parse_time};
use netio_files::settings::Settings;

use crate::failure::Result;
use crate::files::{self, Access};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Settings")]
pub struct Options {
    /// Read settings from a TOML file; flags take precedence
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How long to try to reach the peer [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time)]
    pub connect_timeout: Option<Duration>,
    /// How long a peer may be silent before it is lost [default: 5s]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time)]
    pub peer_timeout: Option<Duration>,
    /// How long the drain at the end may go without progress, or take after a signal [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time)]
    pub close_timeout: Option<Duration>,
    /// How long a message may wait for its page to fill [default: 1ms]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time)]
    pub flush_interval: Option<Duration>,
    /// The payload of one page; two ends agree on the smaller [default: 256KiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub page_size: Option<usize>,
    /// The most pages in flight on one link [default: 16]
    #[arg(long, global = true, value_name = "PAGES")]
    pub window: Option<usize>,
    /// The most memory for all pages, mapped as it is needed [default: 1GiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub pool_size: Option<usize>,
    /// The largest message; two ends agree on the smaller [default: 64MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub max_message: Option<usize>,
    /// The most links at a time [default: 4096]
    #[arg(long, global = true, value_name = "N")]
    pub max_peers: Option<usize>,
    /// How the reactor waits for work [default: adaptive]
    #[arg(long, global = true, value_name = "MODE", ignore_case = true)]
    pub wait: Option<WaitMode>,
    /// What peers call this end in their messages, metrics and CSV
    #[arg(long, global = true)]
    pub name: Option<String>,
    /// Have frames carry a CRC; a damaged one is counted and sent again
    #[arg(long, global = true)]
    pub checksum: bool,
    /// Link only with peers that hold the secret in this file (16 bytes or more)
    #[arg(long, global = true, value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Reporting")]
pub struct Reporting {
    /// Print one JSON object on stdout at the end, on failure too
    #[arg(long, global = true)]
    pub json: bool,
    /// Count each tag too, in the JSON object and in the metrics
    #[arg(long, global = true)]
    pub count_tags: bool,
    /// Serve Prometheus metrics over HTTP at HOST:PORT
    #[arg(long, global = true, value_name = "ADDRESS")]
    pub metrics: Option<String>,
    /// Write each link's counters to a CSV file, at intervals and at its end
    #[arg(long, global = true, value_name = "FILE")]
    pub stats_csv: Option<PathBuf>,
    /// The time between rows of --stats-csv
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time, default_value = "1s")]
    pub stats_interval: Duration,
    /// Log what the library does; twice for more
    #[arg(long, short, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum WaitMode {
    Spin,
    Sleep,
    Adaptive,
}

/// How messages lie in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Raw,
    Capture,
}

/// Reads the value of a flag that counts something.
pub fn parse_count(text: &str) -> Result<u64, String> {
    text.trim().parse().ok().filter(|count| *count > 0).ok_or("expected 1 or more".into())
}

/// The tags of a flag that may be repeated.
pub fn union<'a>(lists: impl IntoIterator<Item = &'a Tags>) -> Tags {
    lists.into_iter().flat_map(Tags::ranges).collect()
}

impl Options {
    /// The defaults, then the file, then the flags.
    pub fn to_config(&self) -> Result<Config> {
        let (mut config, mut key_file) = (Config::default(), self.key_file.clone());
        if let Some(path) = &self.config {
            files::claim(path, Access::Read, "--config")?;
            let mut file = Settings::default();
            key_file = key_file.or(file.load_without_key(path)?);
            config = file.config;
        }
        if let Some(path) = key_file {
            files::claim(&path, Access::Read, "--key-file")?;
            config.key = Some(Key::from_file(&path)?);
        }
        config.connect_timeout = self.connect_timeout.unwrap_or(config.connect_timeout);
        config.peer_timeout = self.peer_timeout.unwrap_or(config.peer_timeout);
        config.close_timeout = self.close_timeout.unwrap_or(config.close_timeout);
        config.flush_interval = self.flush_interval.unwrap_or(config.flush_interval);
        config.page_size = self.page_size.unwrap_or(config.page_size);
        config.window = self.window.unwrap_or(config.window);
        config.pool_size = self.pool_size.unwrap_or(config.pool_size);
        config.max_message = self.max_message.unwrap_or(config.max_message);
        config.max_peers = self.max_peers.unwrap_or(config.max_peers);
        config.name = self.name.clone().unwrap_or(config.name);
        config.checksum |= self.checksum;
        config.count_tags |= self.reporting.count_tags;
        config.wait = match self.wait {
            Some(WaitMode::Spin) => Wait::Spin,
            Some(WaitMode::Sleep) => Wait::Sleep,
            Some(WaitMode::Adaptive) => Wait::Adaptive,
            None => config.wait,
        };
        config.validate()?;
        Ok(config)
    }
}
