//! One file or pipe that messages are written to.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::SystemTime;

use netio::{Label, Message, Page};
use netio_files::capture::{FILE_HEADER, RECORD_HEADER, RecordHeader};
use rustix::event::{PollFd, PollFlags, poll};

use crate::failure::{Failure, Result};
use crate::options::Format;
use crate::summary::Summary;

/// Shorter pieces are gathered into writes of about this size.
const BUFFER: usize = 64 << 10;

/// Blocks while the file does, so it belongs on a thread other than the reactor's.
pub struct OutputFile {
    file: File,
    name: String,
    format: Format,
    summary: Summary,
    buffer: Vec<u8>,
    /// A regular file that we opened, and may therefore shorten.
    is_ours: bool,
    /// Up to the end of the last whole message. `None` until the file has been started.
    len: Option<u64>,
}

impl OutputFile {
    fn new(file: File, name: String, format: Format, summary: &Summary) -> OutputFile {
        let (summary, buffer) = (summary.clone(), Vec::new());
        let is_ours = file.metadata().is_ok_and(|found| found.is_file());
        OutputFile { file, name, format, summary, buffer, is_ours, len: None }
    }

    pub fn stdout(format: Format, summary: &Summary) -> Result<OutputFile> {
        let file = io::stdout().as_fd().try_clone_to_owned();
        let file = file.map_err(Failure::during("write to", "stdout"))?.into();
        let mut output = OutputFile::new(file, "stdout".into(), format, summary);
        output.is_ours = false;
        output.start().map(|()| output)
    }

    /// Opens or creates `path`. A regular file that is there already stays as it is until `start`.
    pub fn open(path: &Path, format: Format, summary: &Summary) -> Result<OutputFile> {
        let (name, is_kept) = (path.display().to_string(), path.is_file());
        let file = File::options().write(true).create(true).truncate(false).open(path);
        let file = file.map_err(Failure::during("create", &name))?;
        let mut output = OutputFile::new(file, name, format, summary);
        if !is_kept {
            output.start()?;
        }
        Ok(output)
    }

    /// Creates and starts `path`. `None` if that name is taken.
    pub fn create_new(
        path: &Path,
        format: Format,
        summary: &Summary,
    ) -> Result<Option<OutputFile>> {
        let name = path.display().to_string();
        let file = match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            file => file.map_err(Failure::during("create", &name))?,
        };
        let mut output = OutputFile::new(file, name, format, summary);
        // A capture without its header would not open.
        output.start().inspect_err(|_| drop(fs::remove_file(path)))?;
        Ok(Some(output))
    }

    /// Goes on with a file that this command has written. `None` if it is no longer there.
    pub fn reopen(path: &Path, format: Format, summary: &Summary) -> Option<OutputFile> {
        let mut file = File::options().write(true).open(path).ok()?;
        let len = Some(file.seek(SeekFrom::End(0)).ok()?);
        Some(OutputFile {
            len,
            ..OutputFile::new(file, path.display().to_string(), format, summary)
        })
    }

    /// Empties the file and writes its header, unless that has been done.
    pub fn start(&mut self) -> Result {
        if self.len.is_none() {
            let header = &FILE_HEADER[..self.header_len() as usize];
            let emptied = if self.is_ours { self.file.set_len(0) } else { Ok(()) };
            let started = emptied.and_then(|()| write_all(&self.file, header));
            started.map_err(Failure::during("write to", &self.name))?;
            self.len = Some(self.header_len());
        }
        Ok(())
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn len(&self) -> u64 {
        self.len.unwrap_or(0)
    }

    pub fn has_data(&self) -> bool {
        self.len() > self.header_len()
    }

    fn header_len(&self) -> u64 {
        if self.format == Format::Capture { FILE_HEADER.len() as u64 } else { 0 }
    }

    /// What so many messages, with so much payload in all, take up in the file.
    pub fn size_of(&self, messages: usize, bytes: usize) -> u64 {
        (bytes + if self.format == Format::Capture { messages * RECORD_HEADER } else { 0 }) as u64
    }

    /// As `write`, for all of a page.
    pub fn write_page(&mut self, page: &Page) -> Result {
        match self.format {
            Format::Raw => self.commit(|output| {
                write_all(&output.file, page.payload()).map(|()| (page.len(), page.payload().len()))
            }),
            Format::Capture => self.write(page.iter().map(labelled)),
        }
    }

    /// Writes messages through to the file, and adds them to `messages` and `bytes`. After a
    /// failure a regular file has none of them, and so ends with a whole message.
    pub fn write<'a>(&mut self, messages: impl IntoIterator<Item = (Label, &'a [u8])>) -> Result {
        let arrival = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        self.commit(|output| {
            let (mut count, mut bytes) = (0, 0);
            for (Label { tag, status }, data) in messages {
                if output.format == Format::Capture {
                    let len = data.len() as u32;
                    output.gather(&RecordHeader { tag, arrival, len, status }.to_bytes())?;
                }
                output.gather(data)?;
                (count, bytes) = (count + 1, bytes + data.len());
            }
            output.flush().map(|()| (count, bytes))
        })
    }

    /// `write` returns how many messages and payload bytes it wrote.
    fn commit(&mut self, write: impl FnOnce(&mut Self) -> io::Result<(usize, usize)>) -> Result {
        self.start()?;
        match write(self) {
            Ok((messages, bytes)) => {
                self.len = Some(self.len() + self.size_of(messages, bytes));
                self.summary.add("messages", messages as u64);
                self.summary.add("bytes", bytes as u64);
                Ok(())
            }
            Err(error) => {
                let failure = Failure::during("write to", &self.name)(error);
                match self.is_ours.then(|| self.file.set_len(self.len())) {
                    Some(Err(error)) => {
                        let left = Failure::during("cut the last part off", &self.name)(error);
                        Err(Failure::joined(failure, left))
                    }
                    _ => Err(failure),
                }
            }
        }
    }

    fn gather(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER {
            self.flush()?;
        }
        if bytes.len() >= BUFFER {
            return write_all(&self.file, bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let written = write_all(&self.file, &self.buffer);
        self.buffer.clear();
        written
    }
}

pub fn labelled(message: Message<'_>) -> (Label, &[u8]) {
    (Label { tag: message.tag, status: message.status }, message.data)
}

/// Waits for room even if whoever shares the descriptor has made it non-blocking.
fn write_all(file: &File, bytes: &[u8]) -> io::Result<()> {
    struct Blocking<'a>(&'a File);

    impl Write for Blocking<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            loop {
                match self.0.write(bytes) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        poll(&mut [PollFd::new(self.0, PollFlags::OUT)], None)?;
                    }
                    result => return result,
                }
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    Blocking(file).write_all(bytes)
}
