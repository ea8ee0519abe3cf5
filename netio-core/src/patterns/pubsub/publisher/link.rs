//! One subscriber as a publishing thread sees it, and how messages are dropped for a lossy one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::latest::LatestQueue;
use crate::endpoint::Sender;
use crate::error::SendError;
use crate::patterns::pubsub::{Mode, Tags, wire};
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
    fn count(&self, peer: &Peer) -> bool {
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
    fn writable_count(&self) -> u64 {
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

pub(super) struct SubscriberLink {
    pub sender: Sender,
    pub mode: Mode,
    pub tags: Arc<Tags>,
    /// Takes the messages in place of `sender`, in the mode `Latest`.
    pub latest: Option<Arc<LatestQueue>>,
    drops: Arc<Drops>,
    /// `writable_count` when the link was found full. Until that moves, a message is dropped
    /// without a look at the link, whose lock the reactor needs.
    stalled: Option<u64>,
}

impl SubscriberLink {
    pub fn new(sender: Sender, mode: Mode, drops: Arc<Drops>) -> SubscriberLink {
        SubscriberLink { sender, mode, tags: Arc::default(), latest: None, drops, stalled: None }
    }

    fn report_drops(&self) -> Result<(), SendError> {
        self.drops.report(self.sender.peer())
    }

    /// Gives a lossy subscriber a message, or counts it as dropped. False if its link has closed.
    #[inline]
    pub fn offer(&mut self, send: impl Fn(&mut Sender) -> Result<(), SendError>) -> bool {
        if let Some(writable_count) = self.stalled {
            if writable_count == self.drops.writable_count() {
                return self.count_drop();
            }
            self.stalled = None;
            let _ = self.report_drops();
        }
        send(&mut self.sender).is_ok() || self.offer_again(&send)
    }

    /// Tries again after reading `writable_count`, so that a writable event that follows this
    /// refusal is sure to change the count.
    #[cold]
    fn offer_again(&mut self, send: &dyn Fn(&mut Sender) -> Result<(), SendError>) -> bool {
        let writable_count = self.drops.writable_count();
        match send(&mut self.sender) {
            Ok(()) => true,
            Err(SendError::Closed) => false,
            Err(refusal) => {
                self.stalled = (refusal == SendError::Full).then_some(writable_count);
                self.count_drop()
            }
        }
    }

    fn count_drop(&mut self) -> bool {
        if !self.drops.count(self.sender.peer()) {
            return false;
        }
        if self.stalled != Some(self.drops.writable_count()) {
            let _ = self.report_drops();
        }
        true
    }
}
