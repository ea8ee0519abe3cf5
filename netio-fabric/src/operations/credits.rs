//! The rules by which one end of a connection tells the other of each receive that it has posted.
//!
//! A link's credit is in bytes and leaves control frames out, so it cannot stand for a card's
//! receives. Here every message spends one receive, in the order in which they were posted, and
//! carries a [`Grant`] of new ones as its CQ data. A *note* is a message that is not a frame.
//!
//! Most receives are short, so that a quiet connection costs little. A sender with a longer frame
//! *asks* for a receive that holds it, and spends the shorter ones ahead of that on empty notes.
//! While long frames keep coming, the receiver posts long receives *ahead*, so nobody has to ask.
//!
//! The last receive is spent only on a note that grants some. So the two ends are never both left
//! with none.

use std::collections::VecDeque;

use netio_core::backend::MAX_HEAD;

/// The most receives that a connection has posted.
pub(crate) const RECEIVES: usize = 16;
/// How many are kept posted, which leaves a place for one that is asked for. Each end starts with
/// so many short ones.
pub(super) const USUAL: usize = RECEIVES - 1;
/// The size of a short receive.
pub(super) const SHORT: u32 = MAX_HEAD as u32;
/// Stands for the size of a whole page, which holds any frame.
pub(super) const WHOLE: u32 = u32::MAX;

const IS_NOTE: u32 = 1 << 31;
const SIZE_FIELD: u32 = (1 << 21) - 1;
const SIZE_STEP: u32 = 64;

/// Receives that have been posted: some `long` ones of one `size`, and then some `short` ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Grant {
    long: u32,
    size: u32,
    short: u32,
}

impl Grant {
    #[inline]
    fn count(self) -> usize {
        (self.long + self.short) as usize
    }

    #[inline]
    pub fn encode(self, is_note: bool) -> u32 {
        let size = (self.size / SIZE_STEP).min(SIZE_FIELD);
        size | self.short << 21 | self.long << 26 | if is_note { IS_NOTE } else { 0 }
    }

    /// The grant in a message's CQ data, and whether the message is a note.
    #[inline]
    pub fn decode(data: u32) -> (Grant, bool) {
        let size = match data & SIZE_FIELD {
            SIZE_FIELD => WHOLE,
            steps => steps * SIZE_STEP,
        };
        (Grant { long: data >> 26 & 31, size, short: data >> 21 & 31 }, data & IS_NOTE != 0)
    }
}

/// What a sender must do next for a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Send,
    /// Send a note that asks for a receive of this size, or for nothing if it is 0.
    Note(u32),
    /// Wait for a grant.
    Wait,
}

/// A receive to post.
#[derive(Clone, Copy, Debug)]
pub(super) enum Receive {
    Short,
    /// For a frame of this length, which is waiting.
    Asked(u32),
    /// For a frame of this length, which may never come.
    Ahead(u32),
}

pub(super) struct Credits {
    /// The sizes of the peer's receives that we may fill, in order.
    theirs: VecDeque<u32>,
    /// The size that we have asked for and not yet been granted, or 0.
    awaited: u32,
    /// The sizes of our own receives, in order. The last are those in `untold`.
    ours: VecDeque<u32>,
    untold: Grant,
    /// The size that the peer has asked for, until it has been told of such a receive.
    asked: Option<u32>,
}

impl Credits {
    /// For a connection that has posted its first receives.
    pub fn new() -> Credits {
        let first = || {
            let mut sizes = VecDeque::with_capacity(RECEIVES);
            sizes.resize(USUAL, SHORT);
            sizes
        };
        Credits {
            theirs: first(),
            awaited: 0,
            ours: first(),
            untold: Grant::default(),
            asked: None,
        }
    }

    #[inline]
    pub fn step(&self, len: u32) -> Step {
        match self.theirs.iter().position(|size| *size >= len) {
            _ if self.theirs.len() < 2 => Step::Wait,
            Some(0) => Step::Send,
            Some(_) => Step::Note(0),
            None if self.awaited < len => Step::Note(len),
            None => Step::Wait,
        }
    }

    /// Has `post` fill the vacant places, and returns the grant for the next message. `post` gives
    /// the size of the receive, or nothing if it cannot post it. Frames of the `recent` length are
    /// likely to come again.
    #[inline]
    pub fn refill(&mut self, recent: u32, mut post: impl FnMut(Receive) -> Option<u32>) -> Grant {
        if self.untold.count() > 0 {
            return self.untold;
        }
        // The peer asked before it had heard of a receive that will do.
        self.asked.take_if(|len| self.ours.iter().any(|size| size >= len));
        let asked = self.asked.filter(|_| self.ours.len() < RECEIVES);
        let answer = asked.and_then(|len| Some((len, post(Receive::Asked(len))?)));
        // Another goes behind the answer, since a frame cannot have the last receive.
        let (len, most) = answer.map_or((recent, USUAL), |(len, _)| (len, RECEIVES));
        let mut next = answer.map(|(_, size)| size);
        while let Some(size) = next.take().or_else(|| {
            (len > SHORT && self.ours.len() < most).then(|| post(Receive::Ahead(len)))?
        }) {
            self.ours.push_back(size);
            self.untold = Grant { long: self.untold.long + 1, size, short: 0 };
        }
        while self.ours.len() < most && post(Receive::Short).is_some() {
            self.ours.push_back(SHORT);
            self.untold.short += 1;
        }
        self.untold
    }

    /// True if the peer may be waiting for a grant, which should then not wait for a frame.
    #[inline]
    pub fn owes_grant(&self) -> bool {
        let told = self.ours.len().saturating_sub(self.untold.count());
        !self.theirs.is_empty() && (self.asked.is_some() || told <= RECEIVES / 2)
    }

    /// True if a note should leave now, with the grant from `refill`.
    #[inline]
    pub fn has_grant_due(&self) -> bool {
        self.untold.count() > 0 && self.owes_grant()
    }

    /// A message has left with the grant from `refill`. It `asks` for this size, or for 0.
    #[inline]
    pub fn handle_sent(&mut self, asks: u32) {
        self.theirs.pop_front();
        self.awaited = self.awaited.max(asks);
        let told = std::mem::take(&mut self.untold);
        self.asked.take_if(|len| told.long > 0 && told.size >= *len);
    }

    #[inline]
    pub fn handle_received(&mut self, grant: Grant, asks: u32) {
        self.ours.pop_front();
        if asks > 0 {
            self.asked = self.asked.max(Some(asks));
        }
        if grant.long > 0 && grant.size >= self.awaited {
            self.awaited = 0;
        }
        let long = std::iter::repeat_n(grant.size, grant.long as usize);
        let sizes = long.chain(std::iter::repeat_n(SHORT, grant.short as usize));
        self.theirs.extend(sizes.take(RECEIVES - self.theirs.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One end, with the receives that its card really has, and the messages on their way to it.
    struct End {
        credits: Credits,
        posted: VecDeque<u32>,
        arriving: VecDeque<(u32, u32)>,
        frames: VecDeque<u32>,
        /// How many long receives it may have posted ahead.
        ahead: usize,
        recent: u32,
        notes: usize,
    }

    impl End {
        fn new(frames: VecDeque<u32>, ahead: usize) -> End {
            let (credits, posted) = (Credits::new(), VecDeque::from([SHORT; USUAL]));
            End { credits, posted, arriving: VecDeque::new(), frames, ahead, recent: 0, notes: 0 }
        }

        fn refill(&mut self) -> Grant {
            let grant = self.credits.refill(self.recent, |receive| {
                let long = self.posted.iter().filter(|size| **size > SHORT).count();
                let size = match receive {
                    Receive::Short => SHORT,
                    Receive::Ahead(_) if long >= self.ahead => return None,
                    Receive::Asked(len) | Receive::Ahead(len) if len > 1 << 17 => WHOLE,
                    Receive::Asked(len) | Receive::Ahead(len) => len.next_power_of_two(),
                };
                self.posted.push_back(size);
                Some(size)
            });
            assert!(self.posted.len() <= RECEIVES);
            grant
        }

        /// `len` is a frame's length, or what a note asks for.
        fn send(&mut self, to: &mut End, len: u32, is_note: bool) {
            let data = self.refill().encode(is_note);
            let size = *to.posted.get(to.arriving.len()).expect("a receive is posted");
            assert!(is_note || len <= size, "{len} bytes for a receive of {size}");
            to.arriving.push_back((data, len));
            self.credits.handle_sent(if is_note { len } else { 0 });
            self.notes += usize::from(is_note);
        }

        /// Receives, grants or sends, as `action` says. False if there was nothing to do.
        fn act(&mut self, other: &mut End, action: u64) -> bool {
            match action {
                0 if !self.arriving.is_empty() => {
                    let (data, len) = self.arriving.pop_front().unwrap();
                    let (grant, is_note) = Grant::decode(data);
                    self.posted.pop_front();
                    self.recent = self.recent.max(len);
                    self.credits.handle_received(grant, if is_note { len } else { 0 });
                }
                1 if self.credits.owes_grant() => {
                    self.refill();
                    if self.credits.has_grant_due() {
                        self.send(other, 0, true);
                    }
                }
                2 if !self.frames.is_empty() => match self.credits.step(self.frames[0]) {
                    Step::Wait => return false,
                    Step::Note(asks) => self.send(other, asks, true),
                    Step::Send => {
                        let len = self.frames.pop_front().unwrap();
                        self.send(other, len, false);
                    }
                },
                _ => return false,
            }
            true
        }
    }

    /// Runs two ends in an order that `seed` picks, or in step if it is 0, until both fall silent.
    fn run(mut ends: [End; 2], mut seed: u64) -> [End; 2] {
        for turn in 0..400_000 {
            seed ^= seed << 13;
            seed ^= seed >> 7;
            seed ^= seed << 17;
            let first = if seed == 0 { turn } else { seed >> 8 };
            let [a, b] = &mut ends;
            let mut act = |choice: u64| match choice % 2 {
                0 => a.act(b, choice / 2 % 3),
                _ => b.act(a, choice / 2 % 3),
            };
            let Some(choice) = (first..first + 6).find(|choice| act(*choice)) else {
                assert!(ends.iter().all(|end| end.frames.is_empty()), "both ends wait");
                return ends;
            };
            (0..seed % 3 * 8).for_each(|_| _ = act(choice));
        }
        panic!("the ends never fall silent");
    }

    #[test]
    fn every_frame_finds_a_receive_that_holds_it_in_any_order_of_events() {
        let lens = [64, 512, 513, 5000, 64, 262_400, 70_000];
        for seed in 0..120 {
            let frames = |step: usize| (0..60).map(|at| lens[at * step % 7]).collect();
            let ahead = [0, 1, 3, RECEIVES][seed % 4];
            run([seed % 7, seed % 5].map(|step| End::new(frames(step), ahead)), seed as u64);
        }
        run([(); 2].map(|()| End::new([262_400; 60].into(), 0)), 0);
    }

    #[test]
    fn a_stream_of_long_frames_needs_notes_only_at_its_start() {
        let ends = [End::new([262_400; 1000].into(), 0), End::new([].into(), RECEIVES)];
        let [sender, receiver] = run(ends, 1);
        assert!(sender.notes <= 3 * RECEIVES && receiver.notes <= 1000 / 6);
    }

    #[test]
    fn a_peer_cannot_grant_more_than_a_connection_holds() {
        let mut credits = Credits::new();
        (0..100).for_each(|_| credits.handle_received(Grant::decode(u32::MAX).0, u32::MAX));
        assert_eq!(credits.theirs.len(), RECEIVES);
    }
}
