//! What a rank says about its host, for whoever must explain the rates.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use netio::pattern::printable;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::info::Limits;

#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    pub host: String,
    pub address: String,
    pub version: String,
    pub libfabric: Option<String>,
    pub kernel: String,
    pub provider: String,
    /// The processors that the launcher lets this rank use.
    pub cpus: usize,
    pub limits: Value,
    pub cards: Vec<Value>,
    /// The variables that steer libfabric.
    pub environment: BTreeMap<String, String>,
}

fn read_line(path: impl AsRef<Path>) -> String {
    printable(fs::read(path).unwrap_or_default().trim_ascii())
}

pub fn host_name() -> String {
    read_line("/proc/sys/kernel/hostname")
}

impl Host {
    /// All but the address. This loads libfabric, so it is done before any peer waits for us.
    pub fn describe(scheme: &str) -> Host {
        let known = netio::schemes().into_iter().find(|known| known.name == scheme);
        let variables = std::env::vars_os().map(|(name, value)| {
            (printable(name.as_encoded_bytes()), printable(value.as_encoded_bytes()))
        });
        Host {
            host: host_name(),
            address: String::new(),
            version: env!("CARGO_PKG_VERSION").into(),
            libfabric: netio::libfabric_version().ok(),
            kernel: read_line("/proc/sys/kernel/osrelease"),
            provider: known.and_then(|known| known.provider.ok()).unwrap_or(scheme.into()),
            cpus: std::thread::available_parallelism().map_or(0, usize::from),
            limits: json!(Limits::read()),
            cards: cards(Path::new("/sys/class/infiniband")),
            environment: variables.filter(|(name, _)| name.starts_with("FI_")).collect(),
        }
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(found.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// Each port of each RDMA card.
fn cards(class: &Path) -> Vec<Value> {
    let name = |path: &Path| printable(path.file_name().unwrap_or_default().as_encoded_bytes());
    let describe = |card: &Path, port: &Path| {
        json!({
            "name": name(card),
            "port": name(port),
            "board": read_line(card.join("board_id")),
            "firmware": read_line(card.join("fw_ver")),
            "numa_node": read_line(card.join("device/numa_node")),
            "link_layer": read_line(port.join("link_layer")),
            "state": read_line(port.join("state")),
            "rate": read_line(port.join("rate")),
        })
    };
    let ports = |card: PathBuf| {
        entries(&card.join("ports")).into_iter().map(move |port| describe(&card, &port))
    };
    entries(class).into_iter().flat_map(ports).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_port_of_a_card_is_listed_with_what_the_kernel_tells() {
        let class = tempfile::tempdir().unwrap();
        let card = class.path().join("mlx5_0");
        for port in ["ports/1", "ports/2"] {
            fs::create_dir_all(card.join(port)).unwrap();
        }
        fs::write(card.join("fw_ver"), "20.31.1014\n").unwrap();
        fs::write(card.join("ports/2/rate"), "200 Gb/sec (4X HDR)\n").unwrap();
        let cards = cards(class.path());
        let found = ["name", "port", "firmware", "rate", "board"].map(|key| &cards[1][key]);
        assert_eq!(found, ["mlx5_0", "2", "20.31.1014", "200 Gb/sec (4X HDR)", ""]);
        assert_eq!(cards.len(), 2);
    }
}
