//! Received bytes that the application may hold for long.

use std::ops::Deref;

use crate::endpoint::pattern::DetachedMessage;
use crate::peer::page::Page;

/// The payload of one page. Only the first kind takes its link's credit.
pub enum Payload {
    Page(Page),
    Large(DetachedMessage),
    Copy(Vec<u8>),
}

impl Payload {
    pub fn is_page(&self) -> bool {
        matches!(self, Payload::Page(_))
    }

    /// Lets go of the page if that needs no copy.
    pub fn detach(&mut self) {
        if let Payload::Page(page) = self
            && let Some(large) = page.detach_large()
        {
            *self = Payload::Large(large);
        }
    }

    /// Lets go of the page.
    pub fn copy_out(&mut self) {
        if self.is_page() {
            *self = Payload::Copy(self.to_vec());
        }
    }
}

impl Deref for Payload {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Payload::Page(page) => page.payload(),
            Payload::Large(large) => large,
            Payload::Copy(bytes) => bytes,
        }
    }
}
