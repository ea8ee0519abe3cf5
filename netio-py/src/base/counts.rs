//! The library's counters as the records of `_records.py`.

use netio::events::{EventCounts, SourceCounts};
use netio::work::WorkCounts;
use netio::{Counters, PeerCounters, PoolCounters, Room, TagCounters, Totals};

use super::value::{Value, record};

macro_rules! records {
    ($($type:ident as $class:literal: $($field:ident),+;)+) => {$(
        impl From<$type> for Value {
            fn from(counts: $type) -> Value {
                record!($class of counts: $($field),+)
            }
        }
    )+};
}

records! {
    Totals as "Totals": accepted, delivered, unconfirmed, received;
    Room as "Room": buffers, bytes, lowest_buffers, lowest_bytes;
    PoolCounters as "PoolCounters": pages, free, low_water, reserved;
    Counters as "Counters":
        pool, peers, peers_closed, peers_lost, peers_refused, refused_frames, corrupt_frames, stalls;
    PeerCounters as "PeerCounters":
        submitted, submitted_bytes, delivered, delivered_bytes, received, received_bytes, dropped,
        frames_sent, frames_received, page_size, resumes, blocked_on_credit, blocked_on_transport,
        corrupt_frames, stalls, copied_bytes;
    TagCounters as "TagCounters": submitted, submitted_bytes, received, received_bytes, idle;
    WorkCounts as "WorkCounts": offered, done, failed, unsettled, repeated, workers, workers_lost;
    EventCounts as "EventCounts":
        events, complete, incomplete, unsettled, failed, repeated, fragments, late, sources,
        sources_lost, builders, builders_lost;
    SourceCounts as "SourceCounts": added, released, unsettled, settled_below;
}
