//! A block store. The server maps one file for each block and hands out handles by RPC. Clients
//! then read and write the blocks one-sidedly.
//!
//! `cargo run --release --example block_store -- [URL]` fills a store, kills it, starts it again
//! and checks every byte. `block_store --serve URL DIRECTORY` runs a store until its input ends.

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use netio::remote::{Access, Exposed, Outcome, RegionHandle};
use netio::rpc::Client;
use netio::{Config, Handle, Region};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(60);
const BLOCK_SIZE: usize = 1 << 20;
const BLOCKS: u8 = 8;

/// Both methods take a block's number, in one byte. This one makes the block if it is new, and
/// replies with its handle.
const OPEN: u16 = 1;
/// Replies once the block is on the disk.
const SYNC: u16 = 2;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [] => demonstrate("tcp://127.0.0.1:0"),
        [url] if !url.starts_with('-') => demonstrate(url),
        [role, url, directory] if role == "--serve" => serve(url, directory.into()),
        _ => Err("usage: block_store [URL] | --serve URL DIRECTORY".into()),
    }
}

struct Store {
    net: Handle,
    directory: PathBuf,
    blocks: HashMap<u8, (File, Exposed)>,
}

impl Store {
    fn answer(&mut self, method: u16, block: u8) -> Result<Vec<u8>> {
        if method == SYNC {
            self.blocks.get(&block).ok_or("the block is not open")?.0.sync_all()?;
            File::open(&self.directory)?.sync_all()?;
            return Ok(Vec::new());
        }
        if !self.blocks.contains_key(&block) {
            let path = self.directory.join(format!("{block}.block"));
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            // Writing to a hole in a mapped file would raise SIGBUS on a full disk.
            rustix::fs::fallocate(
                &file,
                rustix::fs::FallocateFlags::empty(),
                0,
                BLOCK_SIZE as u64,
            )?;
            // SAFETY: the directory is locked, and each of its files is mapped once.
            let region = unsafe { Region::map_file(&file, true) }?;
            self.blocks.insert(block, (file, self.net.expose(region, Access::ReadWrite)?));
        }
        Ok(self.blocks[&block].1.handle().to_bytes().into())
    }
}

fn serve(url: &str, directory: PathBuf) -> Result {
    fs::create_dir_all(&directory)?;
    let lock = File::open(&directory)?;
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive)
        .map_err(|cause| format!("another store may be using {}: {cause}", directory.display()))?;

    // The disk can block, so calls are answered on a thread other than the reactor's.
    let (net, (queue, calls)) = (netio::start(Config::default())?, mpsc::channel());
    let listener = net.rpc_server(url, move |call| match (call.method(), call.payload()) {
        (method @ (OPEN | SYNC), &[block]) => drop(queue.send((method, block, call.defer()))),
        (OPEN | SYNC, _) => call.fail(1, "a block's number is one byte"),
        _ => call.unknown_method(),
    })?;
    let mut store = Store { net: net.handle(), directory, blocks: HashMap::new() };
    std::thread::spawn(move || {
        for (method, block, responder) in calls {
            match store.answer(method, block) {
                Ok(reply) => responder.reply(&reply),
                Err(error) => responder.fail(2, error),
            }
        }
    });
    println!("{}", listener.address());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(net.shutdown(PATIENCE)?)
}

/// Starts a store in another process. It ends when its input does.
fn start_store(net: &Handle, url: &str, directory: &Path) -> Result<(Child, Client)> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--serve", url]).arg(directory);
    let mut store = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(store.stdout.take().ok_or("the store has no output")?);
    let address = output.lines().next().ok_or("the store did not start")??;
    Ok((store, net.rpc_client(address, 16)?))
}

fn open(client: &Client, block: u8) -> Result<RegionHandle> {
    Ok(RegionHandle::from_bytes(&client.call(OPEN, &[block], PATIENCE)?)?)
}

fn contents(block: u8) -> impl Iterator<Item = u8> {
    (0..BLOCK_SIZE as u32).map(move |at| (at.wrapping_mul(2_654_435_761) >> 24) as u8 ^ block)
}

fn demonstrate(url: &str) -> Result {
    let (net, directory) = (netio::start(Config::default())?, tempfile::tempdir()?);
    let mut buffer = Region::new(BLOCK_SIZE)?;

    let (mut store, client) = start_store(&net, url, directory.path())?;
    for block in 0..BLOCKS {
        buffer.as_mut_slice()?.iter_mut().zip(contents(block)).for_each(|(to, byte)| *to = byte);
        let mut write = client.peer().write(&open(&client, block)?, 0, buffer.span(..)?);
        write.wait(PATIENCE)?.into_result()?;
        client.call(SYNC, &[block], PATIENCE)?;
    }
    let stale = open(&client, 0)?;
    client.close(PATIENCE)?;
    store.kill()?;
    store.wait()?;

    let (mut store, client) = start_store(&net, url, directory.path())?;
    match client.peer().write(&stale, 0, buffer.span(..)?).wait(PATIENCE)? {
        Outcome::Refused(error) => println!("a handle from before the restart: {error}"),
        outcome => return Err(format!("a stale handle was not refused: {outcome:?}").into()),
    }
    for block in 0..BLOCKS {
        let outcome;
        (outcome, buffer) =
            client.peer().read(&open(&client, block)?, 0, buffer, ..).wait(PATIENCE)?;
        outcome.into_result()?;
        if !buffer.as_slice().iter().copied().eq(contents(block)) {
            return Err(format!("block {block} has changed").into());
        }
    }
    let counters = client.peer().counters();
    client.close(PATIENCE)?;
    if !store.wait()?.success() {
        return Err("the store failed".into());
    }
    let (read, direct) = (counters.read_bytes, counters.direct_bytes);
    println!(
        "{BLOCKS} blocks survived a restart: {read} bytes checked, {direct} of them read directly"
    );
    Ok(())
}
