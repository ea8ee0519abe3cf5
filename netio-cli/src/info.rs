//! `netio info`: what this host can do.

use std::fmt::Write as _;
use std::io::{self, Write as _};

use bytesize::ByteSize;
use netio::Scheme;
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::session::Session;

/// The number after `name` in /proc/meminfo.
fn memory_figure(meminfo: &str, name: &str) -> u64 {
    let rest = meminfo.lines().find_map(|line| line.strip_prefix(name));
    rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

pub fn run(session: &Session) -> Result {
    let (version, libfabric) = (env!("CARGO_PKG_VERSION"), netio::libfabric_version());
    let schemes = netio::schemes();
    let [locked, files] = [Resource::Memlock, Resource::Nofile].map(|of| getrlimit(of).current);
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let [huge, huge_free, huge_kib] = ["HugePages_Total:", "HugePages_Free:", "Hugepagesize:"]
        .map(|name| memory_figure(&meminfo, name));

    if session.options.reporting.json {
        let describe = |Scheme { name, provider, .. }: &Scheme| match provider {
            Ok(provider) => json!({"scheme": name, "usable": true, "provider": provider}),
            Err(why) => json!({"scheme": name, "usable": false, "reason": why.to_string()}),
        };
        let limits = json!({
            "locked_memory": locked, "descriptors": files,
            "huge_pages": huge, "huge_pages_free": huge_free, "huge_page_size": huge_kib << 10,
        });
        let summary = &session.summary;
        summary.set("version", version);
        summary.set("libfabric", libfabric.ok());
        summary.set("schemes", schemes.iter().map(describe).collect::<Value>());
        summary.set("limits", limits);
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
    let locked = locked.map_or("unlimited".into(), |bytes| ByteSize(bytes).to_string());
    let files = files.map_or("unlimited".into(), |count| count.to_string());
    text += &format!("\nLimits\n  locked memory     {locked} (ulimit -l)\n");
    text += &format!("  descriptors       {files} (ulimit -n)\n");
    let size = ByteSize(huge_kib << 10);
    text +=
        &format!("  huge pages        {huge_free} of {huge} free, {size} each (vm.nr_hugepages)\n");
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(Failure::during("write to", "stdout")),
    }
}
