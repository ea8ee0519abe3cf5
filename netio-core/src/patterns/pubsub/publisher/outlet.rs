//! One subscriber as the publishing thread sees it, and how messages are dropped for a lossy one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::endpoint::Sender;
use crate::error::SendError;
use crate::patterns::pubsub::{Mode, Tags, wire};
use crate::patterns::wait::lock;
use crate::peer::Peer;

/// What the publishing thread and the reactor share about a subscriber's drops.
///
/// The first counts a drop and then reads `openings`; the second raises `openings` and then reads
/// the count. So one of them reports the last drop, even if nothing more is published.
#[derive(Default)]
pub(super) struct Drops {
    /// How often the link has had room again.
    openings: AtomicU64,
    reported: Mutex<u64>,
}

impl Drops {
    /// Tells the subscriber of the drops that it has not heard of. A report that is refused as
    /// full is made up for when the link has room.
    pub fn report(&self, peer: &Peer) -> Result<(), SendError> {
        let mut reported = lock(&self.reported);
        let dropped = peer.add_dropped(0);
        if dropped > *reported {
            peer.send_note((dropped, wire::DROPPED), &[])?;
            *reported = dropped;
        }
        Ok(())
    }

    pub fn handle_writable(&self, peer: &Peer) {
        self.openings.fetch_add(1, Ordering::SeqCst);
        let _ = self.report(peer);
    }

    #[inline]
    fn openings(&self) -> u64 {
        self.openings.load(Ordering::SeqCst)
    }
}

pub(super) struct Outlet {
    pub sender: Sender,
    pub mode: Mode,
    pub tags: Arc<Tags>,
    drops: Arc<Drops>,
    /// The count of openings when the link was found full. Until that moves, a message is dropped
    /// without a look at the link, whose lock the reactor needs.
    stalled: Option<u64>,
}

impl Outlet {
    pub fn new(sender: Sender, mode: Mode, tags: Arc<Tags>, drops: Arc<Drops>) -> Outlet {
        Outlet { sender, mode, tags, drops, stalled: None }
    }

    pub fn report_drops(&self) -> Result<(), SendError> {
        self.drops.report(self.sender.peer())
    }

    /// Gives a lossy subscriber a message, or counts it as dropped. False if its link has closed.
    #[inline]
    pub fn offer(&mut self, send: impl Fn(&mut Sender) -> Result<(), SendError>) -> bool {
        if let Some(openings) = self.stalled {
            if openings == self.drops.openings() {
                return self.count_drop();
            }
            self.stalled = None;
            let _ = self.report_drops();
        }
        send(&mut self.sender).is_ok() || self.offer_again(&send)
    }

    /// The count must be read before the refusal whose end it is to show.
    #[cold]
    fn offer_again(&mut self, send: &dyn Fn(&mut Sender) -> Result<(), SendError>) -> bool {
        let openings = self.drops.openings();
        match send(&mut self.sender) {
            Ok(()) => true,
            Err(SendError::Closed) => false,
            Err(refusal) => {
                self.stalled = (refusal == SendError::Full).then_some(openings);
                self.count_drop()
            }
        }
    }

    fn count_drop(&mut self) -> bool {
        self.sender.peer().add_dropped(1);
        if self.stalled != Some(self.drops.openings()) {
            let _ = self.report_drops();
        }
        true
    }
}
