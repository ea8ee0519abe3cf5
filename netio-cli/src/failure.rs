//! Why a command failed, and the exit code that says so.

use std::fmt;
use std::time::Duration;

use netio::ErrorKind;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// The longest that any wait may go without a look at signals and at the link.
pub const TICK: Duration = Duration::from_millis(100);

/// Stands between the reasons of a failure that has several.
pub const ALSO: &str = "; also ";

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    pub exit_code: u8,
}

impl Failure {
    /// The work failed, or something is unconfirmed.
    pub fn new(message: impl fmt::Display) -> Failure {
        Failure { message: message.to_string(), exit_code: 1 }
    }

    /// The command line or the settings are wrong.
    pub fn usage(message: impl fmt::Display) -> Failure {
        Failure { message: message.to_string(), exit_code: 2 }
    }

    /// Two things went wrong, unless they are one and the same.
    pub fn joined(first: Failure, second: Failure) -> Failure {
        match first.message.contains(&second.message) {
            true => first,
            false => Failure::new(format_args!("{}{ALSO}{}", first.message, second.message)),
        }
    }

    /// For `map_err`, as in `Failure::during("read", path.display())`.
    pub fn during<E: fmt::Display>(
        verb: &'static str,
        what: impl fmt::Display,
    ) -> impl Fn(E) -> Failure {
        move |cause| Failure::new(format_args!("cannot {verb} {what}: {cause}"))
    }
}

impl From<netio::Error> for Failure {
    fn from(error: netio::Error) -> Failure {
        match error.kind() {
            ErrorKind::InvalidAddress | ErrorKind::InvalidConfig => Failure::usage(error),
            _ => Failure::new(error),
        }
    }
}
