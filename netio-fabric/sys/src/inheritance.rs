//! Makes the descriptors that libfabric creates close-on-exec.
//!
//! Its TCP providers connect and accept inside their own progress calls, with no flag and no
//! notice, so a child process would keep a dead parent's port and connections open. Marking them
//! afterwards would leave a gap. Instead, libfabric's own import table is pointed at the
//! close-on-exec form of four calls. No other code in the process is affected. The same table spares
//! shared-memory endpoints a costly `strncpy`, and gives `getenv` our defaults.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, slice};

use libc::{Elf64_Phdr, Elf64_Sym, SOCK_CLOEXEC, dl_phdr_info, sockaddr, socklen_t};

extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { libc::socket(family, kind | SOCK_CLOEXEC, protocol) }
}

extern "C" fn epoll_create(_size: c_int) -> c_int {
    // SAFETY: takes no pointers.
    unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) }
}

unsafe extern "C" fn socketpair(
    family: c_int,
    kind: c_int,
    protocol: c_int,
    pair: *mut c_int,
) -> c_int {
    // SAFETY: the caller's arguments, passed on.
    unsafe { libc::socketpair(family, kind | SOCK_CLOEXEC, protocol, pair) }
}

unsafe extern "C" fn accept(listener: c_int, peer: *mut sockaddr, len: *mut socklen_t) -> c_int {
    // SAFETY: the caller's arguments, passed on.
    unsafe { libc::accept4(listener, peer, len, SOCK_CLOEXEC) }
}

/// shm 1.17 copies an endpoint's name with the rest of its new file as the limit, and so writes
/// over 7 MiB of zeroes where there are zeroes already. Nothing else asks for nearly as much.
unsafe extern "C" fn strncpy(to: *mut c_char, from: *const c_char, limit: usize) -> *mut c_char {
    // SAFETY: the caller's arguments, passed on with a limit that is no higher.
    unsafe {
        let needed = || limit.min(libc::strnlen(from, limit) + 1);
        libc::strncpy(to, from, if limit < 1 << 20 { limit } else { needed() })
    }
}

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
        swap(c"getenv", crate::environment::getenv as _),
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
                // other is ours to change only if it plainly holds the function's address.
                if slot.is_aligned() && (tag == DT_JMPREL || *slot == swap.theirs) {
                    store(slot, swap.ours, base, header(libc::PT_GNU_RELRO));
                }
            }
        }
    }
}

/// # Safety
/// `slot` is an import slot of the object at `base`, and `sealed` is that object's header for the
/// part that the loader made read-only.
unsafe fn store(
    slot: *mut *const (),
    function: *const (),
    base: usize,
    sealed: Option<&Elf64_Phdr>,
) {
    // SAFETY: one aligned word changes, to a function of the same prototype, and its page ends
    // with the protection that it had.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page_of = |address: usize| address & !(size - 1);
        let page = page_of(slot as usize);
        let read_only = sealed.is_some_and(|part| {
            let start = base + part.p_vaddr as usize;
            (page_of(start)..page_of(start + part.p_memsz as usize)).contains(&page)
        });
        if read_only && libc::mprotect(page as _, size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return;
        }
        slot.write_volatile(function);
        if read_only {
            libc::mprotect(page as _, size, libc::PROT_READ);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::Duration;
    use std::{env, thread};

    /// Counts the rounds of two threads, and ends the process if they stop: once the loader's locks
    /// are deadlocked, not even a failed test could exit.
    #[test]
    fn another_thread_may_load_a_library_meanwhile() {
        static ROUNDS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
        let unfinished = || ROUNDS.iter().any(|rounds| rounds.load(Relaxed) < 100);
        if let Err(error) = crate::library(&[]) {
            assert!(env::var_os("CI").is_none(), "{error}");
            return eprintln!("skipped: {error}");
        }
        let load_and_unload = || {
            // SAFETY: this part of the C library has no effects, and nothing of it is used.
            unsafe {
                let handle = libc::dlopen(c"libBrokenLocale.so.1".as_ptr(), libc::RTLD_NOW);
                assert!(!handle.is_null());
                libc::dlclose(handle);
            }
        };
        let works: [fn(); 2] = [super::redirect_imports, load_and_unload];
        let threads = [0, 1].map(|which| {
            thread::spawn(move || {
                while unfinished() {
                    works[which]();
                    ROUNDS[which].fetch_add(1, Relaxed);
                }
            })
        });
        for _ in 0..6000 {
            if threads.iter().all(|thread| thread.is_finished()) {
                return threads.into_iter().for_each(|thread| thread.join().unwrap());
            }
            thread::sleep(Duration::from_millis(10));
        }
        std::process::abort();
    }
}
