//! Signals, and input and output that block or fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;

use crate::harness::*;

pub const FOREVER: [&str; 2] = ["--repeat", "1000000000"];

#[test]
fn a_signal_stops_the_input_and_everything_accepted_arrives(scheme: &str) {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    for (signal, mode) in [Signal::INT, Signal::TERM].into_iter().zip(crate::transfer::MODES) {
        let (mut receiver, url) = recv(scheme, &[]);
        let sender = send(&url, &[&[&*path], &FOREVER[..], mode].concat());
        receiver.expect_output(&pattern);
        sender.signal(signal);
        let written = pattern.len() as u64 + receiver.expect_repeats(&pattern, |_| {});
        let sent = sender.success().says(&["sent"]);
        assert_eq!((sent.count("bytes"), sent.balance()), (written, 0));
        receiver.success();
    }
}

#[test]
fn a_signal_sends_what_a_quiet_pipe_has_given_so_far() {
    let (mut receiver, url) = recv("tcp", &[]);
    let mut sender = send(&url, &["--size", "4"]);
    sender.feed(b"abcdef");
    receiver.expect_output(b"abcd");
    sender.signal(Signal::TERM);
    assert_eq!(sender.exit(0).count("delivered"), 2);
    assert_eq!(receiver.success().stdout, b"ef");
}

#[test]
fn a_signalled_receiver_writes_all_that_its_sender_counts_as_delivered(scheme: &str) {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (mut receiver, url) = recv(scheme, &[]);
    let sender = send(&url, &[&[&*path], &FOREVER[..]].concat());
    receiver.expect_output(&pattern);
    receiver.signal(Signal::TERM);
    let written = pattern.len() as u64 + receiver.expect_repeats(&pattern, |_| {});
    receiver.success().says(&["received"]);
    let sent = sender.exit(1).says(&["before the input ended"]);
    assert_eq!((sent.count("bytes"), sent.balance()), (written, 0));
}

#[test]
fn a_signal_ends_a_command_that_has_no_peer() {
    let (receiver, _) = recv("tcp", &["--out", "/dev/null", "--json"]);
    receiver.signal(Signal::INT);
    assert_eq!(receiver.success().count("peers_closed"), 0);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sender = send(&silent.local_addr().unwrap().to_string(), &["--connect-timeout", "1h"]);
    let _reached = silent.accept().unwrap();
    sender.signal(Signal::INT);
    assert_eq!(sender.exit(1).says(&["answered"]).count("messages"), 0);
}

#[test]
fn a_blocked_output_cannot_outlast_the_close_timeout_or_a_second_signal() {
    let scratch = Scratch::new();
    let path = scratch.file("input", noise(1 << 20));
    let (mut receiver, url) = recv("tcp", &["--close-timeout", "100ms"]);
    let sender = send(&url, &[&[&*path, "--close-timeout", "1h"], &FOREVER[..]].concat());
    receiver.expect_output(&noise(1 << 20)[..1]);
    until("the sender gives up", || {
        thread::sleep(Duration::from_millis(300));
        !sender.is_running() || (sender.signal(Signal::INT), false).1
    });
    assert!(sender.exit(1).balance() > 0);
    let _unread = receiver.stdout.take();
    receiver.signal(Signal::TERM);
    receiver.exit(1).says(&["received", "blocked"]);
}

#[test]
fn blocked_input_and_output_outlast_the_peer_timeout() {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let timeout = ["--peer-timeout", "1500ms"];
    let start = |scheme: &String| {
        let ((blocked, url), (waiting, other)) = (recv(scheme, &timeout), recv(scheme, &timeout));
        let pressed = send(&url, &[&[&*path, "--repeat", "20"], &timeout[..]].concat());
        (blocked, pressed, waiting, send(&other, &timeout))
    };
    let running: Vec<_> = schemes().iter().map(start).collect();
    // The test is that nothing happens in this time.
    thread::sleep(Duration::from_secs(4));
    for (mut blocked, pressed, waiting, mut starved) in running {
        assert_eq!(blocked.expect_repeats(&pattern, |_| {}), 20 * pattern.len() as u64);
        starved.feed(b"late");
        for process in [pressed, blocked, starved] {
            process.success();
        }
        assert_eq!(waiting.success().stdout, b"late");
    }
}

#[test]
fn an_output_that_stays_blocked_leaves_its_messages_unconfirmed(scheme: &str) {
    let scratch = Scratch::new();
    let (path, _) = scratch.pattern();
    // The whole file must fit the window, in rxm's small pages too.
    let (_blocked, url) = recv(scheme, &["--window", "128"]);
    let sender = send(&url, &[&path, "--window", "128", "--close-timeout", "300ms"]);
    assert!(sender.exit(1).says(&["deadline", "--close-timeout"]).balance() > 0);
}

/// Takes so many bytes a second from a process's stdout, to its end, and returns their number.
fn read_slowly(process: &mut Process, rate: f64) -> usize {
    let (mut output, mut buffer) = (process.stdout.take().unwrap(), vec![0; 64 << 10]);
    let (start, mut taken) = (Instant::now(), 0);
    while let count @ 1.. = output.read(&mut buffer).unwrap() {
        taken += count;
        thread::sleep(Duration::from_secs_f64(taken as f64 / rate).saturating_sub(start.elapsed()));
    }
    taken
}

/// Senders whose input has ended, into a consumer that takes so many bytes a second.
pub fn crowd_a_slow_consumer(senders: usize, each: usize, rate: f64, flags: &[&str]) {
    let scratch = Scratch::new();
    let input = scratch.file("input", noise(each));
    let (mut receiver, url) = recv("tcp", &["--senders", &senders.to_string()]);
    let crowd = Vec::from_iter((0..senders).map(|_| send(&url, &[&[&*input], flags].concat())));
    assert_eq!(read_slowly(&mut receiver, rate), senders * each);
    for process in crowd.into_iter().chain([receiver]) {
        process.success();
    }
}

#[test]
fn a_slow_consumer_may_take_longer_than_the_close_timeout_over_many_senders() {
    crowd_a_slow_consumer(6, 3 << 20, 4e6, &["--close-timeout", "2s"]);
}

#[test]
fn a_slow_subscriber_or_worker_may_take_longer_than_the_close_timeout() {
    let scratch = Scratch::new();
    let input = scratch.file("input", noise(3 << 20));
    thread::scope(|scope| {
        for (giver, taker) in [("pub", &["sub", "--tags=all"][..]), ("push", &["pull"])] {
            let (giver, url) =
                netio(&[giver, "127.0.0.1:0", &input, "--close-timeout=1500ms"]).listening();
            let mut taker = netio(&[taker, &[&url]].concat());
            scope.spawn(move || {
                assert_eq!(read_slowly(&mut taker, 1e6), 3 << 20);
                giver.success();
                taker.success();
            });
        }
    });
}

#[test]
fn a_hangup_drains_unless_it_was_ignored_at_the_start() {
    for ignores in [false, true] {
        let (mut receiver, url) = recv("tcp", &[]);
        let mut command = Command::new("env");
        command.arg(if ignores { "--ignore-signal=HUP" } else { "--default-signal=HUP" });
        let mut sender = Process::start(command.args([NETIO, "send", &url, "--size", "2"]));
        sender.feed(b"abc");
        receiver.expect_output(b"ab");
        sender.signal(Signal::HUP);
        if ignores {
            // The test is that nothing happens in this time.
            thread::sleep(Duration::from_millis(500));
            sender.feed(b"d");
            sender.stdin = None;
        }
        sender.exit(0);
        assert_eq!(receiver.success().stdout, if ignores { &b"cd"[..] } else { b"c" });
    }
}

#[test]
fn a_blocked_stderr_stalls_no_link() {
    let scratch = Scratch::new();
    let key = scratch.file("key", "a well-kept secret");
    let (log, mut filler) = std::io::pipe().unwrap();
    let mut command = Command::new(NETIO);
    command.args(["recv", "127.0.0.1:0", "--key-file", &key]);
    let mut receiver = Process::start_with_stderr(&mut command, filler.try_clone().unwrap());
    let (mut log, mut first) = (BufReader::new(log), String::new());
    log.read_line(&mut first).unwrap();
    let url = first.trim().strip_prefix("listening on ").unwrap();
    rustix::io::ioctl_fionbio(&filler, true).unwrap();
    while filler.write(b" ").is_ok() {}
    rustix::io::ioctl_fionbio(&filler, false).unwrap();
    drop((command, filler));

    // The refusal is logged on the reactor's thread.
    send(url, &[]).exit(1).says(&["key"]);
    let mut sender = send(url, &["--key-file", &key, "--size", "1"]);
    for _ in 0..15 {
        sender.feed(b"x");
        receiver.expect_output(b"x");
        thread::sleep(Duration::from_millis(100));
    }
    sender.success();
    assert!(std::io::read_to_string(log).unwrap().contains("warn: cannot admit"));
    receiver.success();
}

#[test]
fn an_output_that_fails_fails_both_commands(scheme: &str) {
    let scratch = Scratch::new();
    let (path, _) = scratch.pattern();
    for (out, cause) in [("/dev/full", "No space"), ("-", "Broken pipe")] {
        let (mut receiver, url) = recv(scheme, &["--out", out]);
        receiver.stdout = None;
        send(&url, &[&[&*path], &FOREVER[..]].concat()).exit(1).balance();
        receiver.exit(1).says(&[cause]);
    }
    // All of this input is accepted, and arrives, before the write fails.
    let (receiver, url) = recv(scheme, &["--out", "/dev/full"]);
    let sent = send(&url, &[&scratch.file("small", "data")]).exit(1);
    assert_eq!((sent.count("delivered"), sent.balance()), (0, 1));
    receiver.exit(1).says(&["No space"]);
}

#[test]
fn named_pipes_may_get_their_other_ends_late() {
    let scratch = Scratch::new();
    let (input, output) = (scratch.path("input"), scratch.path("output"));
    for path in [&input, &output] {
        rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into()).unwrap();
    }
    let (receiver, url) = recv("tcp", &["--out", &output]);
    let sender = send(&url, &[&input]);
    fs::write(&input, "piped").unwrap();
    assert_eq!(fs::read(&output).unwrap(), b"piped");
    sender.success();
    receiver.success();
}
