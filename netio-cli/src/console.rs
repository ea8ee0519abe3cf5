//! Everything that goes to stderr: lines for people, the library's log, and the progress line.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;
use log::{Level, LevelFilter};

struct Console {
    /// Log lines that wait, so that `listening on` can be the first line.
    held: Option<Vec<String>>,
    progress: Option<ProgressBar>,
}

static CONSOLE: Mutex<Console> = Mutex::new(Console { held: Some(Vec::new()), progress: None });

fn with<T>(action: impl FnOnce(&mut Console) -> T) -> T {
    action(&mut CONSOLE.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Console {
    fn print(&self, line: &str) {
        // A closed stderr must not end a transfer.
        let print = || drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
        match &self.progress {
            Some(progress) => progress.suspend(print),
            None => print(),
        }
    }
}

/// Prints a line, and then any log lines that were held.
pub fn say(line: impl fmt::Display) {
    with(|console| console.print(&line.to_string()));
    release();
}

/// Lets log lines through from now on.
pub fn release() {
    with(|console| console.held.take().iter().flatten().for_each(|line| console.print(line)));
}

/// Keeps `progress` below all other lines, and clears the one before it.
pub fn show(progress: Option<ProgressBar>) {
    if let Some(old) = with(|console| std::mem::replace(&mut console.progress, progress)) {
        old.finish_and_clear();
    }
}

pub fn start_logging(verbosity: u8) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(match verbosity {
            0 => LevelFilter::Warn,
            1 => LevelFilter::Info,
            _ => LevelFilter::Debug,
        });
    }
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("netio") || metadata.level() <= Level::Warn
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let line = format!("{}: {}", record.level().as_str().to_lowercase(), record.args());
            with(|console| match &mut console.held {
                Some(held) => held.push(line),
                None => console.print(&line),
            });
        }
    }

    fn flush(&self) {}
}
