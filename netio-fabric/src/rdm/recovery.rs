//! Reopens RDM endpoints, to recover the memory of operations that will never complete.
//!
//! A send to a dead or frozen peer may never complete, and nor may a receive that such a peer has
//! begun. Only closing the endpoint ends them. Its other links then resend what they lost.

use std::time::Instant;

use netio_core::backend::{Channel, Completion};
use netio_core::{Error, ErrorKind};

use super::routes::{RdmBackend, Role};
use crate::direct_access::Grants;

impl RdmBackend {
    /// Ticks each endpoint, and restarts those that are missing, unused or stuck.
    pub(super) fn restart_stuck_endpoints(&mut self, now: Instant) {
        let long_ago = now.checked_sub(2 * self.base.resources.config.peer_timeout);
        let mut stuck = Vec::new();
        for (key, slot) in self.slots.iter_mut() {
            let Some(endpoint) = &mut slot.endpoint else {
                stuck.push(key);
                continue;
            };
            endpoint.tick(now);
            let unused = endpoint.peers() == 0 && !matches!(slot.role, Role::Listener(_));
            // A few lost pages are not worth disturbing other peers for.
            let tolerated =
                if endpoint.peers() == 0 { 0 } else { self.base.resources.config.window };
            let quiet =
                now >= endpoint.operations().last_received + self.base.resources.waiter.tick;
            if unused
                || (quiet && endpoint.operations().cannot_receive())
                || endpoint.operations().exposed.holds_retired_memory()
                || endpoint.operations().grants.channels_to_close().next().is_some()
                || long_ago.is_some_and(|time| endpoint.operations().stuck_since(time) > tolerated)
            {
                stuck.push(key);
            }
        }
        stuck.into_iter().for_each(|slot| self.restart(slot));
    }

    /// Removes disconnected channels, once their last frames have had a moment to leave.
    pub(super) fn forget_routes(&mut self, now: Instant) {
        while let Some(channel) = self.base.pop_lingered(now) {
            let Some(route) = self.routes.remove(channel.0) else { continue };
            let endpoint = self.slots.get_mut(route.slot).and_then(|slot| slot.endpoint.as_mut());
            match (endpoint, route.entry) {
                (Some(endpoint), _) if endpoint.operations().is_sending(channel) => {
                    self.restart(route.slot)
                }
                (Some(endpoint), Some(entry)) => {
                    endpoint.operations_mut().forget(channel);
                    endpoint.remove(entry);
                }
                _ => {}
            }
        }
    }

    fn close_endpoint(&mut self, slot: u64) -> Grants {
        let Some(endpoint) = self.slots.get_mut(slot).and_then(|slot| slot.endpoint.take()) else {
            return Grants::default();
        };
        self.base.pending.extend(endpoint.operations().waiting().map(Completion::Ready));
        for (_, route) in self.routes.iter_mut().filter(|(_, route)| route.slot == slot) {
            route.entry = None;
        }
        endpoint.close()
    }

    pub(super) fn close_slot(&mut self, slot: u64) {
        self.close_endpoint(slot);
        self.slots.remove(slot);
        for key in self.routes.select(|route| route.slot == slot && !route.disconnected) {
            let error = Error::new(ErrorKind::Io, "the endpoint was closed to free a stuck frame");
            self.base.pending.push(Completion::Broken(Channel(key), error));
        }
    }

    /// Closes an endpoint, and opens another if its channels need it.
    ///
    /// A listener must get its address back. A dialer's links redial instead, since a peer that
    /// has not seen the old connection end would reject a new one from the same address.
    pub(super) fn restart(&mut self, key: u64) {
        let routes = self.routes.select(|route| route.slot == key && !route.disconnected);
        let Some(slot) = self.slots.get(key) else { return };
        let (interface, was_open) = (slot.interface.clone(), slot.endpoint.is_some());
        let socket = match slot.role {
            // The provider would give this listener another address, where no peer would find it.
            Role::Listener(None) => return,
            Role::Listener(socket) => socket,
            Role::Isolated | Role::Reply if !routes.is_empty() => None,
            _ => return self.close_slot(key),
        };
        let grants = self.close_endpoint(key);
        let opened = self.open(&interface, socket);
        let Some(slot) = self.slots.get_mut(key) else { return };
        let endpoint = match opened {
            Ok(opened) => slot.endpoint.insert(opened),
            Err(error) if was_open => {
                return log::warn!("links stall until their endpoint can be reopened: {error}");
            }
            Err(_) => return,
        };
        let operations = endpoint.operations_mut();
        // SAFETY: `close_endpoint` has closed the endpoint of these grants.
        unsafe { operations.grants.take_over(&operations.registry, grants) };
        log::debug!("reopened an endpoint to free a stuck frame");
        for key in routes {
            let Some(route) = self.routes.get_mut(key) else { continue };
            match endpoint.insert(&route.peer) {
                Ok(entry) => route.entry = Some(entry),
                Err(error) => self.base.pending.push(Completion::Broken(Channel(key), error)),
            }
        }
    }
}
