//! The end that reads and writes: its requests in frames, and their answers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::direct::Direct;
use super::exchange::{Violation, Way, put};
use super::job::Job;
use super::wire::{Code, MOST_ASKED, Record, Secret, Verb, flag};
use crate::reactor::outbox::Frame;
use crate::time::Nanos;
use crate::{Error, SendError};

pub(super) enum Request {
    /// A read or a write whose data travels in frames.
    Framed(Arc<Job>),
    /// The notice of a direct write.
    Notify(Arc<Job>),
    Open(Secret),
    /// The only one that has no answer.
    Release {
        key: Secret,
        quiet: bool,
    },
}

impl Request {
    fn fail(&self, why: &Error) {
        if let Request::Framed(job) | Request::Notify(job) = self {
            job.fail(why.clone());
        }
    }
}

#[derive(Default)]
pub(super) struct Holder {
    direct: Direct,
    unsent: VecDeque<Request>,
    /// The requests that wait for an answer. The first has the id `answered`.
    asked: VecDeque<Request>,
    answered: u32,
    /// How much of the first of them has been read.
    filled: usize,
    /// The last of them, and how much of it has been sent, if it is a write with more to send.
    writing: Option<(Arc<Job>, usize)>,
}

impl Holder {
    pub fn recall(&mut self, key: Secret) {
        self.direct.recall(key, &mut self.unsent);
    }

    pub fn start(&mut self, way: &mut Way<'_>, job: Arc<Job>) {
        if way.finished {
            return job.fail(SendError::Closed.into());
        }
        // A refusal in the middle of a frame would end the link.
        if job.writes
            && let Err(error) = way.backend.register(&job.place.0)
        {
            return job.fail(error);
        }
        match job.len > 0 && way.backend.is_direct() {
            true => self.direct.start(job, &mut self.unsent),
            false => self.unsent.push_back(Request::Framed(job)),
        }
    }

    pub fn advance(&mut self, way: &mut Way<'_>) -> Result<Nanos, Error> {
        if let Some(why) = &way.deaf {
            self.direct.refuse_waiting(why);
        }
        let due = self.direct.advance(way, &mut self.unsent);
        if let Some(why) = &way.deaf {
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

    pub fn fill(&mut self, way: &Way<'_>, frame: &mut Frame) {
        let id = self.answered.wrapping_add(self.asked.len() as u32);
        if let Some((job, sent)) = self.writing.take() {
            put(frame, &Record::new(Verb::More, id.wrapping_sub(1), Secret::default()));
            return self.attach(way, frame, job, sent);
        }
        let Some(request) = self.unsent.pop_front() else { return };
        match &request {
            Request::Framed(job) if job.writes => {
                put(frame, &describe(Verb::Write, id, job));
                job.set_begun(true);
                self.attach(way, frame, job.clone(), 0);
            }
            Request::Framed(job) => put(frame, &describe(Verb::Read, id, job)),
            Request::Notify(job) => put(frame, &describe(Verb::Notify, id, job)),
            Request::Open(key) => put(frame, &Record::new(Verb::Open, id, *key)),
            Request::Release { key, quiet } => {
                let flags = if *quiet { flag::QUIET } else { 0 };
                return put(frame, &Record { flags, ..Record::new(Verb::Release, 0, *key) });
            }
        }
        self.asked.push_back(request);
    }

    /// Adds the bytes of a write that follow the first `sent`.
    fn attach(&mut self, way: &Way<'_>, frame: &mut Frame, job: Arc<Job>, sent: usize) {
        let end = job.len.min(sent + way.page_size);
        job.with_region(|region| {
            let span = region.span(job.start + sent..job.start + end);
            frame.body.edit().push_span(span.expect("a job lies within its region"));
        });
        self.writing = (end < job.len).then(|| (job.clone(), end));
        frame.keeps = Some(job);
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
            (Verb::Data, Request::Framed(job)) if !job.writes => {
                if data.len() > job.len - self.filled {
                    return Err("it sent more than was read");
                }
                job.set_begun(true);
                job.with_region(|region| region.copy_in(job.start + self.filled, data))
                    .expect("a read owns its region, and lies within it");
                self.filled += data.len();
                if self.filled < job.len {
                    return Ok(());
                }
                job.answer(Code::DONE);
            }
            (Verb::Answer, Request::Framed(job)) if job.writes => {
                job.set_begun(code == Code::CUT);
                job.answer(code);
            }
            (Verb::Answer, Request::Framed(job)) if code != Code::DONE => job.answer(code),
            (Verb::Answer, Request::Notify(job)) => job.answer(code),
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

fn describe(verb: Verb, id: u32, job: &Job) -> Record {
    Record {
        flags: if job.notice.is_some() { flag::NOTIFY } else { 0 },
        offset: job.offset.into(),
        len: (job.len as u64).into(),
        value: job.notice.unwrap_or(0).into(),
        ..Record::new(verb, id, job.handle.key)
    }
}
