//! Memory stays bounded, and a peer that is held up holds up no other.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use netio::{ErrorKind, Event, Page, Receiver, SendError, Sender};

use crate::harness::*;

/// No page leaves before it is full, so a window is an exact number of frames.
fn whole_pages(mut config: netio::Config) -> netio::Config {
    config.flush_interval = patience();
    config
}

/// Sends from number `next` on and keeps every page, until the link stays full. Also returns the
/// number of the first message that was not accepted.
fn saturate(
    sender: &mut Sender,
    receiver: &Receiver,
    mut next: u64,
    len: usize,
) -> (Vec<Page>, u64) {
    let mut kept = Vec::new();
    loop {
        next = Way::Copied.fill(sender, next, len);
        assert!(kept.len() < 1000, "the link never fills");
        match receiver.recv(millis(100)) {
            Ok(Event::Page(page)) => kept.push(page),
            Err(_) if !kept.is_empty() && sender.wait_writable(millis(50)).is_err() => {
                return (kept, next);
            }
            _ => {}
        }
    }
}

#[test]
fn resident_memory_stays_bounded_while_the_receiver_keeps_every_page(on: &Scheme) {
    const LEN: usize = 64 * KIB;
    let mut receiving = on.spawn("", |on, _| {
        use_small_pages();
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        say(receiver.address());
        next_connected(&receiver);
        hear();
        let (kept, mut next) =
            (Vec::from_iter((0..config().window).map(|_| next_page(&receiver))), 0);
        say("holding");
        hear();
        check_quiet(&receiver);
        kept.into_iter().for_each(|page| check_page(&page, &mut next, |_| LEN));
        until_end(&receiver, |page| check_page(&page, &mut next, |_| LEN));
        say(next);
    });
    let mut sending = on.spawn(receiving.hear(), |on, address| {
        use_small_pages();
        let net = on.start(whole_pages(config()));
        let (mut sender, _events) = connect(&net, &address.parse().unwrap());
        say("connected");
        hear();
        let mut next = 0;
        eventually("the receiver has a window of pages", || {
            next = Way::Copied.fill(&mut sender, next, LEN);
            sender.peer().counters().frames_sent == config().window as u64
                && sender.wait_writable(millis(50)).is_err()
        });
        // Each of these ends in a refusal.
        (0..2048 * MIB / LEN).for_each(|_| next = Way::Copied.fill(&mut sender, next, LEN));
        say(next);
        hear();
        let count = next + volume(500) as u64;
        (next..count).for_each(|number| Way::Copied.send(&mut sender, number, LEN));
        say(sender.close(patience()).unwrap().delivered);
    });
    sending.hear();
    let before = [&sending, &receiving].map(Child::resident);
    receiving.tell("keep");
    sending.tell("offer");
    let accepted: usize = sending.hear().parse().unwrap();
    receiving.hear();
    let (window, page) = (config().window, config().page_size);
    assert!(accepted * LEN <= (2 * window + 1) * page, "{accepted} were accepted");
    // A card pins a page whole, however little of it a link may use.
    let window = config().window * config().page_size;
    for (child, before) in [&sending, &receiving].into_iter().zip(before) {
        let grown = child.resident().saturating_sub(before);
        assert!(grown < window + 12 * MIB, "grew by {grown} bytes");
    }
    receiving.tell("let go");
    sending.tell("go on");
    assert_eq!(sending.hear(), (accepted + volume(500)).to_string());
    assert_eq!(receiving.hear(), (accepted + volume(500)).to_string());
}

#[test]
fn one_writable_event_follows_any_number_of_refusals(on: &Scheme) {
    let mut link = on.pair(narrow());
    let count = Way::Copied.fill(&mut link.sender, 0, KIB);
    for way in Way::ALL {
        assert_eq!(way.try_send(&mut link.sender, count, KIB), Err(SendError::Full));
    }
    let error = link.sender.send(count, payload(count, KIB), millis(50)).unwrap_err();
    check_error(&error, ErrorKind::TimedOut, &["full"]);
    assert!(link.events.try_recv().is_none());

    check_messages(&link.receiver, 0, count, |_| KIB);
    assert!(matches!(link.events.next_event(), Event::Writable(_)));
    Way::Copied.try_send(&mut link.sender, count, KIB).unwrap();
    link.sender.peer().start_close(patience());
    check_messages(&link.receiver, count, 1, |_| KIB);
    assert!(matches!(link.events.next_event(), Event::Closed(..)));
}

#[test]
fn kept_pages_stall_only_their_own_peer(on: &Scheme) {
    let mut link = on.pair(whole_pages(narrow()));
    let (mut kept, count) = saturate(&mut link.sender, &link.receiver, 0, KIB);
    let (mut next, stalled) = (0, link.peer.id());
    let (mut other, _events) = connect(&link.near, link.receiver.address());
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut other, volume(2000) as u64, |_| KIB));
        until_end(&link.receiver, |page| match page.peer().id() == stalled {
            true => kept.push(page),
            false => check_page(&page, &mut next, |_| KIB),
        });
    });
    assert_eq!((next, kept.len()), (volume(2000) as u64, narrow().window));
    assert!(link.sender.peer().counters().blocked_on_credit > Duration::ZERO);

    let checking = thread::spawn(move || {
        let mut next = 0;
        kept.into_iter().for_each(|page| check_page(&page, &mut next, |_| KIB));
        next
    });
    let next = checking.join().unwrap();
    check_messages(&link.receiver, next, count - next, |_| KIB);
}

#[test]
fn one_page_kept_for_good_does_not_stop_the_stream(on: &Scheme) {
    let Pair { near, far, receiver, mut sender, .. } = on.pair(narrow());
    let (count, mut next, mut first) = (volume(2000) as u64, 0, None);
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut sender, count, |_| KIB));
        until_end(&receiver, |page| {
            check_page(&page, &mut next, |_| KIB);
            first.get_or_insert(page);
        });
    });
    assert_eq!(next, count);
    drop((sender, receiver, near, far));
    check_page(&first.unwrap(), &mut 0, |_| KIB);
}

#[test]
fn large_messages_wait_for_room_in_their_budget(on: &Scheme) {
    let mut config = narrow();
    config.large_budget = 250 * KIB;
    let mut link = on.pair(config);
    let (mut other, _events) = connect(&link.near, link.receiver.address());
    let kept = [0, 1].map(|number| {
        Way::Copied.send(&mut link.sender, number, 100 * KIB);
        next_page(&link.receiver)
    });
    Way::Copied.send(&mut link.sender, 2, 100 * KIB);
    check_quiet(&link.receiver);
    pass_one(&mut other, &link.receiver, 0);
    drop(kept);
    check_messages(&link.receiver, 2, 1, |_| 100 * KIB);

    // One message is always allowed, whatever the budget.
    Way::Copied.send(&mut other, 1, MIB);
    check_messages(&link.receiver, 1, 1, |_| MIB);
}

#[test]
fn a_flood_of_large_messages_does_not_keep_the_budget_to_itself(on: &Scheme) {
    // With room for one, the flooder holds nothing when it asks again. With three, it does. The
    // other waits only if its message does not fit beside one of the flooder's.
    for (room, len, waits) in [(1, 100 * KIB, true), (3, 100 * KIB, false), (3, 300 * KIB, true)] {
        let mut config = config_with(|config| config.page_size = 64 * KIB);
        config.large_budget = room * 100 * KIB;
        let mut link = on.pair(config);
        let (mut other, _events) = connect(&link.near, link.receiver.address());
        (0..10).for_each(|number| Way::ZeroCopy.send(&mut link.sender, number, 100 * KIB));
        let mut kept: VecDeque<_> = (0..room).map(|_| next_page(&link.receiver)).collect();
        Way::Copied.send(&mut other, 0, len);
        eventually("both wait", || other.peer().counters().submitted == 1);
        if !waits {
            assert_ne!(*next_page(&link.receiver).peer(), link.peer);
            continue;
        }
        assert!(link.receiver.recv(millis(100)).is_err());

        let mut flooded = 0;
        loop {
            match link.receiver.recv(millis(5)) {
                Ok(Event::Page(page)) if *page.peer() != link.peer => break,
                Ok(Event::Page(page)) => {
                    kept.push_back(page);
                    flooded += 1;
                }
                Ok(Event::Lost(_, _, error)) => panic!("{error}"),
                _ => drop(kept.pop_front()),
            }
        }
        assert!(flooded <= room, "{flooded} messages overtook it");
    }
}

#[test]
fn a_saturating_sender_starves_neither_slow_ones_nor_a_timer(on: &Scheme) {
    let (busy, calm, far) = (on.start(config()), on.start(config()), on.start(config()));
    let mut counts = HashMap::new();
    let listener = far.listen(on.url(), move |event| {
        if let Event::Page(page) = event {
            let len = page.iter().next().unwrap().data.len();
            check_page(&page, counts.entry(page.peer().id()).or_default(), |_| len);
        }
    });
    let (listener, ticks) = (listener.unwrap(), Arc::new(AtomicU64::new(0)));
    let ticked = ticks.clone();
    let _timer = far.every(millis(2), move || _ = ticked.fetch_add(1, Ordering::Relaxed));

    let (mut flood, done) =
        (busy.sender(listener.address()).unwrap(), Arc::new(AtomicBool::new(false)));
    let (flooder, stop) = (flood.peer().clone(), done.clone());
    let flooding = thread::spawn(move || {
        let numbers = (0..).take_while(|_| !stop.load(Ordering::Relaxed));
        numbers.for_each(|number| Way::Copied.send(&mut flood, number, 2 * KIB));
        flood.close(patience()).unwrap();
    });
    eventually("the flood flows", || flooder.counters().delivered > 0);
    let mut slow = [(); 15].map(|()| calm.sender(listener.address()).unwrap());
    for round in 0..volume(10) as u64 {
        let before = (ticks.load(Ordering::Relaxed), flooder.counters().delivered);
        slow.iter_mut().for_each(|sender| Way::Copied.send(sender, round, 64));
        slow.iter().for_each(|sender| await_delivered(sender, round + 1));
        eventually("the timer ticks", || ticks.load(Ordering::Relaxed) > before.0);
        eventually("the flood goes on", || flooder.counters().delivered > before.1);
    }
    done.store(true, Ordering::Relaxed);
    flooding.join().unwrap();
}

#[test]
fn pages_are_lent_to_a_busy_peer_and_recalled_when_it_idles(on: &Scheme) {
    let mut config = impatient();
    config.page_size = 16 * KIB;
    let mut link = on.pair(config);
    let pool = || link.far.counters().pool;
    let (window, before) = (link.far.config().window, pool());
    let mut count = 0;
    let mut kept = Vec::new();
    while kept.len() < window {
        count = Way::Copied.fill(&mut link.sender, count, 16 * KIB);
        kept.push(next_page(&link.receiver));
    }
    let busy = pool();
    assert!(busy.free < before.free - window / 2 && busy.low_water <= busy.free, "{busy:?}");

    drop(kept);
    check_messages(&link.receiver, window as u64, count - window as u64, |_| 16 * KIB);
    eventually("the loan is recalled", || pool().reserved <= busy.reserved - (window - 2));
    assert!(pool().free > busy.free + window / 2 && pool().low_water <= busy.free);
    pass_one(&mut link.sender, &link.receiver, count);
}

#[test]
fn a_small_pool_serves_many_busy_peers(on: &Scheme) {
    let mut small = narrow();
    (small.window, small.pool_size) = (64, 128 * small.page_size);
    let (near, far) = (on.start(narrow()), on.start(small));
    let receiver = far.receiver(on.url()).unwrap();
    let count = volume(400) as u64;
    let senders = [(); 8].map(|()| connect(&near, receiver.address()).0);
    thread::scope(|scope| {
        for mut sender in senders {
            scope.spawn(move || send_stream(&mut sender, count, |_| 3 * KIB));
        }
        let mut next = HashMap::new();
        for _ in 0..8 {
            let (totals, error) = until_end(&receiver, |page| {
                check_page(&page, next.entry(page.peer().id()).or_default(), |_| 3 * KIB);
                assert!(far.counters().pool.reserved <= 128);
            });
            assert_eq!((totals.received, error.is_none()), (count, true));
        }
    });
}

#[test]
fn resident_memory_stays_bounded_while_a_backlog_of_short_frames_is_read(on: &Scheme) {
    const LINKS: usize = 16;
    const MESSAGES: u64 = 300;
    only_if(on.is_over_tcp(), "transports whose backlog waits in the kernel");
    let receiving = on.spawn("", |on, _| {
        use_small_pages();
        let net = on.start(config());
        let listener = net.listen(on.url(), drop::<Event>).unwrap();
        say(listener.address());
        hear();
    });
    let (address, mut net) = (receiving.hear(), on.reactor(config()));
    let mut senders = Vec::from_iter((0..LINKS).map(|_| net.sender(&*address).unwrap()));
    eventually("the links open", || {
        net.poll(Duration::ZERO);
        senders.iter().all(|sender| sender.peer().is_open())
    });
    let before = receiving.resident();
    receiving.freeze();
    for number in 0..MESSAGES {
        for sender in &mut senders {
            sender.try_send(number, b"short").unwrap();
            sender.flush();
        }
        net.poll(Duration::ZERO);
    }
    receiving.thaw();
    eventually("all is delivered", || {
        net.poll(Duration::ZERO);
        senders.iter().all(|sender| sender.peer().counters().delivered == MESSAGES)
    });
    // Each frame is paid for with 4 KiB of credit.
    let frames: u64 = senders.iter().map(|sender| sender.peer().counters().frames_sent).sum();
    let grown = receiving.resident().saturating_sub(before);
    assert!(grown < frames as usize * 4 * KIB + 8 * MIB, "{} MiB", grown / MIB);
}
