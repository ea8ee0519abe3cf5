//! A coordinator's state machine: the links of its sources and builders, and its ledger.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cutter::Cutter;
use super::types::{CoordinatorEvent, CoordinatorOptions, EventCounts};
use super::wire::{
    Announcement, END_RUN, FINISHED, JOIN, ORDER, Order, RELEASE, SOURCE_AT, SOURCE_GONE, Share,
    parse_address,
};
use crate::endpoint::Sender;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::{NEVER, Nanos};
use crate::patterns::work::context::span_of;
use crate::patterns::work::holdup::name_some;
use crate::patterns::work::ledger::Ledger;
use crate::patterns::work::role::{Output, Role};
use crate::patterns::work::scheduler::{Depth, Given, Scheduler, Verdict};
use crate::patterns::work::wire::violation;
use crate::peer::Peer;
use crate::peer::event::Event;
use crate::wire::index::Label;

#[derive(Clone)]
enum Seat {
    Vacant,
    Taken(SourceLink),
    Gone,
}

#[derive(Clone)]
struct SourceLink {
    peer: Peer,
    url: Vec<u8>,
    /// The number after its last fragment, and the number below which it has been released.
    holds_below: u64,
    released_below: u64,
}

struct BuilderLink {
    sender: Sender,
    /// How many of the changes to the sources it has been told.
    told: usize,
    needs_flush: bool,
}

impl BuilderLink {
    fn tell(&mut self, changes: &[u32], seats: &[Seat]) -> Result<(), SendError> {
        for &source in &changes[self.told..] {
            match &seats[source as usize] {
                Seat::Taken(link) => self.sender.try_send((source.into(), SOURCE_AT), &link.url)?,
                _ => self.sender.try_send((source.into(), SOURCE_GONE), &[])?,
            }
            (self.told, self.needs_flush) = (self.told + 1, true);
        }
        Ok(())
    }
}

pub struct Coordination {
    cutter: Cutter,
    scheduler: Scheduler,
    timeout: Nanos,
    has_retries: bool,
    seats: Vec<Seat>,
    /// The sources' numbers, by peer.
    sources: BTreeMap<u64, u32>,
    /// The sources that have joined or gone, in order. Each is here twice at most.
    changes: Vec<u32>,
    builders: BTreeMap<u64, BuilderLink>,
    /// When the sources that hold up the run count as silent.
    silent_at: Nanos,
    message: Vec<u8>,
    pub close_by: Nanos,
    pub has_ended: bool,
    pub counts: EventCounts,
    ledger: Ledger<EventCounts>,
}

type Out = Output<CoordinatorEvent>;

impl Coordination {
    pub fn new(options: &CoordinatorOptions, ledger: Ledger<EventCounts>) -> Result<Coordination> {
        Ok(Coordination {
            cutter: Cutter::new(options)?,
            scheduler: Scheduler::new(options.attempts, options.deadline, Depth::Runs)?,
            timeout: span_of(options.timeout),
            has_retries: options.attempts > 1,
            seats: vec![Seat::Vacant; options.sources as usize],
            sources: BTreeMap::new(),
            changes: Vec::new(),
            builders: BTreeMap::new(),
            silent_at: NEVER,
            message: Vec::new(),
            close_by: NEVER,
            has_ended: false,
            counts: EventCounts::default(),
            ledger,
        })
    }

    fn seat(&mut self, peer: &Peer, source: u64, url: &[u8], out: &mut Out) -> Result<()> {
        let (id, count) = (u64::from(peer.id()), self.seats.len());
        if self.sources.contains_key(&id) || self.builders.contains_key(&id) {
            return Err(violation("it joined twice"));
        }
        if parse_address(url).map(|_| url.contains(&b'?'))? {
            return Err(violation("a source's address has options"));
        }
        let refuse =
            |why: &str| Err(Error::new(ErrorKind::Refused, format!("source {source} {why}")));
        let seat = match self.seats.get_mut(source as usize) {
            Some(seat @ Seat::Vacant) => seat,
            Some(Seat::Taken(_)) => return refuse("has joined already"),
            Some(Seat::Gone) => return refuse("has left this run, and cannot join it again"),
            None => return refuse(&format!("is not in this run, which has 0 to {}", count - 1)),
        };
        let (url, source) = (url.to_vec(), source as u32);
        *seat =
            Seat::Taken(SourceLink { peer: peer.clone(), url, holds_below: 0, released_below: 0 });
        self.sources.insert(id, source);
        self.changes.push(source);
        out.events.push(CoordinatorEvent::SourceJoined(source, peer.clone()));
        Ok(())
    }

    fn remove(&mut self, peer: Peer, error: Option<Error>, out: &mut Out) {
        let (id, early) = (u64::from(peer.id()), |why| Error::new(ErrorKind::PeerLost, why));
        if let Some(source) = self.sources.remove(&id) {
            let seat = std::mem::replace(&mut self.seats[source as usize], Seat::Gone);
            let progress = &mut self.cutter.sources[source as usize];
            let is_through = progress.horizon == FINISHED
                && matches!(seat, Seat::Taken(link) if link.released_below >= link.holds_below);
            progress.excused = true;
            let unfinished = || (!out.close).then(|| early("the source closed before its end"));
            let error = error.or_else(unfinished).filter(|_| !is_through);
            self.changes.push(source);
            self.counts.sources_lost += u64::from(error.is_some());
            out.events.push(CoordinatorEvent::SourceLeft { source, error });
        } else if let Some(held_events) = self.scheduler.remove(id, out.close) {
            self.builders.remove(&id);
            let undone = || early("the builder closed with events undone");
            let error = error.or_else(|| (held_events && !out.close).then(undone));
            self.counts.builders_lost += u64::from(error.is_some());
            out.events.push(CoordinatorEvent::BuilderLeft { builder: peer, error });
        }
    }

    fn settle(&mut self, out: &mut Out) {
        for (ids, verdict) in self.scheduler.settled.drain(..) {
            let count = ids.end - ids.start;
            match verdict {
                Verdict::Done => self.counts.complete += count,
                _ => self.counts.incomplete += count,
            }
            self.cutter.settle(ids, |events| {
                if let Verdict::Failed(cause) = verdict {
                    self.counts.failed += count;
                    let failed = |&event| CoordinatorEvent::Failed { event, cause };
                    out.events.extend(events.iter().map(failed));
                }
            });
        }
    }

    /// Tells the sources what they may let go of. False if some link was full.
    fn release(&mut self) -> bool {
        let (below, mut told_all) = (self.cutter.settled_below(), true);
        for seat in &mut self.seats {
            if let Seat::Taken(link) = seat
                && link.released_below < below.min(link.holds_below)
            {
                match link.peer.send_note((below, RELEASE), &[]) {
                    Err(SendError::Full) => told_all = false,
                    _ => link.released_below = below,
                }
            }
        }
        told_all
    }

    fn excuse_silent_sources(&mut self, now: Nanos, out: &mut Out) {
        let Some(event) = self.cutter.held_up() else { return self.silent_at = NEVER };
        self.silent_at = self.silent_at.min(now.saturating_add(self.timeout));
        if now >= self.silent_at {
            self.silent_at = NEVER;
            for (source, progress) in (0..).zip(&mut self.cutter.sources) {
                if progress.horizon <= event && !std::mem::replace(&mut progress.excused, true) {
                    out.events.push(CoordinatorEvent::SourceSilent(source));
                }
            }
        }
    }

    fn assign(&mut self, now: Nanos) {
        let (end, count) = (self.cutter.ready_end(), self.builders.len());
        self.scheduler.assign(now, end, |builder, ids: Range<u64>, repeat| {
            let rank = self.builders.range(..builder).count();
            let Some(link) = self.builders.get_mut(&builder) else { return Given::Blocked(0) };
            let cut = self.cutter.cut_for(&ids);
            let events = cut.events[(ids.start - cut.first_id) as usize..].iter().copied();
            let events = Vec::from_iter(events.take((ids.end - ids.start) as usize));
            let (given, whole) = (events.len() as u64, cut.events.len() as u64);
            let share = |(share, seat): (&Share, &Seat)| match (*share, seat) {
                (Share::Bytes(_), Seat::Gone) => Share::Missing,
                (Share::Bytes(bytes), _) => Share::of(u64::from(bytes) * given / whole),
                (share, _) => share,
            };
            let order = Order {
                repeat,
                returnable: self.has_retries && !repeat,
                first_source: (rank * self.seats.len() / count) as u32,
                events,
                shares: cut.shares.iter().zip(&self.seats).map(share).collect(),
            };
            order.write(&mut self.message);
            link.needs_flush = true;
            let told = link.tell(&self.changes, &self.seats);
            match told.and_then(|()| link.sender.try_send((0, ORDER), &self.message)) {
                Ok(()) => return Given::Some(given),
                Err(SendError::Full | SendError::Closed) => {}
                Err(refusal) => link.sender.peer().abort(refusal.into()),
            }
            Given::Blocked(0)
        });
    }

    /// True if no source can add another fragment.
    fn are_sources_through(&self) -> bool {
        self.cutter.sources.iter().zip(&self.seats).all(|(progress, seat)| match seat {
            Seat::Taken(_) => progress.horizon == FINISHED,
            Seat::Vacant | Seat::Gone => progress.excused,
        })
    }

    fn report(&mut self) {
        let Cutter { events, fragments, late, .. } = self.cutter;
        self.counts = EventCounts {
            events,
            fragments,
            late,
            unsettled: events - self.counts.complete - self.counts.incomplete,
            repeated: self.scheduler.repeated,
            sources: self.sources.len() as u64,
            builders: self.scheduler.workers(),
            ..self.counts
        };
        self.ledger.publish(self.counts);
    }
}

impl Role for Coordination {
    type Event = CoordinatorEvent;

    fn handle(&mut self, event: Event, out: &mut Out) -> Result<()> {
        match event {
            Event::Page(page) => {
                let Some(&source) = self.sources.get(&page.peer().id().into()) else {
                    return Ok(());
                };
                let Seat::Taken(link) = &mut self.seats[source as usize] else { return Ok(()) };
                for message in page.iter().filter(|message| message.status == 0) {
                    let run = Announcement::parse(message.data)?;
                    if !run.events.is_empty() {
                        link.holds_below = run.events.end;
                    }
                    self.cutter.announce(source as usize, run)?;
                }
            }
            Event::Writable(peer) => self.scheduler.unblock(peer.id().into()),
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
        out: &mut Out,
    ) -> Result<()> {
        let id = u64::from(peer.id());
        if label.status == JOIN {
            self.seat(peer, label.tag, payload, out)?;
        } else if !self.sources.contains_key(&id)
            && self.scheduler.handle_note(id, label, payload)?
        {
            self.builders
                .insert(id, BuilderLink { sender: peer.sender()?, told: 0, needs_flush: false });
            out.events.push(CoordinatorEvent::BuilderJoined(peer.clone()));
        }
        Ok(())
    }

    fn advance(&mut self, now: Nanos, out: &mut Out) -> Nanos {
        if !out.close {
            self.scheduler.expire(now);
        }
        self.settle(out);
        let has_released = self.release();
        self.report();
        if out.close {
            return NEVER;
        }
        self.excuse_silent_sources(now, out);
        self.assign(now);
        self.report();
        self.has_ended = self.counts.unsettled == 0 && has_released && self.are_sources_through();
        for link in self.builders.values_mut() {
            // A link that is full has an event later. One that is full at the end only closes.
            let _ = link.tell(&self.changes, &self.seats);
            if self.has_ended {
                let _ = link.sender.try_send((0, END_RUN), &[]);
            }
            if std::mem::take(&mut link.needs_flush) {
                link.sender.flush();
            }
        }
        out.close = self.has_ended || now >= self.close_by;
        if out.close { NEVER } else { self.silent_at.min(self.scheduler.due()).min(self.close_by) }
    }

    fn holdups(&self) -> Vec<String> {
        let (mut absent, mut unfinished) = (Vec::new(), Vec::new());
        for (source, (seat, progress)) in self.seats.iter().zip(&self.cutter.sources).enumerate() {
            match seat {
                Seat::Vacant => absent.push(source),
                Seat::Taken(_) if progress.horizon != FINISHED => unfinished.push(source),
                _ => {}
            }
        }
        // Those that are furthest behind hold up the others, so they are named first.
        unfinished.sort_by_key(|source| self.cutter.sources[*source].horizon);
        let name = |builder| self.builders.get(&builder).map(|link| link.sender.peer());
        let holdups = [
            name_some("source", &absent, "not joined"),
            name_some("source", &unfinished, "not finished"),
            self.scheduler.holdup("builder", name),
        ];
        holdups.into_iter().flatten().collect()
    }

    fn stop(&mut self, out: &mut Out) {
        self.settle(out);
        self.builders.clear();
        self.report();
        out.events.push(CoordinatorEvent::Closed(self.counts));
    }
}
