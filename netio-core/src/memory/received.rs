//! The memory behind a page, and how it is lent to sends.
//!
//! A page's first span starts a *loan*, on which the page and each send have a hold. A page that is
//! dropped leaves its memory and its debt with the loan, and the last holder gives both back. Loans
//! are used again, so forwarding allocates nothing.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::lease::{Hold, Lease, Loan};
use super::{Borrowed, Buffer, Large, Memory, Region, Span};
use crate::sync::{Mutex, lock};

/// Where received bytes lie. They keep their address and their values until this is dropped.
#[derive(Default)]
pub(crate) enum Place {
    /// A whole frame, in the pool.
    Frame(Buffer),
    /// One message.
    Large(Large),
    /// Bytes that something else holds too, such as a frame that several pages share.
    Shared(Region),
    /// One message in another process's region.
    Borrowed(Borrowed),
    #[default]
    Gone,
}

impl Place {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Place::Frame(buffer) => buffer,
            Place::Large(large) => large.bytes(),
            Place::Shared(region) => region.as_slice(),
            Place::Borrowed(loan) => loan,
            Place::Gone => &[],
        }
    }

    fn memory(&self) -> Option<&Memory> {
        match self {
            Place::Frame(buffer) => Some(buffer.memory()),
            Place::Large(large) => Some(large.memory()),
            Place::Shared(region) => Some(region.memory()),
            Place::Borrowed(loan) => Some(loan.bytes.memory()),
            Place::Gone => None,
        }
    }
}

/// The link that received bytes count against.
pub(crate) trait Creditor: Send + Sync + 'static {
    /// What the bytes count as.
    type Debt: Copy + Send + Sync;

    /// Called once the memory has gone back, on any thread, and possibly under an outbox's lock.
    fn repay(&self, debt: Self::Debt);
    fn spare_loans(&self) -> &SpareLoans;
    /// True in a forked child, where nothing may be given back.
    fn is_inherited(&self) -> bool;
}

/// The loans of one link that have no holder. There are no more than it has had out at once.
#[derive(Default)]
pub(crate) struct SpareLoans(Mutex<Vec<Arc<Lease>>>);

/// Received bytes, which go back when this has been dropped and no send holds them.
pub(crate) struct Received<C: Creditor> {
    place: Place,
    debt: C::Debt,
    creditor: Arc<C>,
    loan: OnceLock<Hold>,
}

impl<C: Creditor> Received<C> {
    #[inline]
    pub fn new(place: Place, debt: C::Debt, creditor: Arc<C>) -> Received<C> {
        Received { place, debt, creditor, loan: OnceLock::new() }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.place.bytes()
    }

    #[inline]
    pub fn creditor(&self) -> &Arc<C> {
        &self.creditor
    }

    pub fn slot(&self) -> Option<usize> {
        if let Place::Large(large) = &self.place { large.slot() } else { None }
    }

    /// `bytes` as a span, if they are some of these.
    pub fn span<'a>(&'a self, bytes: &'a [u8]) -> Option<Span<'a>> {
        let (all, some) = (self.bytes().as_ptr_range(), bytes.as_ptr_range());
        let memory =
            self.place.memory().filter(|_| all.start <= some.start && some.end <= all.end)?;
        Some(Span { lease: self.loan.get_or_init(|| self.start_loan(memory)), bytes })
    }

    fn start_loan(&self, memory: &Memory) -> Hold {
        let spares = Some(self.creditor.spare_loans()).filter(|_| !self.creditor.is_inherited());
        let lease = spares.and_then(|spares| lock(&spares.0).pop()).unwrap_or_else(|| {
            let (holders, memory, remains) = Default::default();
            Arc::new(Lease::Loan(Box::new(PageLoan::<C> { holders, memory, remains })))
        });
        // SAFETY: the loan is new or spare, so it has no holder to read this.
        unsafe { *PageLoan::<C>::of(&lease).memory.get() = Some(memory.clone()) };
        Hold::new(lease)
    }

    /// Takes a large message out of the budget, unless it lies in a slot or a send holds it.
    pub fn detach(&mut self) -> Option<Large> {
        let holders = |hold: &Hold| PageLoan::<C>::of(hold).holders.load(Ordering::Acquire);
        let is_lent = self.loan.get().is_some_and(|hold| holders(hold) > 1);
        match mem::take(&mut self.place) {
            Place::Large(mut large) if !is_lent && large.slot().is_none() => {
                large.leave_budget();
                Some(large)
            }
            other => {
                self.place = other;
                None
            }
        }
    }
}

impl<C: Creditor> Drop for Received<C> {
    #[inline]
    fn drop(&mut self) {
        let place = mem::take(&mut self.place);
        if self.creditor.is_inherited() {
            return mem::forget((place, self.creditor.clone(), self.loan.take()));
        }
        match self.loan.get() {
            Some(hold) => {
                let remains = (place, self.debt, self.creditor.clone());
                // SAFETY: only this writes the cell, and it is not read while our hold lasts.
                unsafe { *PageLoan::<C>::of(hold).remains.get() = Some(remains) };
            }
            None => {
                // The memory goes back first, so that the credit has a page behind it.
                drop(place);
                self.creditor.repay(self.debt);
            }
        }
    }
}

struct PageLoan<C: Creditor> {
    holders: AtomicUsize,
    /// Changes only while there is no holder.
    memory: UnsafeCell<Option<Memory>>,
    remains: UnsafeCell<Option<Remains<C>>>,
}

/// What a page leaves with its loan when it is dropped.
type Remains<C> = (Place, <C as Creditor>::Debt, Arc<C>);

// SAFETY: each access to a cell says why no other thread can make one at the same time.
unsafe impl<C: Creditor> Sync for PageLoan<C> {}

impl<C: Creditor> PageLoan<C> {
    fn of(lease: &Lease) -> &PageLoan<C> {
        let Lease::Loan(loan) = lease else { unreachable!("a page has no region's lease") };
        (&**loan as &dyn Any).downcast_ref().expect("a link's loans are all of one type")
    }
}

impl<C: Creditor> Loan for PageLoan<C> {
    fn memory(&self) -> &Memory {
        // SAFETY: a lease on received bytes is only reached through a hold, which the result borrows.
        unsafe { &*self.memory.get() }.as_ref().expect("a loan with a holder has its memory")
    }

    fn add_holder(&self) {
        self.holders.fetch_add(1, Ordering::Relaxed);
    }

    fn remove_holder(&self, lease: &Arc<Lease>) {
        if self.holders.fetch_sub(1, Ordering::AcqRel) > 1 {
            return;
        }
        // SAFETY: the last holder has gone, and there is no new one until the loan is spare.
        let (memory, remains) =
            unsafe { ((*self.memory.get()).take(), (*self.remains.get()).take()) };
        let (place, debt, creditor) = remains.expect("a page holds its loan until it is dropped");
        if creditor.is_inherited() {
            return mem::forget((place, creditor));
        }
        drop((memory, place));
        lock(&creditor.spare_loans().0).push(lease.clone());
        creditor.repay(debt);
    }
}
