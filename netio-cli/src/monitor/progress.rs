//! The live line on a terminal: a bar if the size is known, and otherwise counts and rates.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::console;

const REFRESH: Duration = Duration::from_millis(500);

/// Shows until it is dropped.
pub struct Progress {
    _stop: mpsc::Sender<()>,
}

impl Progress {
    /// `sample` gives the messages and bytes so far. `None` unless stderr is a terminal.
    pub fn start(
        total_bytes: Option<u64>,
        sample: impl Fn() -> (u64, u64) + Send + 'static,
    ) -> Option<Progress> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let (bar, template) = match total_bytes {
            Some(total) => (ProgressBar::new(total), "{bar:16} {percent:>3}% {wide_msg}"),
            None => (ProgressBar::no_length(), "{elapsed_precise} {wide_msg}"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template).ok()?);
        console::show(Some(bar.clone()));
        let (stop, stopped) = mpsc::channel();
        let refresh = move || {
            let (mut then, mut before) = (Instant::now(), sample());
            while stopped.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let (messages, bytes) = sample();
                let seconds = std::mem::replace(&mut then, Instant::now()).elapsed().as_secs_f64();
                let rate = |now: u64, before| (now.saturating_sub(before) as f64 / seconds) as u64;
                bar.set_position(bytes);
                bar.set_message(format!(
                    "{}, {}/s, {} messages, {}/s",
                    ByteSize(bytes),
                    ByteSize(rate(bytes, before.1)),
                    HumanCount(messages),
                    HumanCount(rate(messages, before.0)),
                ));
                before = (messages, bytes);
            }
        };
        thread::Builder::new().name("progress".into()).spawn(refresh).ok()?;
        Some(Progress { _stop: stop })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        console::show(None);
    }
}
