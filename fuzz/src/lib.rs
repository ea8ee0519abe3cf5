//! What the targets that drive a whole reactor share.

#[path = "../../netio-core/tests/wire/rig.rs"]
#[allow(clippy::new_without_default)]
pub mod rig;

use std::time::Duration;

use netio_core::{Event, Page, Peer};
use rig::{Head, Rig};

/// The fuzzer's bytes, read as decisions. Past their end come zeroes.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len.min(self.0.len())).unwrap()
    }

    pub fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let len = self.byte();
        self.take(len.into())
    }

    /// Mostly small, and otherwise at an edge or anything at all.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..224 => small.into(),
            power @ ..254 => (1 << (power - 221)) + u64::from(self.byte() % 3) - 1,
            254 => self.take(8).iter().fold(0, |number, byte| number << 8 | u64::from(*byte)),
            255 => u64::MAX - u64::from(self.byte()),
        }
    }

    /// A header for the rig's link, with anything in its other fields.
    pub fn head(&mut self, rig: &Rig) -> Head {
        let [kind, flags, status] = [(); 3].map(|()| self.byte());
        let [sequence, received, delivered, credit, tag, count, payload] =
            [(); 7].map(|()| self.number());
        let sequence = if kind < rig::STATUS { sequence ^ rig::OUR_ID } else { sequence };
        let (link, count, payload) = (rig.link, count as u32, payload as u32);
        Head {
            kind,
            flags,
            status,
            link,
            sequence,
            received,
            delivered,
            credit,
            tag,
            count,
            payload,
        }
    }
}

/// Plays an open link well enough to get past the first checks.
#[derive(Default)]
pub struct Player {
    sent: u64,
    received: u64,
    pub peer: Option<Peer>,
    pub kept: Vec<Page>,
}

impl Player {
    /// A header with the right number and counts.
    pub fn head(&mut self, rig: &Rig, kind: u8) -> Head {
        let (sequence, received) = (self.sent, self.received);
        self.sent += u64::from(kind >= rig::MESSAGES);
        Head { sequence, received, delivered: received, credit: received + 4, ..rig.head(kind) }
    }

    pub fn run(&mut self, rig: &mut Rig, time: Duration) {
        rig.run(time);
        for frame in rig.line().outgoing.drain(..).filter(|frame| frame[4] >= rig::MESSAGES) {
            self.received += u64::from(rig::word(&frame, 16) == self.received);
        }
        for event in rig.events.try_iter() {
            match event {
                Event::Connected(peer) => self.peer = Some(peer),
                Event::Page(page) => {
                    let bytes: usize = page.iter().map(|message| message.data.len()).sum();
                    assert_eq!((page.iter().count(), bytes), (page.len(), page.payload().len()));
                    self.kept.push(page);
                }
                _ => {}
            }
        }
        let pool = rig.reactor.counters().pool;
        assert!(pool.pages - pool.free <= pool.reserved, "pages without a quota: {pool:?}");
    }

    /// One move that suits any link.
    pub fn play(&mut self, rig: &mut Rig, input: &mut Input<'_>) {
        match input.byte() % 10 {
            0 => self.run(rig, Duration::ZERO),
            1 => self.run(rig, Duration::from_millis(input.number() % 6000)),
            2 => rig.put(input.head(rig).with(input.bytes())),
            3 => {
                let head = Head { flags: input.byte(), ..self.head(rig, rig::STATUS) };
                let mut frame = head.with(b"");
                // The advice on the size of frames.
                frame[7] = input.byte();
                rig.put(frame);
            }
            4 => {
                let (tag, status, data) = (input.number(), input.byte(), input.bytes());
                let (head, payload) = (self.head(rig, rig::MESSAGES), data.len() as u32);
                let head = Head { tag, status, count: 1, payload, ..head };
                rig.put(head.with(&[data, &payload.to_le_bytes()].concat()));
            }
            5 | 6 => {
                let head = self.head(rig, rig::MESSAGES + input.byte() % 6);
                let (tag, status, count) = (input.number(), input.byte(), input.number() as u32);
                let (data, index) = (input.bytes(), input.bytes());
                let head = Head { tag, status, count, payload: data.len() as u32, ..head };
                rig.put(head.with(&[data, index].concat()));
            }
            7 => rig.put(input.bytes().to_vec()),
            8 => self.kept.clear(),
            _ => self.peer.iter().for_each(|peer| peer.start_close(Duration::from_secs(1))),
        }
    }

    /// Whatever has happened, silence ends the link, and all its memory comes back.
    pub fn finish(mut self, mut rig: Rig) {
        for _ in 0..3 {
            self.run(&mut rig, Duration::from_secs(11));
        }
        self.kept.clear();
        let counters = rig.reactor.counters();
        assert_eq!((counters.peers, counters.pool.free), (0, counters.pool.pages));
    }
}
