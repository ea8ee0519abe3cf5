//! Text for people: results, messages, the library's log, and the progress line.
//!
//! The reactor logs, and must not wait for a paused terminal or a full pipe. So log lines go to a
//! bounded backlog, which a thread of its own prints.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::SystemTime;
use std::{fmt, mem, thread};

use indicatif::ProgressBar;
use log::{Level, LevelFilter};

use crate::failure::{ALSO, Failure, Result};

const LONGEST_BACKLOG: usize = 1024;

struct Backlog {
    lines: Vec<String>,
    dropped: u64,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { lines: Vec::new(), dropped: 0 });
static LOGGED: Condvar = Condvar::new();
/// Whoever writes to stderr holds this.
static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);
/// The latest warnings, so that the error at the end need not repeat one.
static WARNINGS: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
/// Until then log lines wait, so that `listening on` can be the first line.
static RELEASED: Once = Once::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn print(progress: &Option<ProgressBar>, line: impl fmt::Display) {
    let line = format!("{line}\n");
    if line.contains("warn: ") {
        let mut warnings = lock(&WARNINGS);
        warnings.truncate(LONGEST_BACKLOG);
        warnings.push_front(line.clone());
    }
    // A closed stderr must not end a transfer.
    let print = || drop(io::stderr().write_all(line.as_bytes()));
    match progress {
        Some(progress) => progress.suspend(print),
        None => print(),
    }
}

fn print_backlog() {
    let progress = lock(&PROGRESS);
    let empty = Backlog { lines: Vec::new(), dropped: 0 };
    let Backlog { lines, dropped } = mem::replace(&mut *lock(&BACKLOG), empty);
    lines.iter().for_each(|line| print(&progress, line));
    if dropped > 0 {
        print(&progress, format_args!("warn: {dropped} log lines were dropped: stderr is slow"));
    }
}

/// Prints a line. It waits for stderr, so it is not for the reactor's thread.
pub fn say(line: impl fmt::Display) {
    if RELEASED.is_completed() {
        print_backlog();
    }
    print(&lock(&PROGRESS), line);
}

/// Prints a command's result on stdout. A reader that has seen enough, like `head`, is no failure.
pub fn print_result(text: &str) -> Result {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(Failure::during("write to", "stdout")),
    }
}

/// As [`say`], for something that went wrong and does not stop the command.
pub fn warn(text: impl fmt::Display) {
    say(format_args!("warn: {text}"));
}

/// Prints why the command failed, less the reasons that a warning has given already.
pub fn error(message: &str) {
    let warnings = lock(&WARNINGS).clone();
    let is_new = |reason: &&str| !warnings.iter().any(|warning| warning.contains(reason));
    match Vec::from_iter(message.split(ALSO).filter(is_new)).join(ALSO) {
        new if new.is_empty() => say("error: failed, for the reason in the warning above"),
        new => say(format_args!("error: {new}")),
    }
}

/// Prints the log lines that have waited, and lets later ones through.
pub fn release() {
    print_backlog();
    RELEASED.call_once(|| {
        // Without the thread, the lines still come out with the next `say`.
        let _ = thread::Builder::new().name("log".into()).spawn(|| {
            loop {
                drop(LOGGED.wait_while(lock(&BACKLOG), |backlog| backlog.lines.is_empty()));
                print_backlog();
            }
        });
    });
}

/// Keeps `progress` below all other lines, and clears the one before it.
pub fn show(progress: Option<ProgressBar>) {
    if let Some(old) = mem::replace(&mut *lock(&PROGRESS), progress) {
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
            let mut line = format!("{}: {}", record.level().as_str().to_lowercase(), record.args());
            if log::max_level() > LevelFilter::Warn {
                line = format!("{} {line}", humantime::format_rfc3339_millis(SystemTime::now()));
            }
            let mut backlog = lock(&BACKLOG);
            match backlog.lines.len() < LONGEST_BACKLOG {
                true => backlog.lines.push(line),
                false => backlog.dropped += 1,
            }
            LOGGED.notify_one();
        }
    }

    fn flush(&self) {}
}
