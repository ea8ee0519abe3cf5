//! The descriptors that go with a block of shared memory.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use crate::process::ForkGuard;

/// The writing end of a lender's pipe. While any process has a copy, the lender assumes that its
/// bytes may be read. A borrower passes its tokens on with the bytes, so they outlast its death.
#[derive(Debug)]
pub struct Token {
    _fork_guard: ForkGuard,
    pipe: OwnedFd,
}

impl Token {
    /// A forked child lets go of its copy.
    pub fn new(pipe: OwnedFd) -> Arc<Token> {
        Arc::new(Token { _fork_guard: ForkGuard::releasing(pipe.as_fd()), pipe })
    }
}

impl AsFd for Token {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

/// What another process needs in order to borrow from a block.
#[derive(Debug)]
pub struct SharedFile {
    /// The block is all of this file.
    pub file: OwnedFd,
    /// One for each process that the block has been lent through to get here.
    pub tokens: Vec<Arc<Token>>,
}
