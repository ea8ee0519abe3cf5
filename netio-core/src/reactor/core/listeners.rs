//! Receive endpoints, which outlive their handles until their links have drained.

use std::any::Any;
use std::rc::Rc;

use super::{Core, Options};
use crate::address::Address;
use crate::backend::{Origin, Port};
use crate::deferred_drop::drop_later;
use crate::error::Result;
use crate::peer::event::Handler;
use crate::process::{Entry, ForkGuard};
use crate::reactor::deliveries::SharedHandler;
use crate::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListenerId(pub(super) usize, pub(super) Port);

pub(super) struct Listening {
    pub id: ListenerId,
    pub options: Options,
    pub handler: Rc<SharedHandler>,
    /// How many links the listener has, unfinished handshakes included.
    pub links: usize,
    /// The listener admits nobody new, but its links may still resume.
    pub closing: bool,
    /// Dropped when the port has closed.
    alive: Option<Box<dyn Any>>,
    _fork_guard: Option<ForkGuard>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        drop_later(self.alive.take());
    }
}

/// Keeps a forked child from holding the port, if it is one of the kernel's TCP or RDMA.
fn guard_port(address: &Address) -> Option<ForkGuard> {
    if address.scheme().split('+').any(|part| part == "verbs") {
        return Some(ForkGuard::new(Entry::RdmaPort));
    }
    let is_tcp = address.scheme().split('+').any(|part| ["tcp", "net", "sockets"].contains(&part));
    address.socket().ok().filter(|_| is_tcp).map(|port| ForkGuard::new(Entry::Port(port)))
}

impl Core {
    pub fn listen(
        &mut self,
        address: &Address,
        options: Options,
        handler: Box<dyn Handler>,
        alive: Box<dyn Any>,
    ) -> Result<(ListenerId, Address)> {
        let handler = SharedHandler::new(handler);
        let backend = self.open_backend(address)?;
        let (port, address) = self.transports.get(backend).listen(address)?;
        let id = ListenerId(backend, port);
        self.listeners.push(Listening {
            id,
            options,
            handler,
            links: 0,
            closing: false,
            alive: Some(alive),
            _fork_guard: guard_port(&address),
        });
        Ok((id, address))
    }

    fn place_of(&self, id: ListenerId) -> Option<usize> {
        self.listeners.iter().position(|listening| listening.id == id)
    }

    /// The place in `listeners` of the one that a frame came to.
    pub(super) fn listener_at(&self, backend: usize, origin: Origin) -> Option<usize> {
        self.place_of(ListenerId(backend, origin.port?))
    }

    pub fn close_listener(&mut self, id: ListenerId, deadline: Nanos) {
        let Some(place) = self.place_of(id) else { return };
        self.listeners[place].closing = true;
        self.close_links(deadline, |driver| {
            (driver.backend, driver.listener) == (id.0, Some(id.1))
        });
        self.close_if_drained(place);
    }

    pub(super) fn leave_listener(&mut self, id: ListenerId) {
        let Some(place) = self.place_of(id) else { return };
        self.listeners[place].links -= 1;
        self.close_if_drained(place);
    }

    fn close_if_drained(&mut self, place: usize) {
        if let Listening { id: ListenerId(backend, port), closing: true, links: 0, .. } =
            self.listeners[place]
        {
            self.transports.get(backend).close(port);
            self.listeners.swap_remove(place);
        }
    }
}
