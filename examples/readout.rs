//! An emulated readout sends fragments to a second process, which checks every byte.
//!
//! `cargo run --release --example readout -- [URL]`

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use netio::{Config, Event};

const CHANNELS: u64 = 48;
const PATIENCE: Duration = Duration::from_secs(20);

/// What the detector produces: fragment `number` is 64 to 1,023 of these bytes.
struct Detector(Vec<u8>);

impl Detector {
    fn new() -> Detector {
        Detector((0..8192u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect())
    }

    fn fragment(&self, number: u64) -> &[u8] {
        &self.0[(number % 4093) as usize..][..64 + (number * 31 % 960) as usize]
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [] => read_out("tcp://127.0.0.1:0"),
        [url] => read_out(url),
        [role, url] if role == "--receive" => receive(url),
        _ => Err("usage: readout [URL]".into()),
    }
}

fn read_out(url: &str) -> Result<(), Box<dyn Error>> {
    let net = netio::start(Config::default())?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut receiver = command.args(["--receive", url]).stdout(Stdio::piped()).spawn()?;
    let output = receiver.stdout.take().ok_or("the receiver has no output")?;
    let address = BufReader::new(output).lines().next().ok_or("the receiver did not start")??;

    let mut sender = net.sender(&address)?;
    sender.peer().wait_connected(PATIENCE)?;
    let (detector, start, mut number) = (Detector::new(), Instant::now(), 0);
    while number % 4096 != 0 || start.elapsed() < Duration::from_secs(2) {
        sender.send(number % CHANNELS, detector.fragment(number), PATIENCE)?;
        number += 1;
    }
    let totals = sender.close(PATIENCE)?;
    let seconds = start.elapsed().as_secs_f64();
    if !receiver.wait()?.success() {
        return Err("the receiver failed".into());
    }
    println!(
        "{address}: {} of {number} fragments delivered and checked, {:.1} million/s, {:.1} Gb/s",
        totals.delivered,
        totals.delivered as f64 / seconds / 1e6,
        sender.peer().counters().delivered_bytes as f64 * 8.0 / seconds / 1e9,
    );
    Ok(())
}

fn receive(url: &str) -> Result<(), Box<dyn Error>> {
    let net = netio::start(Config::default())?;
    let receiver = net.receiver(url)?;
    println!("{}", receiver.address());
    let (detector, mut number) = (Detector::new(), 0);
    loop {
        match receiver.recv(PATIENCE)? {
            Event::Page(page) => {
                for message in &page {
                    if message.tag != number % CHANNELS || message.data != detector.fragment(number)
                    {
                        return Err(format!("fragment {number} is wrong").into());
                    }
                    number += 1;
                }
            }
            Event::Closed(..) => return Ok(()),
            Event::Lost(_, _, error) => return Err(error.into()),
            _ => {}
        }
    }
}
