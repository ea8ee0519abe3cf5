//! The live line on a terminal: what the command waits for, its counts and rates, and a bar if the
//! size is known.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::console;
use crate::summary::Summary;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows until it is dropped. The default shows nothing.
#[derive(Default)]
pub struct Progress(Option<Line>);

struct Line {
    /// Each refresh takes it, so a wait that is over disappears by itself.
    awaited: Arc<Mutex<Option<String>>>,
    _stop: mpsc::Sender<()>,
}

impl Progress {
    /// `sample` gives the messages and bytes so far. Shows nothing unless stderr is a terminal.
    pub fn start(
        total_bytes: Option<u64>,
        sample: impl Fn() -> (u64, u64) + Send + 'static,
    ) -> Progress {
        Progress(io::stderr().is_terminal().then(|| Line::start(total_bytes, sample)).flatten())
    }

    /// As `start`, with the summary's `messages` and `bytes`.
    pub fn of_summary(total_bytes: Option<u64>, summary: &Summary) -> Progress {
        let summary = summary.clone();
        Progress::start(total_bytes, move || (summary.count("messages"), summary.count("bytes")))
    }

    /// Shows what the command is waiting for. Call it once a tick for as long as that lasts.
    pub fn waiting_for(&self, what: impl FnOnce() -> String) {
        if let Some(line) = &self.0 {
            line.awaited.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(what);
        }
    }
}

impl Line {
    fn start(
        total_bytes: Option<u64>,
        sample: impl Fn() -> (u64, u64) + Send + 'static,
    ) -> Option<Line> {
        let (bar, template) = match total_bytes {
            Some(total) => (ProgressBar::new(total), "{bar:10} {percent:>3}% {wide_msg}"),
            None => (ProgressBar::no_length(), "{elapsed_precise} {wide_msg}"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template).ok()?);
        console::show(Some(bar.clone()));
        let (stop, stopped) = mpsc::channel();
        let line = Line { awaited: Arc::default(), _stop: stop };
        let awaited = line.awaited.clone();
        let refresh = move || {
            let (mut then, mut before) = (Instant::now(), sample());
            while stopped.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let (messages, bytes) = sample();
                let seconds = std::mem::replace(&mut then, Instant::now()).elapsed().as_secs_f64();
                let rate = |now: u64, before| (now.saturating_sub(before) as f64 / seconds) as u64;
                let (total, bytes_rate) = (ByteSize(bytes), ByteSize(rate(bytes, before.1)));
                let (count, count_rate) =
                    (HumanCount(messages), HumanCount(rate(messages, before.0)));
                let awaited = awaited.lock().unwrap_or_else(PoisonError::into_inner).take();
                bar.set_position(bytes);
                // A narrow terminal cuts off the end, so the most telling part comes first.
                bar.set_message(match awaited {
                    Some(what) if messages == before.0 => {
                        format!("waiting for {what}; {count} messages, {total}")
                    }
                    Some(what) => {
                        format!("{bytes_rate}/s, waiting for {what}; {count} messages, {total}")
                    }
                    None => format!("{total}, {bytes_rate}/s, {count} messages, {count_rate}/s"),
                });
                before = (messages, bytes);
            }
        };
        thread::Builder::new().name("progress".into()).spawn(refresh).ok()?;
        Some(line)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        console::show(None);
    }
}
