//! The markers that begin and end a run.

use std::time::Duration;

use super::Publisher;
use crate::error::{Result, SendError};
use crate::patterns::pubsub::{MAX_RUN_INFO, Mode, wire};

impl Publisher {
    /// Sends every subscriber the marker that begins run number `run`, with up to
    /// [`MAX_RUN_INFO`] bytes of your own. One that joins before the run ends gets it too, ahead
    /// of its first message. It is refused as [`try_end_run`](Publisher::try_end_run) is.
    pub fn try_begin_run(&mut self, run: u64, info: &[u8]) -> Result<(), SendError> {
        if info.len() > MAX_RUN_INFO {
            return Err(SendError::TooLarge { size: info.len(), limit: MAX_RUN_INFO });
        }
        self.mark((run, wire::BEGIN_OF_RUN), &wire::marker(false, info), Some(info))
    }

    /// As [`try_begin_run`](Publisher::try_begin_run), but waits up to `timeout` for room.
    pub fn begin_run(&mut self, run: u64, info: &[u8], timeout: Duration) -> Result<()> {
        self.retry_until(timeout, |publisher| publisher.try_begin_run(run, info))
    }

    /// Flushes, and sends every subscriber the marker that ends run number `run`. It goes behind
    /// all that any handle has published. The next run starts on the same links.
    ///
    /// A marker needs no page, and is never dropped. It is refused as full only while a lossless
    /// subscriber is thousands of markers behind; a lossy one that far behind is cut off.
    pub fn try_end_run(&mut self, run: u64) -> Result<(), SendError> {
        self.mark((run, wire::END_OF_RUN), &[], None)
    }

    /// As [`try_end_run`](Publisher::try_end_run), but waits up to `timeout` for room.
    pub fn end_run(&mut self, run: u64, timeout: Duration) -> Result<()> {
        self.retry_until(timeout, |publisher| publisher.try_end_run(run))
    }

    /// As [`try_end_run`](Publisher::try_end_run), but tells the subscribers that the run was
    /// aborted. They get the first [`MAX_RUN_INFO`] bytes of `reason`.
    pub fn try_abort_run(&mut self, run: u64, reason: &str) -> Result<(), SendError> {
        let reason = &reason.as_bytes()[..reason.len().min(MAX_RUN_INFO)];
        self.mark((run, wire::END_OF_RUN), &wire::marker(true, reason), None)
    }

    /// As [`try_abort_run`](Publisher::try_abort_run), but waits up to `timeout` for room.
    pub fn abort_run(&mut self, run: u64, reason: &str, timeout: Duration) -> Result<()> {
        self.retry_until(timeout, |publisher| publisher.try_abort_run(run, reason))
    }

    /// Sends a marker to all or none. `begins` is the information of the run that it begins.
    fn mark(
        &mut self,
        label: (u64, u8),
        payload: &[u8],
        begins: Option<&[u8]>,
    ) -> Result<(), SendError> {
        // The lock keeps confirmations from taking the room that is found here.
        let mut table = self.subscribers.lock();
        if table.closed {
            return Err(SendError::Closed);
        }
        let mut full = false;
        for it in table.subscriptions.values_mut().filter(|it| it.mode == Mode::Lossless) {
            if it.peer.prepare_note() == Err(SendError::Full) {
                it.held_up.start(|| self.handle.now_nanos());
                full = true;
            }
        }
        if full {
            table.handles[self.place].refused = true;
            return Err(SendError::Full);
        }
        for it in table.subscriptions.values() {
            let marked = it.catch_up().and_then(|()| it.peer.send_note(label, payload));
            if marked == Err(SendError::Full) {
                it.cut_off();
            }
        }
        table.run = begins.map(|info| (label.0, info.to_vec()));
        Ok(())
    }
}
