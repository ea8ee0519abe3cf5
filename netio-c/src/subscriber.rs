//! Subscribing by tag.

use std::ffi::c_char;
use std::ops::RangeInclusive;

use netio::pubsub::{Mode, Subscriber, SubscriberEvent, Tags};

use self::netio_mode::*;
use crate::boundary::{Failure, Result, array, create, free, give, guard, string, time};
use crate::event::netio_event;
use crate::event::netio_event_kind::*;
use crate::parcel::{Contents, Describe};
use crate::reactor::netio_reactor;
use crate::receive::take;
use crate::status::netio_status::{self, NETIO_INVALID_INPUT};

/// Takes the messages of some tags from any number of publishers, which need not be there yet.
pub struct netio_subscriber(Subscriber);

/// What happens when a subscriber falls behind.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_mode {
    /// The publisher is told NETIO_FULL.
    NETIO_LOSSLESS = 0,
    /// The publisher drops this subscriber's messages, and tells it how many.
    NETIO_LOSSY = 1,
}

impl From<Mode> for netio_mode {
    fn from(mode: Mode) -> netio_mode {
        if mode == Mode::Lossless { NETIO_LOSSLESS } else { NETIO_LOSSY }
    }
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

fn tag_set(ranges: &[netio_tag_range]) -> Result<Tags> {
    let checked = |&netio_tag_range { first, last }| {
        if first > last {
            let message = format!("the tags from {first} to {last} are the wrong way round");
            return Err(Failure::new(NETIO_INVALID_INPUT, message));
        }
        Ok(first..=last)
    };
    ranges.iter().map(checked).collect()
}

impl Describe for SubscriberEvent {
    fn describe(self, contents: &mut Contents) {
        match self {
            SubscriberEvent::Page(page) => contents.page(page),
            SubscriberEvent::Confirmed { publisher, request, .. } => {
                contents.about(NETIO_EVENT_CONFIRMED, publisher);
                contents.event.request = request;
            }
            SubscriberEvent::Dropped { publisher, messages, .. } => {
                contents.about(NETIO_EVENT_DROPPED, publisher);
                contents.event.dropped = messages;
            }
            SubscriberEvent::EndOfRun { publisher, run, .. } => {
                contents.about(NETIO_EVENT_END_OF_RUN, publisher);
                contents.event.run = run;
            }
            SubscriberEvent::Left { publisher, error, .. } => {
                let totals = publisher.totals().unwrap_or_default();
                contents.end(publisher, totals, error);
            }
            SubscriberEvent::Unreachable { address, error, .. } => {
                contents.event.kind = NETIO_EVENT_UNREACHABLE;
                contents.address(&address);
                contents.fail(&error);
            }
            SubscriberEvent::Gap { publisher, duration, .. } => {
                contents.about(NETIO_EVENT_GAP, publisher);
                contents.event.gap_ns = duration.as_nanos() as u64;
            }
            _ => {}
        }
    }
}

/// Makes a subscriber with a netio_mode, and no subscriptions yet.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_new(
    reactor: Option<&netio_reactor>,
    mode: i32,
    out: Option<&mut *mut netio_subscriber>,
) -> netio_status {
    create(out, || {
        let mut modes = [Mode::Lossless, Mode::Lossy].into_iter();
        let mode =
            modes.find(|known| netio_mode::from(*known) as i32 == mode).ok_or_else(|| {
                Failure::new(NETIO_INVALID_INPUT, format_args!("{mode} is not a netio_mode"))
            })?;
        Ok(netio_subscriber(need!(reactor).handle.subscriber(mode)))
    })
}

/// Asks the publisher at `url` for more tags, without waiting for it. `request`, which may be
/// NULL, gets the number that NETIO_EVENT_CONFIRMED will have or exceed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_subscribe(
    subscriber: Option<&netio_subscriber>,
    url: *const c_char,
    tags: *const netio_tag_range,
    range_count: usize,
    request: Option<&mut u64>,
) -> netio_status {
    give(request.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes a string and that many ranges.
        let (url, tags) = unsafe { (string(url, "url")?, array(tags, range_count, "tags")?) };
        Ok(need!(subscriber).0.subscribe(url, tag_set(tags)?)?)
    })
}

/// Gives up tags, as netio_subscribe asks for them. Their messages may come until the confirmation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_unsubscribe(
    subscriber: Option<&netio_subscriber>,
    url: *const c_char,
    tags: *const netio_tag_range,
    range_count: usize,
    request: Option<&mut u64>,
) -> netio_status {
    give(request.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes a string and that many ranges.
        let (url, tags) = unsafe { (string(url, "url")?, array(tags, range_count, "tags")?) };
        Ok(need!(subscriber).0.unsubscribe(url, tag_set(tags)?)?)
    })
}

/// Waits until every publisher has confirmed every request so far, or one has refused us. A
/// confirmation travels behind the messages before it, so pages that are not taken delay it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_wait_confirmed(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(need!(subscriber).0.wait_confirmed(time(timeout_ns))?))
}

/// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_try_recv(
    subscriber: Option<&netio_subscriber>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || Ok(need!(subscriber).0.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_recv(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    take(out, || Ok(Some(need!(subscriber).0.recv(time(timeout_ns))?)))
}

/// Forgets the publisher at `url` and its tags, and starts to close the link with it. What it has
/// accepted still comes, for up to the timeout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_subscriber_disconnect(
    subscriber: Option<&netio_subscriber>,
    url: *const c_char,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        Ok(need!(subscriber).0.disconnect(url, time(timeout_ns))?)
    })
}

/// Disconnects from every publisher for good. After the last event, netio_subscriber_recv fails
/// with NETIO_CLOSED.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_start_close(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        need!(subscriber).0.start_close(time(timeout_ns));
        Ok(())
    })
}

/// Frees a subscriber. Links with pages that were not taken end as lost.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_free(subscriber: Option<Box<netio_subscriber>>) -> netio_status {
    free(subscriber)
}
