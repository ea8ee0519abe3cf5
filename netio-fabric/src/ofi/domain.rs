//! Fabrics and domains.

use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::*;

use super::error::{Error, Result};
use super::handle::Handle;
use super::info::Info;
use super::{overlay, read_guard, replace_guard, rxm_guard};
use crate::provider;
use crate::random::random;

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
    halt: Option<Rc<read_guard::Halt>>,
}

const NO_CORE_DOMAIN: &str = "finding the domain under rxm, without which only +msg is safe";

impl Domain {
    /// Opens the domain that the fabric's `Info` describes.
    pub fn open(fabric: &Rc<Fabric>) -> Result<Rc<Domain>> {
        let (raw, info) = (fabric.handle.raw(), &fabric.info);
        let context = std::ptr::without_provenance_mut(random() as usize);
        // SAFETY: the fabric is open, and `fi_domain` stores a domain.
        let handle = unsafe {
            Handle::open("fi_domain", |out| call!(raw, ops.domain(raw, info.raw(), out, context)))
        }?;
        let traits = provider::traits(info.provider_name(), false, info.library.version);
        // SAFETY: the domain has just been opened, with a context of its own.
        let core = || match unsafe { overlay::core_domain(handle.raw(), context) } {
            Ok(core) => core.ok_or(Error { call: NO_CORE_DOMAIN, code: libc::ENOSYS }),
            Err(cause) => {
                Err(Error { call: "socketpair", code: cause.raw_os_error().unwrap_or(libc::EIO) })
            }
        };
        if traits.needs_rxm_guard {
            // SAFETY: as above.
            unsafe { rxm_guard::guard(core()?) };
        }
        let is_connectionless = info.endpoint().type_ == FI_EP_RDM;
        // Only a domain that registers memory is shared, and those with this fault do not.
        let halt = match (traits.frees_read_twice && is_connectionless, traits.rxm) {
            // SAFETY: as above.
            (true, true) => Some(unsafe { read_guard::guard(core()?) }),
            // SAFETY: as above.
            (true, false) => Some(unsafe { replace_guard::guard(handle.raw()) }),
            (false, _) => None,
        };
        Ok(Rc::new(Domain { handle, fabric: fabric.clone(), halt }))
    }

    /// Says that the domain's endpoint is about to close.
    pub(super) fn halt(&self) {
        self.halt.iter().for_each(|halt| halt.is_halted.set(true));
    }

    /// True if nothing more may be posted, and the domain's endpoint must be closed.
    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halt.as_ref().is_some_and(|halt| halt.is_halted.get())
    }

    pub fn fabric(&self) -> &Rc<Fabric> {
        &self.fabric
    }

    pub fn info(&self) -> &Info {
        &self.fabric.info
    }
}
