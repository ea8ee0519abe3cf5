//! What the application sends and receives with.

mod backlog;
mod expose;
mod inbox;
mod listener;
pub mod pattern;
mod reservation;
mod retry;
mod sender;
mod zero_copy;

pub use inbox::{Feed, Inbox};
pub use listener::{Listener, Receiver};
pub use reservation::Reservation;
pub use sender::Sender;

use crate::address::ToAddress;
use crate::error::Result;
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::reactor::Handle;
use crate::reactor::core::Options;

impl Handle {
    /// Listens at `address`. `handler` takes the events of every peer that comes.
    pub fn listen(&self, address: impl ToAddress, handler: impl Handler) -> Result<Listener> {
        self.open_listener(address, Options::default(), Box::new(handler))
    }

    /// Listens at `address`, and queues the events for another thread to take.
    pub fn receiver(&self, address: impl ToAddress) -> Result<Receiver> {
        let (feed, inbox) = self.inbox();
        Ok(Receiver { listener: self.listen(address, feed)?, inbox })
    }

    /// Starts a two-way link to the listener at `address`, which need not be there yet. `handler`
    /// takes the link's events, and the messages that come back.
    pub fn connect(&self, address: impl ToAddress, handler: impl Handler) -> Result<Sender> {
        self.open_link(address, Options::default(), Box::new(handler))
    }

    /// Starts a link that only sends, and has no events. The peer cannot send on it.
    pub fn sender(&self, address: impl ToAddress) -> Result<Sender> {
        let options = Options { only_sends: true, ..Options::default() };
        self.open_link(address, options, Box::new(|_: Event| {}))
    }

    fn open_listener(
        &self,
        address: impl ToAddress,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> Result<Listener> {
        let address = address.to_address()?;
        let asked = address.clone();
        let listening = self.0.call(move |core| {
            let (alive, closed) = crossbeam_channel::bounded(0);
            let (id, address) = core.listen(&asked, options, handler, alive)?;
            Ok(Listener::new(core.control.clone(), id, address, closed))
        });
        listening.map_err(|error| error.during("listen on", address))
    }

    fn open_link(
        &self,
        address: impl ToAddress,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> Result<Sender> {
        let address = address.to_address()?;
        let asked = address.clone();
        self.0
            .call(move |core| core.connect(&asked, &options, handler, Peer::sender))
            .map_err(|error| error.during("reach", address))
    }
}
