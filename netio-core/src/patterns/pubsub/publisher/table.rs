//! Who is subscribed to what. The reactor keeps this, so that subscriptions are confirmed even
//! while the publishing threads are busy elsewhere. Each of them works from a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use slab::Slab;

use super::link::SubscriberLink;
use super::shared_keys::SharedKeys;
use super::subscription::{Stopwatch, Subscription};
use crate::endpoint::pattern::Notifier;
use crate::error::Result;
use crate::patterns::pubsub::directory::announcement::Announcement;
use crate::patterns::pubsub::{Mode, Tags};
use crate::patterns::wait::{Nanos, lock};
use crate::peer::PeerId;
use crate::peer::room::Threshold;
use crate::reactor::Handle;

/// What the reactor and all the handles of a publisher share.
pub(super) struct Subscribers {
    pub handle: Handle,
    table: Mutex<SubscriberTable>,
    /// What a forked child sees in its place: a closed table, whose lock no lost thread can hold.
    inherited: Mutex<SubscriberTable>,
    pub updated: Notifier,
    pub shared_keys: Mutex<SharedKeys>,
}

#[derive(Default)]
pub(super) struct SubscriberTable {
    pub subscriptions: BTreeMap<PeerId, Subscription>,
    pub handles: Slab<HandleState>,
    /// Subscribers whose last event has not been handled.
    pub present: usize,
    pub required: Arc<Tags>,
    /// The required tags that have no lossless subscriber.
    pub missing: Tags,
    pub waited_for_tags: Stopwatch,
    /// The number and the information of the run that has begun and not ended.
    pub run: Option<(u64, Vec<u8>)>,
    pub threshold: Option<Threshold>,
    /// The subscribers whose room is low by that threshold.
    pub low: BTreeSet<PeerId>,
    pub announcement: Option<Arc<Announcement>>,
    /// The publisher takes no more messages.
    pub closed: bool,
}

/// What the table keeps for one `Publisher` handle.
#[derive(Default)]
pub(super) struct HandleState {
    /// Set before a change is confirmed, so a publish that follows the confirmation sees it.
    pub changed: Arc<AtomicBool>,
    /// Links with new subscribers, kept here until the handle's thread takes them.
    pub new_links: Vec<SubscriberLink>,
    /// A publish was refused, and is owed a writable event.
    pub refused: bool,
}

impl Subscribers {
    pub fn new(handle: &Handle) -> Arc<Subscribers> {
        let (table, updated, shared_keys) = Default::default();
        let inherited = Mutex::new(SubscriberTable { closed: true, ..SubscriberTable::default() });
        Arc::new(Subscribers { handle: handle.clone(), table, inherited, updated, shared_keys })
    }

    pub fn lock(&self) -> MutexGuard<'_, SubscriberTable> {
        lock(if self.handle.is_inherited() { &self.inherited } else { &self.table })
    }

    /// Blocks until `done`, and says whether that came within `timeout`.
    pub fn wait(&self, timeout: Duration, done: impl Fn(&SubscriberTable) -> bool) -> bool {
        self.updated.wait(timeout, || done(&self.lock()).then_some(())).is_some()
    }

    pub async fn until(&self, done: impl Fn(&SubscriberTable) -> bool) {
        self.updated.until(move || done(&self.lock()).then_some(())).await;
    }

    /// Makes a place for another handle, with links of its own to every subscriber.
    pub fn add_handle(&self) -> Result<(usize, Arc<AtomicBool>)> {
        let mut table = self.lock();
        let links = table.subscriptions.values_mut().map(|it| it.open_link(&self.handle));
        let (new_links, changed) = (links.collect::<Result<_>>()?, Arc::new(AtomicBool::new(true)));
        let state = HandleState { changed: changed.clone(), new_links, refused: false };
        Ok((table.handles.insert(state), changed))
    }

    /// Lets every handle that was refused try again. True if there was one.
    pub fn end_refusals(&self) -> bool {
        let mut refused = false;
        for (_, state) in &mut self.lock().handles {
            refused |= mem::take(&mut state.refused);
        }
        if refused {
            self.updated.notify();
        }
        refused
    }

    /// Takes no more messages from any handle, and queues what lossy subscribers are still owed.
    pub fn close(&self) {
        if self.handle.is_inherited() {
            return;
        }
        let mut table = self.lock();
        table.closed = true;
        table.mark_changed();
        table.waited_for_tags.stop(self.handle.now_nanos());
        table.announcement.iter().for_each(|announcement| announcement.stop());
        table.subscriptions.values().for_each(Subscription::close);
        drop(table);
        self.end_refusals();
        self.updated.notify();
    }
}

impl SubscriberTable {
    /// Has every handle copy the table before its next publish.
    pub fn mark_changed(&self) {
        self.handles.iter().for_each(|(_, state)| state.changed.store(true, Ordering::SeqCst));
    }

    pub fn is_refused(&self, handle: usize) -> bool {
        self.handles.get(handle).is_some_and(|state| state.refused)
    }

    /// Brings one handle's links up to date.
    pub fn update(&mut self, handle: usize, links: &mut Vec<SubscriberLink>) {
        if let Some(state) = self.handles.get_mut(handle) {
            state.changed.store(false, Ordering::Relaxed);
            links.append(&mut state.new_links);
        }
        links.retain_mut(|link| {
            let subscription = self.subscriptions.get(&link.sender.peer().id());
            subscription.map(|it| link.tags = it.tags.clone()).is_some() && !self.closed
        });
    }

    /// Enters a subscriber, and gives every handle a link with it.
    pub fn add(&mut self, mut subscription: Subscription, handle: &Handle) -> Result<()> {
        let links = self.handles.iter().map(|_| subscription.open_link(handle));
        let links = links.collect::<Result<Vec<_>>>()?;
        for ((_, state), link) in self.handles.iter_mut().zip(links) {
            state.new_links.push(link);
        }
        if subscription.mode == Mode::Lossless && self.threshold.is_some() {
            subscription.peer.set_room_threshold(self.threshold);
        }
        self.present += 1;
        self.subscriptions.insert(subscription.peer.id(), subscription);
        Ok(())
    }

    pub fn remove(&mut self, id: PeerId) -> Option<Subscription> {
        let subscription = self.subscriptions.remove(&id)?;
        for (_, state) in &mut self.handles {
            state.new_links.retain(|link| link.sender.peer().id() != id);
        }
        self.mark_changed();
        Some(subscription)
    }

    pub fn lossless(&self) -> impl Iterator<Item = &Subscription> {
        self.subscriptions.values().filter(|subscription| subscription.mode == Mode::Lossless)
    }

    /// Works out afresh which required tags have no lossless subscriber.
    pub fn find_missing(&mut self, now: Nanos) {
        let required = Tags::clone(&self.required);
        let missing = self.lossless().fold(required, |left, it| left.difference(&it.tags));
        self.set_missing(missing, now);
    }

    pub fn set_missing(&mut self, missing: Tags, now: Nanos) {
        match missing.is_empty() || self.closed {
            true => self.waited_for_tags.stop(now),
            false => self.waited_for_tags.start(|| now),
        }
        self.missing = missing;
    }
}
