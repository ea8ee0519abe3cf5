//! The bodies that peers are to read through one endpoint.
//!
//! A card's keys are slow to make, so there a peer gets the key of the block that a piece lies in.
//! Elsewhere a key is only an entry in a table, and each run of pieces gets a random one of its own.
//!
//! Each channel has a guard word. It changes before a body is dropped that the peer has not received,
//! so the peer discards whatever it reads afterwards.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use netio_core::backend::{Body, Buffer, Channel, Exposure, Grant, MAX_SOURCES, Memory, Refusal};
use netio_core::{Error, ErrorKind, Result};

use crate::diagnosis;
use crate::ofi::{Endpoint, Registration};
use crate::registry::MemoryRegistry;

/// Drop this only after the endpoint has closed.
#[derive(Default)]
pub(crate) struct Exposed {
    channels: HashMap<Channel, ExposedChannel>,
    /// Guards stay readable, since a card would end a connection over a key that is gone.
    spare_guards: Vec<Guard>,
    /// For the same reason, the keys of withdrawn bodies last for this tick and the next.
    closing: [Vec<(Channel, Registration)>; 2],
    /// The blocks of withdrawn bodies. The tcp providers finish an answer that they have begun, so
    /// these stay mapped until the endpoint closes.
    withdrawn: Vec<(Channel, Memory)>,
    /// All channels close together, so one entry for each block is enough, however many peers die.
    /// Otherwise each is `abandon`ed, and there are no ticks.
    one_endpoint: bool,
    random: (RandomState, u64),
    /// Stands in as the owner of a piece, which its frame or `withdrawn` keeps mapped.
    no_owner: Rc<()>,
}

struct ExposedChannel {
    guard: Guard,
    /// By rising number.
    frames: VecDeque<ExposedFrame>,
}

struct Guard {
    word: Rc<AtomicU64>,
    grant: Grant,
    _registration: Registration,
}

/// A key that opens the pieces of several frames belongs to the last of them.
struct Key {
    /// The addresses of the bytes that it opens, and how a peer names the first.
    bytes: Range<usize>,
    grant: Grant,
    registration: Registration,
}

struct ExposedFrame {
    number: u64,
    exposure: Exposure,
    // Before the memory, so that they are closed first.
    keys: [Option<Key>; MAX_SOURCES],
    body: Body,
    /// A copy of the body, if the card cannot read it where it lies.
    bounce: Option<Buffer>,
}

impl Exposed {
    pub fn new(one_endpoint: bool) -> Exposed {
        Exposed { one_endpoint, ..Exposed::default() }
    }

    /// A number that peers cannot guess, and that is not 0.
    fn random(&mut self) -> u64 {
        self.random.1 += 1;
        self.random.0.hash_one(self.random.1).max(1)
    }

    fn open_guard(&mut self, registry: &MemoryRegistry) -> Result<Guard> {
        let guard = match self.spare_guards.pop() {
            Some(guard) => guard,
            None => {
                let word = Rc::new(AtomicU64::new(0));
                let bytes = (word.as_ptr().cast_const().cast(), size_of::<u64>());
                // SAFETY: the word is its own owner.
                let (grant, registration) =
                    unsafe { registry.open_to_reads(bytes, self.random(), word.clone()) }
                        .map_err(|cause| diagnosis::pin_error("a link's guard word", cause))?;
                Guard { word, grant, _registration: registration }
            }
        };
        guard.word.store(self.random().to_le(), Ordering::SeqCst);
        Ok(guard)
    }

    /// As `Backend::release_exposed`.
    #[inline]
    pub fn release(&mut self, channel: Channel, received: u64, has_ended: bool) {
        let Some(ExposedChannel { frames, .. }) = self.channels.get_mut(&channel) else { return };
        while frames.front().is_some_and(|frame| frame.number < received) {
            frames.pop_front();
        }
        if has_ended {
            self.withdraw(channel);
        }
    }

    #[cold]
    fn withdraw(&mut self, channel: Channel) {
        let Some(ExposedChannel { guard, frames }) = self.channels.remove(&channel) else { return };
        guard.word.swap(0, Ordering::SeqCst);
        self.spare_guards.push(guard);
        for frame in frames.into_iter().filter(|frame| frame.keys.iter().any(Option::is_some)) {
            self.closing[0]
                .extend(frame.keys.into_iter().flatten().map(|key| (channel, key.registration)));
            for piece in frame.body.pieces() {
                let covers = |(theirs, kept): &(Channel, Memory)| {
                    kept.id() == piece.memory.id() && (self.one_endpoint || *theirs == channel)
                };
                if !self.withdrawn.iter().any(covers) {
                    self.withdrawn.push((channel, piece.memory.clone()));
                }
            }
        }
    }

    /// Drops all that was exposed to a channel whose endpoint has closed.
    pub(super) fn abandon(&mut self, channel: Channel) {
        self.withdraw(channel);
        self.closing[0].retain(|(theirs, _)| *theirs != channel);
        self.withdrawn.retain(|(theirs, _)| *theirs != channel);
    }

    pub fn tick(&mut self) {
        self.closing.swap(0, 1);
        self.closing[0].clear();
    }

    /// True while keys wait for a tick.
    pub fn is_closing_keys(&self) -> bool {
        self.closing.iter().any(|keys| !keys.is_empty())
    }

    /// True if memory that its owner has dropped can be freed only by closing the endpoint.
    pub fn holds_retired_memory(&self) -> bool {
        self.withdrawn.iter().any(|(_, memory)| memory.is_retired())
    }

    /// As `Backend::expose`. `copy` returns a copy of the body if a card cannot read it where it lies.
    pub(super) fn expose(
        &mut self,
        (registry, endpoint): (&MemoryRegistry, &Endpoint),
        (channel, number): (Channel, u64),
        (body, ahead): (&Body, usize),
        copy: impl FnOnce() -> Result<Option<Buffer>, Refusal>,
    ) -> Result<Exposure, Refusal> {
        if !self.channels.contains_key(&channel) {
            let guard = self.open_guard(registry).map_err(Refusal::Fatal)?;
            self.channels.insert(channel, ExposedChannel { guard, frames: VecDeque::new() });
        }
        let ExposedChannel { guard, frames } = &self.channels[&channel];
        let position = match frames.binary_search_by_key(&number, |frame| frame.number) {
            Ok(known) => return Ok(frames[known].exposure),
            Err(position) => position,
        };
        if body.pieces().len() > MAX_SOURCES {
            let error = Error::new(ErrorKind::TooLarge, "a frame has too many pieces");
            return Err(Refusal::Fatal(error));
        }
        let value = u64::from_le(guard.word.load(Ordering::Relaxed));
        let mut frame = ExposedFrame {
            number,
            exposure: Exposure::new(guard.grant, value),
            keys: Default::default(),
            body: body.clone(),
            bounce: copy()?,
        };
        let named = match registry.info().needs_registration() {
            true => frame.name_blocks(registry, endpoint),
            false => self.make_keys(registry, (channel, position), &mut frame, ahead),
        };
        named.map_err(Refusal::Fatal)?;
        let exposure = frame.exposure;
        self.channels.entry(channel).and_modify(|it| it.frames.insert(position, frame));
        Ok(exposure)
    }

    /// For a frame that will have this `position` in its channel.
    fn make_keys(
        &mut self,
        registry: &MemoryRegistry,
        (channel, position): (Channel, usize),
        frame: &mut ExposedFrame,
        ahead: usize,
    ) -> Result<()> {
        let count = frame.body.pieces().len();
        for ((index, piece), key) in frame.body.pieces().enumerate().zip(&mut frame.keys) {
            let (start, len) = (piece.bytes.as_ptr(), piece.bytes.len());
            // Only a frame that can no longer fail may take the key of the one before it.
            let inherited = (count == 1).then(|| self.take_key(channel, position, piece.bytes));
            let key = key.insert(match inherited.flatten() {
                Some(key) => key,
                None => {
                    let len = len + if index + 1 == count { ahead } else { 0 };
                    let owner = self.no_owner.clone();
                    // SAFETY: the frame holds the body until the key is closed, or else `withdrawn`
                    // holds its blocks. The bytes ahead lie in the same block.
                    let (grant, registration) =
                        unsafe { registry.open_to_reads((start, len), self.random(), owner) }?;
                    Key { bytes: start.addr()..start.addr() + len, grant, registration }
                }
            });
            let address = key.grant.address + (start.addr() - key.bytes.start) as u64;
            frame.exposure.push(Grant::new(address, key.grant.key), len);
        }
        Ok(())
    }

    /// The key that the frame before `position` has made for `bytes` too.
    fn take_key(&mut self, channel: Channel, position: usize, bytes: &[u8]) -> Option<Key> {
        let before = self.channels.get_mut(&channel)?.frames.get_mut(position.checked_sub(1)?)?;
        let (last, bytes) = (before.body.pieces().last()?.bytes, bytes.as_ptr_range());
        before.keys[before.body.pieces().len() - 1].take_if(|key| {
            last.as_ptr_range().end == bytes.start && bytes.end.addr() <= key.bytes.end
        })
    }
}

impl ExposedFrame {
    fn name_blocks(&mut self, registry: &MemoryRegistry, endpoint: &Endpoint) -> Result<()> {
        let mut push = |memory, bytes: &[u8]| {
            self.exposure.push(registry.grant(memory, bytes, endpoint)?, bytes.len());
            Ok(())
        };
        match &self.bounce {
            Some(copy) => push(copy.memory(), copy),
            None => self.body.pieces().try_for_each(|piece| push(piece.memory, piece.bytes)),
        }
    }
}
