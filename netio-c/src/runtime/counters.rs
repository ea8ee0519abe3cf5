//! What the library counts. Any thread can read it without involving the reactor's.

use std::ffi::{c_char, c_void};

use netio::{Counters, PeerCounters, TagCounters, Totals};

use crate::base::args::{check_extent, non_null};
use crate::base::call::{create_string, guard, write_sized};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_EMPTY};
use crate::runtime::peer::{netio_peer, netio_peer_fn, visit_each};
use crate::runtime::reactor::netio_reactor;

/// The final count of a link's messages: accepted = delivered + unconfirmed. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_totals {
    /// Messages that our senders took.
    accepted: u64,
    /// The first so many of them, which the peer's library handed to its application.
    delivered: u64,
    /// The rest. They may have arrived.
    unconfirmed: u64,
    /// Messages from the peer that were passed on in events.
    received: u64,
}

impl From<Totals> for netio_totals {
    fn from(Totals { accepted, delivered, unconfirmed, received, .. }: Totals) -> netio_totals {
        netio_totals { accepted, delivered, unconfirmed, received }
    }
}

/// A reactor's running counts. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_counters {
    /// Links that are open now.
    peers: u64,
    /// Links that ended cleanly.
    peers_closed: u64,
    /// Links that were open and then lost.
    peers_lost: u64,
    /// Incoming handshakes that were refused, or never finished.
    peers_refused: u64,
    /// Frames that were malformed, impossible, or for no known link.
    refused_frames: u64,
    /// All the pages that the pool may hold.
    pool_pages: u64,
    /// Those that hold no data and are not posted for receiving.
    pool_free: u64,
    /// The lowest that `pool_free` has been.
    pool_low_water: u64,
    /// Those promised to links and backends, whether in use or not.
    pool_reserved: u64,
    /// Frames that failed their checksum, on all links, ended ones too.
    corrupt_frames: u64,
    /// The stalls of all links, ended ones too.
    stalls: u64,
}

impl From<Counters> for netio_counters {
    fn from(counters: Counters) -> netio_counters {
        netio_counters {
            peers: counters.peers,
            peers_closed: counters.peers_closed,
            peers_lost: counters.peers_lost,
            peers_refused: counters.peers_refused,
            refused_frames: counters.refused_frames,
            pool_pages: counters.pool.pages as u64,
            pool_free: counters.pool.free as u64,
            pool_low_water: counters.pool.low_water as u64,
            pool_reserved: counters.pool.reserved as u64,
            corrupt_frames: counters.corrupt_frames,
            stalls: counters.stalls,
        }
    }
}

/// One link's running counts. Bytes are payload only. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_peer_counters {
    /// Messages that have left the senders' pages.
    submitted: u64,
    submitted_bytes: u64,
    /// Messages that the peer has confirmed.
    delivered: u64,
    delivered_bytes: u64,
    /// Messages from the peer.
    received: u64,
    received_bytes: u64,
    /// Messages that a publisher dropped for this lossy subscriber.
    dropped: u64,
    /// Frames that carried messages out, not counting resends.
    frames_sent: u64,
    /// Frames that carried messages in, not counting duplicates.
    frames_received: u64,
    /// The page size that the two ends agreed.
    page_size: u64,
    /// How often the link recovered from a broken connection or from lost frames.
    resumes: u64,
    /// Time for which data waited because the peer had given no credit.
    blocked_on_credit_ns: u64,
    /// Time for which data waited because the transport took nothing.
    blocked_on_transport_ns: u64,
    /// How full the frames sent were on average, from 0 to 1.
    page_fill: f64,
    /// Bytes of our finished reads of the peer's memory.
    read_bytes: u64,
    /// Bytes of our finished writes to it.
    written_bytes: u64,
    /// The part of those two that the provider moved itself, and not in frames.
    direct_bytes: u64,
    /// Frames that failed their checksum, and so were sent again.
    corrupt_frames: u64,
    /// How often something other than the application held the link up for seconds.
    stalls: u64,
    /// Bytes of large messages that the transport put straight where they stay.
    placed_bytes: u64,
    /// Bytes of spans sent, and of large messages received, that were copied on the way.
    copied_bytes: u64,
}

impl From<PeerCounters> for netio_peer_counters {
    fn from(counters: PeerCounters) -> netio_peer_counters {
        netio_peer_counters {
            submitted: counters.submitted,
            submitted_bytes: counters.submitted_bytes,
            delivered: counters.delivered,
            delivered_bytes: counters.delivered_bytes,
            received: counters.received,
            received_bytes: counters.received_bytes,
            dropped: counters.dropped,
            frames_sent: counters.frames_sent,
            frames_received: counters.frames_received,
            page_size: counters.page_size,
            resumes: counters.resumes,
            blocked_on_credit_ns: counters.blocked_on_credit.as_nanos() as u64,
            blocked_on_transport_ns: counters.blocked_on_transport.as_nanos() as u64,
            page_fill: counters.page_fill(),
            read_bytes: counters.read_bytes,
            written_bytes: counters.written_bytes,
            direct_bytes: counters.direct_bytes,
            placed_bytes: counters.placed_bytes,
            copied_bytes: counters.copied_bytes,
            corrupt_frames: counters.corrupt_frames,
            stalls: counters.stalls,
        }
    }
}

/// One tag's running counts on one link. It may grow.
#[repr(C)]
pub struct netio_tag_counters {
    tag: u64,
    submitted: u64,
    submitted_bytes: u64,
    received: u64,
    received_bytes: u64,
    /// The time since a message with this tag was last sent or received.
    idle_ns: u64,
}

/// Reads the reactor's counts. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_reactor_get_counters(
    reactor: Option<&netio_reactor>,
    out: *mut netio_counters,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(reactor).handle.counters().into()) })
}

/// All of the reactor's counts, as Prometheus text. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_metrics(
    reactor: Option<&netio_reactor>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(netio::metrics::render(&non_null!(reactor).handle)))
}

/// Calls `visit`, now and on this thread, with each open link, oldest first.
#[unsafe(no_mangle)]
pub extern "C" fn netio_reactor_each_peer(
    reactor: Option<&netio_reactor>,
    visit: netio_peer_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| visit_each(non_null!(reactor).handle.peers(), visit, user))
}

/// Reads a link's counts, as of the reactor's last look at it. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_peer_get_counters(
    peer: Option<&netio_peer>,
    out: *mut netio_peer_counters,
    size: usize,
) -> netio_status {
    // SAFETY: C passes `size` bytes.
    guard(|| unsafe { write_sized(out, size, non_null!(peer).0.counters().into()) })
}

/// Reads a link's final counts, or fails with NETIO_EMPTY before its end. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_peer_get_totals(
    peer: Option<&netio_peer>,
    out: *mut netio_totals,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let totals = non_null!(peer).0.totals();
        let totals = totals.ok_or(Failure::fixed(NETIO_EMPTY, c"the link has not ended"))?;
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, totals.into()) }
    })
}

/// Calls `visit`, now and on this thread, with the counts of each of the link's tags, in order.
/// There are none without the setting count_tags.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_each_tag(
    peer: Option<&netio_peer>,
    visit: Option<extern "C" fn(user: *mut c_void, counters: *const netio_tag_counters)>,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        let visit = non_null!(visit);
        for (tag, counters) in non_null!(peer).0.tag_counters() {
            let TagCounters { submitted, submitted_bytes, received, received_bytes, .. } = counters;
            let idle_ns = counters.idle.as_nanos() as u64;
            let counters = netio_tag_counters {
                tag,
                submitted,
                submitted_bytes,
                received,
                received_bytes,
                idle_ns,
            };
            visit(user, &counters);
        }
        Ok(())
    })
}
