//! Turns a client's pages, and the end of its link, into outcomes.

use std::sync::Arc;

use super::Reply;
use super::pipeline::Pipeline;
use super::reply::{ReplyBuffer, ReplyBuffers};
use super::wire::{Answer, MOST_TEXT};
use crate::endpoint::pattern::printable;
use crate::error::{Error, ErrorKind};
use crate::patterns::wait::NEVER;
use crate::peer::Peer;
use crate::peer::page::Page;
use crate::wire::index::Label;

#[derive(Default)]
pub(super) struct Outcomes {
    buffers: ReplyBuffers,
}

impl Outcomes {
    pub fn take_page(&mut self, pipeline: &Pipeline, mut page: Page) {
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
                _ => Err(failure(page.peer(), method, answer, &buffer.bytes()[start..][..len])),
            });
            state.late_answers += u64::from(!wanted);
            start += len;
        }
        pipeline.announce(state);
    }
}

/// The current link has ended, so its calls fail.
pub(super) fn end(pipeline: &Pipeline) {
    let mut state = pipeline.lock();
    let peer = state.sender.peer().clone();
    let why = peer.error();
    let why = why.as_ref().map_or("the link was closed", Error::cause);
    state.table.expire(NEVER, |method| {
        Error::new(ErrorKind::PeerLost, format_args!("method {method} has no answer: {why}"))
            .during("call", peer.address())
    });
    // The signal's callback may hold a clone of the client, and would then keep both alive.
    if !state.follows {
        state.signal.take().inspect(|signal| signal.raise());
    }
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
