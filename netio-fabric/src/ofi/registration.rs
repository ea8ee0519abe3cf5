//! Memory registrations.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::domain::Domain;
use super::endpoint::Endpoint;
use super::error::Result;
use super::handle::{Handle, leak};

pub(crate) struct Registration {
    pub(super) handle: Handle<fid_mr>,
    domain: Rc<Domain>,
    owner: Rc<dyn Any>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Err(error) = self.handle.close() {
            leak("a registration", error, (self.owner.clone(), self.domain.clone()));
        }
    }
}

impl Registration {
    /// Registers memory for `access`. The provider may choose another key than `key`.
    ///
    /// # Safety
    /// The memory stays mapped, and open to that access, for as long as `owner` lives.
    pub unsafe fn new(
        domain: &Rc<Domain>,
        start: *const u8,
        len: usize,
        access: u64,
        key: u64,
        owner: Rc<dyn Any>,
    ) -> Result<Registration> {
        let raw = domain.handle.raw();
        // SAFETY: the caller's promise; `fi_mr_reg` stores a registration.
        let handle = unsafe {
            Handle::open("fi_mr_reg", |out| {
                call!(
                    raw,
                    mr.reg(raw.cast(), start.cast(), len, access, 0, key, 0, out, null_mut())
                )
            })
        }?;
        Ok(Registration { handle, domain: domain.clone(), owner })
    }

    /// For `FI_MR_ENDPOINT`. Such a provider wants the endpoint closed first, so the registration
    /// does not hold it.
    pub fn attach(&self, endpoint: &Endpoint) -> Result<()> {
        self.handle.bind(&endpoint.handle, 0)?;
        self.handle.enable()
    }

    /// Gives the registration back if the provider refuses to close it now.
    pub fn try_close(mut self) -> Option<Registration> {
        self.handle.closed = self.handle.close().is_ok();
        (!self.handle.closed).then_some(self)
    }

    pub fn belongs_to(&self, domain: &Rc<Domain>) -> bool {
        Rc::ptr_eq(&self.domain, domain)
    }

    /// What a peer must present.
    pub fn key(&self) -> u64 {
        // SAFETY: the registration is open.
        unsafe { (*self.handle.raw()).key }
    }

    #[inline]
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the registration is open.
        unsafe { (*self.handle.raw()).mem_desc }
    }
}
