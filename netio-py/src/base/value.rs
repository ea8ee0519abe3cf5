//! Data that any thread can make, and that becomes Python objects later.

use std::time::Duration;

use netio::pubsub::{Mode, Tags};
use netio::{Address, Error};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::call::call;
use super::failure::exception;

#[derive(Clone)]
pub enum Value {
    None,
    Flag(bool),
    Count(u64),
    Seconds(f64),
    Text(String),
    Bytes(Vec<u8>),
    Error(Error),
    /// Makes an instance of a native class.
    Native(std::sync::Arc<dyn ToNative>),
    Tuple(Vec<Value>),
    /// The name of a class in `_records.py`, and its fields.
    Record(&'static str, Vec<(&'static str, Value)>),
}

pub trait ToNative: Send + Sync {
    fn to_native<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>>;
}

/// `record!("Class", field, other = value)`, or `record!("Class" of source: field, other)`.
macro_rules! record {
    ($class:literal of $source:ident: $($field:ident),+) => {
        record!($class, $($field = $source.$field),+)
    };
    ($class:literal, $($field:ident $(= $value:expr)?),+) => {
        Value::Record($class, vec![$((stringify!($field), record!(@ $field $($value)?))),+])
    };
    (@ $field:ident) => { Value::from($field) };
    (@ $field:ident $value:expr) => { Value::from($value) };
}
pub(crate) use record;

macro_rules! values {
    ($($type:ty => $make:expr,)+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                let make: fn($type) -> Value = $make;
                make(value)
            }
        }
    )+};
}

values! {
    () => |()| Value::None,
    bool => Value::Flag,
    u8 => |count| Value::Count(count.into()),
    u32 => |count| Value::Count(count.into()),
    u64 => Value::Count,
    usize => |count| Value::Count(count as u64),
    Duration => |time| Value::Seconds(time.as_secs_f64()),
    &str => |text| Value::Text(text.into()),
    String => Value::Text,
    Address => |address| Value::Text(address.to_string()),
    Tags => |tags| Value::Text(if tags.is_empty() { String::new() } else { tags.to_string() }),
    Mode => |mode| Value::Text(format!("{mode:?}").to_lowercase()),
    Vec<u8> => Value::Bytes,
    Error => Value::Error,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::None, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Value {
        Value::Tuple(values.into_iter().map(Into::into).collect())
    }
}

impl<'py> IntoPyObject<'py> for Value {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Value::None => Ok(py.None().into_bound(py)),
            Value::Flag(flag) => flag.into_bound_py_any(py),
            Value::Count(count) => count.into_bound_py_any(py),
            Value::Seconds(seconds) => seconds.into_bound_py_any(py),
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
            Value::Error(error) => exception(py, &error),
            Value::Native(native) => native.to_native(py),
            Value::Tuple(values) => Ok(PyTuple::new(py, values)?.into_any()),
            Value::Record(class, fields) => {
                let named = PyDict::new(py);
                fields.into_iter().try_for_each(|(name, value)| named.set_item(name, value))?;
                call(("netio._records", class), &PyTuple::empty(py), Some(&named))
            }
        }
    }
}
