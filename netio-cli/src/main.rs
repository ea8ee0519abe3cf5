//! The `netio` command.
//!
//! Each command is a module with a `run(&Session)`. It reports through the session's summary, and
//! its result becomes the exit code.

mod console;
mod drain;
mod failure;
mod fair_queue;
mod faults;
mod files;
mod info;
mod input;
mod inspect;
mod list;
mod mesh;
mod monitor;
mod options;
mod output;
mod perf;
mod publish;
mod pull;
mod push;
mod recv;
mod send;
mod session;
mod signals;
mod subscribe;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Result;
use options::Options;
use session::Session;
use summary::Summary;

const EXAMPLES: &str = "\
Examples:
  netio recv 127.0.0.1:7000 --out copy.raw     in one terminal
  netio send 127.0.0.1:7000 run.raw            in another
  netio info                                   the schemes that work on this host

Sizes are like 4096, 64k or 64KiB (1024-based) and 64kB (1000-based); times like 2s or 500ms.
Exit 0: done, and all confirmed. Exit 1: failed, or something is unconfirmed. Exit 2: bad usage.";

/// Moves detector data between processes over TCP and libfabric, with every message accounted for
#[derive(Parser)]
#[command(name = "netio", version, after_help = EXAMPLES, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Cut a file or stdin into messages, and send them to a receiver
    #[command(after_help = send::EXAMPLES)]
    Send(send::Send),
    /// Listen for senders, and write their messages to a file or stdout
    #[command(after_help = recv::EXAMPLES)]
    Recv(recv::Recv),
    /// Cut a file or stdin into messages, and publish them by tag
    #[command(after_help = publish::EXAMPLES)]
    Pub(publish::Publish),
    /// Subscribe to publishers' tags, and write their runs to files or stdout
    #[command(after_help = subscribe::EXAMPLES)]
    Sub(subscribe::Subscribe),
    /// Show the publishers in a directory, with their tags
    List(list::List),
    /// Cut a file or stdin into messages, and give each to one worker until it is done
    #[command(after_help = push::EXAMPLES)]
    Push(push::Push),
    /// Be a worker: take messages from `netio push`, and write them to a file or stdout
    #[command(after_help = pull::EXAMPLES)]
    Pull(pull::Pull),
    /// Count the messages in a capture file, by tag
    Inspect(inspect::Inspect),
    /// Measure rates and round trips
    #[command(subcommand, after_help = perf::EXAMPLES)]
    Perf(Measurement),
    /// Show the libfabric version, the usable URL schemes and the host's limits
    Info,
}

#[derive(Subcommand)]
enum Measurement {
    #[command(flatten)]
    Pair(perf::Perf),
    /// Check and measure all-to-all traffic between the processes that srun or mpirun starts
    #[command(after_help = mesh::EXAMPLES)]
    Mesh(mesh::Mesh),
}

impl Command {
    fn run(&self, session: &Session) -> Result {
        // `info` shows the limits that any program starts with.
        if !matches!(self, Command::Info) {
            session::raise_descriptor_limit();
        }
        match self {
            Command::Send(command) => command.run(session),
            Command::Recv(command) => command.run(session),
            Command::Pub(command) => command.run(session),
            Command::Sub(command) => command.run(session),
            Command::List(command) => command.run(session),
            Command::Push(command) => command.run(session),
            Command::Pull(command) => command.run(session),
            Command::Inspect(command) => command.run(session),
            Command::Perf(Measurement::Pair(command)) => command.run(session),
            Command::Perf(Measurement::Mesh(command)) => command.run(session),
            Command::Info => info::run(session),
        }
    }
}

fn main() -> ExitCode {
    let Cli { command, options } = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    let summary = Summary::new(options.reporting.json);
    let result = Session::new(options, summary.clone()).and_then(|session| command.run(&session));
    summary.finish(result).into()
}

/// Prints help or a usage error, and keeps the promise of `--json`.
fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let text = error.to_string();
        let words: Vec<_> = text.split("\n\n").take(1).flat_map(str::split_whitespace).collect();
        let message = words.strip_prefix(&["error:"]).unwrap_or(&words).join(" ");
        let _ = writeln!(io::stdout(), "{}", serde_json::json!({"ok": false, "error": message}));
    }
    error.exit()
}
