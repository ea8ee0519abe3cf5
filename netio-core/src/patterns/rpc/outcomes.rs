//! The client's handler, which turns its link's events into outcomes.

use std::sync::{Arc, OnceLock, Weak};

use super::Reply;
use super::pipeline::Pipeline;
use super::reply::{ReplyBuffer, ReplyBuffers};
use super::wire::{Answer, MOST_TEXT};
use crate::endpoint::pattern::printable;
use crate::error::{Error, ErrorKind};
use crate::patterns::wait::NEVER;
use crate::peer::Peer;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::wire::index::Label;

pub(super) struct ClientHandler {
    /// Set before the first call starts. Until then there is nothing to match and nobody to wake.
    pipeline: Arc<OnceLock<Weak<Pipeline>>>,
    buffers: ReplyBuffers,
}

impl ClientHandler {
    pub fn new(pipeline: Arc<OnceLock<Weak<Pipeline>>>) -> ClientHandler {
        ClientHandler { pipeline, buffers: ReplyBuffers::default() }
    }

    fn pipeline(&self) -> Option<Arc<Pipeline>> {
        self.pipeline.get()?.upgrade()
    }

    fn take_page(&mut self, pipeline: &Pipeline, mut page: Page) {
        let buffer = match page.detach_large() {
            Some(large) => Arc::new(ReplyBuffer::Large(large)),
            None => self.buffers.copy(&page),
        };
        let (now, mut start) = (pipeline.now(), 0);
        let mut state = pipeline.lock();
        for message in &page {
            let label = Label::from((message.tag, message.status));
            let Some((answer, number)) = Answer::parse(label) else {
                let cause = format_args!("a message of status {} is no answer", label.status);
                page.peer().abort(Error::new(ErrorKind::Protocol, cause));
                break;
            };
            let len = match *buffer {
                ReplyBuffer::Copy(_) => message.data.len(),
                ReplyBuffer::Large(_) => buffer.bytes().len(),
            };
            let wanted = state.table.answer(number, now, |method| match answer {
                Answer::Reply => Ok(Reply::new(&buffer, start, len)),
                _ => Err(failure(&pipeline.peer, method, answer, &buffer.bytes()[start..][..len])),
            });
            state.late_answers += u64::from(!wanted);
            start += len;
        }
        pipeline.announce(state);
    }
}

impl Handler for ClientHandler {
    fn handle(&mut self, event: Event) {
        let Some(pipeline) = self.pipeline() else { return };
        match event {
            Event::Page(page) => self.take_page(&pipeline, page),
            Event::Returned { key, .. } => {
                let mut state = pipeline.lock();
                state.table.spans_returned(key);
                pipeline.announce(state);
            }
            Event::Closed(..) | Event::Lost(..) => end(&pipeline),
            _ => pipeline.announce(pipeline.lock()),
        }
    }
}

/// Fails the calls in flight even if the reactor panics, and so gives no last event.
impl Drop for ClientHandler {
    fn drop(&mut self) {
        self.pipeline().inspect(|pipeline| end(pipeline));
    }
}

fn end(pipeline: &Pipeline) {
    let peer = &pipeline.peer;
    let why = peer.error();
    let why = why.as_ref().map_or("the link was closed", Error::cause);
    let mut state = pipeline.lock();
    state.table.expire(NEVER, |method| {
        Error::new(ErrorKind::PeerLost, format_args!("method {method} has no answer: {why}"))
            .during("call", peer.address())
    });
    // The signal's callback may hold a clone of the client, and would then keep both alive.
    state.signal.take().inspect(|signal| signal.raise());
    pipeline.announce(state);
}

#[cold]
fn failure(peer: &Peer, method: u16, answer: Answer, text: &[u8]) -> Error {
    let text = printable(&text[..text.len().min(MOST_TEXT)]);
    let error = match answer {
        Answer::Failed(code) => Error::new(ErrorKind::Remote, text).with_remote_code(code),
        Answer::UnknownMethod => {
            Error::new(ErrorKind::UnknownMethod, format_args!("the server has no method {method}"))
        }
        _ => Error::new(ErrorKind::Remote, format_args!("method {method} failed: {text}")),
    };
    error.during("call", peer.address())
}
