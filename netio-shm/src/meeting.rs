//! Where listeners are found, and who may link with whom.
//!
//! A listener is a socket in a folder, beside a lock that the kernel releases if the process dies.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use netio_core::support::name_lock::NameLock;
use netio_core::{Address, Config, Error, ErrorKind, Result};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{getegid, geteuid, getgroups};

use crate::socket::Socket;
use crate::sys::credentials;

/// No name has an `@`, so no socket is taken for a lock.
const PREFIX: &str = "netio@";
const LOCK_SUFFIX: &str = "@lock";
/// A socket's path holds 107 bytes.
const LONGEST_NAME: usize = 80;
const GROUP_MAY_WRITE: u32 = 0o020;

pub struct Folder {
    path: PathBuf,
    group: Option<u32>,
}

fn name_in(address: &Address) -> Result<&str> {
    let name = address.name()?;
    if name.len() > LONGEST_NAME || name.contains(['/', '@']) {
        let cause = format_args!("a name has up to {LONGEST_NAME} letters, digits and -_.");
        return Err(Error::new(ErrorKind::InvalidAddress, cause));
    }
    Ok(name)
}

fn new_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

pub fn wrong_user() -> Error {
    Error::new(ErrorKind::Refused, "the listener belongs to another user").with_remedy(
        "run both ends as one user, or set the listener's shm_group to a group of both",
    )
}

impl Folder {
    pub fn new(config: &Config) -> Folder {
        Folder { path: config.shm_directory.clone(), group: config.shm_group }
    }

    fn socket_path(&self, name: &str) -> PathBuf {
        self.path.join(format!("{PREFIX}{name}"))
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.path.join(format!("{PREFIX}{name}{LOCK_SUFFIX}"))
    }

    /// Calls `bind` or `connect`. A folder with too long a path is named through a descriptor.
    fn with_address(
        &self,
        name: &str,
        call: impl FnOnce(&SocketAddrUnix) -> rustix::io::Result<()>,
    ) -> io::Result<()> {
        if let Ok(address) = SocketAddrUnix::new(self.socket_path(name)) {
            return Ok(call(&address)?);
        }
        let folder = File::open(&self.path)?;
        let path = format!("/proc/self/fd/{}/{PREFIX}{name}", folder.as_raw_fd());
        Ok(call(&SocketAddrUnix::new(path)?)?)
    }

    fn unusable(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Io {
            return error;
        }
        let cause = format_args!("cannot make a socket in {:?}: {}", self.path, error.cause());
        Error::new(ErrorKind::Io, cause)
            .with_remedy("set shm_directory to a folder that you may write")
    }

    pub fn listen(&self, address: &Address) -> Result<(Socket, NameLock)> {
        let name = name_in(address)?;
        let path = self.socket_path(name);
        let lock = NameLock::new(self.lock_path(name), path.clone());
        let (lock, socket) = (lock.map_err(|error| self.unusable(error))?, new_socket()?);
        let _ = fs::remove_file(&path);
        self.with_address(name, |address| net::bind(&socket, address))
            .map_err(|cause| self.unusable(cause.into()))?;
        if let Some(group) = self.group {
            std::os::unix::fs::lchown(&path, None, Some(group)).map_err(|cause| {
                let cause = format_args!("shm_group {group} cannot be used: {cause}");
                Error::new(ErrorKind::InvalidConfig, cause)
                    .with_remedy("name a group that `id -G` lists")
            })?;
        }
        // Nobody can connect before `listen`, so the mode is in force from the start.
        let mode = if self.group.is_some() { 0o660 } else { 0o600 };
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        net::listen(&socket, libc::SOMAXCONN).map_err(io::Error::from)?;
        Ok((Socket::new(socket), lock))
    }

    /// Whether a dialer that has got past the socket's mode may link.
    pub fn admits(&self, user: u32) -> bool {
        self.group.is_some() || user == geteuid().as_raw()
    }

    /// Reaches a listener. An error of kind `Io` may be temporary.
    pub fn dial(&self, address: &Address) -> Result<Socket> {
        let (name, socket) = (name_in(address)?, new_socket()?);
        if let Err(cause) = self.with_address(name, |address| net::connect(&socket, address)) {
            let path = self.socket_path(name);
            let is_foreign =
                || path.metadata().is_ok_and(|found| found.uid() != geteuid().as_raw());
            return Err(match Errno::from_io_error(&cause) {
                Some(Errno::AGAIN) => Error::new(ErrorKind::Io, "the listener is busy"),
                Some(Errno::NOENT | Errno::CONNREFUSED) => {
                    let cause = format_args!("nothing listens under this name in {:?}", self.path);
                    Error::new(ErrorKind::Io, cause)
                }
                // A listener that is just starting has not set its socket's mode yet.
                Some(Errno::ACCESS) if is_foreign() => Error::new(ErrorKind::Io, wrong_user()),
                _ => Error::new(ErrorKind::Io, format_args!("{path:?}: {cause}")),
            });
        }
        // Anyone can take a free name in a shared folder, so the dialer checks too.
        if credentials(socket.as_fd())?.uid != geteuid().as_raw() && !self.allows_our_group(name) {
            return Err(wrong_user());
        }
        Ok(Socket::new(socket))
    }

    fn allows_our_group(&self, name: &str) -> bool {
        let Ok(socket) = fs::symlink_metadata(self.socket_path(name)) else { return false };
        let mut ours = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
        socket.mode() & GROUP_MAY_WRITE != 0 && ours.any(|group| group.as_raw() == socket.gid())
    }

    /// Removes the files of listeners that were killed.
    pub fn sweep(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let file = entry.file_name();
            let name =
                file.to_str().and_then(|it| it.strip_prefix(PREFIX)?.strip_suffix(LOCK_SUFFIX));
            if let Some(name) = name {
                NameLock::remove_if_free(entry.path(), self.socket_path(name));
            }
        }
    }
}
