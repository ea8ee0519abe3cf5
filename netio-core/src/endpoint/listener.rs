//! Receive endpoints.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::address::Address;
use crate::deferred_drop::drop_later;
use crate::endpoint::Inbox;
use crate::error::{Error, Result};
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
    asked: Address,
    close_timeout: Duration,
    port: Arc<PortState>,
}

#[derive(Default)]
struct PortState {
    bound: OnceLock<(ListenerId, Address)>,
    /// Why it could not be bound, after the call that opened it had returned.
    failure: OnceLock<Error>,
    closing: AtomicBool,
    is_free: AtomicBool,
    freed: Notifier,
}

/// The reactor drops this once the port has closed.
struct PortGuard(Arc<PortState>);

impl PortGuard {
    /// Call this before the handler is dropped, so that whoever sees the end finds its cause.
    fn fail(&self, error: Error, address: &Address) -> Error {
        self.0.failure.get_or_init(|| error.clone().during("listen on", address));
        error
    }
}

impl Drop for PortGuard {
    fn drop(&mut self) {
        self.0.is_free.store(true, Ordering::Release);
        self.0.freed.notify();
    }
}

/// What the reactor needs to open a listener's port.
pub(super) struct Binding {
    options: Options,
    handler: Box<dyn Handler>,
    port: Arc<PortGuard>,
}

impl Binding {
    /// Gives up, and returns `error`.
    pub fn fail(self, error: Error, address: &Address) -> Error {
        self.port.fail(error, address)
    }

    pub fn is_cancelled(&self) -> bool {
        self.port.0.closing.load(Ordering::Acquire)
    }

    pub fn bind(self, core: &mut Core, address: &Address) -> Result<()> {
        // The caller may have given up on a reactor that was slow to respond.
        if self.is_cancelled() {
            drop_later(self);
            return Ok(());
        }
        let Binding { options, handler, port } = self;
        let bound = core.listen(address, options, handler, Box::new(port.clone()));
        let bound = bound.map_err(|error| port.fail(error, address));
        let result = bound.map(|bound| _ = port.0.bound.set(bound));
        drop_later(port);
        result
    }
}

impl Listener {
    /// A listener that has no port until its binding is used.
    pub(super) fn new(
        reactor: &Arc<Control>,
        asked: Address,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> (Listener, Binding) {
        let close_timeout = options.config.as_ref().unwrap_or(&reactor.config).close_timeout;
        let (reactor, port) = (reactor.clone(), Arc::<PortState>::default());
        let binding = Binding { options, handler, port: Arc::new(PortGuard(port.clone())) };
        (Listener { reactor, asked, close_timeout, port }, binding)
    }

    fn once_free(&self) -> Option<Result<()>> {
        self.port.is_free.load(Ordering::Acquire).then(|| self.error().map_or(Ok(()), Err))
    }

    /// Where it really listens: with port 0, the port that it was given.
    ///
    /// A listener that was opened on a running reactor's thread, with a host name that was slow to
    /// look up, opens its port when the answer comes. Until then this is
    /// [unresolved](Address::unresolved).
    pub fn address(&self) -> &Address {
        self.port.bound.get().map_or(&self.asked, |(_, address)| address)
    }

    /// Why a port that was to [open later](Listener::address) could not. The listener has then
    /// dropped its handler, and [`close`](Listener::close) fails with this too.
    pub fn error(&self) -> Option<Error> {
        self.port.failure.get().cloned()
    }

    /// Admits no more peers, starts to close every link, and returns at once. Each link ends in
    /// its event within `timeout`, and then the port is free.
    pub fn start_close(&self, timeout: Duration) {
        self.port.closing.store(true, Ordering::Release);
        let (port, deadline) = (self.port.clone(), self.reactor.clock.now() + nanos(timeout));
        let close = move |core: &mut Core| {
            port.bound.get().inspect(|(id, _)| core.close_listener(*id, deadline));
        };
        if self.reactor.with_core(close.clone()).is_none() {
            self.reactor.send(close);
        }
    }

    /// As [`start_close`](Listener::start_close), and waits until the port is free.
    pub fn close(&self, timeout: Duration) -> Result<()> {
        self.reactor.may_block().map_err(|error| error.during("close", self.address()))?;
        self.start_close(timeout);
        let freed = self
            .port
            .freed
            .wait(timeout.saturating_add(Duration::from_secs(5)), || self.once_free());
        freed.ok_or_else(|| Shared::unresponsive().during("close", self.address()))?
    }

    /// As [`close`](Listener::close), to `.await`. The close starts at the first poll, and goes on
    /// if the future is dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<()> {
        self.reactor.check_process().map_err(|error| error.during("close", self.address()))?;
        self.start_close(timeout);
        self.port.freed.until(|| self.once_free()).await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.port.closing.load(Ordering::Acquire) {
            self.start_close(self.close_timeout);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listener({})", self.address())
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
        self.inbox.recv_async().await.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        self.listener.error().unwrap_or_else(|| error.during("receive on", self.address()))
    }

    /// As [`Inbox::try_recv`].
    pub fn try_recv(&self) -> Option<Event> {
        self.inbox.try_recv()
    }

    /// As [`Inbox::recv`].
    pub fn recv(&self, timeout: Duration) -> Result<Event> {
        self.inbox.recv(timeout).map_err(|error| self.explain(error))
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
