//! `netio info`: what this host can do.

use std::fmt::Write as _;

use bytesize::ByteSize;
use netio::Scheme;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use serde_json::{Value, json};

use crate::console;
use crate::failure::Result;
use crate::session::Session;

/// The number after `name` in /proc/meminfo.
fn memory_figure(meminfo: &str, name: &str) -> u64 {
    let rest = meminfo.lines().find_map(|line| line.strip_prefix(name));
    rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

/// The limits that this process runs under.
#[derive(Serialize)]
pub struct Limits {
    locked_memory: Option<u64>,
    descriptors: Option<u64>,
    huge_pages: u64,
    huge_pages_free: u64,
    huge_page_size: u64,
}

impl Limits {
    pub fn read() -> Limits {
        let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        Limits {
            locked_memory: getrlimit(Resource::Memlock).current,
            descriptors: getrlimit(Resource::Nofile).current,
            huge_pages: memory_figure(&meminfo, "HugePages_Total:"),
            huge_pages_free: memory_figure(&meminfo, "HugePages_Free:"),
            huge_page_size: memory_figure(&meminfo, "Hugepagesize:") << 10,
        }
    }
}

pub fn run(session: &Session) -> Result {
    let (version, libfabric) = (env!("CARGO_PKG_VERSION"), netio::libfabric_version());
    let (schemes, limits) = (netio::schemes(), Limits::read());

    if session.options.reporting.json {
        let describe = |Scheme { name, provider, .. }: &Scheme| match provider {
            Ok(provider) => json!({"scheme": name, "usable": true, "provider": provider}),
            Err(why) => json!({"scheme": name, "usable": false, "reason": why.to_string()}),
        };
        let summary = &session.summary;
        summary.set("version", version);
        summary.set("libfabric", libfabric.ok());
        summary.set("schemes", schemes.iter().map(describe).collect::<Value>());
        summary.set("limits", json!(limits));
        return Ok(());
    }

    let libfabric = libfabric.unwrap_or_else(|why| format!("not usable: {why}"));
    let mut text = format!("netio {version}\nlibfabric {libfabric}\n\nSchemes\n");
    for Scheme { name, provider, .. } in &schemes {
        let scheme = format!("{name}://");
        let _ = match provider {
            Ok(provider) => writeln!(text, "  {scheme:<17} yes  {provider}"),
            Err(why) => writeln!(text, "  {scheme:<17} no   {why}"),
        };
    }
    let locked =
        limits.locked_memory.map_or("unlimited".into(), |bytes| ByteSize(bytes).to_string());
    let files = limits.descriptors.map_or("unlimited".into(), |count| count.to_string());
    text += &format!("\nLimits\n  locked memory     {locked} (ulimit -l)\n");
    text += &format!("  descriptors       {files} (ulimit -n)\n");
    let (huge, huge_free) = (limits.huge_pages, limits.huge_pages_free);
    let size = ByteSize(limits.huge_page_size);
    text +=
        &format!("  huge pages        {huge_free} of {huge} free, {size} each (vm.nr_hugepages)\n");
    console::print_result(&text)
}
