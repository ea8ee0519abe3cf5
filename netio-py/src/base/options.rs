//! Keyword arguments as the library's options.

use std::fmt::Display;
use std::time::Duration;

use netio::pubsub::Tags;
use netio::units::{parse_size, parse_time};
use netio::{Error, ErrorKind, Label, Settings, Threshold};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::failure::{Failure, Result, invalid};

/// Infinity, and any time too long to hold, never ends.
pub fn seconds(seconds: f64) -> netio::Result<Duration> {
    match seconds >= 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(invalid(format_args!("{seconds} is not a time in seconds"))),
    }
}

#[inline]
pub fn label(tag: &Bound<'_, PyAny>, status: &Bound<'_, PyAny>) -> Result<Label> {
    let explain = |error: PyErr, rule: &str, given: &Bound<'_, PyAny>| -> Failure {
        match error.is_instance_of::<PyOverflowError>(given.py()) {
            true => invalid(format_args!("{rule}, not {given}")).into(),
            false => PyTypeError::new_err(format!("{rule}: {}", error.value(given.py()))).into(),
        }
    };
    Ok(Label {
        tag: tag.extract().map_err(|error| explain(error, "a tag is from 0 to 2**64 - 1", tag))?,
        status: status
            .extract()
            .map_err(|error| explain(error, "a status is from 0 to 255", status))?,
    })
}

/// Tags, which `_arguments.py` has turned into ranges with both ends included.
pub fn tags(ranges: Vec<(u64, u64)>) -> Tags {
    ranges.into_iter().map(|(first, last)| first..=last).collect()
}

/// Reads tags as the command does.
#[pyfunction]
pub fn parse_tags(text: &str) -> Result<Vec<(u64, u64)>> {
    let tags: Tags = text.parse().map_err(invalid)?;
    Ok(tags.ranges().map(|range| range.into_inner()).collect())
}

/// The options that have not been read yet. `None` stands for the default.
pub struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    pub fn new(given: &Bound<'py, PyDict>) -> Result<Options<'py>> {
        Ok(Options(given.copy()?))
    }

    fn take(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        Ok((!value.is_none()).then_some(value))
    }

    pub fn plain<T: FromPyObjectOwned<'py>>(&self, name: &str) -> Result<Option<T>> {
        self.take(name)?.map(|value| extract(name, &value)).transpose()
    }

    /// Bytes, or text such as "64KiB".
    pub fn size(&self, name: &str) -> Result<Option<usize>> {
        let read = |value: Bound<'py, PyAny>| match value.cast::<PyString>() {
            Ok(text) => Ok(parse_size(text.to_str()?).map_err(|why| wrong(name, why))?),
            Err(_) => extract(name, &value),
        };
        self.take(name)?.map(read).transpose()
    }

    pub fn time(&self, name: &str) -> Result<Option<Duration>> {
        self.take(name)?.map(|value| time(name, &value)).transpose()
    }

    pub fn threshold(&self) -> Result<Option<Threshold>> {
        let marks = self.plain::<[usize; 2]>("room_threshold")?;
        Ok(marks.map(|[low, high]| Threshold::new(low, high)).transpose()?)
    }

    /// Reads the link's settings. Any option that is left after them is an error.
    pub fn into_settings(self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.window = self.plain("window")?;
        settings.page_size = self.size("page_size")?;
        settings.flush_interval = self.time("flush_interval")?;
        settings.connect_timeout = self.time("connect_timeout")?;
        settings.peer_timeout = self.time("peer_timeout")?;
        settings.close_timeout = self.time("close_timeout")?;
        settings.checksum = self.plain("checksum")?;
        settings.name = self.plain("name")?;
        match self.0.keys().iter().next() {
            Some(name) => {
                Err(PyTypeError::new_err(format!("this endpoint has no option {name:?}")).into())
            }
            None => Ok(settings),
        }
    }
}

/// Seconds, or text such as "500ms".
pub fn time(name: &str, value: &Bound<'_, PyAny>) -> Result<Duration> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(parse_time(text.to_str()?).map_err(|why| wrong(name, why))?),
        Err(_) => Ok(seconds(extract(name, value)?).map_err(|why| wrong(name, why))?),
    }
}

fn extract<'py, T: FromPyObjectOwned<'py>>(name: &str, value: &Bound<'py, PyAny>) -> Result<T> {
    value.extract().map_err(Into::into).map_err(|error: PyErr| {
        let cause = error.value(value.py());
        match error.is_instance_of::<PyTypeError>(value.py()) {
            true => PyTypeError::new_err(format!("cannot set {name}: {cause}")).into(),
            false => wrong(name, cause).into(),
        }
    })
}

fn wrong(name: &str, cause: impl Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, format_args!("cannot set {name}: {cause}"))
}
