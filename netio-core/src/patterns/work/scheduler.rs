//! Decides which worker holds which items, and what becomes of those that are not done.
//!
//! It knows items only by their ids, and works on runs of consecutive ones. It has no links and no
//! clock. An item that is not settled is in exactly one place: not yet given, in `retries`, in
//! `suspects`, or in one worker's `held` and not revoked.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::context::span_of;
use super::holdup::name_some;
use super::wire::{ACKS, Ack, LEAVE, MAX_DEPTH, Outcome, READY, violation};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::{NEVER, Nanos};
use crate::peer::Peer;
use crate::wire::index::Label;

/// What ended an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureCause {
    /// The worker marked the item as failed, or dropped it.
    Rejected,
    /// The worker was lost while it held the item.
    WorkerLost,
    /// The worker held the item past the deadline.
    Deadline,
    /// The item is over the worker's [`max_message`](crate::Config::max_message).
    TooLarge,
}

/// How items were settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Incomplete,
    Failed(FailureCause),
}

/// What a worker's depth counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Items,
    Runs,
}

/// What became of an attempt to give a worker some items.
pub enum Given {
    /// It took this many, from the first on, and may take more.
    Some(u64),
    /// It took this many, and takes no more until `unblock`.
    Blocked(u64),
    /// It cannot take the first.
    TooLarge,
}

/// Consecutive items with the same history.
#[derive(Clone, Debug)]
struct Run {
    ids: Range<u64>,
    failures: u32,
    /// The worker that it failed at last.
    avoid: Option<u64>,
    /// Its next attempt is its last, and is made with nothing else at that worker.
    alone: bool,
}

impl Run {
    fn len(&self) -> u64 {
        self.ids.end - self.ids.start
    }

    fn split_front(&mut self, count: u64) -> Run {
        self.ids.start += count;
        Run { ids: self.ids.start - count..self.ids.start, ..*self }
    }
}

struct Held {
    position: u64,
    run: Run,
    due: Nanos,
    /// It passed its deadline. It still takes the worker's room, but its outcome is ignored.
    revoked: bool,
}

impl Held {
    fn split_front(&mut self, count: u64) -> Held {
        self.position += count;
        Held { position: self.position - count, run: self.run.split_front(count), ..*self }
    }
}

#[derive(Default)]
struct Holder {
    depth: u64,
    /// In order of position, and so of deadline.
    held: VecDeque<Held>,
    items: u64,
    next_position: u64,
    leaving: bool,
    /// The last item that it finished with, it rejected.
    rejecting: bool,
    blocked: bool,
    listed: bool,
}

impl Holder {
    /// A worker that has missed a deadline gets nothing until it has caught up.
    fn is_usable(&self) -> bool {
        !self.leaving && !self.held.front().is_some_and(|held| held.revoked)
    }

    fn room(&self, depth: Depth) -> u64 {
        let is_isolated = self.held.front().is_some_and(|held| held.run.alone);
        match depth {
            _ if self.blocked || is_isolated || !self.is_usable() => 0,
            Depth::Items => self.depth - self.items,
            Depth::Runs if (self.held.len() as u64) < self.depth => u64::MAX,
            Depth::Runs => 0,
        }
    }

    /// Removes the items from the start of `positions` to its end, or to the end of their run.
    fn remove(&mut self, positions: &Range<u64>) -> Option<Held> {
        let mut place = self.held.partition_point(|held| held.position <= positions.start);
        let held = self.held.get_mut(place.checked_sub(1)?)?;
        let skipped = positions.start - held.position;
        if skipped >= held.run.len() {
            return None;
        } else if skipped > 0 {
            let before = held.split_front(skipped);
            self.held.insert(place - 1, before);
            place += 1;
        }
        let held = &mut self.held[place - 1];
        let removed = held.split_front(held.run.len().min(positions.end - positions.start));
        if held.run.ids.is_empty() {
            self.held.remove(place - 1);
        }
        self.items -= removed.run.len();
        Some(removed)
    }
}

pub struct Scheduler {
    attempts: u32,
    deadline: Option<Nanos>,
    depth: Depth,
    workers: BTreeMap<u64, Holder>,
    /// The workers that may have room, in turn.
    ready: VecDeque<u64>,
    retries: VecDeque<Run>,
    suspects: VecDeque<Run>,
    /// No deadline passes before this.
    due: Nanos,
    /// The first id that has never been given.
    pub fresh: u64,
    pub repeated: u64,
    /// Items that are settled, until the role takes them.
    pub settled: Vec<(Range<u64>, Verdict)>,
}

impl Scheduler {
    pub fn new(attempts: u32, deadline: Option<Duration>, depth: Depth) -> Result<Scheduler> {
        if attempts == 0 || deadline == Some(Duration::ZERO) {
            let cause = "attempts and deadline must be more than 0";
            return Err(Error::new(ErrorKind::InvalidConfig, cause));
        }
        Ok(Scheduler {
            attempts,
            deadline: deadline.map(span_of),
            depth,
            workers: BTreeMap::new(),
            ready: VecDeque::new(),
            retries: VecDeque::new(),
            suspects: VecDeque::new(),
            due: NEVER,
            fresh: 0,
            repeated: 0,
            settled: Vec::new(),
        })
    }

    pub fn workers(&self) -> u64 {
        self.workers.len() as u64
    }

    /// Says that there is no worker, or which ones hold items. `noun` is what a worker is called.
    pub fn holdup<'a>(&self, noun: &str, peer: impl Fn(u64) -> Option<&'a Peer>) -> Option<String> {
        if self.workers.is_empty() {
            return Some(format!("there is no {noun}"));
        }
        let holders = self.workers.iter().filter(|(_, worker)| worker.items > 0);
        let name = |peer: &Peer| match peer.name() {
            "" => peer.address().to_string(),
            name => format!("{name} at {}", peer.address()),
        };
        let names = Vec::from_iter(holders.filter_map(|(id, _)| peer(*id).map(name)));
        name_some(noun, &names, "not settled all that was given")
    }

    /// Takes a worker's note. True if the worker has joined with it.
    pub fn handle_note(&mut self, id: u64, label: Label, mut payload: &[u8]) -> Result<bool> {
        let known = self.workers.contains_key(&id);
        match label.status {
            READY if known => return Err(violation("it joined twice")),
            READY if !(1..=MAX_DEPTH as u64).contains(&label.tag) => {
                return Err(violation(format_args!("a depth of {} is out of range", label.tag)));
            }
            READY => {
                drop(self.workers.insert(id, Holder { depth: label.tag, ..Holder::default() }))
            }
            ACKS => {
                while !payload.is_empty() {
                    self.acknowledge(id, Ack::take(&mut payload)?)?;
                }
            }
            LEAVE => {
                let Some(worker) = self.workers.get_mut(&id) else { return Ok(false) };
                worker.leaving = true;
                let positions = label.tag..worker.next_position;
                self.acknowledge(id, Ack { positions, outcome: Outcome::Unseen })?;
            }
            _ => {}
        }
        self.list(id);
        Ok(label.status == READY)
    }

    fn acknowledge(&mut self, id: u64, Ack { mut positions, outcome }: Ack) -> Result<()> {
        while !positions.is_empty() {
            let held = self.workers.get_mut(&id).and_then(|worker| {
                worker.rejecting = matches!(outcome, Outcome::Failed);
                worker.remove(&positions)
            });
            let Some(Held { run, revoked, .. }) = held else {
                let position = positions.start;
                return Err(violation(format_args!(
                    "it acknowledged position {position}, which it does not hold"
                )));
            };
            positions.start += run.len();
            match outcome {
                _ if revoked => {}
                Outcome::Done => self.settled.push((run.ids, Verdict::Done)),
                Outcome::Incomplete => self.settled.push((run.ids, Verdict::Incomplete)),
                Outcome::Failed => self.fail(run, id, FailureCause::Rejected),
                Outcome::Unseen => self.requeue(run),
            }
        }
        Ok(())
    }

    fn requeue(&mut self, run: Run) {
        if run.alone { &mut self.suspects } else { &mut self.retries }.push_back(run);
    }

    /// A death or a hang does not show which of a worker's items caused it. So it fails an item for
    /// good only if that was alone, and innocent items survive beside one that kills.
    fn fail(&mut self, run: Run, worker: u64, cause: FailureCause) {
        let failures = run.failures.saturating_add(1);
        let is_shared = matches!(cause, FailureCause::WorkerLost | FailureCause::Deadline);
        if failures >= self.attempts && (!is_shared || run.alone || self.attempts == 1) {
            return self.settled.push((run.ids, Verdict::Failed(cause)));
        }
        let alone = is_shared && failures >= self.attempts - 1;
        self.requeue(Run { ids: run.ids, failures, avoid: Some(worker), alone });
    }

    /// Takes back all that a worker holds. `None` if it never joined, and otherwise whether it
    /// held anything. If we are `closing`, that is no failure of the items, which stay unsettled.
    pub fn remove(&mut self, id: u64, closing: bool) -> Option<bool> {
        let worker = self.workers.remove(&id)?;
        self.ready.retain(|ready| *ready != id);
        for held in worker.held.into_iter().filter(|held| !held.revoked && !closing) {
            self.fail(held.run, id, FailureCause::WorkerLost);
        }
        Some(worker.items > 0)
    }

    pub fn unblock(&mut self, id: u64) {
        self.workers.entry(id).and_modify(|worker| worker.blocked = false);
        self.list(id);
    }

    fn list(&mut self, id: u64) {
        if let Some(worker) = self.workers.get_mut(&id).filter(|worker| !worker.listed) {
            worker.listed = true;
            self.ready.push_back(id);
        }
    }

    /// Takes back the items whose deadline has passed.
    pub fn expire(&mut self, now: Nanos) {
        if now < self.due {
            return;
        }
        let mut overdue = Vec::new();
        self.due = NEVER;
        for (id, worker) in &mut self.workers {
            for held in worker.held.iter_mut().filter(|held| !held.revoked) {
                if held.due > now {
                    self.due = self.due.min(held.due);
                    break;
                }
                held.revoked = true;
                overdue.push((held.run.clone(), *id));
            }
        }
        overdue.into_iter().for_each(|(run, id)| self.fail(run, id, FailureCause::Deadline));
    }

    /// When `expire` may next have something to do.
    pub fn due(&self) -> Nanos {
        self.due
    }

    /// Shares items among the workers that have room: suspects, then retries, then fresh ones
    /// below `fresh_end`. `give` is called with a worker, the ids, and whether they are repeats.
    pub fn assign(
        &mut self,
        now: Nanos,
        fresh_end: u64,
        mut give: impl FnMut(u64, Range<u64>, bool) -> Given,
    ) {
        let share = (fresh_end - self.fresh).div_ceil(self.ready.len().max(1) as u64);
        let mut passed_over = 0;
        while passed_over < self.ready.len()
            && (self.fresh < fresh_end || !self.retries.is_empty() || !self.suspects.is_empty())
        {
            let Some(id) = self.ready.pop_front() else { break };
            let Some(worker) = self.workers.get_mut(&id) else { continue };
            let (room, is_idle) = (worker.room(self.depth), worker.held.is_empty());
            worker.listed = room > 0;
            if room == 0 {
                continue;
            }
            self.ready.push_back(id);
            // While suspects wait, nothing else is given, so that workers become idle for them.
            let (queue, most) = match self.retries.front() {
                _ if !self.suspects.is_empty() => (Some(&mut self.suspects), u64::from(is_idle)),
                Some(run) if self.may_retry(run, id) => (Some(&mut self.retries), room),
                _ => (None, room.min(share)),
            };
            let mut fresh =
                Run { ids: self.fresh..fresh_end, failures: 0, avoid: None, alone: false };
            let is_fresh = queue.is_none();
            let waiting = queue.and_then(VecDeque::front_mut).unwrap_or(&mut fresh);
            let ids = waiting.ids.start..waiting.ids.start + most.min(waiting.len());
            if ids.is_empty() {
                passed_over += 1;
                continue;
            }
            passed_over = 0;
            let given = give(id, ids, waiting.failures > 0);
            let run = waiting.split_front(match given {
                Given::Some(count) | Given::Blocked(count) => count,
                Given::TooLarge => 1,
            });
            if is_fresh {
                self.fresh = run.ids.end;
            }
            for queue in [&mut self.suspects, &mut self.retries] {
                if queue.front().is_some_and(|run| run.ids.is_empty()) {
                    queue.pop_front();
                }
            }
            match given {
                Given::TooLarge => self.fail(run, id, FailureCause::TooLarge),
                given => self.hold(id, run, now, matches!(given, Given::Blocked(_))),
            }
        }
    }

    /// Workers that fail everything at once always have room, and would use up every attempt. So a
    /// retry waits for the least doubtful of the usable workers.
    fn may_retry(&self, run: &Run, id: u64) -> bool {
        let doubt = |id: u64, worker: &Holder| (run.avoid == Some(id), worker.rejecting);
        let own = doubt(id, &self.workers[&id]);
        own == (false, false)
            || !self.workers.iter().any(|(id, other)| other.is_usable() && doubt(*id, other) < own)
    }

    fn hold(&mut self, id: u64, run: Run, now: Nanos, blocked: bool) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let (count, position) = (run.len(), worker.next_position);
        worker.blocked = blocked;
        if count > 0 {
            let due = self.deadline.map_or(NEVER, |deadline| now.saturating_add(deadline));
            self.due = self.due.min(due);
            self.repeated += if run.failures > 0 { count } else { 0 };
            worker.items += count;
            worker.next_position += count;
            worker.held.push_back(Held { position, run, due, revoked: false });
        }
    }
}
