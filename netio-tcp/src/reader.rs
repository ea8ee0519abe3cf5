//! The receiving half of a connection: cuts the stream into frames.
//!
//! Reads go to a small stash until a frame is known to be longer than that. The rest of such a
//! frame goes straight into its buffer, and the same read stashes the start of the next. So a
//! small frame costs one read, a large one is hardly copied, and an idle connection holds no page.

use std::io::{self, IoSliceMut};

use mio::net::TcpStream;
use netio_core::backend::{Buffer, Pool};
use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, recv};

use crate::framing::PREFIX;

/// Room for a frame with a 4 KiB message, whose copy costs less than a second read.
const STASH: usize = 4096 + 256;

/// How far to read past a large frame. The next is probably large too, and whatever is read
/// of it here must be copied into its buffer.
const LOOK_AHEAD: usize = 1024;

/// Why there is no frame to hand over.
pub enum Stop {
    /// The socket has nothing more now.
    Drained,
    /// The pool has no buffer now.
    NoBuffer,
    /// The peer closed the stream.
    Ended,
    /// The stream holds this length, which no frame can have.
    BadLength(usize),
    Failed(io::Error),
}

pub struct Reader {
    stash: Box<[u8]>,
    start: usize,
    end: usize,
    /// A frame that is still arriving, and how much of it has.
    large: Option<(Buffer, usize)>,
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
        let (readable, ending) = (false, false);
        Reader { stash, start: 0, end: 0, large: None, limit, readable, ending, total: 0 }
    }

    pub fn next(&mut self, from: &TcpStream, pool: &Pool) -> Result<Buffer, Stop> {
        loop {
            if self.large.is_none()
                && let Some(frame) = self.unstash(pool)?
            {
                return Ok(frame);
            }
            self.read(from)?;
            if let Some((frame, _)) = self.large.take_if(|(frame, got)| *got == frame.len()) {
                return Ok(frame);
            }
        }
    }

    /// Takes a whole frame from the stash, or moves the start of a large one into its buffer.
    fn unstash(&mut self, pool: &Pool) -> Result<Option<Buffer>, Stop> {
        let stashed = &self.stash[self.start..self.end];
        let Some((prefix, rest)) = stashed.split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(*prefix) as usize;
        if len == 0 || len > self.limit {
            return Err(Stop::BadLength(len));
        }
        let got = rest.len().min(len);
        if got < len && PREFIX + len <= STASH {
            return Ok(None);
        }
        let mut frame = pool.take_for(len).ok_or(Stop::NoBuffer)?;
        frame.space()[..got].copy_from_slice(&rest[..got]);
        frame.set_len(len);
        self.start += PREFIX + got;
        if got == len {
            return Ok(Some(frame));
        }
        self.large = Some((frame, got));
        Ok(None)
    }

    fn read(&mut self, from: &TcpStream) -> Result<(), Stop> {
        if !self.readable && !self.ending {
            return Err(Stop::Drained);
        }
        self.stash.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let (result, missing, asked) = match &mut self.large {
            Some((frame, got)) => {
                let len = frame.len();
                let parts = [&mut frame.space()[*got..len], &mut self.stash[..LOOK_AHEAD]];
                (readv(from, &mut parts.map(IoSliceMut::new)), len - *got, LOOK_AHEAD)
            }
            None => {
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
                if let Some((_, got)) = &mut self.large {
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
