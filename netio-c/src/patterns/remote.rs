//! One-sided reads and writes of another process's memory.

use std::ffi::c_void;

use netio::group::{Group, Registered};
use netio::remote::{Exposed, Notice};

use crate::base::args::{array_mut, bytes, non_null};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_IN_USE};
use crate::base::threads::assert_shared;
use crate::events::event::netio_event_kind::NETIO_EVENT_NOTICE;
use crate::events::handler::{Callback, netio_handler};
use crate::events::pending::netio_pending;
use crate::events::storage::{Describe, EventStorage};
use crate::memory::region::netio_region;
use crate::memory::region_handle::{netio_region_handle, parse_access};
use crate::memory::span::{contiguous, netio_span};
use crate::runtime::peer::netio_peer;
use crate::runtime::reactor::netio_reactor;

/// A region that peers can reach.
pub struct netio_exposed(
    /// `None` only during `register`.
    Option<Sharing>,
);

const _: () = assert_shared::<netio_exposed>();

enum Sharing {
    Exposed(Exposed),
    /// A group's members have been told its handle.
    Registered(Registered),
}

impl netio_exposed {
    fn exposed(&self) -> &Exposed {
        match self.0.as_ref().expect("only `register` empties it") {
            Sharing::Exposed(exposed) => exposed,
            Sharing::Registered(registered) => registered,
        }
    }

    /// Makes this a buffer of `group`. After a failure it is as it was.
    pub(crate) fn register(&mut self, group: &Group, id: u64) -> Result {
        let (sharing, result) = match self.0.take().expect("only `register` empties it") {
            Sharing::Exposed(exposed) => match group.register(id, exposed) {
                Ok(registered) => (Sharing::Registered(registered), Ok(())),
                Err(refused) => (Sharing::Exposed(refused.exposed), Err(refused.error.into())),
            },
            Sharing::Registered(registered) => {
                let message = format!("the region is already buffer {}", registered.id());
                (Sharing::Registered(registered), Err(Failure::new(NETIO_IN_USE, message)))
            }
        };
        self.0 = Some(sharing);
        result
    }
}

impl Describe for Notice {
    fn describe(self, storage: &mut EventStorage) {
        storage.set_peer(NETIO_EVENT_NOTICE, self.peer);
        let event = &mut storage.event;
        (event.offset, event.size, event.value) = (self.offset, self.len, self.value);
    }
}

/// Lets any peer of the reactor that learns the region's handle use it, with a netio_access. It
/// takes the region over, even if it fails, and the region must not be lent. `handler` has
/// `on_event` for NETIO_EVENT_NOTICE, not `inbox`, or is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn netio_expose(
    reactor: Option<&netio_reactor>,
    region: Option<Box<netio_region>>,
    access: i32,
    handler: Option<&netio_handler>,
    out: Option<&mut *mut netio_exposed>,
) -> netio_status {
    let callback = handler.map(Callback::new);
    create(out, || {
        let (handle, region) = (&non_null!(reactor).handle, non_null!(region).region);
        let access = parse_access(access)?;
        let exposed = match callback.transpose()? {
            Some(mut callback) => {
                handle.expose_with(region, access, move |notice| callback.deliver(notice))?
            }
            None => handle.expose(region, access)?,
        };
        Ok(netio_exposed(Some(Sharing::Exposed(exposed))))
    })
}

/// What peers need in order to use the region.
#[unsafe(no_mangle)]
pub extern "C" fn netio_exposed_handle(
    exposed: Option<&netio_exposed>,
    out: Option<&mut netio_region_handle>,
) -> netio_status {
    output(out, netio_region_handle::default(), || Ok(non_null!(exposed).exposed().handle().into()))
}

/// Copies `size` bytes at `offset` out of the region. Bytes that a peer is writing meanwhile may
/// be a mix of old and new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_exposed_read(
    exposed: Option<&netio_exposed>,
    offset: usize,
    data: *mut c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` writable bytes.
        let data = unsafe { array_mut(data.cast(), size, "data") }?;
        Ok(non_null!(exposed).exposed().read(offset, data)?)
    })
}

/// Copies `size` bytes into the region, at `offset`. With NETIO_ACCESS_READ, the first calls fail
/// with NETIO_IN_USE while a peer's read is still being sent straight from the region.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_exposed_write(
    exposed: Option<&netio_exposed>,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> netio_status {
    guard(|| {
        // SAFETY: C passes `size` bytes.
        let data = unsafe { bytes(data, size, "data") }?;
        Ok(non_null!(exposed).exposed().write(offset, data)?)
    })
}

/// Ends the peers' access, and withdraws the region from its group, if it has one. It takes
/// `exposed` over, even if it fails. The result has the region, once nothing can touch it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_exposed_revoke(
    exposed: Option<Box<netio_exposed>>,
    out: Option<&mut *mut netio_pending>,
) -> netio_status {
    create(out, || {
        Ok(netio_pending::new(match non_null!(exposed).0.expect("only `register` empties it") {
            Sharing::Exposed(exposed) => exposed.revoke(),
            Sharing::Registered(registered) => registered.unregister(),
        }))
    })
}

/// As netio_exposed_revoke, but the region is freed once nothing can touch it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_exposed_free(exposed: Option<Box<netio_exposed>>) -> netio_status {
    free(exposed)
}

/// Starts to read `size` bytes at `offset` of the peer's region, into `region` at `region_offset`.
/// It takes `region` over, even if it fails, and the result gives it back, whatever the outcome.
/// This never blocks, and may be called before the link is up. The link must be two-way.
#[unsafe(no_mangle)]
pub extern "C" fn netio_peer_read(
    peer: Option<&netio_peer>,
    handle: Option<&netio_region_handle>,
    offset: u64,
    region: Option<Box<netio_region>>,
    region_offset: usize,
    size: usize,
    out: Option<&mut *mut netio_pending>,
) -> netio_status {
    create(out, || {
        let (peer, region) = (&non_null!(peer).0, non_null!(region).region);
        let range = region_offset..region_offset.saturating_add(size);
        Ok(netio_pending::new(peer.read(&non_null!(handle).parse()?, offset, region, range)))
    })
}

/// Starts to write `span` into the peer's region, at `offset`. Its bytes are lent until the
/// outcome, and must not cross a ring's wrap. This never blocks, and may be called before the link
/// is up. The link must be two-way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_peer_write(
    peer: Option<&netio_peer>,
    handle: Option<&netio_region_handle>,
    offset: u64,
    span: Option<&netio_span>,
    out: Option<&mut *mut netio_pending>,
) -> netio_status {
    create(out, || {
        // SAFETY: C passes a span whose region or ring is null or live.
        let span = unsafe { contiguous(non_null!(span)) }?;
        Ok(netio_pending::new(non_null!(peer).0.write(&non_null!(handle).parse()?, offset, span)))
    })
}

/// As netio_peer_write. Once all the data is there, the owner gets NETIO_EVENT_NOTICE with `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_peer_write_and_notify(
    peer: Option<&netio_peer>,
    handle: Option<&netio_region_handle>,
    offset: u64,
    span: Option<&netio_span>,
    value: u64,
    out: Option<&mut *mut netio_pending>,
) -> netio_status {
    create(out, || {
        // SAFETY: C passes a span whose region or ring is null or live.
        let span = unsafe { contiguous(non_null!(span)) }?;
        let (peer, handle) = (&non_null!(peer).0, non_null!(handle).parse()?);
        Ok(netio_pending::new(peer.write_and_notify(&handle, offset, span, value)))
    })
}
