//! Reading a [`Config`] with serde.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::units::{parse_size, parse_time};
use super::{Config, Key, Wait};

/// Mirrors `Config`, and stops compiling if the two drift apart.
#[derive(serde::Deserialize)]
#[serde(remote = "Config", default = "Config::default", deny_unknown_fields)]
struct Settings {
    #[serde(deserialize_with = "size")]
    page_size: usize,
    window: usize,
    #[serde(deserialize_with = "size")]
    pool_size: usize,
    #[serde(deserialize_with = "size")]
    max_message: usize,
    #[serde(deserialize_with = "size")]
    large_budget: usize,
    max_peers: usize,
    max_handshakes: usize,
    #[serde(deserialize_with = "time")]
    flush_interval: Duration,
    #[serde(deserialize_with = "time")]
    connect_timeout: Duration,
    #[serde(deserialize_with = "time")]
    peer_timeout: Duration,
    #[serde(deserialize_with = "time")]
    close_timeout: Duration,
    wait: Wait,
    huge_pages: bool,
    lock_memory: bool,
    cpu: Option<usize>,
    count_tags: bool,
    checksum: bool,
    name: String,
    shm_directory: std::path::PathBuf,
    shm_group: Option<u32>,
    membarrier: bool,
    risky_providers: bool,
    /// Settings get shared and logged, so the secret is never among them.
    #[serde(skip)]
    key: Option<Key>,
}

/// Keys are the names of the fields, without `key`. A missing one keeps its default, and an
/// unknown one is an error. Sizes are numbers or text such as `"64 KiB"`, and times are text such
/// as `"1.5s"`. Ranges are left to [`Config::validate`], so that a program can override first.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Config, D::Error> {
        Settings::deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Wait {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Wait, D::Error> {
        match String::deserialize(deserializer)?.trim().to_ascii_lowercase().as_str() {
            "spin" => Ok(Wait::Spin),
            "sleep" => Ok(Wait::Sleep),
            "adaptive" => Ok(Wait::Adaptive),
            other => Err(de::Error::unknown_variant(other, &["spin", "sleep", "adaptive"])),
        }
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    deserializer.deserialize_any(Spelled("a size, such as 4096 or \"64KiB\"", parse_size))
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_any(Spelled("a time, such as \"2s\" or \"500ms\"", parse_time))
}

/// Reads text or a whole number with one parser.
struct Spelled<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Spelled<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}
