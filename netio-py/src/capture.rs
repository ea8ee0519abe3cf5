//! The records of capture files. `_capture.py` does the reading and writing.

use std::mem;
use std::sync::Arc;

use netio::{Label, SendError};
use netio_files::capture::{FILE_HEADER, RECORD_HEADER, RecordHeader, check_file_header};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::base::failure::{Result, invalid};
use crate::base::options::label;
use crate::memory::buffer::Buffer;
use crate::memory::page::{Entry, Message, Page, Payload, SharedPayload};

#[pyclass(module = "netio._native")]
pub struct CaptureParser {
    name: String,
    /// What has been fed and not yet given out, and where that starts in the file.
    rest: Vec<u8>,
    offset: usize,
}

#[pymethods]
impl CaptureParser {
    #[new]
    fn new(name: String) -> CaptureParser {
        CaptureParser { name, rest: Vec::new(), offset: 0 }
    }

    /// The messages that `bytes` complete. No bytes mean the end of the file. A fault is raised
    /// only when every message before it has been given out.
    fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Message>> {
        self.rest
            .try_reserve(bytes.len())
            .map_err(|_| netio::Error::from(SendError::OutOfMemory))?;
        self.rest.extend_from_slice(bytes);
        let parsed = self.parse(bytes.is_empty());
        Ok(parsed.map_err(|cause| invalid(cause).during("read", &self.name))?)
    }
}

impl CaptureParser {
    fn parse(&mut self, is_at_end: bool) -> Result<Vec<Message>, String> {
        let mut at = 0;
        if self.offset == 0 {
            if self.rest.len() < FILE_HEADER.len() && !is_at_end {
                return Ok(Vec::new());
            }
            check_file_header(&self.rest)?;
            at = FILE_HEADER.len();
        }
        let mut records = Vec::new();
        while let Some(header) = self.rest[at..].first_chunk() {
            let start = at + RECORD_HEADER;
            match RecordHeader::parse(header) {
                Some(header) if header.len as usize <= self.rest.len() - start => {
                    records.push((header, start));
                    at = start + header.len as usize;
                }
                None if records.is_empty() => {
                    return Err(format!("the record at byte {} is damaged", self.offset + at));
                }
                _ => break,
            }
        }
        if is_at_end && at < self.rest.len() {
            return Err(format!("the record at byte {} is cut off", self.offset + at));
        }
        if at == 0 {
            return Ok(Vec::new());
        }
        let rest = self.rest.split_off(at);
        let payload = Arc::new(SharedPayload(Payload::Copied(mem::replace(&mut self.rest, rest))));
        self.offset += at;
        let message = |(RecordHeader { tag, arrival, len, status }, start)| Message {
            payload: payload.clone(),
            entry: Entry { tag, start, len, status },
            time_ns: arrival,
        };
        Ok(records.into_iter().map(message).collect())
    }
}

#[pyfunction]
pub fn capture_header() -> &'static [u8] {
    &FILE_HEADER
}

/// One record, whole, so that an interrupted write cannot leave a header without its data.
#[pyfunction]
pub fn encode_message<'py>(
    tag: &Bound<'py, PyAny>,
    data: &Bound<'py, PyAny>,
    status: &Bound<'py, PyAny>,
    time_ns: u64,
) -> Result<Bound<'py, PyBytes>> {
    let Label { tag, status } = label(tag, status)?;
    let (py, buffer) = (data.py(), Buffer::of(data)?);
    let too_large = SendError::TooLarge { size: buffer.size(), limit: u32::MAX as usize };
    let len = buffer.size().try_into().map_err(|_| netio::Error::from(too_large))?;
    Ok(encode(py, &[Entry { tag, start: 0, len, status }], buffer.bytes(py), time_ns)?)
}

/// The records for all of a page's messages.
#[pyfunction]
pub fn encode_page<'py>(page: &Bound<'py, Page>, time_ns: u64) -> PyResult<Bound<'py, PyBytes>> {
    encode(page.py(), page.get().entries(), page.get().bytes(), time_ns)
}

fn encode<'py>(
    py: Python<'py>,
    entries: &[Entry],
    payload: &[u8],
    time_ns: u64,
) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, entries.len() * RECORD_HEADER + payload.len(), |mut rest| {
        for &Entry { tag, start, len, status } in entries {
            let record;
            (record, rest) = rest.split_at_mut(RECORD_HEADER + len as usize);
            let (header, data) = record.split_at_mut(RECORD_HEADER);
            header.copy_from_slice(&RecordHeader { tag, arrival: time_ns, len, status }.to_bytes());
            data.copy_from_slice(&payload[start..][..len as usize]);
        }
        Ok(())
    })
}
