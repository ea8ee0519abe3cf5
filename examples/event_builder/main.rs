//! Emulated readouts publish fragments from rings, and builders assemble them into events. Each is
//! a process of its own. Event `n` goes to builder `n` modulo the number of builders.
//!
//! `cargo run --release --example event_builder -- [URL] [--readouts 4] [--builders 2]
//! [--events 100000] [--timeout-ms 10000] [--kill]`
//!
//! With `--kill`, readout 0 is killed halfway through the run.

mod builder;
mod readout;

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const PATIENCE: Duration = Duration::from_secs(60);

struct Setup {
    url: String,
    readouts: u64,
    builders: u64,
    events: u64,
    /// How long a builder waits for the rest of an event.
    timeout: Duration,
    kill: bool,
}

/// What the detector produces after each fragment's event number: 56 to 6,055 bytes.
fn payload(readout: u64, event: u64) -> &'static [u8] {
    static NOISE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        (0..16384u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
    });
    let seed = (event * 31 + readout * 977) as usize;
    &NOISE[seed % 8191..][..56 + seed % 6000]
}

fn main() -> Result {
    let mut setup = Setup {
        url: "tcp://127.0.0.1:0".into(),
        readouts: 4,
        builders: 2,
        events: 100_000,
        timeout: Duration::from_secs(10),
        kill: false,
    };
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut number = |least| {
            let number = arguments.next().and_then(|text| text.parse::<u64>().ok());
            number.filter(|n| *n >= least).ok_or(format!("{argument} needs {least} or more"))
        };
        match argument.as_str() {
            "--readouts" => setup.readouts = number(1)?,
            "--builders" => setup.builders = number(1)?,
            "--events" => setup.events = number(1)?,
            "--timeout-ms" => setup.timeout = Duration::from_millis(number(1)?),
            "--kill" => setup.kill = true,
            "--be-readout" => return readout::run(&setup, number(0)?),
            "--be-builder" => return builder::run(&setup, number(0)?, arguments.collect()),
            url if !url.starts_with('-') => setup.url = url.into(),
            flag => return Err(format!("{flag} is not known; see the top of main.rs").into()),
        }
    }
    if setup.kill && setup.readouts < 2 {
        return Err("--kill needs 2 or more readouts".into());
    }
    control_run(&setup)
}

/// This program in another role. It is killed when this is dropped.
struct Process(Child, std::io::Lines<BufReader<ChildStdout>>);

impl Process {
    fn start(role: &str, index: u64, addresses: &[String]) -> Result<Process> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(std::env::args().skip(1))
            .args([role, &index.to_string()])
            .args(addresses)
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().ok_or("a process has no output")?;
        Ok(Process(child, BufReader::new(output).lines()))
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.1.next().ok_or("a process ended early")??)
    }

    /// Waits for its end, and returns the numbers in its last line.
    fn finish(mut self) -> Result<Vec<u64>> {
        let line = self.line()?;
        println!("{line}");
        if !self.0.wait()?.success() {
            return Err("a process failed".into());
        }
        Ok(line.split(' ').filter_map(|word| word.parse().ok()).collect())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts the processes, and checks that their totals add up.
fn control_run(setup: &Setup) -> Result {
    let start = |role, count, addresses: &[String]| {
        (0..count).map(|index| Process::start(role, index, addresses)).collect::<Result<Vec<_>>>()
    };
    let mut readouts = start("--be-readout", setup.readouts, &[])?;
    let addresses = readouts.iter_mut().map(Process::line).collect::<Result<Vec<_>>>()?;
    let builders = start("--be-builder", setup.builders, &addresses)?;
    if setup.kill {
        println!("{}, and is killed", readouts.remove(0).line()?);
    }

    let mut published = 0;
    for readout in readouts {
        published += readout.finish()?[0];
    }
    let mut sums = [0; 6];
    for builder in builders {
        sums.iter_mut().zip(builder.finish()?).for_each(|(sum, count)| *sum += count);
    }
    let [complete, incomplete, fragments, partial, late, from_lost] = sums;
    let (events, readouts) = (setup.events, setup.readouts);
    println!("events: {events} = {complete} complete + {incomplete} incomplete");
    println!(
        "fragments: {fragments} = {published} from readouts that finished + {from_lost} from lost \
         ones = {readouts} x {complete} + {partial} in incomplete events + {late} late"
    );
    let adds_up = events == complete + incomplete
        && fragments == published + from_lost
        && fragments == readouts * complete + partial + late;
    if adds_up { Ok(()) } else { Err("the totals do not add up".into()) }
}
