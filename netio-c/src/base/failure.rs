//! A failed call's code and message, and each thread's last failure.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt;

use netio::{Error, ErrorKind, SendError};

use crate::base::status::netio_status::{self, *};

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// A status code and its message. Frequent refusals use `fixed`, which allocates nothing.
pub(crate) struct Failure {
    pub status: netio_status,
    pub message: Cow<'static, CStr>,
    pub remote_code: u16,
}

impl Failure {
    pub fn new(status: netio_status, message: impl fmt::Display) -> Failure {
        Failure { status, message: c_string(message).into(), remote_code: 0 }
    }

    pub const fn fixed(status: netio_status, message: &'static CStr) -> Failure {
        Failure { status, message: Cow::Borrowed(message), remote_code: 0 }
    }

    #[cold]
    pub fn null(name: &str) -> Failure {
        Failure::new(NETIO_NULL_POINTER, format_args!("{name} is NULL"))
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Failure {
        match error.kind() {
            // A readout may get this error for every fragment, so its message is not formatted.
            ErrorKind::NoSubscribers => SendError::NoSubscribers.into(),
            kind => Failure {
                remote_code: error.remote_code().unwrap_or(0),
                ..Failure::new(kind.into(), error)
            },
        }
    }
}

impl From<SendError> for Failure {
    #[cold]
    fn from(refusal: SendError) -> Failure {
        match refusal {
            SendError::Full => Failure::fixed(NETIO_FULL, c"the link is full"),
            SendError::NotConnected => {
                Failure::fixed(NETIO_NOT_CONNECTED, c"the peer has not answered yet")
            }
            SendError::NoSubscribers => {
                Failure::fixed(NETIO_NO_SUBSCRIBERS, c"nobody is subscribed to the tag")
            }
            other => Error::from(other).into(),
        }
    }
}

thread_local! {
    static LAST_FAILURE: RefCell<Failure> = const { RefCell::new(Failure::fixed(NETIO_OK, c"")) };
}

/// Reads this thread's last failure. Gives `None` in the destructors of C++ statics, which run
/// after thread-local variables have been destroyed.
pub(crate) fn last_failure<T>(read: impl FnOnce(&Failure) -> T) -> Option<T> {
    LAST_FAILURE.try_with(|last| read(&last.borrow())).ok()
}

/// Makes `failure` this thread's last one, and returns its code.
#[cold]
pub(crate) fn record(failure: Failure) -> netio_status {
    let status = failure.status;
    let _ = LAST_FAILURE.try_with(|last| last.replace(failure));
    status
}

/// Formats text for C. A NUL in it becomes `\0`.
pub(crate) fn c_string(text: impl fmt::Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// The message of this thread's last failed call: the operation, the address, the cause and, if
/// known, the remedy. It is never NULL, and lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn netio_last_error() -> *const c_char {
    last_failure(|failure| failure.message.as_ptr()).unwrap_or(c"the thread is ending".as_ptr())
}

/// The server's own code, if this thread's last failed call gave NETIO_REMOTE. Otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn netio_last_remote_code() -> u16 {
    last_failure(|failure| failure.remote_code).unwrap_or(0)
}
