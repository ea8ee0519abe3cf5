//! Loom's models of sleeping beside the rings. A lost wake-up shows as a deadlock.

use std::iter;
use std::sync::Arc;

use loom::sync::atomic::AtomicU64;
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::area::{Area, Ordering};
use crate::duplex::{Duplex, Half, status};
use crate::returns::{ReturnReader, ReturnWriter};
use crate::ring::Record;

/// Holds three records, so that the fourth waits for room.
const RING: usize = 256;

#[derive(Clone)]
struct Words(Arc<[AtomicU64]>);

impl Area for Words {
    fn size(&self) -> usize {
        self.0.len() * 8
    }

    fn load(&self, at: usize) -> u64 {
        self.0[at / 8].load(Ordering::Acquire)
    }

    fn store(&self, at: usize, word: u64) {
        self.0[at / 8].store(word, Ordering::Release);
    }

    fn read(&self, at: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.0[at / 8].load(Ordering::Relaxed).to_le_bytes());
    }

    fn write(&self, at: usize, from: &[u8]) {
        for (word, bytes) in self.0[at / 8..][..from.len() / 8].iter().zip(from.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Ordering::Relaxed);
        }
    }
}

fn pair() -> [Duplex<Words>; 2] {
    let words = |len: usize| Words(iter::repeat_with(|| AtomicU64::new(0)).take(len / 8).collect());
    let areas = [(); 2].map(|()| (words(status::SIZE), words(RING)));
    let half = |end: usize| Half { status: areas[end].0.clone(), ring: areas[end].1.clone() };
    [Duplex::new(half(0), half(1)), Duplex::new(half(1), half(0))]
}

/// Stands for one direction of the socket: whether a packet waits in it.
type Socket = Arc<(Mutex<bool>, Condvar)>;

/// One end, the socket that it rings on, and the one that it sleeps on.
struct End(Duplex<Words>, Socket, Socket);

impl End {
    fn ring(&mut self) {
        if self.0.poll_bell() {
            self.wake_peer();
        }
    }

    fn wake_peer(&self) {
        *self.1.0.lock().unwrap() = true;
        self.1.1.notify_one();
    }

    fn sleep(&mut self, blocked: bool, has_other_work: impl FnOnce() -> bool) {
        if self.0.try_sleep(blocked, has_other_work) {
            let mut has_packet = self.2.0.lock().unwrap();
            while !std::mem::take(&mut *has_packet) {
                has_packet = self.2.1.wait(has_packet).unwrap();
            }
            drop(has_packet);
            self.0.wake();
        }
    }

    fn send(&mut self, number: u32) {
        let bytes = u64::from(number).to_le_bytes();
        while !self.0.write(Record { kind: 1, value: number, len: 8 }, iter::once(&bytes[..])) {
            self.sleep(true, || false);
        }
        self.ring();
    }

    fn receive(&mut self, number: u32) {
        while self.0.peek().unwrap().is_none() {
            self.sleep(false, || false);
        }
        assert_eq!(self.0.peek(), Ok(Some(Record { kind: 1, value: number, len: 8 })));
        let mut bytes = [0; 8];
        self.0.reader.copy(0, &mut bytes);
        self.0.advance(8);
        assert_eq!(u64::from_le_bytes(bytes), number.into());
        self.ring();
    }
}

fn check(near: fn(&mut End), far: fn(&mut End)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let ([one, other], [there, back]) = (pair(), <[Socket; 2]>::default());
        let mut other = End(other, back.clone(), there.clone());
        let spawned = thread::spawn(move || far(&mut other));
        near(&mut End(one, there, back));
        spawned.join().unwrap();
    });
}

#[test]
fn a_sleeping_reader_is_woken_for_each_record() {
    check(|end| (1..3).for_each(|n| end.send(n)), |end| (1..3).for_each(|n| end.receive(n)));
}

#[test]
fn a_writer_that_sleeps_on_a_full_ring_is_woken_for_room() {
    check(|end| (1..5).for_each(|n| end.send(n)), |end| (1..5).for_each(|n| end.receive(n)));
}

#[test]
fn a_question_and_its_answer_wake_both_ends() {
    check(|end| (end.send(1), end.receive(2)).1, |end| (end.receive(1), end.send(2)).1);
}

#[test]
fn a_sleeping_lender_is_woken_for_each_loan_that_returns() {
    let lender = |end: &mut End| {
        let mut returns = ReturnReader::new(end.0.statuses().1);
        for number in [7, 0] {
            while returns.peek().is_none() {
                end.sleep(false, || returns.peek().is_some());
            }
            assert_eq!(returns.pop(), Some(number));
        }
    };
    check(lender, |end| {
        let mut returns = ReturnWriter::new(end.0.statuses());
        for number in [7, 0] {
            if returns.push(number) {
                end.wake_peer();
            }
        }
    });
}
