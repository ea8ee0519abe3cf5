//! Settings take effect or are refused, and none is too extreme to be told so.

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use netio::{Config, ErrorKind, Key, Region};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, CpuSet, capabilities, sched_getaffinity, set_capabilities};

use crate::harness::*;

#[test]
fn a_setting_out_of_range_is_named() {
    type Change = fn(&mut Config);
    let cases: [(&str, Change); 10] = [
        ("page_size", |config| config.page_size = 0),
        ("page_size", |config| config.page_size = usize::MAX),
        ("window", |config| config.window = 1),
        ("pool_size", |config| config.pool_size = MIB),
        ("max_message", |config| config.max_message = 1 << 32),
        ("max_peers", |config| config.max_peers = 0),
        ("max_handshakes", |config| config.max_handshakes = 0),
        ("peer_timeout", |config| config.peer_timeout = Duration::ZERO),
        ("peer_timeout", |config| config.peer_timeout = Duration::MAX),
        ("cpu", |config| config.cpu = Some(usize::MAX)),
    ];
    for (name, change) in cases {
        let error = netio::start(config_with(change)).unwrap_err();
        check_error(&error, ErrorKind::InvalidConfig, &[name]);
    }
    check_error(&Key::new("short").unwrap_err(), ErrorKind::InvalidConfig, &["16"]);
}

#[test]
fn the_largest_values_and_timeouts_mean_no_limit(on: &Scheme) {
    let mut link = on.pair(config_with(|config| {
        (config.pool_size, config.large_budget) = (usize::MAX, usize::MAX);
        (config.window, config.max_message) = (4096, u32::MAX as usize);
        (config.connect_timeout, config.flush_interval) = (Duration::MAX, Duration::MAX);
        (config.page_size, config.close_timeout) = (4 * KIB, Duration::MAX);
    }));
    let _never = (link.near.every(Duration::MAX, || {}), link.far.after(Duration::MAX, || {}));
    link.sender.send(0, payload(0, MIB), Duration::MAX).unwrap();
    assert!(matches!(link.receiver.recv(Duration::MAX), Ok(netio::Event::Page(_))));
    assert_eq!(link.sender.close(Duration::MAX).unwrap().delivered, 1);
    link.receiver.listener().close(Duration::MAX).unwrap();
    link.far.shutdown(Duration::MAX).unwrap();
}

#[test]
fn memory_that_cannot_exist_is_an_error() {
    assert_eq!(Region::new(usize::MAX).unwrap_err().kind(), ErrorKind::OutOfResources);
    for (huge_pages, lock_memory) in [(true, false), (false, true)] {
        let error = netio::start(config_with(|config| {
            (config.huge_pages, config.lock_memory) = (huge_pages, lock_memory);
            config.pool_size = usize::MAX;
        }));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::OutOfResources);
    }
}

#[test]
fn a_span_outside_its_region_is_an_error() {
    let mut region = Region::new(100).unwrap();
    let (start, end) = (60, 50);
    for error in [region.span(..101), region.span(start..end), region.span(1..=usize::MAX)] {
        check_error(&error.unwrap_err(), ErrorKind::InvalidInput, &["100 bytes"]);
    }
    assert_eq!(region.split_off(101).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(region.split_off(40).unwrap().span(..).unwrap().len(), 60);
    assert!(region.span(..41).is_err() && region.span(40..).unwrap().is_empty());
    assert!(Region::new(0).unwrap().span(..).unwrap().is_empty());
}

/// A number from a file such as `/proc/meminfo`.
fn field(file: &str, name: &str) -> usize {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name));
    line.map_or(0, |line| line.split_whitespace().next().unwrap().parse().unwrap())
}

fn small_pool() -> Config {
    let mut config = narrow();
    config.pool_size = MIB;
    config
}

#[test]
fn a_locked_pool_is_locked_from_the_start_and_carries_traffic(on: &Scheme) {
    on.alone(|on, _| {
        let mut config = small_pool();
        config.lock_memory = true;
        let mut link = on.pair(config);
        assert!(field("/proc/self/status", "VmLck:") * KIB >= 2 * MIB);
        Way::Copied.send(&mut link.sender, 0, MIB);
        check_messages(&link.receiver, 0, 1, |_| MIB);
    });
}

#[test]
fn a_locked_pool_over_the_limit_names_size_limit_and_remedy() {
    Scheme::named("tcp").alone(|_, _| {
        let mut held = capabilities(None).unwrap();
        held.effective.remove(CapabilitySet::IPC_LOCK);
        set_capabilities(None, held).unwrap();
        let limit = Rlimit { current: Some(32768), maximum: Some(32768) };
        setrlimit(Resource::Memlock, limit).unwrap();
        let mut config = small_pool();
        config.lock_memory = true;
        let error = netio::start(config).unwrap_err();
        check_error(&error, ErrorKind::Registration, &["pin 10", "32768", "ulimit -l"]);
    });
}

#[test]
fn huge_pages_are_used_if_the_host_has_them_and_never_silently_replaced(on: &Scheme) {
    let mut huge = small_pool();
    huge.huge_pages = true;
    match netio::start(huge.clone()) {
        Err(error) => {
            check_error(&error, ErrorKind::OutOfResources, &["nr_hugepages"]);
            let [free, promised] = ["HugePages_Free:", "HugePages_Rsvd:"];
            assert_eq!(field("/proc/meminfo", free), field("/proc/meminfo", promised));
        }
        Ok(probe) => {
            drop(probe);
            let mut link = on.unlike_pair(config(), huge);
            pass_one(&mut link.sender, &link.receiver, 0);
            assert!(field("/proc/self/status", "HugetlbPages:") > 0);
        }
    }
}

#[test]
fn the_reactor_is_pinned_to_the_chosen_cpu() {
    let allowed = sched_getaffinity(None).unwrap();
    let cpu = (0..CpuSet::MAX_CPU).rfind(|cpu| allowed.is_set(*cpu)).unwrap();
    let net = netio::start(config_with(|config| config.cpu = Some(cpu))).unwrap();
    let (tell, told) = mpsc::channel();
    net.after(Duration::ZERO, move || tell.send(sched_getaffinity(None)).unwrap()).detach();
    let pinned = told.recv_timeout(patience()).unwrap().unwrap();
    assert!(pinned.count() == 1 && pinned.is_set(cpu));
    assert_eq!(sched_getaffinity(None).unwrap(), allowed);
}
