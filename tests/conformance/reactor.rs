//! The ways to run a reactor, and what it can wait for besides messages.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use netio::{Event, Reactor, SendError, Wait};
use rustix::event::epoll;

use crate::harness::*;

const WAITS: [Wait; 3] = [Wait::Spin, Wait::Sleep, Wait::Adaptive];

fn waiting(wait: Wait) -> netio::Config {
    config_with(|config| config.wait = wait)
}

#[test]
fn every_way_of_waiting_carries_round_trips(on: &Scheme) {
    for wait in WAITS {
        // With hours between heartbeats, none can make up for a missed wake-up.
        let [sending, receiving] = [Wait::Sleep, wait].map(|wait| {
            let mut config = waiting(wait);
            config.peer_timeout = Duration::from_secs(24 * 3600);
            config
        });
        let mut link = on.unlike_pair(sending, receiving);
        let mut back = link.peer.sender().unwrap();
        for number in 0..volume(50) as u64 {
            pass_one(&mut link.sender, &link.receiver, number);
            pass_one(&mut back, &link.events, number);
        }
        link.sender.close(patience()).unwrap();
    }
}

/// Streams from a reactor to itself, with `turn` as the only thing that moves it.
fn stream_on_one_thread(mut reactor: Reactor, url: String, mut turn: impl FnMut(&mut Reactor)) {
    let receiver = reactor.receiver(url).unwrap();
    let mut sender = reactor.sender(receiver.address()).unwrap();
    let (count, len) = (volume(120) as u64, |number| number as usize * 4999 % 70_000);
    let (mut sent, mut next) = (0, 0);
    while sender.peer().totals().is_none() {
        while sent < count {
            match Way::ALL[sent as usize % 3].try_send(&mut sender, sent, len(sent)) {
                Ok(()) => sent += 1,
                Err(SendError::Full | SendError::NotConnected) => break,
                Err(refusal) => panic!("{refusal}"),
            }
        }
        // Not before, so that the last page needs the flush timer.
        if next == count {
            sender.peer().start_close(patience());
        }
        turn(&mut reactor);
        while let Some(event) = receiver.try_recv() {
            if let Event::Page(page) = event {
                check_page(&page, &mut next, len);
            }
        }
    }
    assert_eq!(sender.peer().totals().unwrap().delivered, count);
}

#[test]
fn the_callers_thread_can_poll_the_reactor(on: &Scheme) {
    stream_on_one_thread(on.reactor(narrow()), on.url(), |reactor| {
        assert!(reactor.poll(patience()));
    });
}

#[test]
fn another_loop_can_drive_the_reactor_by_its_descriptor(on: &Scheme) {
    for trigger in [epoll::EventFlags::empty(), epoll::EventFlags::ET] {
        let mut config = narrow();
        config.peer_timeout = Duration::from_secs(24 * 3600);
        let (reactor, outer) = (on.reactor(config), epoll::create(epoll::CreateFlags::CLOEXEC));
        let (outer, data) = (outer.unwrap(), epoll::EventData::new_u64(0));
        epoll::add(&outer, &reactor, data, epoll::EventFlags::IN | trigger).unwrap();
        stream_on_one_thread(reactor, on.url(), |reactor| {
            let mut ready = [std::mem::MaybeUninit::uninit()];
            let limit = patience().try_into().unwrap();
            let woken = epoll::wait(&outer, &mut ready, Some(&limit)).map(|(got, _)| got.len());
            assert_ne!(woken, Ok(0), "the descriptor never became readable");
            reactor.drive();
        });
    }
}

#[test]
fn one_reactor_and_one_pool_serve_several_schemes_at_once(on: &Scheme) {
    let other = Scheme::named(if on.prefix() == "tcp" { "ofi+tcp" } else { "tcp" });
    other.require();
    let (near, far) = (on.start(narrow()), on.start(narrow()));
    let receivers = [on, &other].map(|scheme| far.receiver(scheme.url()).unwrap());
    let (count, len) = (volume(400) as u64, |number| number as usize * 131 % 20_000);
    thread::scope(|scope| {
        for receiver in &receivers {
            let mut sender = near.sender(receiver.address()).unwrap();
            scope.spawn(move || send_stream(&mut sender, count, len));
            scope.spawn(move || assert_eq!(check_stream(receiver, len), count));
        }
    });
    assert_eq!(far.counters().peers_closed, 2);
}

#[test]
fn an_idle_poll_keeps_its_timeout_and_run_returns_on_stop() {
    for wait in WAITS {
        let mut reactor = netio::reactor(waiting(wait)).unwrap();
        let start = Instant::now();
        assert!(!reactor.poll(Duration::ZERO) && !reactor.poll(millis(20)));
        assert!(start.elapsed() >= millis(20));
        check_within(start, millis(20));
        for _ in 0..2 {
            let handle = reactor.handle();
            thread::spawn(move || handle.stop());
            reactor.run();
        }
    }
}

#[test]
fn timers_fire_in_order_never_early_and_not_once_cancelled() {
    for wait in WAITS {
        let mut reactor = netio::reactor(waiting(wait)).unwrap();
        let (start, (tell, fired)) = (Instant::now(), mpsc::channel());
        let after = |delay| {
            let tell = tell.clone();
            let due = start + millis(delay);
            let left = due.saturating_duration_since(Instant::now());
            reactor.after(left, move || tell.send((delay, Instant::now() >= due)).unwrap())
        };
        let (_late, cancelled, _early) = (after(90), after(60), after(30));
        drop(cancelled);
        let in_time = start.elapsed() < millis(90);
        let mut seen = Vec::new();
        while seen.len() < 2 {
            assert!(reactor.poll(patience()));
            seen.extend(fired.try_iter());
        }
        // If all were overdue before the last was set, either order is right.
        if !in_time {
            seen.sort_unstable();
        }
        assert_eq!(seen, [(30, true), (90, true)]);
    }
}

#[test]
fn a_sleeping_reactor_keeps_timers_finer_than_a_millisecond() {
    let (net, (tell, fired)) = (netio::start(waiting(Wait::Sleep)).unwrap(), mpsc::channel());
    // On a loaded machine most are late. With timeouts rounded up, all would be.
    eventually("a timer of 300 us takes under a millisecond", || {
        let (start, tell) = (Instant::now(), tell.clone());
        net.after(Duration::from_micros(300), move || tell.send(start.elapsed()).unwrap()).detach();
        fired.recv().unwrap() < millis(1)
    });
}

#[test]
fn a_periodic_timer_skips_missed_ticks_and_ends_with_its_watch() {
    let (mut reactor, ticks) = (netio::reactor(config()).unwrap(), Arc::new(AtomicU64::new(0)));
    let ticked = ticks.clone();
    let timer = reactor.every(millis(2), move || _ = ticked.fetch_add(1, Ordering::Relaxed));
    while ticks.load(Ordering::Relaxed) < 3 {
        assert!(reactor.poll(patience()));
    }
    thread::sleep(millis(20));
    reactor.poll(Duration::ZERO);
    assert_eq!(ticks.load(Ordering::Relaxed), 4);
    drop(timer);
    (0..3).for_each(|_| _ = reactor.poll(millis(5)));
    assert_eq!((ticks.load(Ordering::Relaxed), Arc::strong_count(&ticks)), (4, 1));
}

#[test]
fn a_signal_from_any_thread_is_never_missed() {
    for wait in WAITS {
        let net = netio::start(waiting(wait)).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let (value, (tell, seen)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
                    let read = value.clone();
                    let signal = net.signal(move || _ = tell.send(read.load(Ordering::Relaxed)));
                    for round in 1..=volume(200) as u64 {
                        value.store(round, Ordering::Relaxed);
                        signal.clone().raise();
                        assert_eq!(seen.recv_timeout(patience()), Ok(round));
                    }
                    // A raise counts even if the signal is dropped straight after.
                    signal.raise();
                    drop(signal);
                    assert_eq!(seen.iter().count(), 1);
                });
            }
        });
    }
}

#[test]
fn a_users_descriptor_is_watched_until_its_watch_is_dropped() {
    for wait in WAITS {
        let net = netio::start(waiting(wait)).unwrap();
        let ((mut writer, reader), (tell, read)) = (UnixStream::pair().unwrap(), mpsc::channel());
        reader.set_nonblocking(true).unwrap();
        writer.write_all(&[0]).unwrap();
        let (mut own, mut byte) = (reader.try_clone().unwrap(), [0]);
        let watch = net.watch(&reader, move || {
            while let Ok(1) = own.read(&mut byte) {
                tell.send(byte[0]).unwrap();
            }
        });
        for round in 0..20 {
            assert_eq!(read.recv_timeout(patience()), Ok(round));
            if round < 19 {
                writer.write_all(&[round + 1]).unwrap();
            }
        }
        drop(watch.unwrap());
        assert_eq!(read.recv_timeout(patience()), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}

#[test]
fn a_descriptor_that_cannot_be_watched_is_an_error() {
    let net = netio::start(config()).unwrap();
    let error = net.watch(tempfile::tempfile().unwrap(), || {}).unwrap_err();
    check_error(&error, netio::ErrorKind::InvalidInput, &["regular file"]);
}
