//! Messages to one member, or to all.

use std::time::Duration;

use super::Group;
use super::members::MemberTable;
use crate::endpoint::pattern::FanOut;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::wire::index::Label;

impl Group {
    /// Copies a message in for the member of `rank`, or says at once why not: `NotConnected` while
    /// it is not here, and `Closed` if we have left or `rank` is not another member's.
    ///
    /// Like a [`Sender`](crate::Sender)'s, it leaves with its page.
    pub fn try_push(
        &self,
        rank: u32,
        label: impl Into<Label>,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.check_rank(rank).map_err(|_| SendError::Closed)?;
        push(&mut self.shared().lock(), rank, label.into(), data)
    }

    /// As [`try_push`](Group::try_push), but waits up to `timeout` for the member and for room.
    pub fn push(
        &self,
        rank: u32,
        label: impl Into<Label>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<()> {
        let (members, label) = (self.shared(), label.into());
        self.check_rank(rank)?;
        let pushed = members.handle.check_may_block().and_then(|()| {
            let pushed = members.retry_until(timeout, |state| push(state, rank, label, data));
            pushed.map_err(|refusal| self.explain(refusal, [rank].into_iter()))
        });
        pushed
            .map_err(|error| error.during("push to", &members.membership.addresses[rank as usize]))
    }

    /// As [`push`](Group::push), to `.await`, with no timeout. A future that is dropped has sent
    /// nothing.
    pub async fn push_async(&self, rank: u32, label: impl Into<Label>, data: &[u8]) -> Result<()> {
        let (members, label) = (self.shared(), label.into());
        self.check_rank(rank)?;
        let pushed = members.retry_async(|state| push(state, rank, label, data)).await;
        pushed.map_err(|refusal| {
            let error = self.explain(refusal, [rank].into_iter());
            error.during("push to", &members.membership.addresses[rank as usize])
        })
    }

    fn check_rank(&self, rank: u32) -> Result<()> {
        if rank < self.size() && rank != self.rank() {
            return Ok(());
        }
        let cause = format_args!("rank {rank} is not another member of {self:?}");
        Err(Error::new(ErrorKind::InvalidInput, cause))
    }

    /// Copies a message in for every other member that is here, and returns how many that is.
    /// If one of them cannot take it, none gets it.
    pub fn try_broadcast(&self, label: impl Into<Label>, data: &[u8]) -> Result<usize, SendError> {
        broadcast(&mut self.shared().lock(), label.into(), data)
    }

    /// As [`try_broadcast`](Group::try_broadcast), but waits up to `timeout` for room. It does not
    /// wait for members: [`wait_complete`](Group::wait_complete) does.
    pub fn broadcast(
        &self,
        label: impl Into<Label>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<usize> {
        let (members, label) = (self.shared(), label.into());
        let sent = members.handle.check_may_block().and_then(|()| {
            let sent = members.retry_until(timeout, |state| broadcast(state, label, data));
            sent.map_err(|refusal| self.explain(refusal, 0..self.size()))
        });
        sent.map_err(|error| error.during("broadcast from", self.address()))
    }

    /// As [`broadcast`](Group::broadcast), to `.await` like [`push_async`](Group::push_async).
    pub async fn broadcast_async(&self, label: impl Into<Label>, data: &[u8]) -> Result<usize> {
        let label = label.into();
        let sent = self.shared().retry_async(|state| broadcast(state, label, data)).await;
        sent.map_err(|refusal| {
            self.explain(refusal, 0..self.size()).during("broadcast from", self.address())
        })
    }

    /// Sends what has been pushed, without waiting for the pages to fill. Returns at once.
    pub fn flush(&self) {
        self.shared().lock().links().for_each(|(_, link)| link.flush());
    }
}

#[inline]
fn push(state: &mut MemberTable, rank: u32, label: Label, data: &[u8]) -> Result<(), SendError> {
    if state.closed {
        return Err(SendError::Closed);
    }
    match state.link(rank).ok_or(SendError::NotConnected)?.sender()?.try_send(label, data) {
        // It is leaving, and may come back.
        Err(SendError::Closed) => Err(SendError::NotConnected),
        result => result,
    }
}

fn broadcast(state: &mut MemberTable, label: Label, data: &[u8]) -> Result<usize, SendError> {
    if state.closed {
        return Err(SendError::Closed);
    }
    // A link whose notes wait counts as full.
    state.links().try_for_each(|(_, link)| link.sender().map(drop))?;
    let ranks = 0..state.slots.len();
    FanOut::new(&mut state.slots, ranks, |slot| slot.link.as_mut()?.sender().ok())
        .try_send(label, data)
}
