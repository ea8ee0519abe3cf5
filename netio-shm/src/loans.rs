//! The loans that a connection has out. Each keeps its region lent until the peer gives it back.

use std::io::PipeReader;
use std::mem;
use std::sync::Arc;

use netio_core::backend::{Body, Token};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use slab::Slab;

use crate::returns::{MOST_LOANS, ReturnReader};
use crate::sys::Mapping;

/// How often the returns are read once the connection has ended, and nobody rings any more.
const LOOK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub struct Loans {
    /// Each with how many loans were made before it.
    out: Slab<(Body, u64)>,
    made: u64,
    returns: ReturnReader<Mapping>,
    /// The reading end of the pipe behind the token. It hangs up when the last borrower has gone.
    pipe: PipeReader,
}

impl Loans {
    /// Also gives the token that the peer must hold while it borrows.
    pub fn new(their_status: Mapping) -> std::io::Result<(Loans, Arc<Token>)> {
        let (pipe, token) = std::io::pipe()?;
        let (out, returns) = (Slab::with_capacity(MOST_LOANS), ReturnReader::new(their_status));
        Ok((Loans { out, made: 0, returns, pipe }, Token::new(token.into())))
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.out.len() == MOST_LOANS
    }

    /// Returns the loan's number.
    #[inline]
    pub fn add(&mut self, body: &Body) -> u16 {
        self.made += 1;
        self.out.insert((body.clone(), self.made - 1)) as u16
    }

    #[inline]
    pub fn has_returns(&self) -> bool {
        !self.out.is_empty() && self.returns.peek().is_some()
    }

    /// True if any loan has come back. A peer that returns one too early harms only what it reads.
    #[inline]
    pub fn collect(&mut self) -> bool {
        let before = self.out.len();
        for number in (0..before).map_while(|_| self.returns.pop()) {
            self.out.try_remove(number.into());
        }
        self.out.len() < before
    }

    /// True if nobody can read any loan now, after a wait of up to `timeout`.
    fn are_settled(&mut self, timeout: &Timespec) -> bool {
        self.collect();
        if let Some(taken) = self.returns.taken() {
            self.out.retain(|_, (_, earlier)| *earlier < taken);
        }
        let mut pipe = [PollFd::new(&self.pipe, PollFlags::empty())];
        self.out.is_empty()
            || (poll(&mut pipe, Some(timeout)).is_ok()
                && pipe[0].revents().contains(PollFlags::HUP))
    }

    /// For a connection that has ended. Loans that are still out must outlast the link and even the
    /// reactor, so a thread waits for them.
    pub fn settle(mut self) {
        if self.are_settled(&Timespec::default()) {
            return;
        }
        // If no thread starts, the regions stay lent for good, which is safe.
        let loans = mem::ManuallyDrop::new(self);
        let thread = std::thread::Builder::new().name("netio-loans".into());
        let started = thread.spawn(move || {
            let mut loans = mem::ManuallyDrop::into_inner(loans);
            while !loans.are_settled(&LOOK_INTERVAL) {}
        });
        if let Err(cause) = started {
            log::warn!("shared regions stay lent, since no thread can wait for them: {cause}");
        }
    }
}
