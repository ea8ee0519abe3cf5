//! All of the crate's unsafe code: access to mapped memory, and a socket's credentials.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use memmap2::{Advice, MmapRaw};
use netio_core::Result;
use netio_core::support::sealed;

use crate::area::Area;

/// Part of a sealed file, mapped. No reference to its bytes is ever made, since the peer may change
/// them at any time.
#[derive(Clone)]
pub struct Mapping {
    map: Arc<MmapRaw>,
    start: *mut u8,
    len: usize,
    writable: bool,
}

// SAFETY: `start` points into `map`, which any thread may use.
unsafe impl Send for Mapping {}
// SAFETY: words are accessed atomically. Bytes are written only by a ring's one `Writer`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroes that only this process can write, and the file to give to the peer.
    pub fn create(len: usize) -> Result<(Mapping, OwnedFd)> {
        let (map, file) = sealed::create(c"netio-ring", len)?;
        Ok((Mapping::whole(map, true), file))
    }

    /// Maps a peer's file for reading.
    pub fn open(file: BorrowedFd<'_>) -> Result<Mapping> {
        Ok(Mapping::whole(sealed::open(file)?, false))
    }

    fn whole(map: MmapRaw, writable: bool) -> Mapping {
        // A forked child never uses its parent's rings, and should not keep their memory.
        let _ = map.advise(Advice::DontFork);
        Mapping { start: map.as_mut_ptr(), len: map.len(), map: Arc::new(map), writable }
    }

    pub fn part(&self, range: Range<usize>) -> Mapping {
        let start = self.bytes(range.start, range.len());
        Mapping { map: self.map.clone(), start, len: range.len(), writable: self.writable }
    }

    #[inline]
    fn bytes(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at <= self.len && len <= self.len - at);
        self.start.wrapping_add(at)
    }

    #[inline]
    fn word(&self, at: usize) -> &AtomicU64 {
        let word = self.bytes(at, 8).cast::<AtomicU64>();
        assert!(word.is_aligned());
        // SAFETY: the word is aligned and mapped, and the file's seals keep it so.
        unsafe { &*word }
    }
}

impl Area for Mapping {
    #[inline]
    fn size(&self) -> usize {
        self.len
    }

    #[inline]
    fn load(&self, at: usize) -> u64 {
        // Rust allows only relaxed loads from read-only memory.
        let word = self.word(at).load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        word
    }

    #[inline]
    fn store(&self, at: usize, word: u64) {
        assert!(self.writable);
        self.word(at).store(word, Ordering::Release);
    }

    #[inline]
    fn read(&self, at: usize, into: &mut [u8]) {
        // SAFETY: the bytes are mapped. A peer that writes them meanwhile can tear the copy, but any
        // value is a good byte, and only the copy is used.
        unsafe { self.bytes(at, into.len()).copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    #[inline]
    fn write(&self, at: usize, from: &[u8]) {
        assert!(self.writable);
        // SAFETY: the bytes are mapped for writing, and nothing refers to them.
        unsafe { self.bytes(at, from.len()).copy_from_nonoverlapping(from.as_ptr(), from.len()) }
    }
}

/// The process and the user at the other end of a socket. A process in another container is 0,
/// which rustix's type for this cannot hold.
pub fn credentials(socket: BorrowedFd<'_>) -> io::Result<libc::ucred> {
    let mut found = libc::ucred { pid: 0, uid: !0, gid: !0 };
    let (into, mut len) = ((&raw mut found).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the call writes at most `len` bytes to `found`.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len)
    };
    if status == 0 { Ok(found) } else { Err(io::Error::last_os_error()) }
}
