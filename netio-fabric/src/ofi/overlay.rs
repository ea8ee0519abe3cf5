//! Puts our functions between one object of a provider and its callers, such as rxm.
//!
//! A libfabric object is called through the tables that it points to. An overlay points one object
//! at copies of its tables, in which some entries are ours. Nothing else in the process changes.

use std::ffi::c_void;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr;

use libfabric_sys::{call, fi_ops, fid, fid_domain};

/// Calls an entry of the provider's own table.
macro_rules! pass_on {
    ($overlay:expr, $($call:tt)*) => { libfabric_sys::call!(std::ptr::from_ref($overlay), $($call)*) };
}
pub(super) use pass_on;

/// Room for a table of any version. Each table starts with its own size.
type TableCopy = [usize; 64];

/// For an object whose calls of interest are in a table of type `T`.
#[repr(C)]
pub(super) struct Overlay<T, State> {
    /// First, so that the object's pointer to it also leads to the overlay.
    base: TableCopy,
    table: TableCopy,
    pub their_base: *mut fi_ops,
    pub their_table: *mut T,
    /// Where the object points to its table.
    place: *mut *mut T,
    pub state: State,
}

/// # Safety
/// `table` is a table of libfabric's.
unsafe fn copy<T>(table: *const T) -> TableCopy {
    let mut copy = [0; 64];
    // SAFETY: the caller's promise, and no more is copied than either side holds.
    unsafe {
        let size = table.cast::<usize>().read().min(size_of::<TableCopy>());
        ptr::copy_nonoverlapping(table.cast::<u8>(), copy.as_mut_ptr().cast(), size);
    }
    copy
}

impl<T, State> Overlay<T, State> {
    /// Has `edit` replace entries. It must set `close` to a function that calls [`Overlay::close`].
    ///
    /// # Safety
    /// `object` is open and not in use, and `place` is its pointer to a table.
    pub unsafe fn install(
        object: *mut fid,
        place: *mut *mut T,
        state: State,
        edit: impl FnOnce(&mut fi_ops, &mut T),
    ) {
        const { assert!(size_of::<T>() <= size_of::<TableCopy>()) };
        // SAFETY: the caller's promise. An empty entry of a table is zero.
        unsafe {
            let (their_base, their_table) = ((*object).ops, *place);
            let (base, table) = (copy(their_base), copy(their_table));
            let overlay = Overlay { base, table, their_base, their_table, place, state };
            let overlay = Box::into_raw(Box::new(overlay));
            ((*object).ops, *place) = (overlay.cast(), (&raw mut (*overlay).table).cast());
            edit(&mut *(*object).ops, &mut **place);
        }
    }

    /// # Safety
    /// `object` has an overlay of this type, and is not closed during `'a`.
    #[inline]
    pub unsafe fn of<'a, Object>(object: *mut Object) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*(*object.cast::<fid>()).ops.cast() }
    }

    /// Gives the object its own tables back, and closes it. Returns the status and the state.
    ///
    /// # Safety
    /// `object` has an overlay of this type.
    pub unsafe fn close(object: *mut fid) -> (i32, State) {
        // SAFETY: the caller's promise, so `install` made this box.
        unsafe {
            let overlay = Box::from_raw((*object).ops.cast::<Self>());
            ((*object).ops, *overlay.place) = (overlay.their_base, overlay.their_table);
            (call!(object, ops.close(object)) as i32, overlay.state)
        }
    }

    /// The `close` of an object whose state needs no last word.
    ///
    /// # Safety
    /// As for [`Overlay::close`].
    pub unsafe extern "C" fn close_and_drop(object: *mut fid) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { Self::close(object).0 }
    }
}

/// Copies what lies at `address`, unless that is not mapped. The kernel does the reading.
///
/// # Safety
/// Any bytes make a `T`.
unsafe fn peek<T>((from, to): &mut (UnixStream, UnixStream), address: *const T) -> Option<T> {
    let (mut value, len) = (MaybeUninit::<T>::zeroed(), size_of::<T>());
    // SAFETY: a bad address only makes the call fail. The caller's promise covers the rest.
    unsafe {
        // Not through `write`, which AddressSanitizer replaces with one that checks the address.
        let written = libc::syscall(libc::SYS_write, from.as_raw_fd(), address, len);
        (written == len as libc::c_long).then_some(())?;
        to.read_exact(std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), len)).ok()?;
        Some(value.assume_init())
    }
}

/// The domain that rxm has opened for its own `outer` one, and to which it has passed on `context`.
///
/// rxm has no call for this, and the place of its pointer differs between versions. So each word of
/// its structure is tried, for one that leads to another domain with that context.
///
/// # Safety
/// `outer` is open, and no other domain has been given `context`.
pub(super) unsafe fn core_domain(
    outer: *mut fid_domain,
    context: *mut c_void,
) -> std::io::Result<Option<*mut fid_domain>> {
    let mut sockets = UnixStream::pair()?;
    // SAFETY: the caller's promise. Any bytes make a pointer, or a `fid`.
    Ok((0..256).find_map(|word| unsafe {
        let inner = peek(&mut sockets, outer.cast::<*mut fid_domain>().wrapping_add(word))?;
        let found = peek(&mut sockets, inner.cast::<fid>())?;
        (inner != outer && found.fclass == (*outer).fid.fclass && found.context == context)
            .then_some(inner)
    }))
}
