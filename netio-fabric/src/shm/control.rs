//! The few words that the two ends of a connection share, beside the provider's own memory.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use memmap2::{MmapOptions, MmapRaw};
use netio_core::backend::Announcement;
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
struct ControlWords {
    /// Held during each call into the provider. The provider's own locks spin for ever if their
    /// holder is frozen or killed; behind this one, they are always free.
    lock: AtomicU32,
    closed: AtomicU32,
    ends: [EndStatus; 2],
}

/// What one end tells the other.
#[repr(C)]
struct EndStatus {
    /// How many frames this end has posted.
    frames: AtomicU64,
    /// Grows whenever the other end may have something new to do.
    notifications: AtomicU64,
    asleep: AtomicU32,
}

/// The start of a frame that is a piece of a large message.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub bytes: [u8; Announcement::HEAD],
    pub frame_len: usize,
}

/// A [`Head`], which is read and written under the lock.
#[repr(C)]
struct Note {
    /// How many frames its end has posted, with this one.
    frames: AtomicU64,
    frame_len: AtomicU64,
    bytes: [AtomicU64; Announcement::HEAD / 8],
}

/// A piece whose note has been overwritten is copied. Only short ones are so many at a time.
const NOTES: usize = 16;

/// The file of a dialer of the first release ends behind its `words`.
#[repr(C)]
struct ControlFile {
    words: ControlWords,
    notes: [[Note; NOTES]; 2],
}

/// One end's mapping of the shared words. Dropping it marks the connection as closed.
pub(super) struct SharedControl {
    map: MmapRaw,
    end: End,
}

/// Holds the lock under which the provider may be called.
pub(super) struct ProviderGuard<'a>(&'a AtomicU32);

impl Drop for ProviderGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

impl SharedControl {
    /// Creates the file that both ends map.
    pub fn create() -> io::Result<OwnedFd> {
        let file = fs::memfd_create("netio", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, size_of::<ControlFile>() as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok(file)
    }

    pub fn map(file: &OwnedFd, end: End) -> io::Result<SharedControl> {
        // Touching a mapping past the end of its file is fatal.
        let is_sealed = netio_core::support::sealed::is_sealed(file.as_fd(), SealFlags::SHRINK);
        let len = (fs::fstat(file)?.st_size as usize).min(size_of::<ControlFile>());
        if !is_sealed || len < size_of::<ControlWords>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let map = MmapOptions::new().len(len).map_raw(file.as_raw_fd())?;
        Ok(SharedControl { map, end })
    }

    #[inline]
    fn words(&self) -> &ControlWords {
        // SAFETY: the mapping is aligned, long enough and cannot shrink, and any bits are valid.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// The place for the frame of this `number` from `end`.
    #[inline]
    fn note(&self, end: End, number: u64) -> Option<&Note> {
        (self.map.len() == size_of::<ControlFile>()).then(|| {
            // SAFETY: as in `words`, and the length has just been checked.
            let file: &ControlFile = unsafe { &*self.map.as_ptr().cast() };
            &file.notes[end as usize][number as usize % NOTES]
        })
    }

    /// Says that the frame which is counted next is a piece. Call while holding the provider lock.
    pub fn note_piece(&self, head: &[u8], frame_len: usize) {
        let number = self.ours().frames.load(Relaxed);
        if let Some(note) = self.note(self.end, number) {
            for (word, bytes) in note.bytes.iter().zip(head.as_chunks().0) {
                word.store(u64::from_ne_bytes(*bytes), Relaxed);
            }
            note.frame_len.store(frame_len as u64, Relaxed);
            note.frames.store(number.wrapping_add(1), Relaxed);
        }
    }

    /// What the other end has noted of its frame of this `number`, which is not to be trusted.
    #[inline]
    pub fn piece(&self, number: u64) -> Option<Head> {
        let note = self.note(self.end.other(), number)?;
        (note.frames.load(Relaxed) == number.wrapping_add(1)).then(|| {
            let words = note.bytes.each_ref().map(|word| word.load(Relaxed).to_ne_bytes());
            let bytes = words.as_flattened().try_into().expect("the words make a head");
            Head { bytes, frame_len: note.frame_len.load(Relaxed) as usize }
        })
    }

    #[inline]
    fn ours(&self) -> &EndStatus {
        &self.words().ends[self.end as usize]
    }

    #[inline]
    fn theirs(&self) -> &EndStatus {
        &self.words().ends[self.end.other() as usize]
    }

    #[inline]
    pub fn is_unlocked(&self) -> bool {
        self.words().lock.load(Relaxed) == 0
    }

    /// Takes the provider lock, waiting only as long as the other end needs for a short frame.
    #[inline]
    pub fn try_lock(&self) -> Option<ProviderGuard<'_>> {
        let lock = &self.words().lock;
        for _ in 0..32 {
            if self.is_unlocked() && lock.swap(1, Acquire) == 0 {
                return Some(ProviderGuard(lock));
            }
            std::hint::spin_loop();
        }
        None
    }

    /// Call while holding the provider lock.
    #[inline]
    pub fn count_frame(&self) {
        self.ours().frames.store(self.ours().frames.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// How many frames the other end has posted.
    #[inline]
    pub fn frames(&self) -> u64 {
        self.theirs().frames.load(Relaxed)
    }

    /// Asks the other end to poll the provider. True if it must be woken for that.
    #[inline]
    pub fn notify(&self) -> bool {
        self.ours().notifications.fetch_add(1, SeqCst);
        self.theirs().asleep.load(SeqCst) != 0 && self.theirs().asleep.swap(0, SeqCst) != 0
    }

    /// How often the other end has called `notify`.
    #[inline]
    pub fn notifications(&self) -> u64 {
        self.theirs().notifications.load(SeqCst)
    }

    /// After setting this, check `notifications` once more. Any later notification wakes us.
    pub fn set_asleep(&self, asleep: bool) {
        self.ours().asleep.store(asleep.into(), SeqCst);
    }

    /// Marks the connection as closed. The other end sees the mark before any later change to the
    /// memory of this end's sends.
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

impl Drop for SharedControl {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (SharedControl, SharedControl) {
        let file = SharedControl::create().unwrap();
        (
            SharedControl::map(&file, End::Dialer).unwrap(),
            SharedControl::map(&file, End::Listener).unwrap(),
        )
    }

    #[test]
    fn an_end_that_holds_the_lock_keeps_the_other_out_without_blocking_it() {
        let (near, far) = pair();
        let lock = near.try_lock().unwrap();
        assert!(far.try_lock().is_none());
        drop(lock);
        assert!(far.try_lock().is_some());
    }

    #[test]
    fn a_sleeper_is_woken_once() {
        let (near, far) = pair();
        assert!(!near.notify());
        far.set_asleep(true);
        assert_eq!([near.notify(), near.notify()], [true, false]);
        assert_eq!((far.notifications(), near.notifications()), (3, 0));
    }

    #[test]
    fn a_note_is_found_only_under_its_own_frame() {
        let (near, far) = pair();
        near.count_frame();
        near.note_piece(&[7; 64], 9000);
        let found = |number| far.piece(number).map(|head| (head.bytes, head.frame_len));
        assert_eq!([0, 1, 1 + NOTES as u64].map(found), [None, Some(([7; 64], 9000)), None]);
        assert!(near.piece(1).is_none());
    }

    #[test]
    fn the_short_file_of_the_first_release_takes_no_notes() {
        let file = fs::memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap();
        fs::ftruncate(&file, size_of::<ControlWords>() as u64).unwrap();
        fs::fcntl_add_seals(&file, SealFlags::SHRINK).unwrap();
        let [near, far] =
            [End::Dialer, End::Listener].map(|end| SharedControl::map(&file, end).unwrap());
        near.note_piece(&[7; 64], 9000);
        assert!(far.piece(0).is_none());
    }

    #[test]
    fn memory_that_could_shrink_is_refused() {
        let file = fs::memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
        fs::ftruncate(&file, 4096).unwrap();
        assert!(SharedControl::map(&file, End::Listener).is_err());
    }
}
