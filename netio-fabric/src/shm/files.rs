//! The files that the backend keeps in /dev/shm, and their removal.
//!
//! A listener is a Unix socket, guarded by a lock that the kernel releases if the process dies.
//! The provider keeps each endpoint in a file, which is needed only until its peer has mapped it.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use netio_core::support::name_lock::NameLock;
use netio_core::{Error, ErrorKind, Result};
use rustix::fs::{FlockOperation, flock};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::control::End;
use crate::random::random;
use crate::skeleton::connection_closed;

pub(super) const DIRECTORY: &str = "/dev/shm";
const ENDPOINT: &str = "netio-endpoint-";
const SOCKET: &str = "netio-socket-";
const LOCK: &str = "netio-lock-";
/// A socket's path holds 107 bytes.
const LONGEST_NAME: usize = 80;
/// An endpoint's file is this old only if both its ends were killed while they connected.
const ABANDONED: Duration = Duration::from_secs(60);

fn path(kind: &str, name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{kind}{name}"))
}

fn check(name: &str) -> Result<()> {
    if name.len() > LONGEST_NAME {
        let cause = format_args!("the name is over {LONGEST_NAME} characters");
        return Err(Error::new(ErrorKind::InvalidAddress, cause));
    }
    Ok(())
}

fn socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

/// Takes a name, and listens under it.
pub(super) fn listen(name: &str) -> Result<(OwnedFd, NameLock)> {
    check(name)?;
    let name_lock = NameLock::new(path(LOCK, name), path(SOCKET, name))?;
    let (socket, path) = (socket()?, path(SOCKET, name));
    let _ = fs::remove_file(&path);
    let address = SocketAddrUnix::new(&path).map_err(io::Error::from)?;
    net::bind(&socket, &address).map_err(io::Error::from)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    net::listen(&socket, libc::SOMAXCONN).map_err(io::Error::from)?;
    Ok((socket, name_lock))
}

/// Reaches the listener with this name. An error of kind `Io` may be temporary.
pub(super) fn dial(name: &str) -> Result<OwnedFd> {
    check(name)?;
    let (socket, path) = (socket()?, path(SOCKET, name));
    let user = rustix::process::geteuid().as_raw();
    if fs::symlink_metadata(&path).is_ok_and(|found| found.uid() != user) {
        return Err(Error::new(ErrorKind::Refused, "the listener belongs to another user")
            .with_remedy("run both ends as one user, or use tcp://"));
    }
    match SocketAddrUnix::new(&path).and_then(|address| net::connect(&socket, &address)) {
        Ok(()) => Ok(socket),
        Err(rustix::io::Errno::AGAIN) => Err(Error::new(ErrorKind::Io, "the listener is busy")),
        Err(_) => Err(Error::new(ErrorKind::Io, "nothing listens under this name")),
    }
}

/// Names a connection, and through that its two endpoints. The dialer picks it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConnectionId {
    pub process: u32,
    pub random: u64,
}

impl ConnectionId {
    pub fn new() -> ConnectionId {
        ConnectionId { process: std::process::id(), random: random() }
    }

    pub fn text(self) -> String {
        format!("{}-{:016x}", self.process, self.random)
    }

    fn name(self, end: End) -> String {
        format!("{}-{}", self.text(), end as u8)
    }

    /// With this prefix the provider uses a name as it is.
    pub fn address(self, end: End) -> Vec<u8> {
        format!("fi_ns://{ENDPOINT}{}\0", self.name(end)).into()
    }

    pub fn file(self, end: End) -> PathBuf {
        path(ENDPOINT, &self.name(end))
    }

    pub fn remove_files(self) {
        for end in [End::Dialer, End::Listener] {
            let path = self.file(end);
            // An end that holds its file is still opening, and will remove the file by itself.
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let held =
                OpenOptions::new().read(true).custom_flags(flags).open(&path).map(HeldFile::new);
            if !matches!(held, Ok(None)) {
                let _ = fs::remove_file(&path);
            }
        }
    }
}

/// An endpoint's file, which the other end does not remove meanwhile. If it did, the provider would
/// make a new one that is not allocated.
pub(super) struct HeldFile(File);

impl HeldFile {
    fn new(file: File) -> Option<HeldFile> {
        flock(&file, FlockOperation::NonBlockingLockExclusive).ok().map(|()| HeldFile(file))
    }
}

impl Deref for HeldFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has the descriptor.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

/// Makes an endpoint's file, unless the other end has given up and is removing it.
pub(super) fn create_held(path: &Path) -> Result<HeldFile> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let is_there = |file: &HeldFile| file.metadata().is_ok_and(|found| found.nlink() > 0);
    HeldFile::new(file).filter(is_there).ok_or_else(connection_closed)
}

/// Removes the files that killed processes have left.
pub(super) fn sweep() {
    for entry in fs::read_dir(DIRECTORY).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_str().unwrap_or_default();
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if let Some(listener) = name.strip_prefix(LOCK) {
            NameLock::remove_if_free(entry.path(), path(SOCKET, listener));
        } else if name.starts_with(ENDPOINT) && age().is_some_and(|age| age > ABANDONED) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
