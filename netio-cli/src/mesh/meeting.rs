//! How the ranks find rank 0, which leaves its URL in a file until all have come.
//!
//! A mesh that was killed leaves its file behind. So the others keep reading the file while they
//! dial, and change over when rank 0 has replaced it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use netio::{Address, Sender};
use rustix::fs::{Mode, OFlags};

use super::launch::address_of;
use super::node::Node;
use crate::console;
use crate::failure::{Failure, Result, TICK};

const FILE: &str = "mesh-rank-0.url";
const LONGEST_URL: u64 = 1024;

pub fn meet(node: &mut Node<'_>, directory: &Path, own_url: &str) -> Result {
    let path = directory.join(FILE);
    if node.rank.own > 0 {
        return join(node, &path);
    }
    let draft = directory.join(format!(".{FILE}.{}", std::process::id()));
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&draft, format!("{own_url}\n")))
        .and_then(|()| fs::rename(&draft, &path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .map_err(Failure::during("write", path.display()))?;
    let met = node.wait_for_members();
    let _ = fs::remove_file(&path);
    met
}

fn read_address(path: &Path, own: &Address) -> io::Result<Address> {
    // Without NONBLOCK, a named pipe of that name would never open.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let text = io::read_to_string(file.take(LONGEST_URL))?;
    let is_url =
        |url: &&str| url.contains("://") && url.bytes().all(|byte| byte.is_ascii_graphic());
    let url = text.strip_suffix('\n').filter(is_url).ok_or(io::Error::other("it holds no URL"))?;
    address_of(url, own).map_err(io::Error::other)
}

fn join(node: &mut Node<'_>, path: &Path) -> Result {
    let (started, name) = (Instant::now(), path.display());
    let (mut link, mut warned) = (None::<Sender>, false);
    let mut trouble = format!("{name} did not appear");
    while started.elapsed() < node.session.config.connect_timeout {
        match read_address(path, node.address()) {
            Ok(address) if link.as_ref().is_none_or(|link| *link.peer().address() != address) => {
                link.take().inspect(|old| old.peer().start_close(Duration::ZERO));
                trouble = format!("{address}, which is in {name}, did not answer");
                link = node
                    .dial_leader(&address)
                    .inspect_err(|error| trouble = error.to_string())
                    .ok();
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound && !warned => {
                console::warn(format_args!("skipping {name}: {error}"));
                (warned, trouble) = (true, format!("{name} was not replaced"));
            }
            _ => {}
        }
        let next_look = Instant::now() + TICK;
        while Instant::now() < next_look {
            if let Some(link) = link.take_if(|link| link.peer().max_message().is_some()) {
                node.follow(link);
                return Ok(());
            }
            node.turn()?;
        }
        if let Some(error) = link.as_ref().and_then(|link| link.peer().error()) {
            (link, trouble) = (None, error.to_string());
        }
    }
    Err(Failure::new(format_args!(
        "cannot find rank 0: {trouble}; check that every rank sees this folder, or raise \
         --connect-timeout if they start far apart"
    )))
}
