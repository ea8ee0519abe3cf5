//! Shared regions on every scheme, and what only the schemes on shared memory do.

mod chains;
mod hosts;
mod lending;
mod peers;

use netio::{Event, Region};

use crate::harness::*;

fn only_native(on: &Scheme) {
    only_if(on.name() == "shm", "shm");
}

/// A shared region that is message `number`.
fn shared(number: u64, len: usize) -> Region {
    let mut region = Region::shared(len).unwrap();
    region.as_mut_slice().unwrap().copy_from_slice(payload(number, len));
    region
}

/// Sends all of a region as message `number`, with that as its key.
#[track_caller]
fn lend(sender: &mut netio::Sender, number: u64, region: &Region) {
    sender.send_spans(number, &[], &[region.span(..).unwrap()], number, patience()).unwrap();
}

/// The next key that returns, and whether its message was delivered.
#[track_caller]
fn next_returned(events: &impl Events) -> (u64, bool) {
    loop {
        if let Event::Returned { key, delivered, .. } = events.next_event() {
            return (key, delivered);
        }
    }
}

/// The address ranges and permissions of a process's mappings whose names have `name`.
fn mappings(process: impl std::fmt::Display, name: &str) -> Vec<(std::ops::Range<usize>, String)> {
    let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let parse = |line: &str| {
        let mut words = line.split([' ', '-']);
        let [start, end] = [(); 2].map(|()| usize::from_str_radix(words.next().unwrap(), 16));
        (start.unwrap()..end.unwrap(), line.split(' ').nth(1).unwrap().to_owned())
    };
    maps.lines().filter(|line| line.contains(name)).map(parse).collect()
}
