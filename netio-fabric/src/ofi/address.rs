//! Addresses in a provider's format, and address vectors.

use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::domain::Domain;
use super::error::{Error, Result, check};
use super::handle::Handle;

pub(crate) struct AddressVector {
    pub(super) handle: Handle<fid_av>,
    _domain: Rc<Domain>,
}

/// No provider reads more of an address than this.
const LONGEST_NAME: usize = 320;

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

/// An endpoint's own address, in the provider's format.
///
/// # Safety
/// `object` is an open endpoint, and `table` its connection operations.
pub(super) unsafe fn local_name(object: *mut fid, table: *mut fi_ops_cm) -> Result<Vec<u8>> {
    let mut name = vec![0u8; LONGEST_NAME];
    let mut len = name.len();
    // SAFETY: the caller's promise; the provider is told how much room there is.
    let status =
        unsafe { (*table).getname.map(|get| get(object, name.as_mut_ptr().cast(), &mut len)) };
    check("fi_getname", status.unwrap_or(-libc::ENOSYS) as isize)?;
    name.truncate(len);
    Ok(name)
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
