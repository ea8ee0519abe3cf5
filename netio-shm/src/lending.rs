//! The lender's half of a session: which of our shared regions the peer has mapped.
//!
//! A region is offered on the socket at its first loan, which waits for the answer. If either end
//! lacks the means, the region is declined, and its messages are copied through the ring.

use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashMap;
use netio_core::backend::{Body, Memory, Offer, Token};
use slab::Slab;

use crate::frames::LoanPlace;
use crate::loans::Loans;
use crate::socket::{Socket, kind};
use crate::sys::Mapping;

/// The most regions that one end of a connection has mapped.
pub const MOST_REGIONS: usize = 1024;

struct Offered {
    memory: Memory,
    answer: Offer,
}

pub struct Lending {
    pub loans: Loans,
    /// Goes with each offer until the peer has accepted one.
    token: Option<Arc<Token>>,
    regions: Slab<Offered>,
    /// Places in `regions`, by the id of the memory.
    places: HashMap<u64, usize>,
    /// The offer that has not been answered. There is one at a time.
    awaited: Option<usize>,
}

impl Lending {
    pub fn new(their_status: Mapping) -> std::io::Result<Lending> {
        let (loans, token) = Loans::new(their_status)?;
        let (regions, places) = Default::default();
        Ok(Lending { loans, token: Some(token), regions, places, awaited: None })
    }

    #[inline]
    pub fn offer(&mut self, socket: &Socket, memory: &Memory) -> Offer {
        match self.places.get(&memory.id()) {
            Some(&place) => self.regions[place].answer,
            None if self.awaited.is_some() => Offer::Pending,
            None => self.make_offer(socket, memory),
        }
    }

    #[cold]
    fn make_offer(&mut self, socket: &Socket, memory: &Memory) -> Offer {
        self.forget_retired(socket);
        let Some(shared) = memory.shared_file().filter(|_| self.regions.len() < MOST_REGIONS)
        else {
            return Offer::Declined;
        };
        let tokens = shared.tokens.iter().chain(&self.token).map(|token| token.as_fd());
        let files = Vec::from_iter([shared.file.as_fd()].into_iter().chain(tokens));
        let place = self.regions.vacant_key();
        if socket.send(kind::REGION, place as u32, &files).is_err() {
            return Offer::Declined;
        }
        self.regions.insert(Offered { memory: memory.clone(), answer: Offer::Pending });
        self.places.insert(memory.id(), place);
        self.awaited = Some(place);
        Offer::Pending
    }

    pub fn handle_answer(&mut self, accepted: bool) {
        if let Some(place) = self.awaited.take() {
            self.regions[place].answer = if accepted { Offer::Accepted } else { Offer::Declined };
            self.token.take_if(|_| accepted);
        }
    }

    /// Starts a loan of a body's one piece, whose region has been accepted.
    #[inline]
    pub fn lend(&mut self, body: &Body, (bytes, memory): (&[u8], &Memory)) -> LoanPlace {
        LoanPlace {
            offset: ((bytes.as_ptr().addr() - memory.as_ptr().addr()) as u64).into(),
            len: (bytes.len() as u32).into(),
            region: (self.places[&memory.id()] as u16).into(),
            number: self.loans.add(body).into(),
        }
    }

    /// Has the peer unmap the regions that their owner has dropped. None of them has a loan out.
    pub fn forget_retired(&mut self, socket: &Socket) {
        self.regions.retain(|place, Offered { memory, answer }| {
            let is_forgotten = *answer != Offer::Pending
                && memory.is_retired()
                && socket.send(kind::FORGET, place as u32, &[]).is_ok();
            if is_forgotten {
                self.places.remove(&memory.id());
            }
            !is_forgotten
        });
    }
}
