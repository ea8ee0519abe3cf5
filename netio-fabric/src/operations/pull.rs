//! Reads the bodies of frames from their senders' memory.
//!
//! A run of pulls may take several reads, each of which is posted when the one before has completed.
//! So its guard is read last on any provider. Over TCP, one read takes all its parts in order.

use std::ptr::null_mut;

use libc::iovec;
use libfabric_sys::{FI_EP_MSG, fi_addr_t, fi_rma_iov};
use netio_core::backend::{Body, Channel, Completion, Exposure, MAX_SOURCES, Pull, Refusal};

use super::queue::Operations;
use super::reads::{Read, Reads};
use super::send::{bounce, is_registered};
use super::slots::Slot;
use crate::ofi::{Endpoint, Gather};

/// The reads that are posted at a time. A card's queue for one peer holds twice as many.
const DEPTH: usize = 64;
/// The parts of a whole run, with its guard.
const MAX_PARTS: usize = MAX_SOURCES + 1;

impl Operations {
    /// As `Backend::expose`.
    pub fn expose(
        &mut self,
        endpoint: &Endpoint,
        frame: (Channel, u64),
        (body, ahead): (&Body, usize),
    ) -> Result<Exposure, Refusal> {
        let copy = || match is_registered(&self.registry, body, endpoint)? {
            true => Ok(None),
            false => bounce(&self.pool, &[], body).map(Some),
        };
        self.exposed.expose((&self.registry, endpoint), frame, (body, ahead), copy)
    }

    /// As `Backend::pull`, once `post_reads` has been called.
    pub fn queue_pull(&mut self, channel: Channel, peer: u64, pull: Pull) {
        self.reads.add(channel, peer, pull);
    }

    /// Drops the channel's pulls that are not posted.
    pub fn forget_pulls(&mut self, channel: Channel) {
        self.reads.waiting.retain(|read| read.channel != channel);
    }

    /// Posts the reads that there is room for. `way_to` gives the endpoint and the address that reach
    /// a pull's peer.
    ///
    /// # Safety
    /// As for `send`, for the peer of each pull that has not been forgotten.
    #[inline]
    pub unsafe fn post_reads<'a>(
        &mut self,
        way_to: impl Fn(u64) -> Option<(&'a Endpoint, fi_addr_t)>,
        completions: &mut Vec<Completion>,
    ) {
        self.reads.is_fresh = false;
        let mut refused = 0;
        while self.reads.waiting.len() > refused
            && self.reads.posted.len() < self.most_reads()
            && let Some(mut read) = self.reads.pop_waiting(self.traits.over_tcp)
        {
            let Some(way) = way_to(read.peer) else {
                completions.push(Completion::Ready(read.channel));
                continue;
            };
            // SAFETY: the caller's promise. The slot is given the pull.
            let outcome = unsafe { self.post_read(way, &mut read) };
            match outcome {
                Ok(slot) => self.reads.fill(slot, read),
                Err(Refusal::Busy) if !self.traits.reconnects || self.has_many_pending() => {
                    // Another peer's queue may have room.
                    self.reads.waiting.push_back(read);
                    refused += 1;
                }
                Err(Refusal::Fatal(error)) => {
                    completions.push(Completion::Gone(read.channel, error))
                }
                // The connection has broken, so the frame is lost.
                Err(_) => completions.push(Completion::Ready(read.channel)),
            }
        }
    }

    fn most_reads(&self) -> usize {
        let info = self.registry.info();
        match info.endpoint().type_ {
            // Each connection has a queue of its own. One that is full refuses, and cannot overrun.
            FI_EP_MSG => usize::MAX,
            // The rest of the provider's queue is for sends, so that heartbeats go on.
            _ => (DEPTH + self.reads.stalled).min(info.send().size / 4 * 3),
        }
    }

    /// The parts that one read may have.
    fn most_parts(&self) -> usize {
        let info = self.registry.info();
        match self.traits.over_tcp {
            true => info.send().iov_limit.min(info.send().rma_iov_limit).clamp(1, MAX_PARTS),
            false => 1,
        }
    }

    /// # Safety
    /// As for `send`. The slot that is returned must be filled with `read`.
    unsafe fn post_read(
        &mut self,
        (endpoint, peer): (&Endpoint, fi_addr_t),
        read: &mut Read,
    ) -> Result<Slot, Refusal> {
        let (info, attached) = (self.registry.info(), Some(endpoint));
        let mut pieces = [iovec { iov_base: null_mut(), iov_len: 0 }; MAX_PARTS];
        let mut descriptors = [null_mut(); MAX_PARTS];
        let mut remote = [fi_rma_iov { addr: 0, len: 0, key: 0 }; MAX_PARTS];
        let (mut count, mut room) = (0, info.endpoint().max_msg_size);
        read.len = 0;
        for part in read.run.parts().take(self.most_parts()) {
            let len = part.len.min(room);
            if len == 0 {
                break;
            }
            pieces[count] = iovec { iov_base: part.start.cast(), iov_len: len };
            descriptors[count] =
                self.registry.descriptor(part.memory, attached).map_err(Refusal::Fatal)?;
            remote[count] = fi_rma_iov { addr: part.remote.address, len, key: part.remote.key };
            (count, room, read.len) = (count + 1, room - len, read.len + len);
        }
        let slot = self.reads.posted.vacant(&self.registry, attached).map_err(Refusal::Fatal)?;
        let into = Gather { pieces: &pieces[..count], descriptors: &descriptors[..count] };
        self.drained = false;
        // SAFETY: the caller's promise. A pull's local bytes are ours for as long as it lives.
        unsafe { endpoint.read(into, &remote[..count], peer, slot.context()) }?;
        Ok(slot)
    }

    /// As `Backend::waiting_pulls`.
    pub fn waiting_reads(&self) -> usize {
        self.reads.waiting.len()
    }

    /// True while a read is posted or waiting.
    pub fn is_reading(&self) -> bool {
        self.reads.posted.len() + self.reads.waiting.len() > 0
    }

    /// Call once a tick. Returns the channels of the peers that have now completed none of their
    /// reads for `most_ticks`. A card may delete the completions of a connection that has broken.
    pub fn age_reads(&mut self, most_ticks: u32) -> Vec<Channel> {
        let Reads { posted, ages, stalled, .. } = &mut self.reads;
        if posted.len() + ages.len() == 0 {
            *stalled = 0;
            return Vec::new();
        }
        ages.values_mut().for_each(|age| *age = age.saturating_add(1));
        let (mut stuck, mut old) = (Vec::new(), 0);
        for (_, read) in posted.iter() {
            let age = *ages.entry(read.peer).or_default();
            old += usize::from(age > 0);
            stuck.extend((age >= most_ticks).then_some(read.channel));
        }
        *stalled = old;
        stuck
    }
}
