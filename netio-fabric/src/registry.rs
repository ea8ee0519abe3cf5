//! A domain, and the memory that is registered with it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use libfabric_sys::{
    FI_EP_RDM, FI_MR_ENDPOINT, FI_MR_VIRT_ADDR, FI_READ, FI_RECV, FI_REMOTE_READ, FI_RMA, FI_SEND,
};
use netio_core::Result;
use netio_core::backend::{Grant, Memory};

use crate::ofi::{self, Domain, Endpoint, Fabric, Info, Registration};
use crate::random::random;

/// By the memory's id. Each registration is closed before its memory is dropped. It is `None` for
/// memory that the card cannot pin.
type Registrations = RefCell<BTreeMap<u64, (Option<Registration>, Memory)>>;

pub(crate) struct MemoryRegistry {
    registered: Registrations,
    /// On MSG endpoints, a second registration for each block that a peer has been told to read. The
    /// first gives peers no right, so a program that sends no large message opens nothing to them.
    readable: Registrations,
    last_key: Cell<u64>,
    /// The provider needs local memory to be registered.
    registers: bool,
    pub domain: Rc<Domain>,
}

impl MemoryRegistry {
    pub fn open(info: &Info) -> Result<Rc<MemoryRegistry>> {
        let domain = Domain::open(&Fabric::open(info)?)?;
        let registers = info.needs_registration();
        Ok(Rc::new(MemoryRegistry {
            registered: RefCell::default(),
            readable: RefCell::default(),
            last_key: Cell::new(0),
            registers,
            domain,
        }))
    }

    pub fn info(&self) -> &Info {
        self.domain.info()
    }

    /// Whether `info` describes this same domain.
    pub fn serves(&self, info: &Info) -> bool {
        let own = self.info();
        (own.fabric_name(), own.domain_name()) == (info.fabric_name(), info.domain_name())
            && own.get().addr_format == info.get().addr_format
    }

    /// Whether each registration belongs to one endpoint.
    pub fn registers_by_endpoint(&self) -> bool {
        self.info().domain().mr_mode & FI_MR_ENDPOINT != 0
    }

    /// Registers a block, if the provider needs that, for use by `endpoint`.
    ///
    /// # Safety
    /// The block stays mapped for as long as `owner` lives.
    pub unsafe fn pin(
        &self,
        (start, len): (*const u8, usize),
        owner: Rc<dyn Any>,
        writable: bool,
        endpoint: Option<&Endpoint>,
    ) -> ofi::Result<Option<Registration>> {
        if !self.registers || len == 0 {
            return Ok(None);
        }
        let mut access = if writable { FI_SEND | FI_RECV } else { FI_SEND };
        if self.info().get().caps & FI_RMA != 0 {
            // Peers pull frames from it. rxm copies what it receives, so it needs no `FI_RECV`, which
            // it could turn into a right of peers to write.
            if self.info().endpoint().type_ == FI_EP_RDM {
                access = FI_SEND | FI_REMOTE_READ;
            }
            // iWARP refuses a read into memory that lacks `FI_READ`.
            access |= if writable { FI_READ } else { 0 };
        }
        self.last_key.set(self.last_key.get() + 1);
        // SAFETY: the caller's promise.
        let registration = unsafe {
            Registration::new(&self.domain, start, len, access, self.last_key.get(), owner)
        }?;
        if let Some(endpoint) = endpoint.filter(|_| self.registers_by_endpoint()) {
            registration.attach(endpoint)?;
        }
        Ok(Some(registration))
    }

    /// Opens bytes to remote reads, with some of the bits of `key` if the provider lets us choose.
    ///
    /// # Safety
    /// As for `pin`.
    pub unsafe fn open_to_reads(
        &self,
        (start, len): (*const u8, usize),
        key: u64,
        owner: Rc<dyn Any>,
    ) -> ofi::Result<(Grant, Registration)> {
        let key = key >> (64 - 8 * self.info().domain().mr_key_size.clamp(1, 8));
        // SAFETY: the caller's promise.
        let registration =
            unsafe { Registration::new(&self.domain, start, len, FI_REMOTE_READ, key, owner) }?;
        Ok((Grant::new(self.remote_address(start, start), registration.key()), registration))
    }

    /// What a peer needs in order to read `bytes` of `memory`, on a provider that needs local memory
    /// to be registered. The key opens the whole block.
    pub fn grant(&self, memory: &Memory, bytes: &[u8], endpoint: &Endpoint) -> Result<Grant> {
        self.descriptor(memory, Some(endpoint))?;
        let table = match self.info().endpoint().type_ {
            FI_EP_RDM => &self.registered,
            _ => self.open_block(memory),
        };
        let key = table.borrow().get(&memory.id()).and_then(|(it, _)| Some(it.as_ref()?.key()));
        let key = key.ok_or_else(|| memory.refused("it cannot be opened to reads"))?;
        Ok(Grant::new(self.remote_address(memory.as_ptr(), bytes.as_ptr()), key))
    }

    /// Tries once to add `memory` to `readable`, and returns that.
    fn open_block(&self, memory: &Memory) -> &Registrations {
        self.readable.borrow_mut().entry(memory.id()).or_insert_with(|| {
            let block = (memory.as_ptr().cast_const(), memory.size());
            // SAFETY: a clone of the memory keeps it mapped.
            let opened = unsafe { self.open_to_reads(block, random(), Rc::new(memory.clone())) };
            let opened = opened.inspect_err(|cause| {
                log::warn!("large messages are copied on arrival: {}", memory.refused(cause));
            });
            (opened.ok().map(|(_, registration)| registration), memory.clone())
        });
        &self.readable
    }

    /// How a peer names the `byte` of a registration that begins at `start`.
    fn remote_address(&self, start: *const u8, byte: *const u8) -> u64 {
        let is_virtual = self.info().domain().mr_mode & FI_MR_VIRT_ADDR != 0;
        (byte.addr() - if is_virtual { 0 } else { start.addr() }) as u64
    }

    /// The descriptor to post with bytes of `memory`. Registers the memory on first use.
    #[inline]
    pub fn descriptor(&self, memory: &Memory, endpoint: Option<&Endpoint>) -> Result<*mut c_void> {
        if !self.registers {
            return Ok(null_mut());
        }
        let unfit = || memory.refused("the card takes no memory of this kind");
        self.look_up(memory, endpoint)?.ok_or_else(unfit)
    }

    /// Registers `memory` on first use. False if it can be sent only as a copy.
    #[inline]
    pub fn try_register(&self, memory: &Memory, endpoint: Option<&Endpoint>) -> Result<bool> {
        Ok(!self.registers || self.look_up(memory, endpoint)?.is_some())
    }

    fn look_up(&self, memory: &Memory, endpoint: Option<&Endpoint>) -> Result<Option<*mut c_void>> {
        if let Some((registration, _)) = self.registered.borrow().get(&memory.id()) {
            return Ok(registration.as_ref().map(Registration::descriptor));
        }
        // Retired memory may be what fills the locked-memory limit.
        self.sweep();
        let block = (memory.as_ptr().cast_const(), memory.size());
        let owner = Rc::new(memory.clone());
        // SAFETY: a clone of the memory keeps it mapped.
        let registration = match unsafe { self.pin(block, owner, memory.is_writable(), endpoint) } {
            // rxm asks to write to all that it pins, and the kernel refuses that for a read-only
            // mapping and for many mapped files.
            Err(cause) if cause.code == libc::EFAULT => {
                log::warn!("the card cannot pin {memory:?} ({cause}), so sends from it are copied");
                memory.mark_unpinnable();
                None
            }
            pinned => pinned.map_err(|cause| memory.refused(cause))?,
        };
        let descriptor = registration.as_ref().map(Registration::descriptor);
        self.registered.borrow_mut().insert(memory.id(), (registration, memory.clone()));
        Ok(descriptor)
    }

    /// Ends the registrations that nothing will use again. One that is attached to an endpoint may
    /// refuse until the endpoint has closed.
    pub fn sweep(&self) {
        for table in [&self.registered, &self.readable] {
            table.borrow_mut().retain(|_, (registration, memory)| {
                if !memory.is_retired() {
                    return true;
                }
                *registration = registration.take().and_then(Registration::try_close);
                registration.is_some()
            });
        }
    }
}
