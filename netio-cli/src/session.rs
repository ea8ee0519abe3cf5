//! What every command starts from: its settings, its summary and its signals.

use netio::metrics::Report;
use netio::{Address, Config, Handle, ReactorThread};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::console;
use crate::failure::Result;
use crate::files::{self, Access};
use crate::monitor::Monitor;
use crate::options::Options;
use crate::signals::Signals;
use crate::summary::Summary;

/// Raises the soft limit to the hard one. A link may take a descriptor, and the usual soft limit of
/// 1,024 is below `max_peers`.
pub fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // If this fails, a listener that runs out says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub struct Session {
    pub options: Options,
    /// The defaults, the file and the flags together.
    pub config: Config,
    pub summary: Summary,
    pub signals: Signals,
}

impl Session {
    pub fn new(options: Options, summary: Summary) -> Result<Session> {
        console::start_logging(options.reporting.verbose);
        let config = options.to_config()?;
        if options.reporting.json {
            files::claim_open(std::io::stdout(), Access::Write, "the output of --json")?;
        }
        if let Some(path) = &options.reporting.stats_csv {
            files::claim(path, Access::Write, "--stats-csv")?;
        }
        let signals = Signals::install(config.close_timeout, summary.clone())?;
        Ok(Session { options, config, summary, signals })
    }

    /// A reactor on its own thread, so that blocked input or output never stalls heartbeats.
    pub fn start_reactor(&self) -> Result<ReactorThread> {
        Ok(netio::start(self.config.clone())?)
    }

    /// Starts `--metrics` and `--stats-csv`, and prints the command's first lines. Every command
    /// with a reactor calls this once, a listener as soon as it knows its address.
    pub fn announce(&self, handle: &Handle, listening: Option<&Address>) -> Result<Monitor> {
        self.announce_with(handle, listening, |report| report)
    }

    /// As `announce`, with more metrics.
    pub fn announce_with(
        &self,
        handle: &Handle,
        listening: Option<&Address>,
        extend: impl Fn(Report) -> Report + Send + Sync + 'static,
    ) -> Result<Monitor> {
        let monitor = Monitor::start(&self.options.reporting, handle, extend)?;
        if let Some(address) = listening {
            console::say(format_args!("listening on {address}"));
        }
        if let Some(address) = monitor.metrics_address() {
            console::say(format_args!("metrics on http://{address}/metrics"));
        }
        console::release();
        Ok(monitor)
    }
}
