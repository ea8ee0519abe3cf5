//! Names on shared memory.
//!
//! The provider keeps each endpoint in a file, which its peers map once and for all. It neither
//! guards a name nor removes a killed process's file. So each endpoint gets a name that is never
//! used again, and a *claim*: a locked file that says it is alive. A listener also claims the name
//! in its URL, and writes its present endpoint there.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use netio_core::{Error, ErrorKind, Result};
use rustix::fs::{FlockOperation, flock};

const DIRECTORY: &str = "/dev/shm";
/// With this prefix the provider uses a name as it is.
const VERBATIM: &str = "fi_ns://";
const ENDPOINT: &str = "netio-endpoint-";
const LISTENER: &str = "netio-listener-";
const CLAIM: &str = ".lock";

fn claim_path(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{name}{CLAIM}"))
}

fn open(path: &Path, create: bool) -> io::Result<File> {
    // Anyone may write in the directory, so what is there may be a link or a pipe.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    OpenOptions::new()
        .read(true)
        .write(create)
        .create(create)
        .mode(0o600)
        .custom_flags(flags)
        .open(path)
}

fn is_held(file: &File) -> bool {
    flock(file, FlockOperation::NonBlockingLockShared).is_err()
}

/// A locked file, removed on drop. The kernel unlocks it if the process dies.
pub(super) struct Claim {
    name: String,
    file: File,
}

impl Claim {
    /// `None` if someone else holds it.
    fn try_new(name: &str, create: bool) -> io::Result<Option<Claim>> {
        let path = claim_path(name);
        let file = open(&path, create)?;
        // The last holder may have removed the file between our opening and locking it.
        let held = flock(&file, FlockOperation::NonBlockingLockExclusive).is_ok()
            && file.metadata()?.nlink() > 0;
        Ok(held.then(|| Claim { name: name.into(), file }))
    }

    /// A passer-by holds the lock for a moment when it checks or sweeps a claim.
    fn new(name: &str) -> Result<Claim> {
        for _ in 0..10 {
            match Claim::try_new(name, true) {
                Ok(Some(claim)) => return Ok(claim),
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && claim_path(name).exists() =>
                {
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::new(ErrorKind::AddressInUse, "another listener has this name")
            .with_remedy("choose another name"))
    }

    /// Claims a new endpoint name.
    pub fn endpoint() -> Result<Claim> {
        Claim::new(&format!("{ENDPOINT}{}-{:016x}", std::process::id(), crate::names::random()))
    }

    /// Claims the name in a listener's URL.
    pub fn listener(name: &str) -> Result<Claim> {
        if name.len() > 200 {
            return Err(Error::new(ErrorKind::InvalidAddress, "the name is over 200 characters"));
        }
        let claim = Claim::new(&format!("{LISTENER}{name}"))?;
        claim.file.set_len(0)?;
        Ok(claim)
    }

    /// An endpoint's address, as the provider takes it.
    pub fn address(&self) -> Vec<u8> {
        format!("{VERBATIM}{}\0", self.name).into()
    }

    /// Tells those who look this listener up where it is now.
    pub fn publish(&self, endpoint: &Claim, (major, minor): (u32, u32)) -> Result<()> {
        // One write of one length, so that a reader never sees the end of an older one.
        let line = format!("{:100}\n", format!("{major}.{minor} {}", endpoint.name));
        Ok(self.file.write_all_at(line.as_bytes(), 0)?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.name.starts_with(ENDPOINT) {
            let _ = fs::remove_file(Path::new(DIRECTORY).join(&self.name));
        }
        let _ = fs::remove_file(claim_path(&self.name));
    }
}

/// Removes what killed processes have left.
pub(super) fn sweep() {
    for entry in fs::read_dir(DIRECTORY).into_iter().flatten().flatten() {
        if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(CLAIM))
            && (name.starts_with(ENDPOINT) || name.starts_with(LISTENER))
        {
            drop(Claim::try_new(name, false));
        }
    }
}

/// The name in an endpoint's address, which may come from a peer.
pub(super) fn endpoint_name(address: &[u8]) -> Option<&str> {
    let name = str::from_utf8(address).ok()?.strip_prefix(VERBATIM)?.strip_suffix('\0')?;
    let id = name.strip_prefix(ENDPOINT)?;
    (id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
        .then_some(name)
}

/// False once the endpoint has closed or its process has died.
pub(super) fn is_alive(address: &[u8]) -> bool {
    use std::io::Write;
    // This runs while traffic flows, when nothing should allocate.
    let (Some(name), mut path) = (endpoint_name(address), io::Cursor::new([0; 128])) else {
        return false;
    };
    let _ = write!(path, "{DIRECTORY}/{name}{CLAIM}");
    let path = str::from_utf8(&path.get_ref()[..path.position() as usize]).unwrap_or_default();
    match open(Path::new(path), false) {
        Ok(file) => is_held(&file),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// The address of the endpoint that listens under `name`. An error of kind `Io` may pass.
pub(super) fn look_up(name: &str, (major, minor): (u32, u32)) -> Result<Vec<u8>> {
    let absent = || Error::new(ErrorKind::Io, "nothing listens under this name");
    let mut line = String::new();
    match open(&claim_path(&format!("{LISTENER}{name}")), false) {
        Ok(file) if is_held(&file) => drop(file.take(128).read_to_string(&mut line)),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(Error::new(ErrorKind::Refused, "the listener belongs to another user"));
        }
        _ => {}
    }
    let (version, endpoint) = line.trim_end().split_once(' ').ok_or_else(absent)?;
    let address = format!("{VERBATIM}{endpoint}\0").into_bytes();
    if !is_alive(&address) {
        return Err(absent());
    }
    if version != format!("{major}.{minor}") {
        let cause = format!(
            "the listener uses libfabric {}, and this process {major}.{minor}",
            version.escape_default()
        );
        return Err(Error::new(ErrorKind::Refused, cause)
            .with_remedy("shared memory needs the same version at both ends"));
    }
    Ok(address)
}
