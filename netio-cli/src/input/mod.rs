//! Streams a file or pipe, cuts it into messages, and feeds them to a link.

mod chunks;
mod pace;
pub mod source;

use std::path::PathBuf;
use std::thread;

use clap::Args;
use netio::pubsub::Tags;
use netio::{Label, Span};
use netio_cli::parse_size;
use netio_cli::split::{Cut, Fault, Length, Record, Split, Tag};
use netio_files::capture::{FILE_HEADER, MAGIC, check_file_header};

use crate::console;
use crate::failure::{Failure, Result, TICK};
use crate::options::{Format, parse_count, union};
use crate::signals::Signals;
use chunks::Chunks;
use pace::{Pacer, Rate};
use source::Source;

#[derive(Args, Debug)]
pub struct InputOptions {
    /// What to read [default: stdin]
    file: Option<PathBuf>,
    /// Cut into pieces of this size, the last one shorter [default: 64KiB]
    #[arg(long, value_parser = parse_size, conflicts_with = "length")]
    size: Option<usize>,
    /// Cut into records that hold their own length: a field, with any bits, factor and addend, as
    /// in u16@8, u32be@4*4+12 or 'u32@8[23:0]*8-16'
    #[arg(long, value_name = "FIELD")]
    length: Option<Length>,
    /// Each message's tag: a number, or a field of the record such as u8@12 or 'u32@12[25:16]'
    /// [default: 0]
    #[arg(long)]
    tag: Option<Tag>,
    /// Send the file's first bytes as a message of their own, with tag 0
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    header: Option<usize>,
    /// Send only the messages with these tags, such as 1,5-9
    #[arg(long, value_name = "TAGS")]
    only: Vec<Tags>,
    /// Send no faster than 1000/s (messages) or 100MB/s, or at a capture's `recorded` times
    #[arg(long)]
    rate: Option<Rate>,
    /// capture replays a file from `netio recv --format capture`
    #[arg(long, default_value = "raw", ignore_case = true)]
    format: Format,
    /// Send from where the input was read to, without copying it into pages
    #[arg(long)]
    pub zero_copy: bool,
    /// Send the file this many times over
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    repeat: u64,
}

impl InputOptions {
    fn split(&self) -> Result<Split> {
        let (size, tag) = (self.size.unwrap_or(64 << 10), self.tag.unwrap_or(Tag::Constant(0)));
        let cuts = self.size.is_some() || self.length.is_some() || self.tag.is_some();
        let cuts = cuts || self.header.is_some();
        match (self.format, self.length, tag) {
            (Format::Capture, ..) if cuts => Err(Failure::usage(
                "--format capture takes no --size, --length, --tag or --header: it is cut already",
            )),
            (Format::Capture, ..) => Ok(Split::Capture),
            _ if self.rate == Some(Rate::Recorded) => {
                Err(Failure::usage("--rate recorded needs --format capture, which has the times"))
            }
            (_, Some(length), _) => Ok(Split::Length(length, tag)),
            _ if size == 0 => Err(Failure::usage("--size must be 1 or more")),
            (.., Tag::Field(field)) if field.end() > size => {
                Err(Failure::usage(format_args!("the --tag field lies beyond --size {size}")))
            }
            _ => Ok(Split::Fixed(size, tag)),
        }
    }

    pub fn open(&self) -> Result<Input> {
        let (split, source) = (self.split()?, Source::open(self.file.as_deref())?);
        if self.repeat > 1 && source.len().is_none() {
            let name = source.name;
            return Err(Failure::usage(format_args!(
                "--repeat needs a regular file, unlike {name}"
            )));
        }
        Ok(Input {
            source,
            split,
            header: self.header.unwrap_or(0),
            only: (!self.only.is_empty()).then(|| union(&self.only)),
            pacer: self.rate.map(Pacer::new),
            repeat: self.repeat,
            chunks: Chunks::new()?,
            offset: 0,
            may_be_capture: split != Split::Capture,
        })
    }
}

/// Where messages go. Each call that waits must look at the signals once a tick.
pub trait Sink {
    /// Takes one message, waiting for room. It may copy the span, or send it as it lies.
    fn send(&mut self, label: Label, span: Span<'_>) -> Result;

    /// Flushes, and waits up to a tick for a zero-copy send to finish.
    fn await_return(&mut self) -> Result;

    /// Called before each read, so at least once a tick. Fails if there is no point in going on.
    fn check(&mut self) -> Result;
}

pub struct Input {
    source: Source,
    split: Split,
    /// The length of the message before the first record, or 0.
    header: usize,
    only: Option<Tags>,
    pacer: Option<Pacer>,
    repeat: u64,
    chunks: Chunks,
    /// Where the uncut bytes start, in this pass over the input.
    offset: u64,
    /// The input is being cut as raw data, and its start has not been looked at yet.
    may_be_capture: bool,
}

impl Input {
    /// The payload that is to come, if that is known.
    pub fn total_bytes(&self) -> Option<u64> {
        let is_all_payload = self.split != Split::Capture && self.only.is_none();
        self.source.len().filter(|_| is_all_payload)?.checked_mul(self.repeat)
    }

    /// Feeds `sink` messages of up to `limit` bytes, until the input ends or a signal stops it.
    /// After an error, the messages before it are in the sink and should still be drained.
    pub fn pump(&mut self, sink: &mut impl Sink, limit: usize, signals: &Signals) -> Result {
        for pass in 0..self.repeat {
            if pass > 0 {
                self.source.rewind()?;
                self.pacer.iter_mut().for_each(Pacer::rewind);
            }
            if self.pass(sink, limit, signals)? == 0 || signals.is_stopping() {
                break;
            }
        }
        Ok(())
    }

    /// Returns the number of messages.
    fn pass(&mut self, sink: &mut impl Sink, limit: usize, signals: &Signals) -> Result<u64> {
        let (mut messages, mut ended) = (0, false);
        self.offset = 0;
        if self.split == Split::Capture {
            while self.chunks.uncut().len() < FILE_HEADER.len() && !ended {
                ended = !self.fill(FILE_HEADER.len(), sink, signals)?;
            }
            match check_file_header(self.chunks.uncut()) {
                Ok(()) => self.advance(FILE_HEADER.len()),
                Err(_) if signals.is_stopping() => return Ok(0),
                Err(why) => return Err(Failure::new(format_args!("{}: {why}", self.source.name))),
            }
        }
        while !(ended && self.chunks.uncut().is_empty()) {
            match self.cut(ended, limit) {
                Ok(Cut::Record(record)) if !self.wants(record.tag) => {
                    self.advance(record.payload.end);
                }
                Ok(Cut::Record(record)) => {
                    if self.pacer.is_some() && !self.await_turn(&record, sink, signals)? {
                        break;
                    }
                    let (start, payload) = (self.chunks.start, record.payload);
                    let span = self.chunks.current.span(start + payload.start..start + payload.end);
                    sink.send(Label { tag: record.tag, status: record.status }, span?)?;
                    self.advance(payload.end);
                    messages += 1;
                }
                Ok(Cut::Needs(needs)) => ended = !self.fill(needs, sink, signals)?,
                Err(_) if ended && signals.is_stopping() => {
                    let offset = self.offset;
                    console::say(format_args!("stopped before the record at byte {offset}"));
                    break;
                }
                Err(fault) => {
                    let (name, offset) = (&self.source.name, self.offset);
                    let message = format!("{name}: the record at byte {offset} {fault}");
                    return Err(Failure::new(message));
                }
            }
        }
        Ok(messages)
    }

    #[inline]
    fn cut(&self, last: bool, limit: usize) -> Result<Cut, Fault> {
        let bytes = self.chunks.uncut();
        if self.offset > 0 || self.header == 0 {
            self.split.cut(bytes, last, limit)
        } else if last && bytes.len() < self.header {
            Err(Fault::CutOff { has: bytes.len(), needs: self.header })
        } else {
            Split::Fixed(self.header, Tag::Constant(0)).cut(bytes, last, limit)
        }
    }

    #[inline]
    fn wants(&self, tag: u64) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(tag))
    }

    /// Waits until `--rate` lets the record go. After a signal, what was read from a pipe goes at
    /// once, since it exists nowhere else. For a file this returns false, and the rest stays unsent.
    fn await_turn(
        &mut self,
        record: &Record,
        sink: &mut impl Sink,
        signals: &Signals,
    ) -> Result<bool> {
        let Some(pacer) = &mut self.pacer else { return Ok(true) };
        pacer.schedule(record.payload.len(), record.arrival);
        while let Some(wait) = pacer.time_to_wait() {
            if signals.is_stopping() {
                return Ok(self.source.len().is_none());
            }
            sink.check()?;
            thread::sleep(wait.min(TICK));
        }
        Ok(true)
    }

    fn warn_if_capture(&mut self) {
        let start = self.chunks.uncut();
        if self.offset == 0 && start.starts_with(MAGIC) {
            console::warn(format_args!(
                "{} is a capture, and is being sent as raw bytes; --format capture replays it",
                self.source.name
            ));
        }
        self.may_be_capture = self.offset == 0 && start.len() < MAGIC.len();
    }

    fn advance(&mut self, len: usize) {
        self.chunks.start += len;
        self.offset += len as u64;
    }

    /// Reads more towards a record of `needs` bytes. False at the end, or after a signal.
    fn fill(&mut self, needs: usize, sink: &mut impl Sink, signals: &Signals) -> Result<bool> {
        while !signals.is_stopping() {
            sink.check()?;
            if !self.chunks.make_room(needs)? {
                sink.await_return()?;
                continue;
            }
            let space = self.chunks.current.as_mut_slice()?;
            // Whole pieces leave no remainder to be copied to the next chunk.
            let spare = if let Split::Fixed(..) = self.split { space.len() % needs } else { 0 };
            let room = self.chunks.end..space.len() - spare;
            if let Some(count) = self.source.read(&mut space[room])? {
                self.chunks.end += count;
                if self.may_be_capture {
                    self.warn_if_capture();
                }
                return Ok(count > 0);
            }
        }
        Ok(false)
    }
}
