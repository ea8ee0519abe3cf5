//! Passes the library's log to a C function.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::{OnceLock, PoisonError, RwLock};

use log::{Level, LevelFilter, Log, Metadata, Record};

use self::netio_log_level::*;
use crate::base::args::non_null;
use crate::base::call::guard;
use crate::base::failure::{Failure, c_string};
use crate::base::status::netio_status::{self, *};
use crate::base::user_data::UserData;

/// How much a line of the log matters.
#[repr(i32)]
pub enum netio_log_level {
    NETIO_LOG_OFF = 0,
    NETIO_LOG_ERROR = 1,
    NETIO_LOG_WARN = 2,
    NETIO_LOG_INFO = 3,
    NETIO_LOG_DEBUG = 4,
    NETIO_LOG_TRACE = 5,
}

/// Takes one line of the log, with no newline. It may run on several threads at once, and must
/// not call netio.
pub type netio_log_fn =
    Option<extern "C" fn(user: *mut c_void, level: netio_log_level, line: *const c_char)>;

struct Logger(RwLock<Option<(netio_log_fn, UserData)>>);

static LOGGER: Logger = Logger(RwLock::new(None));

thread_local!(static LOGGING: Cell<bool> = const { Cell::new(false) });

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let level = match record.level() {
            Level::Error => NETIO_LOG_ERROR,
            Level::Warn => NETIO_LOG_WARN,
            Level::Info => NETIO_LOG_INFO,
            Level::Debug => NETIO_LOG_DEBUG,
            Level::Trace => NETIO_LOG_TRACE,
        };
        let line = c_string(record.args());
        if LOGGING.replace(true) {
            return;
        }
        if let Some((Some(write), user)) = &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
            write(user.pointer(), level, line.as_ptr());
        }
        LOGGING.set(false);
    }

    fn flush(&self) {}
}

/// Passes the process's log, up to a netio_log_level, to `write`. The log is off at the start.
/// `write` may be NULL with NETIO_LOG_OFF. When this returns, the earlier function is not running
/// and will not run again.
#[unsafe(no_mangle)]
pub extern "C" fn netio_set_log(
    level: i32,
    write: netio_log_fn,
    user: *mut c_void,
) -> netio_status {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    guard(|| {
        let filter =
            LevelFilter::iter().find(|filter| *filter as i32 == level).ok_or_else(|| {
                Failure::new(NETIO_INVALID_INPUT, format_args!("{level} is not a netio_log_level"))
            })?;
        if level != NETIO_LOG_OFF as i32 {
            non_null!(write);
        }
        if LOGGING.get() {
            return Err(Failure::fixed(NETIO_WOULD_DEADLOCK, c"the log's function called netio"));
        }
        if !INSTALLED.get_or_init(|| log::set_logger(&LOGGER).is_ok()) {
            return Err(Failure::fixed(NETIO_IN_USE, c"Rust code in this program has the log"));
        }
        let mut sink = LOGGER.0.write().unwrap_or_else(PoisonError::into_inner);
        *sink = Some((write, UserData::new(user, None)));
        log::set_max_level(filter);
        Ok(())
    })
}
