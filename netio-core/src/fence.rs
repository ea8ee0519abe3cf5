//! A store-load fence in two unequal halves, so that the path of each message needs no real one.
//!
//! The heavy half is `membarrier`, which interrupts every core that runs a thread of the process.
//! So it is rare, and one call serves all the links that have asked for it by then.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

use crate::sync::{Mutex, lock};
use crate::time::{MILLISECOND, Nanos};

/// The least time between two fences that nobody is waiting for.
const INTERVAL: Nanos = 100 * MILLISECOND;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The cheap half. It holds only against a heavy fence.
#[inline(always)]
pub(crate) fn light_fence() {
    // Against each other, the two halves do what two full fences would.
    #[cfg(loom)]
    loom::sync::atomic::fence(Ordering::SeqCst);
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Whether the kernel offers the heavy half.
pub(crate) fn has_heavy_fence() -> bool {
    static REGISTERED: OnceLock<bool> = OnceLock::new();
    let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
    cfg!(loom) || (*REGISTERED.get_or_init(register) && !HAS_FAILED.load(Ordering::Relaxed))
}

fn heavy_fence() {
    if cfg!(loom) {
        return light_fence();
    }
    let Err(cause) = membarrier(MembarrierCommand::PrivateExpedited) else { return };
    // Nothing relies on the call from now on. For what already does, this outwaits two ticks of the
    // slowest kernel clock: a store leaves its core's buffer far sooner, and at any interrupt.
    if !HAS_FAILED.swap(true, Ordering::Relaxed) {
        log::warn!("membarrier failed ({cause}), so each message takes a lock from now on");
    }
    std::thread::sleep(Duration::from_millis(20));
}

/// Stands for the next heavy fence that starts after it was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FenceTicket(u64);

/// The heavy fences of one reactor's links.
#[derive(Default)]
pub(crate) struct Fences(Mutex<History>);

#[derive(Default)]
struct History {
    count: u64,
    next_allowed: Nanos,
}

impl Fences {
    pub fn ticket(&self) -> FenceTicket {
        FenceTicket(lock(&self.0).count)
    }

    /// Returns once the ticket's fence has been passed. If that would take a new fence too soon after
    /// the last, and it is not `urgent`, says when to ask again instead.
    pub fn pass(&self, ticket: FenceTicket, now: Nanos, urgent: bool) -> Result<(), Nanos> {
        let mut history = lock(&self.0);
        if history.count == ticket.0 {
            if !urgent && now < history.next_allowed {
                return Err(history.next_allowed);
            }
            heavy_fence();
            *history = History { count: ticket.0 + 1, next_allowed: now + INTERVAL };
        }
        Ok(())
    }
}
