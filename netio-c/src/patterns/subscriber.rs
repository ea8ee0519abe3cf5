//! Subscribing by tag.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use netio::pubsub::{Subscriber, SubscriberEvent, SubscriberOptions};
use netio::{Error, ErrorKind, Handle, Page};

use crate::base::args::{array, duration, non_null, string};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::{SignalsBlocked, assert_shared};
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::*;
use crate::events::handler::{Callback, netio_handler};
use crate::events::queue::output_event;
use crate::events::storage::{Describe, EventStorage};
use crate::events::tags::{netio_range_fn, netio_tag_range, parse_mode, tag_set, visit_ranges};
use crate::events::wakeup::QueueCallback;
use crate::patterns::directory::netio_directory;
use crate::runtime::address::{netio_address_fn, visit_addresses};
use crate::runtime::options::{netio_options, read_options};
use crate::runtime::reactor::netio_reactor;

/// Takes the messages of some tags from any number of publishers, which need not be there yet.
pub struct netio_subscriber {
    /// `callback` has a weak reference, through which it takes the events.
    subscriber: Arc<Subscriber>,
    callback: Option<QueueCallback>,
}

const _: () = assert_shared::<netio_subscriber>();

/// How long a close gives the reactor to report the links that its timeout has ended.
const REPORTING_TIME: Duration = Duration::from_secs(1);

impl netio_subscriber {
    fn new(
        handle: &Handle,
        options: &SubscriberOptions,
        callback: Option<Callback>,
    ) -> Result<netio_subscriber> {
        let subscriber = Arc::new(handle.subscriber_with(options)?);
        let callback = callback.map(|callback| {
            let weak = Arc::downgrade(&subscriber);
            let callback = QueueCallback::new(handle, callback, move || weak.upgrade()?.try_recv());
            subscriber.set_signal(callback.signal.clone());
            callback
        });
        Ok(netio_subscriber { subscriber, callback })
    }

    /// The subscriber, if the program takes its events itself.
    fn queue(&self) -> Result<&Subscriber> {
        if self.callback.is_some() {
            let message = c"the subscriber's events go to its handler";
            return Err(Failure::fixed(NETIO_INVALID_INPUT, message));
        }
        Ok(&self.subscriber)
    }

    /// Takes events until there can be no more, and returns the first error with which a link ended.
    fn close(&self, timeout: Duration) -> Result {
        let started = Instant::now();
        let time_left = || (timeout + REPORTING_TIME).saturating_sub(started.elapsed());
        let accept = |_: &Page| match self.callback {
            Some(_) => Ok(()),
            None => Err(Error::new(
                ErrorKind::PeerLost,
                "the subscriber closed with messages not taken",
            )),
        };
        self.subscriber.start_close(timeout);
        let mut first_error = None;
        loop {
            match self.subscriber.recv_storing(time_left(), accept) {
                Ok(event) => {
                    if let SubscriberEvent::Left { error: Some(error), .. } = &event {
                        first_error.get_or_insert_with(|| error.clone());
                    }
                    if let Some(callback) = &self.callback {
                        callback.deliver(event, time_left())?;
                    }
                }
                Err(error) => match error.kind() {
                    ErrorKind::PeerLost => first_error = first_error.or(Some(error)),
                    ErrorKind::Closed => return first_error.map_or(Ok(()), |it| Err(it.into())),
                    _ => return Err(error.into()),
                },
            }
        }
    }
}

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
            SubscriberEvent::BeginOfRun { publisher, run, info, late, .. } => {
                storage.set_peer(NETIO_EVENT_BEGIN_OF_RUN, publisher);
                storage.set_marker(NETIO_EVENT_BEGIN_OF_RUN, run, info);
                storage.event.late = late;
            }
            SubscriberEvent::EndOfRun { publisher, run, aborted, .. } => {
                storage.event.aborted =
                    aborted.map_or(ptr::null(), |cause| storage.keep_text(&cause));
                storage.set_peer(NETIO_EVENT_END_OF_RUN, publisher);
                storage.event.run = run;
            }
            SubscriberEvent::Left { publisher, error, .. } => {
                storage.set_left(publisher, error);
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
            SubscriberEvent::Found { address, name, tags, .. } => {
                storage.event.kind = NETIO_EVENT_FOUND;
                storage.event.name = storage.keep_text(&name);
                storage.set_address(&address);
                storage.set_tags(&tags);
            }
            SubscriberEvent::Withdrawn { address, .. } => {
                storage.event.kind = NETIO_EVENT_WITHDRAWN;
                storage.set_address(&address);
            }
            _ => {}
        }
    }
}

/// Makes a subscriber with a netio_mode, and no subscriptions yet. Its events wait to be taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_new(
    reactor: Option<&netio_reactor>,
    mode: i32,
    out: Option<&mut *mut netio_subscriber>,
) -> netio_status {
    netio_subscriber_open_with(reactor, mode, None, None, out)
}

/// As netio_subscriber_new, but the events go to the `on_event` of `handler`, not to an `inbox`.
/// They stop when the subscriber is freed, though a call that has begun may run until `release`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_with_handler(
    reactor: Option<&netio_reactor>,
    mode: i32,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_subscriber>,
) -> netio_status {
    match handler {
        Some(_) => netio_subscriber_open_with(reactor, mode, None, handler, out),
        None => create(out, || Err(Failure::null("handler"))),
    }
}

/// As netio_subscriber_with_handler, or if `handler` is NULL as netio_subscriber_new, with link
/// settings and the option replace. If that is "true", it is a successor: each publisher at once
/// ends its other links of the same name and mode.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_open_with(
    reactor: Option<&netio_reactor>,
    mode: i32,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_subscriber>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    create(out, || {
        let handle = &non_null!(reactor).handle;
        let chosen = read_options(options, |unread| {
            let mut chosen = SubscriberOptions::new(parse_mode(mode)?);
            chosen.settings = unread.settings()?;
            chosen.replace = unread.plain("replace")?.unwrap_or(chosen.replace);
            Ok(chosen)
        })?;
        netio_subscriber::new(handle, &chosen, callback.transpose()?)
    })
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_fd(
    subscriber: Option<&netio_subscriber>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(subscriber).queue()?.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_is_finished(
    subscriber: Option<&netio_subscriber>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(subscriber).queue()?.is_finished()))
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
        Ok(non_null!(subscriber).subscriber.subscribe(url, tag_set(tags)?)?)
    })
}

/// Subscribes to `tags` at every publisher that offers some of them in `directory`, now or later,
/// without waiting for any. Each is reported as NETIO_EVENT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_subscribe_in(
    subscriber: Option<&netio_subscriber>,
    directory: Option<&netio_directory>,
    tags: *const netio_tag_range,
    range_count: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes that many ranges.
        let tags = tag_set(unsafe { array(tags, range_count, "tags") }?)?;
        let _blocked = SignalsBlocked::new();
        Ok(non_null!(subscriber).subscriber.subscribe_in(non_null!(directory).0.clone(), tags)?)
    })
}

/// Calls `visit`, now and on this thread, with the tags given to netio_subscribe_in that nobody
/// offered when their directory was last read.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_each_unoffered(
    subscriber: Option<&netio_subscriber>,
    visit: netio_range_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| visit_ranges(&non_null!(subscriber).subscriber.unoffered(), visit, user))
}

/// Waits until no tag is unoffered. The error names those that are.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_wait_offered(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(subscriber).subscriber.wait_offered(duration(timeout_ns))?))
}

/// Calls `visit`, now and on this thread, with each publisher that it has a link with or tries.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_each_publisher(
    subscriber: Option<&netio_subscriber>,
    visit: netio_address_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| visit_addresses(non_null!(subscriber).subscriber.publishers(), visit, user))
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
        Ok(non_null!(subscriber).subscriber.unsubscribe(url, tag_set(tags)?)?)
    })
}

/// Waits until every publisher has confirmed every request so far, or one has refused us. A
/// confirmation travels behind the messages before it, so pages that are not taken delay it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_wait_confirmed(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(subscriber).subscriber.wait_confirmed(duration(timeout_ns))?))
}

/// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_try_recv(
    subscriber: Option<&netio_subscriber>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(subscriber).queue()?.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_recv(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(subscriber).queue()?.recv(duration(timeout_ns))?)))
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
        Ok(non_null!(subscriber).subscriber.disconnect(url, duration(timeout_ns))?)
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
        non_null!(subscriber).subscriber.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// As netio_subscriber_start_close, and waits until every link has ended. A handler gets the
/// remaining events first. Without one they are dropped, and a page among them does not count as
/// delivered: its link ends as lost, and this fails with NETIO_PEER_LOST.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_close(
    subscriber: Option<&netio_subscriber>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        let (own, timeout) = (non_null!(subscriber), duration(timeout_ns));
        // Unlike `recv`, this takes no event when it checks whether this thread may wait.
        if let Err(error) = own.subscriber.wait_confirmed(Duration::ZERO)
            && error.kind() == ErrorKind::WouldDeadlock
        {
            return Err(error.into());
        }
        match &own.callback {
            Some(callback) => callback.take_over(|| own.close(timeout)),
            None => own.close(timeout),
        }
    })
}

/// Frees a subscriber. Links with pages that were not taken end as lost.
#[unsafe(no_mangle)]
pub extern "C" fn netio_subscriber_free(subscriber: Option<Box<netio_subscriber>>) -> netio_status {
    free(subscriber)
}
