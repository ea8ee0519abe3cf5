//! Reads the bodies of frames from their senders' memory.
//!
//! A pull may take several reads, each of which is posted when the one before has completed. So its
//! guard is read last on any provider. Over TCP, one read can take several parts in order,
//! even of several pulls.

use std::ptr::null_mut;

use libc::iovec;
use libfabric_sys::{fi_addr_t, fi_rma_iov};
use netio_core::backend::{Body, Channel, Completion, Exposure, MAX_SOURCES, Pull, Refusal};

use super::queue::Operations;
use super::reads::{Read, Reads};
use super::send::{bounce, is_registered};
use super::slots::Slot;
use crate::ofi::{Endpoint, Gather};

/// The reads that are posted at a time. A card's queue for one peer holds twice as many.
const DEPTH: usize = 64;
/// The parts of a whole pull, with its guard.
const MAX_PARTS: usize = MAX_SOURCES + 1;

impl Operations {
    /// As `Backend::expose`.
    pub fn expose(
        &mut self,
        endpoint: &Endpoint,
        frame: (Channel, u64),
        body: &Body,
    ) -> Result<Exposure, Refusal> {
        let copy = || match is_registered(&self.registry, body, endpoint)? {
            true => Ok(None),
            false => bounce(&self.pool, &[], body).map(Some),
        };
        self.exposed.expose((&self.registry, endpoint), frame, body, copy)
    }

    /// As `Backend::pull`, once `post_reads` has been called.
    pub fn queue_pull(&mut self, channel: Channel, peer: fi_addr_t, pull: Pull) {
        let earlier = Default::default();
        self.reads.waiting.push_back(Read { channel, peer, pull, len: 0, earlier });
    }

    /// Drops the channel's pulls that are not posted.
    pub fn forget_pulls(&mut self, channel: Channel) {
        self.reads.waiting.retain(|read| read.channel != channel);
    }

    /// Posts the reads that there is room for.
    ///
    /// # Safety
    /// As for `send`, for the peer of each pull that has not been forgotten.
    #[inline]
    pub unsafe fn post_reads(&mut self, endpoint: &Endpoint, completions: &mut Vec<Completion>) {
        while !self.reads.waiting.is_empty()
            // The rest of the provider's queue is for sends, so that heartbeats go on.
            && self.reads.posted.len()
                < (DEPTH + self.reads.stalled).min(self.registry.info().send().size / 4 * 3)
            && let Some(mut read) = self.reads.pop_waiting(self.most_parts() - 1)
        {
            // SAFETY: the caller's promise. The slot is given the pull.
            let outcome = unsafe { self.post_read(endpoint, &mut read) };
            match outcome {
                Ok(slot) => self.reads.posted.fill(slot, read),
                Err(Refusal::Busy) if !self.traits.reconnects || self.has_many_pending() => {
                    return self.reads.waiting.push_back(read);
                }
                Err(Refusal::Fatal(error)) => {
                    completions.push(Completion::Gone(read.channel, error))
                }
                // The connection has broken, so the frame is lost.
                Err(_) => completions.push(Completion::Ready(read.channel)),
            }
        }
    }

    /// The parts that one read may have.
    fn most_parts(&self) -> usize {
        let info = self.registry.info();
        // A read that is cut short would leave the pulls that it serves unfinished.
        match self.traits.over_tcp && info.endpoint().max_msg_size > u32::MAX as usize {
            true => info.send().iov_limit.min(info.send().rma_iov_limit).clamp(1, MAX_PARTS),
            false => 1,
        }
    }

    /// # Safety
    /// As for `send`. The slot that is returned must be filled with `read`.
    unsafe fn post_read(&mut self, endpoint: &Endpoint, read: &mut Read) -> Result<Slot, Refusal> {
        let (info, attached) = (self.registry.info(), Some(endpoint));
        let mut pieces = [iovec { iov_base: null_mut(), iov_len: 0 }; MAX_PARTS];
        let mut descriptors = [null_mut(); MAX_PARTS];
        let mut remote = [fi_rma_iov { addr: 0, len: 0, key: 0 }; MAX_PARTS];
        let (mut count, mut room) = (0, info.endpoint().max_msg_size);
        read.len = 0;
        let earlier = read.earlier.iter().flatten();
        let earlier = earlier.flat_map(|pull| pull.parts().take(pull.source_count()));
        let parts =
            earlier.map(|part| (part, false)).chain(read.pull.parts().map(|part| (part, true)));
        for (part, is_own) in parts.take(self.most_parts()) {
            let len = part.len.min(room);
            if len == 0 {
                break;
            }
            pieces[count] = iovec { iov_base: part.start.cast(), iov_len: len };
            descriptors[count] =
                self.registry.descriptor(part.memory, attached).map_err(Refusal::Fatal)?;
            remote[count] = fi_rma_iov { addr: part.remote.address, len, key: part.remote.key };
            (count, room, read.len) =
                (count + 1, room - len, read.len + if is_own { len } else { 0 });
        }
        let slot = self.reads.posted.vacant(&self.registry, attached).map_err(Refusal::Fatal)?;
        let into = Gather { pieces: &pieces[..count], descriptors: &descriptors[..count] };
        self.drained = false;
        // SAFETY: the caller's promise. A pull's local bytes are ours for as long as it lives.
        unsafe { endpoint.read(into, &remote[..count], read.peer, slot.context()) }?;
        Ok(slot)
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
