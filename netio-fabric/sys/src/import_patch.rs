//! Points some of libfabric's imports from the C library at functions of our own.
//!
//! Only the import tables of libfabric and its providers change, so no other code in the process is
//! affected. `overrides` and `environment` hold the functions, and say why each is needed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{io, mem, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

use crate::environment::getenv;
use crate::overrides::{accept, epoll_create, socket, socketpair, strncpy};

/// A function of the C library, and ours to take its place.
struct Swap {
    name: &'static CStr,
    theirs: *const (),
    ours: *const (),
}

/// One walk over the loaded objects.
struct Walk {
    swaps: [Swap; 6],
    /// The swaps that have been made in some object.
    made: Vec<&'static CStr>,
    failure: Option<String>,
}

/// Redirects the imports of libfabric and of the providers that it has loaded. An error says what
/// was left as it was.
pub(crate) fn redirect_imports() -> Result<(), String> {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, walk: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader describes an object that stays loaded during this call, and
        // passes our data on.
        unsafe {
            let (path, walk) =
                (CStr::from_ptr((*object).dlpi_name).to_string_lossy(), &mut *walk.cast::<Walk>());
            if (path.contains("/libfabric.so") || path.ends_with("-fi.so"))
                && let Err(cause) = redirect(&*object, walk)
            {
                walk.failure = Some(format!("the imports of {path} cannot be changed: {cause}"));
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
    let swaps = [
        swap(c"socket", socket as _),
        swap(c"socketpair", socketpair as _),
        swap(c"accept", accept as _),
        swap(c"epoll_create", epoll_create as _),
        swap(c"getenv", getenv as _),
        swap(c"strncpy", strncpy as _),
    ];
    let mut walk = Walk { swaps, made: Vec::new(), failure: None };
    // SAFETY: `visit` has the prototype that is asked for, and takes this walk.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut walk).cast()) };
    // Every build imports these. The others depend on its providers.
    let missed =
        [c"getenv", c"socket", c"strncpy"].into_iter().find(|name| !walk.made.contains(name));
    let missed = missed.map(|name| format!("its import of {name:?} was not found"));
    walk.failure.or(missed).map_or(Ok(()), Err)
}

/// If we are part of a plugin, `dlclose` must not unmap code that libfabric or a thread still runs.
pub(crate) fn stay_loaded() {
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
unsafe fn redirect(object: &dl_phdr_info, walk: &mut Walk) -> io::Result<()> {
    let base = object.dlpi_addr as usize;
    let no_tables = || io::Error::other("it has no table of imports");
    // SAFETY: the loader has already followed these same tables to link the object.
    unsafe {
        let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let header = |kind| headers.iter().find(|header| header.p_type == kind);
        let dynamic = header(libc::PT_DYNAMIC).ok_or_else(no_tables)?;
        let entries = slice::from_raw_parts(
            (base + dynamic.p_vaddr as usize) as *const [usize; 2],
            dynamic.p_memsz as usize / size_of::<[usize; 2]>(),
        );
        let value = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
        // Some loaders turn these offsets into addresses, and some do not.
        let address = |tag| value(tag).map(|at| if at < base { base + at } else { at });
        let (names, symbols) = address(DT_STRTAB).zip(address(DT_SYMTAB)).ok_or_else(no_tables)?;

        for (tag, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let (Some(table), Some(size)) = (address(tag), value(size)) else { continue };
            let count = size / size_of::<Relocation>();
            for relocation in slice::from_raw_parts(table as *const Relocation, count) {
                let symbol = &*(symbols as *const Elf64_Sym).add((relocation.info >> 32) as usize);
                let name = CStr::from_ptr((names + symbol.st_name as usize) as *const c_char);
                let Some(swap) = walk.swaps.iter().find(|swap| swap.name == name) else { continue };
                let slot = (base + relocation.offset as usize) as *mut *const ();
                // A slot that is not a call's is changed only if it holds the function's address.
                let is_import = || tag == DT_JMPREL || [swap.theirs, swap.ours].contains(&*slot);
                if slot.is_aligned() && is_import() {
                    store(slot, swap.ours, base, header(libc::PT_GNU_RELRO))?;
                    walk.made.push(swap.name);
                }
            }
        }
    }
    Ok(())
}

/// # Safety
/// `slot` is an import slot of the object at `base`, and `relro` is that object's header for the
/// part that the loader made read-only.
unsafe fn store(
    slot: *mut *const (),
    function: *const (),
    base: usize,
    relro: Option<&Elf64_Phdr>,
) -> io::Result<()> {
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
        let protect = |rights| match read_only && libc::mprotect(os_page as _, size, rights) != 0 {
            true => Err(io::Error::last_os_error()),
            false => Ok(()),
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        slot.write_volatile(function);
        protect(libc::PROT_READ)
    }
}
