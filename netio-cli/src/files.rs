//! Keeps a command from writing over a file that it uses for something else.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::failure::{Failure, Result};

/// The device and inode of a file, or of the directory in which this name is yet to be made.
#[derive(PartialEq)]
struct Identity(u64, u64, Option<OsString>);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

static CLAIMS: Mutex<Vec<(Identity, Access, &str)>> = Mutex::new(Vec::new());

/// Says that the command will use `path` as `role`. Call it before anything is created.
pub fn claim(path: &Path, access: Access, role: &'static str) -> Result {
    let planned = || {
        let directory = fs::metadata(std::path::absolute(path).ok()?.parent()?).ok()?;
        Some(Identity(directory.dev(), directory.ino(), Some(path.file_name()?.into())))
    };
    record(fs::metadata(path).map_or_else(|_| planned(), identify), access, role)
}

/// As `claim`, for a file that is open already.
pub fn claim_open(file: impl AsFd, access: Access, role: &'static str) -> Result {
    let metadata = file.as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    record(metadata.ok().and_then(identify), access, role)
}

/// A terminal or /dev/null may be shared.
fn identify(file: Metadata) -> Option<Identity> {
    (file.is_file() || file.file_type().is_fifo()).then(|| Identity(file.dev(), file.ino(), None))
}

fn record(identity: Option<Identity>, access: Access, role: &'static str) -> Result {
    let Some(identity) = identity else { return Ok(()) };
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    for (other, other_access, other_role) in claims.iter() {
        let writes = access == Access::Write || *other_access == Access::Write;
        if *other == identity && writes && *other_role != role {
            return Err(Failure::usage(format_args!("{role} and {other_role} are the same file")));
        }
    }
    claims.push((identity, access, role));
    Ok(())
}
