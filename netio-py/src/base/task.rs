//! An operation that goes on between attempts, such as a close or a call.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::thread;

use netio::{Error, Handle};
use pyo3::prelude::*;

use super::failure::Result;
use super::mailbox::Mailbox;
use super::slot::{Slot, lock};
use super::value::Value;

enum Progress {
    Running(Pin<Box<dyn Future<Output = netio::Result<Value>> + Send>>),
    Ended(netio::Result<Value>),
}

#[pyclass(frozen, module = "netio._native")]
pub struct Task {
    progress: Slot<Progress>,
    #[pyo3(get)]
    mailbox: Mailbox,
}

impl Task {
    /// Polls `work` once, which starts it.
    pub fn start<T: Into<Value>>(
        handle: &Handle,
        work: impl Future<Output = netio::Result<T>> + Send + 'static,
    ) -> Result<Task> {
        let running = Progress::Running(Box::pin(async { work.await.map(Into::into) }));
        let progress = Slot::new(handle, "the operation was given up", running);
        let task = Task { progress, mailbox: Mailbox::new(handle) };
        task.is_done()?;
        Ok(task)
    }

    /// Runs `work` on a thread that ends with it, for what the library can only do by blocking.
    pub fn spawn(
        handle: &Handle,
        work: impl FnOnce() -> netio::Result<()> + Send + 'static,
    ) -> Result<Task> {
        let outcome = Arc::new(Mutex::new(None));
        let filled = outcome.clone();
        let taken = poll_fn(move |_| lock(&outcome).take().map_or(Poll::Pending, Poll::Ready));
        let task = Task::start(handle, taken)?;
        let mailbox = task.mailbox.clone();
        let spawned = thread::Builder::new().name("netio-close".into()).spawn(move || {
            let result = work();
            *lock(&filled) = Some(result);
            mailbox.notify();
        });
        spawned.map_err(Error::from)?;
        Ok(task)
    }
}

#[pymethods]
impl Task {
    fn is_done(&self) -> Result<bool> {
        Ok(self.progress.with(|progress| {
            if let Progress::Running(work) = progress {
                match work.as_mut().poll(&mut Context::from_waker(&self.mailbox.waker())) {
                    Poll::Ready(outcome) => *progress = Progress::Ended(outcome),
                    Poll::Pending => return Ok(false),
                }
            }
            Ok(true)
        })?)
    }

    /// The outcome, after `is_done`.
    fn result(&self) -> Result<Value> {
        Ok(self.progress.with(|progress| match progress {
            Progress::Ended(outcome) => outcome.clone(),
            Progress::Running(_) => Ok(Value::None),
        })?)
    }

    /// Drops the work now, since a traceback can keep the task itself for long.
    fn give_up(&self) {
        drop(self.progress.take());
    }
}
