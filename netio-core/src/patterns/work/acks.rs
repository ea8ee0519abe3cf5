//! The notes of a worker or a builder: it joins, acknowledges in ranges, and leaves.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::context::Context;
use super::wire::{ACK_SIZE, ACKS, Ack, LEAVE, MAX_DEPTH, Outcome, READY};
use crate::endpoint::Sender;
use crate::endpoint::pattern::MAX_NOTE;
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::patterns::wait::lock;
use crate::peer::Peer;
use crate::reactor::Watch;

pub struct Acks {
    pub context: Context,
    pub depth: u64,
    /// Acknowledgements for fewer items than this wait for more, up to the flush interval.
    worth_a_note: u64,
    queue: Mutex<AckQueue>,
}

#[derive(Default)]
struct AckQueue {
    /// Keeps the link open for as long as any item is held.
    sender: Option<Sender>,
    /// Set once we have joined.
    peer: Option<Peer>,
    pending: VecDeque<Ack>,
    /// The positions that have arrived, that are settled here, and that are settled but not sent.
    received: u64,
    settled: u64,
    unsent: u64,
    has_timer: bool,
    refuses_arrivals: bool,
    /// Closes the link at the deadline of a leave.
    leaving: Option<Watch>,
    told_leave: bool,
}

impl Acks {
    pub fn new(context: Context, depth: usize, worth_a_note: u64) -> Result<Arc<Acks>> {
        if !(1..=MAX_DEPTH).contains(&depth) {
            let cause = format_args!("depth is {depth}, but must be from 1 to {MAX_DEPTH}");
            return Err(Error::new(ErrorKind::InvalidConfig, cause));
        }
        let depth = depth as u64;
        Ok(Arc::new(Acks { context, depth, worth_a_note, queue: Mutex::default() }))
    }

    pub fn keep_open(&self, sender: Sender) {
        lock(&self.queue).sender = Some(sender);
    }

    /// Asks for items, unless we are leaving already.
    pub fn join(&self, peer: &Peer) {
        let queue = &mut *lock(&self.queue);
        if !queue.refuses_arrivals && peer.send_note((self.depth, READY), &[]).is_ok() {
            queue.peer = Some(peer.clone());
        }
    }

    /// Counts an arrival. Returns its first position and how many are now held, or `None` if we
    /// are leaving: the note that says so gives back all later arrivals.
    pub fn arrive(&self, count: u64) -> Option<(u64, u64)> {
        let queue = &mut *lock(&self.queue);
        (!queue.refuses_arrivals).then(|| {
            queue.received += count;
            (queue.received - count, queue.received - queue.settled)
        })
    }

    /// Each position is settled once.
    pub fn settle(self: &Arc<Acks>, acks: impl IntoIterator<Item = (Range<u64>, Outcome)>) {
        if self.context.handle.is_inherited() {
            return;
        }
        let queue = &mut *lock(&self.queue);
        for (positions, outcome) in acks {
            queue.settled += positions.end - positions.start;
            queue.unsent += positions.end - positions.start;
            match queue.pending.back_mut() {
                Some(last) if last.outcome == outcome && last.positions.end == positions.start => {
                    last.positions.end = positions.end;
                }
                _ => queue.pending.push_back(Ack { positions, outcome }),
            }
        }
        if queue.unsent >= self.worth_a_note
            || queue.settled == queue.received
            || queue.leaving.is_some()
        {
            self.send(queue);
        } else if !std::mem::replace(&mut queue.has_timer, true) {
            let acks = Arc::downgrade(self);
            let expire = move || {
                let Some(acks) = acks.upgrade() else { return };
                lock(&acks.queue).has_timer = false;
                acks.flush();
            };
            self.context.handle.after(self.context.flush_interval, expire).detach();
        }
    }

    pub fn flush(&self) {
        self.send(&mut lock(&self.queue));
    }

    /// After a refusal as full, `Writable` leads here again. After any other the link has ended,
    /// and what is pending is given out again.
    fn send(&self, queue: &mut AckQueue) {
        if queue.try_send().is_ok()
            && queue.leaving.is_some()
            && queue.settled == queue.received
            && let Some(sender) = &queue.sender
        {
            sender.peer().start_close(self.context.close_timeout);
        }
    }

    /// The positions that have arrived, and whose outcome has not been sent.
    pub fn unreported(&self) -> u64 {
        let queue = lock(&self.queue);
        queue.received - queue.settled + queue.unsent
    }

    pub fn is_leaving(&self) -> bool {
        lock(&self.queue).leaving.is_some()
    }

    /// The first step of leaving. `leave` must follow.
    pub fn refuse_arrivals(&self) {
        lock(&self.queue).refuses_arrivals = true;
    }

    /// Tells the dispatcher. The link closes when all that are held are settled, or at `timeout`.
    pub fn leave(&self, timeout: Duration) {
        let queue = &mut *lock(&self.queue);
        let Some(peer) = queue.sender.as_ref().map(|sender| sender.peer().clone()) else { return };
        let drain = self.context.close_timeout;
        queue.leaving = Some(self.context.handle.after(timeout, move || peer.start_close(drain)));
        self.send(queue);
    }
}

impl AckQueue {
    fn try_send(&mut self) -> Result<(), SendError> {
        let Some(peer) = &self.peer else { return Ok(()) };
        if self.leaving.is_some() && !self.told_leave {
            peer.send_note((self.received, LEAVE), &[])?;
            self.told_leave = true;
        }
        while !self.pending.is_empty() {
            let mut note = [0; MAX_NOTE];
            let slots = note.chunks_exact_mut(ACK_SIZE).zip(&self.pending);
            let count = slots.map(|(slot, ack)| ack.write(slot)).count();
            peer.send_note((0, ACKS), &note[..count * ACK_SIZE])?;
            self.pending.drain(..count);
        }
        self.unsent = 0;
        Ok(())
    }
}
