//! Getting the subscribers that a run needs: announcing the publisher, and waiting for them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::Publisher;
use super::table::SubscriberTable;
use crate::address::{Address, ToAddress};
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::pubsub::Tags;
use crate::patterns::pubsub::directory::announcement::Announcement;
use crate::patterns::pubsub::directory::{Directory, Entry};
use crate::peer::Peer;

fn subscribed(table: &SubscriberTable) -> impl Iterator<Item = &Peer> {
    table.subscriptions.values().filter(|it| !it.tags.is_empty()).map(|it| &it.peer)
}

impl Publisher {
    /// The subscribers that hold at least one tag now, oldest first.
    pub fn subscribers(&self) -> Vec<Peer> {
        subscribed(&self.subscribers.lock()).cloned().collect()
    }

    /// Waits until there are at least `count` [subscribers](Publisher::subscribers).
    pub fn wait_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.wait_for(timeout, |table| {
            let there = subscribed(table).count();
            (there < count)
                .then(|| format!("{there} of {count} subscribers came within {timeout:?}"))
        })
    }

    /// From now on, refuses each of `tags` while it has no lossless subscriber, so that a monitor
    /// cannot hide a missing data handler. This replaces the earlier set, for every handle.
    ///
    /// The refusal is [`SendError::NotConnected`], and one
    /// [`Writable`](super::PublisherEvent::Writable) event follows it. The blocking calls wait.
    pub fn require(&self, tags: impl Into<Tags>) {
        let mut table = self.subscribers.lock();
        if table.closed {
            return;
        }
        table.required = Arc::new(tags.into());
        table.find_missing(self.handle.now_nanos());
        table.mark_changed();
        drop(table);
        self.subscribers.updated.notify();
        if self.subscribers.end_refusals() {
            self.endpoint.writable.raise();
        }
    }

    /// The [required](Publisher::require) tags that have no lossless subscriber now.
    pub fn missing_tags(&self) -> Tags {
        self.subscribers.lock().missing.clone()
    }

    /// Waits until every [required](Publisher::require) tag has a lossless subscriber.
    pub fn wait_required(&self, timeout: Duration) -> Result<()> {
        self.wait_for(timeout, |table| {
            (!table.missing.is_empty()).then(|| describe_missing(&table.missing))
        })
    }

    /// Waits until `lack` finds nothing. What it finds at the deadline is the error's cause.
    fn wait_for(
        &self,
        timeout: Duration,
        lack: impl Fn(&SubscriberTable) -> Option<String>,
    ) -> Result<()> {
        self.check_may_block()?;
        self.subscribers.wait(timeout, |table| table.closed || lack(table).is_none());
        let table = self.subscribers.lock();
        let (lack, closed) = (lack(&table), table.closed);
        drop(table);
        match lack {
            None => Ok(()),
            Some(_) if closed => Err(self.explain(SendError::Closed)),
            Some(cause) => Err(self.during(Error::new(ErrorKind::TimedOut, cause))),
        }
    }

    /// Enters the publisher in `directory` as one that offers `tags`, in place of any earlier
    /// announcement. The entry is there when this returns. A thread renews its lease, and
    /// withdraws it when the publisher closes.
    ///
    /// Nobody can reach a wildcard address, so a publisher that listens on one must use
    /// [`announce_as`](Publisher::announce_as).
    pub fn announce(&self, directory: impl Directory, tags: impl Into<Tags>) -> Result<()> {
        // An option such as `?domain=` names a card of this host, which is of no use to others.
        let own = self.address();
        let plain = own.socket().map(|socket| Address::from_socket(own.scheme(), socket));
        self.announce_as(plain.as_ref().unwrap_or(own), directory, tags)
    }

    /// As [`announce`](Publisher::announce), with the address that subscribers are to use. A host
    /// name in it is left for them to look up.
    pub fn announce_as(
        &self,
        address: impl ToAddress,
        directory: impl Directory,
        tags: impl Into<Tags>,
    ) -> Result<()> {
        let mut address = address.to_remote()?;
        // This host may know its own name by a loopback address.
        if let (Some(host), Ok(socket)) = (address.host(), address.socket()) {
            address =
                Address::unresolved(&format!("{}://{host}:{}", address.scheme(), socket.port()))?;
        }
        let entry = Entry::new(address.clone(), &self.endpoint.name, tags.into());
        self.replace_announcement(directory, entry).map_err(|it| it.during("announce", address))
    }

    fn replace_announcement(&self, directory: impl Directory, entry: Entry) -> Result<()> {
        self.handle.check_may_block()?;
        let is_wildcard = |socket: SocketAddr| socket.ip().is_unspecified() || socket.port() == 0;
        if entry.address.socket().is_ok_and(is_wildcard) {
            return Err(Error::new(ErrorKind::InvalidAddress, "nobody can reach a wildcard")
                .with_remedy("use the address of the interface that subscribers reach"));
        }
        if entry.tags.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "it offers no tags"));
        }
        self.endpoint.withdraw();
        let announcement = Arc::new(Announcement::start(directory, entry)?);
        let mut table = self.subscribers.lock();
        if table.closed {
            return Err(Error::new(ErrorKind::Closed, "the publisher is closed"));
        }
        table.announcement = Some(announcement);
        Ok(())
    }
}

pub(super) fn describe_missing(missing: &Tags) -> String {
    match missing.is_empty() {
        true => "the lossless subscriber of a required tag is leaving".into(),
        false => format!("no lossless subscriber has the required tags {}", missing.abridged()),
    }
}
