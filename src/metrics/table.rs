//! Every metric's name, meaning and source.

use crate::events::{EventCounts, SourceCounts};
use crate::pubsub::{PublisherStatus, SubscriberStatus};
use crate::work::WorkCounts;
use crate::{Counters, PeerCounters, TagCounters};

/// How to read one metric from a `T`.
pub(super) enum Read<T> {
    Count(fn(&T) -> u64),
    Seconds(fn(&T) -> std::time::Duration),
    Level(fn(&T) -> u64),
    Real(fn(&T) -> f64),
}
use Read::{Count, Level, Real, Seconds};

pub(super) type Metric<T> = (&'static str, &'static str, Read<T>);

#[rustfmt::skip]
pub(super) const REACTOR: &[Metric<Counters>] = &[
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
pub(super) const LINK: &[Metric<PeerCounters>] = &[
    ("submitted_messages", "Messages handed to the link.", Count(|c| c.submitted)),
    ("submitted_bytes", "Payload handed to the link.", Count(|c| c.submitted_bytes)),
    ("delivered_messages", "Messages that the peer confirmed.", Count(|c| c.delivered)),
    ("delivered_bytes", "Payload that the peer confirmed.", Count(|c| c.delivered_bytes)),
    ("received_messages", "Messages from the peer.", Count(|c| c.received)),
    ("received_bytes", "Payload from the peer.", Count(|c| c.received_bytes)),
    ("placed_bytes", "Bytes of large messages that were received with no copy.", Count(|c| c.placed_bytes)),
    ("borrowed_bytes", "Bytes of messages that the peer lent from shared regions.", Count(|c| c.borrowed_bytes)),
    ("copied_bytes", "Bytes that were copied on a zero-copy path.", Count(|c| c.copied_bytes)),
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
pub(super) const TAG: &[Metric<TagCounters>] = &[
    ("tag_submitted_messages", "Messages of one tag handed to the link.", Count(|c| c.submitted)),
    ("tag_submitted_bytes", "Payload of one tag handed to the link.", Count(|c| c.submitted_bytes)),
    ("tag_received_messages", "Messages of one tag from the peer.", Count(|c| c.received)),
    ("tag_received_bytes", "Payload of one tag from the peer.", Count(|c| c.received_bytes)),
    ("tag_idle_seconds", "Time since a message of one tag was last sent or received.", Real(|c| c.idle.as_secs_f64())),
];

#[rustfmt::skip]
pub(super) const PUBLISHER: &[Metric<PublisherStatus>] = &[
    ("publisher_missing_tags", "Required tags that have no lossless subscriber.", Real(|s| s.missing_tags.count() as f64)),
    ("publisher_waited_for_tags_seconds", "Time for which a required tag had no lossless subscriber.", Seconds(|s| s.waited_for_tags)),
];

#[rustfmt::skip]
pub(super) const SUBSCRIBER: &[Metric<SubscriberStatus>] = &[
    ("subscriber_held_up_seconds", "Time for which the subscriber has held up its publisher.", Seconds(|s| s.held_up)),
    ("subscriber_holding_up_seconds", "How long the present hold-up has lasted, or 0.", Real(|s| s.holding_up.unwrap_or_default().as_secs_f64())),
];

#[rustfmt::skip]
pub(super) const DISPATCHER: &[Metric<WorkCounts>] = &[
    ("work_offered", "Items that were accepted.", Count(|c| c.offered)),
    ("work_done", "Items that a worker has done.", Count(|c| c.done)),
    ("work_failed", "Items that have used up their attempts.", Count(|c| c.failed)),
    ("work_unsettled", "Items that wait, or that a worker holds.", Level(|c| c.unsettled)),
    ("work_repeated", "Times that an item was given out as a repeat.", Count(|c| c.repeated)),
    ("work_workers", "Workers that are there now.", Level(|c| c.workers)),
    ("work_workers_lost", "Workers that went without leaving cleanly.", Count(|c| c.workers_lost)),
];

#[rustfmt::skip]
pub(super) const COORDINATOR: &[Metric<EventCounts>] = &[
    ("events", "Events for which some source has announced a fragment in time.", Count(|c| c.events)),
    ("events_complete", "Events that were done with no source missing.", Count(|c| c.complete)),
    ("events_incomplete", "Events that were done with a source missing, or that failed.", Count(|c| c.incomplete)),
    ("events_unsettled", "Events that wait, or that a builder holds.", Level(|c| c.unsettled)),
    ("events_failed", "Those of the incomplete events that used up their attempts.", Count(|c| c.failed)),
    ("events_repeated", "Times that an event was given out as a repeat.", Count(|c| c.repeated)),
    ("events_fragments", "Fragments that the sources have announced.", Count(|c| c.fragments)),
    ("events_late", "Fragments that came after the run had gone on without their source.", Count(|c| c.late)),
    ("events_sources", "Sources that are there now.", Level(|c| c.sources)),
    ("events_sources_lost", "Sources that went too soon.", Count(|c| c.sources_lost)),
    ("events_builders", "Builders that are there now.", Level(|c| c.builders)),
    ("events_builders_lost", "Builders that went without leaving cleanly.", Count(|c| c.builders_lost)),
];

#[rustfmt::skip]
pub(super) const SOURCE: &[Metric<SourceCounts>] = &[
    ("source_added", "Fragments that were accepted.", Count(|c| c.added)),
    ("source_released", "Fragments whose events are settled.", Count(|c| c.released)),
    ("source_unsettled", "Fragments that are still held.", Level(|c| c.unsettled)),
    ("source_settled_below", "Every event below this number is settled.", Real(|c| c.settled_below as f64)),
];
