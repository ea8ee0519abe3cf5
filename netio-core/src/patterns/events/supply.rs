//! A source's state machine: it announces its fragments, answers fetches, and releases.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::types::{SourceCounts, SourceEvent};
use super::wire::{ALREADY_RELEASED, ANSWERED, Announcement, FETCH, JOIN, MOST_ANNOUNCED, RELEASE};
use crate::endpoint::Sender;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::{NEVER, Nanos};
use crate::patterns::work::holdup::timed_out;
use crate::patterns::work::intake::Intake;
use crate::patterns::work::ledger::Ledger;
use crate::patterns::work::role::{Output, Role, RoleHandler};
use crate::patterns::work::store::Store;
use crate::patterns::work::wire::{MAX_DEPTH, take, violation};
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::wire::index::Label;

struct Fetch {
    numbers: Range<u64>,
    /// The fragments that are still to be sent, once the answer has begun.
    ids: Option<Range<u64>>,
}

struct BuilderLink {
    sender: Sender,
    fetches: VecDeque<Fetch>,
}

impl BuilderLink {
    fn answer(&mut self, store: &mut Store, settled_below: u64) -> Result<(), SendError> {
        while let Some(Fetch { numbers, ids }) = self.fetches.front_mut() {
            let mut status = ALREADY_RELEASED;
            if numbers.start >= settled_below {
                let ids =
                    ids.get_or_insert_with(|| store.find(numbers.start)..store.find(numbers.end));
                store.send(ids, &mut self.sender)?;
                status = ANSWERED;
            }
            self.sender.peer().send_note((numbers.start, status), &[])?;
            self.fetches.pop_front();
        }
        Ok(())
    }
}

pub struct Supply {
    intake: Intake,
    store: Store,
    builders: BTreeMap<u64, BuilderLink>,
    /// The builders with fetches to answer, whose links may have room.
    asking: Vec<u64>,
    coordinator: Option<Sender>,
    /// Our number, until the coordinator has been told it, and our URL, once that is known.
    joining: Option<u32>,
    pub url: Option<String>,
    /// The id after the announced fragments, and after those of each unreleased announcement.
    announced: u64,
    announcements: VecDeque<u64>,
    told_horizon: u64,
    /// A horizon to announce, once so many fragments have been.
    pub horizon: (u64, u64),
    drain_time: Duration,
    holdups_at_close: Vec<String>,
    pub close_by: Nanos,
    pub error: Option<Error>,
    pub counts: SourceCounts,
    ledger: Ledger<SourceCounts>,
}

type Out = Output<SourceEvent>;

impl Supply {
    pub fn new(intake: Intake, drain_time: Duration, ledger: Ledger<SourceCounts>) -> Supply {
        Supply {
            intake,
            store: Store::default(),
            builders: BTreeMap::new(),
            asking: Vec::new(),
            coordinator: None,
            joining: None,
            url: None,
            announced: 0,
            announcements: VecDeque::new(),
            told_horizon: 0,
            horizon: (0, 0),
            drain_time,
            holdups_at_close: Vec::new(),
            close_by: NEVER,
            error: None,
            counts: SourceCounts::default(),
            ledger,
        }
    }

    pub fn join(&mut self, coordinator: Sender, source: u32) {
        (self.coordinator, self.joining) = (Some(coordinator), Some(source));
    }

    pub fn start_close(&mut self, deadline: Nanos) {
        self.intake.shut(&mut self.store);
        self.close_by = self.close_by.min(deadline);
    }

    /// The fragments from the first that is not announced, for as long as their numbers are
    /// consecutive and they lie in one block.
    fn next_run(&self) -> Option<Announcement> {
        let mut fragments = self.store.describe(self.announced).take(MOST_ANNOUNCED);
        let (first, size) = fragments.next()?;
        let mut run = Announcement { events: first..first + 1, bytes: size as u64 };
        for ((_, size), _) in fragments.zip(first + 1..).take_while(|((tag, _), next)| tag == next)
        {
            (run.events.end, run.bytes) = (run.events.end + 1, run.bytes + size as u64);
        }
        Some(run)
    }

    /// `Ok` once the coordinator has been sent all that there is to tell.
    fn announce(&mut self) -> Result<(), SendError> {
        let mut sender = self.coordinator.take().ok_or(SendError::NotConnected)?;
        let before = self.announced;
        let result = self.announce_on(&mut sender);
        if self.announced > before {
            sender.flush();
        }
        if let Err(refusal @ SendError::TooLarge { .. }) = result {
            sender.peer().abort(refusal.into());
        }
        self.coordinator = Some(sender);
        result
    }

    fn announce_on(&mut self, sender: &mut Sender) -> Result<(), SendError> {
        if let Some(source) = self.joining {
            let url = self.url.as_ref().ok_or(SendError::NotConnected)?;
            sender.peer().send_note((u64::from(source), JOIN), url.as_bytes())?;
            self.joining = None;
        }
        while self.announced < self.store.end {
            let has_room = self.announcements.len() < MOST_ANNOUNCED;
            let run = has_room.then(|| self.next_run()).flatten().ok_or(SendError::Full)?;
            sender.try_send(0, &run.to_bytes())?;
            self.announced += run.events.end - run.events.start;
            self.announcements.push_back(self.announced);
            self.told_horizon = run.events.end;
        }
        let (horizon, after) = self.horizon;
        if horizon > self.told_horizon && self.announced >= after {
            sender.try_send(0, &Announcement { events: horizon..horizon, bytes: 0 }.to_bytes())?;
            self.told_horizon = horizon;
        }
        Ok(())
    }

    /// A late fragment is announced before it is released, so that the coordinator counts it.
    fn release(&mut self) {
        let end = self.store.find(self.counts.settled_below).min(self.announced);
        if end > self.counts.released {
            self.store.settle(self.counts.released..end, true);
            self.counts.released = end;
            let released = self.announcements.partition_point(|after| *after <= end);
            self.announcements.drain(..released);
        }
    }

    fn report(&mut self, out: &mut Out) {
        let keys = self.store.keys.drain(..);
        out.events.extend(keys.map(|(key, released)| SourceEvent::Returned { key, released }));
        self.counts.added = self.store.end;
        self.counts.unsettled = self.counts.added - self.counts.released;
        self.ledger.publish(self.counts);
    }
}

impl Role for Supply {
    type Event = SourceEvent;

    fn handle(&mut self, event: Event, _: &mut Out) -> Result<()> {
        match event {
            Event::Connected(peer) => {
                let link = BuilderLink { sender: peer.sender()?, fetches: VecDeque::new() };
                self.builders.insert(peer.id().into(), link);
            }
            Event::Writable(peer) => self.asking.push(peer.id().into()),
            Event::Returned { key, .. } => self.store.end_send(key),
            Event::Closed(peer, _) | Event::Lost(peer, ..) => {
                self.builders.remove(&peer.id().into());
            }
            _ => {}
        }
        Ok(())
    }

    fn handle_note(
        &mut self,
        peer: &Peer,
        label: Label,
        mut payload: &[u8],
        _: &mut Out,
    ) -> Result<()> {
        let link = self.builders.get_mut(&peer.id().into());
        let Some(link) = link.filter(|_| label.status == FETCH) else { return Ok(()) };
        let numbers = label.tag..u64::from_le_bytes(take(&mut payload)?);
        if numbers.is_empty() || link.fetches.len() >= MAX_DEPTH {
            return Err(violation("its fetch is empty, or it has too many"));
        } else if link.fetches.is_empty() {
            self.asking.push(peer.id().into());
        }
        link.fetches.push_back(Fetch { numbers, ids: None });
        Ok(())
    }

    fn advance(&mut self, now: Nanos, out: &mut Out) -> Nanos {
        let flush_due = self.intake.pass_on(&mut self.store, now);
        self.release();
        let has_told_all = self.announce().is_ok();
        self.release();
        for builder in self.asking.drain(..) {
            let Some(link) = self.builders.get_mut(&builder) else { continue };
            match link.answer(&mut self.store, self.counts.settled_below) {
                Ok(()) | Err(SendError::Closed) => {}
                Err(SendError::Full) => link.sender.flush(),
                Err(refusal) => link.sender.peer().abort(refusal.into()),
            }
        }
        self.report(out);
        if self.intake.reclaim(&mut self.store) {
            out.events.push(SourceEvent::Writable);
        }
        let is_through = self.close_by != NEVER && self.counts.unsettled == 0 && has_told_all;
        if !out.close && (is_through || now >= self.close_by) {
            (out.close, self.holdups_at_close) = (true, self.holdups());
            self.coordinator.iter().for_each(|link| link.peer().start_close(self.drain_time));
        }
        if out.close { NEVER } else { flush_due.min(self.close_by) }
    }

    fn holdups(&self) -> Vec<String> {
        let holdup = if self.joining.is_some() {
            "it has not reached the coordinator".into()
        } else if self.builders.is_empty() {
            "no builder is fetching from it, so the run lacks a builder or waits for another source"
                .into()
        } else {
            format!("the run has settled only the events below {}", self.counts.settled_below)
        };
        vec![holdup]
    }

    fn stop(&mut self, out: &mut Out) {
        self.start_close(0);
        self.release();
        self.builders.clear();
        self.coordinator = None;
        self.store.abandon();
        self.report(out);
        let SourceCounts { unsettled, added, .. } = self.counts;
        if self.error.is_none() && unsettled > 0 {
            let cause = format_args!("{unsettled} of {added} fragments are unsettled");
            self.error = Some(timed_out(cause, &self.holdups_at_close));
        }
        out.events.push(SourceEvent::Closed { counts: self.counts, error: self.error.clone() });
    }
}

/// Takes the events of a source's link to its coordinator.
pub struct CoordinatorHandler(pub RoleHandler<Supply>);

impl Handler for CoordinatorHandler {
    fn handle(&mut self, event: Event) {
        self.0.apply(|supply| {
            let error = match event {
                Event::Lost(_, _, error) => Some(error),
                Event::Closed(..) if supply.close_by != NEVER => None,
                Event::Closed(..) => {
                    Some(Error::new(ErrorKind::Closed, "the coordinator has closed"))
                }
                _ => return,
            };
            supply.error = supply.error.take().or(error);
            supply.start_close(0);
        });
    }

    fn handle_note(&mut self, _: &Peer, label: Label, _: &[u8]) {
        if label.status == RELEASE {
            let counts = |supply: &mut Supply| {
                supply.counts.settled_below = supply.counts.settled_below.max(label.tag);
            };
            self.0.apply(counts);
        }
    }

    fn after_batch(&mut self) {
        self.0.after_batch();
    }
}
