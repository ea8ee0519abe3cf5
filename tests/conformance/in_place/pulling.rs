//! What can befall a frame while its receiver reads it from the sender's memory.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use netio::{Error, ErrorKind, Event, Page, Reactor, Receiver, SendError, Sender};

use super::with_slots;
use crate::harness::*;

fn turn(reactor: &mut Reactor) {
    (0..8).for_each(|_| _ = reactor.poll(millis(0)));
}

#[test]
fn a_source_that_dies_in_mid_read_leaves_whole_messages_and_every_slot(on: &Scheme) {
    const LEN: usize = 3 * MIB + 1;
    only_if(on.pulls(), "schemes that pull");
    let net = on.start(impatient());
    let (receiver, slots, _) = with_slots(on, &net, 4, LEN, MIB);
    for (round, freezes) in (1..).zip([false, true, false]) {
        let source = on.spawn(receiver.address(), |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            (0..u64::MAX).for_each(|number| Way::ZeroCopy.send(&mut sender, number, LEN));
        });
        let mut next = 0;
        (0..round).for_each(|_| check_page(&next_page(&receiver), &mut next, |_| LEN));
        let _frozen = freezes.then(|| source.freeze()).map(|()| source);
        let (totals, error) = until_end(&receiver, |page| check_page(&page, &mut next, |_| LEN));
        assert_eq!((totals.received, error.unwrap().kind()), (next, ErrorKind::PeerLost));
        eventually("every slot is free", || slots.free() == 4);
    }
}

/// The receiver has asked for more than its socket holds, and reads the answers only after the sender
/// has given up and overwritten them. The news of that comes behind the answers.
#[test]
fn memory_that_is_handed_back_in_mid_read_is_never_delivered(on: &Scheme) {
    const LEN: usize = 2 * MIB;
    only_if(on.pulls(), "schemes that pull");
    let config = config_with(|config| (config.page_size, config.window) = (LEN, 12));
    let (mut near, mut far) = (on.reactor(config.clone()), on.reactor(config));
    let mut regions = Vec::from_iter((0..12).map(|key| region_of(payload(key, LEN))));
    let (receiver, (feed, events)) = (far.receiver(on.url()).unwrap(), near.inbox());
    let mut sender = near.connect(receiver.address(), feed).unwrap();
    // It keeps the sender's endpoint open.
    let neighbour = near.sender(receiver.address()).unwrap();
    let mut has_lost_peer = false;
    let mut check_arrivals = || {
        while let Some(event) = receiver.try_recv() {
            match event {
                Event::Page(page) => page.iter().for_each(|it| check(it, it.tag, LEN)),
                Event::Lost(..) => has_lost_peer = true,
                _ => {}
            }
        }
        has_lost_peer
    };

    // Frames start short over TCP.
    for count in 1..=if on.is_over_tcp() { 12 } else { 1 } {
        let mut is_sent = false;
        eventually("a message is delivered", || {
            is_sent = is_sent || Way::Copied.try_send(&mut sender, 0, LEN).is_ok();
            [&mut near, &mut far].into_iter().for_each(turn);
            !check_arrivals() && sender.peer().counters().delivered == count
        });
    }
    for (key, region) in (0..).zip(&regions) {
        let sent = sender.try_send_spans(key, &[], &[region.span(..).unwrap()], key);
        assert!(sent.is_ok() || (key > 0 && sent == Err(SendError::Full)), "{sent:?}");
    }
    turn(&mut near);
    turn(&mut far);
    turn(&mut near);
    sender.peer().start_close(millis(0));
    eventually("the regions are handed back", || {
        turn(&mut near);
        while events.try_recv().is_some() {}
        regions.iter().all(|region| !region.is_lent())
    });
    regions.iter_mut().for_each(|region| region.as_mut_slice().unwrap().fill(0xee));
    eventually("the receiver loses the link", || {
        [&mut near, &mut far].into_iter().for_each(turn);
        check_arrivals()
    });
    neighbour.peer().start_close(millis(0));
    turn(&mut near);
}

/// More than the sockets of a connection hold.
const ANSWER: usize = 32 * MIB;

fn answer(number: u64) -> Vec<u8> {
    payload(number, MIB).repeat(ANSWER / MIB)
}

fn check_answer(page: &Page, next: &mut u64) {
    assert!(page.payload() == answer(*next), "message {next} differs");
    *next += 1;
}

/// A link whose receiver has a part of the answer to a read, and gets no more until `near` is polled.
struct HalfAnswered {
    sender: Sender,
    receiver: Receiver,
    /// The port that the sender's endpoint listens on.
    port: u16,
    near: Reactor,
    far: Reactor,
}

impl HalfAnswered {
    /// Messages before the one that is half read. Frames start short over TCP.
    const WHOLE: u64 = 2;

    fn new(on: &Scheme) -> HalfAnswered {
        only_if(on.pulls() && on.is_over_tcp(), "schemes that pull over TCP");
        // With a short heartbeat, these slow turns would pass for a slow path, whose frames are short.
        let mut config = config_with(|config| config.peer_timeout = 10 * patience());
        (config.page_size, config.close_timeout) = (ANSWER / 4, millis(100));
        let (mut near, mut far) = (on.reactor(config.clone()), on.reactor(config));
        let receiver = far.receiver(on.url()).unwrap();
        let (mut sender, mut next, mut port) = (near.sender(receiver.address()).unwrap(), 0, 0);
        for number in 0..=Self::WHOLE {
            let message = answer(number);
            eventually("the message before is delivered", || {
                [&mut near, &mut far].into_iter().for_each(turn);
                if let Some(Event::Page(page)) = receiver.try_recv() {
                    check_answer(&page, &mut next);
                    port = page.peer().address().socket().unwrap().port();
                }
                sender.peer().counters().delivered == number
                    && sender.try_send(number, &message).is_ok()
            });
        }
        turn(&mut near);
        turn(&mut far);
        near.poll(millis(0));
        turn(&mut far);
        assert!(receiver.try_recv().is_none(), "the sockets took the whole answer");
        HalfAnswered { sender, receiver, port, near, far }
    }
}

#[test]
fn a_receiver_goes_on_after_it_gives_up_in_the_middle_of_an_answer(on: &Scheme) {
    let mut link = HalfAnswered::new(on);
    link.far.peers()[0].abort(Error::new(ErrorKind::Closed, "enough"));
    eventually("the link is lost", || {
        turn(&mut link.far);
        matches!(link.receiver.try_recv(), Some(Event::Lost(..)))
    });
    let stop = Instant::now() + millis(1500);
    eventually("its connection has lingered, and is closed", || {
        turn(&mut link.far);
        Instant::now() > stop
    });
    let net = on.start(config());
    let mut sender = net.sender(link.receiver.address()).unwrap();
    let mut next = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..3).for_each(|number| sender.send(number, &answer(number), patience()).unwrap());
            sender.close(patience()).unwrap();
        });
        eventually("another sender's messages have come", || {
            turn(&mut link.far);
            let event = link.receiver.try_recv();
            if let Some(Event::Page(page)) = &event {
                check_answer(page, &mut next);
            }
            matches!(event, Some(Event::Closed(..)))
        });
    });
    assert_eq!(next, 3);
}

/// What an rxm endpoint sends first, as if from another process that listens on `port`.
fn request_of_successor(on: &Scheme, port: u16) -> Vec<u8> {
    const HEADER: usize = 32;
    let (net, trap) = (on.start(config()), TcpListener::bind((host(), 0)).unwrap());
    let _dialer = net.sender(format!("{}://{}", on.prefix(), trap.local_addr().unwrap())).unwrap();
    let mut request = vec![0; HEADER + 24];
    trap.accept().unwrap().0.read_exact(&mut request).unwrap();
    request[HEADER + 4..][..2].copy_from_slice(&port.to_ne_bytes());
    // In the process id.
    request[HEADER + 20] ^= 1;
    request
}

#[test]
fn a_connection_that_rxm_replaces_in_the_middle_of_an_answer_loses_nothing(on: &Scheme) {
    only_if(on.has_rxm() && on.is_over_tcp(), "rxm over TCP");
    let HalfAnswered { sender, receiver, port, mut near, mut far } = HalfAnswered::new(on);
    let mut successor = TcpStream::connect(receiver.address().socket().unwrap()).unwrap();
    successor.write_all(&request_of_successor(on, port)).unwrap();
    successor.set_nonblocking(true).unwrap();
    eventually("the request is answered", || {
        turn(&mut far);
        !successor.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    });
    drop(successor);
    let mut next = HalfAnswered::WHOLE;
    eventually("the message is delivered", || {
        [&mut near, &mut far].into_iter().for_each(turn);
        match receiver.try_recv() {
            Some(Event::Page(page)) => check_answer(&page, &mut next),
            Some(Event::Lost(_, _, error)) => panic!("{error}"),
            _ => {}
        }
        sender.peer().counters().delivered > HalfAnswered::WHOLE
    });
    assert!(sender.peer().counters().resumes > 0, "the connection was not replaced");
}
