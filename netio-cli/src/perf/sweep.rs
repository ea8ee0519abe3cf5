//! Streams and round trips over a range of sizes, as a table, CSV and a plot.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use netio::Address;
use netio_cli::{parse_size, parse_time};

use super::local::{Place, Server};
use super::measure;
use super::plan::{Job, Load, Plan};
use super::plot::{self, Row};
use crate::console;
use crate::failure::{Failure, Result};
use crate::session::Session;

/// From this size on, streams are sent zero-copy.
const ZERO_COPY_FROM: usize = 16 << 10;

#[derive(Args)]
pub struct Sweep {
    /// Where each `netio perf serve` listens, or with --local where it should
    #[arg(required = true)]
    urls: Vec<Address>,
    #[command(flatten)]
    place: Place,
    /// The message sizes
    #[arg(long, value_delimiter = ',', value_parser = parse_size, default_value = "64,256,1k,4k,16k,64k,256k,1024k,4096k")]
    sizes: Vec<usize>,
    /// How long to measure each point
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "500ms")]
    duration: Duration,
    /// Write the table as CSV too
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Draw the table as SVG too
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl Sweep {
    pub fn run(&self, session: &Session) -> Result {
        // A wrong path should not first show after minutes of measuring.
        let create = |path: &PathBuf| {
            File::create(path)
                .map_err(Failure::during("write", path.display()))
                .map(|file| (file, path.clone()))
        };
        let (csv, picture) = (
            self.csv.as_ref().map(create).transpose()?,
            self.plot.as_ref().map(create).transpose()?,
        );
        let mut sweeps = Vec::new();
        let swept = self.urls.iter().try_for_each(|url| {
            sweeps.push(Vec::new());
            self.sweep(url, session, sweeps.last_mut().expect("one was just added"))
        });
        let rows: Vec<&Row> = sweeps.iter().flatten().collect();
        session.summary.set("rows", serde_json::json!(rows));
        if let Some((mut file, path)) = csv {
            write_csv(&mut file, &rows).map_err(Failure::during("write", path.display()))?;
        }
        if let Some((mut file, path)) = picture.filter(|_| !rows.is_empty()) {
            let svg = plot::draw(&sweeps).map_err(Failure::during("draw", path.display()))?;
            file.write_all(svg.as_bytes()).map_err(Failure::during("write", path.display()))?;
        }
        swept
    }

    fn sweep(&self, url: &Address, session: &Session, rows: &mut Vec<Row>) -> Result {
        let server = Server::find(url, &self.place, session)?;
        let show = |line: String| match session.options.reporting.json {
            true => console::say(line),
            false => drop(writeln!(io::stdout(), "{line}")),
        };
        show(format!(
            "{:<14} {:>10} {:>14} {:>9} {:>12} {:>12}",
            url.scheme(),
            "size",
            "messages/s",
            "Gb/s",
            "rtt p50 us",
            "rtt p99 us"
        ));
        for &size in &self.sizes {
            let zero_copy = size >= ZERO_COPY_FROM;
            let load = Load {
                size,
                max_size: None,
                rate: None,
                duration: self.duration,
                zero_copy,
                links: 1,
                tags: 1,
                depth: None,
                defaults: false,
                worker: false,
            };
            let run = |job| measure(&server, &Plan::new(job, &load, session)?, session);
            let messages_per_s = run(Job::Stream)?.rate();
            let [rtt_p50_us, rtt_p99_us, _] = run(Job::Pingpong)?.rtt_us.unwrap_or_default();
            let bytes_per_s = messages_per_s * size as f64;
            let (how, bytes) = (
                if zero_copy { "zero-copy" } else { "buffered" },
                ByteSize(size as u64).to_string(),
            );
            show(format!(
                "  {how:<12} {bytes:>10} {messages_per_s:>14.0} {:>9.2} {rtt_p50_us:>12.2} {rtt_p99_us:>12.2}",
                bytes_per_s * 8e-9
            ));
            rows.push(Row {
                provider: url.scheme().into(),
                size,
                zero_copy,
                messages_per_s,
                bytes_per_s,
                rtt_p50_us,
                rtt_p99_us,
            });
        }
        Ok(())
    }
}

fn write_csv(out: &mut impl Write, rows: &[&Row]) -> io::Result<()> {
    writeln!(out, "provider,size,zero_copy,messages_per_s,bytes_per_s,rtt_p50_us,rtt_p99_us")?;
    for Row { provider, size, zero_copy, messages_per_s, bytes_per_s, rtt_p50_us, rtt_p99_us } in
        rows
    {
        writeln!(
            out,
            "{provider},{size},{zero_copy},{messages_per_s:.0},{bytes_per_s:.0},{rtt_p50_us:.2},{rtt_p99_us:.2}"
        )?;
    }
    Ok(())
}
