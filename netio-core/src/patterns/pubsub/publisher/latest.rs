//! The newest message of each tag, kept for a subscriber in the mode `Latest`.
//!
//! The messages wait here, where a newer one can replace them, and not in the link's pages. The
//! reactor sends them as a batch once the subscriber has taken the batch before.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;

use super::drops::Drops;
use crate::endpoint::Sender;
use crate::error::SendError;
use crate::memory::Span;
use crate::patterns::wait::lock;
use crate::reactor::Handle;
use crate::wire::index::Label;

/// How often the reactor looks at a queue that holds messages.
const PERIOD: Duration = Duration::from_millis(10);
/// What a queue may hold. A message beyond either limit is dropped, unless it is the only one.
const MOST_TAGS: usize = 1 << 17;
const MOST_BYTES: usize = 256 << 20;

/// Each handle of a publisher has its own, so only the reactor competes with it for the lock.
pub(super) struct LatestQueue {
    handle: Handle,
    drops: Arc<Drops>,
    /// The messages that all the queues of this subscriber have sent.
    sent: Arc<AtomicU64>,
    contents: Mutex<Contents>,
}

struct Contents {
    sender: Sender,
    /// The status and the bytes of each tag's message.
    newest: HashMap<u64, (u8, Vec<u8>)>,
    /// The tags in `newest`, starting with the one that has waited longest.
    order: VecDeque<u64>,
    spare: Vec<Vec<u8>>,
    /// The capacity of the buffers in `newest` and `spare`.
    bytes: usize,
    /// Drops that the link's counter does not have yet.
    dropped: u64,
    /// The next batch leaves once the link has delivered so many messages.
    batch_end: u64,
    has_timer: bool,
    closed: bool,
}

impl LatestQueue {
    pub fn new(
        handle: &Handle,
        sender: Sender,
        drops: Arc<Drops>,
        sent: Arc<AtomicU64>,
    ) -> Arc<LatestQueue> {
        let contents = Contents {
            sender,
            newest: HashMap::default(),
            order: VecDeque::new(),
            spare: Vec::new(),
            bytes: 0,
            dropped: 0,
            batch_end: 0,
            has_timer: false,
            closed: false,
        };
        Arc::new(LatestQueue { handle: handle.clone(), drops, sent, contents: contents.into() })
    }

    /// Keeps a copy of a message, or counts it as dropped. False if the link has closed.
    #[inline(never)]
    pub fn offer(self: &Arc<Self>, label: Label, header: &[u8], spans: &[Span<'_>]) -> bool {
        let mut contents = lock(&self.contents);
        if contents.closed {
            return false;
        }
        contents.keep(label, header, spans);
        if !mem::replace(&mut contents.has_timer, true) {
            self.start_timer();
        }
        true
    }

    fn start_timer(self: &Arc<Self>) {
        let queue = self.clone();
        self.handle.after(PERIOD, move || queue.handle_timer()).detach();
    }

    fn handle_timer(self: &Arc<Self>) {
        let mut contents = lock(&self.contents);
        if contents.sender.peer().counters().delivered >= contents.batch_end {
            self.send_batch(&mut contents);
        } else {
            contents.count_drops();
        }
        contents.has_timer = !contents.order.is_empty() && !contents.closed;
        if contents.has_timer {
            self.start_timer();
        }
    }

    /// Sends what the link has room for now, and drops the rest.
    pub fn drain(&self, closes: bool) {
        let mut contents = lock(&self.contents);
        self.send_batch(&mut contents);
        contents.dropped += contents.order.len() as u64;
        contents.count_drops();
        contents.order.clear();
        let Contents { newest, spare, .. } = &mut *contents;
        spare.extend(newest.drain().map(|(_, (_, buffer))| buffer));
        contents.closed |= closes;
    }

    fn send_batch(&self, contents: &mut Contents) {
        // The messages that were replaced are older than the batch, so their report goes first.
        contents.count_drops();
        let _ = self.drops.report(contents.sender.peer());
        let mut sent = 0;
        while let Some(&tag) = contents.order.front() {
            let (status, data) = &contents.newest[&tag];
            match contents.sender.try_send((tag, *status), data) {
                Ok(()) => sent += 1,
                Err(SendError::Full) => break,
                Err(_) => contents.dropped += 1,
            }
            contents.order.pop_front();
            contents.spare.extend(contents.newest.remove(&tag).map(|(_, buffer)| buffer));
        }
        contents.batch_end = self.sent.fetch_add(sent, Ordering::Relaxed) + sent;
        contents.sender.flush();
        contents.count_drops();
        let _ = self.drops.report(contents.sender.peer());
    }
}

impl Contents {
    fn count_drops(&mut self) {
        self.sender.peer().add_dropped(mem::take(&mut self.dropped));
    }

    fn keep(&mut self, label: Label, header: &[u8], spans: &[Span<'_>]) {
        let size = header.len() + spans.iter().map(|span| span.len()).sum::<usize>();
        let older = self.newest.get(&label.tag).map(|(_, buffer)| buffer.capacity());
        if older.is_none_or(|capacity| capacity < size) && !self.make_room(older, size) {
            self.dropped += 1;
            return;
        }
        self.dropped += u64::from(older.is_some());
        let (status, buffer) = self.newest.entry(label.tag).or_insert_with(|| {
            self.order.push_back(label.tag);
            (0, self.spare.pop().unwrap_or_default())
        });
        let capacity = buffer.capacity();
        buffer.clear();
        buffer.reserve_exact(size);
        buffer.extend_from_slice(header);
        spans.iter().for_each(|span| buffer.extend_from_slice(span));
        *status = label.status;
        self.bytes += buffer.capacity() - capacity;
    }

    /// Whether a message of `size` may be kept, in place of an `older` buffer of that capacity.
    fn make_room(&mut self, older: Option<usize>, size: usize) -> bool {
        let fits = |bytes: usize| bytes - older.unwrap_or(0) + size <= MOST_BYTES;
        while !fits(self.bytes)
            && let Some(buffer) = self.spare.pop()
        {
            self.bytes -= buffer.capacity();
        }
        let others = self.newest.len() - usize::from(older.is_some());
        others == 0 || (others < MOST_TAGS && fits(self.bytes))
    }
}
