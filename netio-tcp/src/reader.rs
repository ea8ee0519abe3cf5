//! The receiving half of a connection: cuts the stream into frames.
//!
//! Reads go to a small stash until a frame is known to be longer than that. The rest of such a
//! frame goes straight into its buffer, and the same read stashes the start of the next. So a
//! small frame costs one read, a large one is hardly copied, and an idle connection holds no page.
//!
//! A piece of a large message is announced once its header is in the stash, and is then read into the
//! message itself.

use std::io::{self, IoSliceMut};
use std::mem;

use mio::net::TcpStream;
use netio_core::backend::{Announcement, Buffer, Landing, Pool};
use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, recv};

use crate::framing::PREFIX;

/// Room for a frame with a 4 KiB message, whose copy costs less than a second read.
const STASH: usize = 4096 + 256;

/// How far to read past a large frame. The next is probably large too, and whatever is read
/// of it here must be copied into its buffer.
const LOOK_AHEAD: usize = 1024;

/// The same past a piece in its landing: just enough to announce the next.
const NEXT_HEAD: usize = PREFIX + Announcement::HEAD;

pub enum Arrived {
    Frame(Buffer),
    /// A frame's header, and where the rest of it is.
    Placed(Buffer, Landing),
}

/// Why there is no frame to hand over.
pub enum Stop {
    /// The socket has nothing more now.
    Drained,
    /// The pool has no buffer now.
    NoBuffer,
    /// The next frame is this piece, which waits for `place`.
    Announced(Announcement),
    /// It still waits.
    Unplaced,
    /// The peer closed the stream.
    Ended,
    /// The stream holds this length, which no frame can have.
    BadLength(usize),
    Failed(io::Error),
}

/// What is known of the next frame.
enum Next {
    /// Whatever has come of it is in the stash.
    Stashed,
    /// So it is, and it has been announced.
    Announced,
    /// So it is, and the announcement has been answered.
    Answered(Option<Landing>),
    /// It is being read into its buffer, and so much of it has come.
    Buffer(Buffer, usize),
    /// The same for the piece behind this header, and its length.
    Landing { head: Buffer, landing: Landing, got: usize, len: usize },
}

pub struct Reader {
    stash: Box<[u8]>,
    start: usize,
    end: usize,
    next: Next,
    /// Pieces are announced.
    pub announces: bool,
    /// The longest frame that is allowed.
    pub limit: usize,
    /// The socket may hold bytes.
    pub readable: bool,
    /// The stream has ended or failed. No further event will say so, so a short read must not be
    /// taken for the last.
    pub ending: bool,
    /// All the bytes read so far.
    pub total: u64,
}

impl Reader {
    pub fn new(limit: usize) -> Reader {
        let stash = vec![0; STASH].into();
        let (next, announces, readable, ending) = (Next::Stashed, false, false, false);
        Reader { stash, start: 0, end: 0, next, announces, limit, readable, ending, total: 0 }
    }

    pub fn next(&mut self, from: &TcpStream, pool: &Pool) -> Result<Arrived, Stop> {
        loop {
            match &self.next {
                Next::Stashed | Next::Answered(_) => {
                    if let Some(frame) = self.unstash(pool)? {
                        return Ok(Arrived::Frame(frame));
                    }
                }
                Next::Announced => return Err(Stop::Unplaced),
                Next::Buffer(..) | Next::Landing { .. } => {}
            }
            self.read(from)?;
            match mem::replace(&mut self.next, Next::Stashed) {
                Next::Buffer(frame, got) if got == frame.len() => return Ok(Arrived::Frame(frame)),
                Next::Landing { head, landing, got, len } if got == len => {
                    return Ok(Arrived::Placed(head, landing));
                }
                unfinished => self.next = unfinished,
            }
        }
    }

    /// Announces the next frame, if the stash shows it to be a piece.
    pub fn announce(&mut self) -> Option<Announcement> {
        let (prefix, rest) = self.stash[self.start..self.end].split_first_chunk()?;
        let len = u32::from_le_bytes(*prefix) as usize;
        let may = self.announces && matches!(self.next, Next::Stashed) && len <= self.limit;
        let piece = Announcement::of(rest, len).filter(|_| may && rest.len() < len)?;
        self.next = Next::Announced;
        Some(piece)
    }

    /// True while a piece has a place to be read into.
    pub fn is_landing(&self) -> bool {
        matches!(self.next, Next::Answered(Some(_)) | Next::Landing { .. })
    }

    /// Answers the announcement.
    pub fn place(&mut self, landing: Option<Landing>) {
        if matches!(self.next, Next::Announced) {
            self.next = Next::Answered(landing);
        }
    }

    /// Takes a whole frame from the stash, or moves the start of a large one to where it belongs.
    fn unstash(&mut self, pool: &Pool) -> Result<Option<Buffer>, Stop> {
        let stashed = &self.stash[self.start..self.end];
        let Some((prefix, rest)) = stashed.split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(*prefix) as usize;
        if len == 0 || len > self.limit {
            return Err(Stop::BadLength(len));
        }
        let got = rest.len().min(len);
        if got < len {
            if PREFIX + len <= STASH || got < Announcement::HEAD {
                return Ok(None);
            }
            if let Some(piece) = self.announce() {
                return Err(Stop::Announced(piece));
            }
        }
        let lands = matches!(self.next, Next::Answered(Some(_)));
        let buffered = if lands { Announcement::HEAD } else { len };
        let mut frame = pool.take_for(buffered).ok_or(Stop::NoBuffer)?;
        let (front, piece) = self.stash[self.start + PREFIX..][..got].split_at(got.min(buffered));
        frame.space()[..front.len()].copy_from_slice(front);
        frame.set_len(buffered);
        self.start += PREFIX + got;
        self.next = match mem::replace(&mut self.next, Next::Stashed) {
            _ if got == len => return Ok(Some(frame)),
            Next::Answered(Some(landing)) => {
                landing.with(|place| place[..piece.len()].copy_from_slice(piece));
                Next::Landing { head: frame, landing, got: piece.len(), len: len - buffered }
            }
            _ => Next::Buffer(frame, got),
        };
        Ok(None)
    }

    fn read(&mut self, from: &TcpStream) -> Result<(), Stop> {
        if !self.readable && !self.ending {
            return Err(Stop::Drained);
        }
        self.stash.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let mut scatter = |rest: &mut [u8], ahead: usize| {
            let missing = rest.len();
            (
                readv(from, &mut [rest, &mut self.stash[..ahead]].map(IoSliceMut::new)),
                missing,
                ahead,
            )
        };
        let (result, missing, asked) = match &mut self.next {
            Next::Buffer(frame, got) => {
                let len = frame.len();
                scatter(&mut frame.space()[*got..len], LOOK_AHEAD)
            }
            Next::Landing { landing, got, .. } => {
                landing.with(|place| scatter(&mut place[*got..], NEXT_HEAD))
            }
            _ => {
                let result = recv(from, &mut self.stash[self.end..], RecvFlags::empty());
                (result.map(|(count, _)| count), 0, STASH - self.end)
            }
        };
        match result {
            Ok(0) => return Err(Stop::Ended),
            Ok(count) => {
                // A short read emptied the socket, and the next bytes will raise a new event.
                self.readable = count == missing + asked;
                self.total += count as u64;
                self.end += count.saturating_sub(missing);
                if let Next::Buffer(_, got) | Next::Landing { got, .. } = &mut self.next {
                    *got += count.min(missing);
                }
            }
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => {
                self.readable = false;
                return Err(Stop::Drained);
            }
            Err(error) => return Err(Stop::Failed(error.into())),
        }
        Ok(())
    }
}

/// Throws away what has arrived. Closing a socket with unread input would reset the connection,
/// and with it whatever we wrote last.
pub fn discard_input(from: &TcpStream) {
    let mut sink = [0; 16 << 10];
    // Bounded, because the peer may never stop.
    for _ in 0..1024 {
        if !matches!(recv(from, &mut sink, RecvFlags::empty()), Ok((1.., _)) | Err(Errno::INTR)) {
            break;
        }
    }
}
