//! Calls and their replies, in each of the ways to make and answer them.

mod failures;
mod futures;

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use netio::rpc::{Call, Client, Responder};
use netio::{ErrorKind, Handle, Listener, SendError};

use crate::harness::*;

const ECHO: u16 = 1;
/// The server gives the call to the test.
const HOLD: u16 = 2;
const FAIL: u16 = 3;
const DROP: u16 = 4;
/// The payload is a number and a length, and the reply is `payload` of those.
const FETCH: u16 = u16::MAX;

fn fetch(number: u64, len: usize) -> Vec<u8> {
    [number.to_le_bytes(), (len as u64).to_le_bytes()].concat()
}

type Held = mpsc::Receiver<(Vec<u8>, Responder)>;

fn serve(net: &Handle, url: impl netio::ToAddress) -> (Listener, Held) {
    let (hold, held) = mpsc::channel();
    let handler = move |call: Call<'_>| match (call.method(), call.payload()) {
        (ECHO, bytes) => call.reply(bytes),
        (HOLD, bytes) => drop(hold.send((bytes.to_vec(), call.defer()))),
        (FAIL, bytes) => call.fail(22, String::from_utf8_lossy(bytes)),
        (DROP, _) => {}
        (FETCH, bytes) => {
            let word = |at| u64::from_le_bytes(bytes[at..][..8].try_into().unwrap());
            call.reply(payload(word(0), word(8) as usize));
        }
        _ => call.unknown_method(),
    };
    (net.rpc_server(url, handler).unwrap(), held)
}

/// A server in a process of its own, which holds calls for ever and says when it has one.
fn spawn_server(on: &Scheme, url: impl std::fmt::Display) -> (Child, String) {
    let child = on.spawn(url, |on, url| {
        let net = on.start(config());
        let (server, held) = serve(&net, url);
        say(server.address());
        thread::spawn(move || held.iter().inspect(|_| say("held")).collect::<Vec<_>>());
        hear();
    });
    let address = child.hear();
    (child, address)
}

fn connected(net: &Handle, address: impl netio::ToAddress, depth: usize) -> Client {
    let client = net.rpc_client(address, depth).unwrap();
    client.peer().wait_connected(patience()).unwrap();
    client
}

#[track_caller]
fn still_works(client: &Client) {
    assert_eq!(&*client.call(ECHO, b"again", patience()).unwrap(), b"again");
}

#[test]
fn payloads_of_every_size_up_to_the_limit_come_back_from_another_process(on: &Scheme) {
    let (child, address) = spawn_server(on, on.url());
    let (page, limit) = (16 * KIB, MIB + 1);
    let net = on.start(config_with(|c| (c.page_size, c.max_message) = (page, limit)));
    let client = net.rpc_client(address, 1).unwrap();
    let sizes = [0, 1, 64, 4096, page - 1, page, page + 1, 130 * KIB, limit, 0];
    // Kept, although together they are over the link's budget for large messages.
    let replies: Vec<_> = (0..)
        .zip(sizes)
        .map(|(number, len)| client.call(ECHO, payload(number, len), patience()).unwrap())
        .collect();
    for ((number, len), reply) in (0..).zip(sizes).zip(replies) {
        assert!(*reply == *payload(number, len), "the reply of {len} bytes is corrupt");
    }
    assert_eq!(client.close(patience()).unwrap().delivered, sizes.len() as u64);
    child.finish();
}

#[test]
fn small_calls_share_frames_and_complete_as_a_stream(on: &Scheme) {
    let (child, address) = spawn_server(on, on.url());
    let net = on.start(config_with(|config| config.flush_interval = patience()));
    let (client, rounds) = (connected(&net, address, 500), volume(20) as u64);
    for round in 0..rounds {
        let numbers = round * 500..(round + 1) * 500;
        let start = |number| client.start_call(ECHO, payload(number, 64), patience()).unwrap();
        let tickets: Vec<_> = numbers.clone().map(start).collect();
        for (number, ticket) in numbers.zip(tickets) {
            let done = client.recv(patience()).unwrap();
            assert_eq!((done.ticket, &*done.outcome.unwrap()), (ticket, payload(number, 64)));
        }
    }
    client.close(patience()).unwrap();
    let frames = client.peer().counters().frames_sent;
    // With its heading, a call takes under 128 bytes.
    let pages = (500 * 128usize).div_ceil(client.peer().counters().page_size as usize) as u64;
    assert!(frames <= (2 + pages) * rounds, "{rounds} batches took {frames} frames");
    assert_eq!(client.recv(patience()).unwrap_err().kind(), ErrorKind::Closed);
    child.finish();
}

#[test]
fn replies_given_later_in_any_order_match_their_tickets(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 100);
    let start = |number| client.start_call(HOLD, payload(number, 32), patience()).unwrap();
    let tickets: Vec<_> = (0..100).map(start).collect();
    assert_eq!(client.try_call(ECHO, b"", patience()), Err(SendError::Full));
    assert!(client.poll(tickets[0]).is_none() && client.try_recv().is_none());

    let mut calls: Vec<_> = held.iter().take(100).collect();
    let (slow_payload, slow) = calls.remove(0);
    fastrand::Rng::with_seed(7).shuffle(&mut calls);
    thread::scope(|scope| {
        for _ in 0..3 {
            let share = calls.split_off(calls.len() - 33);
            scope.spawn(|| share.into_iter().for_each(|(bytes, call)| call.reply(&bytes)));
        }
    });
    for number in (1..100).rev() {
        assert_eq!(&*client.wait(tickets[number]).unwrap(), payload(number as u64, 32));
    }
    // One slow call holds up no other, however far the tickets move on.
    (0..volume(300)).for_each(|_| still_works(&client));
    slow.reply(&slow_payload);
    assert_eq!(&*client.wait(tickets[0]).unwrap(), payload(0, 32));
    assert!(client.try_recv().is_none() && client.in_flight() == 0);
}

#[test]
fn outcomes_that_nobody_takes_do_not_stall_other_calls(on: &Scheme) {
    let small = || config_with(|config| (config.page_size, config.window) = (KIB, 2));
    let (near, far) = (on.start(small()), on.start(small()));
    let (server, _held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 101);
    // The replies are far more than the window, so the server's backlog is used too.
    let len = |number| [900, 5000, 10][number as usize % 3];
    let start = |number| client.start_call(FETCH, &fetch(number, len(number)), patience());
    let tickets: HashMap<_, _> = (0..100).map(|n| (start(n).unwrap(), n)).collect();
    still_works(&client);
    for expected in 0..100 {
        let done = client.recv(patience()).unwrap();
        assert_eq!(tickets[&done.ticket], expected);
        assert!(*done.outcome.unwrap() == *payload(expected, len(expected)));
    }
}

#[test]
fn a_batch_carries_bulk_data_from_regions_and_gets_them_back(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let source = std::sync::Arc::new(region_of(payload(99, 300 * KIB)));
    let lent = source.clone();
    let server = far.rpc_server(on.url(), move |call| {
        let (number, bulk) = call.payload().split_first().unwrap();
        assert!(bulk == payload(u64::from(*number), bulk.len()));
        call.reply_spans(&[*number], &[lent.span(..bulk.len()).unwrap()]);
    });
    let server = server.unwrap();
    let client = near.rpc_client(server.address(), 8).unwrap();
    let sizes = [100, 8 * KIB, 64 * KIB, 300 * KIB];
    let regions: Vec<_> = (0..).zip(sizes).map(|(n, len)| region_of(payload(n, len))).collect();
    let start = |(number, region): (u8, &netio::Region)| {
        client.start_call_spans(0, &[number], &[region.span(..).unwrap()], patience()).unwrap()
    };
    let tickets: Vec<_> = (0..).zip(&regions).map(start).collect();
    for (number, ticket) in tickets.into_iter().enumerate() {
        let reply = client.wait(ticket).unwrap();
        assert!(!regions[number].is_lent(), "call {number} ended before its spans were back");
        assert!(reply[0] == number as u8 && reply[1..] == source.as_slice()[..sizes[number]]);
    }
    eventually("the server has its region back", || !source.is_lent());
}

#[test]
fn one_way_calls_keep_their_order_and_get_no_answer(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (record, seen) = mpsc::channel();
    let server = far.rpc_server(on.url(), move |call| {
        record.send((call.method(), call.is_one_way())).unwrap();
        call.reply(b"for those who wait");
    });
    let server = server.unwrap();
    let client = near.rpc_client(server.address(), 1).unwrap();
    for method in 0..1000 {
        match method % 100 {
            50 => drop(client.call(method, b"", patience()).unwrap()),
            _ => client.call_one_way(method, b"", patience()).unwrap(),
        }
    }
    let totals = client.close(patience()).unwrap();
    assert_eq!((totals.delivered, totals.received), (1000, 10));
    assert!(seen.iter().take(1000).eq((0..1000).map(|method| (method, method % 100 != 50))));
}

#[test]
fn many_clients_and_threads_share_servers_on_several_reactors(on: &Scheme) {
    let reactors = [on.start(config()), on.start(config())];
    let servers = reactors.each_ref().map(|net| serve(net, on.url()));
    let net = on.start(config());
    let connect = |n: usize| net.rpc_client(servers[n % 2].0.address(), 2).unwrap();
    let clients: Vec<_> = (0..8).map(connect).collect();
    thread::scope(|scope| {
        // Three threads on each client, which has room for two.
        for (thread, client) in (0..24).zip(clients.iter().cycle()) {
            scope.spawn(move || {
                for number in (0..volume(50) as u64).map(|call| call * 24 + thread) {
                    let reply = client.call(ECHO, payload(number, 40), patience()).unwrap();
                    assert_eq!(&*reply, payload(number, 40));
                }
            });
        }
    });
    assert!(reactors.iter().all(|net| net.counters().peers == 4));
}

#[test]
fn one_thread_can_run_the_reactor_and_make_calls_from_a_signal(on: &Scheme) {
    let mut reactor = on.reactor(config());
    let (server, _held) = serve(&reactor, on.url());
    let client = reactor.rpc_client(server.address(), 4).unwrap();
    let refused = client.call(ECHO, b"", patience()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::WouldDeadlock);

    let ((report, replies), caller, mut started) = (mpsc::channel(), client.clone(), 0u8);
    client.set_signal(reactor.signal(move || {
        while let Some(done) = caller.try_recv() {
            report.send(done.outcome.unwrap()[0]).unwrap();
        }
        while started < 100 && caller.try_call(ECHO, &[started], patience()).is_ok() {
            started += 1;
        }
    }));
    let mut got = Vec::new();
    while got.len() < 100 {
        reactor.poll(Duration::from_millis(100));
        got.extend(replies.try_iter());
    }
    assert!(got.into_iter().eq(0..100));
    // The callback holds the client, and is let go with the link.
    client.peer().start_close(patience());
    while replies.try_recv() != Err(mpsc::TryRecvError::Disconnected) {
        reactor.poll(Duration::from_millis(100));
    }
}

#[test]
fn a_call_waits_for_a_server_that_starts_later(on: &Scheme) {
    let (near, far, address) = (on.start(config()), on.start(config()), on.vacant_address());
    let client = near.rpc_client(&address, 1).unwrap();
    assert_eq!(client.try_call(ECHO, b"", patience()), Err(SendError::NotConnected));
    let early = client.call(ECHO, b"", Duration::from_millis(20)).unwrap_err();
    assert_eq!(early.kind(), ErrorKind::TimedOut);
    thread::scope(|scope| {
        let caller = scope.spawn(|| still_works(&client));
        let _server = serve(&far, &address);
        caller.join().unwrap();
    });
}
