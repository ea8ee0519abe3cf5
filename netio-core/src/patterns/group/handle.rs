//! Joining a group, seeing who is in it, and leaving.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handler::{GroupHandler, Sink};
use super::members::{MemberTable, Members};
use super::{GroupEvent, Membership, Traffic};
use crate::address::Address;
use crate::endpoint::{Inbox, Listener};
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::deadline;
use crate::peer::Peer;
use crate::reactor::Handle;

/// Our place in a group. Clones share it, on any thread. Dropping the last one leaves the group,
/// and its links drain for up to [`close_timeout`](crate::Config::close_timeout).
///
/// ```no_run
/// # use std::time::Duration;
/// # fn greet(group: netio_core::group::Group) -> netio_core::Result<()> {
/// let next = (group.rank() + 1) % group.size();
/// group.push(next, 0, b"hello, neighbour", Duration::from_secs(30))?;
/// group.close(Duration::from_secs(10))?;
/// println!("{:?}", group.traffic(next));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "dropping a group leaves it"]
pub struct Group(Arc<GroupInner>);

struct GroupInner {
    members: Arc<Members>,
    listener: Listener,
}

impl Group {
    pub(in crate::patterns) fn join_with_inbox(
        handle: &Handle,
        membership: Membership,
    ) -> Result<(Group, Inbox<GroupEvent>)> {
        let (feed, inbox) = handle.inbox_of(|event| match event {
            GroupEvent::Page { page, .. } => Some(page),
            _ => None,
        });
        Ok((Group::join(handle, membership, Sink::Inbox(feed))?, inbox))
    }

    pub(in crate::patterns) fn join_with_callback(
        handle: &Handle,
        membership: Membership,
        callback: Box<dyn FnMut(GroupEvent) + Send>,
    ) -> Result<Group> {
        Group::join(handle, membership, Sink::Callback(callback))
    }

    fn join(handle: &Handle, membership: Membership, sink: Sink) -> Result<Group> {
        let members = Members::new(handle.clone(), membership);
        let (membership, handler) = (&members.membership, GroupHandler::new(members.clone(), sink));
        let (address, options) = (membership.own_address(), members.options(membership.rank));
        let listener = handle.listen_with(address, &options, handler.clone())?;
        members.address.get_or_init(|| listener.address().clone());
        (0..membership.rank).for_each(|rank| handler.dial_after(&members, rank, Duration::ZERO));
        Ok(Group(Arc::new(GroupInner { members, listener })))
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Members> {
        &self.0.members
    }

    /// Our rank.
    pub fn rank(&self) -> u32 {
        self.shared().membership.rank
    }

    /// The number of ranks, ours included.
    pub fn size(&self) -> u32 {
        self.shared().membership.size()
    }

    /// As [`Listener::address`].
    pub fn address(&self) -> &Address {
        self.0.listener.address()
    }

    /// The ranks of the other members that are here now, in order.
    pub fn members(&self) -> Vec<u32> {
        self.shared().lock().links().map(|(rank, _)| rank).collect()
    }

    /// The link to a member that is here. Its [`sender`](Peer::sender) sends without the group's
    /// lock, in place or zero-copy.
    pub fn peer(&self, rank: u32) -> Option<Peer> {
        self.shared().lock().link(rank).map(|link| link.peer().clone())
    }

    /// What has passed between us and a member so far. `None` if `rank` is not another member's.
    pub fn traffic(&self, rank: u32) -> Option<Traffic> {
        let state = self.shared().lock();
        let slot = state.slots.get(rank as usize).filter(|_| rank != self.rank())?;
        Some(slot.link.iter().fold(slot.earlier, |sum, link| sum.plus(&link.peer().counters())))
    }

    /// Waits until every other member is here. The error says who is not, and why if that is known.
    pub fn wait_complete(&self, timeout: Duration) -> Result<()> {
        let during = |error: Error| error.during("complete the group at", self.address());
        self.shared().handle.check_may_block().map_err(during)?;
        let complete = self.shared().retry_until(timeout, |state| self.check_complete(state));
        complete.map_err(|refusal| during(self.explain(refusal, 0..self.size())))
    }

    /// As [`wait_complete`](Group::wait_complete), to `.await`, with no timeout.
    pub async fn wait_complete_async(&self) -> Result<()> {
        let complete = self.shared().retry_async(|state| self.check_complete(state)).await;
        complete.map_err(|refusal| {
            self.explain(refusal, 0..self.size()).during("complete the group at", self.address())
        })
    }

    fn check_complete(&self, state: &mut MemberTable) -> Result<(), SendError> {
        match (state.closed, state.links().count() + 1 == self.size() as usize) {
            (true, _) => Err(SendError::Closed),
            (_, false) => Err(SendError::NotConnected),
            (_, true) => Ok(()),
        }
    }

    /// The error of a blocking call that needed these ranks.
    #[cold]
    pub(super) fn explain(&self, refusal: SendError, ranks: impl Iterator<Item = u32>) -> Error {
        match refusal {
            SendError::Closed => {
                self.shared().handle.check_process().err().unwrap_or_else(|| {
                    Error::new(ErrorKind::Closed, "this member has left the group")
                })
            }
            SendError::Full => Error::new(ErrorKind::TimedOut, "a member's link stayed full"),
            SendError::NotConnected => self.name_absent(&self.shared().lock(), ranks),
            _ => refusal.into(),
        }
    }

    fn name_absent(&self, state: &MemberTable, ranks: impl Iterator<Item = u32>) -> Error {
        let slot = |rank: &u32| &state.slots[*rank as usize];
        let is_here = |rank: &u32| slot(rank).link.as_ref().is_some_and(|it| it.peer().is_open());
        let absent: Vec<_> = ranks.filter(|rank| *rank != self.rank() && !is_here(rank)).collect();
        let why = absent.iter().find_map(|rank| slot(rank).why_absent.as_ref());
        let why = why.map_or(String::new(), |error| format!(" ({error})"));
        let (named, more) = absent.split_at(absent.len().min(16));
        let more =
            if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        Error::new(ErrorKind::TimedOut, format_args!("ranks {named:?}{more} are not here{why}"))
    }

    /// Leaves the group, and returns at once. Each member's `Left` event follows within `timeout`.
    pub fn start_close(&self, timeout: Duration) {
        self.0.close(timeout);
    }

    /// As [`start_close`](Group::start_close), and waits. `Ok` means that the members that were
    /// here have had all our messages, and we theirs. A page counts once it is taken from its
    /// inbox, so two members that both block here must each have taken the other's.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.shared()
            .handle
            .check_may_block()
            .map_err(|error| error.during("close", self.address()))?;
        let limit = deadline(timeout);
        let left = || limit.saturating_duration_since(Instant::now());
        let links = self.0.close(timeout).into_iter().map(|peer| peer.close(left()).map(drop));
        links.collect::<Vec<_>>().into_iter().chain([self.0.listener.close(left())]).collect()
    }

    /// As [`close`](Group::close), to `.await`. The close starts at the first poll, and goes on if
    /// the future is dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        let mut result = Ok(());
        for peer in self.0.close(timeout) {
            result = result.and(peer.close_async(timeout).await.map(drop));
        }
        result.and(self.0.listener.close_async(timeout).await)
    }
}

impl GroupInner {
    fn close(&self, timeout: Duration) -> Vec<Peer> {
        let peers = self.members.close(timeout);
        self.listener.start_close(timeout);
        peers
    }
}

impl Drop for GroupInner {
    fn drop(&mut self) {
        if !self.members.lock().closed {
            let Members { membership, handle, .. } = &*self.members;
            self.close(membership.settings.close_timeout.unwrap_or(handle.config().close_timeout));
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {} at {})", self.rank(), self.size(), self.address())
    }
}
