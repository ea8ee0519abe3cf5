//! Containers, and a `/dev/shm` that is small and full.

use std::io::Write;
use std::process::Command;
use std::{env, fs};

use netio::ErrorKind;
use rustix::thread::UnshareFlags;

use super::{lend, only_native, shared};
use crate::harness::*;
use crate::isolated::{enter_namespaces, execute};

fn require_private_mounts() {
    let script = ["--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", "/dev/shm"];
    if !Command::new("unshare").args(script).output().is_ok_and(|it| it.status.success()) {
        skip("there is no private /dev/shm");
    }
}

/// Gives this process a `/dev/shm` of its own, as small as Docker's.
fn enter_container(more: UnshareFlags) {
    enter_namespaces(UnshareFlags::NEWNS | more);
    execute("mount -t tmpfs -o size=64m none /dev/shm");
}

#[test]
fn containers_that_share_only_a_folder_lend_to_each_other(on: &Scheme) {
    only_native(on);
    require_private_mounts();
    // The folder's path is too long for a socket's address.
    let folder = tempfile::Builder::new().prefix(&"long".repeat(30)).tempdir().unwrap();
    let inside = on.spawn(folder.path().display(), |on, folder| {
        enter_container(UnshareFlags::NEWNET | UnshareFlags::NEWIPC);
        let net = on.start(config_with(|config| config.shm_directory = folder.into()));
        let mut sender = net.sender("shm://camera").unwrap();
        lend(&mut sender, 0, &shared(0, MIB));
        sender.close(patience()).unwrap();
    });
    let net = on.start(config_with(|config| config.shm_directory = folder.path().into()));
    let receiver = net.receiver("shm://camera").unwrap();
    let peer = next_connected(&receiver);
    assert_eq!(check_stream(&receiver, |_| MIB), 1);
    assert_eq!(peer.counters().borrowed_bytes, MIB as u64);
    inside.finish();
}

#[test]
fn a_missing_folder_is_named(on: &Scheme) {
    only_native(on);
    let net = on.start(config_with(|config| config.shm_directory = "/no/such".into()));
    check_error(
        &net.receiver(on.url()).unwrap_err(),
        ErrorKind::Io,
        &["/no/such", "shm_directory"],
    );
}

#[test]
fn links_go_on_when_dev_shm_is_full(on: &Scheme) {
    only_if(on.is_shm(), "shared memory");
    require_private_mounts();
    // Where it may not read its peer's memory, libfabric passes long frames through its file too.
    for disable in ["0", "1"] {
        let inside = on.spawn(disable, |on, disable| {
            // SAFETY: there is no other thread yet.
            unsafe { env::set_var("FI_SHM_DISABLE_CMA", disable) };
            enter_container(UnshareFlags::empty());
            let sink = on.spawn("", |on, _| serve_as_sink(&on.start(config()), &on.url()));
            let (net, address) = (on.start(config()), sink.hear().parse().unwrap());
            let (mut sender, _events) = connect(&net, &address);

            let mut other_program = fs::File::create("/dev/shm/filler").unwrap();
            while other_program.write_all(&[1; 1 << 16]).is_ok() {}
            match net.sender(&address) {
                Ok(mut new) if on.name() == "shm" => send_stream(&mut new, 9, |_| MIB),
                new => check_error(&new.unwrap_err(), ErrorKind::OutOfResources, &["/dev/shm"]),
            }
            // Each frame leaves by itself, so that every slot of the provider's queues is used.
            for number in 0..600 {
                Way::Copied.send(&mut sender, number, if number < 570 { 3000 } else { MIB });
                sender.flush();
            }
            assert_eq!(sender.close(patience()).unwrap().delivered, 600);
        });
        inside.finish();
    }
}

#[test]
fn a_dev_shm_that_fills_just_as_a_link_opens_kills_neither_end(on: &Scheme) {
    only_if(on.name() == "ofi+shm", "ofi+shm");
    require_private_mounts();
    let preload = shim("full", &["-ldl"]);
    // A libfabric that is left as it is may write far more as it opens.
    for (victim, patch) in [("dialer", "1"), ("listener", "1"), ("dialer", "0"), ("listener", "0")]
    {
        let variables =
            [("LD_PRELOAD", preload.to_str().unwrap()), ("NETIO_PATCH_LIBFABRIC", patch)];
        let inside = on.spawn_with(&variables, victim, |on, victim| {
            enter_container(UnshareFlags::empty());
            let sink = on.spawn("", |on, _| serve_as_sink(&on.start(config()), &on.url()));
            let (net, address) = (on.start(config()), sink.hear());
            let size_of_filler = || fs::metadata("/dev/shm/filler").unwrap().len();
            if victim == "dialer" {
                // The listener opens its end only after the other program has given the room back.
                sink.freeze();
                fs::File::create("/dev/shm/filler").unwrap();
                let mut sender = net.sender(&address).unwrap();
                assert!(size_of_filler() > 0);
                fs::remove_file("/dev/shm/filler").unwrap();
                sink.thaw();
                send_stream(&mut sender, 9, |_| MIB);
            } else {
                sink.freeze();
                let mut sender = net.sender(&address).unwrap();
                fs::File::create("/dev/shm/filler").unwrap();
                sink.thaw();
                send_stream(&mut sender, 9, |_| MIB);
                assert!(size_of_filler() > 0);
            }
            assert_eq!(sink.hear(), "closed 9");
        });
        inside.finish();
    }
}

#[test]
fn links_that_would_fill_dev_shm_are_refused(on: &Scheme) {
    only_if(on.is_shm(), "shared memory");
    require_private_mounts();
    on.alone(|on, _| {
        enter_container(UnshareFlags::empty());
        let sink = on.spawn("", |on, _| serve_as_sink(&on.start(config()), &on.url()));
        let (net, address, mut senders) = (on.start(config()), sink.hear(), Vec::new());
        while senders.len() < 300 {
            match net.sender(&address) {
                Ok(sender) => senders.push(sender),
                Err(error) => {
                    check_error(&error, ErrorKind::OutOfResources, &["/dev/shm"]);
                    break;
                }
            }
            // The listener's file counts too.
            if on.name() != "shm" {
                senders.last().unwrap().peer().wait_connected(patience()).unwrap();
            }
        }
        assert!(senders.len() >= if on.name() == "shm" { 300 } else { 10 });
        for sender in &mut senders {
            Way::Copied.send(sender, 0, 40 * KIB);
            sender.peer().start_close(patience());
        }
        senders.iter_mut().for_each(|it| assert_eq!(it.close(patience()).unwrap().delivered, 1));
    });
}
