//! Puts frames together from a ring's records: in a buffer, or in the message that they belong to.

use std::mem;

use netio_core::backend::{Announcement, Buffer, FrameBuffers, Landing, MAX_HEAD};
use zerocopy::{FromZeros, IntoBytes};

use crate::area::Area;
use crate::duplex::Duplex;
use crate::frames::{LoanPlace, kind};
use crate::ring::{Corrupt, Record};

const HEAD: usize = Announcement::HEAD;
const PLACE: usize = size_of::<LoanPlace>();
/// No shorter frame is announced, so its header is not read twice.
const SHORT: usize = 4096;

/// What reading one record came to.
pub enum Step {
    /// A frame's header, and where the rest of it is.
    Placed(Buffer, Landing),
    Loan(Buffer, LoanPlace),
    /// The next frame is this piece, which waits for `place`.
    Announced(Announcement),
    /// It still waits.
    Unplaced,
    /// The record has been read. If it finished a frame in a buffer, that has been delivered.
    Read,
    Empty,
    NoBuffer,
    /// The peer moves to another ring.
    Move,
}

/// A frame that is still arriving.
struct Partial {
    /// All of the frame, or only its header if the rest has a landing.
    buffer: Buffer,
    landing: Option<Landing>,
    got: usize,
    len: usize,
}

enum Next {
    Unknown,
    /// The frame's first record is still in the ring. Its word and its header are not read again,
    /// since the peer could have changed them.
    Announced(Record, [u8; HEAD]),
    Answered(Record, [u8; HEAD], Option<Landing>),
    Partial(Partial),
}

pub struct Incoming {
    next: Next,
    /// The longest frame that is allowed, at most the size of the pool's buffers.
    pub limit: usize,
    pub announces: bool,
}

impl Incoming {
    pub fn new(limit: usize) -> Incoming {
        Incoming { next: Next::Unknown, limit, announces: false }
    }

    /// Answers the announcement.
    pub fn place(&mut self, landing: Option<Landing>) {
        if let Next::Announced(record, head) = self.next {
            self.next = Next::Answered(record, head, landing);
        }
    }

    /// Reads one record.
    #[inline(always)]
    pub fn step(
        &mut self,
        from: &mut Duplex<impl Area>,
        pool: &FrameBuffers,
        deliver: impl FnOnce(Buffer),
    ) -> Result<Step, Corrupt> {
        let record = match self.next {
            Next::Announced(..) => return Ok(Step::Unplaced),
            Next::Answered(..) => return self.start_answered(from, pool, deliver),
            _ => match from.peek()? {
                Some(record) => record,
                None => return Ok(Step::Empty),
            },
        };
        from.reader.fetch(record);
        let is_between_frames = matches!(self.next, Next::Unknown);
        match record.kind {
            kind::FRAME if is_between_frames => self.start(from, pool, record, deliver),
            kind::LOAN if is_between_frames => read_loan(from, pool, record),
            kind::MOVE if record.len == 0 => {
                from.advance(0);
                Ok(Step::Move)
            }
            kind => match (kind, mem::replace(&mut self.next, Next::Unknown)) {
                (kind::MORE, Next::Partial(partial)) => self.add(from, partial, record, 0, deliver),
                _ => Err(Corrupt("a record is out of turn, or of no known kind")),
            },
        }
    }

    #[inline(always)]
    fn start(
        &mut self,
        from: &mut Duplex<impl Area>,
        pool: &FrameBuffers,
        record: Record,
        deliver: impl FnOnce(Buffer),
    ) -> Result<Step, Corrupt> {
        let len = record.value as usize;
        if len > self.limit {
            return Err(Corrupt("a frame is too long"));
        }
        if self.announces && len > SHORT && record.len >= HEAD {
            let mut head = [0; HEAD];
            from.reader.copy(0, &mut head);
            if let Some(piece) = Announcement::of(&head, len) {
                self.next = Next::Announced(record, head);
                return Ok(Step::Announced(piece));
            }
        }
        let Some(mut buffer) = pool.take_for(len) else { return Ok(Step::NoBuffer) };
        buffer.set_len(len);
        if len == record.len && len > 0 {
            from.reader.copy(0, &mut buffer.space()[..len]);
            from.advance(len);
            deliver(buffer);
            return Ok(Step::Read);
        }
        self.add(from, Partial { buffer, landing: None, got: 0, len }, record, 0, deliver)
    }

    fn start_answered(
        &mut self,
        from: &mut Duplex<impl Area>,
        pool: &FrameBuffers,
        deliver: impl FnOnce(Buffer),
    ) -> Result<Step, Corrupt> {
        let Next::Answered(record, head, landing) = &mut self.next else { return Ok(Step::Read) };
        let (record, len) = (*record, record.value as usize);
        let buffered = if landing.is_some() { HEAD } else { len };
        let Some(mut buffer) = pool.take_for(buffered) else { return Ok(Step::NoBuffer) };
        buffer.space()[..HEAD].copy_from_slice(head);
        buffer.set_len(buffered);
        let partial = Partial { buffer, landing: landing.take(), got: HEAD, len };
        self.next = Next::Unknown;
        self.add(from, partial, record, HEAD, deliver)
    }

    /// Adds a record to its frame, but for the first `skip` bytes.
    #[inline(never)]
    fn add(
        &mut self,
        from: &mut Duplex<impl Area>,
        mut frame: Partial,
        record: Record,
        skip: usize,
        deliver: impl FnOnce(Buffer),
    ) -> Result<Step, Corrupt> {
        let (start, end) = (frame.got, frame.got + record.len - skip);
        if record.len == 0 || end > frame.len {
            return Err(Corrupt("the parts of a frame do not add up"));
        }
        match &frame.landing {
            Some(landing) => {
                landing.with(|piece| from.reader.copy(skip, &mut piece[start - HEAD..end - HEAD]))
            }
            None => from.reader.copy(skip, &mut frame.buffer.space()[start..end]),
        }
        from.advance(record.len);
        Ok(match frame.landing {
            _ if end < frame.len => {
                self.next = Next::Partial(Partial { got: end, ..frame });
                Step::Read
            }
            Some(landing) => Step::Placed(frame.buffer, landing),
            None => {
                deliver(frame.buffer);
                Step::Read
            }
        })
    }
}

#[inline]
fn read_loan(
    from: &mut Duplex<impl Area>,
    pool: &FrameBuffers,
    record: Record,
) -> Result<Step, Corrupt> {
    let len = record.len.checked_sub(PLACE).filter(|len| (1..=MAX_HEAD).contains(len));
    let len = len.ok_or(Corrupt("a loan has an impossible length"))?;
    let Some(mut head) = pool.take_for(len) else { return Ok(Step::NoBuffer) };
    let mut place = LoanPlace::new_zeroed();
    from.reader.copy(0, place.as_mut_bytes());
    from.reader.copy(PLACE, &mut head.space()[..len]);
    head.set_len(len);
    from.advance(record.len);
    Ok(Step::Loan(head, place))
}
