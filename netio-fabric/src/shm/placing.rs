//! Receives a piece of a large message in the place where it will stay.
//!
//! The provider shows nothing of a frame until it has been copied. So the sender also leaves each
//! piece's header in the control words, and the receiver posts no receive for that frame until its
//! link has said where the piece belongs.

use libc::iovec;
use netio_core::backend::{Announcement, Channel, Completion, Landing};

use super::control::{Head, SharedControl};

#[derive(Default)]
pub(super) struct Placing {
    pub announces: bool,
    stage: Stage,
}

/// Of the next frame that has no receive, or of the one that is landing.
#[derive(Default)]
enum Stage {
    #[default]
    Unknown,
    Announced(Head),
    Answered(Head, Option<Landing>),
    Landing(Head, Landing),
}

/// The receives to post.
pub(super) enum Expect {
    Frames(u64),
    /// One, whose bytes behind the header go here. They stay ours until `finish`.
    Piece(iovec),
}

impl Placing {
    /// Answers the announcement.
    pub fn place(&mut self, landing: Option<Landing>) {
        if let Stage::Announced(head) = self.stage {
            self.stage = Stage::Answered(head, landing);
        }
    }

    /// For a peer that has gone, whose pieces will be dropped.
    pub fn stop(&mut self) {
        self.announces = false;
        self.place(None);
    }

    /// What to do about the `frames` that have no receive yet. A piece is announced only if the
    /// endpoint `is_idle`, so that its link has all that came before it.
    #[inline]
    pub fn plan(
        &mut self,
        (channel, control): (Channel, &SharedControl),
        (first, count): (u64, u64),
        is_idle: bool,
        completions: &mut Vec<Completion>,
    ) -> Expect {
        match std::mem::take(&mut self.stage) {
            Stage::Unknown if self.announces => {}
            Stage::Unknown => return Expect::Frames(count),
            Stage::Answered(_, None) => return Expect::Frames(1),
            Stage::Answered(head, Some(landing)) => {
                let place = landing.with(|piece| iovec {
                    iov_base: piece.as_mut_ptr().cast(),
                    iov_len: piece.len(),
                });
                self.stage = Stage::Landing(head, landing);
                return Expect::Piece(place);
            }
            waiting => {
                self.stage = waiting;
                return Expect::Frames(0);
            }
        }
        let piece = (0..count).find_map(|before| {
            let head = control.piece(first.wrapping_add(before))?;
            Some((before, head, Announcement::of(&head.bytes, head.frame_len)?))
        });
        let Some((before, head, piece)) = piece else { return Expect::Frames(count) };
        if before == 0 && is_idle {
            self.stage = Stage::Announced(head);
            completions.push(Completion::Announced(channel, piece));
        }
        Expect::Frames(before)
    }

    /// True if only the link's answer can move the next frame.
    pub fn is_announced(&self) -> bool {
        matches!(self.stage, Stage::Announced(_))
    }

    /// Call when no receive is posted. If one was landing, its frame is among the `completions` from
    /// `first` on, unless it has failed.
    #[inline]
    pub fn finish(&mut self, channel: Channel, completions: &mut Vec<Completion>, first: usize) {
        if !matches!(self.stage, Stage::Landing(..)) {
            return;
        }
        let Stage::Landing(head, landing) = std::mem::take(&mut self.stage) else { return };
        let is_frame = |it: &mut Completion| matches!(it, Completion::Received(..));
        let frame = completions.extract_if(first.., is_frame).next();
        completions.push(match frame {
            // The peer may have announced one frame and sent another.
            Some(Completion::Received(_, mut buffer))
                if buffer.len() == head.frame_len && buffer.starts_with(&head.bytes) =>
            {
                buffer.set_len(Announcement::HEAD);
                Completion::Placed(channel, buffer, landing)
            }
            _ => Completion::Ready(channel),
        });
    }
}
