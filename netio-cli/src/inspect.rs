//! `netio inspect`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use clap::Args;
use netio_cli::split::Fault;
use netio_files::capture::{FILE_HEADER, RECORD_HEADER, RecordHeader, check_file_header};
use serde::Serialize;
use serde_json::json;

use crate::console;
use crate::failure::{Failure, Result};
use crate::input::source::Source;
use crate::session::Session;
use crate::signals::Signals;

/// How much of each payload `--dump` shows.
const SHOWN: usize = 16;

#[derive(Args, Debug)]
pub struct Inspect {
    /// The capture file, or - for stdin
    capture: PathBuf,
    /// List each message too: offset, time, tag, status, length and first bytes (on stderr with
    /// --json)
    #[arg(long)]
    dump: bool,
}

#[derive(Default, Serialize)]
struct Counts {
    messages: u64,
    bytes: u64,
}

#[derive(Default)]
struct Contents {
    all: Counts,
    tags: BTreeMap<u64, Counts>,
    /// The earliest and the latest time that is known.
    times: Option<(u64, u64)>,
}

impl Contents {
    fn add(&mut self, record: RecordHeader) {
        for counts in [&mut self.all, self.tags.entry(record.tag).or_default()] {
            counts.messages += 1;
            counts.bytes += u64::from(record.len);
        }
        if record.arrival > 0 {
            let (first, last) = self.times.unwrap_or((u64::MAX, 0));
            self.times = Some((first.min(record.arrival), last.max(record.arrival)));
        }
    }

    fn seconds(&self) -> f64 {
        self.times.map_or(0.0, |(first, last)| Duration::from_nanos(last - first).as_secs_f64())
    }

    fn describe(&self) -> String {
        let (messages, size, seconds) =
            (self.all.messages, ByteSize(self.all.bytes), self.seconds());
        let start = format_time(self.times.map_or(0, |(first, _)| first));
        let mut text = format!("{messages} messages, {size} in {seconds:.3} s, from {start}\n");
        let _ = writeln!(text, "{:>20} {:>14} {:>16}", "tag", "messages", "bytes");
        for (tag, Counts { messages, bytes }) in &self.tags {
            let _ = writeln!(text, "{tag:>20} {messages:>14} {bytes:>16}");
        }
        text
    }
}

fn format_time(arrival: u64) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(arrival);
    if arrival == 0 { "unknown".into() } else { humantime::format_rfc3339_nanos(time).to_string() }
}

impl Inspect {
    pub fn run(&self, session: &Session) -> Result {
        console::release();
        let (summary, json) = (&session.summary, session.options.reporting.json);
        let source = Source::open(Some(&self.capture))?;
        let name = source.name.clone();
        let reader = BufReader::with_capacity(1 << 20, Reader(source, &session.signals));
        let dump: Box<dyn Write> =
            if json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let (mut contents, dump) = (Contents::default(), self.dump.then(|| BufWriter::new(dump)));
        let scanned = match scan(reader, &mut contents, dump) {
            // Whoever reads the list has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && !json => return Ok(()),
            scanned => scanned.map_err(|error| Failure::new(format_args!("{name}: {error}"))),
        };
        if json {
            summary.set("messages", contents.all.messages);
            summary.set("bytes", contents.all.bytes);
            summary.set("seconds", contents.seconds());
            summary.set("complete", scanned.is_ok());
            summary.set("tags", json!(contents.tags));
        } else if scanned.is_ok() || contents.all.messages > 0 {
            console::print_result(&contents.describe())?;
        }
        scanned
    }
}

/// Waits for input until a signal comes.
struct Reader<'a>(Source, &'a Signals);

impl Read for Reader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !self.1.is_stopping() {
            if let Some(count) = self.0.read(into).map_err(|why| io::Error::other(why.message))? {
                return Ok(count);
            }
        }
        Err(io::Error::other("stopped by a signal"))
    }
}

/// Counts the whole records. It skips payloads, so no length in the file makes it take memory.
fn scan(
    mut file: impl Read,
    contents: &mut Contents,
    mut dump: Option<impl Write>,
) -> io::Result<()> {
    let (mut bytes, mut offset) = (Vec::new(), FILE_HEADER.len());
    file.by_ref().take(FILE_HEADER.len() as u64).read_to_end(&mut bytes)?;
    check_file_header(&bytes).map_err(io::Error::other)?;
    loop {
        let bad = |fault: Fault| io::Error::other(format!("the record at byte {offset} {fault}"));
        bytes.clear();
        let has = file.by_ref().take(RECORD_HEADER as u64).read_to_end(&mut bytes)?;
        let record = match bytes.first_chunk() {
            Some(header) => RecordHeader::parse(header).ok_or_else(|| bad(Fault::Damaged))?,
            None if has == 0 => return dump.map_or(Ok(()), |mut dump| dump.flush()),
            None => return Err(bad(Fault::CutOff { has, needs: RECORD_HEADER })),
        };
        let mut payload = file.by_ref().take(record.len.into());
        payload.by_ref().take(SHOWN as u64).read_to_end(&mut bytes)?;
        let has = bytes.len() + io::copy(&mut payload, &mut io::sink())? as usize;
        let needs = RECORD_HEADER + record.len as usize;
        if has < needs {
            return Err(bad(Fault::CutOff { has, needs }));
        }
        contents.add(record);
        if let Some(dump) = &mut dump {
            let (RecordHeader { tag, status, len, .. }, time) =
                (record, format_time(record.arrival));
            write!(dump, "{offset} {time} tag {tag} status {status} length {len}:")?;
            bytes[RECORD_HEADER..].iter().try_for_each(|byte| write!(dump, " {byte:02x}"))?;
            writeln!(dump)?;
        }
        offset += needs;
    }
}
