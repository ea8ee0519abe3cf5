//! The end that has the regions: it checks each request, carries it out and answers it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::context::{LinkContext, Violation, put};
use super::exposure::{Exposure, Notice};
use super::grants::Grants;
use super::wire::{Code, MOST_ASKED, RECORD, Record, Secret, Verb, flag};
use crate::backend::Backend;
use crate::peer::outbox::{Frame, OutboxState};
use crate::time::Nanos;
use crate::wire::limits::MAX_NOTE;

#[derive(Default)]
pub(super) struct Owner {
    grants: Grants,
    replies: VecDeque<Reply>,
    /// The requests whose answers have not all left.
    owed: usize,
    writing: Option<Writing>,
}

// Between frames a region is held only weakly, so that a stalled peer cannot keep it.
enum Reply {
    Record(Record),
    Data { id: u32, region: Weak<Exposure>, rest: Range<usize> },
}

struct Writing {
    request: Record,
    /// Where the bytes go, or why they are thrown away.
    region: Result<Weak<Exposure>, Code>,
    arrived: u64,
}

fn still_open(region: &Weak<Exposure>) -> Result<Arc<Exposure>, Code> {
    region.upgrade().filter(|region| !region.is_revoked()).ok_or(Code::CUT)
}

fn find(link: &LinkContext<'_>, key: &Secret) -> Result<Arc<Exposure>, Code> {
    if link.closing {
        return Err(Code::CLOSING);
    }
    link.exposures.find(key).ok_or(Code::NO_REGION)
}

/// The region, if it allows all of the request.
fn allow(region: Arc<Exposure>, request: &Record, writes: bool) -> Result<Arc<Exposure>, Code> {
    region.handle.check(writes, request.offset.get(), request.len.get()).map(|()| region)
}

fn give_notice(link: &mut LinkContext<'_>, region: Arc<Exposure>, request: &Record) {
    let (offset, len) = (request.offset.get() as usize, request.len.get() as usize);
    let notice = Notice { peer: link.peer.clone(), offset, len, value: request.value.get() };
    (link.give_notice)(region, notice);
}

impl Owner {
    pub fn handle(
        &mut self,
        link: &mut LinkContext<'_>,
        verb: Verb,
        request: &Record,
        data: &[u8],
    ) -> Result<(), Violation> {
        let (id, key) = (request.id.get(), &request.key);
        match (verb, &self.writing) {
            (Verb::Release, _) => {
                self.grants.release(link.backend, key, request.has(flag::QUIET));
                return Ok(());
            }
            // We can send no answer. The holder fails its requests when it sees our FINAL.
            _ if link.finished => return Ok(()),
            (Verb::More, Some(writing)) if writing.request.id.get() == id => {
                return self.write(link, data);
            }
            (Verb::More, _) | (_, Some(_)) => return Err("the parts of a write are out of place"),
            _ if self.owed == MOST_ASKED => return Err("it has too many requests unanswered"),
            _ => self.owed += 1,
        }
        let reply = match verb {
            Verb::Write => {
                let region = find(link, key).and_then(|region| allow(region, request, true));
                let region = region.map(|region| Arc::downgrade(&region));
                self.writing = Some(Writing { request: *request, region, arrived: 0 });
                return self.write(link, data);
            }
            Verb::Read => find(link, key).and_then(|region| start_read(link, region, request)),
            Verb::Open => find(link, key)
                .and_then(|region| self.grants.open(link, region, id))
                .map(Reply::Record),
            // The data landed under a grant, so its notice counts even after a revocation.
            _ => self.grants.region(key).ok_or(Code::CUT).and_then(|region| {
                give_notice(link, allow(region, request, true)?, request);
                Ok(Reply::Record(Record::answer(id, Code::DONE)))
            }),
        };
        self.replies
            .push_back(reply.unwrap_or_else(|code| Reply::Record(Record::answer(id, code))));
        Ok(())
    }

    /// Takes the next bytes of the write in progress.
    fn write(&mut self, link: &mut LinkContext<'_>, data: &[u8]) -> Result<(), Violation> {
        let Some(Writing { request, region, arrived }) = self.writing.take() else { return Ok(()) };
        if data.len() as u64 > request.len.get() - arrived {
            return Err("a write is longer than it said");
        }
        let region = region.and_then(|region| still_open(&region));
        if let Ok(region) = &region {
            let at = (request.offset.get() + arrived) as usize;
            region
                .with_region(|region| region.copy_in(at, data))
                .expect("a writable region is never lent, and the range has been checked");
        }
        let arrived = arrived + data.len() as u64;
        if arrived < request.len.get() {
            let region = region.map(|region| Arc::downgrade(&region));
            self.writing = Some(Writing { request, region, arrived });
            return Ok(());
        }
        let code = region.as_ref().err().copied().unwrap_or(Code::DONE);
        if let (Ok(region), true) = (region, request.has(flag::NOTIFY)) {
            give_notice(link, region, &request);
        }
        self.replies.push_back(Reply::Record(Record::answer(request.id.get(), code)));
        Ok(())
    }

    /// Asks for a grant back, if the peer still has it.
    pub fn recall(&mut self, link: &LinkContext<'_>, key: Secret, grant: u64) {
        if self.grants.recall(link, key, grant) && !link.finished {
            self.replies.push_back(Reply::Record(Record::new(Verb::Recall, 0, key)));
        }
    }

    pub fn advance(&mut self, link: &mut LinkContext<'_>) -> Nanos {
        if link.unanswerable.is_some() {
            self.writing = None;
        }
        self.grants.expire(link.backend, link.now)
    }

    pub fn withdraw_all(&mut self, backend: &mut dyn Backend) {
        self.grants.withdraw_all(backend);
    }

    pub fn is_idle(&self) -> bool {
        self.replies.is_empty() && self.writing.is_none()
    }

    pub fn has_frame(&self) -> bool {
        !self.replies.is_empty()
    }

    /// Puts the next answer in `frame`, with up to `room` bytes of data.
    pub fn fill(
        &mut self,
        link: &LinkContext<'_>,
        frame: &mut Frame,
        outbox: &mut OutboxState,
        room: usize,
    ) {
        match self.replies.pop_front() {
            Some(Reply::Record(record)) => {
                put(frame, &record);
                self.owed -= usize::from(record.verb() != Some(Verb::Recall));
            }
            Some(Reply::Data { id, region, rest }) => {
                let end = rest.end.min(rest.start + room);
                put(frame, &Record::new(Verb::Data, id, Secret::default()));
                let added = still_open(&region)
                    .and_then(|region| add_data(link, frame, outbox, region, rest.start..end));
                match added {
                    Ok(()) if end < rest.end => {
                        return self.replies.push_front(Reply::Data {
                            id,
                            region,
                            rest: end..rest.end,
                        });
                    }
                    Ok(()) => {}
                    Err(code) => {
                        frame.note.clear();
                        put(frame, &Record::answer(id, code));
                    }
                }
                self.owed -= 1;
            }
            None => {}
        }
    }
}

fn start_read(
    link: &mut LinkContext<'_>,
    region: Arc<Exposure>,
    request: &Record,
) -> Result<Reply, Code> {
    let region = allow(region, request, false)?;
    // Memory that cannot be pinned, such as some mapped files, is still good to copy from.
    if region.lends() && link.backend.register(&region.place.0).is_err() {
        region.stop_lending();
    }
    let start = request.offset.get() as usize;
    let rest = start..start + request.len.get() as usize;
    Ok(Reply::Data { id: request.id.get(), region: Arc::downgrade(&region), rest })
}

/// A frame's bytes must not change until it is confirmed, so those that could are copied.
fn add_data(
    link: &LinkContext<'_>,
    frame: &mut Frame,
    outbox: &mut OutboxState,
    exposure: Arc<Exposure>,
    range: Range<usize>,
) -> Result<(), Code> {
    let (at, len) = (range.start, range.len());
    let added = exposure.with_region(|region| {
        if RECORD + len <= MAX_NOTE {
            frame.note.resize(RECORD + len, 0);
            return region.copy_out(at, &mut frame.note[RECORD..]);
        }
        if exposure.lends() {
            frame.body.edit().push_span(region.span(range)?);
            frame.keeps = Some(exposure.clone());
            return Ok(());
        }
        let mut copy = outbox.take_copy(link.page_size)?;
        region.copy_out(at, &mut copy.as_mut_slice()?[..len])?;
        frame.body.edit().push_span(copy.span(..len)?);
        outbox.keep_copy(copy);
        Ok(())
    });
    added.map_err(|_| Code::NO_MEMORY)
}
