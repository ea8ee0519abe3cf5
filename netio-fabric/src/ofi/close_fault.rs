//! For tests: makes `fi_close` fail on an object.

use std::ffi::c_int;

use libfabric_sys::*;

use super::endpoint::Endpoint;
use super::handle::Handle;
use super::registration::Registration;

fn make_close_fail<T>(object: &Handle<T>) {
    extern "C" fn refuse(_: *mut fid) -> c_int {
        -libc::EBUSY
    }
    // SAFETY: the object is open, and its new table is never freed.
    unsafe {
        let table = fi_ops { close: Some(refuse), ..*(*object.fid()).ops };
        (*object.fid()).ops = Box::leak(Box::new(table));
    }
}

impl Endpoint {
    pub fn make_close_fail(&self) {
        make_close_fail(&self.handle);
    }
}

impl Registration {
    pub fn make_close_fail(&self) {
        make_close_fail(&self.handle);
    }
}
