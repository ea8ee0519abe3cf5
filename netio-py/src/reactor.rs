//! A reactor on its own thread.

use std::path::PathBuf;

use netio::{Handle, Key, ReactorThread};
use netio_files::settings::Settings;
use pyo3::prelude::*;

use crate::base::failure::Result;
use crate::base::mailbox::Mailbox;
use crate::base::options::{seconds, time};
use crate::base::slot::{Slot, check_process};
use crate::base::task::Task;
use crate::base::value::Value;

#[pyclass(frozen, module = "netio._native")]
pub struct Reactor(Slot<ReactorThread>);

impl Reactor {
    pub fn handle(&self) -> netio::Result<Handle> {
        self.0.with(|thread| Ok(thread.handle()))
    }
}

#[pymethods]
impl Reactor {
    /// The defaults, then the file, then `changes`, as for the command.
    #[new]
    fn new(
        py: Python<'_>,
        file: Option<PathBuf>,
        changes: Vec<(String, String)>,
        key: Option<&[u8]>,
    ) -> Result<Reactor> {
        let thread = py.detach(|| {
            let mut settings = Settings::default();
            let key_file = file.map(|path| settings.load_without_key(&path)).transpose()?.flatten();
            changes.iter().try_for_each(|(name, text)| settings.set(name, text))?;
            let mut config = settings.config;
            config.key = match (key, config.key, key_file) {
                (Some(secret), ..) => Some(Key::new(secret)?),
                (None, None, Some(path)) => Some(Key::from_file(path)?),
                (None, key, _) => key,
            };
            netio::start(config)
        })?;
        Ok(Reactor(Slot::new(&thread.handle(), "the reactor is closed", thread)))
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.0.handle.is_inherited()
    }

    fn check_process(&self) -> Result<()> {
        Ok(check_process(&self.0.handle)?)
    }

    fn check_open(&self) -> Result<()> {
        Ok(self.handle().map(drop)?)
    }

    /// The seconds of an endpoint's `own` setting, or else of the reactor's.
    fn close_timeout(&self, own: Option<Bound<'_, PyAny>>) -> Result<f64> {
        let own = own.map(|value| time("close_timeout", &value)).transpose()?;
        Ok(own.unwrap_or(self.0.handle.config().close_timeout).as_secs_f64())
    }

    fn mailbox(&self) -> Result<Mailbox> {
        Ok(Mailbox::new(&self.handle()?))
    }

    fn counters(&self) -> Result<Value> {
        Ok(self.handle()?.counters().into())
    }

    fn peers(&self) -> Result<Value> {
        Ok(self.handle()?.peers().into_iter().collect())
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, thread) = (seconds(timeout)?, self.0.take()?);
        Task::spawn(&self.0.handle, move || thread.shutdown(timeout))
    }
}

/// Each scheme, with what serves it or the error.
#[pyfunction]
pub fn schemes(py: Python<'_>) -> Vec<(String, Value)> {
    let described =
        |it: netio::Scheme| (it.name, it.provider.map_or_else(Value::from, Value::from));
    py.detach(netio::schemes).into_iter().map(described).collect()
}
