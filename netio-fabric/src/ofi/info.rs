//! `fi_info`: asking what providers offer.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use libfabric_sys::*;

use super::error::{Error, Result, check};

/// What to ask `fi_getinfo` for. An empty or zero field leaves the choice to libfabric.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hints<'a> {
    pub provider: &'a str,
    pub domain: &'a str,
    pub endpoint: fi_ep_type,
    pub caps: u64,
    pub shared_receive: bool,
    pub send_queue: usize,
    pub receive_queue: usize,
    pub inject_size: usize,
    /// The local node and service.
    pub source: Option<(&'a str, &'a str)>,
}

/// One owned `fi_info`, not a list.
pub(crate) struct Info {
    raw: NonNull<fi_info>,
    pub(super) library: &'static Library,
}

impl Info {
    /// The local address, in the provider's format.
    pub fn source_name(&self) -> &[u8] {
        // SAFETY: the address is owned by `self`, with this length.
        unsafe { bytes(self.get().src_addr, self.get().src_addrlen) }
    }

    /// What matches `hints`, best first. No match is an empty list.
    pub fn find(library: &'static Library, hints: &Hints) -> Result<Vec<Info>> {
        let text = |text: &str| {
            CString::new(text).map_err(|_| Error { call: "fi_getinfo", code: libc::EINVAL })
        };
        let (provider, domain) = (text(hints.provider)?, text(hints.domain)?);
        let (node, service) = hints.source.unwrap_or_default();
        let (node, service) = (text(node)?, text(service)?);
        let or_null = |text: &CStr| if text.is_empty() { ptr::null() } else { text.as_ptr() };
        let flags = if hints.source.is_some() { FI_SOURCE } else { 0 };

        // SAFETY: `fi_dupinfo(NULL)` allocates every attribute structure. `fi_freeinfo` frees the
        // strings, so they come from the C allocator. The list is read before it is freed.
        unsafe {
            let owner = Info::copy(library, ptr::null());
            let wanted = &mut *owner.raw();
            wanted.caps = hints.caps;
            wanted.mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
            (*wanted.tx_attr).size = hints.send_queue;
            (*wanted.tx_attr).inject_size = hints.inject_size;
            (*wanted.rx_attr).size = hints.receive_queue;
            (*wanted.ep_attr).type_ = hints.endpoint;
            if hints.shared_receive {
                (*wanted.ep_attr).rx_ctx_cnt = FI_SHARED_CONTEXT;
            }
            let attributes = &mut *wanted.domain_attr;
            attributes.threading = FI_THREAD_DOMAIN;
            attributes.data_progress = FI_PROGRESS_MANUAL;
            attributes.control_progress = FI_PROGRESS_MANUAL;
            attributes.mr_mode =
                FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            if !domain.is_empty() {
                attributes.name = libc::strdup(domain.as_ptr());
            }
            if !provider.is_empty() {
                (*wanted.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            }

            let mut list = ptr::null_mut();
            let status = (library.fi_getinfo)(
                API_VERSION,
                or_null(&node),
                or_null(&service),
                flags,
                wanted,
                &mut list,
            );
            match check("fi_getinfo", status as isize).map_err(Error::or_out_of_descriptors) {
                Err(Error { code: libc::ENODATA, .. }) => return Ok(Vec::new()),
                outcome => outcome?,
            };
            let entries = std::iter::successors(list.as_ref(), |entry| entry.next.as_ref());
            let found = entries.map(|entry| Info::copy(library, entry)).collect();
            (library.fi_freeinfo)(list);
            Ok(found)
        }
    }

    /// # Safety
    /// `raw` is null or a valid `fi_info`.
    unsafe fn copy(library: &'static Library, raw: *const fi_info) -> Info {
        // SAFETY: the caller's promise; the copy is ours.
        unsafe { Info::adopt(library, (library.fi_dupinfo)(raw)) }
    }

    /// # Safety
    /// `raw` came from libfabric, and nobody else frees it.
    pub(super) unsafe fn adopt(library: &'static Library, raw: *mut fi_info) -> Info {
        let out_of_memory = || std::alloc::handle_alloc_error(std::alloc::Layout::new::<fi_info>());
        Info { raw: NonNull::new(raw).unwrap_or_else(out_of_memory), library }
    }

    pub(super) fn raw(&self) -> *mut fi_info {
        self.raw.as_ptr()
    }

    pub fn get(&self) -> &fi_info {
        // SAFETY: owned and valid.
        unsafe { self.raw.as_ref() }
    }

    pub fn send(&self) -> &fi_tx_attr {
        // SAFETY: libfabric fills in every attribute structure.
        unsafe { &*self.get().tx_attr }
    }

    pub fn receive(&self) -> &fi_rx_attr {
        // SAFETY: as in `send`.
        unsafe { &*self.get().rx_attr }
    }

    pub fn endpoint(&self) -> &fi_ep_attr {
        // SAFETY: as in `send`.
        unsafe { &*self.get().ep_attr }
    }

    pub fn domain(&self) -> &fi_domain_attr {
        // SAFETY: as in `send`.
        unsafe { &*self.get().domain_attr }
    }

    pub fn provider_name(&self) -> &str {
        // SAFETY: as in `send`; the name is owned by `self`.
        unsafe { text((*self.get().fabric_attr).prov_name) }
    }

    pub fn fabric_name(&self) -> &str {
        // SAFETY: as in `provider_name`.
        unsafe { text((*self.get().fabric_attr).name) }
    }

    pub fn domain_name(&self) -> &str {
        // SAFETY: as in `provider_name`.
        unsafe { text(self.domain().name) }
    }

    /// Whether addresses are `sockaddr_in` or `sockaddr_in6`.
    pub fn has_socket_addresses(&self) -> bool {
        matches!(self.get().addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6)
    }

    /// Whether the memory of sends and receives must be registered.
    pub fn needs_registration(&self) -> bool {
        self.domain().mr_mode & FI_MR_LOCAL != 0
    }

    /// The remote address, in the provider's format.
    pub fn destination(&self) -> &[u8] {
        // SAFETY: the address is owned by `self`, with this length.
        unsafe { bytes(self.get().dest_addr, self.get().dest_addrlen) }
    }

    pub fn set_source(&mut self, address: &[u8]) {
        // SAFETY: we own the structure and its address.
        unsafe {
            let info = self.raw.as_mut();
            replace(&mut info.src_addr, &mut info.src_addrlen, address);
        }
    }

    pub fn set_destination(&mut self, address: &[u8]) {
        // SAFETY: we own the structure and its address.
        unsafe {
            let info = self.raw.as_mut();
            replace(&mut info.dest_addr, &mut info.dest_addrlen, address);
        }
    }

    /// Sets how many sends and receives an endpoint can have posted.
    pub fn set_queue_sizes(&mut self, sends: usize, receives: usize) {
        // SAFETY: we own the structure and its attributes.
        unsafe { ((*self.get().tx_attr).size, (*self.get().rx_attr).size) = (sends, receives) };
    }

    pub(super) fn share_receive_context(&mut self) {
        // SAFETY: we own the structure and its attributes.
        unsafe { (*self.get().ep_attr).rx_ctx_cnt = FI_SHARED_CONTEXT };
    }
}

impl Clone for Info {
    fn clone(&self) -> Self {
        // SAFETY: `self` is valid.
        unsafe { Info::copy(self.library, self.raw()) }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: ours to free.
        unsafe { (self.library.fi_freeinfo)(self.raw()) }
    }
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
unsafe fn text<'a>(text: *const c_char) -> &'a str {
    if text.is_null() {
        return "";
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default()
}

/// # Safety
/// `start` is null, or `len` bytes there live for `'a`.
unsafe fn bytes<'a>(start: *const c_void, len: usize) -> &'a [u8] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start.cast(), len) }
}

/// # Safety
/// `*start` is null or from the C allocator.
unsafe fn replace(start: &mut *mut c_void, len: &mut usize, new: &[u8]) {
    // SAFETY: the caller's promise; the new block is long enough.
    unsafe {
        libc::free(*start);
        *start = libc::calloc(new.len() + 1, 1);
        *len = if start.is_null() { 0 } else { new.len() };
        ptr::copy_nonoverlapping(new.as_ptr(), start.cast(), *len);
    }
}
