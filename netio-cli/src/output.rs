//! Writing received messages to a file or to stdout.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use netio::Page;
use netio_cli::capture::{FILE_HEADER, RecordHeader};
use rustix::event::{PollFd, PollFlags, poll};

use crate::failure::{Failure, Result};
use crate::files::{self, Access};
use crate::options::Format;
use crate::session::Session;
use crate::summary::Summary;

#[derive(Args, Debug)]
pub struct OutputOptions {
    /// Where to write [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// raw is the payloads back to back; capture keeps boundaries, tags, statuses and times
    #[arg(long, default_value = "raw", ignore_case = true)]
    format: Format,
}

impl OutputOptions {
    fn path(&self) -> Option<&Path> {
        self.out.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Refuses to mix data and JSON on stdout, or to write over a file that the command needs.
    pub fn check(&self, session: &Session) -> Result {
        match self.path() {
            Some(path) => files::claim(path, Access::Write, "--out"),
            None if session.options.reporting.json => {
                Err(Failure::usage("--json needs --out FILE, since the data would share stdout"))
            }
            None => files::claim_open(io::stdout(), Access::Write, "stdout"),
        }
    }

    /// True for a named pipe, which does not open until it has a reader.
    pub fn opens_slowly(&self) -> bool {
        let found = self.path().and_then(|path| fs::metadata(path).ok());
        found.is_some_and(|metadata| metadata.file_type().is_fifo())
    }

    /// Creates or empties the file. Call it once the address is known to be good.
    pub fn open(&self, summary: &Summary) -> Result<Output> {
        let (name, file) = match self.path() {
            Some(path) => (path.display().to_string(), File::create(path)),
            None => ("stdout".into(), io::stdout().as_fd().try_clone_to_owned().map(File::from)),
        };
        let mut file = Patient(file.map_err(Failure::during("create", &name))?);
        if self.format == Format::Capture {
            file.write_all(&FILE_HEADER).map_err(Failure::during("write to", &name))?;
        }
        let file = BufWriter::with_capacity(64 << 10, file);
        Ok(Output { file, name, format: self.format, summary: summary.clone() })
    }
}

/// Waits for room even if whoever shares the descriptor has made it non-blocking.
struct Patient(File);

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?;
                }
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Blocks while the file does, so it belongs on a thread other than the reactor's.
pub struct Output {
    file: BufWriter<Patient>,
    name: String,
    format: Format,
    summary: Summary,
}

impl Output {
    pub fn is_terminal(&self) -> bool {
        self.file.get_ref().0.is_terminal()
    }

    /// Writes all of a page through to the file, and adds it to `messages` and `bytes`.
    pub fn write(&mut self, page: &Page) -> Result {
        let written = match self.format {
            Format::Raw => self.file.get_mut().write_all(page.payload()),
            Format::Capture => self.write_records(page),
        };
        written.map_err(Failure::during("write to", &self.name))?;
        self.summary.add("messages", page.len() as u64);
        self.summary.add("bytes", page.payload().len() as u64);
        Ok(())
    }

    fn write_records(&mut self, page: &Page) -> io::Result<()> {
        let arrival = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        for message in page {
            let (tag, status, len) = (message.tag, message.status, message.data.len() as u32);
            self.file.write_all(&RecordHeader { tag, arrival, len, status }.to_bytes())?;
            self.file.write_all(message.data)?;
        }
        self.file.flush()
    }
}
