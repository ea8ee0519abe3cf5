//! Subscribers that want only the newest message of each tag.

use std::collections::BTreeMap;

use super::*;

const TAGS: u64 = 8;

/// Message `n` has the tag `n % TAGS`, and starts with `n`.
fn publish(publisher: &mut Publisher, number: u64, len: usize) {
    let (label, header) = ((number % TAGS, number as u8), number.to_le_bytes());
    match number % 3 {
        0 => publisher.try_publish_spans(label, &header, &[payload_span(number, len)], number),
        _ => publisher.try_publish(label, &[&header, payload(number, len)].concat()),
    }
    .unwrap();
}

#[derive(Default)]
struct Display {
    shown: BTreeMap<u64, u64>,
    received: u64,
    dropped: u64,
}

impl Display {
    /// Takes one event. True at the end of a run.
    fn take(&mut self, subscriber: &Subscriber, len: usize) -> bool {
        match subscriber.recv(patience()).unwrap() {
            SubscriberEvent::Page(page) => {
                for message in &page {
                    let (header, rest) = message.data.split_first_chunk().unwrap();
                    let number = u64::from_le_bytes(*header);
                    assert_eq!((message.tag, message.status), (number % TAGS, number as u8));
                    assert!(rest == payload(number, len));
                    assert!(self.shown.insert(message.tag, number) < Some(number));
                    self.received += 1;
                }
            }
            SubscriberEvent::Dropped { messages, .. } => self.dropped += messages,
            SubscriberEvent::EndOfRun { .. } => return true,
            other => panic!("in mid-run: {other:?}"),
        }
        false
    }

    fn shows_the_last_of(&self, count: u64) -> bool {
        self.shown.values().copied().eq(count - TAGS..count)
    }
}

#[test]
fn a_reader_that_paused_gets_the_newest_of_each_tag_though_nothing_follows(on: &Scheme) {
    // In pages, and in pieces of which the link has no room for all at once.
    for (len, count) in [(100, 20_000), (40 * KIB, 400)] {
        let (net, far) = (on.start(narrow()), on.start(narrow()));
        let (mut publisher, _news) = publisher(&net, on.url());
        let preview = subscriber(&far, Mode::Latest, publisher.address(), ..);
        let peer = publisher.subscribers().remove(0);
        (0..TAGS).for_each(|number| publish(&mut publisher, number, len));
        eventually("a first batch leaves", || peer.counters().submitted > 0);
        (TAGS..count).for_each(|number| publish(&mut publisher, number, len));

        let mut display = Display::default();
        while !display.shows_the_last_of(count) {
            display.take(&preview, len);
        }
        assert!(display.received <= 2 * TAGS, "{} messages came", display.received);
        assert_eq!(display.received + display.dropped, count);
    }
}

#[test]
fn the_newest_messages_go_ahead_of_a_marker_and_of_a_close(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let preview = subscriber(&far, Mode::Latest, publisher.address(), ..);
    (0..800).for_each(|number| publish(&mut publisher, number, 100));
    publisher.end_run(1, patience()).unwrap();
    (800..1600).for_each(|number| publish(&mut publisher, number, 100));
    publisher.start_close(patience());

    let mut display = Display::default();
    while !display.take(&preview, 100) {}
    assert!(display.shows_the_last_of(800));
    assert_eq!(display.received + display.dropped, 800);
    while !display.shows_the_last_of(1600) {
        display.take(&preview, 100);
    }
    let (peer, totals, error) = news.next_left(Mode::Latest);
    assert!(error.is_none(), "{error:?}");
    assert_eq!((totals.delivered, peer.counters().dropped), (display.received, display.dropped));
    assert_eq!(display.received + display.dropped, 1600);
}

#[test]
fn tags_that_never_repeat_are_dropped_beyond_the_limit_and_counted() {
    let on = Scheme::named("tcp");
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, news) = publisher(&net, on.url());
    let preview = subscriber(&far, Mode::Latest, publisher.address(), ..);
    let peer = publisher.subscribers().remove(0);
    publisher.try_publish(0, &[]).unwrap();
    eventually("a first batch leaves", || peer.counters().submitted > 0);
    let count = 1 + (1 << 17) + 100;
    (1..count).for_each(|tag| publisher.try_publish(tag, &[]).unwrap());
    eventually("the excess is dropped", || peer.counters().dropped == 100);
    drop(preview);
    let (_, totals, _) = news.next_left(Mode::Latest);
    assert_eq!(totals.accepted + peer.counters().dropped, count);
}
