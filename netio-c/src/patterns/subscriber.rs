//! Subscribing by tag.

use std::ffi::c_char;
use std::time::{Duration, Instant};

use netio::pubsub::{Mode, Subscriber, SubscriberEvent};
use netio::{Error, ErrorKind, Page};

use crate::base::args::{array, duration, non_null, string};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::events::tags::{netio_mode, netio_tag_range, tag_set};
use crate::runtime::reactor::netio_reactor;

/// Takes the messages of some tags from any number of publishers, which need not be there yet.
pub struct netio_subscriber(Subscriber);

const _: () = assert_shared::<netio_subscriber>();

impl Describe for SubscriberEvent {
    fn describe(self, storage: &mut EventStorage) {
        match self {
            SubscriberEvent::Page(page) => storage.set_page(page),
            SubscriberEvent::Confirmed { publisher, request, .. } => {
                storage.set_peer(NETIO_EVENT_CONFIRMED, publisher);
                storage.event.request = request;
            }
            SubscriberEvent::Dropped { publisher, messages, .. } => {
                storage.set_peer(NETIO_EVENT_DROPPED, publisher);
                storage.event.dropped = messages;
            }
            SubscriberEvent::EndOfRun { publisher, run, .. } => {
                storage.set_peer(NETIO_EVENT_END_OF_RUN, publisher);
                storage.event.run = run;
            }
            SubscriberEvent::Left { publisher, error, .. } => {
                let totals = publisher.totals().unwrap_or_default();
                storage.set_link_end(publisher, totals, error);
            }
            SubscriberEvent::Unreachable { address, error, .. } => {
                storage.event.kind = NETIO_EVENT_UNREACHABLE;
                storage.set_address(&address);
                storage.set_error(&error);
            }
            SubscriberEvent::Gap { publisher, duration, .. } => {
                storage.set_peer(NETIO_EVENT_GAP, publisher);
                storage.event.gap_ns = duration.as_nanos() as u64;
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
        Ok(netio_subscriber(non_null!(reactor).handle.subscriber(mode)))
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
    output(request.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes a string and that many ranges.
        let (url, tags) = unsafe { (string(url, "url")?, array(tags, range_count, "tags")?) };
        Ok(non_null!(subscriber).0.subscribe(url, tag_set(tags)?)?)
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
    output(request.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes a string and that many ranges.
        let (url, tags) = unsafe { (string(url, "url")?, array(tags, range_count, "tags")?) };
        Ok(non_null!(subscriber).0.unsubscribe(url, tag_set(tags)?)?)
    })
}

/// Waits until every publisher has confirmed every request so far, or one has refused us. A
/// confirmation travels behind the messages before it, so pages that are not taken delay it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_wait_confirmed(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(subscriber).0.wait_confirmed(duration(timeout_ns))?))
}

/// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_try_recv(
    subscriber: Option<&netio_subscriber>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(subscriber).0.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_recv(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(subscriber).0.recv(duration(timeout_ns))?)))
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
        Ok(non_null!(subscriber).0.disconnect(url, duration(timeout_ns))?)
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
        non_null!(subscriber).0.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_subscriber_start_close, and waits until every link has ended. It drops the events that
/// have not been taken. A page among them does not count as delivered: its link ends as lost, and
/// this fails with NETIO_PEER_LOST.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_close(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| close(&non_null!(subscriber).0, duration(timeout_ns)))
}

/// How long `close` gives the reactor to report the links that the timeout has ended.
const REPORTING_TIME: Duration = Duration::from_secs(1);

fn close(subscriber: &Subscriber, timeout: Duration) -> Result {
    // Unlike `recv`, this takes no event when it checks whether this thread may wait.
    if let Err(error) = subscriber.wait_confirmed(Duration::ZERO)
        && error.kind() == ErrorKind::WouldDeadlock
    {
        return Err(error.into());
    }
    let started = Instant::now();
    subscriber.start_close(timeout);
    let refuse = |_: &Page| {
        Err(Error::new(ErrorKind::PeerLost, "the subscriber closed with messages not taken"))
    };
    let mut first_error = None;
    loop {
        let left = (timeout + REPORTING_TIME).saturating_sub(started.elapsed());
        match subscriber.recv_storing(left, refuse) {
            Ok(SubscriberEvent::Left { error, .. }) => first_error = first_error.or(error),
            Ok(_) => {}
            Err(error) => match error.kind() {
                ErrorKind::PeerLost => first_error = first_error.or(Some(error)),
                ErrorKind::Closed => return first_error.map_or(Ok(()), |error| Err(error.into())),
                _ => return Err(error.into()),
            },
        }
    }
}

/// Frees a subscriber. Links with pages that were not taken end as lost.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_free(subscriber: Option<Box<netio_subscriber>>) -> netio_status {
    free(subscriber)
}
