//! Three processes form a group. A buffer migrates from rank 0 to 1 to 2, and each owner adds 1 to
//! every byte. Rank 0 then reads it back and checks it.
//!
//! `cargo run --release --example group -- [URL]`, where URL has port 0 or is a name on `ofi+shm`.
//! Or start each member yourself, in any order, with `--rank N URL URL URL`.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use netio::group::{Buffer, GroupEvent, Membership, Registered};
use netio::remote::Access;
use netio::{Address, Config, Region};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const GROUP: u64 = 42;
const BUFFER: u64 = 7;
const SIZE: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [] => launch("tcp://127.0.0.1:0"),
        [url] => launch(url),
        [flag, rank, urls @ ..] if flag == "--rank" && urls.len() == 3 => {
            member(rank.parse()?, urls)
        }
        _ => Err("usage: group [URL | --rank N URL URL URL]".into()),
    }
}

/// Members can start in any order. Here they start by rank, only so that each can take any free
/// port and the next can be told which.
fn launch(url: &str) -> Result {
    let named = url.parse::<Address>()?.name().is_ok();
    let mut urls = [0, 1, 2].map(|rank| if named { format!("{url}-{rank}") } else { url.into() });
    let mut members = Vec::new();
    for rank in 0..3 {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--rank", &rank.to_string()]).args(&urls).stdout(Stdio::piped());
        let mut member = command.spawn()?;
        let output = BufReader::new(member.stdout.take().ok_or("no pipe")?);
        urls[rank] = output.lines().next().ok_or("a member could not start")??;
        members.push(member);
    }
    for mut member in members {
        if !member.wait()?.success() {
            return Err("a member failed".into());
        }
    }
    println!("a buffer of {SIZE} bytes migrated through 3 members");
    Ok(())
}

fn member(rank: u32, urls: &[String]) -> Result {
    let net = netio::start(Config::default())?;
    let (group, events) = net.join_group(Membership::new(GROUP, rank, urls)?)?;
    println!("{}", group.address());
    // Members that are not here yet learn of the buffer when they join.
    let own = |mut region: Region| -> Result<Registered> {
        region.as_mut_slice()?.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
        eprintln!("rank {rank} owns the buffer");
        Ok(group.register(BUFFER, net.expose(region, Access::Read)?)?)
    };
    let mut owned = None;
    if rank == 0 {
        let mut region = Region::new(SIZE)?;
        region.as_mut_slice()?.iter_mut().zip(pattern(0)).for_each(|(byte, new)| *byte = new);
        owned = Some(own(region)?);
    }

    // Rank 0 lets go of the buffer and checks it, rank 1 lets go, and rank 2 hears the verdict.
    let mut steps_left = if rank == 0 { 2 } else { 1 };
    while steps_left > 0 {
        match events.recv(PATIENCE)? {
            GroupEvent::Registered(buffer) if buffer.rank + 1 == rank => {
                owned = Some(own(pull(&buffer)?)?)
            }
            // The next owner has its copy.
            GroupEvent::Registered(buffer) if buffer.rank == rank + 1 => {
                owned.take().ok_or("we never owned it")?.unregister().wait(PATIENCE)?;
                eprintln!("rank {rank} has let it go");
                steps_left -= 1;
            }
            GroupEvent::Registered(buffer) if rank == 0 => {
                if !pull(&buffer)?.as_slice().iter().copied().eq(pattern(3)) {
                    return Err("the buffer has changed on its way".into());
                }
                eprintln!("rank 0 has read {SIZE} bytes back from rank 2, and they are right");
                group.push(buffer.rank, 0, b"checked", PATIENCE)?;
                steps_left -= 1;
            }
            GroupEvent::Page { .. } => steps_left -= 1,
            GroupEvent::Left { error: Some(error), .. } | GroupEvent::Refused { error, .. } => {
                return Err(error.into());
            }
            _ => {}
        }
    }
    Ok(group.close(PATIENCE)?)
}

fn pull(buffer: &Buffer) -> Result<Region> {
    let into = Region::new(buffer.handle.len().try_into()?)?;
    let (outcome, region) = buffer.owner.read(&buffer.handle, 0, into, ..).wait(PATIENCE)?;
    Ok(outcome.into_result().map(|()| region)?)
}

/// The buffer's bytes after so many owners.
fn pattern(owners: u8) -> impl Iterator<Item = u8> {
    (0..SIZE).map(move |at| ((at % 251) as u8).wrapping_add(owners))
}
