//! Active endpoints, RDM and MSG.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libc::iovec;
use libfabric_sys::*;

use super::address::{AddressVector, local_name, padded};
use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::error::{Result, check};
use super::event_queue::EventQueue;
use super::handle::{Handle, leak};
use super::info::Info;
use super::receive::SharedReceive;
use super::rxm_events::posting;

/// The local pieces of one operation, each with its registration's descriptor.
pub(crate) struct Gather<'a> {
    pub pieces: &'a [iovec],
    pub descriptors: &'a [*mut c_void],
}

pub(crate) struct Endpoint {
    pub(super) handle: Handle<fid_ep>,
    bound: Vec<Rc<dyn Any>>,
    /// The queue also keeps the domain open.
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
        // threads that wait for the lock in `keeping_signal_actions`.
        let handle = keeping_signal_actions(|| Endpoint::open(domain, info))?;
        handle.bind(&peers.handle, 0)?;
        handle.bind(&completions.handle, FI_SEND | FI_RECV)?;
        handle.enable()?;
        let bound: Vec<Rc<dyn Any>> = vec![peers.clone()];
        Ok(Endpoint { handle, bound, completions: completions.clone() })
    }

    /// Opens and enables a MSG endpoint, ready for `connect`, or for `accept` if `info` is a
    /// request's. Without shared `receives`, it has its own.
    pub fn connected(
        info: &mut Info,
        completions: &Rc<CompletionQueue>,
        events: &Rc<EventQueue>,
        receives: Option<&Rc<SharedReceive>>,
    ) -> Result<Endpoint> {
        if receives.is_some() {
            info.share_receive_context();
        }
        let handle = Endpoint::open(&completions.domain, info)?;
        handle.bind(&events.handle, 0)?;
        receives.map_or(Ok(()), |receives| handle.bind(&receives.handle, 0))?;
        handle.bind(&completions.handle, FI_SEND | FI_RECV)?;
        handle.enable()?;
        let bound: Vec<Rc<dyn Any>> = vec![Rc::new(receives.cloned()), events.clone()];
        Ok(Endpoint { handle, bound, completions: completions.clone() })
    }

    /// False if the provider refuses, and so may still use the memory of pending operations.
    pub fn close(mut self) -> bool {
        self.end()
    }

    fn end(&mut self) -> bool {
        self.completions.domain.halt();
        let Err(error) = self.handle.close() else { return true };
        self.completions.close_failed.set(true);
        leak("an endpoint", error, (self.bound.clone(), self.completions.clone()));
        false
    }

    /// The number by which events refer to this endpoint.
    pub fn id(&self) -> usize {
        self.handle.fid() as usize
    }

    /// The local address, in the provider's format.
    pub fn name(&self) -> Result<Vec<u8>> {
        // SAFETY: the endpoint is open.
        unsafe { local_name(self.handle.fid(), (*self.handle.raw()).cm) }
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

    /// As `read_guard::cut`.
    ///
    /// # Safety
    /// The provider `frees_read_twice`, and this is a MSG endpoint.
    pub unsafe fn cut(&self) {
        // SAFETY: the caller's promise.
        unsafe { super::read_guard::cut(self.handle.raw()) }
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
        let status = posting(|| unsafe { call!(raw, msg.sendmsg(raw, &message, flags)) });
        check("fi_sendmsg", status).map(drop)
    }

    /// Sends a copy of `bytes`, with no completion.
    ///
    /// # Safety
    /// As for `send` about the peer, and `bytes` is within the provider's inject size.
    #[inline]
    pub unsafe fn inject(&self, bytes: &[u8], peer: fi_addr_t, data: Option<u64>) -> Result<()> {
        let (raw, start, len) = (self.handle.raw(), bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the caller's promise.
        let status = posting(|| unsafe {
            match data {
                Some(data) => call!(raw, msg.injectdata(raw, start, len, data, peer)),
                None => call!(raw, msg.inject(raw, start, len, peer)),
            }
        });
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
        unsafe { self.handle.receive(into, descriptor, context) }
    }

    /// # Safety
    /// As for `receive`, and the provider needs no registration.
    pub unsafe fn receive_parts(&self, into: &[iovec; 2], context: *mut c_void) -> Result<()> {
        let (raw, descriptors) = (self.handle.raw(), &mut [null_mut(); 2]);
        // SAFETY: the caller's promise.
        let status = unsafe {
            call!(
                raw,
                msg.recvv(raw, into.as_ptr(), descriptors.as_mut_ptr(), 2, FI_ADDR_UNSPEC, context)
            )
        };
        check("fi_recvv", status).map(drop)
    }

    /// Asks for a receive to end early. If it still can, it completes with `ECANCELED`.
    pub fn cancel(&self, context: *mut c_void) -> Result<()> {
        self.handle.cancel(context)
    }
}
