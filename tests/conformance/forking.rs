//! A forked child neither uses nor harms what it has inherited.

use std::io::{Read, Write, pipe};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use netio::pubsub::Mode;
use netio::remote::Access;
use netio::{ErrorKind, Region, SendError};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::harness::*;

/// Forks. The child runs `work` on its copy of `state`, and exits. The parent keeps its own.
fn fork<T>(state: T, work: impl FnOnce(T)) -> (T, Pid) {
    // SAFETY: the child uses only the allocator, which the C library makes safe, and the library
    // under test. It never returns from here.
    match Pid::from_raw(unsafe { libc::fork() }) {
        Some(child) => (state, child),
        None => {
            let failed = catch_unwind(AssertUnwindSafe(|| work(state))).is_err();
            // SAFETY: this only ends the process.
            unsafe { libc::_exit(failed.into()) }
        }
    }
}

#[track_caller]
fn check_exit(child: Pid) {
    let mut ended = None;
    eventually("the child exits", || {
        ended = waitpid(Some(child), WaitOptions::NOHANG).unwrap();
        ended.is_some()
    });
    assert_eq!(ended.unwrap().1.exit_status(), Some(0));
}

#[test]
fn inherited_handles_fail_and_drop_without_effect(on: &Scheme) {
    on.alone(|on, _| {
        let mut link = on.pair(config());
        let own_thread = on.reactor(config());
        let idle = own_thread.listen(on.url(), |_| {}).unwrap();
        let server = link.far.rpc_server(on.url(), |call| call.reply(b"here")).unwrap();
        let client = link.near.rpc_client(server.address(), 4).unwrap();
        let publisher = link.far.publisher(on.url(), |_| {}).unwrap();
        let subscriber = link.near.subscriber(Mode::Lossless);
        subscriber.subscribe(publisher.address(), 0..=1).unwrap();
        subscriber.wait_confirmed(patience()).unwrap();
        let (table, sink) =
            (link.near.destinations(|_, _| {}), link.far.listen(on.url(), |_| {}).unwrap());
        table.open(sink.address(), &Default::default()).unwrap();
        let exposed = link.far.expose(Region::new(KIB).unwrap(), Access::Read).unwrap();
        pass_one(&mut link.sender, &link.receiver, 0);
        Way::Copied.send(&mut link.sender, 1, 64);
        let page = next_page(&link.receiver);
        let rest = (
            own_thread,
            idle,
            server,
            publisher,
            subscriber,
            exposed,
            page,
            link.near.every(millis(1), || {}),
        );
        let mut all = (link, client, table, sink, rest);

        for round in 0..20 {
            // A burst leaves the senders on their path without a lock, and the reactors busy.
            let first = 2 + 100 * round;
            for number in first..first + 100 {
                Way::Copied.send(&mut all.0.sender, number, 64);
                all.2.send(all.3.address(), 0, &[], patience()).unwrap();
            }
            let child;
            (all, child) = fork(all, |(mut link, client, table, sink, rest)| {
                assert!(link.near.is_inherited());
                for way in Way::ALL {
                    assert_eq!(way.try_send(&mut link.sender, 0, 64), Err(SendError::Closed));
                }
                assert_eq!(table.try_send(sink.address(), 0, &[]), Err(SendError::Closed));
                assert_eq!(client.try_call(1, &[], patience()), Err(SendError::Closed));
                for error in [
                    link.sender.send(0, &[], patience()).err(),
                    link.sender.close(patience()).err(),
                    link.receiver.recv(patience()).err(),
                    block_on(link.receiver.recv_async()).err(),
                    link.near.sender(sink.address()).err(),
                    sink.close(patience()).err(),
                    client.call(1, &[], patience()).err(),
                    table.send(sink.address(), 0, &[], patience()).err(),
                    table.open(sink.address(), &Default::default()).err(),
                ] {
                    check_error(&error.unwrap(), ErrorKind::Closed, &["forked"]);
                }
                drop(rest);
            });
            check_exit(child);
            check_messages(&all.0.receiver, first, 100, |_| 64);
        }
        let (mut link, client, table, sink, _rest) = all;
        assert_eq!(&*client.call(1, &[], patience()).unwrap(), b"here");
        assert_eq!(table.close(sink.address(), patience()).unwrap().delivered, 2000);
        pass_one(&mut link.near.sender(link.receiver.address()).unwrap(), &link.receiver, 0);
        assert_eq!(link.sender.peer().counters().resumes + link.near.counters().peers_lost, 0);
        assert_eq!(link.sender.close(patience()).unwrap().delivered, 2002);
    });
}

#[test]
fn a_forked_child_can_start_a_reactor_of_its_own() {
    Scheme::named("tcp").alone(|on, _| {
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        let ((), child) = fork((), |()| {
            let net = on.start(config());
            send_stream(&mut net.sender(receiver.address()).unwrap(), 1000, |_| 64);
        });
        assert_eq!(check_stream(&receiver, |_| 64), 1000);
        check_exit(child);
    });
}

#[test]
fn a_forked_child_does_not_keep_a_closed_or_killed_listeners_port(on: &Scheme) {
    let (net, address) = (on.start(impatient()), on.vacant_address());
    for killed in [false, true] {
        let mut server = on.spawn(&address, |on, address| {
            let net = on.start(config());
            let receiver = net.receiver(address).unwrap();
            say("listening");
            next_page(&receiver);
            let (mut started, mut tell) = pipe().unwrap();
            fork((), |()| {
                tell.write_all(b"x").unwrap();
                // It lives until the test lets go of the input that it shares with its parent.
                let mut input = libc::pollfd { fd: 0, events: 0, revents: 0 };
                // SAFETY: one entry is passed, and it is valid.
                unsafe { libc::poll(&mut input, 1, (4 * patience()).as_millis() as i32) };
            });
            started.read_exact(&mut [0]).unwrap();
            say("forked");
            hear();
            receiver.listener().close(Duration::ZERO).unwrap();
            say("closed");
            hear();
        });
        server.hear();
        let (mut sender, _events) = connect(&net, &address);
        Way::Copied.send(&mut sender, 0, 64);
        server.hear();
        if killed {
            server.kill_but_keep_input();
        } else {
            server.tell("close");
            server.hear();
        }
        let successor = on.start(config());
        let receiver = successor.receiver(&address).unwrap();
        pass_one(&mut net.sender(&address).unwrap(), &receiver, 0);
    }
}
