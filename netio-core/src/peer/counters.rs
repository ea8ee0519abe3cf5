//! What the library counts.

use std::time::Duration;

use crate::memory::PoolCounters;

/// The final count of a link's messages: `accepted = delivered + unconfirmed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Messages that our senders took.
    pub accepted: u64,
    /// The first so many of them, which the peer's library handed to its application.
    pub delivered: u64,
    /// The rest. They may have arrived.
    pub unconfirmed: u64,
    /// Messages from the peer that were passed on in events.
    pub received: u64,
}

/// One link's running counts. Bytes are payload only.
///
/// ```
/// # fn report(handle: netio_core::Handle) {
/// for peer in handle.peers() {
///     let counters = peer.counters();
///     println!("{}: {} on their way", peer.address(), counters.submitted - counters.delivered);
/// }
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerCounters {
    /// Messages that have left the senders' pages. When the link has ended, all that were accepted.
    pub submitted: u64,
    /// Their bytes.
    pub submitted_bytes: u64,
    /// Messages that the peer has confirmed.
    pub delivered: u64,
    /// Their bytes.
    pub delivered_bytes: u64,
    /// Messages from the peer.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Messages that a publisher dropped for this lossy subscriber.
    pub dropped: u64,
    /// Bytes of the peer's memory that we have read, in operations that are done.
    pub read_bytes: u64,
    /// Bytes of the peer's memory that we have written, in operations that are done.
    pub written_bytes: u64,
    /// The part of those two that the provider moved by itself, rather than in frames.
    pub direct_bytes: u64,
    /// Frames that carried messages out, not counting resends.
    pub frames_sent: u64,
    /// Frames that carried messages in, not counting duplicates.
    pub frames_received: u64,
    /// The page size that the two ends agreed.
    pub page_size: u64,
    /// How often the link recovered from a broken connection or from lost frames.
    pub resumes: u64,
    /// Time for which data waited because the peer had given no credit.
    pub blocked_on_credit: Duration,
    /// Time for which data waited because the transport took nothing.
    pub blocked_on_transport: Duration,
    /// Frames that failed their [checksum](crate::Config::checksum), and so were sent again.
    pub corrupt_frames: u64,
    /// How often something other than the application held the link up for seconds. The log has
    /// the cause.
    pub stalls: u64,
    /// Bytes of large messages that the transport put straight where they stay. Their other bytes
    /// were copied there from a page.
    pub placed_bytes: u64,
    /// The bytes of messages that were read in the peer's shared regions, with no copy at all.
    pub borrowed_bytes: u64,
    /// Bytes that were copied on a zero-copy path: those of spans that we sent, and those of large
    /// messages or messages for slots that we received. The kernel's copies do not count.
    pub copied_bytes: u64,
}

impl PeerCounters {
    /// How full the frames sent were on average, from 0 to 1.
    pub fn page_fill(&self) -> f64 {
        (self.submitted_bytes as f64 / (self.frames_sent as f64 * self.page_size as f64).max(1.0))
            .min(1.0)
    }

    pub(crate) fn totals(&self) -> Totals {
        let (accepted, delivered) = (self.submitted, self.delivered);
        Totals { accepted, delivered, unconfirmed: accepted - delivered, received: self.received }
    }
}

/// One tag's running counts on one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TagCounters {
    /// Messages that have left the senders' pages.
    pub submitted: u64,
    /// Their bytes.
    pub submitted_bytes: u64,
    /// Messages from the peer.
    pub received: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// The time since a message with this tag was last sent or received.
    pub idle: Duration,
}

/// A reactor's running counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The state of the pool.
    pub pool: PoolCounters,
    /// Links that are open now.
    pub peers: u64,
    /// Links that ended cleanly.
    pub peers_closed: u64,
    /// Links that were open and then lost.
    pub peers_lost: u64,
    /// Incoming handshakes that were refused, or never finished.
    pub peers_refused: u64,
    /// Frames that were malformed, impossible, or for no known link.
    pub refused_frames: u64,
    /// Frames that failed their checksum, on all links, ended ones too.
    pub corrupt_frames: u64,
    /// The [stalls](PeerCounters::stalls) of all links, ended ones too.
    pub stalls: u64,
}
