//! One domain's connections, in groups that take turns.
//!
//! Most providers need one group. One that `scans_connections` gets a group for every few
//! connections, and only those groups that have work are visited.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use netio_core::backend::{Channel, Completion, Origin};
use netio_core::{Error, ErrorKind, Result};

use super::group::{Group, Token};
use crate::ofi::{EventQueue, Info};
use crate::operations::{Operations, OwnReceives};
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::table::Table;
use crate::wait::{Sleep, Watch};

/// A poll visits no further group once it has this many completions.
const ENOUGH: usize = 16;

pub(super) struct MsgDomain {
    groups: Table<Group>,
    /// The group that stays open even when it is empty.
    first: u64,
    /// The most connections in a group.
    group_size: usize,
    /// The groups that have room for a connection.
    vacant: BTreeSet<u64>,
    /// The groups to visit, in turn.
    active: VecDeque<u64>,
    /// The groups in which a connection is ending.
    closing: BTreeSet<u64>,
    /// The groups that have granted direct access.
    granting: BTreeSet<u64>,
    /// By the id of the endpoint, which is all that an event tells.
    channels: HashMap<usize, Channel>,
    _watch: Watch,
    pub events: Rc<EventQueue>,
    pub registry: Rc<MemoryRegistry>,
}

/// Where a connection's endpoint is in its domain.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub group: u64,
    pub token: Token,
}

impl MsgDomain {
    pub fn open(info: &Info, resources: &Resources) -> Result<MsgDomain> {
        let registry = MemoryRegistry::open(info)?;
        if info.domain().cq_data_size < size_of::<Token>() || registry.registers_by_endpoint() {
            let cause = "this provider's MSG endpoints cannot share their receives";
            return Err(Error::new(ErrorKind::Unavailable, cause).with_remedy("leave out +msg"));
        }
        let events = EventQueue::open(registry.domain.fabric())?;
        let _watch = resources.waiter.watch(events.descriptor())?;
        let mut groups = Table::new();
        let first = groups.try_insert_with_key(|key| match resources.traits.own_receives {
            true => OwnReceives::open(registry.clone(), resources).map(Group::with_own_receives),
            false => {
                Group::open(Operations::for_shared_receives(registry.clone(), resources, key)?)
            }
        })?;
        let group_size = match resources.traits.scans_connections {
            true => (Operations::max_shared_receives(resources) / 2).max(4),
            false => usize::MAX,
        };
        Ok(MsgDomain {
            groups,
            first,
            group_size,
            vacant: BTreeSet::from([first]),
            active: VecDeque::new(),
            closing: BTreeSet::new(),
            granting: BTreeSet::new(),
            channels: HashMap::default(),
            _watch,
            events,
            registry,
        })
    }

    /// True if there are several groups, which must be told of work by `activate`.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.groups.len() > 1
    }

    pub fn group(&self, key: u64) -> &Group {
        self.groups.get(key).expect("a group outlives its connections")
    }

    #[inline]
    pub fn group_mut(&mut self, key: u64) -> &mut Group {
        self.groups.get_mut(key).expect("a group outlives its connections")
    }

    /// Puts a group in line for a visit, and returns it.
    #[inline]
    pub fn activate(&mut self, key: u64) -> &mut Group {
        if !std::mem::replace(&mut self.group_mut(key).active, true) {
            self.active.push_back(key);
        }
        self.group_mut(key)
    }

    fn open_group(&mut self, resources: &Resources) -> Result<u64> {
        let first = self.first;
        self.activate(first).operations_mut().watch_as(&resources.waiter, first)?;
        self.groups.try_insert_with_key(|key| {
            Group::open(Operations::for_visits(self.registry.clone(), resources, key)?)
        })
    }

    /// As `Group::check_room`.
    pub fn check_room(&self) -> Result<()> {
        self.group(self.first).check_room()
    }

    /// Finds a place for a new connection. If no group can be opened, the smallest takes it.
    pub fn place(&mut self, resources: &Resources) -> Place {
        let group = self.vacant.first().copied().unwrap_or_else(|| {
            self.open_group(resources).unwrap_or_else(|error| {
                log::debug!("connections may not get equal shares: {error}");
                let smallest = self.groups.iter().min_by_key(|(_, group)| group.len());
                smallest.map_or(self.first, |(key, _)| key)
            })
        });
        self.vacant.insert(group);
        Place { group, token: self.group(group).new_token() }
    }

    /// Opens an endpoint whose frames come from `origin`.
    pub fn add(&mut self, place: Place, origin: Origin, info: &mut Info) -> Result<&mut Group> {
        let events = self.events.clone();
        let id = self.activate(place.group).add(place.token, info, &events, origin)?;
        self.channels.extend(origin.connection.map(|channel| (id, channel)));
        if self.group(place.group).len() >= self.group_size {
            self.vacant.remove(&place.group);
        }
        Ok(self.activate(place.group))
    }

    /// The channel of the endpoint that an event is about.
    pub fn channel(&self, id: usize) -> Option<Channel> {
        self.channels.get(&id).copied()
    }

    pub fn close(&mut self, place: Place, connected: bool) {
        if let Some(id) = self.activate(place.group).close(place.token, connected) {
            self.channels.remove(&id);
        }
        self.vacant.insert(place.group);
        self.closing.insert(place.group);
    }

    /// The operations of a group that is about to grant direct access.
    pub fn for_granting(&mut self, key: u64) -> &mut Operations {
        self.granting.insert(key);
        self.activate(key).operations_mut()
    }

    /// The operations of the groups that have granted direct access.
    pub fn granting(&self) -> impl Iterator<Item = &Operations> {
        self.granting.iter().map(|key| self.group(*key).operations())
    }

    /// As `Backend::withdraw`.
    pub fn withdraw(&mut self, id: u64, quiet: bool) {
        for key in &self.granting {
            if let Some(group) = self.groups.get_mut(*key) {
                group.operations_mut().grants.withdraw(id, quiet, false);
            }
        }
    }

    /// As `Group::finish_closing`, for all groups.
    #[cold]
    pub fn finish_closing(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        for key in std::mem::take(&mut self.closing) {
            self.activate(key).finish_closing(now, completions);
            if key != self.first && self.group(key).len() == 0 {
                self.groups.remove(key);
                self.vacant.remove(&key);
                self.granting.remove(&key);
                self.active.retain(|active| *active != key);
            }
        }
    }

    /// `ready` has keys from `Waiter::ready`. Those that name no group here are ignored.
    #[inline]
    pub fn poll(&mut self, ready: &[u64], now: Instant, completions: &mut Vec<Completion>) -> bool {
        if !self.closing.is_empty() {
            self.finish_closing(now, completions);
        }
        if !self.is_crowded() {
            return self.activate(self.first).poll(now, completions);
        }
        for &key in ready {
            if self.groups.get(key).is_some() {
                self.activate(key);
            }
        }
        let (mut worked, enough) = (false, completions.len() + ENOUGH);
        for _ in 0..self.active.len() {
            let Some(key) = self.active.pop_front() else { break };
            let Some(group) = self.groups.get_mut(key) else { continue };
            worked |= group.visit(now, completions);
            group.active = !group.operations().is_settled();
            self.active.extend(group.active.then_some(key));
            if completions.len() >= enough {
                break;
            }
        }
        worked
    }

    pub fn tick(&mut self, now: Instant) {
        match self.is_crowded() {
            true => self.registry.sweep(),
            false => self.activate(self.first).tick(now),
        }
    }

    pub fn sleep(&self) -> Sleep {
        if !self.closing.is_empty() || !self.events.try_wait() {
            Sleep::Forbidden
        } else if !self.is_crowded() {
            self.group(self.first).sleep()
        } else if self.active.is_empty() {
            Sleep::Safe
        } else {
            Sleep::Forbidden
        }
    }
}
