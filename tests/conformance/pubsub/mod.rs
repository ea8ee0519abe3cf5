//! Publishing by tag. Unless a test says otherwise, message `n` is `payload(n, ..)` under tag `n`.

mod delivery;
mod directory;
mod holdups;
mod latest;
mod lossy;
mod refusals;
mod ring;
mod room;
mod runs;
mod subscriptions;
mod threads;
mod waiting;

use std::sync::mpsc;

use netio::pubsub::{Mode, Publisher, PublisherEvent, Subscriber, SubscriberEvent, Tags};
use netio::{Error, Handle, Page, Peer, SendError, ToAddress, Totals};

use crate::harness::*;

struct News(mpsc::Receiver<PublisherEvent>);

impl News {
    /// Skips events until `pick` takes one.
    #[track_caller]
    fn find<T>(&self, mut pick: impl FnMut(PublisherEvent) -> Option<T>) -> T {
        loop {
            if let Some(found) = pick(self.0.recv_timeout(patience()).unwrap()) {
                return found;
            }
        }
    }

    #[track_caller]
    fn next_left(&self, wanted: Mode) -> (Peer, Totals, Option<Error>) {
        self.find(|event| match event {
            PublisherEvent::Left { subscriber, mode, totals, error, .. } if mode == wanted => {
                Some((subscriber, totals, error))
            }
            _ => None,
        })
    }

    #[track_caller]
    fn next_writable(&self) {
        self.find(|event| matches!(event, PublisherEvent::Writable).then_some(()));
    }

    #[track_caller]
    fn next_returned(&self) -> (u64, bool) {
        self.find(|event| match event {
            PublisherEvent::Returned { key, delivered, .. } => Some((key, delivered)),
            _ => None,
        })
    }
}

fn publisher(net: &Handle, address: impl ToAddress) -> (Publisher, News) {
    let (report, news) = mpsc::channel();
    (net.publisher(address, move |event| drop(report.send(event))).unwrap(), News(news))
}

/// A subscriber whose confirmation has come, and has been taken.
#[track_caller]
fn subscriber(net: &Handle, mode: Mode, at: impl ToAddress, tags: impl Into<Tags>) -> Subscriber {
    let subscriber = net.subscriber(mode);
    let asked = subscriber.subscribe(at, tags).unwrap();
    subscriber.wait_confirmed(patience()).unwrap();
    match subscriber.try_recv() {
        Some(SubscriberEvent::Confirmed { request, .. }) => assert_eq!(request, asked),
        other => panic!("expected a confirmation: {other:?}"),
    }
    subscriber
}

/// Skips events until `pick` takes one.
#[track_caller]
fn find<T>(subscriber: &Subscriber, mut pick: impl FnMut(SubscriberEvent) -> Option<T>) -> T {
    loop {
        if let Some(found) = pick(subscriber.recv(patience()).unwrap()) {
            return found;
        }
    }
}

/// Gives pages to `take` until a run ends, and returns its number. Nothing may be missed.
#[track_caller]
fn take_run(subscriber: &Subscriber, mut take: impl FnMut(Page)) -> u64 {
    find(subscriber, |event| match event {
        SubscriberEvent::Page(page) => {
            take(page);
            None
        }
        SubscriberEvent::EndOfRun { run, .. } => Some(run),
        SubscriberEvent::Confirmed { .. } => None,
        other => panic!("in mid-run: {other:?}"),
    })
}

/// The tags of the rest of a run.
#[track_caller]
fn tags_of_run(subscriber: &Subscriber) -> Vec<u64> {
    let mut tags = Vec::new();
    take_run(subscriber, |page| tags.extend(page.iter().map(|message| message.tag)));
    tags
}

/// Checks the rest of a run, whose messages count from 0, and returns how many there were.
#[track_caller]
fn check_run(subscriber: &Subscriber, len: impl Fn(u64) -> usize) -> u64 {
    let mut next = 0;
    take_run(subscriber, |page| check_page(&page, &mut next, &len));
    next
}

/// Publishes empty messages, ends the run, and returns the tags that somebody wanted.
#[track_caller]
fn publish_run(publisher: &mut Publisher, tags: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let wanted = |tag: &u64| match publisher.publish(*tag, &[], patience()) {
        Err(error) if error.kind() == netio::ErrorKind::NoSubscribers => false,
        result => result.map(|()| true).unwrap(),
    };
    let wanted = tags.into_iter().filter(wanted).collect();
    publisher.end_run(0, patience()).unwrap();
    wanted
}

/// Publishes from message `next` on until that is refused as full, and returns the refused number.
#[track_caller]
fn fill(publisher: &mut Publisher, mut next: u64, len: usize) -> u64 {
    loop {
        match publisher.try_publish(next, payload(next, len)) {
            Ok(()) => next += 1,
            Err(SendError::Full) => return next,
            Err(refusal) => panic!("{refusal}"),
        }
    }
}

/// In a child: subscribes to everything, says so, and takes nothing until it is finished.
fn idle_subscriber(on: &Scheme, mode: Mode, address: &str) {
    let net = on.start(config());
    let _subscriber = subscriber(&net, mode, address, ..);
    say("subscribed");
    hear();
}
