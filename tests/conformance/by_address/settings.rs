//! An endpoint's own settings.

use std::time::{Duration, Instant};

use netio::Settings;

use super::*;

fn settings_with(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

#[test]
fn settings_apply_to_their_own_endpoint_alone(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let receiver =
        far.receiver_with(on.url(), &settings_with(|it| it.name = Some("builder".into()))).unwrap();
    let special = settings_with(|it| {
        (it.page_size, it.window, it.checksum) = (Some(4 * KIB), Some(3), Some(true));
        it.name = Some("crate\n12\u{1b}[2J".into());
    });
    let mut sender = near.sender_with(receiver.address(), &special).unwrap();
    assert_eq!(next_connected(&receiver).name(), r"crate\n12\u{1b}[2J");
    pass_one(&mut sender, &receiver, 0);
    await_delivered(&sender, 1);
    assert_eq!((sender.peer().name(), sender.room().bytes), ("builder", 12 * KIB));

    let plain = near.sender(receiver.address()).unwrap();
    assert_eq!(next_connected(&receiver).name(), "");
    plain.peer().wait_connected(patience()).unwrap();
    assert_eq!(plain.room().bytes, 4 * MIB);
}

#[test]
fn an_impossible_setting_is_an_error_that_names_it() {
    let (net, on) = (netio::start(config()).unwrap(), Scheme::named("tcp"));
    let (table, address) = (net.destinations(|_, _| {}), on.vacant_address());
    for (name, settings) in [
        ("window", settings_with(|it| it.window = Some(1))),
        ("page_size", settings_with(|it| it.page_size = Some(0))),
        ("page_size", settings_with(|it| it.page_size = Some(MIB))),
        ("peer_timeout", settings_with(|it| it.peer_timeout = Some(Duration::MAX))),
        ("name", settings_with(|it| it.name = Some("x".repeat(64)))),
    ] {
        let options = options_with(|options| options.settings = settings.clone());
        for error in [
            net.sender_with(&address, &settings).err(),
            net.receiver_with(&address, &settings).err(),
            net.rpc_server_with(&address, &settings, |_| {}).err(),
            table.open(&address, &options).err(),
        ] {
            check_error(
                &error.expect(name),
                ErrorKind::InvalidConfig,
                &[name, &address.to_string()],
            );
        }
    }
    assert_eq!(table.addresses(), []);
}

#[test]
fn an_endless_connect_timeout_outlasts_the_reactors(on: &Scheme) {
    let hasty = config_with(|config| config.connect_timeout = millis(100));
    let (near, far, address) = (on.start(hasty), on.start(config()), on.vacant_address());
    let endless = settings_with(|it| it.connect_timeout = Some(Duration::MAX));
    let mut patient = near.sender_with(&address, &endless).unwrap();
    for _ in 0..2 {
        let error = near.sender(&address).unwrap().peer().wait_connected(patience()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
    pass_one(&mut patient, &far.receiver(&address).unwrap(), 0);
}

#[test]
fn a_dropped_sender_drains_for_its_own_close_timeout(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let unread = far.receiver(on.url()).unwrap();
    let brief = settings_with(|it| it.close_timeout = Some(millis(100)));
    let mut sender = near.sender_with(unread.address(), &brief).unwrap();
    Way::Copied.send(&mut sender, 0, 64);
    let (peer, start) = (sender.peer().clone(), Instant::now());
    drop(sender);
    eventually("the link ends", || peer.totals().is_some());
    check_within(start, millis(100));
}
