//! Active and passive endpoints, and shared receive contexts.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libc::iovec;
use libfabric_sys::*;

use super::domain::{LONGEST_NAME, padded};
use super::{
    AddressVector, CompletionQueue, Domain, Error, EventQueue, Handle, Info, Request, Result,
    check, leak,
};

/// The local pieces of one operation, each with its registration's descriptor.
pub(crate) struct Gather<'a> {
    pub pieces: &'a [iovec],
    pub descriptors: &'a [*mut c_void],
}

/// # Safety
/// `object` is an open endpoint, and `table` its connection operations.
unsafe fn name(object: *mut fid, table: *mut fi_ops_cm) -> Result<Vec<u8>> {
    let mut name = vec![0u8; LONGEST_NAME];
    let mut len = name.len();
    // SAFETY: the caller's promise; the provider is told how much room there is.
    let status =
        unsafe { (*table).getname.map(|get| get(object, name.as_mut_ptr().cast(), &mut len)) };
    check("fi_getname", status.unwrap_or(-libc::ENOSYS) as isize)?;
    name.truncate(len);
    Ok(name)
}

pub(crate) struct Endpoint {
    pub(super) handle: Handle<fid_ep>,
    bound: Vec<Rc<dyn Any>>,
    /// It also holds the domain.
    completions: Rc<CompletionQueue>,
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.end();
    }
}

impl Endpoint {
    fn open(domain: &Rc<Domain>, info: &Info) -> Result<Handle<fid_ep>> {
        let raw = domain.handle.raw();
        // SAFETY: the domain is open, and `fi_endpoint` stores an endpoint.
        unsafe {
            Handle::open("fi_endpoint", |out| {
                call!(raw, ops.endpoint(raw, info.raw(), out, null_mut()))
            })
        }
    }

    /// Opens and enables an RDM endpoint at the source address of `info`.
    pub fn connectionless(
        domain: &Rc<Domain>,
        info: &Info,
        completions: &Rc<CompletionQueue>,
        peers: &Rc<AddressVector>,
    ) -> Result<Endpoint> {
        // shm installs signal handlers here. Enabling it is slow, and must not hold up the other
        // threads that wait for their turn at this.
        let handle = keeping_signal_actions(|| Endpoint::open(domain, info))?;
        handle.bind(&peers.handle, 0)?;
        handle.bind(&completions.handle, FI_SEND | FI_RECV)?;
        handle.enable()?;
        let bound: Vec<Rc<dyn Any>> = vec![peers.clone()];
        Ok(Endpoint { handle, bound, completions: completions.clone() })
    }

    /// Opens and enables a MSG endpoint, ready for `connect`, or for `accept` if `info` is a request's.
    pub fn connected(
        info: &mut Info,
        completions: &Rc<CompletionQueue>,
        events: &Rc<EventQueue>,
        receives: &Rc<SharedReceive>,
    ) -> Result<Endpoint> {
        info.share_receive_context();
        let handle = Endpoint::open(&receives.domain, info)?;
        handle.bind(&events.handle, 0)?;
        handle.bind(&receives.handle, 0)?;
        handle.bind(&completions.handle, FI_SEND | FI_RECV)?;
        handle.enable()?;
        let bound: Vec<Rc<dyn Any>> = vec![receives.clone(), events.clone()];
        Ok(Endpoint { handle, bound, completions: completions.clone() })
    }

    /// False if the provider refuses, and so may still use the memory of pending operations.
    pub fn close(mut self) -> bool {
        self.end()
    }

    fn end(&mut self) -> bool {
        let Err(error) = self.handle.close() else { return true };
        self.completions.stranded.set(true);
        leak("an endpoint", error, (self.bound.clone(), self.completions.clone()));
        false
    }

    /// What events call this endpoint.
    pub fn id(&self) -> usize {
        self.handle.fid() as usize
    }

    /// The local address, in the provider's format.
    pub fn name(&self) -> Result<Vec<u8>> {
        // SAFETY: the endpoint is open.
        unsafe { name(self.handle.fid(), (*self.handle.raw()).cm) }
    }

    pub fn connect(&self, peer: &[u8], data: &[u8]) -> Result<()> {
        let (raw, peer) = (self.handle.raw(), padded(peer)?);
        // SAFETY: the endpoint is open, and the provider copies both arguments.
        let status = unsafe {
            call!(raw, cm.connect(raw, peer.as_ptr().cast(), data.as_ptr().cast(), data.len()))
        };
        check("fi_connect", status).map(drop)
    }

    pub fn accept(&self, data: &[u8]) -> Result<()> {
        let raw = self.handle.raw();
        // SAFETY: the endpoint is open, and the provider copies the data.
        check("fi_accept", unsafe { call!(raw, cm.accept(raw, data.as_ptr().cast(), data.len())) })
            .map(drop)
    }

    /// Tells the peer that the connection ends.
    pub fn shutdown(&self) -> Result<()> {
        let raw = self.handle.raw();
        // SAFETY: the endpoint is open.
        check("fi_shutdown", unsafe { call!(raw, cm.shutdown(raw, 0)) }).map(drop)
    }

    /// # Safety
    /// The endpoint is connected, or `peer` is in its address vector. The pieces, and the 64 bytes
    /// at `context`, are left to the provider until it completes the operation or is closed.
    #[inline]
    pub unsafe fn send(
        &self,
        from: Gather,
        peer: fi_addr_t,
        data: Option<u64>,
        context: *mut c_void,
    ) -> Result<()> {
        let raw = self.handle.raw();
        let message = fi_msg {
            msg_iov: from.pieces.as_ptr(),
            desc: from.descriptors.as_ptr().cast_mut(),
            iov_count: from.pieces.len(),
            addr: peer,
            context,
            data: data.unwrap_or(0),
        };
        let flags = FI_COMPLETION | if data.is_some() { FI_REMOTE_CQ_DATA } else { 0 };
        // SAFETY: the caller's promise.
        check("fi_sendmsg", unsafe { call!(raw, msg.sendmsg(raw, &message, flags)) }).map(drop)
    }

    /// Sends a copy of `bytes`, with no completion.
    ///
    /// # Safety
    /// As for `send` about the peer, and `bytes` is within the provider's inject size.
    #[inline]
    pub unsafe fn inject(&self, bytes: &[u8], peer: fi_addr_t, data: Option<u64>) -> Result<()> {
        let (raw, start, len) = (self.handle.raw(), bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the caller's promise.
        let status = unsafe {
            match data {
                Some(data) => call!(raw, msg.injectdata(raw, start, len, data, peer)),
                None => call!(raw, msg.inject(raw, start, len, peer)),
            }
        };
        check("fi_inject", status).map(drop)
    }

    /// # Safety
    /// As for `send` about the memory and the context.
    #[inline]
    pub unsafe fn receive(
        &self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { receive(&self.handle, into, descriptor, context) }
    }

    /// Asks for a receive to end early. If it still can, it completes with `ECANCELED`.
    pub fn cancel(&self, context: *mut c_void) -> Result<()> {
        cancel(&self.handle, context)
    }
}

fn cancel(on: &Handle<fid_ep>, context: *mut c_void) -> Result<()> {
    // SAFETY: the endpoint is open, and the context is only compared with those it holds.
    check("fi_cancel", unsafe { call!(on.raw(), ops.cancel(on.fid(), context)) }).map(drop)
}

/// # Safety
/// As for `Endpoint::receive`.
#[inline]
unsafe fn receive(
    on: &Handle<fid_ep>,
    into: iovec,
    descriptor: *mut c_void,
    context: *mut c_void,
) -> Result<()> {
    let raw = on.raw();
    // SAFETY: the caller's promise.
    let status = unsafe {
        call!(raw, msg.recv(raw, into.iov_base, into.iov_len, descriptor, FI_ADDR_UNSPEC, context))
    };
    check("fi_recv", status).map(drop)
}

/// One queue of receives for many MSG endpoints.
pub(crate) struct SharedReceive {
    handle: Handle<fid_ep>,
    completions: Rc<CompletionQueue>,
    /// The provider lets us say that a cancelled receive is reported to that queue.
    cancels: bool,
    domain: Rc<Domain>,
}

impl Drop for SharedReceive {
    fn drop(&mut self) {
        if let Err(error) = self.handle.close() {
            self.completions.stranded.set(true);
            leak("a queue of receives", error, self.completions.clone());
        }
    }
}

impl SharedReceive {
    pub fn open(
        domain: &Rc<Domain>,
        size: usize,
        completions: &Rc<CompletionQueue>,
    ) -> Result<Rc<SharedReceive>> {
        let raw = domain.handle.raw();
        let mut attributes = fi_rx_attr { size, iov_limit: 1, ..*domain.info().receive() };
        // SAFETY: the domain is open, and `fi_srx_context` stores a context.
        let handle = unsafe {
            Handle::open("fi_srx_context", |out| {
                call!(raw, ops.srx_ctx(raw, &mut attributes, out, null_mut()))
            })
        }?;
        let cancels = handle.bind(&completions.handle, FI_RECV).is_ok();
        let (completions, domain) = (completions.clone(), domain.clone());
        Ok(Rc::new(SharedReceive { handle, completions, cancels, domain }))
    }

    /// # Safety
    /// As for `Endpoint::receive`.
    #[inline]
    pub unsafe fn receive(
        &self,
        into: iovec,
        descriptor: *mut c_void,
        context: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { receive(&self.handle, into, descriptor, context) }
    }

    /// As `Endpoint::cancel`.
    pub fn cancel(&self, context: *mut c_void) -> Result<()> {
        if !self.cancels {
            return Err(Error { call: "fi_cancel", code: libc::ENOSYS });
        }
        cancel(&self.handle, context)
    }
}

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
        unsafe { name(self.handle.fid(), (*self.handle.raw()).cm) }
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
