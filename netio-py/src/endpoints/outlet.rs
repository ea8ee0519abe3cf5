//! Handing messages to a sender, a publisher, a dispatcher or a source: one, or a batch.

use std::sync::Arc;

use netio::{Label, SendError, Span};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::base::failure::{Result, invalid};
use crate::base::mailbox::Mailbox;
use crate::base::options::label;
use crate::base::slot::Slot;
use crate::memory::buffer::{Buffer, with_bytes};
use crate::memory::loan::Loans;

/// Below this, a copy is cheaper than a loan.
const LEAST_LENT: usize = 64 << 10;
/// A batch goes back to Python after so many bytes, so that other threads and Ctrl-C have a turn.
const BYTES_PER_TURN: usize = 4 << 20;

/// What takes messages. For each that it accepts it gives a number, such as an item's id.
pub trait Target: Send {
    fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError>;

    fn try_lend(&mut self, label: Label, span: Span<'_>) -> Result<u64, SendError>;

    /// The library's blocking call with no time to wait, whose error explains a refusal.
    fn copy_or_explain(&mut self, label: Label, data: &[u8]) -> netio::Result<u64>;

    fn flush(&mut self);
}

/// `None` if the target has no room yet, unless this is the `last` attempt.
#[inline]
fn put(
    target: &mut dyn Target,
    label: Label,
    data: &[u8],
    lent: Option<Span<'_>>,
    last: bool,
) -> netio::Result<Option<u64>> {
    let tried = match lent {
        Some(span) => target.try_lend(label, span),
        None => target.try_copy(label, data),
    };
    match tried {
        Ok(number) => Ok(Some(number)),
        Err(SendError::Full | SendError::NotConnected) if !last => Ok(None),
        Err(_) => target.copy_or_explain(label, data).map(Some),
    }
}

type Work<'a> = &'a mut dyn FnMut(&mut dyn Target) -> netio::Result<Option<u64>>;

trait TargetSlot: Send + Sync {
    fn with_target(&self, work: Work<'_>) -> netio::Result<Option<u64>>;
}

impl<T: Target> TargetSlot for Slot<T> {
    fn with_target(&self, work: Work<'_>) -> netio::Result<Option<u64>> {
        self.with(|target| work(target))
    }
}

#[pyclass(frozen, module = "netio._native")]
#[derive(Clone)]
pub struct Outlet {
    slot: Arc<dyn TargetSlot>,
    loans: Arc<Loans>,
}

impl Outlet {
    pub fn new<T: Target + 'static>(slot: &Arc<Slot<T>>, mailbox: &Mailbox) -> Outlet {
        Outlet { slot: slot.clone(), loans: Loans::new(mailbox) }
    }
}

#[pymethods]
impl Outlet {
    fn put(
        &self,
        tag: &Bound<'_, PyAny>,
        data: &Bound<'_, PyAny>,
        status: &Bound<'_, PyAny>,
        copy: bool,
        last: bool,
    ) -> Result<Option<u64>> {
        let label = label(tag, status)?;
        if !copy {
            let buffer = Buffer::of(data)?;
            // Other read-only memory may be a mapping that cannot be registered, or a page of ours.
            let can_lend = buffer.is_writable() || data.is_exact_instance_of::<PyBytes>();
            if can_lend && buffer.size() >= LEAST_LENT {
                return Ok(self.loans.offer(data.py(), buffer, |span| {
                    self.slot.with_target(&mut |to| put(to, label, &span, Some(span), last))
                })?);
            }
        }
        with_bytes(data, |bytes| self.slot.with_target(&mut |to| put(to, label, bytes, None, last)))
    }

    /// True if it has moved on in the batch, and `None` if there was no room at all.
    fn put_batch(&self, py: Python<'_>, batch: &mut Batch, last: bool) -> Result<Option<bool>> {
        let before = batch.sent;
        self.slot.with_target(&mut |target| {
            let mut turn = 0;
            while turn < BYTES_PER_TURN
                && let Some((label, data)) = batch.next(py)
                && let Some(number) = put(target, label, data, None, last)?
            {
                let len = data.len();
                turn += len + size_of::<Label>();
                batch.advance(len, number);
            }
            Ok(None)
        })?;
        Ok((batch.sent > before || batch.count == 0).then_some(true))
    }

    fn flush(&self) -> Result<()> {
        self.slot.with_target(&mut |target| {
            target.flush();
            Ok(None)
        })?;
        Ok(())
    }

    fn check_open(&self) -> Result<()> {
        Ok(self.slot.with_target(&mut |_| Ok(None)).map(drop)?)
    }

    #[getter]
    fn lent(&self, py: Python<'_>) -> usize {
        self.loans.count(py)
    }
}

/// One number for all messages, or one for each.
#[derive(FromPyObject)]
enum Column<'py> {
    Same(u64),
    /// In native byte order.
    Each(Bound<'py, PyBytes>),
}

struct Numbers(Vec<u64>, usize);

impl Numbers {
    fn new(column: Column<'_>, what: &str, count: usize) -> netio::Result<Numbers> {
        let each: Vec<u64> = match column {
            Column::Same(number) => return Ok(Numbers(vec![number], 0)),
            Column::Each(bytes) => {
                bytes.as_bytes().as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
            }
        };
        match each.len() == count {
            true => Ok(Numbers(each, 1)),
            false => {
                Err(invalid(format_args!("there are {} {what} for {count} messages", each.len())))
            }
        }
    }

    #[inline]
    fn get(&self, index: usize) -> u64 {
        self.0[index * self.1]
    }
}

enum Bodies {
    /// Back to back in one buffer, with their lengths.
    Packed(Buffer, Numbers),
    Separate(Vec<Buffer>),
}

/// Messages that have all been checked, and how far they have been sent.
#[pyclass(module = "netio._native")]
pub struct Batch {
    tags: Numbers,
    statuses: Numbers,
    bodies: Bodies,
    offset: usize,
    #[pyo3(get)]
    count: usize,
    #[pyo3(get)]
    sent: usize,
    /// For how many the target gave 0, which from a publisher means that nobody wanted them.
    #[pyo3(get)]
    zeros: usize,
}

#[pymethods]
impl Batch {
    /// Without `lengths`, `data` is a list of buffers.
    #[new]
    fn new(
        count: usize,
        tags: Column<'_>,
        statuses: Column<'_>,
        data: &Bound<'_, PyAny>,
        lengths: Option<Column<'_>>,
    ) -> Result<Batch> {
        let (count, bodies) = match lengths {
            None => {
                let each = data.try_iter()?.map(|one| Buffer::of(&one?));
                let buffers = each.collect::<Result<Vec<_>>>()?;
                (buffers.len(), Bodies::Separate(buffers))
            }
            Some(lengths) => {
                let (buffer, lengths) =
                    (Buffer::of(data)?, Numbers::new(lengths, "lengths", count)?);
                let listed: u128 = lengths.0.iter().map(|len| u128::from(*len)).sum();
                let (sum, size) =
                    (listed * if lengths.1 == 0 { count as u128 } else { 1 }, buffer.size());
                if sum != size as u128 {
                    let cause =
                        format!("the lengths add up to {sum} bytes, but the data has {size}");
                    return Err(invalid(cause).into());
                }
                (count, Bodies::Packed(buffer, lengths))
            }
        };
        let tags = Numbers::new(tags, "tags", count)?;
        let statuses = Numbers::new(statuses, "statuses", count)?;
        if let Some(status) = statuses.0.iter().find(|status| **status > 255) {
            return Err(invalid(format_args!("a status is from 0 to 255, not {status}")).into());
        }
        Ok(Batch { tags, statuses, bodies, offset: 0, count, sent: 0, zeros: 0 })
    }
}

impl Batch {
    #[inline]
    fn next<'a>(&'a self, py: Python<'a>) -> Option<(Label, &'a [u8])> {
        let index = Some(self.sent).filter(|sent| *sent < self.count)?;
        let data = match &self.bodies {
            Bodies::Packed(all, lengths) => {
                &all.bytes(py)[self.offset..][..lengths.get(index) as usize]
            }
            Bodies::Separate(each) => each[index].bytes(py),
        };
        Some((Label { tag: self.tags.get(index), status: self.statuses.get(index) as u8 }, data))
    }

    #[inline]
    fn advance(&mut self, len: usize, number: u64) {
        self.offset += len;
        self.sent += 1;
        self.zeros += usize::from(number == 0);
    }
}
