//! Fabrics, domains, address vectors and memory registrations.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::{Endpoint, Error, Handle, Info, Result, check, leak};

pub(crate) struct Fabric {
    pub(super) handle: Handle<fid_fabric>,
    pub(super) info: Info,
}

impl Fabric {
    pub fn open(info: &Info) -> Result<Rc<Fabric>> {
        let info = info.clone();
        // SAFETY: `fi_fabric` stores a fabric, and the attributes outlive it.
        let handle = unsafe {
            Handle::open("fi_fabric", |out| {
                (info.library.fi_fabric)(info.get().fabric_attr, out, null_mut()) as isize
            })
        }?;
        Ok(Rc::new(Fabric { handle, info }))
    }

    /// Whether it is safe to sleep on the descriptor of `queue`, which belongs to this fabric.
    pub(super) fn try_wait<T>(&self, queue: &Handle<T>) -> bool {
        let (fabric, mut queue) = (self.handle.raw(), queue.fid());
        // SAFETY: both are open.
        let status = unsafe { call!(fabric, ops.trywait(fabric, &mut queue, 1)) };
        status != -(libc::EAGAIN as isize)
    }
}

pub(crate) struct Domain {
    pub(super) handle: Handle<fid_domain>,
    pub(super) fabric: Rc<Fabric>,
}

impl Domain {
    /// Opens the domain that the fabric's `Info` describes.
    pub fn open(fabric: &Rc<Fabric>) -> Result<Rc<Domain>> {
        let raw = fabric.handle.raw();
        // SAFETY: the fabric is open, and `fi_domain` stores a domain.
        let handle = unsafe {
            Handle::open("fi_domain", |out| {
                call!(raw, ops.domain(raw, fabric.info.raw(), out, null_mut()))
            })
        }?;
        Ok(Rc::new(Domain { handle, fabric: fabric.clone() }))
    }

    pub fn fabric(&self) -> &Rc<Fabric> {
        &self.fabric
    }

    pub fn info(&self) -> &Info {
        &self.fabric.info
    }
}

pub(crate) struct AddressVector {
    pub(super) handle: Handle<fid_av>,
    _domain: Rc<Domain>,
}

/// No provider reads more of an address than this.
pub(super) const LONGEST_NAME: usize = 320;

/// A provider reads an address without being told its length, so it gets one padded with zeroes.
pub(super) fn padded(name: &[u8]) -> Result<[u64; LONGEST_NAME / 8]> {
    if name.len() >= LONGEST_NAME {
        return Err(Error { call: "address", code: libc::ENAMETOOLONG });
    }
    let byte = |at: usize| name.get(at).copied().unwrap_or(0);
    Ok(std::array::from_fn(|word| {
        u64::from_ne_bytes(std::array::from_fn(|at| byte(word * 8 + at)))
    }))
}

impl AddressVector {
    pub fn open(domain: &Rc<Domain>) -> Result<Rc<AddressVector>> {
        let raw = domain.handle.raw();
        let type_ = match domain.info().domain().av_type {
            FI_AV_UNSPEC => FI_AV_TABLE,
            required => required,
        };
        let mut attributes = fi_av_attr { type_, ..Default::default() };
        // SAFETY: the domain is open, and `fi_av_open` stores an address vector.
        let handle = unsafe {
            Handle::open("fi_av_open", |out| {
                call!(raw, ops.av_open(raw, &mut attributes, out, null_mut()))
            })
        }?;
        Ok(Rc::new(AddressVector { handle, _domain: domain.clone() }))
    }

    /// Adds an address in the provider's format.
    pub fn insert(&self, name: &[u8]) -> Result<fi_addr_t> {
        let (raw, name, mut index) = (self.handle.raw(), padded(name)?, FI_ADDR_UNSPEC);
        // SAFETY: the vector is open, and the name is longer than any address.
        let status = unsafe {
            call!(raw, ops.insert(raw, name.as_ptr().cast(), 1, &mut index, 0, null_mut()))
        };
        match check("fi_av_insert", status)? {
            1 if index != FI_ADDR_UNSPEC => Ok(index),
            _ => Err(Error { call: "fi_av_insert", code: libc::EADDRNOTAVAIL }),
        }
    }

    /// # Safety
    /// `index` came from `insert`, and no operation uses it any more.
    pub unsafe fn remove(&self, mut index: fi_addr_t) -> Result<()> {
        let raw = self.handle.raw();
        // SAFETY: the caller's promise.
        check("fi_av_remove", unsafe { call!(raw, ops.remove(raw, &mut index, 1, 0)) }).map(drop)
    }
}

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
