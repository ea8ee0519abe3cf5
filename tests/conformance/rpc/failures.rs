//! Every call has one outcome, whatever goes wrong.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::*;

#[test]
fn calls_answered_after_their_deadline_time_out_once_and_match_nothing(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let before = far.counters().pool;
    let (client, rounds) = (connected(&near, server.address(), 500), volume(20));
    let mut seen = HashSet::new();
    for _ in 0..rounds {
        let (began, timeout) = (Instant::now(), Duration::from_millis(10));
        let start = |_| client.try_call(HOLD, b"", timeout).unwrap();
        let mut tickets: HashSet<_> = (0..500).map(start).collect();
        while !tickets.is_empty() {
            let done = client.recv(patience()).unwrap();
            assert!(tickets.remove(&done.ticket) && seen.insert(done.ticket));
            assert_eq!(done.outcome.unwrap_err().kind(), ErrorKind::TimedOut);
            assert!(began.elapsed() >= timeout);
        }
        // New calls take the same places, and are still open when the late replies come.
        let start = |number| client.start_call(HOLD, payload(number, 16), patience()).unwrap();
        let fresh: Vec<_> = (0..500).map(start).collect();
        let mut late: Vec<_> = held.iter().take(1000).collect();
        let timely = late.split_off(500);
        late.into_iter().for_each(|(_, call)| call.reply(b"late"));
        timely.into_iter().for_each(|(bytes, call)| call.reply(&bytes));
        for (number, ticket) in (0..).zip(fresh) {
            assert_eq!(&*client.wait(ticket).unwrap(), payload(number, 16));
            assert!(seen.insert(ticket));
        }
    }
    assert!(client.try_recv().is_none());
    assert_eq!((client.in_flight(), client.late_answers()), (0, 500 * rounds as u64));
    client.close(patience()).unwrap();
    eventually("the server's pages are back", || {
        let after = far.counters().pool;
        after.reserved == before.reserved && after.pages - after.free <= after.reserved
    });
}

#[test]
fn a_short_deadline_is_kept_behind_a_long_one(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, _held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 4);
    let long = client.start_call(HOLD, b"", Duration::MAX).unwrap();
    for timeout in [0, 50, 20].map(Duration::from_millis) {
        let began = Instant::now();
        assert_eq!(client.call(HOLD, b"", timeout).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!((timeout..timeout + slack()).contains(&began.elapsed()));
    }
    assert!(client.poll(long).is_none());
}

#[test]
fn a_deadline_is_kept_while_the_reactor_is_stuck(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, _held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    let (release, released) = mpsc::channel::<()>();
    near.after(Duration::ZERO, move || _ = released.recv_timeout(patience())).detach();
    let (began, timeout) = (Instant::now(), Duration::from_millis(20));
    assert_eq!(client.call(HOLD, b"", timeout).unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(began.elapsed() < slack());
    drop(release);
    still_works(&client);
}

#[test]
fn each_failure_has_its_own_kind_and_leaves_the_link_usable(on: &Scheme) {
    let near = on.start(config());
    let far = on.start(config_with(|config| config.max_message = 4096));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    let failure = |method, bytes: &[u8], kind, words: &str| {
        let error = client.call(method, bytes, patience()).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
        still_works(&client);
        error
    };
    failure(77, b"", ErrorKind::UnknownMethod, "no method 77");
    let error = failure(FAIL, b"no \x1b such", ErrorKind::Remote, "no \\u{1b} such");
    assert_eq!(error.remote_code(), Some(22));
    assert_eq!(failure(FAIL, &[b'x'; 4000], ErrorKind::Remote, "x").cause().len(), 1024);
    assert_eq!(failure(DROP, b"", ErrorKind::Remote, "dropped").remote_code(), None);
    failure(FETCH, &fetch(0, 4097), ErrorKind::Remote, "4097 bytes is over the limit of 4096");
    failure(ECHO, &[0; 4097], ErrorKind::TooLarge, "4097 bytes is over the limit of 4096");

    let ticket = client.start_call(HOLD, b"", patience()).unwrap();
    let full = client.call(ECHO, b"", Duration::from_millis(5)).unwrap_err();
    assert!(full.kind() == ErrorKind::TimedOut && full.cause().contains("no room"), "{full}");
    drop(held.recv().unwrap());
    assert_eq!(client.wait(ticket).unwrap_err().kind(), ErrorKind::Remote);
}

#[test]
fn a_wrong_ticket_or_depth_or_service_is_an_error(on: &Scheme) {
    let net = on.start(config());
    let (server, _held) = serve(&net, on.url());
    let [one, other] = [(); 2].map(|()| connected(&net, server.address(), 4));
    let [ticket, _] = [&one, &other].map(|c| c.start_call(ECHO, b"x", patience()).unwrap());
    assert_eq!(other.wait(ticket).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(&*one.wait(ticket).unwrap(), b"x");
    assert_eq!(one.poll(ticket).unwrap().unwrap_err().kind(), ErrorKind::InvalidInput);
    for depth in [0, 65_537, usize::MAX] {
        let error = net.rpc_client(server.address(), depth).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    let plain = net.receiver(on.url()).unwrap();
    let error = net.rpc_client(plain.address(), 1).unwrap().call(ECHO, b"", patience());
    let error = error.unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.cause().contains("RPC"), "{error:?}");
}

#[test]
fn a_message_that_is_not_rpc_ends_only_its_own_link(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let [good, noisy, misled] = [(); 3].map(|()| connected(&near, server.address(), 4));
    let ticket = noisy.start_call(HOLD, b"", patience()).unwrap();
    let (_, call) = held.recv().unwrap();
    noisy.peer().sender().unwrap().send((0, 200), b"noise", patience()).unwrap();
    assert_eq!(noisy.wait(ticket).unwrap_err().kind(), ErrorKind::PeerLost);
    eventually("the server's end has its error", || call.peer().error().is_some());
    assert!(call.peer().error().unwrap().cause().contains("no call"));

    let ticket = misled.start_call(HOLD, b"", patience()).unwrap();
    let (_, call) = held.recv().unwrap();
    call.peer().sender().unwrap().send((0, 200), b"noise", patience()).unwrap();
    let error = misled.wait(ticket).unwrap_err();
    assert!(error.kind() == ErrorKind::PeerLost && error.cause().contains("is no answer"));
    still_works(&good);
}

#[test]
fn a_server_killed_mid_call_ends_each_call_as_lost(on: &Scheme) {
    let (child, address) = spawn_server(on, on.url());
    let net = on.start(config_with(|config| config.peer_timeout = millis(1500)));
    let client = connected(&net, address, 101);
    let answered = client.start_call(ECHO, b"in time", patience()).unwrap();
    let start = |_| client.start_call(HOLD, b"", Duration::MAX).unwrap();
    let mut tickets: HashSet<_> = (0..99).map(start).collect();
    still_works(&client);
    child.kill();
    assert_eq!(client.call(ECHO, b"", patience()).unwrap_err().kind(), ErrorKind::PeerLost);
    assert_eq!(&*client.wait(answered).unwrap(), b"in time");
    while let Ok(done) = client.recv(patience()) {
        assert!(tickets.remove(&done.ticket));
        assert_eq!(done.outcome.unwrap_err().kind(), ErrorKind::PeerLost);
    }
    assert!(tickets.is_empty() && client.in_flight() == 0);
    assert_eq!(client.try_call(ECHO, b"", patience()), Err(SendError::Closed));
}

#[test]
fn a_server_or_a_reactor_that_stops_ends_the_calls_in_flight(on: &Scheme) {
    for stop in 0..3 {
        let (near, far) = (on.start(config()), on.start(config()));
        let (server, held) = serve(&far, on.url());
        let client = connected(&near, server.address(), 1);
        let ticket = client.start_call(HOLD, b"", Duration::MAX).unwrap();
        let (_, call) = held.recv().unwrap();
        match stop {
            0 => server.close(patience()).unwrap(),
            1 => drop(near),
            _ => near.after(Duration::ZERO, || panic!("this is part of the test")).detach(),
        }
        assert_eq!(client.wait(ticket).unwrap_err().kind(), ErrorKind::PeerLost);
        call.reply(b"to nobody");
        let _ = far.shutdown(Duration::ZERO);
    }
}

#[test]
fn close_waits_for_the_calls_in_flight(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    let ticket = client.start_call(HOLD, b"", patience()).unwrap();
    thread::scope(|scope| {
        let closer = scope.spawn(|| client.close(patience()).unwrap());
        let (_, call) = held.recv().unwrap();
        // A round trip on another link gives a close that does not wait time to show.
        still_works(&connected(&near, server.address(), 1));
        assert!(!closer.is_finished());
        call.reply(b"at last");
    });
    assert_eq!(&*client.wait(ticket).unwrap(), b"at last");
}

#[test]
fn a_client_that_stops_reading_stops_only_its_own_calls(on: &Scheme) {
    const CALLS: u64 = 400;
    let net = on.start(config_with(|config| (config.page_size, config.window) = (4096, 4)));
    let ((gate, opened), served) = (mpsc::channel::<()>(), Arc::new(AtomicU64::new(0)));
    let ((report, reached), count) = (mpsc::channel(), served.clone());
    let server = net.rpc_server(on.url(), move |call| match call.payload() {
        b"again" => call.reply(b"again"),
        _ => {
            let number = count.fetch_add(1, Ordering::Relaxed);
            if number == 0 {
                report.send(()).unwrap();
                opened.recv().unwrap();
            }
            call.reply(payload(number, 4000));
        }
    });
    let server = server.unwrap();
    let child = on.spawn(server.address(), |on, address| {
        let net = on.start(config_with(|config| config.flush_interval = patience()));
        let client = connected(&net, address, CALLS as usize);
        let start = |_| client.start_call(0, b"", patience()).unwrap();
        for (number, ticket) in (0..).zip((0..CALLS).map(start).collect::<Vec<_>>()) {
            assert!(*client.wait(ticket).unwrap() == *payload(number, 4000));
        }
    });
    reached.recv_timeout(3 * patience()).unwrap();
    child.freeze();
    gate.send(()).unwrap();
    let other = connected(&net, server.address(), 1);
    (0..10).for_each(|_| still_works(&other));
    let taken = served.load(Ordering::Relaxed);
    assert!(taken < 20, "{taken} replies are waiting for a frozen client");
    child.thaw();
    child.finish();
    assert_eq!(served.load(Ordering::Relaxed), CALLS);
}

#[test]
fn a_server_holds_a_bounded_number_of_deferred_calls_for_one_client(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let [client, other] = [(); 2].map(|()| connected(&near, server.address(), 1));
    (0..65_537).for_each(|_| client.call_one_way(HOLD, b"", patience()).unwrap());
    let ticket = client.start_call(ECHO, b"behind", patience()).unwrap();
    let mut calls: Vec<_> = held.iter().take(65_536).collect();
    (0..10).for_each(|_| still_works(&other));
    assert!(held.try_recv().is_err() && client.poll(ticket).is_none());
    calls.truncate(65_534);
    assert_eq!(&*client.wait(ticket).unwrap(), b"behind");
    assert_eq!(held.try_iter().count(), 1);
}

#[test]
fn a_server_that_has_paused_a_client_still_closes_cleanly(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    (0..65_536).for_each(|_| client.call_one_way(HOLD, b"", patience()).unwrap());
    let _calls: Vec<_> = held.iter().take(65_536).collect();
    let ticket = client.start_call(ECHO, b"behind", patience()).unwrap();
    eventually("the call has arrived", || far.peers()[0].counters().received == 65_537);
    server.close(patience()).unwrap();
    assert_eq!(client.wait(ticket).unwrap_err().kind(), ErrorKind::PeerLost);
    assert_eq!(client.close(patience()).unwrap().delivered, 65_537);
}
