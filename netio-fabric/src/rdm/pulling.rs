//! Frames whose bodies the receiver reads, on RDM endpoints.
//!
//! Receives are posted before anybody knows what will come, so they cannot point into a message. And
//! rxm copies a short frame through its own buffers. It moves a longer one in steps, and does not
//! survive a peer's death between two of them. Its reads go straight to the provider below it.

use netio_core::backend::{Body, Channel, Completion, Exposure, Memory, Pull, Refusal};
use netio_core::{Error, ErrorKind};

use super::endpoint::RdmEndpoint;
use super::routes::RdmBackend;

impl RdmBackend {
    /// The endpoint that the channel's peer knows us by, and so reads from.
    fn home(&mut self, channel: Channel) -> Option<&mut RdmEndpoint> {
        self.slots.get_mut(self.routes.get(channel.0)?.home)?.endpoint.as_mut()
    }

    pub(super) fn expose_body(
        &mut self,
        channel: Channel,
        number: u64,
        body: (&Body, usize),
    ) -> Result<Exposure, Refusal> {
        let home = self.home(channel).ok_or(Refusal::Busy);
        let outcome = home.and_then(|home| home.expose((channel, number), body));
        outcome.inspect_err(|refusal| self.base.retry.record_refusal(channel, refusal))
    }

    pub(super) fn release_bodies(&mut self, channel: Channel, received: u64, has_ended: bool) {
        if let Some(home) = self.home(channel) {
            home.operations_mut().exposed.release(channel, received, has_ended);
        }
    }

    pub(super) fn pin_landing(&mut self, channel: Channel, memory: &Memory) -> bool {
        let Some(endpoint) = self.endpoint(channel) else { return false };
        let pinned = endpoint.pin(memory);
        self.base.can_land(pinned)
    }

    pub(super) fn queue_pull(&mut self, channel: Channel, pull: Pull) {
        let route = self.routes.get(channel.0);
        let slot = route.and_then(|route| self.slots.get_mut(route.slot));
        let endpoint = slot.and_then(|slot| slot.endpoint.as_mut());
        match endpoint.zip(route.and_then(|route| route.entry.as_ref())) {
            Some((endpoint, entry)) => endpoint.queue_pull(channel, entry, pull),
            None => self.base.pending.push(Completion::Ready(channel)),
        }
    }

    /// For a channel that is given up.
    pub(super) fn stop_pulling(&mut self, channel: Channel) {
        self.release_bodies(channel, 0, true);
        let slot = self.routes.get(channel.0).and_then(|route| self.slots.get_mut(route.slot));
        if let Some(endpoint) = slot.and_then(|slot| slot.endpoint.as_mut()) {
            endpoint.operations_mut().forget_pulls(channel);
        }
    }

    /// Breaks the channels whose reads never complete. Giving them up then reopens their endpoint.
    pub(super) fn tick_pulls(&mut self) {
        let resources = &self.base.resources;
        let most_ticks = resources.config.peer_timeout.div_duration_f32(resources.waiter.tick);
        for endpoint in self.slots.iter_mut().filter_map(|(_, slot)| slot.endpoint.as_mut()) {
            endpoint.operations_mut().exposed.tick();
            for channel in endpoint.operations_mut().age_reads(most_ticks as u32) {
                let error =
                    Error::new(ErrorKind::Io, "a read of the peer's memory never completed");
                self.base.pending.push(Completion::Broken(channel, error));
            }
        }
    }
}
