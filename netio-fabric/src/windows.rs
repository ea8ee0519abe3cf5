//! The memory that peers may reach through one queue's endpoints.
//!
//! Closing a registration turns new operations away, but the tcp providers finish one that has
//! begun. So unless its peer has confirmed that it is quiet, a window stays until its endpoint has
//! closed. That disturbs other peers, and waits until the owner wants the memory back.

use std::collections::HashMap;
use std::rc::Rc;

use libfabric_sys::{FI_MR_VIRT_ADDR, FI_REMOTE_READ, FI_REMOTE_WRITE};
use netio_core::backend::{Channel, Grant, Window};
use netio_core::{Error, ErrorKind, Result};

use crate::card::Card;
use crate::names;
use crate::ofi::{self, Registration};

/// Drop it only after the endpoints have closed.
#[derive(Default)]
pub(crate) struct Windows {
    /// By id.
    open: HashMap<u64, (Registration, Rc<Window>, Channel)>,
    unquiet: Vec<(Rc<Window>, Channel)>,
}

pub(crate) fn indirect() -> Error {
    Error::new(ErrorKind::Unavailable, "the channel has no direct access to memory")
}

fn register(card: &Card, window: &Rc<Window>, key: u64) -> ofi::Result<Registration> {
    let access = if window.access().may_read() { FI_REMOTE_READ } else { 0 }
        | if window.access().may_write() { FI_REMOTE_WRITE } else { 0 };
    // SAFETY: the window keeps its memory mapped, and allows this access.
    unsafe {
        Registration::new(&card.domain, window.as_ptr(), window.size(), access, key, window.clone())
    }
}

impl Windows {
    pub fn grant(&mut self, card: &Card, channel: Channel, window: Window) -> Result<Grant> {
        let domain = card.info().domain();
        let key = names::random() >> (64 - 8 * domain.mr_key_size.clamp(1, 8));
        let window = Rc::new(window);
        let registration = register(card, &window, key)?;
        let is_virtual = domain.mr_mode & FI_MR_VIRT_ADDR != 0;
        let address = if is_virtual { window.as_ptr().addr() as u64 } else { 0 };
        let grant = Grant::new(address, registration.key());
        self.open.insert(window.id(), (registration, window, channel));
        Ok(grant)
    }

    /// Takes over the grants of an endpoint that this one replaces, so that their keys stay good.
    /// The peers of those that cannot be kept are told to ask again.
    ///
    /// # Safety
    /// The endpoint of `earlier` is closed.
    pub unsafe fn inherit(&mut self, card: &Card, earlier: Windows) {
        for (id, mut grant) in earlier.open {
            if !grant.0.belongs_to(&card.domain) {
                match register(card, &grant.1, grant.0.key()) {
                    Ok(registration) if registration.key() == grant.0.key() => {
                        grant.0 = registration
                    }
                    _ => continue,
                }
            }
            self.open.insert(id, grant);
        }
    }

    /// `one_endpoint` says that all channels close together, so that one window can stand for all
    /// on the same memory, however many peers come and die.
    pub fn withdraw(&mut self, id: u64, quiet: bool, one_endpoint: bool) {
        let Some((registration, window, channel)) = self.open.remove(&id) else { return };
        drop(registration);
        let covers = |(kept, theirs): &(Rc<Window>, Channel)| {
            kept.as_ptr() == window.as_ptr() && (one_endpoint || *theirs == channel)
        };
        if !quiet && !self.unquiet.iter().any(covers) {
            self.unquiet.push((window, channel));
        }
    }

    /// The channels whose endpoints must close before an owner gets its memory back.
    pub fn overdue(&self) -> impl Iterator<Item = Channel> {
        self.unquiet.iter().filter(|(window, _)| window.is_revoked()).map(|(_, channel)| *channel)
    }

    /// # Safety
    /// The channel's endpoint is closed.
    pub unsafe fn abandon(&mut self, channel: Channel) {
        self.open.retain(|_, (_, _, theirs)| *theirs != channel);
        self.unquiet.retain(|(_, theirs)| *theirs != channel);
    }
}
