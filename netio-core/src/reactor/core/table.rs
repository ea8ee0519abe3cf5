//! The reactor's links: how to find one, and which need a look.

use std::collections::VecDeque;
use std::mem;

use foldhash::HashMap;
use slab::Slab;

use super::deadlines::Deadlines;
use crate::backend::Channel;
use crate::link::RefuseReason;
use crate::reactor::driver::LinkDriver;
use crate::sync::Ordering;
use crate::time::Nanos;

/// How many ended links are remembered, so that their last frames are not taken for a stranger's.
const REMEMBERED: usize = 256;

pub(super) struct Table {
    drivers: Slab<LinkDriver>,
    by_id: HashMap<u64, usize>,
    /// The entry of `by_id` that was looked up last.
    last_found: Option<(u64, usize)>,
    by_channel: HashMap<(usize, Channel), usize>,
    /// The ids of the links that ended last, and the Refuse of those that were open and given up.
    ended: VecDeque<(u64, Option<RefuseReason>)>,
    touched: Vec<usize>,
    deadlines: Deadlines,
}

impl Table {
    pub fn new() -> Table {
        let (drivers, by_id, by_channel, deadlines) = Default::default();
        Table {
            drivers,
            by_id,
            last_found: None,
            by_channel,
            ended: VecDeque::new(),
            touched: Vec::with_capacity(64),
            deadlines,
        }
    }

    pub fn len(&self) -> usize {
        self.drivers.len()
    }

    pub fn next_slot(&self) -> usize {
        self.drivers.vacant_key()
    }

    /// Adds a link. Frames are routed to it by its id only if it is `addressable`.
    pub fn insert(&mut self, driver: LinkDriver, addressable: bool) -> usize {
        if addressable {
            self.last_found = None;
            self.by_id.insert(driver.link.local_id(), self.next_slot());
        }
        let slot = self.drivers.insert(driver);
        self.deadlines.clear(slot);
        self.rebind(slot, None);
        self.touch(slot);
        slot
    }

    /// Removes a link whose channel has been disconnected.
    pub fn remove(&mut self, slot: usize) -> LinkDriver {
        let mut driver = self.drivers.remove(slot);
        if self.find(driver.link.local_id()) == Some(slot) {
            self.last_found = None;
            self.by_id.remove(&driver.link.local_id());
            self.ended.truncate(REMEMBERED - 1);
            let refuse_reason = driver.link.take_refuse_reason().filter(|_| driver.was_open);
            self.ended.push_front((driver.link.local_id(), refuse_reason));
        }
        self.deadlines.clear(slot);
        driver
    }

    pub fn get(&mut self, slot: usize) -> Option<&mut LinkDriver> {
        self.drivers.get_mut(slot)
    }

    pub fn find(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// As `find`, and quicker for a run of frames on one link.
    pub fn find_again(&mut self, id: u64) -> Option<usize> {
        if self.last_found.is_none_or(|(last, _)| last != id) {
            self.last_found = Some((id, self.find(id)?));
        }
        self.last_found.map(|(_, slot)| slot)
    }

    pub fn has_just_ended(&self, id: u64) -> bool {
        self.ended.iter().any(|(ended, _)| *ended == id)
    }

    pub fn refuse_reason_of(&self, id: u64) -> Option<RefuseReason> {
        self.ended.iter().find(|(ended, _)| *ended == id)?.1.clone()
    }

    pub fn owner(&self, backend: usize, channel: Channel) -> Option<usize> {
        self.by_channel.get(&(backend, channel)).copied()
    }

    /// Call after anything that may have changed a driver's channel.
    #[inline]
    pub fn rebind(&mut self, slot: usize, before: Option<Channel>) {
        let LinkDriver { backend, channel, .. } = self.drivers[slot];
        if channel != before {
            self.move_owner(slot, backend, before, channel);
        }
    }

    #[cold]
    fn move_owner(
        &mut self,
        slot: usize,
        backend: usize,
        old: Option<Channel>,
        new: Option<Channel>,
    ) {
        old.map(|old| self.by_channel.remove(&(backend, old)));
        new.map(|new| self.by_channel.insert((backend, new), slot));
    }

    pub fn iter(&self) -> impl Iterator<Item = &LinkDriver> {
        self.drivers.iter().map(|(_, driver)| driver)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut LinkDriver> {
        self.drivers.iter_mut().map(|(_, driver)| driver)
    }

    pub fn into_drivers(self) -> impl Iterator<Item = LinkDriver> {
        self.drivers.into_iter().map(|(_, driver)| driver)
    }

    /// Has the link serviced at the end of this turn.
    #[inline]
    pub fn touch(&mut self, slot: usize) {
        if let Some(driver) = self.drivers.get(slot).filter(|driver| !driver.peer.is_touched()) {
            driver.peer.0.touched.store(true, Ordering::Relaxed);
            self.touched.push(slot);
        }
    }

    /// Call just before servicing a link. The swap makes visible all that a thread did before it
    /// woke the link. A wake that the load misses has queued the link for another service.
    pub fn untouch(&mut self, slot: usize) {
        if let Some(driver) = self.drivers.get(slot) {
            driver.peer.0.touched.store(false, Ordering::Relaxed);
            if driver.peer.0.listed.load(Ordering::Relaxed) {
                driver.peer.0.listed.swap(false, Ordering::AcqRel);
            }
            self.deadlines.clear(slot);
        }
    }

    /// For a link from `take_touched` that is to be serviced in the next turn instead.
    pub fn keep_touched(&mut self, slot: usize) {
        self.touched.push(slot);
    }

    pub fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    pub fn take_touched(&mut self, empty: &mut Vec<usize>) {
        mem::swap(&mut self.touched, empty);
    }

    /// Has the link serviced by `due`, or as much earlier as it had asked since its last service.
    pub fn set_due(&mut self, slot: usize, due: Nanos) {
        self.deadlines.bring_forward(slot, due);
    }

    pub fn earliest(&self) -> Nanos {
        self.deadlines.earliest()
    }

    /// Touches the links whose timers have expired.
    pub fn touch_due(&mut self, now: Nanos) {
        while let Some(slot) = self.deadlines.pop_due(now) {
            self.touch(slot);
        }
    }
}
