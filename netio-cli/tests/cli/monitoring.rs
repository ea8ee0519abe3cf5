//! Metrics, the statistics file and the line on a terminal.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::harness::*;

pub fn get(place: &str, path: &str) -> (String, String) {
    let (mut stream, mut response) = (TcpStream::connect(place).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {place}\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.into(), body.into())
}

/// Checks the metrics of a running link, and returns them.
fn scrape_a_running_link() -> String {
    let (receiver, url) = recv("tcp", &["--metrics", "127.0.0.1:0", "--count-tags"]);
    let place = receiver.line("metrics on http://").replace("/metrics", "");
    let _silent = TcpStream::connect(&place).unwrap();
    assert!(get(&place, "/other").0.starts_with("HTTP/1.1 404"));
    let mut sender = send(&url, &["--size", "2", "--tag", "u8@0"]);
    sender.feed(b"\x07a\x07b\x09c");
    let value = |text: &str, name: &str, label: &str| {
        let line = text.lines().find(|line| line.starts_with(name) && line.contains(label))?;
        line.rsplit(' ').next()?.parse::<u64>().ok()
    };
    let scrape = || get(&place, "/metrics").1;
    until("all is counted", || value(&scrape(), "netio_received_bytes_total{", "") == Some(6));
    let text = scrape();
    assert_eq!(value(&text, "netio_peers ", ""), Some(1));
    assert_eq!(value(&text, "netio_received_messages_total{", "address=\"tcp://"), Some(3));
    assert_eq!(value(&text, "netio_tag_received_messages_total{", "tag=\"7\""), Some(2));
    sender.success();
    receiver.success();
    text
}

#[test]
fn metrics_show_a_running_link() {
    scrape_a_running_link();
}

#[test]
fn metrics_pass_promtool() {
    if tool("promtool").arg("--version").output().is_err() {
        skip("promtool is missing; scripts/test-tools fetches it");
    }
    let mut promtool = Process::start(tool("promtool").args(["check", "metrics"]));
    promtool.feed(scrape_a_running_link().as_bytes());
    promtool.success();
}

#[test]
fn the_statistics_file_has_rows_while_a_link_runs_and_one_at_its_end() {
    let scratch = Scratch::new();
    let (sending, receiving) = (scratch.path("send.csv"), scratch.path("recv.csv"));
    let (receiver, url) = recv("tcp", &["--stats-csv", &receiving, "--stats-interval", "20ms"]);
    let mut sender = send(&url, &["--size", "2", "--stats-csv", &sending]);
    sender.feed(b"abcde");
    until("there is a row", || fs::read_to_string(&receiving).unwrap().contains(",open,"));
    sender.success();
    receiver.success();
    for (path, messages, bytes) in
        [(sending, "delivered", "delivered_bytes"), (receiving, "received", "received_bytes")]
    {
        let text = fs::read_to_string(path).unwrap();
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
        assert!(rows.iter().all(|row| row.len() == rows[0].len()));
        let last = |name| rows[rows.len() - 1][rows[0].iter().position(|c| *c == name).unwrap()];
        assert_eq!([last("state"), last(messages), last(bytes)], ["closed", "3", "5"]);
    }
}

/// The command, on a terminal of its own.
pub struct Terminal(pub Process);

impl Terminal {
    pub fn run(arguments: &str) -> Terminal {
        if Command::new("script").arg("--version").output().is_err() {
            skip("script, which provides a terminal, is missing");
        }
        let (mut script, line) = (Command::new("script"), format!("exec '{NETIO}' {arguments}"));
        Terminal(Process::start(script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm")))
    }

    fn read_up_to(&mut self, end: &str) -> String {
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(end.as_bytes()) {
            let read = self.0.stdout.as_mut().unwrap().read_exact(&mut byte);
            assert!(read.is_ok(), "no {end:?} in {}", String::from_utf8_lossy(&seen));
            seen.extend(byte);
        }
        String::from_utf8_lossy(&seen[..seen.len() - end.len()]).into()
    }

    /// Waits until `start` is shown, and returns what follows it up to `end`.
    pub fn after(&mut self, start: &str, end: &str) -> String {
        self.read_up_to(start);
        self.read_up_to(end)
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_pipe_does_not() {
    let scratch = Scratch::new();
    let (path, pattern) = scratch.pattern();
    let (mut receiver, url) = recv("tcp", &["--name", "disk"]);
    let mut terminal = Terminal::run(&format!("send {url} '{path}' --repeat 20"));
    assert_eq!(terminal.after("% waiting for room at \"disk\" at ", ";"), url);
    receiver.expect_repeats(&pattern, |_| {});
    assert!(String::from_utf8_lossy(&terminal.0.exit(0).stdout).contains("sent 320 messages"));
    assert_eq!(receiver.success().stderr.lines().count(), 1);
}

#[test]
fn a_peers_text_cannot_forge_a_line_or_drive_the_terminal() {
    let scratch = Scratch::new();
    // The receiver names this file when it tells its sender why it gives up.
    let out = scratch.path("\x1b[2J\nforged");
    std::os::unix::fs::symlink("/dev/full", &out).unwrap();
    let (_receiver, url) = recv("tcp", &["--out", &out]);
    let sent = send(&url, &[&scratch.file("input", "data")]).exit(1);
    assert!(!sent.says(&[r"\u{1b}[2J\nforged", "No space"]).stderr.contains('\x1b'));
}
