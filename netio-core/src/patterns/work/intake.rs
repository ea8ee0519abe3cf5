//! Where the application's thread leaves items for a role.
//!
//! The intake has a lock of its own, which the role takes only for a moment, once for a block or a
//! batch of events. So adding an item does not wait while the role sends others.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::role::{Role, Runner};
use super::store::{Block, Store};
use crate::error::{Error, ErrorKind, Result, SendError};
use crate::memory::{Region, Span};
use crate::patterns::wait::{NEVER, Nanos, deadline, lock};
use crate::wire::index::Label;

/// The weight at which a block is passed on. A longer copy is made in a region, and sent from there.
const BLOCK: usize = 256 << 10;
/// The longest header of a zero-copy item: the smallest page.
const MOST_HEADER: usize = 1 << 10;

struct Contents {
    block: Block,
    /// When the role should take the block.
    due: Nanos,
    /// The weight of this block and of those in the store.
    used: usize,
    /// An item has been refused as full, so an event is owed.
    refused: bool,
    shut: bool,
}

#[derive(Clone)]
pub struct Intake {
    contents: Arc<Mutex<Contents>>,
    memory: usize,
    full_block: usize,
}

impl Intake {
    pub fn new(memory: usize) -> Result<Intake> {
        if memory == 0 {
            return Err(Error::new(ErrorKind::InvalidConfig, "memory is 0, but must be 1 or more"));
        }
        let contents =
            Contents { block: Block::default(), due: NEVER, used: 0, refused: false, shut: false };
        Ok(Intake {
            contents: Arc::new(contents.into()),
            memory,
            full_block: BLOCK.min(memory / 4),
        })
    }

    /// Moves the block to `store` if it is due by `now`. Returns when to call again.
    pub fn pass_on(&self, store: &mut Store, now: Nanos) -> Nanos {
        let contents = &mut *lock(&self.contents);
        if contents.due <= now && contents.block.weight > 0 {
            store.append(&mut contents.block, self.full_block);
            contents.due = NEVER;
        }
        contents.due
    }

    /// Takes back the memory that `store` has freed. True if "full" is over, and its event is due.
    pub fn reclaim(&self, store: &mut Store) -> bool {
        if store.freed == 0 {
            return false;
        }
        let contents = &mut *lock(&self.contents);
        contents.used -= mem::take(&mut store.freed);
        contents.used < self.memory && mem::take(&mut contents.refused)
    }

    /// Takes no more items, and moves the last ones to `store`.
    pub fn shut(&self, store: &mut Store) {
        lock(&self.contents).shut = true;
        self.pass_on(store, NEVER);
    }

    fn is_worth_trying(&self) -> bool {
        let contents = lock(&self.contents);
        contents.shut || contents.used < self.memory
    }
}

/// The application's end of an intake.
pub struct Producer<R: Role> {
    pub runner: Arc<Runner<R>>,
    intake: Intake,
    /// Regions for long copies. Each is free again once it is not lent.
    copies: Vec<Region>,
    max_message: usize,
    /// The items that have been accepted.
    pub accepted: u64,
}

impl<R: Role> Producer<R> {
    pub fn new(runner: Arc<Runner<R>>, intake: Intake) -> Producer<R> {
        let max_message = runner.context.handle.config().max_message;
        Producer { runner, intake, copies: Vec::new(), max_message, accepted: 0 }
    }

    #[inline]
    fn check(&self, size: usize) -> Result<(), SendError> {
        if self.runner.is_inherited() {
            return Err(SendError::Closed);
        }
        check_size(size, self.max_message)
    }

    /// Copies an item in, and returns its id.
    #[inline]
    pub fn try_copy(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        self.check(data.len())?;
        match data.len() {
            ..=BLOCK => self.push(label, data, &[], data.len(), None),
            _ => self.copy_long(label, data),
        }
    }

    #[cold]
    fn copy_long(&mut self, label: Label, data: &[u8]) -> Result<u64, SendError> {
        self.admit(&mut lock(&self.intake.contents))?;
        let size = data.len();
        let suits = |copy: &Region| !copy.is_lent() && (size..=2 * size).contains(&copy.len());
        let mut copy = match self.copies.iter().position(suits) {
            Some(place) => self.copies.swap_remove(place),
            None => {
                self.copies.retain(Region::is_lent);
                Region::new(size).map_err(|_| SendError::OutOfMemory)?
            }
        };
        copy.as_mut_slice().expect("it is not lent")[..size].copy_from_slice(data);
        let id = self.push(label, &[], &[copy.span(..size).expect("it suits")], size, None);
        self.copies.push(copy);
        id
    }

    /// Keeps a zero-copy item, and returns its id.
    pub fn try_lend(
        &mut self,
        label: Label,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<u64, SendError> {
        let size = spans.iter().fold(header.len(), |size, span| size.saturating_add(span.len()));
        self.check(size)?;
        check_size(header.len(), MOST_HEADER)?;
        self.push(label, header, spans, size, Some(key))
    }

    #[inline]
    fn admit(&self, contents: &mut Contents) -> Result<(), SendError> {
        if contents.shut {
            return Err(SendError::Closed);
        }
        if contents.used >= self.intake.memory {
            contents.refused = true;
            return Err(SendError::Full);
        }
        Ok(())
    }

    #[inline]
    fn push(
        &mut self,
        label: Label,
        copied: &[u8],
        spans: &[Span<'_>],
        size: usize,
        key: Option<u64>,
    ) -> Result<u64, SendError> {
        let mut contents = lock(&self.intake.contents);
        self.admit(&mut contents)?;
        if !contents.block.data.has_room_for(copied.len()) {
            drop(contents);
            self.start_block(copied.len())?;
            contents = lock(&self.intake.contents);
            self.admit(&mut contents)?;
        }
        contents.used += contents.block.push(label, copied, spans, size, key);
        self.accepted += 1;
        if contents.block.weight >= self.intake.full_block || contents.used >= self.intake.memory {
            contents.due = 0;
        } else if contents.due == NEVER {
            let context = &self.runner.context;
            contents.due = context.handle.deadline_nanos(context.flush_interval);
        } else {
            return Ok(self.accepted - 1);
        }
        drop(contents);
        self.runner.update(|_| ());
        Ok(self.accepted - 1)
    }

    /// Passes the block on, and leaves an empty one with room for `len` bytes.
    #[cold]
    fn start_block(&mut self, len: usize) -> Result<(), SendError> {
        self.flush_with(|_| ());
        let data = &mut lock(&self.intake.contents).block.data;
        if data.has_room_for(len) { Ok(()) } else { data.replace(len.max(self.intake.full_block)) }
    }

    /// Passes on what has been accepted, and applies `change` to the role before it acts on that.
    pub fn flush_with(&mut self, change: impl FnOnce(&mut R)) {
        if self.runner.is_inherited() {
            return;
        }
        let mut contents = lock(&self.intake.contents);
        contents.due = if contents.block.weight > 0 { 0 } else { NEVER };
        drop(contents);
        self.runner.update(change);
    }

    /// Repeats `attempt` for up to `timeout` while it is refused as full.
    #[inline]
    pub fn retry<T>(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<T, SendError>,
    ) -> Result<T> {
        self.runner.context.handle.check_may_block()?;
        let mut limit = None;
        loop {
            match attempt(self) {
                Err(SendError::Full) => {}
                result => return Ok(result?),
            }
            let limit = limit.get_or_insert_with(|| deadline(timeout));
            let left = limit.saturating_duration_since(Instant::now());
            self.runner
                .wait(left, "it stayed full", |_| self.intake.is_worth_trying().then_some(()))?;
        }
    }

    /// As [`retry`](Producer::retry), to `.await`, with no timeout.
    pub async fn retry_async<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, SendError>,
    ) -> Result<T> {
        self.runner.context.handle.check_process()?;
        loop {
            match attempt(self) {
                Err(SendError::Full) => {}
                result => return Ok(result?),
            }
            self.runner.until(|_| self.intake.is_worth_trying().then_some(())).await?;
        }
    }
}

#[inline]
fn check_size(size: usize, limit: usize) -> Result<(), SendError> {
    if size > limit { Err(SendError::TooLarge { size, limit }) } else { Ok(()) }
}
