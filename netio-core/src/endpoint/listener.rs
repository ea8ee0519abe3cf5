//! Receive endpoints.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::address::Address;
use crate::endpoint::Inbox;
use crate::error::Result;
use crate::notifier::Notifier;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::peer::shared::Shared;
use crate::reactor::core::{Control, Core, ListenerId, Options};
use crate::time::nanos;

/// A place that peers can reach. Dropping it closes their links, which drain for up to
/// [`close_timeout`](crate::Config::close_timeout).
///
/// ```no_run
/// # use netio_core::{Event, Handle};
/// # fn serve(handle: Handle) -> netio_core::Result<()> {
/// let listener = handle.listen("tcp://127.0.0.1:0", |event| {
///     if let Event::Page(page) = event {
///         println!("{} messages", page.len());
///     }
/// })?;
/// println!("listening on {}", listener.address());
/// # Ok(()) }
/// ```
#[must_use = "dropping a listener closes it"]
pub struct Listener {
    reactor: Arc<Control>,
    id: ListenerId,
    address: Address,
    close_timeout: Duration,
    port: Arc<PortState>,
    closing: std::sync::Once,
}

#[derive(Default)]
struct PortState {
    is_free: AtomicBool,
    freed: Notifier,
}

/// The reactor drops this once the port has closed.
struct PortGuard(Arc<PortState>);

impl Drop for PortGuard {
    fn drop(&mut self) {
        self.0.is_free.store(true, Ordering::Release);
        self.0.freed.notify();
    }
}

impl Listener {
    pub(super) fn open(
        core: &mut Core,
        address: &Address,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> Result<Listener> {
        let (reactor, port) = (core.control.clone(), Arc::<PortState>::default());
        let close_timeout = options.config.as_ref().unwrap_or(&reactor.config).close_timeout;
        let (id, address) =
            core.listen(address, options, handler, Box::new(PortGuard(port.clone())))?;
        Ok(Listener { reactor, id, address, close_timeout, port, closing: std::sync::Once::new() })
    }

    fn once_free(&self) -> Option<()> {
        self.port.is_free.load(Ordering::Acquire).then_some(())
    }

    /// Where it really listens: with port 0, the port that it was given.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Admits no more peers, starts to close every link, and returns at once. Each link ends in
    /// its event within `timeout`, and then the port is free.
    pub fn start_close(&self, timeout: Duration) {
        self.closing.call_once(|| {});
        let (id, deadline) = (self.id, self.reactor.clock.now() + nanos(timeout));
        if self.reactor.with_core(|core| core.close_listener(id, deadline)).is_none() {
            self.reactor.send(move |core| core.close_listener(id, deadline));
        }
    }

    /// As [`start_close`](Listener::start_close), and waits until the port is free.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.reactor.may_block().map_err(|error| error.during("close", &self.address))?;
        self.start_close(timeout);
        let freed = self
            .port
            .freed
            .wait(timeout.saturating_add(Duration::from_secs(5)), || self.once_free());
        freed.ok_or_else(|| Shared::unresponsive().during("close", &self.address))
    }

    /// As [`close`](Listener::close), to `.await`. The close starts at the first poll, and goes on
    /// if the future is dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        self.reactor.check_process().map_err(|error| error.during("close", &self.address))?;
        self.start_close(timeout);
        self.port.freed.until(|| self.once_free()).await;
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.closing.is_completed() {
            self.start_close(self.close_timeout);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.address)
    }
}

/// A [`Listener`] whose events wait in an [`Inbox`].
///
/// ```no_run
/// # use std::time::Duration;
/// # use netio_core::{Event, Handle};
/// # fn serve(handle: Handle) -> netio_core::Result<()> {
/// let receiver = handle.receiver("tcp://127.0.0.1:7000")?;
/// loop {
///     match receiver.recv(Duration::MAX)? {
///         Event::Page(page) => println!("{} messages", page.len()),
///         Event::Closed(..) => return Ok(()),
///         Event::Lost(_, _, error) => return Err(error),
///         _ => {}
///     }
/// }
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping a receiver closes it"]
pub struct Receiver {
    pub(super) listener: Listener,
    pub(super) inbox: Inbox,
}

impl Receiver {
    /// As [`Listener::address`].
    pub fn address(&self) -> &Address {
        self.listener.address()
    }

    /// The listener, to close it while events are still being taken.
    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    /// The queue, for its [descriptor](Inbox::descriptor) or a [signal](Inbox::set_signal).
    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// As [`Inbox::recv_async`].
    pub async fn recv_async(&self) -> Result<Event> {
        self.inbox.recv_async().await.map_err(|error| error.during("receive on", self.address()))
    }

    /// As [`Inbox::try_recv`].
    pub fn try_recv(&self) -> Option<Event> {
        self.inbox.try_recv()
    }

    /// As [`Inbox::recv`].
    pub fn recv(&self, timeout: Duration) -> Result<Event> {
        self.inbox.recv(timeout).map_err(|error| error.during("receive on", self.address()))
    }

    /// As [`Inbox::recv_storing`].
    pub fn recv_storing(
        &self,
        timeout: Duration,
        store: impl FnOnce(&Page) -> Result<()>,
    ) -> Result<Event> {
        self.inbox.recv_storing(timeout, store)
    }
}
