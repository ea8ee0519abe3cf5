//! The module for writing a pattern.

use std::sync::{Arc, mpsc};

use netio::pattern::{FanOut, LinkOptions, MAX_INTRODUCTION, MAX_NOTE, Service};
use netio::pubsub::{Mode, SubscriberEvent};
use netio::{Error, ErrorKind, Event, Handler, Label, Peer, SendError};

use crate::harness::*;

fn options(introduction: &[u8]) -> LinkOptions {
    let mut options = LinkOptions::new(Service::user(7));
    options.introduction = introduction.to_vec();
    options
}

/// Passes events on with their pages unmarked, and sends each note back.
struct Forward(mpsc::Sender<Event>);

impl Handler for Forward {
    fn handle(&mut self, event: Event) {
        let _ = self.0.send(event);
    }

    fn handle_note(&mut self, peer: &Peer, label: Label, payload: &[u8]) {
        peer.send_note(label, payload).unwrap();
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}

struct Notes(mpsc::Sender<(Label, Vec<u8>)>);

impl Handler for Notes {
    fn handle(&mut self, _: Event) {}

    fn handle_note(&mut self, _: &Peer, label: Label, payload: &[u8]) {
        self.0.send((label, payload.to_vec())).unwrap();
    }
}

#[test]
fn introductions_notes_and_an_abort_reach_the_peer(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let ((feed, events), (noted, notes)) = (mpsc::channel(), mpsc::channel());
    let listener = far.listen_with(on.url(), &options(b"far"), Forward(feed)).unwrap();
    let longest = options(payload(1, MAX_INTRODUCTION));
    let sender = near.connect_with(listener.address(), &longest, Notes(noted)).unwrap();
    let (ours, theirs) = (sender.peer(), next_connected(&events));
    ours.wait_connected(patience()).unwrap();
    assert_eq!(ours.introduction(), b"far");
    assert_eq!(theirs.introduction(), longest.introduction);

    let too_large = SendError::TooLarge { size: MAX_NOTE + 1, limit: MAX_NOTE };
    assert_eq!(ours.send_note(0, payload(2, MAX_NOTE + 1)), Err(too_large));
    ours.send_note((5, 6), payload(2, MAX_NOTE)).unwrap();
    let note = ((5, 6).into(), payload(2, MAX_NOTE).to_vec());
    assert_eq!(notes.recv_timeout(patience()).unwrap(), note);

    ours.abort(Error::new(ErrorKind::Refused, "wrong run"));
    let (totals, error) = until_end(&events, drop);
    assert_eq!(totals.received, 0);
    assert!(error.unwrap().to_string().contains("wrong run"));
}

#[test]
fn mistakes_are_errors(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let long = options(&[0; MAX_INTRODUCTION + 1]);
    let error = far.listen_with(on.url(), &long, |_: Event| {}).unwrap_err();
    check_error(&error, ErrorKind::InvalidInput, &["introduction", "128"]);

    let listener = far.listen_with(on.url(), &options(b""), |_: Event| {}).unwrap();
    let error = near.connect_with(listener.address(), &long, |_: Event| {}).unwrap_err();
    check_error(&error, ErrorKind::InvalidInput, &["introduction", "128"]);
    let other = LinkOptions::new(Service::user(8));
    let sender = near.connect_with(listener.address(), &other, |_: Event| {}).unwrap();
    assert_eq!(sender.peer().wait_connected(patience()).unwrap_err().kind(), ErrorKind::Refused);

    let receiver = far.receiver(on.url()).unwrap();
    let _only_sends = near.sender(receiver.address()).unwrap();
    assert_eq!(next_connected(&receiver).send_note(0, &[]), Err(SendError::Closed));
}

#[test]
fn delivery_stops_at_the_first_page_that_is_not_marked(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (feed, events) = mpsc::channel();
    let listener = far.listen_with(on.url(), &options(b""), Forward(feed)).unwrap();
    let mut sender = near.connect_with(listener.address(), &options(b""), |_: Event| {}).unwrap();
    let pages = [0, 1, 2, 3, 4].map(|number| {
        sender.send(number, b"record", patience()).unwrap();
        sender.flush();
        next_page(&events)
    });
    for number in [4, 1, 2, 1, 0] {
        pages[number].mark_delivered();
    }
    await_delivered(&sender, 3);

    drop(pages);
    eventually("the link has ended", || sender.peer().totals().is_some());
    let totals = sender.peer().totals().unwrap();
    assert_eq!((totals.delivered, totals.unconfirmed), (3, 2));
    assert!(sender.peer().error().unwrap().to_string().contains("stopped taking messages"));
}

#[test]
fn a_refused_fan_out_reaches_nobody(on: &Scheme) {
    for len in [1000, 40 * KIB] {
        let (near, far) = (on.start(narrow()), on.start(narrow()));
        let receivers = [(); 2].map(|()| far.receiver(on.url()).unwrap());
        let mut senders = [0, 1].map(|index| near.sender(receivers[index].address()).unwrap());
        senders.iter().for_each(|sender| sender.peer().wait_connected(patience()).unwrap());
        // Nothing is taken from the receivers yet, so the second link stays full.
        let filled = Way::Copied.fill(&mut senders[1], 0, len);
        let mut send = |chosen: [usize; 2]| {
            FanOut::new(&mut senders, chosen.into_iter(), |sender| Some(sender))
                .try_send(0, payload(0, len))
        };
        assert_eq!(send([0, 1]), Err(SendError::Full));
        assert_eq!(send([0, 99]), Ok(1));

        drop(senders);
        let received = receivers.each_ref().map(|receiver| until_end(receiver, drop).0.received);
        assert_eq!(received, [1, filled]);
    }
}

#[test]
fn an_inbox_raises_its_signal_at_once_for_items_and_at_its_end(on: &Scheme) {
    let net = on.start(config());
    let (mut feed, inbox) = net.inbox_of::<u32>(|_| None);
    let (inbox, (raised, raises)) = (Arc::new(inbox), mpsc::channel());
    let taken_from = inbox.clone();
    inbox.set_signal(net.signal(move || raised.send(taken_from.try_recv()).unwrap()));
    assert_eq!(raises.recv_timeout(patience()), Ok(None));
    feed.push(7);
    feed.commit();
    assert_eq!(raises.recv_timeout(patience()), Ok(Some(7)));
    drop(feed);
    assert_eq!(raises.recv_timeout(patience()), Ok(None));
    assert_eq!(raises.recv_timeout(patience()), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_subscriber_raises_its_signal(on: &Scheme) {
    let net = on.start(config());
    let publisher = net.publisher(on.url(), |_| {}).unwrap();
    let (subscriber, (raised, raises)) = (net.subscriber(Mode::Lossless), mpsc::channel());
    subscriber.set_signal(net.signal(move || _ = raised.send(())));
    raises.recv_timeout(patience()).unwrap();
    subscriber.subscribe(publisher.address(), 1).unwrap();
    raises.recv_timeout(patience()).unwrap();
    assert!(matches!(subscriber.try_recv(), Some(SubscriberEvent::Confirmed { .. })));
}

#[test]
fn a_run_of_messages_is_sent_from_one_span(on: &Scheme) {
    let mut link = on.pair(narrow());
    let len = |number: u64| match number % 500 {
        499 => 40 * KIB,
        rest => rest as usize * 7 % 300,
    };
    let messages = Vec::from_iter((0..2000).map(|it| (Label::from((it, it as u8)), len(it))));
    let bytes = Vec::from_iter((0..2000).flat_map(|it| payload(it, len(it)).iter().copied()));
    let region = region_of(&bytes);
    let short = link.sender.try_send_run(region.span(..6).unwrap(), &messages[1..]);
    assert_eq!(short, Err(SendError::TooLarge { size: 7, limit: 6 }));
    assert_eq!(link.sender.try_send_run(region.span(..).unwrap(), &[]), Ok(0));

    let (mut sent, mut at, mut calls) = (0, 0, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| check_messages(&link.receiver, 0, 2000, len));
        while sent < messages.len() {
            // The span ends in the middle of a message, which must wait for the next call.
            let span = region.span(at..bytes.len().min(at + 41 * KIB)).unwrap();
            match link.sender.try_send_run(span, &messages[sent..]) {
                Err(SendError::Full) => link.sender.wait_writable(patience()).unwrap(),
                taken => {
                    let taken = &messages[sent..][..taken.unwrap()];
                    at += taken.iter().map(|(_, len)| len).sum::<usize>();
                    (sent, calls) = (sent + taken.len(), calls + 1);
                }
            }
        }
    });
    assert!(calls < messages.len() / 2, "{calls} calls");
    eventually("the region is free", || !region.is_lent());
}
