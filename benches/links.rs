//! What many links on `tcp` cost each end: memory for each light link, and CPU time when they are
//! idle and when they are light. A light link carries one message of 500 bytes a second.
//!
//! `cargo bench --bench links -- 2000` measures another count. Each end is a process of its own,
//! which takes commands on its input and answers each with its usage so far.

use std::io::{BufRead, BufReader, Write, stdin};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use netio::{Config, Event, ReactorThread, Sender};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The length of each measurement, and so the messages that a light link sends.
const SECONDS: u32 = 3;
/// Long enough for new links to have given back what they do not use.
const SETTLE: Duration = Duration::from_millis(1500);
/// The sending end wakes so many times a second, and sends on the links whose turn it is.
const BATCHES: u32 = 100;
const PATIENCE: Duration = Duration::from_secs(10);

struct Usage {
    at: Instant,
    cpu_seconds: f64,
    resident_kib: f64,
    messages: f64,
}

impl Usage {
    fn percent_of_a_core_since(&self, earlier: &Usage) -> f64 {
        100.0 * (self.cpu_seconds - earlier.cpu_seconds) / (self.at - earlier.at).as_secs_f64()
    }
}

/// One end, as the measuring process sees it.
struct End(Child, BufReader<ChildStdout>);

impl End {
    fn start(arguments: &[&str]) -> Result<End> {
        let mut command = Command::new(env::current_exe()?);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let output = child.stdout.take().ok_or("no pipe")?;
        Ok(End(child, BufReader::new(output)))
    }

    fn read_line(&mut self) -> Result<String> {
        Ok((&mut self.1).lines().next().ok_or("an end has failed")??)
    }

    fn ask(&mut self, command: &str) -> Result<Usage> {
        writeln!(self.0.stdin.as_ref().ok_or("no pipe")?, "{command}")?;
        let line = self.read_line()?;
        let mut numbers = line.split(' ').map(str::parse);
        let mut next = || Result::Ok(numbers.next().ok_or("a short answer")??);
        Ok(Usage {
            at: Instant::now(),
            cpu_seconds: next()?,
            resident_kib: next()?,
            messages: next()?,
        })
    }
}

impl Drop for End {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.0.wait();
    }
}

fn start_reactor(links: usize) -> Result<ReactorThread> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let mut config = Config::default();
    config.max_peers = config.max_peers.max(links);
    Ok(netio::start(config)?)
}

fn answer(reactor: &ReactorThread, messages: u64) -> Result<()> {
    if reactor.counters().peers_lost > 0 {
        return Err("a link was lost".into());
    }
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))?.as_secs_f64();
    let statm = fs::read_to_string("/proc/self/statm")?;
    let pages: usize = statm.split(' ').nth(1).ok_or("no resident size")?.parse()?;
    println!("{cpu} {} {messages}", pages * rustix::param::page_size() / 1024);
    Ok(())
}

fn receive(links: usize) -> Result<()> {
    let (reactor, messages) = (start_reactor(links)?, Arc::<AtomicU64>::default());
    let counter = messages.clone();
    let listener = reactor.listen("tcp://127.0.0.1:0", move |event| {
        if let Event::Page(page) = event {
            counter.fetch_add(page.len() as u64, Ordering::Relaxed);
        }
    })?;
    println!("{}", listener.address());
    stdin().lines().try_for_each(|_| answer(&reactor, messages.load(Ordering::Relaxed)))
}

fn send(links: usize, url: &str) -> Result<()> {
    let (reactor, mut senders, mut messages) = (start_reactor(links)?, Vec::new(), 0);
    for command in stdin().lines() {
        match command?.as_str() {
            "connect" => {
                senders = (0..links).map(|_| reactor.sender(url)).collect::<netio::Result<_>>()?;
                senders.iter().try_for_each(|it: &Sender| it.peer().wait_connected(PATIENCE))?;
            }
            "send" => messages += send_lightly(&mut senders)?,
            _ => {}
        }
        answer(&reactor, messages)?;
    }
    Ok(())
}

fn send_lightly(senders: &mut [Sender]) -> Result<u64> {
    let (start, mut messages) = (Instant::now(), 0);
    for batch in 0..SECONDS * BATCHES {
        for sender in senders.iter_mut().skip((batch % BATCHES) as usize).step_by(BATCHES as usize)
        {
            sender.send(0, &[0x55; 500], PATIENCE)?;
            messages += 1;
        }
        let next = start + Duration::from_secs(1) * (batch + 1) / BATCHES;
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    Ok(messages)
}

fn measure(links: usize) -> Result<()> {
    let mut receiver = End::start(&["receive", &links.to_string()])?;
    let mut sender = End::start(&["send", &links.to_string(), &receiver.read_line()?])?;
    let mut step = |wait, command| {
        thread::sleep(wait);
        Result::Ok([sender.ask(command)?, receiver.ask("")?])
    };
    let empty = step(Duration::ZERO, "")?;
    step(Duration::ZERO, "connect")?;
    let settled = step(SETTLE, "")?;
    let idle = step(Duration::from_secs(SECONDS.into()), "")?;
    let light = step(Duration::ZERO, "send")?;
    let [sent, received] = step(Duration::from_millis(200), "")?.map(|usage| usage.messages);
    if sent != received {
        return Err(format!("only {received} of {sent} messages arrived in time").into());
    }
    for (end, name) in ["sender", "receiver"].into_iter().enumerate() {
        println!(
            "| {links} | {name} | {:.1} | {:.1} | {:.1} |",
            (light[end].resident_kib - empty[end].resident_kib) / links as f64,
            idle[end].percent_of_a_core_since(&settled[end]),
            light[end].percent_of_a_core_since(&idle[end]),
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|argument| argument != "--bench"));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let counts = match &arguments[..] {
        ["receive", links] => return receive(links.parse()?),
        ["send", links, url] => return send(links.parse()?, url),
        [] => &["100", "1000", "10000"][..],
        counts => counts,
    };
    println!("| Links | End | KiB for each light link | Idle, % of a core | Light, % of a core |");
    println!("|---|---|---|---|---|");
    counts.iter().try_for_each(|links| measure(links.parse()?))
}
