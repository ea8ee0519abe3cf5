//! The few words that the two ends of a connection share, beside the provider's own memory.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};

#[derive(Clone, Copy)]
pub(super) enum End {
    Dialer,
    Listener,
}

impl End {
    pub fn other(self) -> End {
        match self {
            End::Dialer => End::Listener,
            End::Listener => End::Dialer,
        }
    }
}

/// One cache line.
#[repr(C)]
struct Words {
    /// Held during each call into the provider. The provider's own locks spin for ever if their
    /// holder is frozen or killed; behind this one, they are always free.
    gate: AtomicU32,
    closed: AtomicU32,
    ends: [Posted; 2],
}

/// What one end tells the other.
#[repr(C)]
struct Posted {
    frames: AtomicU64,
    /// Grows whenever the other end may have something new to do.
    steps: AtomicU64,
    asleep: AtomicU32,
}

/// Dropping it marks the connection as closed.
pub(super) struct Board {
    map: MmapRaw,
    end: End,
}

/// The right to call the provider.
pub(super) struct Gate<'a>(&'a AtomicU32);

impl Drop for Gate<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

impl Board {
    /// The memory for a new board.
    pub fn create() -> io::Result<OwnedFd> {
        let file = fs::memfd_create("netio", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, size_of::<Words>() as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok(file)
    }

    pub fn map(file: &OwnedFd, end: End) -> io::Result<Board> {
        // Touching a mapping past the end of its file is fatal.
        if !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK)
            || fs::fstat(file)?.st_size < size_of::<Words>() as _
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let map = MmapOptions::new().len(size_of::<Words>()).map_raw(file.as_raw_fd())?;
        Ok(Board { map, end })
    }

    #[inline]
    fn words(&self) -> &Words {
        // SAFETY: the mapping is aligned, long enough and cannot shrink, and any bits are valid.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline]
    fn ours(&self) -> &Posted {
        &self.words().ends[self.end as usize]
    }

    #[inline]
    fn theirs(&self) -> &Posted {
        &self.words().ends[self.end.other() as usize]
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.words().gate.load(Relaxed) == 0
    }

    /// Waits only as long as the other end needs for a short frame.
    #[inline]
    pub fn enter(&self) -> Option<Gate<'_>> {
        let gate = &self.words().gate;
        for _ in 0..32 {
            if self.is_free() && gate.swap(1, Acquire) == 0 {
                return Some(Gate(gate));
            }
            std::hint::spin_loop();
        }
        None
    }

    /// Call while holding the gate.
    #[inline]
    pub fn count_frame(&self) {
        self.ours().frames.store(self.ours().frames.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// How many frames the other end has posted.
    #[inline]
    pub fn frames(&self) -> u64 {
        self.theirs().frames.load(Relaxed)
    }

    /// Asks the other end to look at the provider. True if it must be woken for that.
    #[inline]
    pub fn step(&self) -> bool {
        self.ours().steps.fetch_add(1, SeqCst);
        self.theirs().asleep.load(SeqCst) != 0 && self.theirs().asleep.swap(0, SeqCst) != 0
    }

    /// How often the other end has asked.
    #[inline]
    pub fn steps(&self) -> u64 {
        self.theirs().steps.load(SeqCst)
    }

    /// Check `steps` after falling asleep: a step that this misses wakes us.
    pub fn set_asleep(&self, asleep: bool) {
        self.ours().asleep.store(asleep.into(), SeqCst);
    }

    /// Comes before any later change to the memory of this end's sends.
    pub fn close(&self) {
        self.words().closed.store(1, SeqCst);
        fence(SeqCst);
    }

    /// If this is false, all that has been read from the other end's memory so far was intact.
    pub fn is_closed(&self) -> bool {
        fence(SeqCst);
        self.words().closed.load(SeqCst) != 0
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (Board, Board) {
        let file = Board::create().unwrap();
        (Board::map(&file, End::Dialer).unwrap(), Board::map(&file, End::Listener).unwrap())
    }

    #[test]
    fn an_end_that_holds_the_gate_keeps_the_other_out_without_blocking_it() {
        let (near, far) = pair();
        let gate = near.enter().unwrap();
        assert!(far.enter().is_none());
        drop(gate);
        assert!(far.enter().is_some());
    }

    #[test]
    fn a_sleeper_is_woken_once() {
        let (near, far) = pair();
        assert!(!near.step());
        far.set_asleep(true);
        assert_eq!([near.step(), near.step()], [true, false]);
        assert_eq!((far.steps(), near.steps()), (3, 0));
    }

    #[test]
    fn memory_that_could_shrink_is_refused() {
        let file = fs::memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
        fs::ftruncate(&file, 4096).unwrap();
        assert!(Board::map(&file, End::Listener).is_err());
    }
}
