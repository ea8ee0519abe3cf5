//! How the two commands find each other.

use std::net::TcpListener;

use crate::harness::*;

/// Each place is a host as it is typed, the host as it is printed, and a wait mode.
fn check_spellings(scheme: &str, places: &[(&str, &str, &str)]) {
    only_over_tcp(scheme);
    let scratch = Scratch::new();
    let input = scratch.file("input", "data");
    for (host, real, wait) in places {
        let start = format!("{}://{host}", scheme.to_uppercase());
        let (receiver, url) = netio(&["recv", &format!("{start}:0"), "--wait", wait]).listening();
        let port = url.strip_prefix(&format!("{scheme}://{real}:")).unwrap();
        send(&format!("{start}:{port}"), &[&input, "--wait", wait]).success();
        assert_eq!(receiver.success().stdout, b"data");
    }
}

#[test]
fn hosts_schemes_and_wait_modes_work_in_every_spelling(scheme: &str) {
    check_spellings(
        scheme,
        &[("localhost", "127.0.0.1", "SPIN"), ("127.0.0.1", "127.0.0.1", "sleep")],
    );
}

#[test]
fn an_ipv6_host_is_written_in_brackets(scheme: &str) {
    // Many containers have no IPv6 at all, so CI may lack it too.
    only_if(TcpListener::bind("[::1]:0").is_ok(), "hosts with IPv6");
    check_spellings(scheme, &[("[::1]", "[::1]", "adaptive")]);
}

#[test]
fn a_sender_may_start_before_its_receiver(scheme: &str) {
    only_over_tcp(scheme);
    let scratch = Scratch::new();
    let input = scratch.file("input", "data");
    // With a network of its own, nobody else can have the port.
    let namespace = crate::namespace::Namespace::new();
    let url = format!("{scheme}://127.0.0.1:7000");
    namespace.send(&url, &[&input, "--connect-timeout", "200ms"]).exit(1).says(&[&url]);
    let sender = namespace.send(&url, &[&input, "--metrics", "127.0.0.1:0"]);
    // This line comes once it has begun to reach out.
    sender.line("metrics on");
    let (receiver, _) = namespace.listen(&url, &[]);
    assert_eq!(sender.success().count("resumes"), 0);
    assert_eq!(receiver.success().stdout, b"data");
}

#[test]
fn a_sender_with_another_scheme_fails_and_is_not_counted(scheme: &str) {
    only_over_tcp(scheme);
    let scratch = Scratch::new();
    let (wrong, right) = (scratch.file("wrong", "wrong"), scratch.file("right", "right"));
    let schemes = Vec::from_iter(TCP_SCHEMES.split(','));
    schemes.iter().for_each(|other| require(other));
    let (receiver, url) = recv(scheme, &[]);
    let stray =
        |other: &str| send(&url.replacen(scheme, other, 1), &[&wrong, "--connect-timeout", "1s"]);
    let strays: Vec<_> = schemes.into_iter().filter(|other| *other != scheme).map(stray).collect();
    for stray in strays {
        assert_eq!(stray.exit(1).says(&["scheme"]).count("messages"), 0);
    }
    send(&url, &[&right]).success();
    assert_eq!(receiver.success().stdout, b"right");
}
