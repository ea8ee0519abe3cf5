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
