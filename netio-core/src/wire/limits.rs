//! The sizes that the wire format fixes.

use super::header::HEADER;

/// The longest `head` that [`Backend::send`](crate::backend::Backend::send) is given. Frames up to this size are all that a
/// connection needs to carry before
/// [`Backend::establish`](crate::backend::Backend::establish).
pub const MAX_HEAD: usize = 512;

/// The longest address that [`Backend::reply_address`](crate::backend::Backend::reply_address)
/// may return.
pub const MAX_REPLY_ADDRESS: usize = 200;

/// The longest introduction that a pattern may put in a greeting.
pub const MAX_INTRODUCTION: usize = 128;

/// The longest payload of a note, and the longest text of a refusal.
pub const MAX_NOTE: usize = MAX_HEAD - HEADER;
