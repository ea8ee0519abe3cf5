//! Mistakes get a clear error, the right exit code and a JSON object.

use std::fs;
use std::net::TcpListener;

use crate::harness::*;

#[test]
fn a_mistake_is_named_with_its_exit_code_and_in_json() {
    let scratch = Scratch::new();
    // A port of our own that never answers, in case a mistake is let through.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = silent.local_addr().unwrap().to_string();
    let (file, missing) = (scratch.file("short", "short"), scratch.path("missing"));
    let unknown = scratch.file("unknown.toml", "page_sise = 4096");
    let impossible = scratch.file("impossible.toml", "page_size = '1MiB'\npool_size = '2MiB'");
    let (directory, nowhere) = (scratch.path(""), scratch.path("no/such"));
    let other_scheme = format!("udp://{url}");
    let no_provider = format!("ofi+nonesuch://{url}");
    for (arguments, code, words) in [
        (&["send"][..], 2, &["URL"][..]),
        (&["send", "127.0.0.1:99999"], 2, &["99999"]),
        (&["send", &other_scheme], 2, &["udp"]),
        (&["send", &no_provider], 1, &["nonesuch"]),
        (&["send", &url, "--size", "0"], 2, &["--size"]),
        (&["send", &url, "--size", "big"], 2, &["big", "64KiB"]),
        (&["send", &url, "--size", "4", "--length", "u8@0"], 2, &["--size", "--length"]),
        (&["send", &url, "--size", "4", "--tag", "u8@4"], 2, &["--tag"]),
        (&["send", &url, "--length", "u24@0"], 2, &["u24"]),
        (&["send", &url, "--format", "capture", "--tag", "1"], 2, &["--tag"]),
        (&["send", &url, "--format", "capture", "--header", "1"], 2, &["--header"]),
        (&["send", &url, "--tag", "u16@0[16:1]"], 2, &["highest bit is 15"]),
        (&["send", &url, "--rate", "100"], 2, &["1000/s", "100MB/s"]),
        (&["send", &url, "--rate", "recorded"], 2, &["--format capture"]),
        (&["send", &url, "--only", "9-5"], 2, &["9-5"]),
        (&["send", &url, "--max-peers", "0"], 2, &["max_peers"]),
        (&["inspect", &missing], 1, &[&missing]),
        (&["sub", &url, "--tags=1", "--out", &file, "--rotate=1s"], 2, &["{part}"]),
        (&["sub", &url, "--tags=1", "--out", &format!("{nowhere}{{run}}")], 1, &[&nowhere]),
        (
            &["perf", "mesh", &url, "--directory", &directory, "--rank=2", "--ranks=2"],
            2,
            &["0 to 1"],
        ),
        (&["send", &url, "--repeat", "2"], 2, &["--repeat", "stdin"]),
        (&["send", &url, "--peer-timeout", "5"], 2, &["unit"]),
        (&["send", &url, "--page-size", "1"], 2, &["page_size"]),
        (&["send", &url, "--key-file", &file], 2, &[&file, "16"]),
        (&["send", &url, "--config", &missing], 2, &[&missing]),
        (&["send", &url, "--config", &unknown], 2, &[&unknown, "page_sise"]),
        (&["send", &url, "--config", &impossible], 2, &["pool_size", "page_size"]),
        (&["send", &url, "--metrics", "9100"], 2, &["--metrics"]),
        (&["send", &url, "--metrics", &url], 1, &["metrics", &url]),
        (&["send", &url, "--stats-csv", &nowhere], 1, &[&nowhere]),
        (&["send", &url, &missing], 1, &[&missing]),
        (&["send", &url, &directory], 1, &["directory"]),
        (&["send", &url, "--connect-timeout", "200ms"], 1, &[&url]),
        (&["recv", "7000", "--out", &file], 2, &["127.0.0.1:7000"]),
        (&["send", &url, "--name", &"n".repeat(64)], 2, &["name", "63"]),
        (&["pub", "127.0.0.1:0", "--directory", &directory], 2, &["--offer"]),
        (&["sub", &url, "--tags=1", "--runs=0"], 2, &["--runs", "all"]),
        (&["pull", &url, "--out", &file, "--depth=99999999"], 2, &["--depth"]),
        (&["recv", "127.0.0.1:0"], 2, &["--json", "--out"]),
        (&["recv", "127.0.0.1:0", "--senders", "0"], 2, &["--senders"]),
        (&["recv", "127.0.0.1:0", "--out", &nowhere], 1, &[&nowhere]),
        (&["recv", &url, "--out", &file], 1, &[&url, "in use"]),
    ] {
        let json = netio(&[arguments, &["--json"]].concat()).exit(code).says(words).json();
        assert_eq!(json["ok"], false);
        assert!(words.iter().all(|word| json["error"].as_str().unwrap().contains(word)), "{json}");
    }
    assert_eq!(fs::read(file).unwrap(), b"short", "a busy port must leave the output alone");
}

#[test]
fn an_output_never_overwrites_a_file_that_the_command_needs() {
    let scratch = Scratch::new();
    let (_receiver, url) = recv("tcp", &[]);
    let (input, key) = (scratch.file("input", "data"), scratch.file("key", "a well-kept secret"));
    let (alias, new) = (scratch.path("./input"), scratch.path("new"));
    send(&url, &[&input, "--stats-csv", &alias]).exit(2).says(&["same file"]);
    netio(&["recv", "127.0.0.1:0", "--key-file", &key, "--out", &key]).exit(2).says(&["same file"]);
    netio(&["recv", "127.0.0.1:0", "--stats-csv", &new, "--out", &new])
        .exit(2)
        .says(&["same file"]);
    assert_eq!(fs::read(input).unwrap(), b"data");
    assert_eq!(fs::read(key).unwrap(), b"a well-kept secret");
}

#[test]
fn an_old_output_is_kept_until_a_link_is_up() {
    let scratch = Scratch::new();
    let old = scratch.file("old.cap", "a recording that is longer than a capture's header");
    let (before, output) = (fs::read(&old).unwrap(), ["--out", &old, "--format", "capture"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let nobody = silent.local_addr().unwrap().to_string();
    netio(&[&["sub", &nobody, "--tags=all", "--connect-timeout=200ms"], &output[..]].concat())
        .exit(1);
    let (receiver, _) = recv("tcp", &output);
    receiver.signal(rustix::process::Signal::TERM);
    receiver.success();
    assert_eq!(fs::read(&old).unwrap(), before);

    let (receiver, url) = recv("tcp", &output);
    send(&url, &[]).success();
    receiver.success();
    assert_eq!(fs::read(&old).unwrap(), netio_files::capture::FILE_HEADER);
}

#[test]
fn the_soft_limit_on_descriptors_is_raised() {
    let mut limited = std::process::Command::new("sh");
    let script = "ulimit -Sn 32 && ulimit -Hn 500 && exec \"$0\" recv 127.0.0.1:0";
    let (receiver, _) = Process::start(limited.args(["-c", script, NETIO])).listening();
    let limits = fs::read_to_string(format!("/proc/{}/limits", receiver.id)).unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(line.split_whitespace().next(), Some("500"));
}

#[test]
fn a_settings_file_takes_effect_and_a_flag_overrides_it() {
    let scratch = Scratch::new();
    let input = scratch.file("input", noise(2000));
    // Alone, this page size is too large for the pool.
    let text = "\u{feff}max-message = \"1 KiB\"\r\npage_size = '16M'\r\npool_size = 16_777_216\r\n";
    let settings = scratch.file("netio.toml", text);
    let flags = [&*input, "--config", &settings, "--page-size", "64k"];
    let (receiver, url) = recv("tcp", &["--senders", "2"]);
    send(&url, &flags).exit(1).says(&["1024"]);
    send(&url, &[&flags[..], &["--max-message", "2k"]].concat()).success();
    assert_eq!(receiver.success().stdout, noise(2000));
}

#[test]
fn the_defaults_in_the_help_are_the_librarys() {
    use netio_cli::{parse_size, parse_time};
    let help = String::from_utf8(netio(&["send", "--help"]).success().stdout).unwrap();
    let default = |flag: &str| {
        let after = help.split_once(&format!("{flag} <")).unwrap().1;
        after.split_once("[default: ").unwrap().1.split_once(']').unwrap().0
    };
    let config = netio::Config::default();
    assert_eq!(parse_time(default("--connect-timeout")), Ok(config.connect_timeout));
    assert_eq!(parse_time(default("--peer-timeout")), Ok(config.peer_timeout));
    assert_eq!(parse_time(default("--close-timeout")), Ok(config.close_timeout));
    assert_eq!(parse_time(default("--flush-interval")), Ok(config.flush_interval));
    assert_eq!(parse_size(default("--page-size")), Ok(config.page_size));
    assert_eq!(parse_size(default("--window")), Ok(config.window));
    assert_eq!(parse_size(default("--max-peers")), Ok(config.max_peers));
    assert_eq!(parse_size(default("--pool-size")), Ok(config.pool_size));
    assert_eq!(parse_size(default("--max-message")), Ok(config.max_message));
}

#[test]
fn info_gives_the_same_schemes_to_people_and_to_scripts() {
    let text = String::from_utf8(netio(&["info"]).success().stdout).unwrap();
    let json = netio(&["info", "--json"]).success().json();
    assert_eq!(json["schemes"][0]["scheme"], "tcp");
    assert!(json["limits"]["descriptors"].is_u64());
    for entry in json["schemes"].as_array().unwrap() {
        let (word, key) =
            if entry["usable"] == true { ("yes", "provider") } else { ("no", "reason") };
        let start = format!("  {}://", entry["scheme"].as_str().unwrap());
        let line = text.lines().find_map(|line| line.strip_prefix(&start)).unwrap().trim();
        assert!(line.starts_with(word) && line.ends_with(entry[key].as_str().unwrap()), "{line}");
    }
}
