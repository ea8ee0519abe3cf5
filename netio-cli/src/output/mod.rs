//! Writing received messages to a file or to stdout.

pub mod file;
pub mod series;

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use netio::Page;

use crate::failure::{Failure, Result};
use crate::files::{self, Access};
use crate::monitor::Progress;
use crate::options::Format;
use crate::session::Session;
use crate::summary::Summary;
use file::OutputFile;
use series::{PART, Rotation, RunNumber, Series, Template};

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

    /// Opens the file. One that exists is emptied only by [`OutputFile::start`], once a link is up.
    pub fn open(&self, summary: &Summary) -> Result<OutputFile> {
        match self.path() {
            Some(path) => OutputFile::open(path, self.format, summary),
            None => OutputFile::stdout(self.format, summary),
        }
    }

    /// As `open`, but `{run}` and `{part}` in the name make it a series of files.
    pub fn open_recording(
        &self,
        rotation: Option<Rotation>,
        summary: &Summary,
    ) -> Result<Recording> {
        let template = self.path().and_then(Template::new);
        if rotation.is_some() && !template.as_ref().is_some_and(Template::has_part) {
            return Err(Failure::usage(format_args!(
                "--rotate needs {PART} in --out, as in --out 'run-{PART}.cap'"
            )));
        }
        match template {
            Some(template) => {
                Series::new(template, rotation, self.format, summary).map(Recording::Series)
            }
            None => self.open(summary).map(Recording::File),
        }
    }
}

/// The live line of a command that writes, unless its data goes to the terminal too.
pub fn show_progress(file: Option<&OutputFile>, summary: &Summary) -> Progress {
    match file.is_some_and(OutputFile::is_terminal) {
        true => Progress::default(),
        false => Progress::of_summary(None, summary),
    }
}

/// Where the messages of runs go.
pub enum Recording {
    File(OutputFile),
    Series(Series),
}

impl Recording {
    pub fn single_file(&mut self) -> Option<&mut OutputFile> {
        if let Recording::File(file) = self { Some(file) } else { None }
    }

    pub fn begin(&mut self, run: RunNumber) -> Result {
        match self {
            Recording::File(file) => file.start(),
            Recording::Series(series) => series.begin(run),
        }
    }

    pub fn write(&mut self, run: RunNumber, page: &Page) -> Result {
        match self {
            Recording::File(file) => file.write_page(page),
            Recording::Series(series) => series.write(run, page),
        }
    }

    /// As [`Series::end`].
    pub fn end(&mut self, run: RunNumber, number: RunNumber) {
        if let Recording::Series(series) = self {
            series.end(run, number);
        }
    }
}
