//! Finding publishers by tag.

pub(super) mod announcement;
mod file;
pub(super) mod folder;

use std::sync::Arc;
use std::time::Duration;

use super::Tags;
use crate::address::Address;
use crate::error::Result;

/// A place where publishers announce themselves, and subscribers find them.
///
/// [`Folder`](super::Folder) is built in. Implement this to use a site's own configuration
/// service. No method is ever called on a reactor's thread, so they may block.
pub trait Directory: Send + Sync + 'static {
    /// Enters a publisher, in place of any entry with its address, and returns its lease: the time
    /// after which the entry expires. This is called again after each quarter of that time.
    fn announce(&self, entry: &Entry) -> Result<Duration>;

    /// Removes the entry of a publisher that is closing.
    fn withdraw(&self, entry: &Entry) -> Result<()>;

    /// The entries that have not expired. A subscriber calls this up to five times a second.
    fn list(&self) -> Result<Vec<Entry>>;
}

impl<D: Directory + ?Sized> Directory for Arc<D> {
    fn announce(&self, entry: &Entry) -> Result<Duration> {
        D::announce(self, entry)
    }

    fn withdraw(&self, entry: &Entry) -> Result<()> {
        D::withdraw(self, entry)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        D::list(self)
    }
}

/// One publisher in a [`Directory`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Where subscribers reach it.
    pub address: Address,
    /// What it calls itself, which may be nothing. A `Folder` lists it in printable ASCII.
    pub name: String,
    /// The tags that it offers.
    pub tags: Tags,
}

impl Entry {
    /// An entry with these fields.
    pub fn new(address: Address, name: &str, tags: Tags) -> Entry {
        Entry { address, name: name.into(), tags }
    }
}
