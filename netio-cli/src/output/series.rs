//! A recording in many files, named by `{run}` and `{part}`. No file is ever overwritten.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

use netio::Page;
use netio_cli::{parse_size, parse_time};
use rustix::fs::{Access, access};

use super::file::{OutputFile, labelled};
use crate::console;
use crate::failure::{Failure, Result};
use crate::options::Format;
use crate::summary::Summary;

const RUN: &str = "{run}";
pub const PART: &str = "{part}";

/// When the next part starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    Size(u64),
    Time(Duration),
}

impl FromStr for Rotation {
    type Err = String;

    fn from_str(text: &str) -> Result<Rotation, String> {
        match (parse_size(text), parse_time(text)) {
            (Ok(0), _) | (_, Ok(Duration::ZERO)) => Err("it must be more than 0".into()),
            (Ok(_), Ok(_)) if text.trim_end().ends_with('m') => {
                Err("write MiB for a size, or min for a time".into())
            }
            (Ok(size), _) => Ok(Rotation::Size(size as u64)),
            (_, Ok(time)) => Ok(Rotation::Time(time)),
            _ => Err("expected a size such as 2GiB, or a time such as 10min".into()),
        }
    }
}

/// A run's number, or `None` while a publisher that marks no beginnings has not told it.
pub type RunNumber = Option<u64>;

/// The value of `--out`.
pub struct Template(String);

impl Template {
    /// `None` for the name of one file.
    pub fn new(path: &Path) -> Option<Template> {
        path.to_str().filter(|text| is_template(text)).map(|text| Template(text.into()))
    }

    pub fn has_part(&self) -> bool {
        self.0.contains(PART)
    }

    /// Fails now, rather than in the first run, if files cannot be made.
    fn check(&self) -> Result {
        let is_fixed = |folder: &&Path| !is_template(&folder.to_string_lossy());
        let folder = Path::new(&self.0).ancestors().find(is_fixed).unwrap_or(Path::new(""));
        access(Path::new(".").join(folder).join("."), Access::WRITE_OK)
            .map_err(Failure::during("create", &self.0))
    }

    /// The name of a file, whose folder is made if it has a placeholder too.
    fn prepare(&self, run: RunNumber, part: u64) -> Result<PathBuf> {
        let run = run.map_or("unnumbered".into(), |run| run.to_string());
        let path = PathBuf::from(self.0.replace(RUN, &run).replace(PART, &format!("{part:08}")));
        if let Some(folder) = path.parent().filter(|own| Some(*own) != Path::new(&self.0).parent())
        {
            fs::create_dir_all(folder).map_err(Failure::during("create", folder.display()))?;
        }
        Ok(path)
    }

    /// Calls `claim` with the names from `part` on, until it finds one free. Leaves `part` after it.
    fn claim_next<T>(
        &self,
        run: RunNumber,
        part: &mut u64,
        mut claim: impl FnMut(&Path) -> Result<Option<T>>,
    ) -> Result<(PathBuf, T)> {
        let first = *part;
        loop {
            let path = self.prepare(run, *part)?;
            let (claimed, name) = (claim(&path)?, path.display());
            *part += 1;
            match claimed {
                Some(claimed) => {
                    if *part > first + 1 {
                        console::warn(format_args!("earlier parts exist; going on with {name}"));
                    }
                    return Ok((path, claimed));
                }
                None if self.has_part() => {}
                None => {
                    return Err(Failure::new(format_args!(
                        "{name} exists, and is not overwritten; move it, or put {PART} in --out"
                    )));
                }
            }
        }
    }
}

fn is_template(text: &str) -> bool {
    text.contains(RUN) || text.contains(PART)
}

/// The files of one run.
#[derive(Default)]
struct Parts {
    paths: Vec<PathBuf>,
    next: u64,
    /// The last of `paths`, and when it was opened.
    open: Option<(OutputFile, Instant)>,
}

pub struct Series {
    template: Template,
    rotation: Option<Rotation>,
    format: Format,
    summary: Summary,
    runs: HashMap<RunNumber, Parts>,
}

impl Series {
    pub fn new(
        template: Template,
        rotation: Option<Rotation>,
        format: Format,
        summary: &Summary,
    ) -> Result<Series> {
        template.check()?;
        summary.set("files", 0);
        Ok(Series { template, rotation, format, summary: summary.clone(), runs: HashMap::new() })
    }

    /// Without `{run}`, all runs share one series of parts.
    fn key(&self, run: RunNumber) -> RunNumber {
        run.filter(|_| self.template.0.contains(RUN))
    }

    /// The file that the run is being written to. With `rotate`, it is a new one.
    fn file(&mut self, run: RunNumber, rotate: bool) -> Result<&mut (OutputFile, Instant)> {
        let parts = self.runs.entry(self.key(run)).or_default();
        let (format, summary) = (self.format, &self.summary);
        let reopen =
            || Some((OutputFile::reopen(parts.paths.last()?, format, summary)?, Instant::now()));
        if let Some(open) = parts.open.take().or_else(reopen).filter(|_| !rotate) {
            return Ok(parts.open.insert(open));
        }
        let create = |path: &Path| OutputFile::create_new(path, format, summary);
        let (path, file) = self.template.claim_next(run, &mut parts.next, create)?;
        log::info!("writing to {}", path.display());
        summary.add("files", 1);
        parts.paths.push(path);
        Ok(parts.open.insert((file, Instant::now())))
    }

    /// Makes the run's first file, so that even a run without messages has one.
    pub fn begin(&mut self, run: RunNumber) -> Result {
        self.file(run, false).map(drop)
    }

    pub fn write(&mut self, run: RunNumber, page: &Page) -> Result {
        let rotation = self.rotation;
        let (file, opened) = self.file(run, false)?;
        match rotation {
            Some(Rotation::Time(time)) if opened.elapsed() >= time && file.has_data() => {
                self.file(run, true)?.0.write_page(page)
            }
            Some(Rotation::Size(size))
                if file.len() + file.size_of(page.len(), page.payload().len()) > size =>
            {
                self.write_across_files(run, page, size)
            }
            _ => file.write_page(page),
        }
    }

    /// A file exceeds `size` only if its one message does.
    fn write_across_files(&mut self, run: RunNumber, page: &Page, size: u64) -> Result {
        let (mut ahead, mut messages, mut rotate) = (page.iter().peekable(), page.iter(), false);
        while ahead.peek().is_some() {
            let (file, _) = self.file(run, rotate)?;
            let (mut count, mut bytes) = (0, 0);
            while let Some(message) = ahead.next_if(|message| {
                let fits = file.len() + file.size_of(count + 1, bytes + message.data.len()) <= size;
                fits || (count == 0 && !file.has_data())
            }) {
                (count, bytes) = (count + 1, bytes + message.data.len());
            }
            file.write(messages.by_ref().take(count).map(labelled))?;
            rotate = true;
        }
        Ok(())
    }

    /// Closes the file of a run that no publisher is in. If more of the run comes, it goes on there.
    /// Files that were written before the run's number was known get `number` into their names.
    pub fn end(&mut self, run: RunNumber, number: RunNumber) {
        if !self.template.0.contains(RUN) {
            return;
        }
        self.runs.entry(run).or_default().open = None;
        if run.is_none() && number.is_some() {
            for old in self.runs.remove(&None).unwrap_or_default().paths {
                if let Err(failure) = self.rename(&old, number) {
                    console::warn(format_args!(
                        "{} keeps its name: {}",
                        old.display(),
                        failure.message
                    ));
                }
            }
        }
    }

    fn rename(&mut self, old: &Path, number: RunNumber) -> Result {
        let parts = self.runs.entry(number).or_default();
        // An empty file claims the name, since a rename would replace whatever has it.
        let claim = |path: &Path| OutputFile::create_new(path, Format::Raw, &self.summary);
        let (path, _) = self.template.claim_next(number, &mut parts.next, claim)?;
        fs::rename(old, &path).map_err(Failure::during("rename it to", path.display()))?;
        parts.paths.push(path);
        parts.open = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_is_a_size_or_a_time_and_never_a_guess() {
        assert_eq!("10M".parse(), Ok(Rotation::Size(10 << 20)));
        assert_eq!("4096".parse(), Ok(Rotation::Size(4096)));
        assert_eq!("10min".parse(), Ok(Rotation::Time(Duration::from_secs(600))));
        for text in ["10m", "0", "0s", "", "often"] {
            assert!(text.parse::<Rotation>().is_err(), "{text}");
        }
    }
}
