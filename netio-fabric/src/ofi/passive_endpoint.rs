//! Passive endpoints, which listen for MSG connections.

use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::address::local_name;
use super::error::{Result, check};
use super::event_queue::{EventQueue, Request};
use super::handle::Handle;
use super::info::Info;

/// Listens for connections.
pub(crate) struct PassiveEndpoint {
    handle: Handle<fid_pep>,
    _events: Rc<EventQueue>,
    /// verbs keeps a pointer into it.
    _info: Info,
}

impl PassiveEndpoint {
    /// Listens at the source address of `info`.
    pub fn listen(info: Info, events: &Rc<EventQueue>) -> Result<PassiveEndpoint> {
        let fabric = events.fabric.handle.raw();
        // SAFETY: the fabric is open, and `fi_passive_ep` stores an endpoint.
        let handle = unsafe {
            Handle::open("fi_passive_ep", |out| {
                call!(fabric, ops.passive_ep(fabric, info.raw(), out, null_mut()))
            })
        }?;
        handle.bind(&events.handle, 0)?;
        // SAFETY: the endpoint is open and has its queue.
        check("fi_listen", unsafe { call!(handle.raw(), cm.listen(handle.raw())) })?;
        Ok(PassiveEndpoint { handle, _events: events.clone(), _info: info })
    }

    /// The local address, in the provider's format.
    pub fn name(&self) -> Result<Vec<u8>> {
        // SAFETY: the endpoint is open.
        unsafe { local_name(self.handle.fid(), (*self.handle.raw()).cm) }
    }

    pub fn reject(&self, request: Request, data: &[u8]) -> Result<()> {
        let (raw, handle) = (self.handle.raw(), request.info.get().handle);
        // SAFETY: the endpoint is open, and the request is answered only once.
        check("fi_reject", unsafe {
            call!(raw, cm.reject(raw, handle, data.as_ptr().cast(), data.len()))
        })
        .map(drop)
    }
}
