//! The buffers that a backend receives frames into.

use std::cell::Cell;
use std::fmt;

use super::{Buffer, BufferRef, Pool};

/// Takes buffers from a pool, and keeps one of the smallest to use again whenever its last frame has
/// been dropped. Short frames that come one at a time then never take the pool's lock.
pub struct FrameBuffers {
    pool: Pool,
    kept: Cell<Option<BufferRef>>,
}

impl FrameBuffers {
    /// The caller's quota must cover one small buffer more than it has in use.
    pub fn new(pool: &Pool) -> FrameBuffers {
        FrameBuffers { pool: pool.clone(), kept: Cell::new(None) }
    }

    /// The length of the longest frame.
    pub fn buffer_size(&self) -> usize {
        self.pool.buffer_size()
    }

    /// As [`Pool::take_for`].
    #[inline]
    pub fn take_for(&self, len: usize) -> Option<Buffer> {
        if len > self.pool.classes().size(0) {
            return self.pool.take_for(len);
        }
        let kept = self.kept.take().or_else(|| self.pool.take_for(len).map(Buffer::into_shared))?;
        // SAFETY: nothing else is done with `kept`.
        let again = unsafe { kept.lend_if_sole() };
        self.kept.set(Some(kept));
        again.or_else(|| self.pool.take_for(len))
    }

    /// Leaves the kept buffer to the pool. Call it when no frame is expected soon.
    pub fn trim(&self) {
        self.kept.take();
    }
}

impl fmt::Debug for FrameBuffers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FrameBuffers").field(&self.pool).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_kept_buffer_is_lent_to_one_frame_at_a_time_and_goes_back_with_the_last() {
        let config = Config { page_size: 1024, pool_size: 16 << 10, ..Config::default() };
        let pool = Pool::new(&config).unwrap();
        let buffers = FrameBuffers::new(&pool);
        let [first, second] = [(); 2].map(|()| buffers.take_for(64).unwrap());
        let place = first.as_ptr();
        assert_ne!(second.as_ptr(), place);
        drop((first, second));
        assert_eq!(pool.counters().free, 15);
        let again = buffers.take_for(64).unwrap();
        assert_eq!(again.as_ptr(), place);
        buffers.trim();
        assert_eq!(pool.counters().free, 15);
        drop(again);
        assert_eq!(pool.counters().free, 16);
    }
}
