//! One end of RPC, remote memory or a group. `scripts/compatibility` builds this against the
//! release and against today's library, and links the two. So it may use only the released API.
//!
//! Usage: `peer rpc|remote|group URL [ADDRESS]`. Without `ADDRESS` it listens at `URL`. With it,
//! it reaches the peer that listens there.

use std::time::Duration;

use netio::group::{GroupEvent, Membership};
use netio::remote::{Access, RegionHandle};
use netio::{Config, Event, Handle, Peer, Region, Result};

const PATIENCE: Duration = Duration::from_secs(30);
/// More than a page.
const LARGE: usize = 300_001;
const REVERSE: u16 = 1;
const FAIL: u16 = 0x1234;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let net = netio::start(Config::default())?;
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["rpc", url] => serve_calls(&net, url),
        ["rpc", _, address] => call(&net, address),
        ["remote", url] => expose(&net, url),
        ["remote", _, address] => read_and_write(&net, address),
        // Rank 0 reaches out to nobody, so it need not know where rank 1 is.
        ["group", url] => take_part(&net, 0, [url, &url.replace("shm://", "shm://other-")]),
        ["group", url, address] => take_part(&net, 1, [address, url]),
        _ => panic!("usage: peer rpc|remote|group URL [ADDRESS]"),
    }
}

fn pattern(seed: u32, len: usize) -> Vec<u8> {
    (seed as usize..).take(len).map(|index| (index % 251) as u8).collect()
}

fn region(seed: u32) -> Result<Region> {
    let mut region = Region::new(LARGE)?;
    region.as_mut_slice()?.copy_from_slice(&pattern(seed, LARGE));
    Ok(region)
}

fn check_remote(owner: &Peer, handle: &RegionHandle, seed: u32) -> Result<()> {
    let (outcome, copy) = owner.read(handle, 5, Region::new(LARGE - 5)?, ..).wait(PATIENCE)?;
    outcome.into_result()?;
    assert!(copy.as_slice() == &pattern(seed, LARGE)[5..], "the bytes that were read differ");
    Ok(())
}

/// Serves until stdin ends.
fn serve_calls(net: &Handle, url: &str) -> Result<()> {
    let server = net.rpc_server(url, |call| match (call.method(), call.payload()) {
        (REVERSE, bytes) => call.reply(&Vec::from_iter(bytes.iter().rev().copied())),
        (FAIL, _) => call.fail(22, "as asked"),
        _ => call.unknown_method(),
    })?;
    eprintln!("listening on {}", server.address());
    std::io::stdin().lines().for_each(drop);
    Ok(())
}

fn call(net: &Handle, address: &str) -> Result<()> {
    let client = net.rpc_client(address, 4)?;
    for len in [0, 1, 64, 5000, LARGE] {
        let request = pattern(0, len);
        let reply = client.call(REVERSE, &request, PATIENCE)?;
        assert!(reply.iter().eq(request.iter().rev()), "the reply of {len} bytes differs");
    }
    let failure = client.call(FAIL, b"", PATIENCE).unwrap_err();
    assert_eq!(failure.remote_code(), Some(22));
    assert!(failure.to_string().contains("as asked"), "{failure}");
    let unknown = client.call(99, b"", PATIENCE).unwrap_err();
    assert_eq!(unknown.kind(), netio::ErrorKind::UnknownMethod, "{unknown}");
    client.close(PATIENCE).map(drop)
}

fn expose(net: &Handle, url: &str) -> Result<()> {
    let receiver = net.receiver(url)?;
    let exposed = net.expose(region(1)?, Access::ReadWrite)?;
    eprintln!("listening on {}", receiver.address());
    let Event::Connected(peer) = receiver.recv(PATIENCE)? else { panic!("expected a peer") };
    let mut sender = peer.sender()?;
    sender.send(0, &exposed.handle().to_bytes(), PATIENCE)?;
    loop {
        match receiver.recv(PATIENCE)? {
            Event::Closed(..) => break,
            Event::Lost(_, _, error) => return Err(error),
            _ => {}
        }
    }
    let expected = [pattern(1, 3), pattern(2, LARGE - 3)].concat();
    assert!(exposed.revoke().wait(PATIENCE)?.as_slice() == expected, "the written bytes differ");
    Ok(())
}

fn read_and_write(net: &Handle, address: &str) -> Result<()> {
    let (feed, events) = net.inbox();
    let mut link = net.connect(address, feed)?;
    let handle = loop {
        if let Event::Page(page) = events.recv(PATIENCE)? {
            break RegionHandle::from_bytes(page.payload())?;
        }
    };
    assert_eq!((handle.len(), handle.access()), (LARGE as u64, Access::ReadWrite));
    check_remote(link.peer(), &handle, 1)?;
    link.peer().write(&handle, 3, region(2)?.span(..LARGE - 3)?).wait(PATIENCE)?.into_result()?;
    link.close(PATIENCE).map(drop)
}

/// Each member reads the other's buffer, and then says so.
fn take_part(net: &Handle, rank: u32, addresses: [&str; 2]) -> Result<()> {
    let (group, events) = net.join_group(Membership::new(42, rank, addresses)?)?;
    eprintln!("listening on {}", group.address());
    let _shared = group.register(7, net.expose(region(rank)?, Access::Read)?)?;
    let (other, mut has_read, mut was_read) = (1 - rank, false, false);
    while !(has_read && was_read) {
        match events.recv(PATIENCE)? {
            GroupEvent::Registered(buffer) => {
                assert_eq!((buffer.rank, buffer.id), (other, 7));
                check_remote(&buffer.owner, &buffer.handle, other)?;
                group.push(other, 9, &pattern(rank, 5000), PATIENCE)?;
                has_read = true;
            }
            GroupEvent::Page { rank, page, .. } => {
                let message = page.iter().next().unwrap();
                assert_eq!((rank, message.tag, message.data), (other, 9, &*pattern(other, 5000)));
                was_read = true;
            }
            GroupEvent::Left { error: Some(error), .. } | GroupEvent::Refused { error, .. } => {
                return Err(error);
            }
            _ => {}
        }
    }
    group.close(PATIENCE)
}
