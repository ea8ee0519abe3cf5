//! A reactor on a thread of its own.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Handle, Reactor};
use crate::backend::Opener;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};

/// A [`Reactor`] that runs on a thread of its own. It dereferences to its [`Handle`].
///
/// Dropping it drains its links, for up to [`close_timeout`](Config::close_timeout), and ends the
/// thread. A handler that panics ends the thread too: all its links are lost, and every handler
/// still gets its keys and its last events.
///
/// ```no_run
/// # use std::time::Duration;
/// # fn greet(net: netio_core::ReactorThread) -> netio_core::Result<()> {
/// let mut sender = net.sender("tcp://127.0.0.1:7000")?;
/// sender.send(0, b"hello", Duration::from_secs(5))?;
/// net.shutdown(Duration::from_secs(5))
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping a reactor shuts it down"]
pub struct ReactorThread {
    handle: Handle,
    thread: Option<JoinHandle<Result<()>>>,
    timeout: Arc<OnceLock<Duration>>,
}

fn panicked() -> Error {
    Error::new(ErrorKind::Closed, "the reactor's thread panicked")
}

impl ReactorThread {
    /// Starts a reactor that gets its backends from `opener`. `netio::start` supplies the usual one.
    pub fn with_opener(config: Config, opener: Opener) -> Result<ReactorThread> {
        let (report, started) = crossbeam_channel::bounded(1);
        let timeout = Arc::new(OnceLock::new());
        let chosen = Arc::clone(&timeout);
        let thread = thread::Builder::new().name("netio".into()).spawn(move || {
            let mut reactor = Reactor::with_opener(config, opener)?;
            let _ = report.send(reactor.handle());
            if catch_unwind(AssertUnwindSafe(|| reactor.run())).is_err() {
                reactor.give_up(&panicked());
                return Err(panicked());
            }
            let timeout = chosen.get().copied().unwrap_or(reactor.config().close_timeout);
            reactor.shutdown(timeout)
        })?;
        match started.recv() {
            Ok(handle) => Ok(ReactorThread { handle, thread: Some(thread), timeout }),
            Err(_) => Err(thread.join().ok().and_then(Result::err).unwrap_or_else(panicked)),
        }
    }

    /// A handle for other threads, and for handlers.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// As [`Reactor::shutdown`], and waits for the thread to end.
    pub fn shutdown(mut self, timeout: Duration) -> Result<()> {
        let _ = self.timeout.set(timeout);
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        if let Err(error) = self.handle.0.check_process() {
            std::mem::forget(thread);
            return Err(error);
        }
        self.handle.stop();
        self.handle.0.may_block()?;
        thread.join().unwrap_or_else(|_| Err(panicked()))
    }
}

impl Drop for ReactorThread {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

impl Deref for ReactorThread {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}
