//! The built-in directory: a folder with one small file for each publisher.
//!
//! A publisher renews its lease by replacing its file. Hosts' clocks may disagree, so a reader
//! times the lease on its own clock, from the moment at which it saw the file change. Only a file
//! that it sees for the first time is judged by its date, and then by the file system's clock.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, mem};

use rustix::fs::{Mode, OFlags};

use super::file::{self, LEASES, MAX_FILE};
use super::{Directory, Entry};
use crate::endpoint::pattern::printable;
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::lock;

/// A [`Directory`] in a folder, which may be on a shared file system.
///
/// A listing is in the order of the files' names. It skips a file that is not a live entry, with
/// one warning in the log, and ignores hidden files.
///
/// ```no_run
/// # use netio_core::pubsub::{Directory, Folder};
/// for entry in Folder::new("/daq/publishers").list()? {
///     println!("{} has {}", entry.address, entry.tags);
/// }
/// # Ok::<(), netio_core::Error>(())
/// ```
pub struct Folder {
    path: PathBuf,
    lease: Duration,
    /// The files of the last listing.
    seen: Mutex<HashMap<OsString, SeenFile>>,
}

struct SeenFile {
    /// `None` if it could not be opened.
    version: Option<Version>,
    /// The entry and its lease, or why there is none.
    contents: Result<(Entry, Duration), String>,
    /// When this version was first seen, and how old it was then.
    since: Instant,
    age: Duration,
    /// It is being skipped, and that has been logged.
    warned: bool,
}

/// Differs whenever a file has been replaced or written to.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    inode: u64,
    len: u64,
    modified: SystemTime,
}

impl Version {
    fn of(metadata: &Metadata) -> io::Result<Version> {
        Ok(Version { inode: metadata.ino(), len: metadata.len(), modified: metadata.modified()? })
    }
}

impl Folder {
    /// The folder at `path`. The first announcement creates it. Leases last for 10 s.
    pub fn new(path: impl Into<PathBuf>) -> Folder {
        Folder { path: path.into(), lease: Duration::from_secs(10), seen: Mutex::default() }
    }

    /// Sets the lease of the entries that are announced through this, from 100 ms to a day.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Folder {
        Folder { lease, ..self }
    }

    fn failure(&self, operation: &'static str, error: impl Into<Error>) -> Error {
        error.into().during(operation, self.path.display())
    }

    /// Makes a hidden file with `text` for `finish`, and removes it unless that has renamed it.
    fn with_hidden_file<T>(
        &self,
        text: &str,
        finish: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = self.path.join(format!(".netio-{:016x}", RandomState::new().hash_one(())));
        // The file is closed at once, which is when a network file system sends its bytes.
        let written = File::create_new(&path)?.write_all(text.as_bytes());
        let result = written.and_then(|()| finish(&path));
        let _ = fs::remove_file(&path);
        result
    }

    /// The time on the clock that dates the files. A reader that may not write cannot ask for it,
    /// and takes the date of the newest entry, so it may list a dead publisher for one more lease.
    fn file_time(&self, seen: &HashMap<OsString, SeenFile>) -> Option<SystemTime> {
        self.with_hidden_file("", |path| fs::metadata(path)?.modified()).ok().or_else(|| {
            let entries = seen.values().filter(|file| file.contents.is_ok());
            entries.filter_map(|file| Some(file.version?.modified)).max()
        })
    }

    /// Reads a file, unless it is as it was `before`. `None` if it has gone.
    fn look_at(&self, name: &OsStr, before: Option<SeenFile>) -> Option<SeenFile> {
        // Opening makes a network file system ask its server, where `stat` would use a cache. It
        // must not block, since the file could be a pipe.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = rustix::fs::open(self.path.join(name), flags, Mode::empty())
            .map_err(io::Error::from)
            .map(File::from)
            .and_then(|file| Ok((file.metadata()?, file)))
            .and_then(|(metadata, file)| Ok((Version::of(&metadata)?, metadata.is_file(), file)));
        let version = opened.as_ref().ok().map(|(version, ..)| *version);
        let warned = before.as_ref().is_some_and(|before| before.warned);
        if let Some(before) = before.filter(|it| version.is_some() && it.version == version) {
            return Some(before);
        }
        let contents = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => Err(error.to_string()),
            Ok((_, false, _)) => Err("it is not a plain file".into()),
            Ok((version, ..)) if version.len > MAX_FILE => {
                Err(format!("it is over the limit of {MAX_FILE} bytes"))
            }
            Ok((.., opened)) => {
                let mut bytes = Vec::new();
                let read = opened.take(MAX_FILE).read_to_end(&mut bytes);
                read.map_err(|error| error.to_string()).and_then(|_| file::read(&bytes))
            }
        };
        Some(SeenFile { version, contents, since: Instant::now(), age: Duration::ZERO, warned })
    }

    /// The file's entry if it is live. Otherwise warns, unless the last listing skipped it too.
    fn live_entry(&self, name: &OsStr, file: &mut SeenFile) -> Option<Entry> {
        let reason = match &file.contents {
            Ok((entry, lease)) if file.age.saturating_add(file.since.elapsed()) <= *lease => {
                file.warned = false;
                return Some(entry.clone());
            }
            Ok(_) => "its publisher has stopped renewing it",
            Err(reason) => reason,
        };
        if !mem::replace(&mut file.warned, true) {
            let path = self.path.join(name);
            log::warn!("skipped {}: {reason}", printable(path.as_os_str().as_encoded_bytes()));
        }
        None
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        let names = fs::read_dir(&self.path)?.map(|item| Ok(item?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}

impl Directory for Folder {
    fn announce(&self, entry: &Entry) -> Result<Duration> {
        let failure = |error: Error| self.failure("write to the directory", error);
        if !LEASES.contains(&self.lease) {
            let cause = format_args!("a lease of {:?} is not from 100 ms to a day", self.lease);
            return Err(failure(Error::new(ErrorKind::InvalidConfig, cause)));
        }
        let text = file::write(entry, self.lease);
        if text.len() as u64 > MAX_FILE {
            let cause = format_args!("the entry is over the limit of {MAX_FILE} bytes");
            return Err(failure(Error::new(ErrorKind::TooLarge, cause).with_remedy("use ranges")));
        }
        let path = self.path.join(file::name(&entry.address));
        fs::create_dir_all(&self.path)
            .and_then(|()| self.with_hidden_file(&text, |hidden| fs::rename(hidden, path)))
            .map_err(|error| failure(error.into()))?;
        Ok(self.lease)
    }

    fn withdraw(&self, entry: &Entry) -> Result<()> {
        match fs::remove_file(self.path.join(file::name(&entry.address))) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(self.failure("write to the directory", error))
            }
            _ => Ok(()),
        }
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let names = self.names().map_err(|error| self.failure("read the directory", error))?;
        let mut seen = lock(&self.seen);
        let (mut earlier, mut undated) = (mem::take(&mut *seen), Vec::new());
        for name in &names {
            let before = earlier.remove(name);
            let is_new = before.as_ref().is_none_or(|before| before.version.is_none());
            let Some(file) = self.look_at(name, before) else { continue };
            undated.extend((is_new && file.contents.is_ok()).then_some(name));
            seen.insert(name.clone(), file);
        }
        let now = if undated.is_empty() { None } else { self.file_time(&seen) };
        for name in undated {
            let file = seen.get_mut(name).expect("it has just been entered");
            let age = now.zip(file.version).map(|(now, it)| now.duration_since(it.modified));
            (file.since, file.age) = (Instant::now(), age.and_then(Result::ok).unwrap_or_default());
        }
        Ok(names.iter().filter_map(|name| self.live_entry(name, seen.get_mut(name)?)).collect())
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Folder({})", self.path.display())
    }
}
