//! Words for whom a role was waiting for, when a wait or a close ran out of time.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

/// The most parties that one clause names.
const MOST_NAMED: usize = 8;

/// An error that says `late`, and then each of a role's holdups.
pub fn timed_out(late: impl Display, holdups: &[String]) -> Error {
    let cause = holdups.iter().fold(late.to_string(), |text, holdup| format!("{text}; {holdup}"));
    Error::new(ErrorKind::TimedOut, cause)
}

/// A clause such as "sources 1, 4 have not joined", unless there are no `parties`.
pub fn name_some(noun: &str, parties: &[impl Display], state: &str) -> Option<String> {
    let names = Vec::from_iter(parties.iter().take(MOST_NAMED).map(ToString::to_string)).join(", ");
    Some(match parties.len() {
        0 => return None,
        1 => format!("{noun} {names} has {state}"),
        2..=MOST_NAMED => format!("{noun}s {names} have {state}"),
        count => format!("{noun}s {names} and {} more have {state}", count - MOST_NAMED),
    })
}
