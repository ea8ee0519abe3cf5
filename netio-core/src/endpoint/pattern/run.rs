//! Sending many messages from one span.

use crate::endpoint::Sender;
use crate::endpoint::sender::publish;
use crate::error::SendError;
use crate::memory::{Span, Writer};
use crate::wire::index::{Label, MAX_ENTRY};

impl Sender {
    /// Sends messages that lie one after another from the start of `span`, without a copy. Each
    /// has a label and a length. This costs about as much as one zero-copy send.
    ///
    /// It takes those that fit the open page, at least one, and returns how many. Call it again for
    /// the rest. There is no key: the region is [lent](crate::Region::is_lent) until the link has
    /// finished with them. A first message that passes the end of `span` is too large.
    pub fn try_send_run(
        &mut self,
        span: Span<'_>,
        messages: &[(Label, usize)],
    ) -> Result<usize, SendError> {
        let Some(&(label, size)) = messages.first() else { return Ok(0) };
        if size > span.len() {
            return Err(SendError::TooLarge { size, limit: span.len() });
        }
        self.check_process()?;
        self.prepare(size, 0)?;
        let Some(writer) = self.writer.as_mut().filter(|_| size <= self.small) else {
            return self.send_admitted(label, span.split_at(size).0, false).map(|()| 1);
        };
        let (mut count, mut bytes) = (0, 0);
        for (_, len) in messages.iter().take_while(|(_, len)| *len <= self.small) {
            if bytes + len > span.len() || bytes + len + (count + 1) * MAX_ENTRY > writer.room() {
                break;
            }
            (count, bytes) = (count + 1, bytes + len);
        }
        let index = |writer: &mut Writer| {
            for &(label, len) in &messages[..count] {
                publish(writer, &mut self.label, label, len);
            }
        };
        let payload = (&[][..], &[span.split_at(bytes).0][..], None);
        if self.peer.0.outbox.push_spans(self.lane, writer, payload, index)? {
            self.peer.wake();
        }
        self.seal_if_full();
        Ok(count)
    }
}
