//! What a pattern asks of its reactor.

use std::time::Duration;

use crate::error::Result;
use crate::reactor::Handle;
use crate::remote::Exposed;
use crate::time::nanos;

impl Handle {
    /// Fails with [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock) on the reactor's own thread,
    /// where a wait for the reactor could never end, and in a forked child. It is cheap enough for each message.
    #[inline]
    pub fn check_may_block(&self) -> Result<()> {
        self.0.may_block()
    }

    /// True in a process that was forked from the reactor's. There, calls on the reactor's handles
    /// fail, and dropping them does nothing. A pattern asks before it takes a lock of its own, which
    /// a thread of the parent may have held.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Fails as [`Closed`](crate::ErrorKind::Closed) if [`is_inherited`](Handle::is_inherited).
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        self.0.check_process()
    }

    /// The nanoseconds since the reactor started, on the clock that its timers follow.
    #[inline]
    pub fn now_nanos(&self) -> u64 {
        self.0.clock.now()
    }

    /// What [`now_nanos`](Handle::now_nanos) will be after `timeout`, or up to 1% later, which is
    /// cheaper to find. A timeout counts as 70 years at most, so the sum cannot overflow.
    #[inline]
    pub fn deadline_nanos(&self, timeout: Duration) -> u64 {
        self.0.clock.roughly_after(nanos(timeout))
    }

    /// True if `region` was exposed on this reactor, so that its peers can reach it.
    pub fn has_exposed(&self, region: &Exposed) -> bool {
        region.is_on(&self.0.shared)
    }
}
