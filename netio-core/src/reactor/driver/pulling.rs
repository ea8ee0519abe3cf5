//! Reads the bodies of frames from the peer's memory. See `backend::pull`.
//!
//! Frames are read several at a time, and reach the link in order, once they are whole. If a read
//! fails, all that follow it are given up too, and the link asks for them again like any lost frames.

use std::collections::VecDeque;
use std::sync::Arc;

use super::placing::{Placement, Places};
use super::{Io, LinkDriver};
use crate::backend::pull::{Target, place_in};
use crate::backend::{Buffer, MAX_HEAD, Pull};
use crate::link::{Phase, Verdict};
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos};
use crate::wire::checksum;
use crate::wire::header::Header;
use crate::wire::pull::Descriptor;

/// The reads that a reactor's links share, and the range of one link's part. A peer that stalls
/// keeps its reads' places in the provider's queue.
const SHARED_DEPTH: usize = 64;
const DEPTHS: (usize, usize) = (4, 16);

/// How often a link looks for memory that nothing will wake it for.
const RETRY: Nanos = 5 * MILLISECOND;

/// The frames that the peer has named and that have not arrived, by rising number.
#[derive(Default)]
pub(super) struct Pulls {
    frames: VecDeque<Named>,
    /// How many of the first frames have been given to the backend.
    started: usize,
    /// The credit that all of them will take.
    credit: u64,
    /// Each pull that has been started holds a clone.
    batch: Arc<()>,
    /// The batches that have been given up, while the backend still has pulls of theirs. No credit
    /// stands for their memory, so a second one must end before anything more is read.
    abandoned: [Arc<()>; 2],
    pub places: Places,
}

struct Named {
    sequence: u64,
    credit: u64,
    stage: Stage,
}

enum Stage {
    Waiting(Buffer),
    Reading,
    Read(Pull),
}

impl Pulls {
    /// Room for another batch that is given up.
    fn vacancy(&mut self) -> Option<&mut Arc<()>> {
        self.abandoned.iter_mut().find(|batch| Arc::strong_count(batch) == 1)
    }

    fn find(&self, sequence: u64) -> Result<usize, usize> {
        self.frames.binary_search_by_key(&sequence, |frame| frame.sequence)
    }
}

impl LinkDriver {
    /// Takes a Pull frame.
    pub(super) fn handle_pull(&mut self, now: Nanos, frame: Buffer) -> Verdict {
        for named in Descriptor::all(&frame) {
            if self.link.phase != Phase::Open || !self.link.terms.pulls {
                break;
            }
            if self.handle_named(now, named) == Verdict::Bad {
                return Verdict::Bad;
            }
        }
        Verdict::Ignored
    }

    fn handle_named(&mut self, now: Nanos, named: Option<(Header, Descriptor<'_>)>) -> Verdict {
        let len_of = |it: &Descriptor<'_>| it.body_len().saturating_add(it.head.len());
        let named = named.filter(|(_, it)| len_of(it) <= self.link.terms.longest_frame());
        let Some((header, descriptor)) = named else {
            return self.link.violated(now, "a frame's lengths do not add up");
        };
        let (sequence, len) = (header.sequence.get(), len_of(&descriptor));
        self.link.handle_progress(now);
        let pulls = self.inbound.pulls.get_or_insert_default();
        match pulls.find(sequence) {
            Err(_) if self.link.incoming.has(sequence) || self.channel.is_none() => {
                return Verdict::Ignored;
            }
            Ok(_) => return Verdict::Ignored,
            // The peer has gone back, and will name the later frames again.
            Err(position) if position < pulls.frames.len() => self.give_up_pulls(),
            Err(_) => {}
        }
        let pulls = self.inbound.pulls.get_or_insert_default();
        let credit = self.link.terms.our_sizes.cost(len) as u64;
        if pulls.credit + credit > self.link.incoming.unspent() {
            return self.link.violated(now, "it sent a frame without credit");
        }
        // Without a buffer the frame is lost, and is asked for again.
        let Some(mut frame) = self.peer.0.reactor.pool.take_for(MAX_HEAD) else {
            return Verdict::Ignored;
        };
        let len = descriptor.append_to(frame.space(), 0).expect("it came in no more");
        frame.set_len(len);
        pulls.credit += credit;
        pulls.frames.push_back(Named { sequence, credit, stage: Stage::Waiting(frame) });
        self.link.incoming.is_pulling = true;
        Verdict::Ignored
    }

    /// Forgets the frames that have not arrived. The backend keeps the places of those that it reads.
    #[cold]
    pub(super) fn give_up_pulls(&mut self) {
        if let Some(pulls) = self.inbound.pulls.as_mut().filter(|pulls| !pulls.frames.is_empty()) {
            pulls.frames.clear();
            (pulls.started, pulls.credit) = (0, 0);
            let batch = std::mem::take(&mut pulls.batch);
            // Without a vacancy, the batch has not started any pull.
            pulls.vacancy().into_iter().for_each(|vacancy| *vacancy = batch.clone());
            pulls.places.end_run();
            self.link.incoming.is_pulling = false;
        }
    }

    /// Starts the reads that may start, and returns when to call again. This waits for the end of
    /// the turn, when a handler has dropped the previous message.
    #[inline]
    pub(super) fn start_pulls(&mut self, io: &mut Io<'_>) -> Nanos {
        let Some(pulls) = &self.inbound.pulls else { return NEVER };
        if Arc::strong_count(&pulls.batch) <= pulls.started {
            self.give_up_pulls();
        }
        let depth = (SHARED_DEPTH / io.links.max(1)).clamp(DEPTHS.0, DEPTHS.1);
        while self.link.phase == Phase::Open && self.start_next_pull(io, depth) {}
        // Neither the pool nor a channel that the link has left will say when there is memory.
        let waits = |pulls: &Pulls| {
            pulls.places.is_waiting_for_backend()
                || (pulls.started == 0 && !pulls.frames.is_empty())
        };
        if self.inbound.pulls.as_deref().is_some_and(waits) { io.now + RETRY } else { NEVER }
    }

    fn start_next_pull(&mut self, io: &mut Io<'_>, depth: usize) -> bool {
        let (Some(pulls), Some(channel)) = (&mut self.inbound.pulls, self.channel) else {
            return false;
        };
        if pulls.vacancy().is_none() {
            return false;
        }
        let position = pulls.started;
        let next = pulls.frames.get(position).filter(|_| position < depth);
        let Some(Named { stage: Stage::Waiting(frame), .. }) = next else { return false };
        let (header, descriptor) = Descriptor::first(frame);
        let (head_len, len) = (descriptor.head.len(), descriptor.body_len());
        let (target, place) = match self.place(io, channel, &header, (head_len, len), position == 0)
        {
            Placement::Later => return false,
            Placement::Message(landing, place) => (Target::Message(landing), place),
            Placement::Frame => {
                let Some(buffer) = self.peer.0.reactor.pool.take_for(head_len + len) else {
                    return false;
                };
                let place = place_in(&buffer, head_len);
                (Target::Frame(buffer), place)
            }
        };
        let pulls = self.inbound.pulls.get_or_insert_default();
        let stage = std::mem::replace(&mut pulls.frames[position].stage, Stage::Reading);
        let Stage::Waiting(frame) = stage else { unreachable!("it was just seen") };
        pulls.started += 1;
        io.backend.pull(channel, Pull::new((frame, len), target, place, pulls.batch.clone()));
        true
    }

    /// The backend has read all of `pull`.
    pub fn handle_pulled(&mut self, io: &mut Io<'_>, pull: Pull) -> Verdict {
        let is_current = |pulls: &&mut Pulls| Arc::ptr_eq(&pulls.batch, &pull.batch);
        let Some(pulls) = self.inbound.pulls.as_deref_mut().filter(is_current) else {
            return Verdict::Ignored;
        };
        if let Ok(position) = pulls.find(Descriptor::first(&pull.frame).0.sequence.get()) {
            pulls.frames[position].stage = Stage::Read(pull);
        }
        while let Some(pull) = self.next_pulled() {
            match self.accept_pulled(io, pull) {
                Some(Verdict::Bad) => return Verdict::Bad,
                Some(_) => {}
                None => self.give_up_pulls(),
            }
        }
        Verdict::Accepted
    }

    fn next_pulled(&mut self) -> Option<Pull> {
        let pulls = self.inbound.pulls.as_mut().filter(|_| self.link.phase == Phase::Open)?;
        pulls.frames.front().filter(|frame| matches!(frame.stage, Stage::Read(_)))?;
        let Named { credit, stage: Stage::Read(pull), .. } = pulls.frames.pop_front()? else {
            return None;
        };
        (pulls.started, pulls.credit) = (pulls.started - 1, pulls.credit - credit);
        self.link.incoming.is_pulling = !pulls.frames.is_empty();
        Some(pull)
    }

    /// Passes a frame to the link, unless it counts as lost.
    fn accept_pulled(&mut self, io: &mut Io<'_>, mut pull: Pull) -> Option<Verdict> {
        pull.is_good().then_some(())?;
        let (_, descriptor) = Descriptor::first(&pull.frame);
        let (head, len) = (descriptor.head, descriptor.body_len());
        let header = match &mut pull.target {
            Target::Frame(buffer) => {
                buffer.space()[..head.len()].copy_from_slice(head);
                buffer.set_len(head.len() + len);
                self.verify(io, buffer, &[])
            }
            Target::Message(landing) if self.link.terms.checksum => {
                landing.with_next(len, |piece| self.verify(io, head, piece))
            }
            Target::Message(_) => self.verify(io, head, &[]),
        }?;
        match pull.target {
            Target::Frame(buffer) => Some(self.handle_frame(io, &header, buffer)),
            Target::Message(landing) => self.accept_placed(io, &header, pull.frame, landing),
        }
    }

    /// The header of a frame, unless that fails its checksum.
    fn verify(&mut self, io: &mut Io<'_>, start: &[u8], rest: &[u8]) -> Option<Header> {
        if !self.link.terms.checksum {
            return Header::parse(start).map(|(header, _)| header);
        }
        let header = checksum::verify_parts(start, rest);
        if header.is_none() {
            io.registry.corrupt_frames.fetch_add(1, Ordering::Relaxed);
            self.count_corrupt_frame(io);
        }
        header
    }
}
