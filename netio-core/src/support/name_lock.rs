//! Keeps a Unix socket's name for one listener, with a lock that ends if its process dies.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};

use crate::error::{Error, ErrorKind, Result};
use crate::process::ForkGuard;

/// Dropping it removes the socket's file and its own.
#[derive(Debug)]
pub struct NameLock {
    paths: [PathBuf; 2],
    _fork_guard: ForkGuard,
    _lock: File,
}

impl NameLock {
    /// `None` if another holds the lock.
    fn try_new(path: &Path, socket: &Path, create: bool) -> io::Result<Option<NameLock>> {
        // Anyone may write in the directory, so what is there may be a link or a pipe.
        let lock = OpenOptions::new()
            .write(true)
            .create(create)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        // The last holder may have removed the file between our opening and locking it.
        let held = flock(&lock, FlockOperation::NonBlockingLockExclusive).is_ok()
            && lock.metadata()?.nlink() > 0;
        Ok(held.then(|| NameLock {
            paths: [socket.into(), path.into()],
            _fork_guard: ForkGuard::releasing(lock.as_fd()),
            _lock: lock,
        }))
    }

    /// Locks the file at `path`, which stands for `socket`.
    pub fn new(path: PathBuf, socket: PathBuf) -> Result<NameLock> {
        // Another process holds the lock for a moment in `remove_if_free`.
        for _ in 0..10 {
            match NameLock::try_new(&path, &socket, true) {
                Ok(Some(name_lock)) => return Ok(name_lock),
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::new(ErrorKind::AddressInUse, "another listener has this name")
            .with_remedy("choose another name"))
    }

    /// Removes the two files if their listener was killed.
    pub fn remove_if_free(path: PathBuf, socket: PathBuf) {
        drop(NameLock::try_new(&path, &socket, false));
    }
}

impl Drop for NameLock {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
