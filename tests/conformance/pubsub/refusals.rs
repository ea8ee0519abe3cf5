//! Subscriptions that are too large or malformed, and peers of the wrong kind.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use netio::backend::{Backend, Body, Channel, Completion, Limits, Memory, Origin, Port, Refusal};
use netio::pubsub::MAX_RANGES;
use netio::{Address, ErrorKind, ReactorThread, Result};

use super::*;

/// Where a frame has its kind and its status, and where a note's payload starts.
const KIND: usize = 4;
const STATUS: usize = 6;
const PAYLOAD: usize = 64;
const NOTE: u8 = 18;
const SUBSCRIBE: u8 = 2;
const UNSUBSCRIBE: u8 = 3;

/// A backend that changes the notes it sends, which makes a faulty subscriber of a sound one.
struct Garbling(Box<dyn Backend>, fn(&mut [u8]));

fn start_garbling(on: &Scheme, garble: fn(&mut [u8])) -> ReactorThread {
    let mut open = on.opener();
    let opener: netio::backend::Opener =
        Box::new(move |context| Ok(Box::new(Garbling(open(context)?, garble))));
    ReactorThread::with_opener(config(), opener).unwrap()
}

impl Backend for Garbling {
    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let mut head = head.to_vec();
        if head[KIND] == NOTE {
            self.1(&mut head);
        }
        self.0.send(channel, &head, body)
    }
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        self.0.listen(address)
    }
    fn close(&mut self, port: Port) {
        self.0.close(port);
    }
    fn connect(&mut self, address: &Address) -> Result<Channel> {
        self.0.connect(address)
    }
    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        self.0.reply_address(channel)
    }
    fn accept(&mut self, from: Origin, reply: &[u8], isolated: bool) -> Result<(Channel, Address)> {
        self.0.accept(from, reply, isolated)
    }
    fn establish(&mut self, channel: Channel) {
        self.0.establish(channel);
    }
    fn disconnect(&mut self, channel: Channel) {
        self.0.disconnect(channel);
    }
    fn limits(&self, channel: Channel) -> Limits {
        self.0.limits(channel)
    }
    fn register(&mut self, memory: &Memory) -> Result<()> {
        self.0.register(memory)
    }
    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        self.0.poll(completions)
    }
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.descriptor()
    }
    fn sleep_limit(&mut self) -> Option<Duration> {
        self.0.sleep_limit()
    }
}

fn evens(count: usize) -> Tags {
    (0..count as u64).map(|channel| 2 * channel).collect()
}

#[test]
fn a_malformed_subscription_is_refused_with_a_reason_and_disturbs_nobody(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let sound = subscriber(&far, Mode::Lossless, publisher.address(), 1);
    let more_ranges: fn(&mut [u8]) = |note| note[PAYLOAD] = 9;
    let backwards: fn(&mut [u8]) = |note| note[PAYLOAD + 2] = 200;
    for (garble, reason) in [(more_ranges, "cut short"), (backwards, "200-5")] {
        let garbling = start_garbling(on, garble);
        let faulty = garbling.subscriber(Mode::Lossless);
        faulty.subscribe(publisher.address(), 0..=5).unwrap();
        check_error(&faulty.wait_confirmed(patience()).unwrap_err(), ErrorKind::Refused, &[reason]);
        assert_eq!(publish_run(&mut publisher, 0..6), [1]);
        assert_eq!(tags_of_run(&sound), [1]);
    }
}

#[test]
fn the_largest_subscription_works_and_both_ends_refuse_a_larger_one(on: &Scheme) {
    let net = on.start(config());
    let (mut publisher, _news) = publisher(&net, on.url());
    let (address, limit) = (publisher.address().clone(), MAX_RANGES.to_string());
    // This one's library believes that it is giving tags up.
    let far = start_garbling(on, |note| {
        note[STATUS] = if note[STATUS] == UNSUBSCRIBE { SUBSCRIBE } else { note[STATUS] };
    });
    let greedy = subscriber(&far, Mode::Lossless, &address, evens(MAX_RANGES));
    let last = 2 * MAX_RANGES as u64 - 2;
    for tags in [Tags::from(last + 2), evens(MAX_RANGES + 1)] {
        check_error(&greedy.subscribe(&address, tags).unwrap_err(), ErrorKind::TooLarge, &[&limit]);
    }
    publish_run(&mut publisher, [0, 1, last, last + 2]);
    assert_eq!(tags_of_run(&greedy), [0, last]);

    let modest = subscriber(&far, Mode::Lossless, &address, 1);
    greedy.unsubscribe(&address, last + 2).unwrap();
    check_error(&greedy.wait_confirmed(patience()).unwrap_err(), ErrorKind::Refused, &[&limit]);
    publish_run(&mut publisher, [0, 1]);
    assert_eq!(tags_of_run(&modest), [1]);
}

#[test]
fn publishers_and_plain_endpoints_refuse_each_other(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (publisher, receiver) = (publisher(&net, on.url()).0, net.receiver(on.url()).unwrap());
    let sender = far.sender(publisher.address()).unwrap();
    let subscriber = far.subscriber(Mode::Lossless);
    subscriber.subscribe(receiver.address(), ..).unwrap();
    for refused in [sender.peer().wait_connected(patience()), subscriber.wait_confirmed(patience())]
    {
        check_error(&refused.unwrap_err(), ErrorKind::Refused, &["publish/subscribe"]);
    }
}
