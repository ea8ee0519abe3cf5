//! Memory to send from without copying.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use netio::Region;

use crate::base::args::{check_extent, non_null};
use crate::base::call::{create, free, guard, output};
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_shared;
use crate::base::user_data::{UserData, netio_release_fn};
use crate::runtime::reactor::netio_reactor;

/// Memory to send from without copying.
pub struct netio_region {
    pub(crate) region: Region,
    start: *mut c_void,
}

const _: () = assert_shared::<Region>();

impl netio_region {
    pub(crate) fn new(mut region: Region) -> netio_region {
        // C writes through this pointer, so it comes from a mutable slice where there is one. A
        // view is lent, and so may be a region that a refused read gives back.
        let start = (!region.is_lent()).then(|| region.as_mut_slice().map(<[u8]>::as_mut_ptr).ok());
        let start = start.flatten().unwrap_or_else(|| region.as_slice().as_ptr().cast_mut());
        netio_region { region, start: start.cast() }
    }
}

/// Maps `size` bytes of zeroes.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_new(
    size: usize,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    create(out, || Ok(netio_region::new(Region::new(size)?)))
}

/// Allocates `size` bytes of zeroes that shm:// lends to receivers with no copy, when a message is
/// one span of 4 KiB or more with no header. Its key returns once the receiver has freed the page or
/// has died. On other schemes this is an ordinary region.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_shared(
    size: usize,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    create(out, || Ok(netio_region::new(Region::shared(size)?)))
}

/// Wraps memory of your own, such as a driver's DMA buffer. It must stay readable and writable
/// until `release` runs, which is after the region is freed and its last send is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_region_wrap(
    data: *mut c_void,
    size: usize,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    let owner = UserData::new(user, release);
    create(out, || {
        let start = NonNull::new(data.cast::<u8>()).ok_or_else(|| Failure::null("data"))?;
        check_extent(start.as_ptr(), size, "data")?;
        // SAFETY: C keeps the memory until the release, and leaves the bytes of a send alone.
        Ok(netio_region { region: unsafe { Region::from_raw(start, size, owner) }, start: data })
    })
}

/// The region's first byte.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_data(
    region: Option<&netio_region>,
    out: Option<&mut *mut c_void>,
) -> netio_status {
    output(out, ptr::null_mut(), || Ok(non_null!(region).start))
}

/// The region's size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_size(
    region: Option<&netio_region>,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(region).region.len()))
}

/// Whether any send from the region is outstanding. A view is always lent.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_is_lent(
    region: Option<&netio_region>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, true, || {
        let lent = non_null!(region).region.is_lent();
        // C may write as soon as it hears "no", so the reads of the last send must come first.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        Ok(lent)
    })
}

/// Keeps the first `at` bytes of a region that is not lent, and gives the rest as a region that is
/// lent separately. The parts share one registration.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_split(
    region: Option<&mut netio_region>,
    at: usize,
    out: Option<&mut *mut netio_region>,
) -> netio_status {
    create(out, || Ok(netio_region::new(non_null!(region).region.split_off(at)?)))
}

/// Undoes netio_region_split: `region` takes over the bytes of `next`, which start where its own
/// end. `next` is left empty, and must still be freed. Fails, and changes neither, if they are not
/// such neighbours or if one is lent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_region_join(
    region: *mut netio_region,
    next: *mut netio_region,
) -> netio_status {
    guard(|| {
        if region == next && !region.is_null() {
            return Err(Failure::fixed(
                NETIO_INVALID_INPUT,
                c"a region cannot be joined to itself",
            ));
        }
        // SAFETY: each is null or live, and they differ.
        let (region, next) = unsafe { (region.as_mut(), next.as_mut()) };
        let (region, next) = (non_null!(region), non_null!(next));
        region.region.join(&mut next.region)?;
        next.start = region.start.wrapping_byte_add(region.region.len());
        Ok(())
    })
}

/// Registers a region with the reactor's open backends, so that a refusal shows now. Otherwise it
/// is registered at its first send, and a refusal ends that link.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_register(
    region: Option<&netio_region>,
    reactor: Option<&netio_reactor>,
) -> netio_status {
    guard(|| Ok(non_null!(reactor).handle.register(&non_null!(region).region)?))
}

/// As netio_region_register, but fails with NETIO_REGISTRATION if a card cannot pin this kind of
/// memory. The region can still be sent then, but each send copies it.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_register_zero_copy(
    region: Option<&netio_region>,
    reactor: Option<&netio_reactor>,
) -> netio_status {
    guard(|| Ok(non_null!(reactor).handle.register_zero_copy(&non_null!(region).region)?))
}

/// Frees a region. Its memory stays until its sends are over.
#[unsafe(no_mangle)]
pub extern "C" fn netio_region_free(region: Option<Box<netio_region>>) -> netio_status {
    free(region)
}
