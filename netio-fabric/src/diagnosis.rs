//! Finds out why libfabric does not load or offers nothing, and why a card refuses to pin memory.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::Path;

use libfabric_sys::LoadError;
use netio_core::{Error, ErrorKind};
use rustix::process::{Resource, getrlimit};

use crate::ofi;

/// The error for a libfabric that cannot be used at all.
pub(crate) fn load_error(cause: LoadError) -> Error {
    let remedy = match &cause {
        LoadError::TooOld(..) => {
            "this system's package is too old: build libfabric or take it from conda-forge, and \
             name its lib directory in LD_LIBRARY_PATH; or use tcp://"
        }
        LoadError::Missing(why) if why.starts_with(ofi::PATCH_SWITCH) => "correct it, or unset it",
        _ => {
            "install libfabric 1.17 or later (AlmaLinux: libfabric; Debian 12 and Ubuntu 24.04: \
             libfabric1), or use tcp://"
        }
    };
    Error::new(ErrorKind::Unavailable, cause).with_remedy(remedy)
}

/// The first thing that the host under `root` lacks for RDMA, and what to do about it.
pub(crate) fn rdma(root: &Path) -> (String, &'static str) {
    let devices = fs::read_dir(root.join("sys/class/infiniband")).into_iter().flatten().flatten();
    let mut devices = Vec::from_iter(devices.map(|it| it.file_name().display().to_string()));
    if devices.is_empty() {
        let remedy = "load the card's driver, or add a software device with `rdma link add`";
        return ("this host has no RDMA device".into(), remedy);
    }
    devices.sort();
    let manager = root.join("dev/infiniband/rdma_cm");
    match OpenOptions::new().write(true).open(manager).map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound) => (
            "/dev/infiniband/rdma_cm is missing".into(),
            "run `modprobe rdma_ucm`, and pass /dev/infiniband into any container",
        ),
        Err(_) => {
            ("/dev/infiniband/rdma_cm cannot be opened".into(), "give this user access to it")
        }
        Ok(_) => (
            format!("it cannot use {}", devices.join(", ")),
            "check that the port is active and its interface has an IP address (`rdma link`), \
             install the card's user-space driver (AlmaLinux: libibverbs; Debian and Ubuntu: \
             ibverbs-providers), and see that `fi_info -l` lists verbs",
        ),
    }
}

/// The error for a card's refusal to pin `what`.
pub(crate) fn pin_error(what: impl std::fmt::Display, cause: ofi::Error) -> Error {
    let limit = getrlimit(Resource::Memlock).current;
    let limit = limit.map_or("unlimited".into(), |bytes| format!("{bytes} bytes"));
    let cause = format!("cannot pin {what} ({cause}); the locked-memory limit is {limit}");
    Error::new(ErrorKind::Registration, cause)
        .with_remedy("raise it with `ulimit -l` or LimitMEMLOCK=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_for_an_old_libfabric_is_not_the_package_that_is_installed() {
        let error = load_error(LoadError::TooOld(1, 11)).to_string();
        assert!(error.contains("1.11") && error.contains("LD_LIBRARY_PATH"), "{error}");
        assert!(!error.contains("libfabric1"), "{error}");
    }

    #[test]
    fn each_missing_part_of_an_rdma_host_is_named_in_turn() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        assert_eq!(rdma(root).0, "this host has no RDMA device");
        fs::create_dir_all(root.join("sys/class/infiniband/mlx5_0")).unwrap();
        assert!(rdma(root).1.contains("modprobe rdma_ucm"));
        fs::create_dir_all(root.join("dev/infiniband")).unwrap();
        fs::write(root.join("dev/infiniband/rdma_cm"), "").unwrap();
        assert_eq!(rdma(root).0, "it cannot use mlx5_0");
    }
}
