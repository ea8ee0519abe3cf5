//! How a server's application answers, at once or later.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::answers::Answers;
use super::wire::Answer;
use crate::error::Result;
use crate::memory::Span;
use crate::peer::Peer;
use crate::peer::page::Message;

const DROPPED: &str = "the server dropped the call without answering";

/// A call, as its server's handler sees it. Answering consumes it.
///
/// An answer is never refused: if the link is full it is copied and waits. Dropping a call, or
/// replying with more than the message limit, gives the caller an error of kind
/// [`Remote`](crate::ErrorKind::Remote). Answers to a one-way call are ignored.
///
/// ```
/// # use netio_core::rpc::Call;
/// fn serve(call: Call<'_>) {
///     match (call.method(), call.payload()) {
///         (1, []) => call.fail(22, "a name is needed"),
///         (1, name) => call.reply(&[b"hello ", name].concat()),
///         _ => call.unknown_method(),
///     }
/// }
/// ```
pub struct Call<'a> {
    pub(super) answers: &'a Arc<Answers>,
    /// `None` if no answer is owed.
    pub(super) number: Option<u64>,
    pub(super) method: u16,
    /// `None` only inside a `Responder`.
    pub(super) message: Option<Message<'a>>,
}

impl<'a> Call<'a> {
    /// The method that is called.
    pub fn method(&self) -> u16 {
        self.method
    }

    /// The caller's bytes. They last until the handler returns.
    pub fn payload(&self) -> &'a [u8] {
        self.message.map_or(&[], |message| message.data)
    }

    /// Names some of the caller's bytes, to reply with or to pass on, as [`Message::span`] does.
    pub fn span(&self, range: impl RangeBounds<usize>) -> Result<Span<'a>> {
        self.message.expect("a handler's call has its message").span(range)
    }

    /// The caller.
    pub fn peer(&self) -> &'a Peer {
        &self.answers.peer
    }

    /// True if the caller expects no answer.
    pub fn is_one_way(&self) -> bool {
        self.number.is_none()
    }

    /// Replies with a copy of `payload`.
    #[inline]
    pub fn reply(self, payload: &[u8]) {
        self.reply_spans(payload, &[]);
    }

    /// Replies with `header` and then `spans`, as by [`try_send_spans`](crate::Sender::try_send_spans). Their regions are
    /// [lent](crate::Region::is_lent) until the client has the reply or is lost.
    #[inline]
    pub fn reply_spans(mut self, header: &[u8], spans: &[Span<'_>]) {
        if let Some(number) = self.number.take() {
            self.answers.reply(number, header, spans);
        }
    }

    /// Gives the caller an error with this [`remote_code`](crate::Error::remote_code), and the first
    /// 1,024 bytes of `cause`.
    pub fn fail(mut self, code: u16, cause: impl fmt::Display) {
        self.refuse(Answer::Failed(code), &cause.to_string());
    }

    /// Tells the caller that there is no such method.
    pub fn unknown_method(mut self) {
        self.refuse(Answer::UnknownMethod, "");
    }

    #[cold]
    fn refuse(&mut self, answer: Answer, text: &str) {
        if let Some(number) = self.number.take() {
            self.answers.fail(answer, number, text);
        }
    }

    /// Keeps the right to answer, for later and for any thread.
    pub fn defer(mut self) -> Responder {
        self.answers.add_deferred();
        Responder { answers: self.answers.clone(), number: self.number.take() }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.number.is_some() {
            self.refuse(Answer::Abandoned, DROPPED);
        }
    }
}

/// The right to answer one [`Call`], with the same methods. Its answer is flushed at once.
///
/// While a server holds 65,536 of these for one client, it takes no more calls from that client.
///
/// ```
/// # use netio_core::rpc::Call;
/// fn serve(call: Call<'_>) {
///     let (payload, responder) = (call.payload().to_vec(), call.defer());
///     std::thread::spawn(move || responder.reply(&payload));
/// }
/// ```
#[must_use = "dropping a responder fails the call"]
pub struct Responder {
    answers: Arc<Answers>,
    number: Option<u64>,
}

impl Responder {
    fn call(&mut self) -> Call<'_> {
        Call { answers: &self.answers, number: self.number.take(), method: 0, message: None }
    }

    /// The caller.
    pub fn peer(&self) -> &Peer {
        &self.answers.peer
    }

    /// As [`Call::reply`].
    pub fn reply(mut self, payload: &[u8]) {
        self.call().reply(payload);
    }

    /// As [`Call::reply_spans`].
    pub fn reply_spans(mut self, header: &[u8], spans: &[Span<'_>]) {
        self.call().reply_spans(header, spans);
    }

    /// As [`Call::fail`].
    pub fn fail(mut self, code: u16, cause: impl fmt::Display) {
        self.call().fail(code, cause);
    }

    /// As [`Call::unknown_method`].
    pub fn unknown_method(mut self) {
        self.call().unknown_method();
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.answers.peer.is_inherited() {
            return;
        }
        drop(self.call());
        self.answers.remove_deferred();
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (method, len) = (self.method, self.payload().len());
        write!(f, "Call(method {method}, {len} bytes, from {:?})", self.peer())
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Responder(to {:?})", self.peer())
    }
}
