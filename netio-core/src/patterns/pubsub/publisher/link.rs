//! One subscriber as a publishing thread sees it, and how messages are dropped for a lossy one.

use std::sync::Arc;

use super::drops::Drops;
use super::latest::LatestQueue;
use crate::endpoint::Sender;
use crate::error::SendError;
use crate::patterns::pubsub::{Mode, Tags};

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
