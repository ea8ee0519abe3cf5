//! How the two commands find each other.

use std::net::TcpListener;

use crate::harness::*;

#[test]
fn hosts_schemes_and_wait_modes_work_in_every_spelling() {
    let scratch = Scratch::new();
    let input = scratch.file("input", "data");
    let mut places = vec![("localhost", "127.0.0.1", "SPIN"), ("127.0.0.1", "127.0.0.1", "sleep")];
    // Many containers have no IPv6 at all.
    if TcpListener::bind("[::1]:0").is_ok() {
        places.push(("[::1]", "[::1]", "adaptive"));
    }
    for scheme in tcp_schemes() {
        for (host, real, wait) in &places {
            let start = format!("{}://{host}", scheme.to_uppercase());
            let (receiver, url) =
                netio(&["recv", &format!("{start}:0"), "--wait", wait]).listening();
            let port = url.strip_prefix(&format!("{scheme}://{real}:")).unwrap();
            send(&format!("{start}:{port}"), &[&input, "--wait", wait]).success();
            assert_eq!(receiver.success().stdout, b"data");
        }
    }
}

#[test]
fn a_sender_may_start_before_its_receiver() {
    let scratch = Scratch::new();
    let input = scratch.file("input", "data");
    // With a network of its own, nobody else can have the port.
    let Some(namespace) = crate::namespace::Namespace::new() else { return };
    for (scheme, port) in tcp_schemes().iter().zip(7000..) {
        let url = format!("{scheme}://127.0.0.1:{port}");
        namespace.send(&url, &[&input, "--connect-timeout", "200ms"]).exit(1).says(&[&url]);
        let sender = namespace.send(&url, &[&input, "--metrics", "127.0.0.1:0"]);
        // This line comes once it has begun to reach out.
        sender.line("metrics on");
        let (receiver, _) = namespace.listen(&url, &[]);
        assert_eq!(sender.success().count("resumes"), 0);
        assert_eq!(receiver.success().stdout, b"data");
    }
}

#[test]
fn a_sender_with_another_scheme_fails_and_is_not_counted() {
    let scratch = Scratch::new();
    let (wrong, right) = (scratch.file("wrong", "wrong"), scratch.file("right", "right"));
    let schemes = tcp_schemes();
    for scheme in &schemes {
        let (receiver, url) = recv(scheme, &[]);
        let stray = |other: &String| {
            send(&url.replacen(scheme, other, 1), &[&wrong, "--connect-timeout", "1s"])
        };
        let strays: Vec<_> = schemes.iter().filter(|other| *other != scheme).map(stray).collect();
        for stray in strays {
            assert_eq!(stray.exit(1).says(&["scheme"]).count("messages"), 0);
        }
        send(&url, &[&right]).success();
        assert_eq!(receiver.success().stdout, b"right");
    }
}
