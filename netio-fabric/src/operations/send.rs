//! Posts frames, and keeps their memory until the provider has finished with it.

use std::ptr::{self, null_mut};

use libc::iovec;
use libfabric_sys::fi_addr_t;
use netio_core::backend::{Body, Buffer, Channel, Limits, MAX_HEAD, Pool, Refusal};
use netio_core::{Error, ErrorKind};

use super::queue::{MAX_PIECES, Operations, PendingSend, SHORT_QUEUE};
use crate::ofi::{Endpoint, Gather};
use crate::registry::MemoryRegistry;

/// Where a frame goes.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub channel: Channel,
    pub endpoint: &'a Endpoint,
    pub peer: fi_addr_t,
    /// What the peer's completion is to carry.
    pub data: Option<u64>,
}

fn piece(bytes: &[u8]) -> iovec {
    iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
}

/// Registers the body's memory on first use. False if the card cannot pin some of it.
#[inline]
pub(super) fn is_registered(
    registry: &MemoryRegistry,
    body: &Body,
    endpoint: &Endpoint,
) -> Result<bool, Refusal> {
    body.pieces().try_fold(true, |so_far, part| {
        Ok(so_far && registry.try_register(part.memory, Some(endpoint)).map_err(Refusal::Fatal)?)
    })
}

/// Copies a whole frame into one buffer.
#[cold]
pub(super) fn bounce(pool: &Pool, head: &[u8], body: &Body) -> Result<Buffer, Refusal> {
    let mut copy = pool.take_for(head.len() + body.len()).ok_or(Refusal::Busy)?;
    let mut len = 0;
    for bytes in std::iter::once(head).chain(body.pieces().map(|part| part.bytes)) {
        let Some(room) = copy.space().get_mut(len..len + bytes.len()) else {
            return Err(Refusal::Fatal(Error::new(ErrorKind::TooLarge, "a frame is over a page")));
        };
        room.copy_from_slice(bytes);
        len += bytes.len();
    }
    copy.set_len(len);
    body.note_copy();
    Ok(copy)
}

impl Operations {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.transfer = self.registry.info().endpoint().max_msg_size;
        limits.frame = limits.transfer.min(self.traits.max_frame);
        (limits.slow_start, limits.prefers_pairs) = (self.traits.over_tcp, self.traits.over_tcp);
        limits.unfair = !self.traits.shared_memory;
        limits.pieces = (self.gather - 1).max(3);
        limits
    }

    /// As `Backend::send`, but the caller must retry after `Refusal::Busy`, unless the channel
    /// `is_in_line`.
    ///
    /// # Safety
    /// The endpoint reports to this queue. It is connected, or has the peer in its address vector.
    /// It is closed before `self` is dropped, and before the channel is abandoned.
    #[inline]
    pub unsafe fn send(
        &mut self,
        to: Destination<'_>,
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        assert!(head.len() <= MAX_HEAD);
        self.drained = false;
        // Some providers queue injected frames without bound. Only frames with no body are
        // injected, since each has spent a credit, which bounds their number.
        if body.is_none() && head.len() <= self.inject {
            // SAFETY: the caller's promise, and the size has been checked.
            return Ok(unsafe { to.endpoint.inject(head, to.peer, to.data) }?);
        }
        // A link has one control frame pending at most, and its peer may be waiting for that.
        let is_control = body.is_some_and(|body| body.pieces().len() == 0);
        let len = head.len() + body.map_or(0, Body::len);
        if !is_control && !self.shares.admit(to.channel, to.peer, len) {
            return Err(Refusal::Busy);
        }
        let slot = self.sends.vacant(&self.registry, Some(to.endpoint)).map_err(Refusal::Fatal)?;
        let mut pieces = [piece(&[]); MAX_PIECES];
        let mut descriptors = [null_mut(); MAX_PIECES];
        let mut count = 1;
        let bounce = match body {
            Some(body) if !self.can_gather(body, to.endpoint)? => {
                Some(bounce(&self.pool, head, body)?)
            }
            _ => None,
        };
        let describe =
            |memory| self.registry.descriptor(memory, Some(to.endpoint)).map_err(Refusal::Fatal);
        if let Some(copy) = &bounce {
            (pieces[0], descriptors[0]) = (piece(copy), describe(copy.memory())?);
        } else {
            // SAFETY: the slot is vacant, and has room for the head.
            unsafe { ptr::copy_nonoverlapping(head.as_ptr(), slot.head(), head.len()) };
            pieces[0] = iovec { iov_base: slot.head().cast(), iov_len: head.len() };
            descriptors[0] = slot.descriptor;
            for part in body.into_iter().flat_map(Body::pieces) {
                (pieces[count], descriptors[count]) = (piece(part.bytes), describe(part.memory)?);
                count += 1;
            }
        }
        let from = Gather { pieces: &pieces[..count], descriptors: &descriptors[..count] };
        // SAFETY: the caller's promise. The slot keeps all that the pieces point to.
        unsafe { to.endpoint.send(from, to.peer, to.data, slot.context()) }?;
        self.shares.count_posted(to.channel, to.peer, len);
        // rxm copies each frame to a buffer of its own, and shm those that it could inject.
        if self.traits.rxm || (self.traits.shared_memory && len <= self.inject) {
            body.into_iter().for_each(Body::note_copy);
        }
        self.sends.fill(
            slot,
            PendingSend {
                channel: to.channel,
                body: body.cloned(),
                transfer: None,
                _bounce: bounce,
            },
        );
        Ok(())
    }

    /// True if the provider can read the body where it lies.
    #[inline]
    fn can_gather(&self, body: &Body, endpoint: &Endpoint) -> Result<bool, Refusal> {
        Ok(body.pieces().len() < self.gather && is_registered(&self.registry, body, endpoint)?)
    }

    /// True if a lack of room cannot be why a send was refused.
    pub fn has_room(&self) -> bool {
        !self.has_many_pending() && !self.shares.can_call() && self.pool.counters().free > 0
    }

    /// False if the provider's queue cannot be full. The shortest holds 128.
    pub(super) fn has_many_pending(&self) -> bool {
        self.pending() + self.reads.posted.len() >= SHORT_QUEUE
    }

    /// How many sends have not completed.
    #[inline]
    pub fn pending(&self) -> usize {
        self.sends.len()
    }

    pub fn is_sending(&self, channel: Channel) -> bool {
        self.shares.is_sending(channel) || self.reads.is_posted_by(channel)
    }

    /// True if a read of the channel's is posted, for a pull or for remote memory.
    pub fn is_reading_from(&self, channel: Channel) -> bool {
        let is_read = |sending: &PendingSend| {
            sending.channel == channel && sending.transfer.as_ref().is_some_and(|it| !it.is_write())
        };
        self.reads.is_posted_by(channel)
            || (self.shares.is_sending(channel) && self.sends.iter().any(|(_, it)| is_read(it)))
    }

    /// Forgets a channel that has nothing pending.
    pub fn forget(&mut self, channel: Channel) {
        self.shares.forget(channel);
        self.forget_pulls(channel);
    }

    /// True if a poll will report the channel as `Ready` when its turn has come.
    #[inline]
    pub fn is_in_line(&self, channel: Channel) -> bool {
        self.shares.is_in_line(channel)
    }

    /// The channels that wait for an operation to complete or for a turn, some of them more than once.
    pub fn waiting(&self) -> impl Iterator<Item = Channel> {
        let senders = self.sends.iter().map(|(_, sending)| sending.channel);
        senders.chain(self.shares.in_line()).chain(self.reads.channels())
    }

    /// Drops the sends and reads that a closed endpoint never completed.
    ///
    /// # Safety
    /// The channel's endpoint is closed, and the queue has been drained since.
    pub unsafe fn abandon(&mut self, channel: Channel) {
        // SAFETY: the caller's promise.
        unsafe { self.grants.abandon(channel) };
        self.exposed.abandon(channel);
        self.reads.abandon(channel);
        if self.shares.is_sending(channel) {
            let theirs = self.sends.iter().filter(|(_, sending)| sending.channel == channel);
            for number in Vec::from_iter(theirs.map(|(slot, _)| slot.number)) {
                self.sends.take(number);
            }
        }
        self.forget(channel);
    }
}
