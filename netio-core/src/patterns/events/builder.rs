//! The application's handle to a builder.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::fetcher::Fetcher;
use super::types::{BuilderEvent, BuilderOptions};
use crate::address::ToAddress;
use crate::endpoint::pattern::Service;
use crate::error::Result;
use crate::patterns::work::acks::Acks;
use crate::patterns::work::context::Context;
use crate::patterns::work::member::Member;
use crate::peer::Peer;
use crate::reactor::{Handle, Signal};

/// Builds the events that one coordinator gives it. Threads may share it. Dropping it starts a
/// close, with [`close_timeout`](crate::Config::close_timeout).
#[must_use = "dropping a builder closes it"]
pub struct Builder(Member<BuilderEvent>);

fn hand_out(event: BuilderEvent) -> BuilderEvent {
    if let BuilderEvent::Event(event) = &event {
        event.mark_seen();
    }
    event
}

impl Builder {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        coordinator: impl ToAddress,
        options: &BuilderOptions,
    ) -> Result<Builder> {
        let (acks, (feed, inbox)) = (
            Acks::new(Context::new(handle, &options.settings), options.depth, 1)?,
            handle.inbox_of(|_| None),
        );
        let links = acks.context.links(Service::COORDINATION);
        let handler = Fetcher::start(acks.clone(), options, feed);
        Ok(Builder(Member::new(acks, handle.connect_with(coordinator, &links, handler)?, inbox)))
    }

    /// The coordinator, with the link's counters.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// As [`Inbox::try_recv`](crate::Inbox::try_recv).
    pub fn try_recv(&self) -> Option<BuilderEvent> {
        self.0.inbox.try_recv().map(hand_out)
    }

    /// As [`Inbox::recv`](crate::Inbox::recv).
    pub fn recv(&self, timeout: Duration) -> Result<BuilderEvent> {
        self.0.inbox.recv(timeout).map(hand_out)
    }

    /// As [`Inbox::recv_async`](crate::Inbox::recv_async).
    pub async fn recv_async(&self) -> Result<BuilderEvent> {
        self.0.inbox.recv_async().await.map(hand_out)
    }

    /// As [`Inbox::descriptor`](crate::Inbox::descriptor).
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.0.inbox.descriptor()
    }

    /// As [`Inbox::set_signal`](crate::Inbox::set_signal).
    pub fn set_signal(&self, signal: Signal) {
        self.0.inbox.set_signal(signal);
    }

    /// As [`Inbox::is_finished`](crate::Inbox::is_finished).
    pub fn is_finished(&self) -> bool {
        self.0.inbox.is_finished()
    }

    /// Leaves, and returns at once. Events that have not been taken go to other builders, not as
    /// repeats. The links close when the taken events are settled, or after `timeout`.
    pub fn start_close(&self, timeout: Duration) {
        self.0.start_close(timeout);
    }

    /// As [`start_close`](Builder::start_close), and waits for the end. `Ok` means that the
    /// coordinator has had an outcome for every event that was taken.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.0.close(timeout)
    }

    /// As [`close`](Builder::close), to `.await`.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        self.0.close_async(timeout).await
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Builder(of {})", self.peer().address())
    }
}
