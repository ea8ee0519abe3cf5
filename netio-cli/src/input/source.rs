//! A file or pipe that is read without ever blocking for long.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::failure::{Failure, Result, TICK};
use crate::files::{self, Access};

pub struct Source {
    file: File,
    pub name: String,
    /// For a regular file: where reading began, and the bytes from there to its end.
    extent: Option<(u64, u64)>,
}

impl Source {
    /// No path, or `-`, is stdin.
    pub fn open(path: Option<&Path>) -> Result<Source> {
        // Without NONBLOCK, a named pipe would not open until it has a writer.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let (name, opened) = match path.filter(|path| *path != Path::new("-")) {
            Some(path) => {
                let opened = rustix::fs::open(path, flags, Mode::empty());
                (path.display().to_string(), opened.map_err(io::Error::from))
            }
            None => ("stdin".into(), io::stdin().as_fd().try_clone_to_owned()),
        };
        let inspect = |mut file: File| match file.metadata()? {
            found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            found if found.is_file() => {
                let extent = file.stream_position().ok();
                Ok((file, extent.map(|start| (start, found.len().saturating_sub(start)))))
            }
            _ => Ok((file, None)),
        };
        let (file, extent) =
            opened.map(File::from).and_then(inspect).map_err(Failure::during("read", &name))?;
        files::claim_open(&file, Access::Read, "the input")?;
        Ok(Source { file, name, extent })
    }

    /// `None` unless it is a regular file, which can be read again.
    pub fn len(&self) -> Option<u64> {
        self.extent.map(|(_, len)| len)
    }

    pub fn rewind(&mut self) -> Result {
        let start = SeekFrom::Start(self.extent.map_or(0, |(start, _)| start));
        self.file.seek(start).map(drop).map_err(Failure::during("rewind", &self.name))
    }

    /// `Some(0)` at the end, and `None` if nothing came within a tick.
    pub fn read(&mut self, into: &mut [u8]) -> Result<Option<usize>> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        let ready = match self.extent {
            Some(_) => Ok(1),
            None => poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&tick)),
        };
        let read = |ready| if ready > 0 { self.file.read(into).map(Some) } else { Ok(None) };
        match ready.map_err(io::Error::from).and_then(read) {
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => Ok(None),
            result => result.map_err(Failure::during("read", &self.name)),
        }
    }
}
