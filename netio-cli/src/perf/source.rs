//! The memory that a driver sends from.

use std::time::Instant;

use netio::{Region, Span};

use super::bench::Bench;
use super::meter::{payload, stamp};
use super::plan::Plan;
use super::sizes::Sizes;
use crate::failure::{Failure, Result};

/// Messages to copy from. Each has its sequence number written a few messages ahead, as a real
/// source's data is: copying bytes straight after storing them stalls the processor.
pub struct Buffers {
    messages: [Vec<u8>; 8],
    /// One less than the number that are used.
    mask: u64,
    sizes: Sizes,
}

impl Buffers {
    pub fn new(sizes: Sizes) -> Buffers {
        let size = sizes.most();
        let count = if size <= 1024 { 8 } else { 1 };
        let mut messages: [Vec<u8>; 8] = Default::default();
        for (sequence, message) in (0..count).zip(&mut messages) {
            *message = payload(size);
            stamp(message, sequence);
        }
        Buffers { messages, mask: count - 1, sizes }
    }

    /// Calls `send` with message `sequence`. Sequence numbers must come in order from 0.
    #[inline(always)]
    pub fn with(&mut self, sequence: u64, send: impl FnOnce(&[u8]) -> Result) -> Result {
        let message = &mut self.messages[(sequence & self.mask) as usize % 8][..];
        send(&message[..self.sizes.of(sequence)])?;
        stamp(message, sequence + self.mask + 1);
        Ok(())
    }
}

/// The most memory to lend from, unless that is too little for the fewest regions.
const LENT_BYTES: usize = 128 << 20;

/// Regions of one message each, to use in turn: at least four, and enough to keep a link busy.
pub fn regions(plan: &Plan) -> Result<Vec<Region>> {
    let count = (plan.window.min(8) * plan.page_size / plan.size).clamp(4, 1 << 16);
    let count = if plan.size >= plan.page_size { 4 } else { count }.max(plan.links);
    // A loan returns only after a trip there and back, whatever its size.
    let count = if plan.lends { count.max((LENT_BYTES / plan.size).min(128)) } else { count };
    let mut rest = if plan.lends { Region::shared } else { Region::new }(count * plan.size)?;
    rest.as_mut_slice()?.fill(1);
    let mut regions = Vec::new();
    while !rest.is_empty() {
        let tail = rest.split_off(plan.size)?;
        regions.push(std::mem::replace(&mut rest, tail));
    }
    Ok(regions)
}

/// One message, as the plan has it sent.
#[derive(Clone, Copy)]
pub enum Message<'a> {
    Copy(&'a [u8]),
    Lend(Span<'a>),
}

/// Calls `send` with one message after another, and its sequence number, for the plan's duration.
/// `flush` is called before a wait for a region.
pub fn generate<T>(
    bench: &mut Bench,
    to: &mut T,
    flush: fn(&mut T),
    send: impl FnMut(&mut Bench, &mut T, u64, Message<'_>) -> Result,
) -> Result {
    let stride = bench.stride().div_ceil(bench.plan.links) as u64;
    match bench.plan.zero_copy {
        true => generate_spans(bench, to, stride, flush, send),
        false => generate_copies(bench, to, stride, send),
    }
}

#[inline(never)]
fn generate_copies<T>(
    bench: &mut Bench,
    to: &mut T,
    stride: u64,
    mut send: impl FnMut(&mut Bench, &mut T, u64, Message<'_>) -> Result,
) -> Result {
    let (mut buffers, end, mut first) = (Buffers::new(bench.plan.sizes()), bench.start(), 0);
    while bench.goes_on(end) {
        for sequence in first..first + stride {
            buffers.with(sequence, |bytes| send(bench, to, sequence, Message::Copy(bytes)))?;
        }
        first += stride;
    }
    Ok(())
}

fn generate_spans<T>(
    bench: &mut Bench,
    to: &mut T,
    stride: u64,
    flush: fn(&mut T),
    mut send: impl FnMut(&mut Bench, &mut T, u64, Message<'_>) -> Result,
) -> Result {
    let mut regions = regions(&bench.plan)?;
    bench.handle().register(&regions[0])?;
    let (count, end, mut first) = (regions.len(), bench.start(), 0);
    while bench.goes_on(end) {
        for sequence in first..first + stride {
            let region = &mut regions[sequence as usize % count];
            if region.is_lent() {
                flush(to);
                let limit = end + bench.handle().config().close_timeout;
                let is_late =
                    || (Instant::now() > limit).then(|| Err(Failure::new("a region stayed lent")));
                bench.wait_for(|| (!region.is_lent()).then_some(Ok(())).or_else(is_late))?;
            }
            stamp(region.as_mut_slice()?, sequence);
            send(bench, to, sequence, Message::Lend(region.span(..)?))?;
        }
        first += stride;
    }
    Ok(())
}
