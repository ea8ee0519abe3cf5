//! What a worker and a builder have in common: a queue of events, and a clean way to leave.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::acks::Acks;
use crate::endpoint::{Inbox, Sender};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::deadline;
use crate::peer::Peer;

pub struct Member<T> {
    pub peer: Peer,
    pub inbox: Inbox<T>,
    acks: Arc<Acks>,
}

impl<T> Member<T> {
    pub fn new(acks: Arc<Acks>, sender: Sender, inbox: Inbox<T>) -> Member<T> {
        let peer = sender.peer().clone();
        acks.keep_open(sender);
        Member { peer, inbox, acks }
    }

    /// Items that are dropped from the queue report that they were never seen.
    pub fn start_close(&self, timeout: Duration) {
        if self.peer.is_inherited() {
            return;
        }
        self.acks.refuse_arrivals();
        while self.peer.totals().is_none() && self.inbox.try_recv().is_some() {}
        self.acks.leave(timeout);
    }

    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.acks.context.handle.check_may_block()?;
        self.start_close(timeout);
        let limit = deadline(self.acks.context.longest_close(timeout));
        while self.inbox.recv(limit.saturating_duration_since(Instant::now())).is_ok() {}
        self.outcome()
    }

    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        self.start_close(timeout);
        while self.inbox.recv_async().await.is_ok() {}
        self.outcome()
    }

    fn outcome(&self) -> Result<()> {
        let error = self.peer.error().or_else(|| match self.acks.unreported() {
            0 if self.peer.totals().is_some() => None,
            count => Some(Error::new(
                ErrorKind::TimedOut,
                format_args!("{count} items were not settled before the link ended"),
            )),
        });
        error.map_or(Ok(()), |error| Err(error.during("leave", self.peer.address())))
    }
}

impl<T> Drop for Member<T> {
    fn drop(&mut self) {
        if !self.acks.context.handle.is_inherited() && !self.acks.is_leaving() {
            self.start_close(self.acks.context.close_timeout);
        }
    }
}
