//! Steady traffic allocates nothing, on any thread. What libfabric takes from `malloc` is not seen.

#![allow(
    unexpected_cfgs,
    reason = "`#[test]` uses inventory, which names systems unknown to rustc"
)]

#[macro_use]
extern crate netio_test;

// This test needs only a few of the helpers.
#[allow(dead_code, unused_imports)]
#[path = "conformance/harness/mod.rs"]
mod harness;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use harness::*;
use netio::pubsub::{Mode, Received};

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: the system's allocator does all the work. `realloc` comes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// The allocations in a stretch of `step`s that outlasts the backends' periodic work.
fn count_stretch(mut step: impl FnMut()) -> u64 {
    let (before, start, mut steps) = (ALLOCATIONS.load(Ordering::Relaxed), Instant::now(), 0);
    while steps < 100 || start.elapsed() < millis(150) {
        step();
        steps += 1;
    }
    ALLOCATIONS.load(Ordering::Relaxed) - before
}

/// Queues grow until they have seen their deepest backlog. From then on nothing may allocate.
#[track_caller]
fn check_settles(what: std::fmt::Arguments<'_>, mut step: impl FnMut()) {
    let mut counts = [0; 8];
    for count in &mut counts {
        *count = count_stretch(&mut step);
        if *count == 0 {
            return;
        }
    }
    panic!("{what}: every stretch allocated: {counts:?}");
}

fn stream(on: &Scheme, way: Way, len: usize) {
    let mut link = on.pair(config_with(|config| (config.page_size, config.window) = (32 * KIB, 8)));
    let signal = link.far.signal(|| {});
    let _timer = link.near.every(millis(1), move || signal.raise());
    let (mut sent, mut next) = (0, 0);
    check_settles(format_args!("{way:?} messages of {len} bytes"), || {
        sent = way.fill(&mut link.sender, sent, len);
        if next == sent {
            return link.sender.wait_writable(patience()).unwrap();
        }
        check_page(&next_page(&link.receiver), &mut next, |_| len);
        while link.events.try_recv().is_some() {}
    });
    drop(link.receiver);
}

/// Through a stage with slots, as frames, parts of frames, slots and large messages.
fn forward(on: &Scheme) {
    let (near, far, mut onward) = (on.start(narrow()), on.start(narrow()), on.pair(narrow()));
    let (mut settings, region) = (netio::Settings::default(), netio::Region::new(MIB).unwrap());
    settings.slots = Some(netio::Slots::new(region, 32 * KIB, KIB).unwrap());
    let stage = far.receiver_with(on.url(), &settings).unwrap();
    let mut sender = near.sender(stage.address()).unwrap();
    let len = |number| [64, 5000, 64, 32 * KIB, 40 * KIB][number as usize];
    check_settles(format_args!("forwarding"), || {
        (0..5).for_each(|number| Way::Copied.send(&mut sender, number, len(number)));
        let mut next = 0;
        while next < 5 {
            for message in &next_page(&stage) {
                let spans = [message.span(..).unwrap()];
                onward.sender.send_spans(message.tag, &[], &spans, 0, patience()).unwrap();
                next += 1;
            }
        }
        check_messages(&onward.receiver, 0, 5, len);
        while onward.events.try_recv().is_some() {}
    });
}

fn ping_pong(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let mut back = None;
    let listener = far.listen(on.url(), move |event| {
        if let netio::Event::Page(page) = event {
            let back = back.get_or_insert_with(|| page.peer().sender().unwrap());
            page.iter().for_each(|message| back.try_send(message.tag, message.data).unwrap());
            back.flush();
        }
    });
    let (mut sender, events) = connect(&near, listener.as_ref().unwrap().address());
    check_settles(format_args!("round trips"), || pass_one(&mut sender, &events, 0));
}

fn calls(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let server = far.rpc_server(on.url(), |call| match (call.method(), call.payload()) {
        (0, bytes) => call.reply(bytes),
        (_, bytes) => call.defer().reply(bytes),
    });
    let client = near.rpc_client(server.as_ref().unwrap().address(), 100).unwrap();
    check_settles(format_args!("calls"), || {
        for method in 0..100 {
            client.start_call(method % 2, payload(0, 64), patience()).unwrap();
        }
        (0..100).for_each(|_| drop(client.recv(patience()).unwrap().outcome.unwrap()));
        assert_eq!(client.call(0, payload(0, 5000), patience()).unwrap().len(), 5000);
    });
}

fn group_pushes(on: &Scheme) {
    let (nets, places) =
        ([(); 2].map(|()| on.start(config())), [(); 2].map(|()| on.vacant_address()));
    let [(group, _events), (_other, events)] = [0, 1].map(|rank| {
        let membership = netio::group::Membership::new(0, rank, &places).unwrap();
        nets[rank as usize].join_group(membership).unwrap()
    });
    check_settles(format_args!("pushes in a group"), || {
        group.push(1, 0, payload(0, 64), patience()).unwrap();
        group.broadcast(0, payload(0, 5000), patience()).unwrap();
        group.flush();
        let mut missing = 2;
        while missing > 0 {
            if let netio::group::GroupEvent::Page { page, .. } = events.recv(patience()).unwrap() {
                missing -= page.len();
            }
        }
    });
}

/// From a ring and buffered, on scattered tags, to two lossless subscribers and a stalled monitor.
fn publish(on: &Scheme) {
    let (near, far) = (on.start(narrow()), on.start(narrow()));
    let mut publisher = near.publisher(on.url(), |_| {}).unwrap();
    let mut subscribers = [Mode::Lossless, Mode::Lossless, Mode::Lossy].map(|mode| {
        let subscriber = far.subscriber(mode);
        subscriber.subscribe(publisher.address(), [0, 2, 4]).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
        subscriber
    });
    let mut ring = netio::Ring::new(netio::Region::new(64 * KIB).unwrap()).unwrap();
    check_settles(format_args!("publishing"), || {
        eventually("the ring has room", || ring.free() >= 5000);
        ring.fill(5000).unwrap();
        publisher.publish_spans(0, &[], &ring.peek(5000).unwrap(), 0, patience()).unwrap();
        ring.advance(5000).unwrap();
        publisher.publish(3, &[], patience()).unwrap_err();
        publisher.publish(4, &[0; 64], patience()).unwrap();
        publisher.flush();
        for subscriber in &mut subscribers[..2] {
            while !matches!(
                subscriber.recv_message(patience()).unwrap(),
                Received::Message(_, message) if message.tag == 4
            ) {}
        }
    });
}

fn main() -> std::process::ExitCode {
    // One test at a time, since the count is the whole process's.
    harness::run(true)
}

#[test]
fn steady_traffic_allocates_nothing(on: &Scheme) {
    assert!(count_stretch(|| drop(std::hint::black_box(Box::new(0)))) >= 100);
    // The test backend itself allocates for each frame.
    only_if(on.name() != "shuffle", "real backends");
    for way in Way::ALL {
        [64, 5000, 32 * KIB, 100 * KIB].into_iter().for_each(|len| stream(on, way, len));
    }
    forward(on);
    ping_pong(on);
    publish(on);
    calls(on);
    group_pushes(on);
}
