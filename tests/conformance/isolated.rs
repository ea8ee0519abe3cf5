//! For a child process: a network of its own to slow down or break, and a record of its warnings.

use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

use rustix::thread::UnshareFlags;

use crate::harness::{Scheme, host, only_if, skip};

/// For the parent: ends the test as ignored unless a private network can carry the scheme.
pub fn require_private_network(on: &Scheme) {
    only_if(on.is_over_tcp() && host() == "127.0.0.1", "schemes over loopback TCP");
    let script = "ip link set lo up && tc qdisc show && nft list tables";
    let probe = tool("unshare").args(["--map-root-user", "--net", "sh", "-c", script]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        skip("there is no private network with ip, tc and nft");
    }
}

/// Moves this process to a network that has only loopback. It must not have started a thread.
pub fn enter_private_network() {
    enter_namespaces(UnshareFlags::NEWNET);
    execute("ip link set lo up");
}

/// Makes this process root in new namespaces of these kinds. It must not have started a thread.
pub fn enter_namespaces(kinds: UnshareFlags) {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    // SAFETY: no table of descriptors is unshared, and there is no other thread.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | kinds) }.unwrap();
    fs::write("/proc/self/setgroups", "deny").unwrap();
    fs::write("/proc/self/uid_map", format!("0 {user} 1")).unwrap();
    fs::write("/proc/self/gid_map", format!("0 {group} 1")).unwrap();
}

fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin");
    command
}

/// Runs a command in this process's namespaces.
#[track_caller]
pub fn execute(line: &str) {
    let mut words = line.split(' ');
    let output = tool(words.next().unwrap()).args(words).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

pub fn record_warnings() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
}

/// How many of the recorded warnings have `text`.
pub fn warnings_with(text: &str) -> usize {
    WARNINGS.lock().unwrap().iter().filter(|warning| warning.contains(text)).count()
}
