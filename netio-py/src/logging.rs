//! The library's log, written to a pipe that `_logging.py` reads. A pipe needs neither the GIL nor
//! a lock, and a full one costs lines but never holds up the reactor.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

/// A write up to this long is whole or not at all.
const PIPE_BUF: usize = 4096;

struct Pipe {
    descriptor: AtomicI32,
    lost: AtomicU64,
}

static PIPE: Pipe = Pipe { descriptor: AtomicI32::new(-1), lost: AtomicU64::new(0) };

/// `descriptor` does not block, and is never closed. `level` is one of Python's.
#[pyfunction]
pub fn log_to(descriptor: i32, level: i32) {
    PIPE.descriptor.store(descriptor, Ordering::Relaxed);
    let _ = log::set_logger(&PIPE);
    log::set_max_level(if level <= 10 { LevelFilter::Debug } else { LevelFilter::Info });
}

impl Pipe {
    /// Each entry is Python's level, a blank, the text and a zero.
    #[allow(unsafe_code)]
    fn write(&self, level: u8, text: &std::fmt::Arguments<'_>) -> bool {
        let descriptor = self.descriptor.load(Ordering::Relaxed);
        let mut entry = format!("{level} {text}").replace('\0', " ").into_bytes();
        entry.truncate(PIPE_BUF - 1);
        entry.push(0);
        // SAFETY: the caller of `log_to` keeps it open.
        descriptor >= 0
            && rustix::io::write(unsafe { BorrowedFd::borrow_raw(descriptor) }, &entry).is_ok()
    }
}

impl Log for Pipe {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let level = match record.level() {
            Level::Error => 40,
            Level::Warn => 30,
            Level::Info => 20,
            Level::Debug | Level::Trace => 10,
        };
        let lost = self.lost.swap(0, Ordering::Relaxed);
        if lost > 0 && !self.write(30, &format_args!("{lost} lines of the log were lost")) {
            self.lost.fetch_add(lost, Ordering::Relaxed);
        }
        if !self.write(level, record.args()) {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn flush(&self) {}
}
