//! Received bytes as spans.

use crate::base::args::non_null;
use crate::base::call::output;
use crate::base::failure::Failure;
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::events::event::netio_event;
use crate::events::storage::EventStorage;
use crate::memory::span::netio_span;

/// A span of `size` bytes from `offset` on, in `messages[index]` of a NETIO_EVENT_PAGE. Use it in any
/// zero-copy send, publish or call while the event lives. The page then stays, and counts as kept,
/// until those sends are over, although the event may be freed at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_event_span(
    event: *const netio_event,
    index: usize,
    offset: usize,
    size: usize,
    out: Option<&mut netio_span>,
) -> netio_status {
    output(out, netio_span::NONE, || {
        // SAFETY: it is null or live, and every event is the start of its storage.
        let event = unsafe { event.cast::<EventStorage>().as_ref() };
        let missing = c"the event is not a page, or has no such message";
        let (view, message) = non_null!(event)
            .page_view(index)
            .ok_or(Failure::fixed(NETIO_INVALID_INPUT, missing))?;
        netio_span::within(view, message, offset, size)
    })
}
