//! What keeps bytes from changing while they are sent.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::Memory;

/// Retires the memory when the last region, and the last send from one, is gone.
pub(crate) struct Owner(Memory);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.retire();
    }
}

/// Stands for some bytes of a block. They do not change while a send has a [`Hold`] on this.
pub(crate) enum Lease {
    /// On a region, which reads the count of the `Arc` to learn that the sends are over.
    Region(Arc<Owner>),
    /// On received bytes. Their page may be gone by then, so the last holder must give them back.
    Loan(Box<dyn Loan>),
}

/// Counts the holders of received bytes.
pub(crate) trait Loan: Any + Send + Sync {
    fn memory(&self) -> &Memory;
    fn add_holder(&self);
    /// `lease` is the one that this is part of.
    fn remove_holder(&self, lease: &Arc<Lease>);
}

impl Lease {
    /// A separate lease on the same block as a region's.
    pub(super) fn sibling(&self) -> Arc<Lease> {
        match self {
            Lease::Region(owner) => Arc::new(Lease::Region(owner.clone())),
            Lease::Loan(_) => unreachable!("received bytes are never split as a region"),
        }
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        match self {
            Lease::Region(owner) => &owner.0,
            Lease::Loan(loan) => loan.memory(),
        }
    }
}

/// A counted reference to a lease.
pub(super) struct Hold(Arc<Lease>);

impl Hold {
    /// The first lease on a block.
    pub fn on_block(memory: Memory) -> Hold {
        Hold(Arc::new(Lease::Region(Arc::new(Owner(memory)))))
    }

    #[inline]
    pub fn new(lease: Arc<Lease>) -> Hold {
        if let Lease::Loan(loan) = &*lease {
            loan.add_holder();
        }
        Hold(lease)
    }
}

impl Clone for Hold {
    #[inline]
    fn clone(&self) -> Hold {
        Hold::new(self.0.clone())
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        if let Lease::Loan(loan) = &*self.0 {
            loan.remove_holder(&self.0);
        }
    }
}

impl Deref for Hold {
    type Target = Arc<Lease>;

    #[inline]
    fn deref(&self) -> &Arc<Lease> {
        &self.0
    }
}

/// For a region or a ring, which have no loans.
impl DerefMut for Hold {
    #[inline]
    fn deref_mut(&mut self) -> &mut Arc<Lease> {
        &mut self.0
    }
}
