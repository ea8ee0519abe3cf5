//! What rank 0 makes of every rank's results.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use bytesize::ByteSize;
use netio::pattern::printable;
use serde::Serialize;
use serde_json::{Value, json};

use super::host::Host;
use super::traffic::{Plan, Results};
use crate::console;
use crate::failure::{Failure, Result};
use crate::monitor::list_some;
use crate::session::Session;

#[derive(Serialize)]
pub struct Pair {
    pub from: usize,
    pub to: usize,
    messages: u64,
    seconds: f64,
    pub bytes_per_s: f64,
}

pub struct Report {
    pub plan: Plan,
    pub hosts: Vec<Host>,
    results: Vec<Results>,
    pub pairs: Vec<Pair>,
}

pub fn gigabits(bytes_per_s: f64) -> String {
    match bytes_per_s * 8e-9 {
        rate @ ..0.1 => format!("{rate:.4}"),
        rate @ ..10.0 => format!("{rate:.2}"),
        rate => format!("{rate:.1}"),
    }
}

impl Report {
    pub fn new(plan: Plan, hosts: Vec<Host>, results: Vec<Results>) -> Result<Report> {
        let mut pairs = Vec::new();
        for from in 0..results.len() {
            for (to, results) in results.iter().enumerate().filter(|(to, _)| *to != from) {
                let Some(&(messages, seconds)) =
                    results.received.get(from).filter(|got| got.1 > 0.0)
                else {
                    return Err(Failure::new(format_args!(
                        "rank {to} has no rate for rank {from}"
                    )));
                };
                let bytes_per_s = messages as f64 * plan.size as f64 / seconds;
                pairs.push(Pair { from, to, messages, seconds, bytes_per_s });
            }
        }
        Ok(Report { plan, hosts, results, pairs })
    }

    fn rate_of(&self, chosen: impl Fn(&Pair) -> bool) -> f64 {
        self.pairs.iter().filter(|pair| chosen(pair)).map(|pair| pair.bytes_per_s).sum()
    }

    pub fn headline(&self) -> String {
        let (ranks, size) = (self.hosts.len(), ByteSize(self.plan.size as u64));
        let total = gigabits(self.rate_of(|_| true));
        format!("{ranks} ranks, messages of {size}: {total} Gb/s in all")
    }

    /// Gives the text to people, and with `--json` the keys to scripts.
    pub fn print(&self, scheme: &str, session: &Session) -> Result {
        if !session.options.reporting.json {
            return console::print_result(&self.describe());
        }
        console::say(self.describe().trim_end());
        let (config, Plan { size, zero_copy, .. }) = (&session.config, self.plan);
        let describe_rank = |(rank, (host, results)): (usize, (&Host, &Results))| {
            let mut entry = json!(host);
            entry["rank"] = rank.into();
            entry["cpu_seconds"] = results.cpu_seconds.into();
            entry["resumes"] = results.resumes.into();
            entry["corrupt_frames"] = results.corrupt_frames.into();
            entry["stalls"] = results.stalls.into();
            entry
        };
        let hosts = self.hosts.iter().zip(&self.results).enumerate().map(describe_rank);
        let (rate, pairs) = (self.rate_of(|_| true), self.pairs.len() as u64);
        let keys = json!({
            "job": "mesh",
            "provider": scheme,
            "size": size,
            "ranks": self.hosts.len(),
            "checked_bytes": pairs * self.plan.checked_messages() * size as u64,
            "messages": self.pairs.iter().map(|pair| pair.messages).sum::<u64>(),
            "seconds": self.pairs.iter().map(|pair| pair.seconds).fold(0.0, f64::max),
            "messages_per_s": rate / size as f64,
            "bytes_per_s": rate,
            "pairs": self.pairs,
            "hosts": hosts.collect::<Value>(),
            "settings": {
                "zero_copy": zero_copy,
                "checksum": config.checksum,
                "page_size": config.page_size,
                "window": config.window,
                "pool_size": config.pool_size,
                "wait": format!("{:?}", config.wait).to_lowercase(),
            },
        });
        for (key, value) in keys.as_object().into_iter().flatten() {
            session.summary.set(key, value.clone());
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let mut text = format!("{}; every byte of the first round was right\n", self.headline());
        let mut sorted = Vec::from_iter(&self.pairs);
        sorted.sort_by(|one, other| one.bytes_per_s.total_cmp(&other.bytes_per_s));
        for (which, place) in
            [("slowest", 0), ("median", sorted.len() / 2), ("fastest", sorted.len() - 1)]
        {
            let Pair { from, to, bytes_per_s, .. } = sorted[place];
            let _ = writeln!(
                text,
                "{which} pair: {} Gb/s, from {from} to {to}",
                gigabits(*bytes_per_s)
            );
        }
        text += "\nrank   out Gb/s    in Gb/s    CPU s  resumes  corrupt  stalls  host\n";
        // Ranks that are set up alike are described once.
        let mut setups = BTreeMap::<String, Vec<usize>>::new();
        for (rank, (host, results)) in self.hosts.iter().zip(&self.results).enumerate() {
            let sent = gigabits(self.rate_of(|pair| pair.from == rank));
            let received = gigabits(self.rate_of(|pair| pair.to == rank));
            let Results { cpu_seconds, resumes, corrupt_frames, stalls, .. } = results;
            let place = printable(format!("{} at {}", host.host, host.address).as_bytes());
            let _ = writeln!(
                text,
                "{rank:>4} {sent:>10} {received:>10} {cpu_seconds:>8.2} {resumes:>8} \
                 {corrupt_frames:>8} {stalls:>7}  {place}"
            );
            setups.entry(describe_setup(host)).or_default().push(rank);
        }
        for (setup, ranks) in setups {
            let _ = write!(text, "\nrank {}:\n{setup}", list_some(ranks));
        }
        text
    }
}

fn describe_setup(host: &Host) -> String {
    let Host { version, kernel, provider, cpus, .. } = host;
    let libfabric = host.libfabric.as_deref().unwrap_or("missing");
    let facts = |object: &Value| {
        let fact = |(key, value): (&String, &Value)| match value {
            Value::Null => format!("{key} unlimited"),
            Value::String(text) => format!("{key} {text}"),
            _ => format!("{key} {value}"),
        };
        Vec::from_iter(object.as_object().into_iter().flatten().map(fact)).join(", ")
    };
    let mut lines = vec![
        format!("netio {version}, libfabric {libfabric}, Linux {kernel}, {cpus} CPUs"),
        format!("provider {provider}"),
        facts(&host.limits),
    ];
    lines.extend(host.cards.iter().map(facts));
    lines.extend(host.environment.iter().map(|(name, value)| format!("{name}={value}")));
    lines.iter().map(|line| format!("  {}\n", printable(line.as_bytes()))).collect()
}
