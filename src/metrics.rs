//! A reactor's counters as Prometheus text. Needs the `prometheus` feature.
//!
//! ```
//! let reactor = netio::start(netio::Config::default())?;
//! assert!(netio::metrics::render(&reactor).contains("netio_peers 0"));
//! # Ok::<(), netio::Error>(())
//! ```

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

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
}

/// How to read one metric from a `T`.
enum Read<T> {
    Count(fn(&T) -> u64),
    Seconds(fn(&T) -> std::time::Duration),
    Level(fn(&T) -> u64),
    Real(fn(&T) -> f64),
}
use Read::{Count, Level, Real, Seconds};

type Metric<T> = (&'static str, &'static str, Read<T>);

#[rustfmt::skip]
const REACTOR: &[Metric<Counters>] = &[
    ("peers", "Links that are open.", Level(|c| c.peers)),
    ("peers_closed", "Links that ended cleanly.", Count(|c| c.peers_closed)),
    ("peers_lost", "Links that were open and then lost.", Count(|c| c.peers_lost)),
    ("peers_refused", "Handshakes that were refused or never finished.", Count(|c| c.peers_refused)),
    ("refused_frames", "Frames that were malformed or for no link.", Count(|c| c.refused_frames)),
    ("reactor_corrupt_frames", "Frames that failed their checksum, on ended links too.", Count(|c| c.corrupt_frames)),
    ("reactor_stalls", "Stalls of all links, ended ones too.", Count(|c| c.stalls)),
    ("pool_pages", "Pages that the pool may hold.", Level(|c| c.pool.pages as u64)),
    ("pool_free_pages", "Pages that are not in use.", Level(|c| c.pool.free as u64)),
    ("pool_low_water_pages", "The fewest free pages so far.", Level(|c| c.pool.low_water as u64)),
    ("pool_reserved_pages", "Pages promised to links and backends.", Level(|c| c.pool.reserved as u64)),
];

#[rustfmt::skip]
const LINK: &[Metric<PeerCounters>] = &[
    ("submitted_messages", "Messages handed to the link.", Count(|c| c.submitted)),
    ("submitted_bytes", "Payload handed to the link.", Count(|c| c.submitted_bytes)),
    ("delivered_messages", "Messages that the peer confirmed.", Count(|c| c.delivered)),
    ("delivered_bytes", "Payload that the peer confirmed.", Count(|c| c.delivered_bytes)),
    ("received_messages", "Messages from the peer.", Count(|c| c.received)),
    ("received_bytes", "Payload from the peer.", Count(|c| c.received_bytes)),
    ("dropped_messages", "Messages dropped for a lossy subscriber.", Count(|c| c.dropped)),
    ("read_bytes", "Bytes read from the peer's memory.", Count(|c| c.read_bytes)),
    ("written_bytes", "Bytes written to the peer's memory.", Count(|c| c.written_bytes)),
    ("direct_bytes", "Those of the bytes read and written that the provider moved by itself.", Count(|c| c.direct_bytes)),
    ("frames_sent", "Frames that carried messages out.", Count(|c| c.frames_sent)),
    ("frames_received", "Frames that carried messages in.", Count(|c| c.frames_received)),
    ("resumes", "Recoveries from a broken connection or lost frames.", Count(|c| c.resumes)),
    ("corrupt_frames", "Frames that failed their checksum, and so were sent again.", Count(|c| c.corrupt_frames)),
    ("stalls", "Times that something other than the application held the link up for seconds.", Count(|c| c.stalls)),
    ("blocked_on_credit_seconds", "Time that data waited for the peer.", Seconds(|c| c.blocked_on_credit)),
    ("blocked_on_transport_seconds", "Time that data waited for the transport.", Seconds(|c| c.blocked_on_transport)),
    ("page_size_bytes", "The page size that the two ends agreed.", Level(|c| c.page_size)),
    ("page_fill_ratio", "How full the frames sent were on average.", Real(PeerCounters::page_fill)),
];

#[rustfmt::skip]
const TAG: &[Metric<TagCounters>] = &[
    ("tag_submitted_messages", "Messages of one tag handed to the link.", Count(|c| c.submitted)),
    ("tag_submitted_bytes", "Payload of one tag handed to the link.", Count(|c| c.submitted_bytes)),
    ("tag_received_messages", "Messages of one tag from the peer.", Count(|c| c.received)),
    ("tag_received_bytes", "Payload of one tag from the peer.", Count(|c| c.received_bytes)),
    ("tag_idle_seconds", "Time since a message of one tag was last sent or received.", Real(|c| c.idle.as_secs_f64())),
];

#[rustfmt::skip]
const PUBLISHER: &[Metric<PublisherStatus>] = &[
    ("publisher_missing_tags", "Required tags that have no lossless subscriber.", Real(|s| s.missing_tags.count() as f64)),
    ("publisher_waited_for_tags_seconds", "Time for which a required tag had no lossless subscriber.", Seconds(|s| s.waited_for_tags)),
];

#[rustfmt::skip]
const SUBSCRIBER: &[Metric<SubscriberStatus>] = &[
    ("subscriber_held_up_seconds", "Time for which the subscriber has held up its publisher.", Seconds(|s| s.held_up)),
    ("subscriber_holding_up_seconds", "How long the present hold-up has lasted, or 0.", Real(|s| s.holding_up.unwrap_or_default().as_secs_f64())),
];

#[rustfmt::skip]
const DISPATCHER: &[Metric<WorkCounts>] = &[
    ("work_offered", "Items that were accepted.", Count(|c| c.offered)),
    ("work_done", "Items that a worker has done.", Count(|c| c.done)),
    ("work_failed", "Items that have used up their attempts.", Count(|c| c.failed)),
    ("work_unsettled", "Items that wait, or that a worker holds.", Level(|c| c.unsettled)),
    ("work_repeated", "Times that an item was given out as a repeat.", Count(|c| c.repeated)),
    ("work_workers", "Workers that are there now.", Level(|c| c.workers)),
    ("work_workers_lost", "Workers that went without leaving cleanly.", Count(|c| c.workers_lost)),
];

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
        encode(&mut encoder, DISPATCHER, &self.dispatchers)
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
