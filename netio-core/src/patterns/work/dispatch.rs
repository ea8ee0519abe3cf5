//! A dispatcher's state machine: its workers' links, its run markers and its ledger.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::intake::Intake;
use super::ledger::Ledger;
use super::role::{Output, Role};
use super::scheduler::{Given, Scheduler, Verdict};
use super::store::Store;
use super::types::{DispatcherEvent, FailedItem, Marker, WorkCounts};
use super::wire::{BEGIN_RUN, Cursor, END_RUN, violation};
use crate::endpoint::Sender;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::{NEVER, Nanos};
use crate::peer::Peer;
use crate::peer::event::Event;
use crate::wire::index::Label;

/// The most markers that wait for earlier items, and that wait for room on one link.
pub const MOST_MARKERS: usize = 4096;

struct WorkerLink {
    sender: Sender,
    joined: bool,
    cursor: Cursor,
    /// Markers that found the link full, each with the status of its note.
    markers: VecDeque<(u8, Marker)>,
    needs_flush: bool,
}

impl WorkerLink {
    fn send_markers(&mut self) -> Result<(), SendError> {
        while let Some((status, marker)) = self.markers.front() {
            self.sender.peer().send_note((marker.run, *status), &marker.info)?;
            self.markers.pop_front();
        }
        Ok(())
    }

    fn mark(&mut self, status: u8, marker: &Marker) {
        self.markers.push_back((status, marker.clone()));
        if self.send_markers().is_err() && self.markers.len() > MOST_MARKERS {
            self.markers.clear();
            self.sender.peer().abort(violation("it does not take its run markers"));
        }
    }

    fn send(
        &mut self,
        ids: &mut Range<u64>,
        repeat: bool,
        store: &mut Store,
    ) -> Result<(), SendError> {
        self.send_markers()?;
        let cursor = Cursor { id: ids.start, repeat };
        if cursor != self.cursor {
            self.sender.peer().send_note(cursor.label(), &[])?;
        }
        let result = store.send(ids, &mut self.sender);
        self.cursor = Cursor { id: ids.start, repeat };
        result
    }
}

pub struct Dispatch {
    intake: Intake,
    store: Store,
    scheduler: Scheduler,
    links: BTreeMap<u64, WorkerLink>,
    unflushed: Vec<u64>,
    /// Markers that wait until the items below their id are settled.
    pub markers: VecDeque<(u64, u8, Marker)>,
    /// The begin marker that the workers have, for those that join later.
    run: Option<Marker>,
    pub close_by: Nanos,
    pub counts: WorkCounts,
    ledger: Ledger<WorkCounts>,
}

impl Dispatch {
    pub fn new(intake: Intake, scheduler: Scheduler, ledger: Ledger<WorkCounts>) -> Dispatch {
        Dispatch {
            intake,
            store: Store::default(),
            scheduler,
            links: BTreeMap::new(),
            unflushed: Vec::new(),
            markers: VecDeque::new(),
            run: None,
            close_by: NEVER,
            counts: WorkCounts::default(),
            ledger,
        }
    }

    pub fn start_close(&mut self, deadline: Nanos) {
        self.intake.shut(&mut self.store);
        self.close_by = self.close_by.min(deadline);
    }

    fn remove(&mut self, worker: Peer, error: Option<Error>, out: &mut Output<DispatcherEvent>) {
        self.links.remove(&worker.id().into());
        let Some(held_items) = self.scheduler.remove(worker.id().into(), out.close) else { return };
        let abandoned = || Error::new(ErrorKind::PeerLost, "the worker closed with items undone");
        let error = error.or_else(|| (held_items && !out.close).then(abandoned));
        self.counts.workers_lost += u64::from(error.is_some());
        out.events.push(DispatcherEvent::Left { worker, error });
    }

    fn settle(&mut self, events: &mut Vec<DispatcherEvent>) {
        for (ids, verdict) in self.scheduler.settled.drain(..) {
            let count = ids.end - ids.start;
            if let Verdict::Failed(cause) = verdict {
                self.counts.failed += count;
                events.extend(ids.clone().map(|id| {
                    let (Label { tag, status, .. }, data) = self.store.copy(id);
                    DispatcherEvent::Failed(FailedItem { id, tag, status, data, cause })
                }));
            } else {
                self.counts.done += count;
            }
            self.store.settle(ids, !matches!(verdict, Verdict::Failed(_)));
        }
    }

    fn pass_markers(&mut self, events: &mut Vec<DispatcherEvent>) {
        let settled = self.counts.done + self.counts.failed;
        while self.markers.front().is_some_and(|(id, ..)| *id == settled) {
            let Some((_, status, marker)) = self.markers.pop_front() else { break };
            let workers = self.links.values_mut().filter(|link| link.joined);
            workers.for_each(|link| link.mark(status, &marker));
            events.extend((status == END_RUN).then_some(DispatcherEvent::EndOfRun(marker.run)));
            self.run = (status == BEGIN_RUN).then_some(marker);
        }
    }

    fn assign(&mut self, now: Nanos) {
        let end = self.markers.front().map_or(u64::MAX, |(id, ..)| *id).min(self.store.end);
        self.scheduler.assign(now, end, |worker, mut ids, repeat| {
            let Some(link) = self.links.get_mut(&worker) else { return Given::Blocked(0) };
            if !std::mem::replace(&mut link.needs_flush, true) {
                self.unflushed.push(worker);
            }
            let first = ids.start;
            match (link.send(&mut ids, repeat, &mut self.store), ids.start - first) {
                (Err(SendError::TooLarge { .. } | SendError::OutOfMemory), 0) => Given::TooLarge,
                (Err(SendError::Full | SendError::Closed), count) | (_, count @ 0) => {
                    Given::Blocked(count)
                }
                (_, count) => Given::Some(count),
            }
        });
        for worker in self.unflushed.drain(..) {
            let Some(link) = self.links.get_mut(&worker) else { continue };
            link.needs_flush = false;
            link.sender.flush();
        }
    }

    fn report(&mut self, events: &mut Vec<DispatcherEvent>) {
        let keys = self.store.keys.drain(..);
        events.extend(keys.map(|(key, done)| DispatcherEvent::Returned { key, done }));
        let counts = &mut self.counts;
        (counts.offered, counts.repeated) = (self.store.end, self.scheduler.repeated);
        counts.unsettled = counts.offered - counts.done - counts.failed;
        counts.workers = self.scheduler.workers();
        self.ledger.publish(*counts);
    }
}

impl Role for Dispatch {
    type Event = DispatcherEvent;

    fn handle(&mut self, event: Event, out: &mut Output<DispatcherEvent>) -> Result<()> {
        match event {
            Event::Connected(peer) => {
                let link = WorkerLink {
                    sender: peer.sender()?,
                    joined: false,
                    cursor: Cursor::default(),
                    markers: VecDeque::new(),
                    needs_flush: false,
                };
                self.links.insert(peer.id().into(), link);
            }
            Event::Writable(peer) => {
                let link = self.links.get_mut(&peer.id().into());
                if link.is_some_and(|link| link.send_markers().is_ok()) {
                    self.scheduler.unblock(peer.id().into());
                }
            }
            Event::Returned { key, .. } => self.store.end_send(key),
            Event::Closed(peer, _) => self.remove(peer, None, out),
            Event::Lost(peer, _, error) => self.remove(peer, Some(error), out),
            _ => {}
        }
        Ok(())
    }

    fn handle_note(
        &mut self,
        peer: &Peer,
        label: Label,
        payload: &[u8],
        out: &mut Output<DispatcherEvent>,
    ) -> Result<()> {
        let Some(link) = self.links.get_mut(&peer.id().into()) else { return Ok(()) };
        if self.scheduler.handle_note(peer.id().into(), label, payload)? {
            link.joined = true;
            self.run.iter().for_each(|begin| link.mark(BEGIN_RUN, begin));
            out.events.push(DispatcherEvent::Joined(peer.clone()));
        }
        Ok(())
    }

    fn advance(&mut self, now: Nanos, out: &mut Output<DispatcherEvent>) -> Nanos {
        let flush_due = self.intake.pass_on(&mut self.store, now);
        if !out.close {
            self.scheduler.expire(now);
        }
        loop {
            self.settle(&mut out.events);
            self.pass_markers(&mut out.events);
            if !out.close {
                self.assign(now);
            }
            if self.scheduler.settled.is_empty() {
                break;
            }
        }
        self.report(&mut out.events);
        if self.intake.reclaim(&mut self.store) {
            out.events.push(DispatcherEvent::Writable);
        }
        if self.close_by != NEVER {
            let has_markers = || self.links.values().any(|link| !link.markers.is_empty());
            out.close |= now >= self.close_by || (self.counts.unsettled == 0 && !has_markers());
        }
        if out.close { NEVER } else { flush_due.min(self.scheduler.due()).min(self.close_by) }
    }

    fn holdups(&self) -> Vec<String> {
        let name = |worker| self.links.get(&worker).map(|link| link.sender.peer());
        self.scheduler.holdup("worker", name).into_iter().collect()
    }

    fn stop(&mut self, out: &mut Output<DispatcherEvent>) {
        self.start_close(0);
        self.settle(&mut out.events);
        self.links.clear();
        self.store.abandon();
        self.report(&mut out.events);
        out.events.push(DispatcherEvent::Closed(self.counts));
    }
}
