//! Pauses, partitions and redials, at the default peer timeout of 5 s.

use std::time::Duration;

use netio_core::{Listener, Sender};

use crate::rig::{ATTACH, DIALED, HELLO, Head, Rig, STATUS, URL, WELCOME, greeting};
use crate::{NOW, listening, outcome};

const STEP: Duration = Duration::from_millis(10);

/// Two reactors with a link between them.
struct Pair {
    dialer: Rig,
    listener: Rig,
    sender: Sender,
    _port: Listener,
    /// The connections below this carry nothing.
    dead: u64,
    /// The connection that the listener sends on.
    attached: u64,
}

impl Pair {
    fn new() -> Pair {
        let (dialer, (listener, _port)) = (Rig::new(), listening());
        let sender = dialer.reactor.connect(URL, dialer.handler()).unwrap();
        let mut pair = Pair { dialer, listener, sender, _port, dead: 0, attached: 0 };
        pair.wait(1000, false);
        pair
    }

    /// A connection that has met a partition never recovers, since its own retries come too late.
    fn wait(&mut self, milliseconds: u64, partitioned: bool) {
        for _ in 0..milliseconds / STEP.as_millis() as u64 {
            self.dialer.run(STEP);
            let latest = self.dialer.line().dials - 1;
            self.dead = if partitioned { latest + 1 } else { self.dead };
            (self.dialer.connection, self.listener.connection) = (DIALED + latest, latest);
            for frame in self.dialer.line().outgoing.drain(..).filter(|_| latest >= self.dead) {
                self.attached = if frame[4] == ATTACH { latest } else { self.attached };
                self.listener.put(frame);
            }
            self.listener.run(STEP);
            let is_through = latest >= self.dead && self.attached == latest;
            for frame in self.listener.line().outgoing.drain(..).filter(|_| is_through) {
                self.dialer.put(frame);
            }
        }
    }

    fn carries_a_message(&mut self) -> bool {
        self.wait(1000, false);
        let _ = self.sender.try_send(0, b"still here");
        self.wait(100, false);
        outcome(&mut self.listener).0.len() == 1 && self.sender.peer().counters().delivered == 1
    }
}

#[test]
fn a_link_goes_on_after_both_ends_have_paused_for_longer_than_the_timeout() {
    for phase in (0..500).step_by(50) {
        let mut pair = Pair::new();
        pair.wait(phase, false);
        pair.dialer.run(Duration::from_secs(7));
        pair.listener.run(Duration::from_secs(7));
        assert!(pair.carries_a_message(), "phase {phase} ms");
    }
}

#[test]
fn a_partition_of_4_2_s_is_survived_in_any_phase_of_the_heartbeats() {
    let survives = |phase, length| {
        let mut pair = Pair::new();
        pair.wait(phase, false);
        pair.wait(length, true);
        pair.carries_a_message()
    };
    for phase in (0..500).step_by(10) {
        assert!(survives(phase, 4200), "phase {phase} ms");
    }
    assert!(!survives(0, 5100));
}

#[test]
fn heartbeats_go_on_while_many_newcomers_are_slow_to_answer() {
    let Pair { listener: mut rig, _port, .. } = Pair::new();
    rig.line().welcome_takes = Duration::from_millis(300);
    for id in 1..=12u64 {
        let mut greeting = greeting(0, b"");
        greeting[8..16].copy_from_slice(&id.to_le_bytes());
        rig.connection = id;
        rig.put(Head { kind: HELLO, sequence: id, ..Head::default() }.with(&greeting));
    }
    rig.run(NOW);
    let kinds = Vec::from_iter(rig.line().outgoing.iter().map(|frame| frame[4]));
    assert_eq!(kinds.iter().filter(|kind| **kind == WELCOME).count(), 12);
    assert!(kinds.split(|kind| *kind == STATUS).all(|between| between.len() <= 4), "{kinds:?}");
}

/// Breaks every connection at once, and returns the millisecond of each dial in two seconds.
fn dials_in_vain(links: usize) -> Vec<u64> {
    let mut rig = Rig::new();
    let _senders = Vec::from_iter((0..links).map(|_| rig.reactor.sender(URL).unwrap()));
    let mut times = Vec::new();
    for millisecond in 0..2000 {
        let dials = rig.line().dials;
        for connection in times.len() as u64..dials {
            rig.connection = DIALED + connection;
            rig.put(Vec::new());
            times.push(millisecond);
        }
        rig.run(NOW);
        rig.run(Duration::from_millis(1));
    }
    times
}

#[test]
fn a_dialer_keeps_its_place_at_a_busy_listener_if_the_transport_would_report_a_break() {
    for (reports_breaks, dials) in [(false, 2), (true, 1)] {
        let mut rig = Rig::new();
        rig.line().limits.reports_breaks = reports_breaks;
        let _sender = rig.reactor.sender(URL).unwrap();
        rig.wait(Duration::from_secs(9));
        assert_eq!(rig.line().dials, dials);
    }
}

#[test]
fn redials_back_off_and_differ_between_links() {
    let waits = Vec::from_iter(dials_in_vain(1).windows(2).map(|pair| pair[1] - pair[0]));
    assert!(waits[0] <= 2 && waits[..8].is_sorted(), "{waits:?}");
    assert!(waits[8..].iter().all(|wait| (133..=201).contains(wait)), "{waits:?}");

    let late = Vec::from_iter(dials_in_vain(30).into_iter().filter(|time| *time >= 500));
    let most_at_once = late.chunk_by(u64::eq).map(<[u64]>::len).max().unwrap();
    assert!(most_at_once <= 5, "{most_at_once} of 30 links dialed in one millisecond");
}

#[test]
fn a_reactor_whose_turns_are_a_second_apart_still_finds_a_dead_peer() {
    let (mut rig, _port) = crate::accepted();
    let is_lost = |_: &u64| {
        rig.run(Duration::from_secs(1));
        rig.reactor.counters().peers_lost == 1
    };
    assert_eq!((1..30).find(is_lost), Some(6));
}
