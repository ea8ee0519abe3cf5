//! Watching a command while it runs: `--metrics`, `--stats-csv` and the line on a terminal.

mod csv;
mod http;
mod progress;

use std::net::SocketAddr;

use netio::metrics::Report;
use netio::pubsub::Tags;
use netio::{Handle, Peer};

use crate::failure::Result;
use crate::options::Reporting;
pub use progress::Progress;

/// A peer as people know it.
pub fn describe(peer: &Peer) -> String {
    match peer.name() {
        "" => peer.address().to_string(),
        name => format!("\"{name}\" at {}", peer.address()),
    }
}

/// The first few ranges of `tags`.
pub fn list_tags(tags: &Tags) -> String {
    list_some(tags.ranges().map(Tags::from))
}

/// The first few of `items`, and how many more there are.
pub fn list_some(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let first = Vec::from_iter(items.by_ref().take(4).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub struct Monitor {
    metrics: Option<SocketAddr>,
    stats: Option<csv::Recorder>,
}

impl Monitor {
    /// `extend` adds a pattern's own metrics to the reactor's.
    pub fn start(
        options: &Reporting,
        handle: &Handle,
        extend: impl Fn(Report) -> Report + Send + Sync + 'static,
    ) -> Result<Monitor> {
        let reactor = handle.clone();
        let render = move || extend(Report::new(&reactor)).render();
        let metrics = options.metrics.as_ref().map(|address| http::serve(address, render));
        let metrics = metrics.transpose()?;
        let record = |path| csv::Recorder::start(path, options.stats_interval, handle.clone());
        Ok(Monitor { metrics, stats: options.stats_csv.as_deref().map(record).transpose()? })
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics
    }

    /// Call for each link that has ended, so that even a short one gets its last row.
    pub fn link_ended(&self, peer: &Peer) {
        self.stats.iter().for_each(|stats| stats.link_ended(peer));
    }

    /// Writes the last rows. Fails if any could not be written.
    pub fn finish(self) -> Result {
        self.stats.map_or(Ok(()), csv::Recorder::finish)
    }
}
