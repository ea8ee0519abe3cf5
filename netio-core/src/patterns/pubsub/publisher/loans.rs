//! Turns the keys that come back from several links into one for the application.

use slab::Slab;

/// Marks a link's key as the number of a loan. A smaller key that goes to one link is used as it
/// is, which needs no lock.
const TICKET: u64 = 1 << 63;

#[derive(Default)]
pub(super) struct Loans {
    open: Slab<Loan>,
    /// Keys that are over but that no link will return, and whether they were delivered.
    pub settled: Vec<(u64, bool)>,
}

struct Loan {
    key: u64,
    shares: usize,
    delivered: bool,
}

/// True if a link's key is not the application's own.
#[inline]
pub(super) fn is_ticket(key: u64) -> bool {
    key >= TICKET
}

impl Loans {
    /// Returns the key to give the links.
    pub fn open(&mut self, key: u64, shares: usize) -> u64 {
        TICKET | self.open.insert(Loan { key, shares, delivered: true }) as u64
    }

    /// Takes shares back. With the last comes the key, and whether all were delivered.
    pub fn repay(&mut self, ticket: u64, shares: usize, delivered: bool) -> Option<(u64, bool)> {
        let place = (ticket - TICKET) as usize;
        let loan = &mut self.open[place];
        loan.shares -= shares;
        loan.delivered &= delivered;
        let over = (loan.shares == 0).then_some((loan.key, loan.delivered))?;
        self.open.remove(place);
        Some(over)
    }
}
