//! For how long a peer counts as silent, which leaves out the time that is not its fault.

use crate::time::Nanos;

pub(crate) struct Silence {
    /// When the peer was last heard from.
    heard: Nanos,
    /// For how long what the peer has sent may have waited behind other frames.
    pub unread_for: Nanos,
    /// The extra time for a frame that may have been cut for a faster path than this now is.
    allowance: Nanos,
    /// The longest pause of our own since the peer was last heard from.
    pause_forgiven: Nanos,
}

impl Silence {
    pub(super) fn new(now: Nanos) -> Silence {
        Silence { heard: now, unread_for: 0, allowance: 0, pause_forgiven: 0 }
    }

    /// When the silence began, which may be in the future.
    #[inline]
    pub fn began(&self) -> Nanos {
        self.heard + self.unread_for + self.allowance
    }

    /// The time since the peer was last heard from, whoever's fault that is.
    pub(super) fn length(&self, now: Nanos) -> Nanos {
        now.saturating_sub(self.heard)
    }

    #[inline]
    pub(super) fn hear(&mut self, now: Nanos) {
        (self.heard, self.pause_forgiven) = (now, 0);
    }

    /// The link has resumed after a silence, on a transport that shows only whole frames. Another
    /// resume would only start the slow frame again, so the peer gets `more` time until it catches up.
    pub(super) fn await_slow_frame(&mut self, more: Nanos) {
        self.allowance = more;
    }

    /// No frame of the peer's is missing any more.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        self.allowance = 0;
    }

    /// The channel is gone, and any slow frame with it. The time that it has had stays forgiven.
    pub(super) fn handle_break(&mut self, now: Nanos) {
        self.heard = now.min(self.heard + std::mem::take(&mut self.allowance)).max(self.heard);
    }

    /// Our own thread has not run for `pause`. Returns how much of that is forgiven.
    ///
    /// Within one silence only the longest pause is. Between two pauses we have read what came, and
    /// a reactor that is always late must still find a dead peer.
    pub(super) fn forgive_pause(&mut self, now: Nanos, pause: Nanos) -> Nanos {
        let pause = pause.saturating_sub(self.pause_forgiven);
        self.pause_forgiven += pause;
        self.heard = (self.heard + pause).min(now);
        pause
    }
}
