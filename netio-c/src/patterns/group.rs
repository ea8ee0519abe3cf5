//! A full mesh of known members, which push messages to each other and share buffers.

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::AsRawFd;

use netio::group::{Buffer, Group, GroupEvent, Membership, Traffic};
use netio::{Inbox, SendError};

use crate::base::args::{array, bytes, check_extent, duration, non_null, string};
use crate::base::call::{create, create_string, free, guard, output, write_list, write_sized};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_EMPTY, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::events::event::netio_event;
use crate::events::event::netio_event_kind::{self, *};
use crate::events::handler::{Callback, netio_event_fn, netio_handler};
use crate::events::queue::output_event;
use crate::events::reference::EventRef;
use crate::events::storage::{Describe, EventStorage};
use crate::memory::region_handle::netio_region_handle;
use crate::patterns::remote::netio_exposed;
use crate::runtime::options::{link_options, netio_options};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// Our place in a group.
pub struct netio_group {
    group: Group,
    /// `None` if a callback takes the events.
    inbox: Option<Inbox<GroupEvent>>,
}

const _: () = assert_shared::<netio_group>();

impl netio_group {
    fn inbox(&self) -> Result<&Inbox<GroupEvent>> {
        let message = c"the group's events go to its handler";
        self.inbox.as_ref().ok_or(Failure::fixed(NETIO_INVALID_INPUT, message))
    }

    /// The group, if `rank` is another member's.
    #[inline]
    fn with_other(&self, rank: u32) -> Result<&Group> {
        if rank >= self.group.size() || rank == self.group.rank() {
            let message = format!("rank {rank} is not another member of {:?}", self.group);
            return Err(Failure::new(NETIO_INVALID_INPUT, message));
        }
        Ok(&self.group)
    }
}

/// Payload bytes that have passed between us and one member, over all its links. It may grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct netio_traffic {
    /// In messages that have left our pages.
    submitted_bytes: u64,
    /// In those that the member has confirmed.
    delivered_bytes: u64,
    /// In messages from the member.
    received_bytes: u64,
    /// In our finished reads of its memory.
    read_bytes: u64,
    /// In our finished writes to its memory.
    written_bytes: u64,
}

impl From<Traffic> for netio_traffic {
    fn from(traffic: Traffic) -> netio_traffic {
        netio_traffic {
            submitted_bytes: traffic.submitted_bytes,
            delivered_bytes: traffic.delivered_bytes,
            received_bytes: traffic.received_bytes,
            read_bytes: traffic.read_bytes,
            written_bytes: traffic.written_bytes,
        }
    }
}

/// NETIO_NO_RANK in the header.
const NO_RANK: u32 = u32::MAX;

impl Describe for GroupEvent {
    fn describe(self, storage: &mut EventStorage) {
        storage.event.rank = match self {
            GroupEvent::Joined { rank, peer, .. } => {
                storage.set_peer(NETIO_EVENT_CONNECTED, peer);
                rank
            }
            GroupEvent::Page { rank, page, .. } => {
                storage.set_page(page);
                rank
            }
            GroupEvent::Writable { rank, .. } => {
                storage.event.kind = NETIO_EVENT_WRITABLE;
                rank
            }
            GroupEvent::Registered(buffer) => set_buffer(storage, NETIO_EVENT_REGISTERED, buffer),
            GroupEvent::Unregistered(buffer) => {
                set_buffer(storage, NETIO_EVENT_UNREGISTERED, buffer)
            }
            GroupEvent::Returned { peer, key, delivered, .. } => {
                storage.set_returned(peer.into(), key, delivered);
                NO_RANK
            }
            GroupEvent::Left { rank, totals, error, .. } => {
                storage.set_totals(totals, error);
                rank
            }
            GroupEvent::Refused { rank, error, .. } => {
                storage.event.kind = NETIO_EVENT_REFUSED;
                storage.set_error(&error);
                rank.unwrap_or(NO_RANK)
            }
            _ => 0,
        };
    }
}

/// Returns the owner's rank.
fn set_buffer(storage: &mut EventStorage, kind: netio_event_kind, buffer: Buffer) -> u32 {
    let Buffer { rank, id, handle, owner, .. } = buffer;
    storage.set_peer(kind, owner);
    storage.event.buffer_id = id;
    storage.event.handle = storage.attach(netio_region_handle::from(handle));
    rank
}

/// Takes the place of `rank` in the group `id`, whose other members need not be there yet. `urls`
/// has every member's address, in order of rank. We listen at our own, and reach out to those
/// before it. `handler` has `on_event`, not `inbox`, or is NULL to queue the events in the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_join(
    reactor: Option<&netio_reactor>,
    id: u64,
    rank: u32,
    urls: *const *const c_char,
    url_count: usize,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_group>,
) -> netio_status {
    // SAFETY: the caller's promise.
    unsafe { netio_group_join_with(reactor, id, rank, urls, url_count, None, handler, out) }
}

/// As netio_group_join, with link settings for every member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_join_with(
    reactor: Option<&netio_reactor>,
    id: u64,
    rank: u32,
    urls: *const *const c_char,
    url_count: usize,
    options: Option<&netio_options>,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_group>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    create(out, || {
        let handle = &non_null!(reactor).handle;
        // SAFETY: C passes that many pointers, and each is a C string or null.
        let urls =
            unsafe { array(urls, url_count, "urls")?.iter().map(|url| string(*url, "a URL")) };
        let membership = Membership::new(id, rank, urls.collect::<Result<Vec<_>>>()?)?;
        let membership = membership.with_settings(link_options(options)?.settings);
        Ok(match callback.transpose()? {
            Some(mut callback) => {
                let group = handle.join_group_with(membership, move |it| callback.deliver(it))?;
                netio_group { group, inbox: None }
            }
            None => {
                let (group, inbox) = handle.join_group(membership)?;
                netio_group { group, inbox: Some(inbox) }
            }
        })
    })
}

/// Our rank.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_rank(
    group: Option<&netio_group>,
    out: Option<&mut u32>,
) -> netio_status {
    output(out, NO_RANK, || Ok(non_null!(group).group.rank()))
}

/// The number of ranks, ours included.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_size(
    group: Option<&netio_group>,
    out: Option<&mut u32>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(group).group.size()))
}

/// Where we really listen: with port 0, the port that we were given. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_address(
    group: Option<&netio_group>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(group).group.address()))
}

/// Writes the ranks of the other members that are here now, in order, and gives their number. A
/// `capacity` of the group's size is always enough, and too little gives NETIO_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_members(
    group: Option<&netio_group>,
    ranks: *mut u32,
    capacity: usize,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || {
        let members = non_null!(group).group.members();
        // SAFETY: C passes room for `capacity` ranks.
        unsafe { write_list(ranks, capacity, "ranks", members.into_iter()) }
    })
}

/// The link to a member, for netio_peer_sender and for remote memory. Fails with
/// NETIO_NOT_CONNECTED while the member is not here. Free with netio_peer_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_peer(
    group: Option<&netio_group>,
    rank: u32,
    out: Option<&mut *mut netio_peer>,
) -> netio_status {
    create(out, || {
        let peer = non_null!(group).with_other(rank)?.peer(rank);
        Ok(netio_peer(peer.ok_or(SendError::NotConnected)?))
    })
}

/// Reads what has passed between us and a member. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_get_traffic(
    group: Option<&netio_group>,
    rank: u32,
    out: *mut netio_traffic,
    size: usize,
) -> netio_status {
    guard(|| {
        check_extent(out.cast::<u8>(), size, "out")?;
        let traffic = non_null!(group).with_other(rank)?.traffic(rank).unwrap_or_default();
        // SAFETY: C passes `size` bytes.
        unsafe { write_sized(out, size, traffic.into()) }
    })
}

/// Waits until every other member is here. The error says who is not, and why if that is known.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_wait_complete(
    group: Option<&netio_group>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| Ok(non_null!(group).group.wait_complete(duration(timeout_ns))?))
}

/// Copies a message in for the member of `rank`, or is refused as netio_try_send is:
/// NETIO_NOT_CONNECTED while that member is not here, and NETIO_CLOSED once we have left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_try_push(
    group: Option<&netio_group>,
    rank: u32,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(group).with_other(rank)?.try_push(rank, (tag, status), data)?)
    })
}

/// As netio_group_try_push, but waits up to the timeout for the member and for room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_push(
    group: Option<&netio_group>,
    rank: u32,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(group).group.push(rank, (tag, status), data, duration(timeout_ns))?)
    })
}

/// Copies a message in for every other member that is here. If one of them cannot take it, none
/// gets it. `reached`, which may be NULL, gets their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_try_broadcast(
    group: Option<&netio_group>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    reached: Option<&mut usize>,
) -> netio_status {
    output(reached.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(group).group.try_broadcast((tag, status), data)?)
    })
}

/// As netio_group_try_broadcast, but waits up to the timeout for room. It does not wait for members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_group_broadcast(
    group: Option<&netio_group>,
    tag: u64,
    status: u8,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
    reached: Option<&mut usize>,
) -> netio_status {
    output(reached.or(Some(&mut 0)), 0, || {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(group).group.broadcast((tag, status), data, duration(timeout_ns))?)
    })
}

/// Sends what has been accepted without waiting for pages to fill. Returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_flush(group: Option<&netio_group>) -> netio_status {
    guard(|| {
        non_null!(group).group.flush();
        Ok(())
    })
}

/// Takes the next event, or fails with NETIO_EMPTY. A page counts as delivered when it is taken.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_try_recv(
    group: Option<&netio_group>,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(non_null!(group).inbox()?.try_recv()))
}

/// Waits for the next event. Fails with NETIO_TIMED_OUT, or with NETIO_CLOSED once there can be
/// no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_recv(
    group: Option<&netio_group>,
    timeout_ns: u64,
    out: Option<&mut *mut netio_event>,
) -> netio_status {
    output_event(out, || Ok(Some(non_null!(group).inbox()?.recv(duration(timeout_ns))?)))
}

/// Tells every member the handle of `exposed`, as our buffer `id`: now or when it joins, and ahead
/// of any later push. `exposed` stays yours, and must be of the group's reactor. Revoking or
/// freeing it withdraws the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_register(
    group: Option<&netio_group>,
    id: u64,
    exposed: Option<&mut netio_exposed>,
) -> netio_status {
    guard(|| non_null!(exposed).register(&non_null!(group).group, id))
}

/// The handle of a member's buffer, to use with netio_group_peer. Fails with NETIO_EMPTY if we
/// have not heard of it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_buffer(
    group: Option<&netio_group>,
    rank: u32,
    id: u64,
    out: Option<&mut netio_region_handle>,
) -> netio_status {
    output(out, netio_region_handle::default(), || {
        let buffer = non_null!(group).with_other(rank)?.buffer(rank, id);
        let unknown = Failure::fixed(NETIO_EMPTY, c"the member has no such buffer");
        Ok(buffer.ok_or(unknown)?.handle.into())
    })
}

/// Calls `visit`, now and on this thread, with a NETIO_EVENT_REGISTERED for each buffer that the
/// other members have, by rank and then by id.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_each_buffer(
    group: Option<&netio_group>,
    visit: netio_event_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        let visit = non_null!(visit);
        for buffer in non_null!(group).group.buffers() {
            visit(user, EventRef::new(None, GroupEvent::Registered(buffer)).as_ptr());
        }
        Ok(())
    })
}

/// Leaves the group, and returns at once. Each member's last event follows within the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_start_close(
    group: Option<&netio_group>,
    timeout_ns: u64,
) -> netio_status {
    guard(|| {
        non_null!(group).group.start_close(duration(timeout_ns));
        Ok(())
    })
}

/// Leaves the group, and waits. NETIO_OK means that the members that were here have had all our
/// messages, and we theirs. A queued page counts only when it is taken, so take those first.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_close(group: Option<&netio_group>, timeout_ns: u64) -> netio_status {
    guard(|| Ok(non_null!(group).group.close(duration(timeout_ns))?))
}

/// Frees a group, which leaves it. Links that are still open drain for up to close_timeout.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_free(group: Option<Box<netio_group>>) -> netio_status {
    free(group)
}

/// A descriptor to watch, as described at netio_inbox_fd.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_fd(
    group: Option<&netio_group>,
    out: Option<&mut c_int>,
) -> netio_status {
    output(out, -1, || Ok(non_null!(group).inbox()?.descriptor()?.as_raw_fd()))
}

/// Whether every event has been taken, and there can be no more.
#[unsafe(no_mangle)]
pub extern "C" fn netio_group_is_finished(
    group: Option<&netio_group>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(group).inbox()?.is_finished()))
}
