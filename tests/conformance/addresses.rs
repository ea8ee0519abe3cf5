//! A listener binds as it was asked to, or says why it cannot.

use std::net::{Ipv6Addr, TcpListener};

use netio::{Address, ErrorKind};

use crate::harness::*;

/// False for schemes that need a card's address, or have no hosts at all.
fn has_loopback(on: &Scheme) -> bool {
    on.is_over_tcp()
}

#[test]
fn a_listener_reports_its_real_address_and_holds_it(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let asked: Address = on.url().parse().unwrap();
    let receiver = far.receiver(&asked).unwrap();
    let real = receiver.address();
    assert_eq!(real.scheme(), on.prefix());
    if let Ok(socket) = asked.socket() {
        assert_eq!(real.socket().unwrap().ip(), socket.ip());
        assert_ne!(real.socket().unwrap().port(), 0);
    }
    for net in [&near, &far] {
        let error = net.receiver(real).unwrap_err();
        check_error(&error, ErrorKind::AddressInUse, &["listen on", &real.to_string()]);
    }
    pass_one(&mut near.sender(real.to_string()).unwrap(), &receiver, 0);
}

#[test]
fn two_spellings_of_a_peer_are_one_address(on: &Scheme) {
    only_if(has_loopback(on), "schemes that work on loopback");
    let (near, far, scheme) = (on.start(config()), on.start(config()), on.prefix());
    let receiver = far.receiver(format!("{scheme}://localhost:0")).unwrap();
    let port = receiver.address().socket().unwrap().port();
    assert_eq!(receiver.address().to_string(), format!("{scheme}://127.0.0.1:{port}"));
    let _senders = ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]"].map(|host| {
        let mut sender = near.sender(format!("{scheme}://{host}:{port}")).unwrap();
        assert_eq!(sender.peer().address(), receiver.address());
        pass_one(&mut sender, &receiver, 0);
        sender
    });
    // A listener on every interface would hold this address too.
    TcpListener::bind(("127.0.0.2", port)).unwrap();
}

#[test]
fn ipv6_works_where_the_host_has_it_and_fails_clearly_elsewhere(on: &Scheme) {
    only_if(has_loopback(on), "schemes that work on loopback");
    let (near, far) = (on.start(config()), on.start(config()));
    let listening = far.receiver(format!("{}://[::1]:0", on.prefix()));
    if TcpListener::bind("[::1]:0").is_err() {
        return assert!(listening.unwrap_err().to_string().contains("[::1]"));
    }
    let receiver = listening.unwrap();
    assert_eq!(receiver.address().socket().unwrap().ip(), Ipv6Addr::LOCALHOST);
    pass_one(&mut near.sender(receiver.address()).unwrap(), &receiver, 0);
}

#[test]
fn a_port_that_another_program_holds_is_in_use(on: &Scheme) {
    only_if(on.is_over_tcp(), "schemes over TCP");
    let other = TcpListener::bind(format!("{}:0", host())).unwrap();
    let address = Address::from_socket(on.prefix(), other.local_addr().unwrap());
    let error = on.start(config()).receiver(&address).unwrap_err();
    check_error(&error, ErrorKind::AddressInUse, &[&address.to_string(), "another port"]);
}

#[test]
fn an_address_that_does_not_suit_the_scheme_is_refused_and_harms_no_link(on: &Scheme) {
    let (mut link, scheme) = (on.pair(config()), on.prefix());
    let unsuitable = if on.is_shm() { format!("{}:7", host()) } else { "name".into() };
    for place in [&unsuitable, "", ":7", "127.0.0.1:65536", "127.0.0.1:7?speed=9"] {
        let url = format!("{scheme}://{place}");
        for error in [link.near.sender(&url).err(), link.far.receiver(&url).err()] {
            check_error(&error.expect(&url), ErrorKind::InvalidAddress, &[&url]);
        }
    }
    if !on.is_shm() {
        let error = link.near.sender(on.url()).unwrap_err();
        check_error(&error, ErrorKind::InvalidAddress, &["port 0"]);
    }
    pass_one(&mut link.sender, &link.receiver, 0);
}

#[test]
fn an_unknown_scheme_or_provider_is_an_error_and_not_a_fallback() {
    let net = netio::start(config()).unwrap();
    let error = net.receiver("udp://127.0.0.1:0").unwrap_err();
    check_error(&error, ErrorKind::InvalidAddress, &["udp", "tcp://"]);
    let error = net.receiver("ofi+nonesuch://127.0.0.1:0").unwrap_err();
    check_error(&error, ErrorKind::Unavailable, &["nonesuch"]);
    assert!(error.remedy().is_some(), "{error}");
}
