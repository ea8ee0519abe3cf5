//! Emulated readouts hold fragments in rings, builders assemble them into events, and a coordinator
//! keeps the ledger. Each is a process of its own.
//!
//! `cargo run --release --example event_builder -- [URL] [--readouts 4] [--builders 2]
//! [--events 100000] [--timeout-ms 10000] [--kill]`
//!
//! With `--kill`, readout 0 dies halfway through the run.

mod roles;

use std::process::Command;
use std::time::Duration;

use netio::events::{CoordinatorEvent, CoordinatorOptions, EventCounts};

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const PATIENCE: Duration = Duration::from_secs(60);

struct Setup {
    url: String,
    readouts: u64,
    builders: u64,
    events: u64,
    /// How long the run waits for a silent readout.
    timeout: Duration,
    kill: bool,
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
            "--be-readout" => {
                return roles::read_out(&setup, number(0)? as u32, &String::from_iter(arguments));
            }
            "--be-builder" => {
                return roles::build(number(0)? as u32, &String::from_iter(arguments));
            }
            url if !url.starts_with('-') => setup.url = url.into(),
            flag => return Err(format!("{flag} is not known; see the top of main.rs").into()),
        }
    }
    if setup.kill && setup.readouts < 2 {
        return Err("--kill needs 2 or more readouts".into());
    }
    coordinate(&setup)
}

/// Starts this program in the other roles, and waits for the end of the run.
fn coordinate(setup: &Setup) -> Result {
    let net = netio::start(netio::Config::default())?;
    let mut options = CoordinatorOptions::new(setup.readouts.try_into()?);
    options.timeout = setup.timeout;
    let coordinator = net.coordinator(&setup.url, &options, |event| match event {
        CoordinatorEvent::SourceSilent(source) => println!("readout {source} is silent"),
        CoordinatorEvent::SourceLeft { error: Some(error), .. } => println!("{error}"),
        _ => {}
    })?;
    let start = |role: &str, index: u64| {
        let order =
            [role, &index.to_string(), &coordinator.address().to_string()].map(String::from);
        Command::new(std::env::current_exe()?).args(std::env::args().skip(1).chain(order)).spawn()
    };
    let builders = (0..setup.builders).map(|index| start("--be-builder", index));
    let mut processes = builders.collect::<Result<Vec<_>, _>>()?;
    coordinator.wait_builders(processes.len(), PATIENCE)?;
    for index in 0..setup.readouts {
        processes.push(start("--be-readout", index)?);
    }
    let mut deaths = 0;
    for mut process in processes.into_iter().rev() {
        deaths += u32::from(!process.wait()?.success());
    }
    let counts = coordinator.close(PATIENCE)?;
    let EventCounts { events, complete, incomplete, fragments, late, .. } = counts;
    println!("events: {events} = {complete} complete + {incomplete} incomplete");
    println!("fragments: {fragments}, of which {late} late");
    let is_expected = events == setup.events && deaths == u32::from(setup.kill);
    if is_expected { Ok(()) } else { Err("a process failed, or events are lacking".into()) }
}
