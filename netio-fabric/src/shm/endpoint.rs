//! One end of a connection: an endpoint with a single peer, and the control words that they share.

use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Instant;

use libfabric_sys::fi_addr_t;
use netio_core::Result;
use netio_core::backend::{
    Announcement, Body, Channel, Completion, Landing, MAX_HEAD, Origin, Refusal,
};
use rustix::net::{self, SendFlags};

use super::control::{End, SharedControl};
use super::deferred_close::{DeferredClose, PairedEndpoint};
use super::files::ConnectionId;
use super::placing::{Expect, Placing};
use super::room;
use crate::ofi::{AddressVector, Endpoint, Info};
use crate::operations::{Destination, Operations, ReceiveTarget};
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::skeleton::connection_closed;
use crate::wait::Sleep;

/// The peer copies all that is posted in one go. Keeping that short lets both ends work at once.
/// It is counted in pages' worth of bytes, so that a link with short frames gets its share.
const MAX_PENDING_PAGES: usize = 4;
/// The most receives to post at a time, however many frames the peer claims to have sent.
const MAX_EXPECTED: u64 = 128;

pub(super) struct ShmEndpoint {
    // The order matters. `control` is closed before the memory of sends is freed, and the
    // endpoint goes last.
    control: SharedControl,
    operations: Operations,
    vector: Rc<AddressVector>,
    endpoint: PairedEndpoint,
    pub placing: Placing,
    peer: Option<fi_addr_t>,
    pub id: ConnectionId,
    end: End,
    /// In bytes.
    max_pending: usize,
    /// How many of the peer's notifications and frames have been handled.
    notifications: u64,
    frames: u64,
    /// The provider may have work, whatever the peer does.
    needs_poll: bool,
    /// A send found the provider lock held.
    waits_for_lock: bool,
    asleep: bool,
    /// A frame has arrived, so each end has mapped the other.
    has_received: bool,
}

impl ShmEndpoint {
    pub fn open(
        id: ConnectionId,
        control: SharedControl,
        end: End,
        info: &Info,
        resources: &Resources,
    ) -> Result<ShmEndpoint> {
        let deferred_close = DeferredClose::of(id);
        // A peer in this process that closes from now on leaves its endpoint to `deferred_close`.
        if control.is_closed() {
            return Err(connection_closed());
        }
        let mut info = info.clone();
        info.set_source(&id.address(end));
        let operations = Operations::on_demand(MemoryRegistry::open(&info)?, resources)?;
        let domain = &operations.registry.domain;
        let vector = AddressVector::open(domain)?;
        let endpoint = room::open_allocated(&id.file(end), end, resources, || {
            Endpoint::connectionless(domain, &info, &operations.queue, &vector)
        })?;
        Ok(ShmEndpoint {
            control,
            operations,
            vector,
            // SAFETY: the domain is this endpoint's alone, and the fields above are dropped first.
            endpoint: unsafe { PairedEndpoint::new(endpoint, deferred_close) },
            placing: Placing::default(),
            peer: None,
            id,
            end,
            max_pending: MAX_PENDING_PAGES * resources.config.page_size,
            notifications: 0,
            frames: 0,
            needs_poll: false,
            waits_for_lock: false,
            asleep: false,
            has_received: false,
        })
    }

    /// Adds the peer to the address vector. Call once the peer's endpoint exists.
    pub fn join(&mut self) -> Result<()> {
        let peer = *self.peer.insert(self.vector.insert(&self.id.address(self.end.other()))?);
        // On 2.6, an endpoint that has had no connection request from a peer in its own process
        // crashes on that peer's first long frame. A first send makes the request, and is refused.
        // No lock is needed, since the dialer does not call the provider yet.
        if matches!(self.end, End::Listener) && self.endpoint.peer_is_in_this_process() {
            // SAFETY: the peer has just been inserted.
            let sent = unsafe { self.endpoint.inject(&[], peer, None) };
            sent.into_iter().for_each(|()| self.control.count_frame());
        }
        Ok(())
    }

    pub fn peer_is_in_this_process(&self) -> bool {
        self.endpoint.peer_is_in_this_process()
    }

    pub fn is_joined(&self) -> bool {
        self.peer.is_some()
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    #[inline]
    fn notify_peer(&self, socket: BorrowedFd<'_>) {
        if self.control.notify() {
            // If this fails, the socket is closed, or full of earlier wake-ups.
            let _ = net::send(socket, &[0], SendFlags::NOSIGNAL);
        }
    }

    #[inline]
    pub fn send(
        &mut self,
        (channel, socket): (Channel, BorrowedFd<'_>),
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        // The provider's queue is bounded, so a control frame needs no completion.
        let body = body.filter(|body| body.pieces().len() > 0);
        let has_room = body.is_none_or(|body| {
            self.operations.pending() * (head.len() + body.len()) < self.max_pending
        });
        let peer = self.peer.filter(|_| has_room).ok_or(Refusal::Busy)?;
        let Some(lock) = self.control.try_lock() else {
            self.waits_for_lock = true;
            return Err(Refusal::Busy);
        };
        let to = Destination { channel, endpoint: &self.endpoint, peer, data: None };
        // SAFETY: this is the queue's only endpoint, and it has the peer. It is never driven once
        // `operations` is gone, and the closed `control` makes the peer drop what it reads from
        // then on.
        let outcome = unsafe { self.operations.send(to, head, body) };
        if outcome.is_ok() {
            let len = head.len() + body.map_or(0, Body::len);
            if Announcement::of(head, len).is_some() {
                self.control.note_piece(head, len);
            }
            self.control.count_frame();
        }
        drop(lock);
        self.needs_poll |= outcome.is_err() || body.is_some();
        self.notify_peer(socket);
        outcome
    }

    #[inline]
    pub fn poll(
        &mut self,
        (origin, socket): (Origin, BorrowedFd<'_>),
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        if std::mem::take(&mut self.asleep) {
            self.control.set_asleep(false);
        }
        if self.waits_for_lock && self.control.is_unlocked() {
            self.waits_for_lock = false;
            completions.extend(origin.connection.map(Completion::Ready));
        }
        let notifications = self.control.notifications();
        let notified = std::mem::replace(&mut self.notifications, notifications) != notifications;
        self.needs_poll |= notified
            && (!self.has_received || self.control.frames() != self.frames || self.is_unfinished());
        self.needs_poll && self.poll_provider((origin, socket), now, completions)
    }

    /// As `Backend::place`.
    pub fn place(&mut self, landing: Option<Landing>) {
        self.placing.place(landing);
        self.needs_poll = true;
    }

    #[inline]
    pub fn is_unfinished(&self) -> bool {
        self.operations.expected() + self.operations.pending() > 0
    }

    /// Posts receives for the frames that the peer has announced, and reads completions.
    fn poll_provider(
        &mut self,
        (origin, socket): (Origin, BorrowedFd<'_>),
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> bool {
        let Some(lock) = self.control.try_lock() else { return false };
        let Some(channel) = origin.connection else { return false };
        let (expected, before) = (self.operations.expected() as u64, completions.len());
        let unposted = self.control.frames().wrapping_sub(self.frames);
        let frames = (self.frames, unposted.min(MAX_EXPECTED - expected));
        let (more, place) =
            match self.placing.plan((channel, &self.control), frames, expected == 0, completions) {
                Expect::Frames(count) => (count, None),
                Expect::Piece(place) => (1, Some(place)),
            };
        // Where it cannot read the sender's memory, the provider would copy the piece to its heap.
        if self.placing.is_announced() && !self.is_unfinished() {
            self.needs_poll = false;
            return completions.len() > before;
        }
        self.frames = self.frames.wrapping_add(more);
        let (target, first) = (ReceiveTarget::Endpoint(&self.endpoint), completions.len());
        // SAFETY: as in `send`. `placing` keeps the place until no receive is posted.
        let (posted, worked) = unsafe {
            let posted = self.operations.expect(target, more as usize, place);
            (posted, self.operations.poll(target, now, completions, |_| Some(origin)))
        };
        drop(lock);

        let longest = completions[first..].iter().filter_map(length).max();
        if longest.is_some() && !std::mem::replace(&mut self.has_received, true) {
            self.id.remove_files();
        }
        // Longer frames are read straight from the sender's memory, which the sender may reuse as
        // soon as it has closed.
        let copied = self.operations.registry.info().send().inject_size;
        if longest > Some(copied) && self.control.is_closed() {
            completions
                .extract_if(first.., |completion| length(completion) > Some(copied))
                .for_each(drop);
        }
        if self.operations.expected() == 0 {
            self.placing.finish(channel, completions, first);
        }
        let (unfinished, worked) = (self.is_unfinished(), worked || first > before);
        let has_more = more < unposted && !self.placing.is_announced();
        self.needs_poll = !posted || worked && (unfinished || has_more);
        if unfinished || longest > Some(MAX_HEAD) {
            self.notify_peer(socket);
        }
        worked
    }

    /// Takes the last frames of a peer that has gone.
    pub fn finish(&mut self, source: (Origin, BorrowedFd<'_>), completions: &mut Vec<Completion>) {
        self.control.close();
        self.placing.stop();
        for _ in 0..MAX_EXPECTED {
            let waiting = self.control.frames() != self.frames || self.operations.expected() > 0;
            if !(waiting && self.poll_provider(source, Instant::now(), completions)) {
                break;
            }
        }
    }

    /// Polls unfinished operations again, in case a notification was missed.
    pub fn tick(&mut self) {
        self.needs_poll |= self.is_unfinished();
    }

    pub fn sleep(&mut self) -> Sleep {
        self.asleep = true;
        self.control.set_asleep(true);
        let waits = self.needs_poll || self.waits_for_lock;
        if self.control.notifications() != self.notifications || waits && self.control.is_unlocked()
        {
            Sleep::Forbidden
        } else if waits {
            Sleep::Unsignalled
        } else {
            Sleep::Safe
        }
    }
}

fn length(completion: &Completion) -> Option<usize> {
    match completion {
        Completion::Received(_, buffer) => Some(buffer.len()),
        _ => None,
    }
}
