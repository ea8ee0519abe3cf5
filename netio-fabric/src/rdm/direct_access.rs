//! Direct reads and writes on RDM endpoints.

use netio_core::Result;
use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window as DirectAccess};

use super::routes::{RdmBackend, Role};
use crate::direct_access::no_direct_access;

impl RdmBackend {
    pub(super) fn grant_access(&mut self, channel: Channel, access: DirectAccess) -> Result<Grant> {
        let slot = self.routes.get(channel.0).and_then(|route| self.slots.get_mut(route.slot));
        // An isolated peer has an endpoint that sends to it, but its reads and writes would go to
        // the listener's endpoint.
        let slot = slot.filter(|slot| !matches!(slot.role, Role::Isolated));
        let endpoint = slot.and_then(|slot| slot.endpoint.as_mut()).ok_or_else(no_direct_access)?;
        endpoint.operations_mut().grant(channel, access)
    }

    pub(super) fn withdraw_access(&mut self, id: u64, quiet: bool) {
        for endpoint in self.slots.iter_mut().filter_map(|(_, slot)| slot.endpoint.as_mut()) {
            endpoint.operations_mut().grants.withdraw(id, quiet, true);
        }
    }

    pub(super) fn post_transfer(
        &mut self,
        channel: Channel,
        transfer: Transfer,
    ) -> Result<(), Refusal> {
        let route = self.routes.get(channel.0).ok_or(Refusal::Busy)?;
        let endpoint = self.slots.get_mut(route.slot).and_then(|slot| slot.endpoint.as_mut());
        let (endpoint, entry) = endpoint.zip(route.entry.as_ref()).ok_or(Refusal::Busy)?;
        endpoint.transfer(channel, entry, transfer)
    }
}
