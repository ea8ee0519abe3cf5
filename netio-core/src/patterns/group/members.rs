//! What the application's threads share with the reactor: who is here, and with which buffers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use sha2::{Digest, Sha256};
use zerocopy::IntoBytes;

use super::wire::{Introduction, Note};
use super::{Buffer, Membership};
use crate::address::Address;
use crate::endpoint::Sender;
use crate::endpoint::pattern::{LinkOptions, Notifier, Service};
use crate::error::{Error, SendError};
use crate::patterns::wait::lock;
use crate::peer::Peer;
use crate::peer::counters::PeerCounters;
use crate::reactor::{Handle, Watch};
use crate::remote::RegionHandle;

/// The payload bytes that have passed between us and one member, over all its links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// In messages that have left our senders' pages.
    pub submitted_bytes: u64,
    /// In those that the member has confirmed.
    pub delivered_bytes: u64,
    /// In messages from the member.
    pub received_bytes: u64,
    /// In our reads of its memory that are done.
    pub read_bytes: u64,
    /// In our writes to its memory that are done.
    pub written_bytes: u64,
}

impl Traffic {
    pub(super) fn plus(self, link: &PeerCounters) -> Traffic {
        Traffic {
            submitted_bytes: self.submitted_bytes + link.submitted_bytes,
            delivered_bytes: self.delivered_bytes + link.delivered_bytes,
            received_bytes: self.received_bytes + link.received_bytes,
            read_bytes: self.read_bytes + link.read_bytes,
            written_bytes: self.written_bytes + link.written_bytes,
        }
    }
}

pub(super) struct Members {
    pub handle: Handle,
    pub membership: Membership,
    /// Where we really listen. Set before we reach out.
    pub address: OnceLock<Address>,
    state: Mutex<MemberTable>,
    /// What a forked child sees, where a thread of the parent may hold the other lock for ever.
    inherited: Mutex<MemberTable>,
    changed: Notifier,
}

#[derive(Default)]
pub(super) struct MemberTable {
    /// By rank. Our own stays empty.
    pub slots: Vec<RankSlot>,
    pub own: BTreeMap<u64, RegionHandle>,
    pub closed: bool,
}

#[derive(Default)]
pub(super) struct RankSlot {
    /// From `Joined` to `Left`.
    pub link: Option<Link>,
    /// Before that, for a lower rank: the link that we have started, or the timer that will.
    pub dialing: Option<Sender>,
    pub retry: Option<Watch>,
    /// Why it is not here, if we know.
    pub why_absent: Option<Error>,
    /// The counts of its earlier links.
    pub earlier: Traffic,
}

pub(super) struct Link {
    sender: Sender,
    /// The other member's buffers.
    pub buffers: BTreeMap<u64, RegionHandle>,
    /// Changes to our buffers whose notes are unsent. A buffer that comes and goes meanwhile is
    /// in neither set, so a member that stalls costs bounded memory.
    withdrawn: BTreeSet<u64>,
    added: BTreeMap<u64, RegionHandle>,
}

impl Link {
    pub fn new(sender: Sender, own: &BTreeMap<u64, RegionHandle>) -> Link {
        Link { sender, buffers: BTreeMap::new(), withdrawn: BTreeSet::new(), added: own.clone() }
    }

    #[inline]
    fn has_sent_notes(&self) -> bool {
        self.withdrawn.is_empty() && self.added.is_empty()
    }

    pub fn peer(&self) -> &Peer {
        self.sender.peer()
    }

    pub fn flush(&mut self) {
        self.sender.flush();
    }

    /// Refuses while notes wait, so that no message overtakes a change of buffers.
    #[inline]
    pub fn sender(&mut self) -> Result<&mut Sender, SendError> {
        if self.has_sent_notes() { Ok(&mut self.sender) } else { Err(SendError::Full) }
    }

    pub fn buffer(&self, rank: u32, id: u64, handle: RegionHandle) -> Buffer {
        Buffer { rank, id, handle, owner: self.peer().clone() }
    }

    /// Sends the notes that wait. False if the link is full; a writable event follows.
    pub fn send_notes(&mut self) -> bool {
        let is_full = |note: Note<'_>| note.send(self.sender.peer()) == Err(SendError::Full);
        // Withdrawals go first, since an id may have been used again.
        while let Some(&id) = self.withdrawn.first() {
            if is_full(Note::Unregister(id)) {
                return false;
            }
            self.withdrawn.pop_first();
        }
        while let Some((&id, &handle)) = self.added.first_key_value() {
            if is_full(Note::Register(id, handle)) {
                return false;
            }
            self.added.pop_first();
        }
        true
    }
}

impl MemberTable {
    pub fn link(&mut self, rank: u32) -> Option<&mut Link> {
        self.slots.get_mut(rank as usize)?.link.as_mut()
    }

    /// The members that are here, by rank.
    pub fn links(&mut self) -> impl Iterator<Item = (u32, &mut Link)> {
        (0..).zip(&mut self.slots).filter_map(|(rank, slot)| Some((rank, slot.link.as_mut()?)))
    }

    pub fn register(&mut self, id: u64, handle: RegionHandle) {
        self.own.insert(id, handle);
        for (_, link) in self.links() {
            link.added.insert(id, handle);
            link.send_notes();
        }
    }

    pub fn unregister(&mut self, id: u64) {
        self.own.remove(&id);
        for (_, link) in self.links() {
            if link.added.remove(&id).is_none() {
                link.withdrawn.insert(id);
            }
            link.send_notes();
        }
    }
}

impl Members {
    pub fn new(handle: Handle, membership: Membership) -> Arc<Members> {
        let slots = (0..membership.size()).map(|_| RankSlot::default()).collect();
        Arc::new(Members {
            handle,
            membership,
            address: OnceLock::new(),
            state: Mutex::new(MemberTable { slots, ..MemberTable::default() }),
            inherited: Mutex::new(MemberTable { closed: true, ..MemberTable::default() }),
            changed: Notifier::default(),
        })
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, MemberTable> {
        lock(if self.handle.is_inherited() { &self.inherited } else { &self.state })
    }

    /// What we say to the member of `target`, or with our own rank as a listener.
    pub fn introduction(&self, target: u32) -> Introduction {
        let Membership { id, rank, .. } = self.membership;
        let address_digest = self.address.get().filter(|_| target != rank).map_or(0, |address| {
            let digest = Sha256::digest(address.to_string());
            u64::from_le_bytes(std::array::from_fn(|at| digest[at]))
        });
        let (group, size, rank) = (id.into(), self.membership.size().into(), rank.into());
        Introduction {
            group,
            size,
            rank,
            address_digest: address_digest.into(),
            target: target.into(),
        }
    }

    pub fn options(&self, target: u32) -> LinkOptions {
        let mut options = LinkOptions::new(Service::GROUP);
        options.settings = self.membership.settings.clone();
        options.introduction = self.introduction(target).as_bytes().to_vec();
        options
    }

    /// Makes a change that a thread or a task may be waiting for.
    pub fn update<T>(&self, change: impl FnOnce(&mut MemberTable) -> T) -> T {
        let result = change(&mut self.lock());
        if !self.handle.is_inherited() {
            self.changed.notify();
        }
        result
    }

    /// Repeats `attempt` after each change, until it is no longer refused as full or not connected.
    #[inline]
    pub fn retry_until<T>(
        &self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut MemberTable) -> Result<T, SendError>,
    ) -> Result<T, SendError> {
        let mut refusal = SendError::Full;
        let result = self.changed.wait(timeout, || self.attempt(&mut attempt, &mut refusal));
        result.unwrap_or(Err(refusal))
    }

    /// As [`retry_until`](Members::retry_until), to `.await`, with no timeout.
    pub async fn retry_async<T>(
        &self,
        mut attempt: impl FnMut(&mut MemberTable) -> Result<T, SendError>,
    ) -> Result<T, SendError> {
        self.changed.until(|| self.attempt(&mut attempt, &mut SendError::Full)).await
    }

    /// The result of `attempt`, unless that is a refusal which may pass. It then goes to `passing`.
    #[inline]
    fn attempt<T>(
        &self,
        attempt: impl FnOnce(&mut MemberTable) -> Result<T, SendError>,
        passing: &mut SendError,
    ) -> Option<Result<T, SendError>> {
        match attempt(&mut self.lock()) {
            Err(refusal @ (SendError::Full | SendError::NotConnected)) => {
                *passing = refusal;
                None
            }
            result => Some(result),
        }
    }

    /// Stops reaching out, and starts to close the links. Returns them.
    pub fn close(&self, timeout: Duration) -> Vec<Peer> {
        self.update(|state| {
            state.closed = true;
            for slot in &mut state.slots {
                slot.retry = None;
                slot.dialing.take().inspect(|sender| sender.peer().start_close(timeout));
            }
            let peers = state.links().map(|(_, link)| link.peer().clone());
            peers.inspect(|peer| peer.start_close(timeout)).collect()
        })
    }
}
