//! Sets of tags and a subscriber's mode, as calls and events give them.

use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;

use netio::pubsub::{Mode, Tags};

use self::netio_mode::{NETIO_LATEST, NETIO_LOSSLESS, NETIO_LOSSY};
use crate::base::args::{non_null, string};
use crate::base::call::{output, write_list};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};

/// What happens when a subscriber falls behind.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_mode {
    /// The publisher is told NETIO_FULL.
    NETIO_LOSSLESS = 0,
    /// The publisher drops this subscriber's messages, and tells it how many.
    NETIO_LOSSY = 1,
    /// As NETIO_LOSSY, but a new message replaces the one of its tag that still waits.
    NETIO_LATEST = 2,
}

impl From<Mode> for netio_mode {
    fn from(mode: Mode) -> netio_mode {
        match mode {
            Mode::Lossless => NETIO_LOSSLESS,
            Mode::Latest => NETIO_LATEST,
            _ => NETIO_LOSSY,
        }
    }
}

/// Checks a number that C passed as a `netio_mode`.
pub(crate) fn parse_mode(number: i32) -> Result<Mode> {
    let mut all = [Mode::Lossless, Mode::Lossy, Mode::Latest].into_iter();
    all.find(|mode| netio_mode::from(*mode) as i32 == number).ok_or_else(|| {
        Failure::new(NETIO_INVALID_INPUT, format_args!("{number} is not a netio_mode"))
    })
}

/// The tags from `first` to `last`, both included. {0, UINT64_MAX} is all of them.
#[repr(C)]
pub struct netio_tag_range {
    first: u64,
    last: u64,
}

impl From<RangeInclusive<u64>> for netio_tag_range {
    fn from(range: RangeInclusive<u64>) -> netio_tag_range {
        netio_tag_range { first: *range.start(), last: *range.end() }
    }
}

pub(crate) fn tag_set(ranges: &[netio_tag_range]) -> Result<Tags> {
    let checked = |&netio_tag_range { first, last }| {
        if first > last {
            let message = format!("the tags from {first} to {last} are the wrong way round");
            return Err(Failure::new(NETIO_INVALID_INPUT, message));
        }
        Ok(first..=last)
    };
    ranges.iter().map(checked).collect()
}

/// Takes one range of a set, which is borrowed until this returns.
pub type netio_range_fn = Option<extern "C" fn(user: *mut c_void, range: *const netio_tag_range)>;

pub(crate) fn visit_ranges(tags: &Tags, visit: netio_range_fn, user: *mut c_void) -> Result {
    let visit = non_null!(visit);
    tags.ranges().for_each(|range| visit(user, &range.into()));
    Ok(())
}

/// Reads "all", or a list such as "1,5-9,0x1f", into the fewest ranges, and gives their number. A
/// `capacity` of one more than the commas is always enough, and too little gives NETIO_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_tags_parse(
    text: *const c_char,
    ranges: *mut netio_tag_range,
    capacity: usize,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || {
        // SAFETY: it is a C string or null.
        let tags: Tags = unsafe { string(text, "text") }?.parse()?;
        // SAFETY: C passes room for `capacity` ranges.
        unsafe { write_list(ranges, capacity, "ranges", tags.ranges().map(Into::into)) }
    })
}
