//! The calls in flight. It has no clock and no link: this is where each gets exactly one outcome.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use super::wire::NUMBER_MASK;
use super::{Completion, Reply, Ticket};
use crate::error::{Error, Result};
use crate::patterns::wait::{NEVER, Nanos};

/// Who takes a call's outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taker {
    /// Whoever asks first: by its ticket, or for the next completion.
    Anyone,
    /// Only the blocking call or the future that started it.
    Starter,
}

#[derive(Default)]
enum Stage {
    #[default]
    Free,
    Waiting,
    /// Answered, but its spans are not back yet. They will be, since the server has had them.
    Answered(Result<Reply>),
    Done(Result<Reply>),
}

#[derive(Default)]
struct Slot {
    ticket: u64,
    deadline: Nanos,
    method: u16,
    shared: bool,
    lent: bool,
    stage: Stage,
    waker: Option<Waker>,
}

/// Tickets count up, and skip those whose slot is still in use. So a slow call holds up no other,
/// and a late answer finds a different ticket in its slot.
pub(super) struct Table {
    /// At least twice the depth, so that few tickets are skipped.
    slots: Box<[Slot]>,
    depth: usize,
    next: u64,
    /// Calls whose outcome has not been taken, and those of them that have none yet.
    used: usize,
    open: usize,
    /// Calls of `Taker::Anyone` whose outcome has not been taken.
    shared: usize,
    /// Those that are done, in that order. Some may have been taken by their ticket since.
    done: VecDeque<u64>,
    /// To be woken once the lock is released.
    pub wakers: Vec<Waker>,
}

impl Table {
    pub fn new(depth: usize, first: u64) -> Table {
        let len = (2 * depth).next_power_of_two();
        Table {
            slots: (0..len).map(|_| Slot::default()).collect(),
            depth,
            next: first,
            used: 0,
            open: 0,
            shared: 0,
            done: VecDeque::with_capacity(len),
            wakers: Vec::new(),
        }
    }

    #[inline]
    fn place(&self, ticket: u64) -> usize {
        ticket as usize & (self.slots.len() - 1)
    }

    #[inline]
    fn find(&self, ticket: u64) -> Option<usize> {
        let place = self.place(ticket);
        let slot = &self.slots[place];
        (slot.ticket == ticket && !matches!(slot.stage, Stage::Free)).then_some(place)
    }

    pub fn in_flight(&self) -> usize {
        self.used
    }

    pub fn has_room(&self) -> bool {
        self.used < self.depth
    }

    /// True if every call has its outcome.
    pub fn is_settled(&self) -> bool {
        self.open == 0
    }

    /// True if `pop` has something to give, now or later.
    pub fn has_shared(&self) -> bool {
        self.shared > 0
    }

    /// True if the ticket is one that was given out, and its outcome has not been taken.
    pub fn is_shared(&self, ticket: Ticket) -> bool {
        self.find(ticket.0).is_some_and(|place| self.slots[place].shared)
    }

    /// The ticket that `insert` will use, if there is room.
    #[inline]
    pub fn vacancy(&mut self) -> Option<Ticket> {
        if !self.has_room() {
            return None;
        }
        while !matches!(self.slots[self.place(self.next)].stage, Stage::Free) {
            self.next = self.next.wrapping_add(1);
        }
        Some(Ticket(self.next))
    }

    /// Fills the vacancy. If it is `lent`, an answer waits for `spans_returned`.
    #[inline]
    pub fn insert(&mut self, method: u16, deadline: Nanos, taker: Taker, lent: bool) {
        let (ticket, shared) = (self.next, taker == Taker::Anyone);
        let slot = &mut self.slots[self.place(ticket)];
        (slot.ticket, slot.deadline, slot.method) = (ticket, deadline, method);
        (slot.shared, slot.lent, slot.stage) = (shared, lent, Stage::Waiting);
        self.next = ticket.wrapping_add(1);
        self.used += 1;
        self.open += 1;
        self.shared += usize::from(shared);
    }

    #[inline(always)]
    fn finish(&mut self, place: usize, outcome: Result<Reply>) {
        let slot = &mut self.slots[place];
        slot.stage = Stage::Done(outcome);
        self.open -= 1;
        if let Some(waker) = slot.waker.take() {
            self.wakers.push(waker);
        }
        if slot.shared {
            let ticket = slot.ticket;
            if self.done.len() == self.slots.len() {
                self.forget_taken();
            }
            self.done.push_back(ticket);
        }
    }

    #[cold]
    fn forget_taken(&mut self) {
        let mut done = mem::take(&mut self.done);
        done.retain(|&ticket| self.find(ticket).is_some());
        self.done = done;
    }

    /// Takes an answer from the wire; `outcome` is given the method. False if no call wants it.
    #[inline(always)]
    pub fn answer(
        &mut self,
        number: u64,
        now: Nanos,
        outcome: impl FnOnce(u16) -> Result<Reply>,
    ) -> bool {
        let place = self.place(number);
        let slot = &mut self.slots[place];
        let wanted = matches!(slot.stage, Stage::Waiting)
            && slot.ticket & NUMBER_MASK == number
            && now < slot.deadline;
        if wanted {
            let outcome = outcome(slot.method);
            if slot.lent {
                slot.stage = Stage::Answered(outcome);
            } else {
                self.finish(place, outcome);
            }
        }
        wanted
    }

    pub fn spans_returned(&mut self, ticket: u64) {
        if let Some(place) = self.find(ticket) {
            self.slots[place].lent = false;
            self.release_answer(place);
        }
    }

    fn release_answer(&mut self, place: usize) {
        match mem::take(&mut self.slots[place].stage) {
            Stage::Answered(outcome) => self.finish(place, outcome),
            other => self.slots[place].stage = other,
        }
    }

    /// Ends the calls whose deadline is `limit` or earlier, and returns the next deadline.
    pub fn expire(&mut self, limit: Nanos, error: impl Fn(u16) -> Error) -> Nanos {
        let mut next = NEVER;
        for place in 0..self.slots.len() {
            let slot = &self.slots[place];
            match slot.stage {
                Stage::Free | Stage::Done(_) => {}
                _ if slot.deadline > limit => next = next.min(slot.deadline),
                Stage::Waiting => self.finish(place, Err(error(slot.method))),
                Stage::Answered(_) => self.release_answer(place),
            }
        }
        next
    }

    #[inline]
    fn vacate(&mut self, place: usize) -> Stage {
        let slot = &mut self.slots[place];
        self.used -= 1;
        self.shared -= usize::from(slot.shared);
        mem::take(&mut slot.stage)
    }

    /// The outcome of a call, once, if it has one.
    #[inline]
    pub fn take(&mut self, ticket: Ticket) -> Option<Result<Reply>> {
        let done = |place: &usize| matches!(self.slots[*place].stage, Stage::Done(_));
        match self.find(ticket.0).filter(done).map(|place| self.vacate(place)) {
            Some(Stage::Done(outcome)) => Some(outcome),
            _ => None,
        }
    }

    /// The call of `Taker::Anyone` that ended first.
    #[inline]
    pub fn pop(&mut self) -> Option<Completion> {
        loop {
            let ticket = Ticket(self.done.pop_front()?);
            if let Some(outcome) = self.take(ticket) {
                return Some(Completion { ticket, outcome });
            }
        }
    }

    /// Has `waker` woken when the call ends. Returns the one that it replaces.
    pub fn watch(&mut self, ticket: Ticket, waker: Waker) -> Option<Waker> {
        match self.find(ticket.0) {
            Some(place) => self.slots[place].waker.replace(waker),
            None => Some(waker),
        }
    }

    /// Forgets a call, whose answer will count as late. Returns its waker.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<Waker> {
        let place = self.find(ticket.0)?;
        self.open -= usize::from(!matches!(self.vacate(place), Stage::Done(_)));
        self.slots[place].waker.take()
    }
}

#[cfg(any(test, fuzzing))]
mod model;
#[cfg(fuzzing)]
pub use model::fuzz;
