//! A queue that several endpoints can share.

use std::ffi::c_int;
use std::os::fd::AsRawFd;

use netio::{Feed, Inbox};

use crate::base::args::{duration, non_null};
use crate::base::call::{create, free, output};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::queue::output_event;
use crate::runtime::reactor::netio_reactor;

/// A queue for the events of any number of listeners and senders of one reactor.
pub struct netio_inbox {
    inbox: Inbox,
    feed: Feed,
}

const _: () = assert_shared::<netio_inbox>();

impl netio_inbox {
    pub(crate) fn feed(&self) -> Feed {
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
        let (feed, inbox) = non_null!(reactor).handle.inbox();
        Ok(netio_inbox { inbox, feed })
    })
}

/// Takes the next event, or fails with NETIO_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_try_recv(
    inbox: Option<&netio_inbox>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(inbox).inbox.try_recv()))
}

/// Waits for the next event, or fails with NETIO_TIMED_OUT. An inbox outlasts its endpoints.
#[unsafe(no_mangle)]
pub extern "C" fn netio_inbox_recv(
    inbox: Option<&netio_inbox>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(inbox).inbox.recv(duration(timeout_ns))?)))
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
