//! A camera passes frames of 32 MiB through a relay to a writer, each in its own process.
//!
//! `cargo run --release --example pipeline -- [URL] [--kill | --freeze]`
//!
//! On `shm://` the writer reads the very memory that the camera filled. On `tcp://` only the kernel
//! copies. `--kill` and `--freeze` do that to the relay in the middle of the run.

use std::error::Error;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use netio::{Config, Event, Inbox, Page, Peer, Region};
use rustix::process::{Pid, Signal, kill_process};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const FRAME: usize = 32 << 20;
const FRAMES: u64 = 12;
const BUFFERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => camera("shm://pipeline", None),
        [url] => camera(url, None),
        [url, "--kill"] => camera(url, Some(Signal::KILL)),
        [url, "--freeze"] => camera(url, Some(Signal::STOP)),
        ["--relay", url, next] => relay(url, next),
        ["--writer", url] => writer(url),
        _ => Err("usage: pipeline [URL] [--kill | --freeze]".into()),
    }
}

/// A link holds large messages up to `max_message` in all. A stage that falls further behind holds up
/// its sender, and on `tcp://` what arrives meanwhile is copied. So there is room for the whole burst.
fn config() -> Config {
    let mut config = Config::default();
    config.max_message = FRAMES as usize * FRAME;
    config.large_budget = config.max_message;
    config
}

/// Another process of this program, which first prints its address.
struct Stage(Child, Lines<BufReader<ChildStdout>>);

impl Stage {
    fn start(arguments: &[&str]) -> Result<Stage> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command.args(arguments).stdout(Stdio::piped()).spawn()?;
        let output = child.stdout.take().ok_or("the stage has no output")?;
        Ok(Stage(child, BufReader::new(output).lines()))
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.1.next().ok_or("a stage has failed")??)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn camera(url: &str, upset: Option<Signal>) -> Result {
    // Names have no port 0 to keep the two listeners apart.
    let last_url = if url.ends_with(":0") { url.into() } else { format!("{url}-writer") };
    let mut writer = Stage::start(&["--writer", &last_url])?;
    let mut relay = Stage::start(&["--relay", url, &writer.line()?])?;

    let net = netio::start(config())?;
    let (feed, events) = net.inbox();
    let mut sender = net.connect(relay.line()?, feed)?;
    let mut memory = Region::shared(BUFFERS * FRAME)?;
    let split = (0..BUFFERS).rev().map(|place| memory.split_off(place * FRAME));
    let mut buffers = split.collect::<netio::Result<Vec<_>>>()?;

    for number in 0..FRAMES {
        let buffer = &mut buffers[number as usize % BUFFERS];
        if !await_return(buffer, &events, sender.peer()) {
            break;
        }
        buffer.as_mut_slice()?.fill(number as u8);
        if sender.send_spans(number, &[], &[buffer.span(..)?], number, PATIENCE).is_err() {
            break;
        }
        if let Some(signal) = upset.filter(|_| number == FRAMES / 2) {
            kill_process(Pid::from_child(&relay.0), signal)?;
        }
    }
    match sender.close(PATIENCE) {
        Ok(_) => println!("{}", relay.line()?),
        Err(error) if upset.is_some() => {
            println!("camera: {error}");
            // A frozen relay could wake and read its frames, so only its death gives them back.
            relay.0.kill()?;
        }
        Err(error) => return Err(error.into()),
    }
    // If a buffer came back too early, the writer would now find its frame changed.
    for buffer in &mut buffers {
        while buffer.is_lent() {
            std::thread::sleep(Duration::from_millis(1));
        }
        buffer.as_mut_slice()?.fill(0xff);
    }
    println!("{}", writer.line()?);
    println!("camera: all {BUFFERS} buffers came back");
    Ok(())
}

/// False if the link has ended.
fn await_return(buffer: &Region, events: &Inbox, peer: &Peer) -> bool {
    while buffer.is_lent() && peer.error().is_none() {
        let _ = events.recv(Duration::from_millis(100));
    }
    peer.error().is_none()
}

fn relay(url: &str, next: &str) -> Result {
    let net = netio::start(config())?;
    let (receiver, mut onward) = (net.receiver(url)?, net.sender(next)?);
    println!("{}", receiver.address());
    loop {
        match receiver.recv(PATIENCE)? {
            // The page is dropped at once. Its memory stays until the writer has finished with it.
            Event::Page(page) => {
                for frame in &page {
                    onward.send_spans(frame.tag, &[], &[frame.span(..)?], frame.tag, PATIENCE)?;
                }
            }
            Event::Closed(camera, _) => {
                onward.close(PATIENCE)?;
                println!("relay: {}", describe(&camera));
                return Ok(());
            }
            Event::Lost(_, _, error) => return Err(error.into()),
            _ => {}
        }
    }
}

fn writer(url: &str) -> Result {
    let net = netio::start(config())?;
    let receiver = net.receiver(url)?;
    println!("{}", receiver.address());
    // Each frame is checked only when the next event has come, so one is always in use.
    let (mut held, mut checked) = (None::<Page>, 0);
    loop {
        let event = receiver.recv(PATIENCE)?;
        if let Some(page) = held.take() {
            let expected = [checked as u8; 4096];
            if page.payload().len() != FRAME || page.payload().chunks(4096).any(|it| it != expected)
            {
                return Err(format!("frame {checked} is corrupt").into());
            }
            checked += 1;
        }
        match event {
            Event::Page(page) => held = Some(page),
            Event::Closed(relay, _) | Event::Lost(relay, ..) => {
                println!("writer: {checked} frames intact, {}", describe(&relay));
                return Ok(());
            }
            _ => {}
        }
    }
}

fn describe(from: &Peer) -> String {
    let counters = from.counters();
    let (borrowed, placed) = (counters.borrowed_bytes, counters.placed_bytes);
    let copied = counters.received_bytes.saturating_sub(borrowed + placed);
    format!(
        "{} MiB borrowed, {} MiB placed, {} MiB copied",
        borrowed >> 20,
        placed >> 20,
        copied >> 20
    )
}
