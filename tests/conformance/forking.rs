//! A forked child neither uses nor harms what it has inherited.

use std::io::{Read, Write, pipe};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use netio::events::{CoordinatorOptions, SourceOptions};
use netio::group::Membership;
use netio::pubsub::Mode;
use netio::remote::{Access, Outcome};
use netio::work::{WorkerEvent, WorkerOptions};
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
                check_forked([
                    link.sender.send(0, &[], patience()).err(),
                    link.sender.close(patience()).err(),
                    link.receiver.recv(patience()).err(),
                    block_on(link.receiver.recv_async()).err(),
                    link.near.sender(sink.address()).err(),
                    sink.close(patience()).err(),
                    client.call(1, &[], patience()).err(),
                    table.send(sink.address(), 0, &[], patience()).err(),
                    table.open(sink.address(), &Default::default()).err(),
                ]);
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

#[track_caller]
fn check_forked<const N: usize>(errors: [Option<netio::Error>; N]) {
    for (place, error) in errors.into_iter().enumerate() {
        let error = error.unwrap_or_else(|| panic!("call {place} did not fail"));
        check_error(&error, ErrorKind::Closed, &["forked"]);
    }
}

#[test]
fn inherited_groups_and_remote_memory_fail_and_drop_without_effect(on: &Scheme) {
    on.alone(|on, _| {
        let places = [on.vacant_address(), on.vacant_address()];
        let [(near, (group, _events)), (far, (other, heard))] = [0, 1].map(|rank| {
            let net = on.start(config());
            let joined = net.join_group(Membership::new(1, rank, &places).unwrap()).unwrap();
            (net, joined)
        });
        group.wait_complete(patience()).unwrap();
        let expose = || far.expose(region_of(b"parent"), Access::ReadWrite).unwrap();
        let (buffer, spare) = (other.register(7, expose()).unwrap(), expose());
        let (peer, handle) = (group.peer(1).unwrap(), buffer.handle());
        let read = peer.read(&handle, 0, Region::new(6).unwrap(), ..);

        let ((buffer, _, mut read), child) =
            fork((buffer, spare, read), |(buffer, spare, read)| {
                assert_eq!(near.counters(), Default::default());
                assert_eq!(group.try_push(1, 0, &[]), Err(SendError::Closed));
                assert_eq!(group.try_broadcast(0, &[]), Err(SendError::Closed));
                assert!(group.members().is_empty() && group.buffers().is_empty());
                let (outcome, _) = block_on(read);
                assert!(matches!(outcome, Outcome::Unknown(_)));
                let (refused, own) = block_on(peer.read(&handle, 0, region_of(b"child"), ..));
                assert_eq!(own.as_slice(), b"child");
                let refusal = other.register(8, spare).unwrap_err();
                check_forked([
                    outcome.into_result().err(),
                    refused.into_result().err(),
                    block_on(peer.write(&handle, 0, own.span(..).unwrap())).into_result().err(),
                    buffer.read(0, &mut [0]).err(),
                    buffer.write(0, b"child").err(),
                    far.expose(own, Access::Read).err(),
                    Some(refusal.error),
                    refusal.exposed.revoke().wait(patience()).err(),
                    group.push(1, 0, &[], patience()).err(),
                    block_on(group.push_async(1, 0, &[])).err(),
                    block_on(group.wait_complete_async()).err(),
                    block_on(group.close_async(patience())).err(),
                    group.close(patience()).err(),
                ]);
                peer.give_up_access(&handle);
                assert!(block_on(buffer.unregister()).is_empty());
            });
        check_exit(child);

        for read in [&mut read, &mut peer.read(&handle, 0, Region::new(6).unwrap(), ..)] {
            let (outcome, copy) = read.wait(patience()).unwrap();
            outcome.into_result().unwrap();
            assert_eq!(copy.as_slice(), b"parent");
        }
        eventually("the buffer is known", || group.buffer(1, buffer.id()).is_some());
        group.close(patience()).unwrap();
        drop(heard);
    });
}

#[test]
fn inherited_work_and_event_handles_fail_and_drop_without_effect(on: &Scheme) {
    on.alone(|on, _| {
        let net = on.start(config());
        let mut dispatcher = net.dispatcher(on.url(), &Default::default(), drop).unwrap();
        let worker = net.worker(dispatcher.address(), &WorkerOptions::new(1)).unwrap();
        dispatcher.offer(0, payload(0, 600 * KIB), patience()).unwrap();
        let WorkerEvent::Items(items) = worker.recv(patience()).unwrap() else { panic!("no item") };
        let coordinator = net.coordinator(on.url(), &CoordinatorOptions::new(1), drop).unwrap();
        let builder = net.event_builder(coordinator.address(), &Default::default()).unwrap();
        let options = SourceOptions::new(0);
        let source = net.event_source(on.url(), coordinator.address(), &options, drop).unwrap();
        coordinator.wait_builders(1, patience()).unwrap();

        let all = (dispatcher, worker, items, coordinator, builder, source);
        let (all, child) = fork(all, |all| {
            let (mut dispatcher, worker, items, coordinator, builder, mut source) = all;
            items.fail();
            dispatcher.flush();
            source.skip_to(9);
            assert_eq!(
                [dispatcher.counts(), dispatcher.ledger().counts()],
                [Default::default(); 2]
            );
            assert_eq!(coordinator.counts(), Default::default());
            check_forked([
                dispatcher.begin_run(1, &[]).err(),
                block_on(dispatcher.offer_async(0, &[])).err(),
                dispatcher.wait_settled(patience()).err(),
                block_on(dispatcher.close_async(patience())).err(),
                block_on(worker.close_async(patience())).err(),
                block_on(source.add_async(9, &[])).err(),
                block_on(source.close_async(patience())).err(),
                block_on(builder.close_async(patience())).err(),
                block_on(coordinator.close_async(patience())).err(),
            ]);
        });
        check_exit(child);

        let (mut dispatcher, worker, items, coordinator, builder, mut source) = all;
        items.done();
        block_on(worker.close_async(patience())).unwrap();
        let counts = dispatcher.close(patience()).unwrap();
        assert_eq!((counts.done, counts.repeated, counts.workers_lost), (1, 0, 0));
        block_on(builder.close_async(patience())).unwrap();
        block_on(source.close_async(patience())).unwrap();
        let counts = coordinator.close(patience()).unwrap();
        assert_eq!(counts.sources_lost + counts.builders_lost, 0);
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
    for (killed, dials_early) in [(false, false), (true, false), (true, true)] {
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
        // Its connection waits in the backlog, where only the listener's last copy can end it.
        let early = dials_early.then(|| {
            server.freeze();
            let net = on.start(config());
            (net.sender(&address).unwrap(), net)
        });
        if killed {
            server.kill_but_keep_input();
        } else {
            server.tell("close");
            server.hear();
        }
        let successor = on.start(config());
        let receiver = successor.receiver(&address).unwrap();
        match early {
            Some((mut sender, _net)) => pass_one(&mut sender, &receiver, 0),
            None => pass_one(&mut net.sender(&address).unwrap(), &receiver, 0),
        }
    }
}

#[test]
fn a_child_that_returns_from_the_handler_that_forked_it_leaves_the_link_alone(on: &Scheme) {
    on.alone(|on, _| {
        let (near, mut far) = (on.start(config()), on.reactor(config()));
        let ((report, forked), mut next) = (std::sync::mpsc::channel(), 0);
        let listener = far.listen(on.url(), move |event| {
            if let netio::Event::Page(page) = event {
                check_page(&page, &mut next, |_| 64);
                // SAFETY: as in `fork`, and the child exits once its poll has returned.
                report.send(Pid::from_raw(unsafe { libc::fork() })).unwrap();
            }
        });
        let mut sender = near.sender(listener.as_ref().unwrap().address()).unwrap();
        for number in 0..3 {
            eventually("the message is accepted", || {
                far.poll(Duration::ZERO);
                Way::ZeroCopy.try_send(&mut sender, number, 64).is_ok()
            });
            eventually("the handler has forked", || {
                far.poll(Duration::ZERO);
                // SAFETY: this only ends the process.
                let exit_child = || unsafe { libc::_exit(0) };
                forked.try_recv().map(|child| check_exit(child.unwrap_or_else(exit_child))).is_ok()
            });
        }
        sender.peer().start_close(patience());
        eventually("the link ends", || {
            far.poll(Duration::ZERO);
            sender.peer().totals().is_some()
        });
        let counters = sender.peer().counters();
        assert_eq!((counters.delivered, counters.resumes), (3, 0));
    });
}
