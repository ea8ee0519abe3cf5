//! Opening, sending and closing work from any thread, and from inside a callback.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use netio::{ErrorKind, Event, Handler, SendError, Sender};

use crate::harness::*;

#[test]
fn workers_share_a_link_and_each_keeps_its_order(on: &Scheme) {
    let mut link = on.pair(narrow());
    let (count, len) = (volume(300) as u64, |number| [9, 700, 20_000][number as usize % 7 % 3]);
    thread::scope(|scope| {
        for worker in 0..4 {
            let mut sender = link.sender.peer().sender().unwrap();
            scope.spawn(move || {
                for number in (0..count).map(|number| worker << 32 | number) {
                    Way::ALL[number as usize % 3].send(&mut sender, number, len(number));
                }
            });
        }
        let mut next = [0, 1, 2, 3].map(|worker| worker << 32);
        while next.iter().any(|number| number & 0xffff_ffff < count) {
            for message in &next_page(&link.receiver) {
                let number = &mut next[(message.tag >> 32) as usize];
                check(message, *number, len(*number));
                *number += 1;
            }
        }
    });
    assert_eq!(link.sender.close(patience()).unwrap().delivered, 4 * count);
}

#[test]
fn workers_open_and_close_endpoints_at_the_same_time(on: &Scheme) {
    let net = on.start(narrow());
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..volume(5) {
                    let receiver = net.receiver(on.url()).unwrap();
                    let mut sender = net.sender(receiver.address()).unwrap();
                    pass_one(&mut sender, &receiver, 0);
                    sender.close(patience()).unwrap();
                    receiver.listener().close(patience()).unwrap();
                }
            });
        }
    });
    assert_eq!((net.counters().peers_closed, net.counters().peers), (6 * volume(5) as u64, 0));
}

/// Sends a stream from inside its own callbacks, and drops its sender at the end.
struct Pump {
    sender: Option<Sender>,
    next: u64,
    count: u64,
}

impl Handler for Pump {
    fn handle(&mut self, event: Event) {
        if let Event::Connected(peer) = &event {
            self.sender = Some(peer.sender().unwrap());
        }
        let (Event::Connected(_) | Event::Writable(_), Some(sender)) = (event, &mut self.sender)
        else {
            return;
        };
        while self.next < self.count {
            match Way::ALL[self.next as usize % 3].try_send(sender, self.next, 3 * KIB) {
                Ok(()) => self.next += 1,
                Err(refusal) => return assert_eq!(refusal, SendError::Full),
            }
        }
        self.sender.take().unwrap().peer().start_close(patience());
    }
}

#[test]
fn a_listener_streams_to_its_peer_from_writable_events(on: &Scheme) {
    let (near, far, count) = (on.start(narrow()), on.start(narrow()), volume(2000) as u64);
    let listener = far.listen(on.url(), Pump { sender: None, next: 0, count }).unwrap();
    let (_sender, events) = connect(&near, listener.address());
    assert_eq!(check_stream(&events, |_| 3 * KIB), count);
}

/// Answers each message with itself, and flushes once for each batch.
#[derive(Default)]
struct Echo(HashMap<netio::PeerId, Sender>);

impl Handler for Echo {
    fn handle(&mut self, event: Event) {
        if let Event::Page(page) = event {
            let back = self.0.entry(page.peer().id());
            let back = back.or_insert_with(|| page.peer().sender().unwrap());
            page.iter().for_each(|message| back.try_send(message.tag, message.data).unwrap());
        }
    }

    fn after_batch(&mut self) {
        self.0.values_mut().for_each(Sender::flush);
    }
}

#[test]
fn a_handler_replies_even_to_the_last_message_before_a_close(on: &Scheme) {
    let config = config_with(|config| config.flush_interval = Duration::MAX);
    let (near, far) = (on.start(config.clone()), on.start(config));
    let listener = far.listen(on.url(), Echo::default()).unwrap();
    let (mut sender, events) = connect(&near, listener.address());
    (0..50).for_each(|number| pass_one(&mut sender, &events, number));

    Way::Copied.send(&mut sender, 50, 64);
    sender.peer().start_close(patience());
    check_messages(&events, 50, 1, |_| 64);
    assert!(until_end(&events, drop).1.is_none());
}

#[test]
fn a_callback_opens_and_closes_endpoints(on: &Scheme) {
    let (net, (tell, events)) = (on.start(narrow()), mpsc::channel());
    let (handle, url, (keep, kept)) = (net.handle(), on.url(), mpsc::channel());
    let open = move || {
        let listener = handle.listen(url, move |event| drop(tell.send(event))).unwrap();
        let pump = Pump { sender: None, next: 0, count: 100 };
        let sender = handle.connect(listener.address(), pump).unwrap();
        keep.send((listener, sender)).unwrap();
    };
    net.after(Duration::ZERO, open).detach();
    assert_eq!(check_stream(&events, |_| 3 * KIB), 100);
    net.after(Duration::ZERO, move || drop(kept.recv())).detach();
    let end = events.recv_timeout(patience()).unwrap_err();
    assert_eq!(end, mpsc::RecvTimeoutError::Disconnected, "the handler outlived its listener");
}

#[test]
fn no_callback_runs_inside_a_send(on: &Scheme) {
    let (mut reactor, (tell, events)) = (on.reactor(narrow()), mpsc::channel());
    let also = tell.clone();
    let listener = reactor.listen(on.url(), move |event| drop(tell.send(event))).unwrap();
    let connecting = reactor.connect(listener.address(), move |event| drop(also.send(event)));
    let (mut sender, mut next) = (connecting.unwrap(), 0);
    while next < 200 {
        assert!(reactor.poll(patience()));
        events.try_iter().for_each(drop);
        while Way::ZeroCopy.try_send(&mut sender, next, 8 * KIB).is_ok() {
            next += 1;
            sender.flush();
        }
        assert!(events.try_recv().is_err());
    }
    drop(events);
}

#[test]
fn blocking_calls_fail_on_the_reactors_own_thread(on: &Scheme) {
    let reactor = on.reactor(config());
    let receiver = reactor.receiver(on.url()).unwrap();
    let mut sender = reactor.sender(receiver.address()).unwrap();
    for error in [
        sender.send(0, b"x", patience()).err(),
        sender.send_spans(0, b"x", &[], 0, patience()).err(),
        sender.wait_writable(patience()).err(),
        sender.peer().wait_connected(patience()).err(),
        sender.close(patience()).err(),
        receiver.recv(patience()).err(),
        receiver.listener().close(patience()).err(),
    ] {
        check_error(&error.unwrap(), ErrorKind::WouldDeadlock, &["own thread"]);
    }
}

#[test]
fn a_blocked_sender_wakes_when_its_link_is_closed(on: &Scheme) {
    let mut link = on.pair(narrow());
    let (count, peer) = (Way::Copied.fill(&mut link.sender, 0, KIB), link.sender.peer().clone());
    thread::scope(|scope| {
        let blocked = scope.spawn(|| link.sender.send(count, payload(0, KIB), Duration::MAX));
        assert!(link.events.recv(millis(20)).is_err());
        peer.start_close(patience());
        assert_eq!(blocked.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
    assert_eq!(check_stream(&link.receiver, |_| KIB), count);
}

#[test]
fn a_reactors_thread_can_be_dropped_by_its_own_callback(on: &Scheme) {
    let Pair { near, far: _far, receiver, mut sender, .. } = on.pair(config());
    Way::Copied.send(&mut sender, 0, 64);
    near.handle().after(Duration::ZERO, move || drop(near)).detach();
    assert_eq!(check_stream(&receiver, |_| 64), 1);
}
