//! Memory files that are safe to map although another process has them too.
//!
//! Touching a mapping is fatal if its file has shrunk, or if there is no memory for the page. So
//! these files are allocated in full and sealed. They take no room in `/dev/shm`.

use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags, SeekFrom};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};

use crate::error::{Error, ErrorKind, Result};

/// The seal on writes also keeps holes from being punched.
const SEALS: SealFlags =
    SealFlags::FUTURE_WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW).union(SealFlags::SEAL);

/// A file of `len` zeroes, and the only mapping through which it can be written.
pub fn create(name: &CStr, len: usize) -> Result<(MmapRaw, OwnedFd)> {
    // Passing the limit would raise a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len as u64) {
        return Err(lack(len, Errno::FBIG.into()).with_remedy("raise `ulimit -f`"));
    }
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
        .map_err(io::Error::from)?;
    // The kernel would try to allocate any size of file, but refuses an absurd private mapping.
    MmapOptions::new().len(len).map_anon().map_err(|cause| lack(len, cause))?;
    retry_on_intr(|| fs::fallocate(&file, FallocateFlags::empty(), 0, len as u64))
        .map_err(|cause| lack(len, cause.into()))?;
    let map = MmapOptions::new().len(len).populate().map_raw(&file);
    let map = map.map_err(|cause| lack(len, cause))?;
    fs::fcntl_add_seals(&file, SEALS).map_err(|cause| {
        Error::new(ErrorKind::Unavailable, format_args!("cannot seal shared memory: {cause}"))
            .with_remedy("use Linux 5.1 or later")
    })?;
    Ok((map, file))
}

/// True if the file has these seals, and ordinary pages. A file of huge pages can be sealed too, but
/// a hole in one may find no page.
pub fn is_sealed(file: BorrowedFd<'_>, seals: SealFlags) -> bool {
    fs::fcntl_get_seals(file).is_ok_and(|found| found.contains(seals))
        && fs::fstatfs(file).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC)
}

/// Maps all of a peer's file for reading, unless the peer could make that fatal.
pub fn open(file: BorrowedFd<'_>) -> Result<MmapRaw> {
    let unsafe_file =
        || Error::new(ErrorKind::Protocol, "the peer's memory is not sealed and allocated");
    // The seals come first, so that nothing can change after it is read.
    let found = is_sealed(file, SEALS).then(|| fs::fstat(file).ok()).flatten();
    let found = found.ok_or_else(unsafe_file)?;
    let len = found.st_size as usize;
    if len == 0 || fs::seek(file, SeekFrom::Hole(0)) != Ok(len as u64) {
        return Err(unsafe_file());
    }
    MmapOptions::new().len(len).map_raw_read_only(&file).map_err(|cause| lack(len, cause))
}

fn lack(len: usize, cause: io::Error) -> Error {
    let cause = format_args!("cannot map {len} bytes of shared memory: {cause}");
    Error::new(ErrorKind::OutOfResources, cause)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_peer_can_read_a_file_but_not_change_it() {
        let (_map, file) = create(c"test", 8192).unwrap();
        assert_eq!(open(file.as_fd()).unwrap().len(), 8192);
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        assert!(fs::ftruncate(&file, 0).is_err() && fs::fallocate(&file, punch, 0, 4096).is_err());
        assert!(MmapOptions::new().map_raw(&file).is_err());
    }

    #[test]
    fn a_file_that_could_shrink_or_could_have_holes_is_not_mapped() {
        let unsealed =
            [SealFlags::SHRINK, SealFlags::FUTURE_WRITE].map(|seal| (8192, SEALS - seal));
        for (len, seals) in unsealed.into_iter().chain([(16384, SEALS)]) {
            let file =
                fs::memfd_create(c"test", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap();
            rustix::io::write(&file, &[1; 8192]).unwrap();
            fs::ftruncate(&file, len).unwrap();
            // Blocks past the end must not pass for those that are missing.
            fs::fallocate(&file, FallocateFlags::KEEP_SIZE, len, 16384).unwrap();
            fs::fcntl_add_seals(&file, seals).unwrap();
            assert_eq!(open(file.as_fd()).unwrap_err().kind(), ErrorKind::Protocol);
        }
    }
}
