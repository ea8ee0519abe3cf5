//! Counting the messages that a lossy subscriber misses, and telling it of them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::error::SendError;
use crate::patterns::pubsub::wire;
use crate::patterns::wait::lock;
use crate::peer::Peer;

/// What the publishing thread and the reactor share about a subscriber's drops.
///
/// The publishing thread counts a drop and then reads `writable_count`. The reactor raises
/// `writable_count` and then reads the drops. So one of them reports the last drop, even if nothing
/// more is published.
#[derive(Default)]
pub(super) struct Drops {
    /// How often the link has had room again.
    writable_count: AtomicU64,
    reported: Mutex<u64>,
    /// The last report has been made, so no later drop may be counted.
    closed: AtomicBool,
}

impl Drops {
    /// Tells the subscriber of the drops that it has not heard of. A report that is refused as
    /// full is made up for when the link has room.
    pub fn report(&self, peer: &Peer) -> Result<(), SendError> {
        let mut reported = lock(&self.reported);
        if self.closed.load(Ordering::SeqCst) { Ok(()) } else { send_report(peer, &mut reported) }
    }

    /// Makes the last report, while the link still takes it.
    pub fn close(&self, peer: &Peer) -> Result<(), SendError> {
        let mut reported = lock(&self.reported);
        if self.closed.swap(true, Ordering::SeqCst) {
            Ok(())
        } else {
            send_report(peer, &mut reported)
        }
    }

    /// Counts a drop. False, and not counted, if another thread's close left it out of the last
    /// report.
    #[inline]
    pub fn count(&self, peer: &Peer) -> bool {
        let total = peer.add_dropped(1);
        if self.closed.load(Ordering::SeqCst) && total > *lock(&self.reported) {
            peer.add_dropped(1u64.wrapping_neg());
            return false;
        }
        true
    }

    pub fn handle_writable(&self, peer: &Peer) {
        self.writable_count.fetch_add(1, Ordering::SeqCst);
        let _ = self.report(peer);
    }

    #[inline]
    pub fn writable_count(&self) -> u64 {
        self.writable_count.load(Ordering::SeqCst)
    }
}

fn send_report(peer: &Peer, reported: &mut u64) -> Result<(), SendError> {
    let dropped = peer.add_dropped(0);
    if dropped > *reported {
        peer.send_note((dropped, wire::DROPPED), &[])?;
        *reported = dropped;
    }
    Ok(())
}
