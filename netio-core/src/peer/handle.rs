//! The handle to one link, shared by all threads.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::outbox::{Outbox, OutboxState};
use super::shared::Shared;
use crate::address::Address;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::notifier::Notifier;
use crate::peer::counters::{PeerCounters, TagCounters, Totals};
use crate::process::{self, Entry, ForkGuard, Inheritable};
use crate::sync::{AtomicBool, AtomicU64, Mutex, MutexGuard, Ordering, lock};
use crate::time::{Nanos, deadline, nanos};

/// The most tags that one link counts, since the peer chooses them.
const MOST_TAGS: usize = 1 << 17;

/// Names a link. No two links of a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(u64);

impl From<PeerId> for u64 {
    fn from(id: PeerId) -> u64 {
        id.0
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The other end of a link. Clones are cheap, work on any thread, and do not keep the link open.
///
/// ```no_run
/// # fn reply(page: netio_core::Page) -> netio_core::Result<()> {
/// let mut sender = page.peer().sender()?; // keep it for further replies
/// sender.try_send(0, b"thanks")?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Peer(pub(crate) Arc<PeerState>);

/// What a layer above keeps with each peer, without this layer knowing its type.
pub(crate) trait Extension: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Fills in the counters that it keeps.
    fn add_counters(&self, counters: &mut PeerCounters);
}

pub(crate) struct PeerState {
    id: PeerId,
    address: Address,
    /// Where a host that was given by name has answered, if not at `address`.
    pub reached: OnceLock<Address>,
    pub dialed: bool,
    /// Dropping its last sender does not close it.
    pub outlives_senders: AtomicBool,
    /// Notified, outside the core, when the link connects, has room again, starts to close or ends.
    pub tasks: Notifier,
    _fork_guard: ForkGuard,
    pub reactor: Arc<Shared>,
    /// The settings of its endpoint.
    pub config: Arc<Config>,
    pub name: OnceLock<String>,
    /// Why the listener first had no room for this link.
    pub lack_of_room: OnceLock<Error>,
    /// Its place in the reactor's table, which a later link may reuse.
    pub slot: usize,
    /// The link has been woken since its last service began, so there is no need to wake it again.
    pub listed: AtomicBool,
    /// The reactor will service the link at the end of its turn. Only its own thread relies on this.
    pub touched: AtomicBool,
    pub outbox: Outbox,
    /// The state of remote memory, from its first use.
    pub extension: OnceLock<Box<dyn Extension>>,
    pub introduction: OnceLock<Vec<u8>>,
    /// Messages that a publisher dropped rather than sent here.
    pub dropped: AtomicU64,
    /// With when each tag was last seen.
    tags: Mutex<HashMap<u64, (TagCounters, Nanos)>>,
}

impl Inheritable for PeerState {
    fn mark_inherited(&self) {
        self.outbox.divert_senders();
    }
}

impl Peer {
    pub(crate) fn new(
        reactor: &Arc<Shared>,
        slot: usize,
        address: Address,
        dialed: bool,
        config: Arc<Config>,
    ) -> Result<Peer> {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        let outbox = Outbox::new(reactor, &config)?;
        Ok(Peer(Arc::new_cyclic(|me: &Weak<PeerState>| PeerState {
            id: PeerId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            address,
            reached: OnceLock::new(),
            dialed,
            outlives_senders: AtomicBool::new(false),
            tasks: Notifier::default(),
            _fork_guard: ForkGuard::new(Entry::Object(me.clone())),
            reactor: reactor.clone(),
            slot,
            listed: AtomicBool::new(false),
            touched: AtomicBool::new(false),
            outbox,
            config,
            name: OnceLock::new(),
            lack_of_room: OnceLock::new(),
            extension: OnceLock::new(),
            introduction: OnceLock::new(),
            dropped: AtomicU64::new(0),
            tags: Mutex::default(),
        })))
    }

    /// Names the link.
    pub fn id(&self) -> PeerId {
        self.0.id
    }

    /// The address that we reached out to, or that the peer first reached us from. Once a link to
    /// a host name is up, it is the one that answered.
    pub fn address(&self) -> &Address {
        self.0.reached.get().unwrap_or(&self.0.address)
    }

    /// As [`Handle::is_inherited`](crate::Handle::is_inherited).
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.0.reactor.is_inherited()
    }

    /// The outbox, for a call from the application, which may be in a forked child.
    #[inline]
    pub(crate) fn lock_outbox(&self) -> Result<MutexGuard<'_, OutboxState>, SendError> {
        if self.is_inherited() { Err(SendError::Closed) } else { Ok(self.0.outbox.lock()) }
    }

    /// The [name](crate::Config::name) that the other end gave itself, with odd characters escaped.
    /// It is empty if it has none, and until the link is up.
    pub fn name(&self) -> &str {
        self.0.name.get().map_or("", String::as_str)
    }

    /// True from the end of the handshake until the link starts to close.
    pub fn is_open(&self) -> bool {
        self.lock_outbox().is_ok_and(|state| state.check_open().is_ok())
    }

    /// The largest message that the two ends agreed, or `None` before they have.
    pub fn max_message(&self) -> Option<usize> {
        let terms = self.lock_outbox().ok()?.terms;
        (terms.page_size > 0).then_some(terms.max_message)
    }

    /// The link's counts, as of the reactor's last look at it.
    pub fn counters(&self) -> PeerCounters {
        if self.is_inherited() {
            return PeerCounters::default();
        }
        let dropped = self.0.dropped.load(Ordering::Relaxed);
        let mut counters = PeerCounters { dropped, ..self.0.outbox.lock().counters };
        self.0.extension.get().inspect(|extension| extension.add_counters(&mut counters));
        counters
    }

    /// The counts of the link's first 131,072 tags, in order. Empty without
    /// [`count_tags`](crate::Config::count_tags).
    pub fn tag_counters(&self) -> Vec<(u64, TagCounters)> {
        if self.is_inherited() {
            return Vec::new();
        }
        let now = self.0.reactor.clock.now();
        let read = |(tag, (counts, seen)): (&u64, &(TagCounters, Nanos))| {
            (*tag, TagCounters { idle: Duration::from_nanos(now.saturating_sub(*seen)), ..*counts })
        };
        let mut tags: Vec<_> = lock(&self.0.tags).iter().map(read).collect();
        tags.sort_unstable_by_key(|(tag, _)| *tag);
        tags
    }

    pub(crate) fn count_tags(
        &self,
        now: Nanos,
        messages: impl Iterator<Item = (u64, usize)>,
        add: impl Fn(&mut TagCounters, u64),
    ) {
        let mut tags = lock(&self.0.tags);
        for (tag, len) in messages {
            if tags.len() < MOST_TAGS || tags.contains_key(&tag) {
                let (counts, seen) = tags.entry(tag).or_default();
                add(counts, len as u64);
                *seen = now;
            }
        }
    }

    /// The final counts, once the link has ended.
    pub fn totals(&self) -> Option<Totals> {
        self.lock_outbox().ok()?.end.as_ref().map(|(totals, _)| *totals)
    }

    /// Why the link was lost, if it was.
    pub fn error(&self) -> Option<Error> {
        let Ok(state) = self.lock_outbox() else { return Some(process::inherited()) };
        state.end.as_ref()?.1.clone().err()
    }

    /// Starts to close the link, in both directions, and returns at once. Later sends are refused.
    /// What was accepted drains, and [`Closed`](crate::Event::Closed) or
    /// [`Lost`](crate::Event::Lost) follows within `timeout`.
    pub fn start_close(&self, timeout: Duration) {
        self.end_by(self.0.reactor.clock.now() + nanos(timeout), None);
    }

    fn end_by(&self, deadline: Nanos, abort: Option<Error>) {
        if !self.is_inherited() {
            self.0.outbox.close(deadline, abort);
            self.wake();
            self.wake_tasks_soon();
        }
    }

    /// Has the tasks that await this link woken, where no lock is held.
    pub(crate) fn wake_tasks_soon(&self) {
        if self.0.tasks.is_watched() {
            let peer = self.clone();
            self.0.reactor.defer(move || peer.0.tasks.notify());
        }
    }

    /// Closes the link and waits for its end. `Ok` means that everything was delivered; after an
    /// error, [`totals`](Peer::totals) has the counts.
    pub fn close(&self, timeout: Duration) -> Result<Totals> {
        self.0.reactor.may_block().map_err(|error| error.during("close", self.address()))?;
        self.start_close(timeout);
        // The reactor keeps the deadline. The margin only matters if nobody runs it.
        let limit = deadline(timeout.saturating_add(Duration::from_secs(2)));
        match self.0.outbox.wait(limit, |state| state.end.clone()) {
            Some((totals, outcome)) => outcome.map(|()| totals),
            None => Err(Shared::unresponsive().during("close", self.address())),
        }
    }

    /// Waits until the link is ready for messages.
    pub fn wait_connected(&self, timeout: Duration) -> Result<()> {
        let connected = || self.0.introduction.get().is_some();
        if !connected() {
            self.0.reactor.may_block().map_err(|error| error.during("wait for", self.address()))?;
            self.0.outbox.wait(deadline(timeout), |state| {
                (state.check_open().is_ok() || state.end.is_some()).then_some(())
            });
        }
        match (connected(), self.totals()) {
            (true, _) => Ok(()),
            (_, Some(_)) => Err(self.explain(SendError::Closed)),
            _ => Err(self.explain(SendError::NotConnected)),
        }
    }

    /// The error for a refusal that outlasted a blocking call.
    pub(crate) fn explain(&self, refusal: SendError) -> Error {
        let error = match refusal {
            SendError::Full => Error::new(ErrorKind::TimedOut, "the link stayed full"),
            SendError::Closed => self.error().unwrap_or_else(|| refusal.into()),
            SendError::NotConnected => match self.0.lack_of_room.get() {
                Some(why) => Error::new(ErrorKind::TimedOut, format_args!("no room yet ({why})")),
                None => refusal.into(),
            },
            _ => refusal.into(),
        };
        error.during("send to", self.address())
    }

    /// Ends the link at once. The peer is told the error's cause.
    pub fn abort(&self, error: Error) {
        self.end_by(0, Some(error));
    }

    #[inline]
    pub(crate) fn is_touched(&self) -> bool {
        self.0.touched.load(Ordering::Relaxed)
    }

    /// Has the reactor look at the link at its next turn.
    #[inline]
    pub(crate) fn wake(&self) {
        let is_needless = self.0.reactor.is_own_thread() && self.is_touched();
        if !is_needless && !self.0.listed.swap(true, Ordering::AcqRel) && !self.is_inherited() {
            self.0.reactor.wake_link(self.0.slot);
        }
    }
}

impl PartialEq for Peer {
    fn eq(&self, other: &Peer) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Peer {}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Peer({} at {})", self.id(), self.address())
    }
}
