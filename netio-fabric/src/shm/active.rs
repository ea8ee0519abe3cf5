//! Polls only the connections that may have work, in turn.
//!
//! The others are parked: their peers take them to be asleep, and ring on the socket.

use std::os::fd::AsFd;
use std::time::Instant;

use netio_core::backend::{Channel, Completion};

use super::connections::ShmBackend;
use super::endpoint::ShmEndpoint;
use crate::wait::Sleep;

/// Up to this many connections stay active, since looking at one costs less than a ring.
const FEW: usize = 16;
/// A poll visits no further connection once it has this many completions, each perhaps a page.
const ENOUGH: usize = 64;

impl ShmBackend {
    #[inline]
    pub(super) fn activate(&mut self, channel: Channel) {
        if let Some(connection) = self.connections.get_mut(channel.0)
            && !std::mem::replace(&mut connection.active, true)
        {
            self.active.push_back(channel);
        }
    }

    #[inline]
    pub(super) fn poll_active(&mut self, now: Instant, completions: &mut Vec<Completion>) -> bool {
        let (mut worked, enough) = (false, completions.len() + ENOUGH);
        for _ in 0..self.active.len() {
            let Some(channel) = self.active.pop_front() else { break };
            let Some(connection) = self.connections.get_mut(channel.0) else { continue };
            self.active.push_back(channel);
            let source = (connection.origin(channel), connection.socket.as_fd());
            let endpoint = connection.endpoint.as_mut();
            worked |= endpoint.is_some_and(|endpoint| endpoint.poll(source, now, completions));
            if completions.len() >= enough {
                return true;
            }
        }
        worked
    }

    /// Asks each active endpoint whether it can `sleep`, and parks those that can and have nothing
    /// unfinished. Returns the worst answer.
    pub(super) fn park(&mut self, mut sleep: impl FnMut(&mut ShmEndpoint) -> Sleep) -> Sleep {
        let (mut worst, crowded) = (Sleep::Safe, self.active.len() > FEW);
        self.has_unfinished = false;
        self.active.retain(|channel| {
            let Some(connection) = self.connections.get_mut(channel.0) else { return false };
            let (answer, unfinished) = match &mut connection.endpoint {
                Some(endpoint) => (sleep(endpoint), endpoint.is_unfinished()),
                None => (Sleep::Safe, false),
            };
            worst = worst.max(answer);
            self.has_unfinished |= unfinished;
            connection.active = !crowded || unfinished || answer != Sleep::Safe;
            connection.active
        });
        worst
    }

    /// Parks idle connections in a reactor that is too busy to sleep.
    pub(super) fn tick_active(&mut self, now: Instant) {
        let (crowded, tick) = (self.active.len() > FEW, self.base.resources.waiter.tick);
        self.park(|endpoint| {
            endpoint.tick();
            let idle = now >= endpoint.operations().last_received + tick / 10;
            if crowded && idle { endpoint.sleep() } else { Sleep::Forbidden }
        });
    }
}
