//! `--stats-csv`: a row for each open link at each interval, and one at its end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use netio::{Handle, Peer};

use crate::console;
use crate::failure::{Failure, Result};

const COLUMNS: &str = "time,peer,address,state,submitted,submitted_bytes,delivered,delivered_bytes,\
    received,received_bytes,dropped,resumes,blocked_on_credit_s,blocked_on_transport_s,page_fill,\
    pool_free,refused_frames,name,corrupt_frames,stalls";

pub struct Recorder {
    ended: mpsc::Sender<Peer>,
    thread: JoinHandle<Result>,
}

impl Recorder {
    pub fn start(path: &Path, interval: Duration, handle: Handle) -> Result<Recorder> {
        if interval < Duration::from_millis(1) {
            return Err(Failure::usage("--stats-interval must be 1ms or more"));
        }
        let failed = Failure::during("write to", path.display().to_string());
        let mut file = File::create(path).map_err(&failed)?;
        writeln!(file, "{COLUMNS}").map_err(&failed)?;
        let (ended, queue) = mpsc::channel();
        let work = move || {
            record(BufWriter::new(file), interval, &handle, &queue).map_err(failed).inspect_err(
                |failure| console::warn(format_args!("{}; carrying on", failure.message)),
            )
        };
        let thread = thread::Builder::new().name("stats".into()).spawn(work);
        Ok(Recorder { ended, thread: thread.map_err(Failure::during("start", "a thread"))? })
    }

    pub fn link_ended(&self, peer: &Peer) {
        let _ = self.ended.send(peer.clone());
    }

    pub fn finish(self) -> Result {
        drop(self.ended);
        self.thread.join().unwrap_or_else(|_| Err(Failure::new("--stats-csv stopped early")))
    }
}

fn record(
    mut file: BufWriter<File>,
    interval: Duration,
    handle: &Handle,
    ended: &mpsc::Receiver<Peer>,
) -> io::Result<()> {
    let mut due = Instant::now() + interval;
    loop {
        match ended.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(peer) => {
                let state = if peer.error().is_some() { "lost" } else { "closed" };
                write_row(&mut file, handle, &peer, state)?;
            }
            Err(RecvTimeoutError::Timeout) => {
                due = (due + interval).max(Instant::now());
                for peer in handle.peers() {
                    write_row(&mut file, handle, &peer, "open")?;
                }
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        file.flush()?;
    }
}

fn write_row(file: &mut impl Write, handle: &Handle, peer: &Peer, state: &str) -> io::Result<()> {
    let (link, reactor) = (peer.counters(), handle.counters());
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    write!(file, "{time},{},{},{state}", peer.id(), quote(&peer.address().to_string()))?;
    let sent = [link.submitted, link.submitted_bytes, link.delivered, link.delivered_bytes];
    for count in
        sent.iter().chain(&[link.received, link.received_bytes, link.dropped, link.resumes])
    {
        write!(file, ",{count}")?;
    }
    for blocked in [link.blocked_on_credit, link.blocked_on_transport] {
        write!(file, ",{:.6}", blocked.as_secs_f64())?;
    }
    write!(file, ",{:.4},{},{}", link.page_fill(), reactor.pool.free, reactor.refused_frames)?;
    writeln!(file, ",{},{},{}", quote(peer.name()), link.corrupt_frames, link.stalls)
}

/// Keeps a peer's text inside its cell, and keeps a spreadsheet from taking it for a formula.
fn quote(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let text = if is_formula { format!("'{text}") } else { text.into() };
    match text.contains([',', ';', '"', '\t', '\r', '\n']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_peers_text_stays_inside_its_cell() {
        assert_eq!(super::quote("tcp://[::1]:7"), "tcp://[::1]:7");
        assert_eq!(super::quote("=SUM(1,2)"), "\"'=SUM(1,2)\"");
        assert_eq!(super::quote("ofi+shm://a\",=1\n"), "\"ofi+shm://a\"\",=1\n\"");
    }
}
