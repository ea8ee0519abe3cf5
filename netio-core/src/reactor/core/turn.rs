//! One turn of the reactor: take in what has happened, and then service the links that it touched.

use std::mem;

use super::Core;
use super::route::may_be_heartbeat;
use crate::backend::Completion;
use crate::peer::Peer;
use crate::peer::outbox::OutboxState;
use crate::peer::shared::FEW;
use crate::reactor::deliveries::{Delivery, Next};
use crate::reactor::driver::LinkDriver;
use crate::sync::Ordering;
use crate::time::Nanos;

/// The polls between two turns of a reactor that spins. Its clock stands still meanwhile.
const SPINS: usize = 8;
/// A turn that sends on many links polls its backends again after so many frames. Otherwise the
/// answers would wait unread until their peers seemed silent, and send queues would seem full.
const FRAMES_PER_POLL: usize = 16;

impl Core {
    /// The first half of a turn: takes in commands, completions and expired timers.
    /// True if anything came from outside.
    pub(in crate::reactor) fn gather(&mut self) -> bool {
        self.read_clock();
        let mut worked = false;
        if self.shared.doorbell.answer() {
            (self.last_traffic, worked) = (self.now, self.read_queues());
        }
        worked |= self.collect_all();
        self.table.touch_due(self.now);
        self.watches.expire(self.now, &mut self.deliveries);
        worked
    }

    /// Polls every backend, once for each batch of frames that has been sent. True if one had work.
    fn collect_all(&mut self) -> bool {
        let (polls, mut worked) = (mem::take(&mut self.frames_sent) / FRAMES_PER_POLL, false);
        for backend in 0..self.transports.len() {
            // Only a poll that finds nothing ends a round, however seldom the reactor turns.
            let (_, rounds) = self.transports.with_rounds(backend);
            let least = if rounds.awaits_empty_poll(self.now) { 4 } else { 1 };
            worked |= (0..polls.max(least)).take_while(|_| self.collect(backend)).count() > 0;
        }
        worked
    }

    /// Polls only the backends, a few times, which finds a frame sooner than whole turns would.
    /// True if one had work.
    pub(in crate::reactor) fn spin(&mut self) -> bool {
        for _ in 0..SPINS {
            if self.shared.doorbell.is_rung() {
                break;
            }
            if (0..self.transports.len()).any(|backend| self.collect(backend)) {
                return true;
            }
        }
        false
    }

    /// As `Deliveries::pop`.
    #[inline(always)]
    pub(in crate::reactor) fn next_delivery(&mut self) -> Option<Next> {
        self.last_traffic = self.now;
        let next = self.deliveries.pop();
        if let Some(Next::Event(_)) = next {
            self.deliveries.next_slot().into_iter().for_each(|slot| self.table.touch(slot));
        }
        next
    }

    /// Takes in what other threads have queued. True if there was anything but a signal.
    fn read_queues(&mut self) -> bool {
        let (control, mut worked) = (self.control.clone(), false);
        for slot in control.woken_links() {
            self.table.touch(slot);
            worked = true;
        }
        for command in control.commands.drain() {
            command(self);
            worked = true;
        }
        for call in control.calls.drain() {
            self.deliveries.push(Delivery::Call(call));
            worked = true;
        }
        if control.signalled.swap(false, Ordering::AcqRel) {
            self.watches.collect_signals(&mut self.deliveries);
        }
        worked
    }

    fn collect(&mut self, backend: usize) -> bool {
        let mut completions = mem::take(&mut self.completions);
        let (transport, rounds) = self.transports.with_rounds(backend);
        let worked = transport.poll(&mut completions) || !completions.is_empty();
        let had_frames = completions
            .iter()
            .any(|it| matches!(it, Completion::Received(..) | Completion::Pulled(..)));
        let backlog = || self.deliveries.len() + transport.waiting_pulls();
        rounds.handle_poll(self.now, had_frames, backlog, |slot| self.table.touch(slot));
        if worked {
            if completions.is_empty() || !completions.iter().all(may_be_heartbeat) {
                self.last_traffic = self.now;
            }
            // Reversed, since popping costs much less than draining.
            completions.reverse();
            while let Some(completion) = completions.pop() {
                self.route(backend, completion);
            }
        }
        self.completions = completions;
        worked
    }

    /// The second half of a turn: lets every link that was touched do what is due.
    pub(in crate::reactor) fn service_touched(&mut self) {
        if !self.table.has_touched() {
            return;
        }
        self.read_clock();
        let mut slots = mem::take(&mut self.slots);
        self.table.take_touched(&mut slots);
        let is_crowded = self.shared.links.load(Ordering::Relaxed) > FEW;
        let mut spent_on_openings = 0;
        for slot in slots.drain(..) {
            if self.table.get(slot).is_some_and(|driver| !driver.was_open) {
                self.service_opening(slot, &mut spent_on_openings);
                continue;
            }
            if is_crowded && self.frames_sent >= FRAMES_PER_POLL {
                self.collect_all();
            }
            self.table.untouch(slot);
            let before = is_crowded.then(|| (self.shared.clock.now(), self.flush_load.flushes));
            self.service(slot);
            if let Some((began, _)) = before.filter(|before| before.1 < self.flush_load.flushes) {
                self.flush_load.add_time(self.shared.clock.now() - began);
            }
        }
        let spacing = self.flush_load.spacing(self.now, self.table.len());
        if self.shared.flush_spacing.load(Ordering::Relaxed) != spacing {
            self.shared.flush_spacing.store(spacing, Ordering::Relaxed);
        }
        self.slots = slots;
    }

    /// Services a link that has not opened yet, or leaves it for the next turn if such links have `spent`
    /// their part of this one. A first frame can take long, as rxm clears 17 MB for each endpoint's.
    /// Many of those in a row would keep the open links silent until their peers gave up.
    #[cold]
    fn service_opening(&mut self, slot: usize, spent: &mut Nanos) {
        if *spent > self.harmless_delay() {
            return self.table.keep_touched(slot);
        }
        let began = self.shared.clock.now();
        self.table.untouch(slot);
        self.service(slot);
        *spent += self.shared.clock.now() - began;
    }

    /// Flushes a link that is about to be serviced, as one whose handler replies is. That
    /// service does all the rest. False for any other link.
    #[inline]
    pub(in crate::reactor) fn send_ahead(
        &mut self,
        peer: &Peer,
        flush: impl Fn(&mut OutboxState) -> bool,
    ) -> bool {
        let slot = peer.0.slot;
        // Once the link has ended, another may have its slot.
        peer.is_touched()
            && self.table.get(slot).is_some_and(|driver| *driver.peer == *peer)
            && self.with(slot, |driver, io| driver.send_ahead(io, flush)).is_some()
    }

    /// Sends a link's frames in the middle of a turn, or between turns.
    pub(in crate::reactor) fn post(&mut self, slot: usize, collect: bool) {
        let Some(backend) = self.table.get(slot).map(|driver| driver.backend) else {
            return;
        };
        self.read_clock();
        if collect {
            self.collect(backend);
        }
        // Only a turn reads what the peer has sent, so only a turn may find that it is silent.
        if let Some(due) = self.with(slot, LinkDriver::post) {
            self.table.set_due(slot, due);
        }
    }

    /// When the next turn is due if nothing arrives. Zero if there is work now.
    pub(in crate::reactor) fn next_due(&self) -> Nanos {
        if self.is_settled() { self.table.earliest().min(self.watches.earliest()) } else { 0 }
    }

    /// True if no call waits to be run, and no link to be serviced.
    #[inline]
    pub(in crate::reactor) fn is_settled(&self) -> bool {
        !self.table.has_touched() && self.deliveries.is_empty()
    }
}
