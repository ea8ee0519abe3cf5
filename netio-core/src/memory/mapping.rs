//! Blocks of address space: the unit that providers register.

use std::alloc::{self, Layout};
use std::any::Any;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::process::{Resource, getrlimit};

use super::shared_file::SharedFile;
use crate::error::{Error, ErrorKind, Result};

/// Large messages start at a multiple of this, which suits direct I/O to a disk.
pub(super) const ALIGNMENT: usize = 4096;

/// The size of a transparent huge page, wherever small ones have 4 KiB.
pub(super) const HUGE_PAGE: usize = 2 << 20;

/// A block of memory that stays mapped for as long as any clone of this lives.
#[derive(Clone)]
pub struct Memory(Arc<Block>);

struct Block {
    id: u64,
    start: NonNull<u8>,
    len: usize,
    writable: bool,
    retired: AtomicBool,
    unpinnable: AtomicBool,
    shared: Option<SharedFile>,
    owner: Box<dyn Any + Send + Sync>,
}

impl Drop for Block {
    fn drop(&mut self) {
        crate::deferred_drop::drop_later(std::mem::replace(&mut self.owner, Box::new(())));
    }
}

// SAFETY: a block only names memory. Pages and regions decide who may touch it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Memory {
    /// # Safety
    /// `len` initialised bytes at `start` stay mapped until `owner` is dropped.
    pub(super) unsafe fn new(
        start: NonNull<u8>,
        len: usize,
        writable: bool,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Memory {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Memory(Arc::new(Block {
            id,
            start,
            len,
            writable,
            retired: AtomicBool::new(false),
            unpinnable: AtomicBool::new(false),
            shared: None,
            owner,
        }))
    }

    pub(super) fn from_map(map: MmapRaw, writable: bool) -> Memory {
        let start = NonNull::new(map.as_mut_ptr()).unwrap_or(NonNull::dangling());
        // SAFETY: the mapping is its own owner.
        unsafe { Memory::new(start, map.len(), writable, Box::new(map)) }
    }

    /// `map` is all of the shared file.
    pub(super) fn from_shared(map: MmapRaw, writable: bool, shared: SharedFile) -> Memory {
        let mut memory = Memory::from_map(map, writable);
        Arc::get_mut(&mut memory.0).expect("it has just been made").shared = Some(shared);
        memory
    }

    /// What another process needs in order to map the block, if one can.
    #[doc(hidden)]
    #[inline]
    pub fn shared_file(&self) -> Option<&SharedFile> {
        self.0.shared.as_ref()
    }

    /// Zeroed memory that the kernel backs with huge pages if it can, and otherwise with small ones.
    pub(super) fn transparently_huge(len: usize) -> Option<Memory> {
        let map = MmapOptions::new().len(len.checked_add(HUGE_PAGE)?).map_anon().ok()?;
        let map = MmapRaw::from(map);
        let skipped = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let _ = map.advise_range(memmap2::Advice::HugePage, skipped, len);
        let start = NonNull::new(map.as_mut_ptr().wrapping_add(skipped))?;
        // SAFETY: the bytes lie within the mapping, which is their owner.
        Some(unsafe { Memory::new(start, len, true, Box::new(map)) })
    }

    /// Zeroed memory, whose pages belong to the first thread that touches them.
    pub(super) fn anonymous(len: usize, huge: bool, locked: bool) -> Result<Memory> {
        let mut options = MmapOptions::new();
        let mut unit = 1;
        if huge {
            options.huge(None);
            // Only whole huge pages can be unmapped.
            unit = huge_page_size(&std::fs::read_to_string("/proc/meminfo").unwrap_or_default());
        }
        let mapped = len.checked_next_multiple_of(unit).unwrap_or(len);
        let map = options.len(mapped).map_anon().map_err(|cause| {
            let error = Error::new(
                ErrorKind::OutOfResources,
                format_args!("cannot map {len} bytes: {cause}"),
            );
            match huge {
                true => error.with_remedy(format!(
                    "reserve {} huge pages of {unit} bytes with `sysctl vm.nr_hugepages`, or lower \
                     pool_size",
                    mapped / unit
                )),
                false => error,
            }
        })?;
        let memory = Memory::from_map(map.into(), true);
        if locked {
            // SAFETY: the range is mapped, and locking does not change it.
            unsafe { rustix::mm::mlock(memory.as_ptr().cast(), len) }
                .map_err(|cause| memory.refused(cause))?;
        }
        Ok(memory)
    }

    /// Zeroed and aligned memory from the heap, which unlike mappings has no limit on their number.
    pub(super) fn aligned(len: usize) -> Option<Memory> {
        // Asked for an alignment, the allocator would write the zeroes rather than map them.
        let layout = Layout::array::<u8>(len.checked_add(ALIGNMENT)?).ok()?;
        // SAFETY: the layout is not empty.
        let first = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let skipped = first.addr().get().wrapping_neg() % ALIGNMENT;
        // SAFETY: the allocation has that layout, and `len` bytes behind those that are skipped. The
        // vector is never used but to free it.
        unsafe {
            let owner = Vec::from_raw_parts(first.as_ptr(), 0, layout.size());
            Some(Memory::new(first.add(skipped), len, true, Box::new(owner)))
        }
    }

    /// A number that no other block in this process has had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.start.as_ptr()
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.0.len
    }

    /// False for a read-only mapping.
    pub fn is_writable(&self) -> bool {
        self.0.writable
    }

    /// True once it will never be sent from again, so that its registrations can go.
    pub fn is_retired(&self) -> bool {
        self.0.retired.load(Ordering::Acquire)
    }

    pub(super) fn retire(&self) {
        self.0.retired.store(true, Ordering::Release);
    }

    /// Records that a card cannot pin this kind of memory, so that sends from it are copied.
    #[doc(hidden)]
    pub fn mark_unpinnable(&self) {
        self.0.unpinnable.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_unpinnable(&self) -> bool {
        self.0.unpinnable.load(Ordering::Relaxed)
    }

    /// The error for a failure to lock or register this block: size, limit and remedy.
    pub fn refused(&self, cause: impl fmt::Display) -> Error {
        let limit = getrlimit(Resource::Memlock).current;
        let limit = limit.map_or("unlimited".into(), |bytes| format!("{bytes} bytes"));
        let size = self.size();
        let cause = format!(
            "cannot pin {size} bytes of memory ({cause}); the locked-memory limit is {limit}"
        );
        Error::new(ErrorKind::Registration, cause)
            .with_remedy("raise it with `ulimit -l` or LimitMEMLOCK=, or use less memory")
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes at {:p})", self.size(), self.as_ptr())
    }
}

/// The host's default size of a huge page, from the text of /proc/meminfo.
fn huge_page_size(meminfo: &str) -> usize {
    let line = meminfo.lines().find_map(|line| line.strip_prefix("Hugepagesize:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok());
    kib.filter(|kib| *kib > 0).map_or(2 << 20, |kib| kib << 10)
}

#[cfg(test)]
mod tests {
    use super::huge_page_size;

    #[test]
    fn the_size_of_a_huge_page_is_the_hosts() {
        assert_eq!(huge_page_size("HugePages_Surp: 0\nHugepagesize:   524288 kB\n"), 512 << 20);
        assert_eq!(huge_page_size(""), 2 << 20);
    }
}
