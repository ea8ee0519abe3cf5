//! Any start order works, a broken connection loses nothing, and a restart is a new peer.

use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Instant;

use netio::{ErrorKind, Event, SendError};
use rustix::net::{Shutdown, getpeername, shutdown};

use crate::harness::*;

#[test]
fn a_sender_may_start_long_before_its_receiver(on: &Scheme) {
    let (near, address) = (on.start(impatient()), on.vacant_address());
    let (feed, events) = near.inbox();
    let mut sender = near.connect(&address, feed).unwrap();
    // Longer than the peer timeout, which must not apply yet.
    let error = sender.send(0, b"early", millis(1200)).unwrap_err();
    check_error(&error, ErrorKind::TimedOut, &["not answered", &address.to_string()]);

    let far = on.start(config());
    let receiver = far.receiver(&address).unwrap();
    next_connected(&events);
    pass_one(&mut sender, &receiver, 0);
}

#[test]
fn a_peer_that_never_comes_is_an_error_at_the_connect_timeout(on: &Scheme) {
    let net = on.start(config_with(|config| config.connect_timeout = millis(300)));
    let ((feed, events), address) = (net.inbox(), on.vacant_address());
    let before = Instant::now();
    let mut sender = net.connect(&address, feed).unwrap();
    let start = Instant::now();
    let error = sender.send(0, b"x", patience()).unwrap_err();
    assert!(before.elapsed() >= millis(300));
    check_within(start, millis(300));
    check_error(&error, ErrorKind::TimedOut, &[&address.to_string(), "listener"]);
    assert!(error.remedy().is_some());
    assert!(matches!(events.next_event(), Event::Lost(_, totals, _) if totals.accepted == 0));
    assert_eq!(sender.try_send(0, b"x"), Err(SendError::Closed));
}

#[test]
fn a_restarted_receiver_is_a_loss_and_gets_none_of_the_old_data(on: &Scheme) {
    let net = on.start(config());
    let (sink, address) = on.spawn_sink(on.vacant_address());
    let (mut sender, _events) = connect(&net, &address);
    let peer = sender.peer().clone();
    let sending = thread::spawn(move || {
        let mut send = |n| sender.send(n, payload(n, [64, MIB][n as usize % 2]), patience());
        (0..).find_map(|number| Some((number, send(number).err()?, Instant::now()))).unwrap()
    });
    eventually("the stream flows", || peer.counters().delivered > 4);
    sink.kill();
    let killed = Instant::now();
    let (sink, _) = on.spawn_sink(&address);

    let (accepted, error, when) = sending.join().unwrap();
    check_error(&error, ErrorKind::PeerLost, &["unconfirmed"]);
    assert!(when < killed + net.config().peer_timeout + slack());
    let totals = peer.totals().unwrap();
    assert_eq!((totals.accepted, totals.delivered + totals.unconfirmed), (accepted, accepted));
    send_stream(&mut net.sender(&address).unwrap(), 20, |_| 100 * KIB);
    assert_eq!(sink.hear(), "closed 20");
}

#[test]
fn a_dead_peer_does_not_disturb_the_links_that_share_its_endpoint(on: &Scheme) {
    let (net, region) = (on.start(impatient()), region_of(payload(0, 4 * MIB)));
    let [(doomed, first), (sink, second)] = [(); 2].map(|()| on.spawn_sink(on.url()));
    let [(mut stuck, _a), (mut sender, _b)] = [first, second].map(|to| connect(&net, &to));
    doomed.freeze();
    stuck.try_send_spans(0, &[], &[region.span(..).unwrap()], 0).unwrap();
    let (start, mut count) = (Instant::now(), 0);
    while region.is_lent() {
        assert!(start.elapsed() < patience(), "the memory never came back");
        Way::ZeroCopy.send(&mut sender, count, 150 * KIB);
        count += 1;
        await_delivered(&sender, count);
    }
    assert_eq!(stuck.close(patience()).unwrap_err().kind(), ErrorKind::PeerLost);
    Way::Copied.send(&mut sender, count, 64);
    sender.close(patience()).unwrap();
    assert_eq!(sink.hear(), format!("closed {}", count + 1));
}

#[test]
fn an_idle_link_and_a_back_pressured_one_outlive_the_peer_timeout(on: &Scheme) {
    let mut config = narrow();
    config.peer_timeout = impatient().peer_timeout;
    // The patient end must keep to the pace of the other.
    let mut idle = on.unlike_pair(narrow(), config.clone());
    let mut full = on.pair(config.clone());
    let count = Way::Copied.fill(&mut full.sender, 0, KIB);
    let waited = idle.receiver.recv(config.peer_timeout * 3 / 2);
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);

    pass_one(&mut idle.sender, &idle.receiver, 0);
    full.sender.peer().start_close(patience());
    assert_eq!(check_stream(&full.receiver, |_| KIB), count);
}

/// Cuts the connections that this process has made or accepted.
fn cut_own_connections() {
    for number in 3..256 {
        // SAFETY: at worst the number is closed, or names a newer connection of this test.
        let socket = unsafe { BorrowedFd::borrow_raw(number) };
        let peer = getpeername(socket).ok().flatten();
        if peer.is_some_and(|peer| std::net::SocketAddr::try_from(peer).is_ok()) {
            let _ = shutdown(socket, Shutdown::Both);
        }
    }
}

/// The same on verbs, through `tests/shims/purge.c`. If that is done `silently`, no peer is told.
fn cut_own_queue_pairs(silently: bool) {
    // SAFETY: the shim's function has this prototype.
    let count = unsafe {
        let cut: extern "C" fn(libc::c_int) -> libc::c_int = std::mem::transmute(cutting_shim());
        cut(silently.into())
    };
    assert!(count > 0);
}

fn cutting_shim() -> *mut libc::c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"cut_connections".as_ptr()) }
}

#[test]
fn cut_connections_lose_and_repeat_nothing(on: &Scheme) {
    only_if(on.is_over_tcp() || on.is_verbs(), "schemes over TCP, and verbs");
    if on.is_verbs() && cutting_shim().is_null() {
        skip("tests/shims/purge.c is not preloaded");
    }
    on.alone(|on, _| {
        let mut link = on.pair(config_with(|config| config.peer_timeout = millis(2500)));
        let len = |number| [64, 20 * KIB, 300 * KIB][number as usize % 3];
        let (cuts, between) = (volume(4).max(2) as u64, 40);
        thread::scope(|scope| {
            let receiving = scope.spawn(|| check_stream(&link.receiver, len));
            for number in 0..(cuts + 1) * between {
                Way::ALL[number as usize / 3 % 3].send(&mut link.sender, number, len(number));
                if number % between == 0 && number > 0 {
                    await_delivered(&link.sender, number - between / 2);
                    match on.is_verbs() {
                        true => cut_own_queue_pairs(number / between % 2 == 0),
                        false => cut_own_connections(),
                    }
                }
            }
            link.sender.close(patience()).unwrap();
            assert_eq!(receiving.join().unwrap(), (cuts + 1) * between);
        });
        let mut events = std::iter::from_fn(|| link.events.try_recv());
        assert!(events.any(|event| matches!(event, Event::Resumed(_))));
        assert!(link.sender.peer().counters().resumes > 0);
    });
}

/// The receiver hears of each death before it has read that sender's last frames. A card deletes
/// those, as `tests/shims/purge.c` does when `scripts/providers` runs this.
fn outlive_senders(on: &Scheme, rounds: usize) {
    let (sink, address) = on.spawn_sink(on.url());
    for _ in 0..rounds {
        let mut source = on.spawn(&address, |on, address| {
            let net = on.start(config());
            let mut sender = net.sender(address).unwrap();
            sender.send(0, payload(0, 64), patience()).unwrap();
            eventually("a message is delivered", || sender.peer().counters().delivered == 1);
            say("connected");
            hear();
            for number in 1..=48 {
                sender.send(number, payload(number, 64), patience()).unwrap();
                sender.flush();
                thread::sleep(millis(1));
            }
            say("sent");
            hear();
        });
        source.hear();
        sink.freeze();
        source.tell("send");
        source.hear();
        source.kill();
        thread::sleep(millis(20));
        sink.thaw();
    }
    on.spawn_source(&address).finish();
    while sink.hear() != "closed 1" {}
}

#[test]
fn a_listener_outlives_senders_that_die_while_it_is_paused(on: &Scheme) {
    outlive_senders(on, 2);
}

#[test]
#[ignore = "full size"]
fn in_full_a_listener_outlives_twenty_senders_that_die_while_it_is_paused(on: &Scheme) {
    outlive_senders(on, 20);
}
