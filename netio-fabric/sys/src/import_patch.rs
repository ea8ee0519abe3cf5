//! Points some of libfabric's imports from the C library at functions of our own.
//!
//! Only the import tables of libfabric and its providers change, so no other code in the process is
//! affected. `overrides` and `environment` hold the functions, and say why each is needed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

use crate::environment::getenv;
use crate::overrides::{accept, epoll_create, socket, socketpair, strncpy};

/// A function of the C library, and ours to take its place.
struct Swap {
    name: &'static CStr,
    theirs: *const (),
    ours: *const (),
}

type Swaps = [Swap; 6];

/// Redirects the imports of libfabric and of the providers that it has loaded.
pub(crate) fn redirect_imports() {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, swaps: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader describes an object that stays loaded during this call, and
        // passes our data on.
        unsafe {
            let path = CStr::from_ptr((*object).dlpi_name).to_string_lossy();
            if path.contains("/libfabric.so") || path.ends_with("-fi.so") {
                redirect(&*object, &*swaps.cast());
            }
        }
        0
    }
    stay_loaded();
    // The walk holds one of the loader's locks, and `dlsym` takes another. `dlopen` takes them the
    // other way round, so everything is looked up first.
    let swap = |name: &'static CStr, ours| {
        // SAFETY: the name is a C string.
        let theirs = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as _;
        Swap { name, theirs, ours }
    };
    let mut swaps: Swaps = [
        swap(c"socket", socket as _),
        swap(c"socketpair", socketpair as _),
        swap(c"accept", accept as _),
        swap(c"epoll_create", epoll_create as _),
        swap(c"getenv", getenv as _),
        swap(c"strncpy", strncpy as _),
    ];
    // SAFETY: `visit` has the prototype that is asked for, and takes these swaps.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut swaps).cast()) };
}

/// If we are part of a plugin, `dlclose` must not unmap what libfabric's imports point to.
fn stay_loaded() {
    // SAFETY: `dladdr` gives the name of the object that we are in. Reopening that runs no code.
    unsafe {
        let mut ours: libc::Dl_info = mem::zeroed();
        if libc::dladdr(socket as *const c_void, &mut ours) != 0 {
            // This may fail for the main program, which stays anyway.
            libc::dlopen(ours.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    addend: i64,
}

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// # Safety
/// `object` describes a loaded 64-bit ELF object.
unsafe fn redirect(object: &dl_phdr_info, swaps: &Swaps) {
    let base = object.dlpi_addr as usize;
    // SAFETY: the loader has already followed these same tables to link the object.
    unsafe {
        let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let header = |kind| headers.iter().find(|header| header.p_type == kind);
        let Some(dynamic) = header(libc::PT_DYNAMIC) else { return };
        let entries = slice::from_raw_parts(
            (base + dynamic.p_vaddr as usize) as *const [usize; 2],
            dynamic.p_memsz as usize / size_of::<[usize; 2]>(),
        );
        let value = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
        // Some loaders turn these offsets into addresses, and some do not.
        let address = |tag| value(tag).map(|at| if at < base { base + at } else { at });
        let (Some(names), Some(symbols)) = (address(DT_STRTAB), address(DT_SYMTAB)) else { return };

        for (tag, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let (Some(table), Some(size)) = (address(tag), value(size)) else { continue };
            let count = size / size_of::<Relocation>();
            for relocation in slice::from_raw_parts(table as *const Relocation, count) {
                let symbol = &*(symbols as *const Elf64_Sym).add((relocation.info >> 32) as usize);
                let name = CStr::from_ptr((names + symbol.st_name as usize) as *const c_char);
                let Some(swap) = swaps.iter().find(|swap| swap.name == name) else { continue };
                let slot = (base + relocation.offset as usize) as *mut *const ();
                // A call's slot is not bound yet if the program has linked libfabric lazily. Any
                // other slot is changed only if it holds the function's address.
                if slot.is_aligned() && (tag == DT_JMPREL || *slot == swap.theirs) {
                    store(slot, swap.ours, base, header(libc::PT_GNU_RELRO));
                }
            }
        }
    }
}

/// # Safety
/// `slot` is an import slot of the object at `base`, and `relro` is that object's header for the
/// part that the loader made read-only.
unsafe fn store(
    slot: *mut *const (),
    function: *const (),
    base: usize,
    relro: Option<&Elf64_Phdr>,
) {
    // SAFETY: one aligned word changes, to a function of the same prototype, and its OS page ends
    // with the protection that it had.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let os_page_of = |address: usize| address & !(size - 1);
        let os_page = os_page_of(slot as usize);
        let read_only = relro.is_some_and(|part| {
            let start = base + part.p_vaddr as usize;
            (os_page_of(start)..os_page_of(start + part.p_memsz as usize)).contains(&os_page)
        });
        if read_only && libc::mprotect(os_page as _, size, libc::PROT_READ | libc::PROT_WRITE) != 0
        {
            return;
        }
        slot.write_volatile(function);
        if read_only {
            libc::mprotect(os_page as _, size, libc::PROT_READ);
        }
    }
}
