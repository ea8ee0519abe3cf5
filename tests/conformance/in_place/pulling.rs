//! What can befall a frame while its receiver reads it from the sender's memory.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use netio::{Error, ErrorKind, Event, Inbox, Page, Reactor, Receiver, SendError, Sender};

use super::with_slots;
use crate::harness::*;

fn turn(reactor: &mut Reactor) {
    (0..8).for_each(|_| _ = reactor.poll(millis(0)));
}

#[test]
fn a_source_that_dies_in_mid_read_leaves_whole_messages_and_every_slot(on: &Scheme) {
    const LEN: usize = 3 * MIB + 1;
    only_if(on.is_direct(), "schemes that pull");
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
    only_if(on.is_direct(), "schemes that pull");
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
    listener: Receiver,
    /// If the receiver is the end that dialed.
    dialer: Option<(Sender, Inbox)>,
    near: Reactor,
    far: Reactor,
}

impl HalfAnswered {
    /// Messages before the one that is half read. Frames start short over TCP.
    const WHOLE: u64 = 2;

    fn new(on: &Scheme, receiver_dials: bool) -> HalfAnswered {
        only_if(on.is_direct() && on.is_over_tcp(), "schemes that pull over TCP");
        // With a short heartbeat, these slow turns would pass for a slow path, whose frames are short.
        let mut config = config_with(|config| config.peer_timeout = 10 * patience());
        (config.page_size, config.close_timeout) = (ANSWER / 4, millis(100));
        let (mut near, mut far) = (on.reactor(config.clone()), on.reactor(config));
        let listener = if receiver_dials { &near } else { &far }.receiver(on.url()).unwrap();
        let dialer = receiver_dials.then(|| {
            let (feed, inbox) = far.inbox();
            (far.connect(listener.address(), feed).unwrap(), inbox)
        });
        let mut sender = (!receiver_dials).then(|| near.sender(listener.address()).unwrap());
        eventually("there is a sender", || {
            [&mut near, &mut far].into_iter().for_each(turn);
            if let Some(Event::Connected(peer)) = listener.try_recv() {
                sender.get_or_insert_with(|| peer.sender().unwrap());
            }
            sender.is_some()
        });
        let mut link = HalfAnswered { sender: sender.unwrap(), listener, dialer, near, far };
        let mut next = 0;
        for number in 0..=Self::WHOLE {
            let message = answer(number);
            eventually("the message before is delivered", || {
                link.turn_and_check(&mut next) == number
                    && link.sender.try_send(number, &message).is_ok()
            });
        }
        turn(&mut link.near);
        turn(&mut link.far);
        link.near.poll(millis(0));
        turn(&mut link.far);
        assert!(link.arrivals().try_recv().is_none(), "the sockets took the whole answer");
        link
    }

    fn arrivals(&self) -> &Inbox {
        self.dialer.as_ref().map_or(self.listener.inbox(), |(_, inbox)| inbox)
    }

    /// Returns how many messages are delivered.
    fn turn_and_check(&mut self, next: &mut u64) -> u64 {
        [&mut self.near, &mut self.far].into_iter().for_each(turn);
        match self.arrivals().try_recv() {
            Some(Event::Page(page)) => check_answer(&page, next),
            Some(Event::Lost(_, _, error)) => panic!("{error}"),
            _ => {}
        }
        self.sender.peer().counters().delivered
    }
}

#[test]
fn a_receiver_goes_on_after_it_gives_up_in_the_middle_of_an_answer(on: &Scheme) {
    let mut link = HalfAnswered::new(on, false);
    link.far.peers()[0].abort(Error::new(ErrorKind::Closed, "enough"));
    eventually("the link is lost", || {
        turn(&mut link.far);
        matches!(link.arrivals().try_recv(), Some(Event::Lost(..)))
    });
    let stop = Instant::now() + millis(1500);
    eventually("its connection has lingered, and is closed", || {
        turn(&mut link.far);
        Instant::now() > stop
    });
    let net = on.start(config());
    let mut sender = net.sender(link.listener.address()).unwrap();
    let mut next = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..3).for_each(|number| sender.send(number, &answer(number), patience()).unwrap());
            sender.close(patience()).unwrap();
        });
        eventually("another sender's messages have come", || {
            turn(&mut link.far);
            let event = link.arrivals().try_recv();
            if let Some(Event::Page(page)) = &event {
                check_answer(page, &mut next);
            }
            matches!(event, Some(Event::Closed(..)))
        });
    });
    assert_eq!(next, 3);
}

/// What an RDM endpoint sends first, as if from another process that listens on `port`.
fn request_of_successor(on: &Scheme, port: u16) -> Vec<u8> {
    const HEADER: usize = 32;
    // The length behind the header, the place and bytes of the port, and a byte of the process id.
    let (len, (at, port), id) = match on.has_rxm() {
        true => (24, (4, port.to_ne_bytes()), 20),
        false => (8, (2, port.to_be_bytes()), 7),
    };
    let (net, trap) = (on.start(config()), TcpListener::bind((host(), 0)).unwrap());
    let _dialer = net.sender(format!("{}://{}", on.prefix(), trap.local_addr().unwrap())).unwrap();
    let mut request = vec![0; HEADER + len];
    trap.accept().unwrap().0.read_exact(&mut request).unwrap();
    request[HEADER + at..][..2].copy_from_slice(&port);
    request[HEADER + id] ^= 1;
    request
}

#[test]
fn a_connection_that_the_provider_replaces_in_the_middle_of_an_answer_loses_nothing(on: &Scheme) {
    only_if(on.is_direct() && !on.name().ends_with("+msg"), "RDM schemes");
    // Without rxm, libfabric 1.17 forgets who has dialed it, and so mostly refuses a successor.
    for receiver_dials in [true].into_iter().chain(on.has_rxm().then_some(false)) {
        let mut link = HalfAnswered::new(on, receiver_dials);
        let address_of = |other: &Reactor| other.peers()[0].address().socket().unwrap();
        let mut successor = TcpStream::connect(address_of(&link.near)).unwrap();
        successor.write_all(&request_of_successor(on, address_of(&link.far).port())).unwrap();
        successor.set_nonblocking(true).unwrap();
        eventually("the request is answered", || {
            turn(&mut link.far);
            !successor.read(&mut [0]).is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock)
        });
        drop(successor);
        let mut next = HalfAnswered::WHOLE;
        // A provider's list of free operations shows its damage only once several are taken.
        for number in HalfAnswered::WHOLE + 1..HalfAnswered::WHOLE + 4 {
            let message = answer(number);
            eventually("the link takes more", || {
                link.turn_and_check(&mut next);
                link.sender.try_send(number, &message).is_ok()
            });
        }
        eventually("all is delivered", || {
            link.turn_and_check(&mut next) == HalfAnswered::WHOLE + 4
        });
        assert!(link.sender.peer().counters().resumes > 0, "the connection was not replaced");
    }
}
