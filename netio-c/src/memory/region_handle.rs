//! What names an exposed region, and what peers may do with it.

use std::ffi::c_void;

use netio::remote::{Access, RegionHandle};

use self::netio_access::*;
use crate::base::args::{bytes, non_null};
use crate::base::call::output;
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};

/// What peers may do with an exposed region.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum netio_access {
    NETIO_ACCESS_READ = 1,
    NETIO_ACCESS_WRITE = 2,
    NETIO_ACCESS_READ_WRITE = 3,
}

impl From<Access> for netio_access {
    fn from(access: Access) -> netio_access {
        match (access.may_read(), access.may_write()) {
            (true, true) => NETIO_ACCESS_READ_WRITE,
            (true, false) => NETIO_ACCESS_READ,
            (false, _) => NETIO_ACCESS_WRITE,
        }
    }
}

/// Checks a number that C passed as a `netio_access`.
pub(crate) fn parse_access(number: i32) -> Result<Access> {
    let mut all = [Access::Read, Access::Write, Access::ReadWrite].into_iter();
    all.find(|access| netio_access::from(*access) as i32 == number).ok_or_else(|| {
        Failure::new(NETIO_INVALID_INPUT, format_args!("{number} is not a netio_access"))
    })
}

/// Names an exposed region. Its bytes are the same on every host, so send them by any means. They
/// hold a random key: whoever has them may use the region.
#[repr(C)]
#[derive(Default)]
pub struct netio_region_handle {
    bytes: [u8; 32],
}

impl netio_region_handle {
    pub(crate) fn parse(&self) -> Result<RegionHandle> {
        Ok(RegionHandle::from_bytes(&self.bytes)?)
    }
}

impl From<RegionHandle> for netio_region_handle {
    fn from(handle: RegionHandle) -> netio_region_handle {
        netio_region_handle { bytes: handle.to_bytes() }
    }
}

/// Copies a handle out of a message, or fails if those bytes are not one. Only the owner can tell
/// whether it is still good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_region_handle_parse(
    data: *const c_void,
    size: usize,
    out: Option<&mut netio_region_handle>,
) -> netio_status {
    output(out, netio_region_handle::default(), || {
        // SAFETY: C passes `size` bytes.
        Ok(RegionHandle::from_bytes(unsafe { bytes(data, size, "data") }?)?.into())
    })
}

/// The size of the region that a handle names.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_handle_size(
    handle: Option<&netio_region_handle>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(handle).parse()?.len()))
}

/// What the region's owner allows.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_handle_access(
    handle: Option<&netio_region_handle>,
    out: Option<&mut netio_access>,
) -> netio_status {
    output(out, NETIO_ACCESS_READ, || Ok(non_null!(handle).parse()?.access().into()))
}
