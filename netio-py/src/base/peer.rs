//! The other end of a link.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::value::{ToNative, Value};

/// The other end of one link. It stays readable after the link has ended.
#[pyclass(frozen, module = "netio")]
pub struct Peer(pub netio::Peer);

#[pymethods]
impl Peer {
    /// A number that no other link of the reactor has.
    #[getter]
    fn id(&self) -> u64 {
        self.0.id().into()
    }

    /// The address that we reached out to, or that the peer came from.
    #[getter]
    fn address(&self) -> String {
        self.0.address().to_string()
    }

    /// What the peer calls itself. It is empty if it has no name, and until the link is up.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// True from the end of the handshake until the link starts to close.
    #[getter]
    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    /// The final counts, or None until the link has ended.
    #[getter]
    fn totals(&self) -> Value {
        self.0.totals().into()
    }

    /// Why the link was lost, or None.
    #[getter]
    fn error(&self) -> Value {
        self.0.error().into()
    }

    /// The link's counts so far.
    fn counters(&self) -> Value {
        self.0.counters().into()
    }

    /// The counts of each tag. It is empty without the setting `count_tags`.
    fn tag_counters(&self) -> std::collections::BTreeMap<u64, Value> {
        self.0.tag_counters().into_iter().map(|(tag, counts)| (tag, counts.into())).collect()
    }

    fn __eq__(&self, other: &Peer) -> bool {
        self.0 == other.0
    }

    fn __hash__(&self) -> u64 {
        self.id()
    }

    fn __repr__(&self) -> String {
        match self.name() {
            "" => format!("<netio.Peer {}>", self.0.address()),
            name => format!("<netio.Peer {name} at {}>", self.0.address()),
        }
    }
}

impl ToNative for netio::Peer {
    fn to_native<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Peer(self.clone()).into_bound_py_any(py)
    }
}

impl From<netio::Peer> for Value {
    fn from(peer: netio::Peer) -> Value {
        Value::Native(Arc::new(peer))
    }
}
