//! Peers on `shm://` that die, damage their ring, lack memory or belong to someone else.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use netio::{Config, ErrorKind, Event};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{mappings, only_native};
use crate::harness::*;

#[test]
fn a_death_in_the_middle_of_a_stream_is_seen_without_a_timeout(on: &Scheme) {
    only_native(on);
    fn patient() -> Config {
        config_with(|config| config.peer_timeout = Duration::from_secs(3600))
    }
    let mut other = on.pair(patient());
    let receiver = other.far.receiver(on.url()).unwrap();
    let source = on.spawn(receiver.address(), |on, address| {
        let net = on.start(patient());
        let mut sender = net.sender(address).unwrap();
        (0..u64::MAX).for_each(|number| Way::ZeroCopy.send(&mut sender, number, 200 * KIB));
    });
    let mut next = 0;
    while next < 20 {
        check_page(&next_page(&receiver), &mut next, |_| 200 * KIB);
    }
    source.kill();
    let (_, error) = until_end(&receiver, |page| check_page(&page, &mut next, |_| 200 * KIB));
    check_error(&error.unwrap(), ErrorKind::PeerLost, &["has ended"]);
    pass_one(&mut other.sender, &other.receiver, 0);
}

#[test]
fn a_peer_that_scribbles_on_its_ring_ends_only_its_own_link(on: &Scheme) {
    only_native(on);
    let mut other = on.pair(config());
    let receiver = other.far.receiver(on.url()).unwrap();
    let _scribbler = on.spawn(receiver.address(), |on, address| {
        let mut reactor = on.reactor(config());
        let sender = reactor.sender(address).unwrap();
        while !sender.peer().is_open() {
            reactor.poll(millis(10));
        }
        for (range, rights) in mappings("self", "netio-ring") {
            let (start, len) =
                (std::ptr::with_exposed_provenance_mut::<u8>(range.start), range.len());
            // SAFETY: the library only copies from these bytes, and it is not running.
            unsafe {
                match &*rights {
                    "rw-s" => start.write_bytes(0xff, len),
                    _ => assert_eq!(libc::mprotect(start.cast(), len, libc::PROT_WRITE), -1),
                }
            }
        }
        hear();
    });
    let (_, error) = until_end(&receiver, |page| panic!("{page:?}"));
    check_error(&error.unwrap(), ErrorKind::Protocol, &["ring"]);
    pass_one(&mut other.sender, &other.receiver, 0);
}

/// Makes it impossible to allocate a memory file of more than `bytes`.
fn limit_files(bytes: u64) {
    let limit = Rlimit { current: Some(bytes), ..getrlimit(Resource::Fsize) };
    setrlimit(Resource::Fsize, limit).unwrap();
}

#[test]
fn a_lack_of_memory_refuses_new_links_and_leaves_old_ones_on_their_small_rings(on: &Scheme) {
    only_native(on);
    let mut short = on.spawn("", |on, _| {
        let mut link = on.pair(config());
        limit_files(0);
        let error = link.near.sender(link.receiver.address()).unwrap_err();
        check_error(&error, ErrorKind::OutOfResources, &["shared memory"]);
        Way::Copied.send(&mut link.sender, 0, 2 * MIB);
        check_messages(&link.receiver, 0, 1, |_| 2 * MIB);
        say(link.receiver.address());
        hear();
    });
    let net = on.start(config_with(|config| config.connect_timeout = millis(1000)));
    let address = short.hear();
    eventually("the dialer is told why", || {
        let error = net.sender(&address).unwrap().peer().wait_connected(patience()).unwrap_err();
        error.to_string().contains("the listener has no memory")
    });
    short.tell("");
    short.finish();
}

#[test]
fn another_user_links_only_if_the_listener_allows_a_group_of_theirs(on: &Scheme) {
    only_native(on);
    only_if(rustix::process::geteuid().is_root(), "root, who can become other users");
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let path = folder.path().display();
    let listener = on.spawn(&path, |on, folder| {
        become_user(60_001, 60_000);
        let nets = [None, Some(60_000)].map(|group| on.start(within(folder, group)));
        let _private = nets[0].listen("shm://private", |event| panic!("{event:?}")).unwrap();
        let receiver = nets[1].receiver("shm://group").unwrap();
        say("listening");
        assert!(matches!(receiver.next_event(), Event::Connected(_)));
        assert_eq!(check_stream(&receiver, |_| 64), 1);
        hear();
    });
    listener.hear();
    for (user, group) in [(0, 0), (60_002, 60_002), (60_002, 60_000)] {
        let dialer = on.spawn(format_args!("{user} {group} {path}"), |on, order| {
            let [user, group, folder] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            become_user(user.parse().unwrap(), group.parse().unwrap());
            let mut brief = within(folder, None);
            brief.connect_timeout = millis(100);
            let net = on.start(brief);
            for url in
                ["shm://private", "shm://group"].iter().take(if group == "60000" { 1 } else { 2 })
            {
                let linked = net.sender(url).and_then(|it| it.peer().wait_connected(patience()));
                assert!(linked.unwrap_err().to_string().contains("shm_group"));
            }
            if group == "60000" {
                let net = on.start(within(folder, None));
                send_stream(&mut net.sender("shm://group").unwrap(), 1, |_| 64);
            }
        });
        dialer.finish();
    }
    listener.finish();
}

fn within(folder: &str, group: Option<u32>) -> Config {
    config_with(|config| (config.shm_directory, config.shm_group) = (folder.into(), group))
}

fn become_user(user: u32, group: u32) {
    // SAFETY: these calls touch no memory.
    let statuses =
        unsafe { [libc::setgroups(0, std::ptr::null()), libc::setgid(group), libc::setuid(user)] };
    assert_eq!(statuses, [0; 3]);
}
