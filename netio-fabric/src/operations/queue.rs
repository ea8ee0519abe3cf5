//! Opens a completion queue, and holds the state of the operations that report to it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use libfabric_sys::FI_EP_MSG;
use netio_core::backend::{Body, Buffer, Channel, Pool, Transfer};
use netio_core::{Result, Wait};

use super::exposed::Exposed;
use super::reads::Reads;
use super::receive::Receives;
use super::shares::SendShares;
use super::slots::Slots;
use super::target::ReceiveTarget;
use crate::diagnosis;
use crate::direct_access::Grants;
use crate::ofi::CompletionQueue;
use crate::provider::Traits;
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::wait::{Sleep, Watch};

/// The fewest receives that a provider which `holds_frames` needs for one endpoint or connection.
const FEW_RECEIVES: usize = 2;

/// The most receives that are posted for connections that share them.
const MAX_SHARED_RECEIVES: usize = 32;
/// The most receives that are posted where frames do not wait for one.
const MAX_RECEIVES: usize = 64;

/// The entries of a completion queue that serves many peers.
const QUEUE_SIZE: usize = 4096;

/// Enough pending sends to keep a connection busy.
pub(super) const SHORT_QUEUE: usize = 32;

/// The most pieces that one send is given, its head included.
pub(super) const MAX_PIECES: usize = 16;

/// What a posted send, read or write keeps alive.
pub(super) struct PendingSend {
    pub channel: Channel,
    pub body: Option<Body>,
    /// Set if this is a direct read or write, not a frame.
    pub transfer: Option<Transfer>,
    /// A copy of the frame, if the provider cannot gather it.
    pub _bounce: Option<Buffer>,
}

pub(crate) struct Operations {
    pub(super) watch: Option<Watch>,
    pub queue: Rc<CompletionQueue>,
    pub(super) sends: Slots<PendingSend>,
    pub(super) shares: SendShares,
    pub(super) receives: Receives,
    /// How many receives the next `visit` adds.
    pub(super) extra_receives: usize,
    pub grants: Grants,
    pub(super) reads: Reads,
    pub exposed: Exposed,
    pub registry: Rc<MemoryRegistry>,
    pub(super) pool: Pool,
    /// The longest frame that the provider copies at once, with no completion.
    pub(super) inject: usize,
    pub(super) traits: Traits,
    /// The most pieces that the provider takes in one send.
    pub(super) gather: usize,
    /// The links' flow-control window, in pages.
    window: usize,
    /// The last read found the queue empty, and nothing has been posted since.
    pub(super) drained: bool,
    /// The last read left a receive to be posted again.
    pub(super) deferred: bool,
    /// When a frame last arrived.
    pub last_received: Instant,
    tick: Duration,
    /// A failure to post receives has been logged.
    pub(super) warned: bool,
}

impl Drop for Operations {
    fn drop(&mut self) {
        if self.queue.close_failed() {
            self.sends.leak();
            self.reads.posted.leak();
            std::mem::forget(std::mem::take(&mut self.exposed));
            self.receives.slots.leak();
            std::mem::forget((std::mem::take(&mut self.grants), self.registry.clone()));
        }
    }
}

impl Operations {
    /// For one endpoint, which keeps receives posted for frames that may come at any time.
    pub fn for_endpoint(registry: Rc<MemoryRegistry>, resources: &Resources) -> Result<Operations> {
        let wanted = resources.traits.held_receives;
        let depth = wanted.min(resources.pool.counters().pages / 64).max(FEW_RECEIVES);
        Operations::keeping_receives_posted(registry, resources, (depth, depth), 0)
    }

    /// For receives that connections share: see `share_among`. `Waiter::ready` reports the queue as
    /// `key`.
    pub fn for_shared_receives(
        registry: Rc<MemoryRegistry>,
        resources: &Resources,
        key: u64,
    ) -> Result<Operations> {
        let max_depth = Operations::max_shared_receives(resources);
        let depths = (FEW_RECEIVES.min(max_depth), max_depth);
        Operations::keeping_receives_posted(registry, resources, depths, key)
    }

    /// As `for_shared_receives`, for a further queue. It is served by `visit`, from the pages that
    /// the first has reserved.
    pub fn for_visits(
        registry: Rc<MemoryRegistry>,
        resources: &Resources,
        key: u64,
    ) -> Result<Operations> {
        let receives =
            Receives::single(&resources.pool, Operations::max_shared_receives(resources))?;
        Operations::open(registry, resources, receives, 256, Some(key))
    }

    pub fn max_shared_receives(resources: &Resources) -> usize {
        (resources.pool.counters().pages / 8).min(MAX_SHARED_RECEIVES)
    }

    /// The depths apply to a provider that `holds_frames`. Any other gets a fixed number.
    fn keeping_receives_posted(
        registry: Rc<MemoryRegistry>,
        resources: &Resources,
        (depth, max_depth): (usize, usize),
        key: u64,
    ) -> Result<Operations> {
        let Resources { config, pool, traits, .. } = resources;
        let receives = if traits.holds_frames {
            Receives::new(pool, depth, max_depth).map(|it| it.for_frames_up_to(traits.max_frame))
        } else {
            let depth = config.window.clamp(8, MAX_RECEIVES).min(pool.counters().pages / 8);
            Receives::new(pool, depth, depth)
        };
        // A wait descriptor costs a little on each frame.
        let key = (config.wait != Wait::Spin).then_some(key);
        Operations::open(registry, resources, receives?, QUEUE_SIZE, key)
    }

    /// Posts receives only for the frames that it is told to `expect`.
    pub fn on_demand(registry: Rc<MemoryRegistry>, resources: &Resources) -> Result<Operations> {
        Operations::open(registry, resources, Receives::on_demand(&resources.pool)?, 256, Some(0))
    }

    /// With a `key`, the queue's descriptor is watched, if the provider has one.
    pub(super) fn open(
        registry: Rc<MemoryRegistry>,
        resources: &Resources,
        receives: Receives,
        size: usize,
        key: Option<u64>,
    ) -> Result<Operations> {
        let Resources { config, pool, traits, waiter } = resources;
        let open = |with_descriptor| CompletionQueue::open(&registry.domain, size, with_descriptor);
        let queue = open(key.is_some()).or_else(|error| match error.code {
            libc::ENOSYS | libc::EINVAL | libc::EOPNOTSUPP => open(false),
            _ => Err(error),
        });
        let queue = queue.map_err(|error| match error.code {
            libc::ENOMEM if traits.rdma => diagnosis::pin_error("a completion queue", error),
            _ => error.into(),
        })?;
        let watch = match (queue.descriptor(), key) {
            (Some(descriptor), Some(key)) => {
                Some(waiter.watch_as(descriptor.try_clone_to_owned()?, key)?)
            }
            _ => None,
        };
        let info = registry.info();
        let part = (info.send().size / 8).max(SHORT_QUEUE);
        let (queue_limit, channel_limit) = match (info.endpoint().type_, traits.stalls_spread) {
            (FI_EP_MSG, false) => (usize::MAX, usize::MAX),
            // Each connection has its own send queue, but all share the completion queue.
            (FI_EP_MSG, true) => (size - MAX_RECEIVES, part),
            (_, false) => (SHORT_QUEUE, SHORT_QUEUE),
            (_, true) => (part, part),
        };
        let shares = SendShares::new(queue_limit, channel_limit, pool.buffer_size());
        Ok(Operations {
            watch,
            queue,
            sends: Slots::new(),
            grants: Grants::default(),
            reads: Reads::new(),
            exposed: Exposed::new(info.endpoint().type_ != FI_EP_MSG),
            shares,
            receives,
            extra_receives: 0,
            pool: pool.clone(),
            inject: info.send().inject_size,
            traits: *traits,
            gather: info.send().iov_limit.clamp(1, MAX_PIECES),
            window: config.window,
            drained: false,
            deferred: false,
            last_received: Instant::now(),
            tick: waiter.tick,
            warned: false,
            registry,
        })
    }

    /// For shared receives: says how many connections they serve. A provider that `holds_frames`
    /// needs one for each, and any more would only push the pages out of the cache.
    #[inline]
    pub fn share_among(&mut self, connections: usize) {
        if self.traits.holds_frames {
            self.receives.limit(connections + 1);
        }
    }

    /// Bounds the receives that so many `peers` can hold with frames that they never finish.
    pub(super) fn allow_for(&mut self, peers: usize) {
        self.receives.max_taken = (peers + 2) * self.window;
    }

    /// Housekeeping, for a queue that serves this many `peers`.
    pub fn tick(&mut self, target: ReceiveTarget<'_>, now: Instant, peers: usize) {
        self.registry.sweep();
        self.allow_for(peers);
        if self.traits.holds_frames && now >= self.last_received + self.tick {
            self.receives.probe(target);
            self.drained = false;
        }
    }

    /// How many receives were taken by a frame before `time`, and still wait for the rest of it.
    pub fn stuck_since(&self, time: Instant) -> usize {
        self.receives.stuck_since(time)
    }

    /// True if no receive can be posted although there are pages. rxm never frees the entry of a
    /// receive that failed, so enough broken connections use up its queue.
    pub fn cannot_receive(&self) -> bool {
        self.receives.is_exhausted() && self.receives.is_blocked()
    }

    pub fn sleep(&self) -> Sleep {
        let has_work = !self.drained || self.shares.can_call() || self.reads.has_work();
        if has_work || !self.queue.try_wait() {
            Sleep::Forbidden
        } else if self.watch.is_none() || self.receives.needs_more() || self.reads.is_held_up() {
            Sleep::Unsignalled
        } else {
            Sleep::Safe
        }
    }
}
