//! A queue that several endpoints can share.

use std::ffi::c_int;
use std::os::fd::AsRawFd;

use netio::Inbox;

use crate::base::args::{duration, non_null};
use crate::base::call::{create, free, output};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::queue::output_described;
use crate::events::queued::{InboxFeed, Queued};
use crate::runtime::reactor::netio_reactor;

/// A queue for the events of any number of one reactor's listeners, senders, publishers,
/// dispatchers, sources, coordinators and RPC clients.
pub struct netio_inbox {
    inbox: Inbox<Queued>,
    feed: InboxFeed,
}

const _: () = assert_shared::<netio_inbox>();

impl netio_inbox {
    pub(crate) fn feed(&self) -> InboxFeed {
        self.feed.clone()
    }
}

/// Makes an inbox, to name in a netio_handler. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_new(
    reactor: Option<&netio_reactor>,
    out: Option<&mut *mut netio_inbox>,
) -> netio_status {
    create(out, || {
        let (feed, inbox) = non_null!(reactor).handle.bounded_inbox(Queued::page);
        Ok(netio_inbox { inbox, feed: InboxFeed(feed) })
    })
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_try_recv(
    inbox: Option<&netio_inbox>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_described(out, || Ok(non_null!(inbox).inbox.try_recv().map(Queued::into_event)))
}

/// Waits for the next event, or fails with NETIO_TIMED_OUT. An inbox outlasts its endpoints.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_recv(
    inbox: Option<&netio_inbox>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_described(out, || {
        Ok(Some(non_null!(inbox).inbox.recv(duration(timeout_ns))?.into_event()))
    })
}

/// Frees an inbox. A link whose page can no longer be taken ends, so that its sender knows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_free(inbox: Option<Box<netio_inbox>>) -> netio_status {
    free(inbox)
}

/// A descriptor for poll or epoll, level- or edge-triggered. When it is readable, call the queue's
/// try_recv until that gives NETIO_EMPTY. Do not read or close it: it is the queue's. It stays
/// readable once the queue is finished, which an inbox never is.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_fd(
    inbox: Option<&netio_inbox>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(inbox).inbox.descriptor()?.as_raw_fd()))
}
