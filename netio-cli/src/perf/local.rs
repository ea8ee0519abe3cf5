//! Starting the serving side as a second process, and pinning both.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;

use clap::Args;
use netio::Address;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::failure::{Failure, Result};
use crate::session::Session;

#[derive(Args)]
pub struct Place {
    /// Start the serving side as a second process at the URL; port 0 is fine
    #[arg(long)]
    local: bool,
    /// Pin the serving and the driving process
    #[arg(long, value_name = "SERVER,DRIVER", value_parser = parse_cpus)]
    cpus: Option<(usize, usize)>,
}

fn parse_cpus(text: &str) -> Result<(usize, usize), String> {
    let parse = |(server, driver): (&str, &str)| {
        Some((server.trim().parse().ok()?, driver.trim().parse().ok()?))
    };
    text.split_once(',').and_then(parse).ok_or("expected two CPU numbers, as in 0,1".into())
}

/// Pins this thread, and those that it starts from now on.
pub fn pin(cpu: usize) -> Result {
    let mut set = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        set.set(cpu);
    }
    sched_setaffinity(None, &set)
        .map_err(|_| Failure::usage(format_args!("CPU {cpu} is not available")))
}

/// Has a server that a driver started end with that driver, however it ends.
pub fn follow_parent() -> Result {
    set_parent_process_death_signal(Some(Signal::TERM))
        .map_err(Failure::during("follow", "the driver"))
}

pub struct Server {
    address: Address,
    child: Option<Child>,
}

impl Server {
    pub fn find(url: &Address, place: &Place, session: &Session) -> Result<Server> {
        let mut server = Server { address: url.clone(), child: None };
        if place.local {
            server.start(place, session)?;
        }
        place.cpus.map_or(Ok(()), |(_, driver)| pin(driver))?;
        Ok(server)
    }

    fn start(&mut self, place: &Place, session: &Session) -> Result {
        let (failed, config) = (Failure::during("start", "the serving side"), &session.config);
        let mut command = Command::new(std::env::current_exe().map_err(&failed)?);
        command.args(["perf", "serve", &self.address.to_string(), "--follow-parent"]);
        command.args(place.cpus.map(|(server, _)| format!("--cpu={server}")));
        command.args([
            format!("--max-message={}", config.max_message),
            format!("--max-peers={}", config.max_peers),
            format!("--pool-size={}", config.pool_size),
        ]);
        for (flag, time) in [
            ("connect", config.connect_timeout),
            ("peer", config.peer_timeout),
            ("close", config.close_timeout),
        ] {
            command.arg(format!("--{flag}-timeout={}us", time.as_micros()));
        }
        for (flag, path) in
            [("--config", &session.options.config), ("--key-file", &session.options.key_file)]
        {
            command.args(path.iter().flat_map(|path| [flag.as_ref(), path.as_os_str()]));
        }
        let child = self.child.insert(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .map_err(&failed)?,
        );
        let (mut errors, mut line) =
            (BufReader::new(child.stderr.take().expect("it was piped")), String::new());
        errors.read_line(&mut line).map_err(&failed)?;
        let Some(address) = line.strip_prefix("listening on ") else {
            let message = line.trim().trim_start_matches("error: ");
            let usage = child.wait().map_err(&failed)?.code() == Some(2);
            self.child = None;
            return Err(if usage {
                Failure::usage(message)
            } else {
                Failure::new(format_args!("the serving side failed: {message}"))
            });
        };
        self.address = address.parse()?;
        thread::Builder::new()
            .spawn(move || io::copy(&mut errors, &mut io::stderr()))
            .map_err(&failed)?;
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
            let _ = child.wait();
        }
    }
}
