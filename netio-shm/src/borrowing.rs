//! The borrower's half of a session: the peer's regions that we have mapped, and loans of them.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use netio_core::backend::{Borrowed, SharedFile, Token};
use netio_core::{Error, ErrorKind, Result};
use netio_core::{Lender, LentRegion};
use rustix::process::{Resource, getrlimit};

use crate::frames::LoanPlace;
use crate::lending::MOST_REGIONS;
use crate::returns::ReturnWriter;
use crate::ring::Corrupt;
use crate::socket::Socket;
use crate::sys::Mapping;

struct WayBack {
    returns: Mutex<ReturnWriter<Mapping>>,
    socket: Weak<Socket>,
}

impl Lender for WayBack {
    fn give_back(&self, number: u16) {
        let must_wake = self.returns.lock().unwrap_or_else(PoisonError::into_inner).push(number);
        if must_wake && let Some(socket) = self.socket.upgrade() {
            socket.wake_peer();
        }
    }
}

pub struct Borrowing {
    way_back: Arc<WayBack>,
    /// The peer's own token, which comes last with the first region that we accept.
    token: Option<Arc<Token>>,
    regions: Vec<Option<LentRegion>>,
    taken: u64,
}

impl Borrowing {
    /// `statuses` are ours and the peer's.
    pub fn new(statuses: (Mapping, Mapping), socket: &Arc<Socket>) -> Borrowing {
        let (returns, socket) = (Mutex::new(ReturnWriter::new(statuses)), Arc::downgrade(socket));
        Borrowing {
            way_back: Arc::new(WayBack { returns, socket }),
            token: None,
            regions: Vec::new(),
            taken: 0,
        }
    }

    /// `files` are the region's, and then the tokens of its lenders.
    pub fn map(&mut self, place: usize, files: Vec<OwnedFd>) -> Result<()> {
        // The kernel hands out the lowest free number, so a high one shows that few are left.
        let half = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit / 2);
        if files.last().is_none_or(|file| file.as_raw_fd() as u64 > half) {
            let error = Error::new(ErrorKind::OutOfResources, "half of the descriptors are in use");
            return Err(error.with_remedy("raise `ulimit -n`"));
        }
        let mut files = files.into_iter();
        let (file, mut tokens) = (files.next(), Vec::from_iter(files.map(Token::new)));
        tokens.extend(self.token.clone());
        let (Some(file), Some(token), ..MOST_REGIONS) = (file, tokens.last().cloned(), place)
        else {
            return Err(Error::new(ErrorKind::Protocol, "the offer is malformed"));
        };
        let region = LentRegion::open(SharedFile { file, tokens })?;
        self.regions.resize_with(self.regions.len().max(place + 1), || None);
        (self.regions[place], self.token) = (Some(region), Some(token));
        Ok(())
    }

    pub fn forget(&mut self, place: usize) {
        self.regions.get_mut(place).map(Option::take);
    }

    #[inline]
    pub fn borrow(&mut self, loan: &LoanPlace) -> Result<Borrowed, Corrupt> {
        self.taken += 1;
        let borrowed = || {
            let region = self.regions.get(usize::from(loan.region.get()))?.as_ref()?;
            let bytes = (loan.offset.get().try_into().ok()?, loan.len.get() as usize);
            region.borrow(bytes, self.way_back.clone(), loan.number.get())
        };
        borrowed().ok_or(Corrupt("a loan lies outside the regions that it offered"))
    }
}

/// Gives back the loans that are still in the ring. The token cannot, while any page is kept.
impl Drop for Borrowing {
    fn drop(&mut self) {
        self.way_back.returns.lock().unwrap_or_else(PoisonError::into_inner).close(self.taken);
    }
}
