//! Direct reads and writes on RDM endpoints.

use netio_core::Result;
use netio_core::backend::{Channel, Grant, Refusal, Transfer, Window};

use super::{Connectionless, Role};
use crate::windows::indirect;

impl Connectionless {
    pub(super) fn open_window(&mut self, channel: Channel, window: Window) -> Result<Grant> {
        let post = self.routes.get(channel.0).and_then(|route| self.posts.get_mut(route.post));
        // An isolated peer hears from a helper, but its own operations would go to the listener.
        let post = post.filter(|post| !matches!(post.role, Role::Helper));
        let station = post.and_then(|post| post.station.as_mut()).ok_or_else(indirect)?;
        station.traffic_mut().grant(channel, window)
    }

    pub(super) fn close_window(&mut self, id: u64, quiet: bool) {
        for station in self.posts.iter_mut().filter_map(|(_, post)| post.station.as_mut()) {
            station.traffic_mut().windows.withdraw(id, quiet, true);
        }
    }

    pub(super) fn post(&mut self, channel: Channel, transfer: Transfer) -> Result<(), Refusal> {
        let route = self.routes.get(channel.0).ok_or(Refusal::Busy)?;
        let station = self.posts.get_mut(route.post).and_then(|post| post.station.as_mut());
        let (station, entry) = station.zip(route.entry.as_ref()).ok_or(Refusal::Busy)?;
        station.transfer(channel, entry, transfer)
    }
}
