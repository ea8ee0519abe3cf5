//! The small DAQ of `docs/tutorial.md`. Each run of this program plays one role.
//!
//! `cargo run --example daq -- ROLE ARGUMENT...`

mod building;
mod recording;
mod selecting;

use std::process::ExitCode;
use std::time::Duration;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How long to wait for something that should happen soon.
const PATIENCE: Duration = Duration::from_secs(60);

const USAGE: &str = "usage:
  daq greet RECORDER_URL
  daq record OWN_URL SENDERS FILE
  daq coordinate OWN_URL READOUTS
  daq read-out OWN_URL NUMBER COORDINATOR_URL
  daq build OWN_URL WORKERS COORDINATOR_URL
  daq select BUILDER_URL RECORDER_URL";

fn play(arguments: &[&str]) -> Result {
    let mut config = netio::Config::default();
    // This leaves time to start the roles by hand, one after another.
    config.connect_timeout = PATIENCE;
    let net = netio::start(config)?;
    match *arguments {
        ["greet", recorder] => recording::greet(&net, recorder),
        ["record", url, senders, file] => recording::record(&net, url, senders.parse()?, file),
        ["coordinate", url, readouts] => building::coordinate(&net, url, readouts.parse()?),
        ["read-out", url, number, coordinator] => {
            building::read_out(&net, url, number.parse()?, coordinator)
        }
        ["build", url, workers, coordinator] => {
            building::build(&net, url, workers.parse()?, coordinator)
        }
        ["select", builder, recorder] => selecting::select(&net, builder, recorder),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match play(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("daq: {error}");
            ExitCode::FAILURE
        }
    }
}
