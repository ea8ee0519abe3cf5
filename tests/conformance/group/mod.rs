//! Members find each other, push and broadcast, and see each other come and go.

mod buffers;
mod refusals;

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use netio::group::{Group, GroupEvent, Membership};
use netio::{Address, Config, Error, ErrorKind, Inbox, Page, ReactorThread, SendError};

use crate::harness::*;

const ID: u64 = 42;

struct Member {
    events: Inbox<GroupEvent>,
    group: Group,
    net: ReactorThread,
}

fn places(on: &Scheme, count: usize) -> Vec<Address> {
    (0..count).map(|_| on.vacant_address()).collect()
}

fn join_with(on: &Scheme, config: Config, id: u64, rank: u32, places: &[Address]) -> Member {
    let net = on.start(config);
    let (group, events) = net.join_group(Membership::new(id, rank, places).unwrap()).unwrap();
    Member { events, group, net }
}

fn join(on: &Scheme, rank: u32, places: &[Address]) -> Member {
    join_with(on, config(), ID, rank, places)
}

/// A complete group, whose `Joined` events have been taken.
fn form<const N: usize>(on: &Scheme, config: Config) -> [Member; N] {
    let places = places(on, N);
    let members =
        std::array::from_fn(|rank| join_with(on, config.clone(), ID, rank as u32, &places));
    members.iter().for_each(|member: &Member| (1..N).for_each(|_| _ = member.joined()));
    members
}

/// The argument of a child that is to be a member, and how it reads that.
fn order(rank: u32, places: &[Address]) -> String {
    places.iter().fold(rank.to_string(), |order, place| format!("{order} {place}"))
}

fn join_as_ordered(on: &Scheme, order: &str) -> Member {
    let (rank, places) = order.split_once(' ').unwrap();
    let places: Vec<Address> = places.split(' ').map(|place| place.parse().unwrap()).collect();
    join(on, rank.parse().unwrap(), &places)
}

impl Member {
    #[track_caller]
    fn next(&self) -> GroupEvent {
        loop {
            match self.events.recv(patience()).unwrap() {
                GroupEvent::Writable { .. } => {}
                event => return event,
            }
        }
    }

    #[track_caller]
    fn joined(&self) -> u32 {
        match self.next() {
            GroupEvent::Joined { rank, .. } => rank,
            other => panic!("expected a member to join: {other:?}"),
        }
    }

    #[track_caller]
    fn left(&self) -> (u32, Option<Error>) {
        match self.next() {
            GroupEvent::Left { rank, error, .. } => (rank, error),
            other => panic!("expected a member to leave: {other:?}"),
        }
    }

    #[track_caller]
    fn page(&self) -> (u32, Page) {
        match self.next() {
            GroupEvent::Page { rank, page, .. } => (rank, page),
            other => panic!("expected a page: {other:?}"),
        }
    }

    /// Checks that a message gets from here to `other`, with no other event before it.
    #[track_caller]
    fn reaches(&self, other: &Member) {
        self.group.push(other.group.rank(), 5, payload(5, 100), patience()).unwrap();
        let (rank, page) = other.page();
        assert_eq!((rank, page.len()), (self.group.rank(), 1));
        check(page.iter().next().unwrap(), 5, 100);
    }
}

#[test]
fn members_that_start_in_any_order_or_at_once_have_one_link_a_pair(on: &Scheme) {
    let check = |members: Vec<Member>| {
        for member in &members {
            member.group.wait_complete(patience()).unwrap();
            let others: Vec<_> = (0..3).filter(|rank| *rank != member.group.rank()).collect();
            let mut joined = [member.joined(), member.joined()];
            joined.sort_unstable();
            assert_eq!((&joined[..], &member.group.members()), (&others[..], &others));
        }
        for (one, other) in [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)] {
            members[one].reaches(&members[other]);
        }
        for counters in members.iter().map(|member| member.net.counters()) {
            assert_eq!((counters.peers, counters.peers_closed, counters.peers_lost), (2, 0, 0));
        }
    };
    for ranks in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let places = places(on, 3);
        check(ranks.iter().map(|rank| join(on, *rank, &places)).collect());
    }
    let (places, together) = (&places(on, 3), &Barrier::new(3));
    check(thread::scope(|scope| {
        let start = move |rank| (together.wait(), join(on, rank, places)).1;
        let threads = [0, 1, 2].map(|rank| scope.spawn(move || start(rank)));
        threads.map(|thread| thread.join().unwrap()).into()
    }));
}

#[test]
fn a_member_keeps_trying_past_the_connect_timeout(on: &Scheme) {
    let (places, hasty) = (places(on, 2), config_with(|c| c.connect_timeout = millis(500)));
    let early = join_with(on, hasty, ID, 1, &places);
    assert_eq!(early.group.try_push(0, 0, b""), Err(SendError::NotConnected));
    assert_eq!(early.group.try_broadcast(0, b""), Ok(0));
    eventually("an attempt has timed out", || {
        let error = early.group.wait_complete(Duration::from_millis(10)).unwrap_err();
        assert!(error.kind() == ErrorKind::TimedOut && error.cause().contains("[0]"), "{error}");
        error.cause().contains("no answer")
    });
    let late = join(on, 0, &places);
    assert_eq!((early.joined(), late.joined()), (0, 1));
    early.reaches(&late);
}

#[test]
fn pushes_and_broadcasts_between_processes_arrive_in_order_and_are_counted(on: &Scheme) {
    fn take_part(on: &Scheme, order: &str) {
        let (member, count) = (join_as_ordered(on, order), volume(600) as u64);
        let len = |number: u64| if number % 200 == 100 { 300 * KIB } else { number as usize };
        let (group, bytes) = (&member.group, (0..count).map(len).sum::<usize>() as u64);
        let others: Vec<_> = (0..3).filter(|rank| *rank != group.rank()).collect();
        group.wait_complete(patience()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                for (number, data) in (0..count).map(|n| (n, payload(n, len(n)))) {
                    match number % 3 {
                        0 => others
                            .iter()
                            .for_each(|to| group.push(*to, number, data, patience()).unwrap()),
                        _ => assert_eq!(group.broadcast(number, data, patience()).unwrap(), 2),
                    }
                }
            });
            let mut next = [0; 3];
            while next.iter().sum::<u64>() < 2 * count {
                if let GroupEvent::Page { rank, page, .. } = member.next() {
                    check_page(&page, &mut next[rank as usize], len);
                }
            }
        });
        group.close(patience()).unwrap();
        for traffic in others.iter().map(|rank| group.traffic(*rank).unwrap()) {
            let counted =
                [traffic.submitted_bytes, traffic.delivered_bytes, traffic.received_bytes];
            assert_eq!(counted, [bytes; 3]);
        }
    }
    let places = places(on, 3);
    let children = [2, 0].map(|rank| on.spawn(order(rank, &places), take_part));
    take_part(on, &order(1, &places));
    children.into_iter().for_each(Child::finish);
}

#[test]
fn a_broadcast_reaches_every_member_or_none(on: &Scheme) {
    let small = config_with(|c| (c.page_size, c.window, c.max_message) = (KIB, 2, 8 * KIB));
    for len in [700, 5000] {
        let [sender, quick, slow] = form(on, small.clone());
        let (mut sent, mut taken) = (0, [0, 0]);
        let take = |member: &Member, next: &mut u64, until| {
            while *next < until {
                check_page(&member.page().1, next, |_| len);
            }
        };
        // The slow member takes nothing, so its link fills although the other has room.
        while let Ok(count) = sender.group.broadcast(sent, payload(sent, len), millis(300)) {
            assert!(count == 2 && sent < 100);
            sent += 1;
            take(&quick, &mut taken[0], sent);
        }
        assert_eq!(sender.group.try_broadcast(sent, payload(sent, len)), Err(SendError::Full));
        let stalled = sender.group.traffic(2).unwrap();
        assert!(stalled.submitted_bytes > 0 && stalled.delivered_bytes == 0, "{stalled:?}");
        take(&slow, &mut taken[1], sent);
        while !matches!(
            sender.events.recv(patience()).unwrap(),
            GroupEvent::Writable { rank: 2, .. }
        ) {}
        let error = sender.group.broadcast(0, &[0; 8 * KIB + 1], patience()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        sender.reaches(&quick);
        sender.reaches(&slow);
    }
}

#[test]
fn a_clean_leave_differs_from_a_loss_and_either_member_can_come_back(on: &Scheme) {
    fn stay(on: &Scheme, order: &str) {
        let member = join_as_ordered(on, order);
        let other = member.joined();
        member.group.push(other, 0, b"here", patience()).unwrap();
        hear();
        member.group.close(patience()).unwrap();
    }
    for (ours, theirs) in [(0, 1), (1, 0)] {
        let places = places(on, 2);
        let brisk = config_with(|config| config.peer_timeout = millis(2000));
        let member = join_with(on, brisk, ID, ours, &places);
        let come = || {
            let child = on.spawn(order(theirs, &places), stay);
            assert_eq!((member.joined(), member.page().1.payload()), (theirs, &b"here"[..]));
            child
        };
        come().kill();
        let (rank, error) = member.left();
        assert_eq!((rank, error.unwrap().kind()), (theirs, ErrorKind::PeerLost));
        assert!(member.group.members().is_empty() && member.group.peer(theirs).is_none());
        come().finish();
        assert!(matches!(member.left(), (rank, None) if rank == theirs));
        assert_eq!(member.group.traffic(theirs).unwrap().received_bytes, 8);
    }
}

#[test]
fn a_restarted_member_replaces_itself_without_waiting_for_the_peer_timeout(on: &Scheme) {
    let (places, patient) = (places(on, 2), config_with(|c| c.peer_timeout = 10 * patience()));
    let member = join_with(on, patient, ID, 0, &places);
    let old = on.spawn(order(1, &places), |on, order| {
        let _member = join_as_ordered(on, order);
        hear();
    });
    assert_eq!(member.joined(), 1);
    old.kill();
    let new = join(on, 1, &places);
    assert!(matches!(member.left(), (1, Some(_))));
    assert_eq!((member.joined(), new.joined()), (1, 0));
    new.reaches(&member);
}

#[test]
fn a_handler_can_push_and_send_zero_copy_on_the_callers_own_thread(on: &Scheme) {
    let (places, mut reactor) = (places(on, 2), on.reactor(config()));
    let other = join(on, 0, &places);
    let ((report, returned), region) = (mpsc::channel(), region_of(payload(9, 64 * KIB)));
    let handler = move |event| match event {
        GroupEvent::Joined { peer, .. } => {
            let spans = [region.span(..).unwrap()];
            peer.sender().unwrap().try_send_spans(9, &[], &spans, 77).unwrap();
        }
        GroupEvent::Returned { key, delivered, .. } => report.send((key, delivered)).unwrap(),
        _ => {}
    };
    let membership = Membership::new(ID, 1, &places).unwrap();
    let group = reactor.join_group_with(membership, handler).unwrap();
    let blocked = [group.wait_complete(patience()), group.push(0, 0, b"", patience())];
    assert_eq!(blocked.map(|it| it.unwrap_err().kind()), [ErrorKind::WouldDeadlock; 2]);
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(other.joined(), 1);
            check(other.page().1.iter().next().unwrap(), 9, 64 * KIB);
        });
        let mut key = None;
        while key.is_none() {
            reactor.poll(Duration::from_millis(100));
            key = returned.try_recv().ok();
        }
        assert_eq!(key, Some((77, true)));
    });
}

#[test]
fn leaving_ends_the_events_and_frees_the_address(on: &Scheme) {
    let places = places(on, 3);
    // Rank 0 never comes, so there are attempts to stop as well.
    let (Member { events, group, net }, other) = (join(on, 1, &places), join(on, 2, &places));
    assert_eq!(other.joined(), 1);
    assert!(matches!(events.recv(patience()).unwrap(), GroupEvent::Joined { rank: 2, .. }));
    group.close(patience()).unwrap();
    assert_eq!(group.try_push(2, 0, b""), Err(SendError::Closed));
    assert_eq!(group.wait_complete(patience()).unwrap_err().kind(), ErrorKind::Closed);
    assert!(matches!(events.recv(patience()).unwrap(), GroupEvent::Left { error: None, .. }));
    assert_eq!(events.recv(patience()).unwrap_err().kind(), ErrorKind::Closed);
    assert!(matches!(other.left(), (1, None)));

    let again = net.join_group(Membership::new(ID, 1, &places).unwrap()).unwrap();
    assert_eq!(other.joined(), 1);
    drop(again);
    assert!(matches!(other.left(), (1, None)));
}

#[test]
fn joining_pushing_and_leaving_can_be_awaited(on: &Scheme) {
    let (places, mut late) = (places(on, 2), None);
    let first = join(on, 0, &places);
    assert!(poll_once(first.group.push_async(1, 9, b"dropped")).is_none());
    let arrive = || late = Some(join(on, 1, &places));
    block_on_after(first.group.wait_complete_async(), arrive).unwrap();
    let late = late.unwrap();
    block_on(first.group.push_async(1, 0, b"one")).unwrap();
    assert_eq!(block_on(first.group.broadcast_async(1, b"all")).unwrap(), 1);
    thread::scope(|scope| {
        scope.spawn(|| block_on(first.group.close_async(patience())).unwrap());
        let mut tags = Vec::new();
        assert_eq!(late.joined(), 0);
        while let GroupEvent::Page { page, .. } = late.next() {
            tags.extend(page.iter().map(|message| message.tag));
        }
        assert_eq!(tags, [0, 1]);
    });
    let refused = block_on(first.group.push_async(1, 2, &[])).unwrap_err();
    check_error(&refused, ErrorKind::Closed, &["left the group"]);
}

#[test]
fn a_member_has_settings_of_its_own(on: &Scheme) {
    let (places, net) = (places(on, 2), on.start(config()));
    let join_as = |window| {
        let mut settings = netio::Settings::default();
        (settings.name, settings.window) = (Some("rack 3".into()), Some(window));
        net.join_group(Membership::new(ID, 1, &places).unwrap().with_settings(settings))
    };
    check_error(&join_as(0).unwrap_err(), ErrorKind::InvalidConfig, &["window"]);
    let (first, _second) = (join(on, 0, &places), join_as(4).unwrap());
    assert_eq!(first.joined(), 1);
    assert_eq!(first.group.peer(1).unwrap().name(), "rack 3");
}
