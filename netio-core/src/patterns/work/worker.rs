//! The receiving end of work distribution.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use super::acks::Acks;
use super::context::Context;
use super::items::{Item, Items};
use super::member::Member;
use super::types::{Marker, WorkerOptions};
use super::wire::{BEGIN_RUN, Cursor, END_RUN, NEXT, NEXT_REPEATED, violation};
use crate::address::ToAddress;
use crate::endpoint::Feed;
use crate::endpoint::pattern::Service;
use crate::error::{Error, ErrorKind, Result};
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::reactor::{Handle, Signal};
use crate::wire::index::Label;

/// The most markers that may wait for the application, beside its items.
const MOST_UNREAD_MARKERS: u64 = 1 << 16;

/// Something that reached a [`Worker`].
#[derive(Debug)]
#[non_exhaustive]
pub enum WorkerEvent {
    /// A run has begun, or had before this worker joined.
    BeginOfRun(Marker),
    /// A page of items.
    Items(Items),
    /// One item, for a worker that takes them [singly](WorkerOptions::singly).
    Item(Item),
    /// Every item of the run is settled, at all workers.
    EndOfRun(Marker),
    /// The last event: the dispatcher has closed, or this worker has left.
    Closed,
    /// The last event: the link ended in any other way, or never came up.
    Lost(Error),
}

/// Takes items from one dispatcher. Threads may share it. Dropping it starts a close, with
/// [`close_timeout`](crate::Config::close_timeout).
#[must_use = "dropping a worker closes it"]
pub struct Worker {
    member: Member<WorkerEvent>,
    /// Cloned by each page that the application borrows.
    token: Arc<()>,
}

impl Worker {
    pub(in crate::patterns) fn open(
        handle: &Handle,
        address: impl ToAddress,
        options: &WorkerOptions,
    ) -> Result<Worker> {
        let acks = Acks::new(
            Context::new(handle, &options.settings),
            options.depth,
            (options.depth as u64 / 8).max(1),
        )?;
        let (feed, inbox) = handle.inbox_of(|_| None);
        let handler = WorkerHandler {
            acks: acks.clone(),
            feed,
            cursor: Cursor::default(),
            singly: options.singly.then(Arc::default),
        };
        let sender = handle.connect_with(address, &acks.context.links(Service::WORK), handler)?;
        Ok(Worker { member: Member::new(acks, sender, inbox), token: Arc::default() })
    }

    /// The dispatcher, with the link's counters.
    pub fn peer(&self) -> &Peer {
        &self.member.peer
    }

    fn hand_out(&self, mut event: WorkerEvent) -> WorkerEvent {
        match &mut event {
            WorkerEvent::Items(items) => {
                items.prepare_to_keep(&self.token);
                items.mark_seen();
            }
            WorkerEvent::Item(item) => item.mark_seen(),
            _ => {}
        }
        event
    }

    /// As [`Inbox::try_recv`](crate::Inbox::try_recv).
    pub fn try_recv(&self) -> Option<WorkerEvent> {
        self.member.inbox.try_recv().map(|event| self.hand_out(event))
    }

    /// As [`Inbox::recv`](crate::Inbox::recv).
    pub fn recv(&self, timeout: Duration) -> Result<WorkerEvent> {
        self.member.inbox.recv(timeout).map(|event| self.hand_out(event))
    }

    /// As [`Inbox::recv_async`](crate::Inbox::recv_async).
    pub async fn recv_async(&self) -> Result<WorkerEvent> {
        self.member.inbox.recv_async().await.map(|event| self.hand_out(event))
    }

    /// As [`Inbox::descriptor`](crate::Inbox::descriptor).
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.member.inbox.descriptor()
    }

    /// As [`Inbox::set_signal`](crate::Inbox::set_signal).
    pub fn set_signal(&self, signal: Signal) {
        self.member.inbox.set_signal(signal);
    }

    /// As [`Inbox::is_finished`](crate::Inbox::is_finished).
    pub fn is_finished(&self) -> bool {
        self.member.inbox.is_finished()
    }

    /// Leaves, and returns at once. Events that have not been taken are dropped, and their items
    /// go to other workers, not as repeats. The link closes when the taken items are settled, or
    /// after `timeout`.
    pub fn start_close(&self, timeout: Duration) {
        self.member.start_close(timeout);
    }

    /// As [`start_close`](Worker::start_close), and waits for the end. `Ok` means that the
    /// dispatcher has had an outcome for every item that was taken.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.member.close(timeout)
    }

    /// As [`close`](Worker::close), to `.await`.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        self.member.close_async(timeout).await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Worker(of {})", self.peer().address())
    }
}

struct WorkerHandler {
    acks: Arc<Acks>,
    feed: Feed<WorkerEvent>,
    cursor: Cursor,
    /// For a worker that takes items singly, the token that borrowed pages clone.
    singly: Option<Arc<()>>,
}

impl WorkerHandler {
    fn receive(&mut self, page: Page) -> Result<()> {
        let count = page.len() as u64;
        let first = self.cursor.pass(count)?;
        let Some((position, held)) = self.acks.arrive(count) else { return Ok(()) };
        let mut items = Items::new(page, first, position, self.acks.clone());
        if held > self.acks.depth {
            return Err(violation("it sent more items than the worker's depth"));
        }
        match &self.singly {
            Some(token) => {
                items.prepare_to_keep(token);
                while let Some(item) = items.pop_front() {
                    self.feed.push(WorkerEvent::Item(item));
                }
            }
            None => self.feed.push(WorkerEvent::Items(items)),
        }
        Ok(())
    }
}

impl Handler for WorkerHandler {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Connected(peer) => self.acks.join(&peer),
            Event::Page(page) => {
                let peer = page.peer().clone();
                self.receive(page).unwrap_or_else(|error| peer.abort(error));
            }
            Event::Writable(_) => self.acks.flush(),
            Event::Closed(..) => self.feed.push(WorkerEvent::Closed),
            Event::Lost(_, _, error) => self.feed.push(WorkerEvent::Lost(error)),
            _ => {}
        }
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        let marker = || Marker { run: label.tag, info: payload.to_vec() };
        match label.status {
            NEXT | NEXT_REPEATED => {
                self.cursor = Cursor { id: label.tag, repeat: label.status == NEXT_REPEATED };
            }
            _ if self.feed.backlog() as u64 > self.acks.depth + MOST_UNREAD_MARKERS => {
                let cause = "the worker's application does not take its run markers";
                peer.abort(Error::new(ErrorKind::OutOfResources, cause));
            }
            BEGIN_RUN => self.feed.push(WorkerEvent::BeginOfRun(marker())),
            END_RUN => self.feed.push(WorkerEvent::EndOfRun(marker())),
            _ => {}
        }
    }

    fn after_batch(&mut self) {
        self.feed.commit();
    }
}
