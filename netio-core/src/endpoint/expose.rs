//! Opening a region to a reactor's peers.

use crate::error::Result;
use crate::memory::Region;
use crate::reactor::Handle;
use crate::remote::{Access, Exposed, Exposure, Notice};

impl Handle {
    /// Lets any peer of this reactor that learns the region's [handle](Exposed::handle) use it.
    ///
    /// This fails, and drops the region, if it is read-only and `access` allows writing, or if it
    /// is [lent](Region::is_lent) and not a [view](crate::Span::to_region).
    pub fn expose(&self, region: Region, access: Access) -> Result<Exposed> {
        Exposure::open(&self.0.shared, &self.0.registry.exposures, region, access, None)
            .map(Exposed)
    }

    /// As [`expose`](Handle::expose). `on_notice` runs on the reactor's thread, once for each
    /// [notifying write](crate::Peer::write_and_notify), and must not block.
    pub fn expose_with(
        &self,
        region: Region,
        access: Access,
        on_notice: impl FnMut(Notice) + Send + 'static,
    ) -> Result<Exposed> {
        Exposure::open(
            &self.0.shared,
            &self.0.registry.exposures,
            region,
            access,
            Some(Box::new(on_notice)),
        )
        .map(Exposed)
    }
}
