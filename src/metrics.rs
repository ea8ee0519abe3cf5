//! A reactor's counters as Prometheus text. Needs the `prometheus` feature.
//!
//! ```
//! let reactor = netio::start(netio::Config::default())?;
//! assert!(netio::metrics::render(&reactor).contains("netio_peers 0"));
//! # Ok::<(), netio::Error>(())
//! ```

mod table;

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use table::Read::{Count, Level, Real, Seconds};
use table::{COORDINATOR, DISPATCHER, LINK, Metric, PUBLISHER, REACTOR, SOURCE, SUBSCRIBER, TAG};

use crate::events::{EventCounts, SourceCounts};
use crate::pubsub::{PublisherStatus, SubscriberStatus};
use crate::work::WorkCounts;
use crate::{Address, Counters, Handle, Peer, PeerCounters, TagCounters};

/// The `Content-Type` to serve [`render`]'s text with.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The counters of a reactor, of its open links and, with
/// [`count_tags`](crate::Config::count_tags), of their tags. Works on any thread.
pub fn render(handle: &Handle) -> String {
    Report::new(handle).render()
}

/// All that [`render`] gives, and the state of the patterns that are added to it.
///
/// ```
/// let net = netio::start(netio::Config::default())?;
/// let publisher = net.publisher("tcp://127.0.0.1:0", |_| {})?;
/// let text = netio::metrics::Report::new(&net).publisher(publisher.status()).render();
/// assert!(text.contains("netio_publisher_missing_tags"));
/// # Ok::<(), netio::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Report(Snapshot);

impl Report {
    /// Reads the counters of a reactor, of its links and of their tags.
    pub fn new(handle: &Handle) -> Report {
        let reactor = vec![(Labels::new(), handle.counters())];
        let mut snapshot = Snapshot { reactor, ..Snapshot::default() };
        for peer in handle.peers() {
            let labels = link_labels(&peer);
            for (tag, counts) in peer.tag_counters() {
                snapshot.tags.push(([&labels[..], &[("tag", tag.to_string())]].concat(), counts));
            }
            snapshot.links.push((labels, peer.counters()));
        }
        Report(snapshot)
    }

    /// Adds a publisher: the tags that it waits for, and who holds it up.
    pub fn publisher(mut self, mut status: PublisherStatus) -> Report {
        let own = address_label("publisher", &status.address);
        for subscriber in status.subscribers.drain(..) {
            let mut labels = link_labels(&subscriber.peer);
            labels.extend([("mode", subscriber.mode.to_string()), own.clone()]);
            self.0.subscribers.push((labels, subscriber));
        }
        self.0.publishers.push((vec![own], status));
        self
    }

    /// Adds the ledger of the dispatcher at `address`.
    pub fn dispatcher(mut self, address: &Address, counts: WorkCounts) -> Report {
        self.0.dispatchers.push((vec![address_label("dispatcher", address)], counts));
        self
    }

    /// Adds the ledger of the coordinator of event building at `address`.
    pub fn coordinator(mut self, address: &Address, counts: EventCounts) -> Report {
        self.0.coordinators.push((vec![address_label("coordinator", address)], counts));
        self
    }

    /// Adds the ledger of the source of fragments at `address`.
    pub fn source(mut self, address: &Address, counts: SourceCounts) -> Report {
        self.0.sources.push((vec![address_label("source", address)], counts));
        self
    }

    /// The text to serve.
    pub fn render(self) -> String {
        let (mut registry, mut output) = (Registry::with_prefix("netio"), String::new());
        registry.register_collector(Box::new(self.0));
        text::encode_registry(&mut output, &registry).expect("writing to a string cannot fail");
        to_prometheus(&output)
    }
}

fn address_label(label: &'static str, address: &Address) -> (&'static str, String) {
    (label, escape(&address.to_string()))
}

/// Prometheus takes an empty label for a missing one, so a peer with no name gets none.
fn link_labels(peer: &Peer) -> Labels {
    let mut labels =
        vec![("peer", peer.id().to_string()), address_label("address", peer.address())];
    labels.extend((!peer.name().is_empty()).then(|| ("name", escape(peer.name()))));
    labels
}

/// The encoder copies label values as they are.
fn escape(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

/// The encoder writes OpenMetrics, which leaves `_total` out of a counter's HELP and TYPE lines.
/// Prometheus's own format, which every scraper reads, needs it there.
fn to_prometheus(open_metrics: &str) -> String {
    let mut output = String::with_capacity(open_metrics.len());
    for family in open_metrics.split_inclusive('\n').collect::<Vec<_>>().chunk_by(is_same_family) {
        let counter = family.get(1).and_then(|line| line.strip_suffix(" counter\n"));
        let name = counter.and_then(|line| line.strip_prefix("# TYPE "));
        for line in family {
            match name.filter(|_| line.starts_with('#')) {
                Some(name) => output += &line.replacen(name, &format!("{name}_total"), 1),
                None => output += line,
            }
        }
    }
    output
}

fn is_same_family(_: &&str, next: &&str) -> bool {
    !next.starts_with("# HELP ")
}

type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Snapshot {
    reactor: Vec<(Labels, Counters)>,
    links: Vec<(Labels, PeerCounters)>,
    tags: Vec<(Labels, TagCounters)>,
    publishers: Vec<(Labels, PublisherStatus)>,
    subscribers: Vec<(Labels, SubscriberStatus)>,
    dispatchers: Vec<(Labels, WorkCounts)>,
    coordinators: Vec<(Labels, EventCounts)>,
    sources: Vec<(Labels, SourceCounts)>,
}

fn encode<T>(
    encoder: &mut DescriptorEncoder<'_>,
    metrics: &[Metric<T>],
    rows: &[(Labels, T)],
) -> fmt::Result {
    for (name, help, read) in metrics.iter().filter(|_| !rows.is_empty()) {
        let counts = matches!(read, Count(_) | Seconds(_));
        let kind = if counts { MetricType::Counter } else { MetricType::Gauge };
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for (labels, row) in rows {
            let write = |to: &mut prometheus_client::encoding::MetricEncoder<'_>| match read {
                Count(read) => to.encode_counter::<Labels, _, u64>(&read(row), None),
                Seconds(read) => {
                    to.encode_counter::<Labels, _, u64>(&read(row).as_secs_f64(), None)
                }
                Level(read) => to.encode_gauge(&(read(row) as i64)),
                Real(read) => to.encode_gauge(&read(row)),
            };
            match labels.is_empty() {
                true => write(&mut family)?,
                false => write(&mut family.encode_family(labels)?)?,
            }
        }
    }
    Ok(())
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        encode(&mut encoder, REACTOR, &self.reactor)?;
        encode(&mut encoder, LINK, &self.links)?;
        encode(&mut encoder, TAG, &self.tags)?;
        encode(&mut encoder, PUBLISHER, &self.publishers)?;
        encode(&mut encoder, SUBSCRIBER, &self.subscribers)?;
        encode(&mut encoder, DISPATCHER, &self.dispatchers)?;
        encode(&mut encoder, COORDINATOR, &self.coordinators)?;
        encode(&mut encoder, SOURCE, &self.sources)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    struct Named(&'static str);

    impl Collector for Named {
        fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
            let labels = vec![("address", escape(self.0))];
            encode(&mut encoder, &TAG[..1], &[(labels, TagCounters::default())])
        }
    }

    #[test]
    fn ledgers_are_rendered_under_their_addresses() {
        let (net, at) = (crate::start(Default::default()).unwrap(), "127.0.0.1:7".parse().unwrap());
        let (mut work, mut events, mut source) =
            (WorkCounts::default(), EventCounts::default(), SourceCounts::default());
        (work.done, events.unsettled, source.added) = (3, 4, 5);
        let report = Report::new(&net).dispatcher(&at, work).coordinator(&at, events);
        let text = report.source(&at, source).render();
        for line in [
            "netio_work_done_total{dispatcher=\"tcp://127.0.0.1:7\"} 3\n",
            "netio_events_unsettled{coordinator=\"tcp://127.0.0.1:7\"} 4\n",
            "netio_source_added_total{source=\"tcp://127.0.0.1:7\"} 5\n",
        ] {
            assert!(text.contains(line), "{line} is not in:\n{text}");
        }
    }

    #[test]
    fn a_peers_text_stays_inside_its_label() {
        let (mut registry, mut output) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Named("a\"} 1\n# HELP \\")));
        text::encode_registry(&mut output, &registry).unwrap();
        let expected = r#"# HELP tag_submitted_messages_total Messages of one tag handed to the link.
# TYPE tag_submitted_messages_total counter
tag_submitted_messages_total{address="a\"} 1\n# HELP \\"} 0
"#;
        assert_eq!(to_prometheus(&output), expected);
    }
}
