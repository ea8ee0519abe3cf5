//! The bodies that peers are to read through one endpoint.
//!
//! A card's keys are slow to make, so there a peer gets the key of the block that a piece lies in.
//! Elsewhere a key is only an entry in a table, and each piece gets a random one of its own.
//!
//! Each channel has a guard word. It changes before a body is dropped that the peer has not received,
//! so the peer discards whatever it reads afterwards.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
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
    closing: [Vec<Registration>; 2],
    /// The blocks of withdrawn bodies. The tcp providers finish an answer that they have begun, so
    /// these stay mapped until the endpoint closes.
    withdrawn: Vec<Memory>,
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

struct ExposedFrame {
    number: u64,
    exposure: Exposure,
    // Before the memory, so that they are closed first.
    keys: [Option<Registration>; MAX_SOURCES],
    body: Body,
    /// A copy of the body, if the card cannot read it where it lies.
    bounce: Option<Buffer>,
}

impl Exposed {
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
        for frame in frames.into_iter().filter(|frame| frame.keys[0].is_some()) {
            self.closing[0].extend(frame.keys.into_iter().flatten());
            for piece in frame.body.pieces() {
                if !self.withdrawn.iter().any(|kept| kept.id() == piece.memory.id()) {
                    self.withdrawn.push(piece.memory.clone());
                }
            }
        }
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
        self.withdrawn.iter().any(Memory::is_retired)
    }

    /// As `Backend::expose`. `copy` returns a copy of the body if a card cannot read it where it lies.
    pub(super) fn expose(
        &mut self,
        (registry, endpoint): (&MemoryRegistry, &Endpoint),
        (channel, number): (Channel, u64),
        body: &Body,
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
            false => self.make_keys(registry, &mut frame),
        };
        named.map_err(Refusal::Fatal)?;
        let exposure = frame.exposure;
        self.channels.entry(channel).and_modify(|it| it.frames.insert(position, frame));
        Ok(exposure)
    }

    fn make_keys(&mut self, registry: &MemoryRegistry, frame: &mut ExposedFrame) -> Result<()> {
        for (piece, key) in frame.body.pieces().zip(&mut frame.keys) {
            let (bytes, owner) = ((piece.bytes.as_ptr(), piece.bytes.len()), self.no_owner.clone());
            // SAFETY: the frame holds the body until the key is closed, or else `withdrawn` holds
            // its blocks.
            let (grant, registration) =
                unsafe { registry.open_to_reads(bytes, self.random(), owner) }?;
            frame.exposure.push(grant, piece.bytes.len());
            *key = Some(registration);
        }
        Ok(())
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
