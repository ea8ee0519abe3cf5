//! The end that reads and writes: its requests in frames, and their answers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::{LinkContext, Violation, put};
use super::direct::Direct;
use super::operation::Operation;
use super::request::Request;
use super::wire::{Code, MOST_ASKED, Record, Secret, Verb, flag};
use crate::error::{Error, SendError};
use crate::peer::outbox::Frame;
use crate::time::Nanos;

#[derive(Default)]
pub(super) struct Holder {
    direct: Direct,
    unsent: VecDeque<Request>,
    /// The requests that wait for an answer. The first has the id `answered`.
    asked: VecDeque<Request>,
    answered: u32,
    /// How many bytes of the oldest unanswered read have arrived.
    filled: usize,
    /// A write that has more bytes to send, and how many it has sent.
    writing: Option<(Arc<Operation>, usize)>,
}

impl Holder {
    pub fn recall(&mut self, key: Secret) {
        self.direct.recall(key, &mut self.unsent);
    }

    pub fn start(&mut self, link: &mut LinkContext<'_>, operation: Arc<Operation>) {
        if link.finished {
            return operation.fail(SendError::Closed.into());
        }
        // A refusal in the middle of a frame would end the link.
        if operation.writes
            && let Err(error) = link.backend.register(&operation.place.0)
        {
            return operation.fail(error);
        }
        match operation.len > 0 && link.direct {
            true => self.direct.start(operation, &mut self.unsent),
            false => self.unsent.push_back(Request::Framed(operation)),
        }
    }

    pub fn advance(&mut self, link: &mut LinkContext<'_>) -> Result<Nanos, Error> {
        if let Some(why) = &link.unanswerable {
            self.direct.refuse_waiting(why);
        }
        let due = self.direct.advance(link, &mut self.unsent);
        if let Some(why) = &link.unanswerable {
            self.give_up(why);
        }
        due
    }

    fn give_up(&mut self, why: &Error) {
        self.unsent.iter().chain(&self.asked).for_each(|request| request.fail(why));
        self.unsent.retain(|request| matches!(request, Request::Release { .. }));
        self.asked.clear();
        self.writing = None;
    }

    pub fn end(&mut self, why: &Error) {
        self.direct.end(why);
        self.give_up(why);
    }

    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.asked.is_empty() && self.direct.is_idle()
    }

    pub fn has_frame(&self) -> bool {
        self.writing.is_some() || (!self.unsent.is_empty() && self.asked.len() < MOST_ASKED)
    }

    /// Puts the next request in `frame`, with up to `room` bytes of data.
    pub fn fill(&mut self, frame: &mut Frame, room: usize) {
        let id = self.answered.wrapping_add(self.asked.len() as u32);
        if let Some((operation, sent)) = self.writing.take() {
            put(frame, &Record::new(Verb::More, id.wrapping_sub(1), Secret::default()));
            return self.attach(room, frame, operation, sent);
        }
        let Some(request) = self.unsent.pop_front() else { return };
        match &request {
            Request::Framed(operation) if operation.writes => {
                put(frame, &describe(Verb::Write, id, operation));
                operation.set_begun(true);
                self.attach(room, frame, operation.clone(), 0);
            }
            Request::Framed(operation) => put(frame, &describe(Verb::Read, id, operation)),
            Request::Notify(operation) => put(frame, &describe(Verb::Notify, id, operation)),
            Request::Open(key) => put(frame, &Record::new(Verb::Open, id, *key)),
            Request::Release { key, quiet } => {
                let flags = if *quiet { flag::QUIET } else { 0 };
                return put(frame, &Record { flags, ..Record::new(Verb::Release, 0, *key) });
            }
        }
        self.asked.push_back(request);
    }

    /// Adds the bytes of a write that follow the first `sent`.
    fn attach(&mut self, room: usize, frame: &mut Frame, operation: Arc<Operation>, sent: usize) {
        let end = operation.len.min(sent + room);
        operation.with_region(|region| {
            let span = region.span(operation.start + sent..operation.start + end);
            frame.body.edit().push_span(span.expect("a operation lies within its region"));
        });
        self.writing = (end < operation.len).then(|| (operation.clone(), end));
        frame.keeps = Some(operation);
    }

    pub fn handle(&mut self, verb: Verb, record: &Record, data: &[u8]) -> Result<(), Violation> {
        if verb == Verb::Recall {
            self.recall(record.key);
            return Ok(());
        }
        let is_sent = self.asked.len() > usize::from(self.writing.is_some());
        let request = self.asked.front().filter(|_| is_sent && record.id.get() == self.answered);
        let code = Code(record.code);
        match (verb, request.ok_or("it answered a request that was not made")?) {
            (Verb::Data, Request::Framed(operation)) if !operation.writes => {
                if data.len() > operation.len - self.filled {
                    return Err("it sent more than was read");
                }
                operation.set_begun(true);
                operation
                    .with_region(|region| region.copy_in(operation.start + self.filled, data))
                    .expect("a read owns its region, and lies within it");
                self.filled += data.len();
                if self.filled < operation.len {
                    return Ok(());
                }
                operation.answer(Code::DONE);
            }
            (Verb::Answer, Request::Framed(operation)) if operation.writes => {
                operation.set_begun(code == Code::CUT);
                operation.answer(code);
            }
            (Verb::Answer, Request::Framed(operation)) if code != Code::DONE => {
                operation.answer(code)
            }
            (Verb::Answer, Request::Notify(operation)) => operation.answer(code),
            (Verb::Answer, Request::Open(key)) if code != Code::DONE => {
                self.direct.handle_refusal(key, code);
            }
            (Verb::Grant, Request::Open(key)) => {
                self.direct.handle_grant(*key, record, &mut self.unsent)?;
            }
            _ => return Err("its answer does not suit the request"),
        }
        self.asked.pop_front();
        (self.answered, self.filled) = (self.answered.wrapping_add(1), 0);
        Ok(())
    }
}

fn describe(verb: Verb, id: u32, operation: &Operation) -> Record {
    Record {
        flags: if operation.notice.is_some() { flag::NOTIFY } else { 0 },
        offset: operation.offset.into(),
        len: (operation.len as u64).into(),
        value: operation.notice.unwrap_or(0).into(),
        ..Record::new(verb, id, operation.handle.key)
    }
}
