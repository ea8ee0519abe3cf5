//! `netio perf mesh`: all-to-all traffic between processes that a site's launcher starts.
//!
//! Each rank joins rank 0, learns the others' addresses from it, and opens a link to each of them.
//! All then send one round that is compared byte by byte, and a second that is timed.

mod host;
mod launch;
mod meeting;
mod node;
mod plot;
mod report;
mod traffic;

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use netio_cli::{parse_size, parse_time};

use crate::failure::{Failure, Result};
use crate::files::{self, Access};
use crate::session::Session;
use host::Host;
use launch::Rank;
use node::Node;
use report::Report;
use traffic::Plan;

pub const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 netio perf mesh 127.0.0.1:0 --directory /tmp/mesh
  srun -N 16 netio perf mesh 'ofi+verbs://{host}-ib:0' --directory ~/mesh --json --plot mesh.svg";

#[derive(Args)]
pub struct Mesh {
    /// Where each rank listens; {host} stands for its host's name, and port 0 picks a free one
    url: String,
    /// Where the ranks meet: a folder that all of them see, and no other mesh is using
    #[arg(long, value_name = "DIR")]
    directory: PathBuf,
    /// This process's number, from 0 [default: from Open MPI, PMI or Slurm]
    #[arg(long, value_name = "R", requires = "ranks")]
    rank: Option<usize>,
    /// How many processes there are
    #[arg(long, value_name = "N", requires = "rank")]
    ranks: Option<usize>,
    /// The size of each message
    #[arg(long, value_parser = parse_size, default_value = "64KiB")]
    size: usize,
    /// How long to measure
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "2s")]
    duration: Duration,
    /// Send from a region rather than copying into pages
    #[arg(long)]
    zero_copy: bool,
    /// Keep the library's default wait mode, which a mesh does anyway
    #[arg(long)]
    defaults: bool,
    /// Have rank 0 draw the matrix of rates as SVG
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl Mesh {
    pub fn run(&self, session: &Session) -> Result {
        let rank = Rank::find(self.rank.zip(self.ranks), &session.config)?;
        let plan = Plan { size: self.size, duration: self.duration, zero_copy: self.zero_copy };
        plan.check(&session.config)?;
        session.summary.set("rank", rank.own);
        if rank.own > 0 && self.rank.is_none() {
            // A launcher merges every rank's stdout, where a script expects one object.
            session.summary.omit_json();
        }
        if let Some(path) = self.plot.as_ref().filter(|_| rank.own == 0) {
            // A wrong path should not first show after the measurement.
            files::claim(path, Access::Write, "--plot")?;
            let opened = File::options().append(true).create(true).open(path);
            opened.map_err(Failure::during("write", path.display()))?;
        }
        let address = launch::own_address(&self.url, rank)?;
        let host = Host::describe(address.scheme());
        let mut node = Node::listen(&address, rank, session)?;
        let monitor = session.announce(&node.handle(), Some(node.address()))?;
        let host = Host { address: launch::url_for_others(node.address()), ..host };
        let measured = self.measure(&mut node, host, plan);
        node.close(measured.as_ref().err(), &monitor);
        if let Some(report) = measured? {
            report.print(address.scheme(), session)?;
            if let Some(path) = &self.plot {
                let svg = plot::draw(&report).map_err(Failure::during("draw", path.display()))?;
                fs::write(path, svg).map_err(Failure::during("write", path.display()))?;
            }
        }
        monitor.finish()
    }

    /// Only rank 0 gets the report. Its plan holds for all.
    fn measure(&self, node: &mut Node<'_>, host: Host, plan: Plan) -> Result<Option<Report>> {
        meeting::meet(node, &self.directory, &host.address)?;
        let hosts = node.gather(host)?;
        let addresses = Vec::from_iter(hosts.iter().map(|host| host.address.clone()));
        let (addresses, plan) = node.broadcast((addresses, plan))?;
        node.connect_all(&addresses, plan)?;
        node.barrier()?;
        node.send_checked_round()?;
        node.barrier()?;
        let own = node.send_timed_round()?;
        let results = node.gather(own)?;
        node.broadcast(())?;
        (node.rank.own == 0).then(|| Report::new(plan, hosts, results)).transpose()
    }
}
