//! netio in a program that uses libfabric too, as one does that starts MPI.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc;
use std::{env, fs, mem, thread};

use netio::remote::{Access, RegionHandle};
use netio::{ErrorKind, Region};

use crate::harness::*;
use crate::isolated::{record_warnings, warnings_with};

const BUFFER_SIZE: &str = "FI_OFI_RXM_BUFFER_SIZE";
const LEN: usize = 100 * KIB;

fn only_libfabric(on: &Scheme) {
    only_if(on.name().starts_with("ofi+"), "libfabric");
    shim("first", &["-lfabric"]);
}

/// The host program's own use of libfabric.
struct Host(unsafe extern "C" fn(*const c_char) -> c_int);

impl Host {
    fn start() -> Host {
        let path = CString::new(shim("first", &["-lfabric"]).into_os_string().into_vec()).unwrap();
        // SAFETY: the library is ours, and the function has this prototype.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
            let function = libc::dlsym(library, c"libfabric_has_value".as_ptr());
            assert!(!function.is_null());
            Host(mem::transmute_copy(&function))
        }
    }

    /// Whether libfabric reads netio's default for a variable that is not set.
    fn is_patched(&self) -> bool {
        // SAFETY: the name is a C string.
        let answer = unsafe { (self.0)(c"FI_MR_CACHE_MONITOR".as_ptr()) };
        assert!(answer >= 0);
        answer == 1
    }
}

/// What a process must export to use the scheme, going by the error that it gets without.
fn settings_to_export(on: &Scheme, role: fn(&Scheme, &str)) -> Vec<(String, String)> {
    let child = on.spawn("", role);
    let remedy = child.hear();
    child.finish();
    let settings = remedy.split(' ').filter_map(|word| word.split_once('='));
    settings.map(|(name, value)| (name.into(), value.into())).collect()
}

/// In a child: on rxm, both kinds of endpoint fail in the call that opens them. Says the remedy.
fn say_remedy(on: &Scheme, cause: &str) {
    let net = on.start(config());
    if !on.has_rxm() {
        return say(net.receiver(on.url()).unwrap().address());
    }
    let errors =
        [net.receiver(on.url()).unwrap_err(), net.sender(on.vacant_address()).unwrap_err()];
    errors.iter().for_each(|it| check_error(it, ErrorKind::Unavailable, &[BUFFER_SIZE, cause]));
    say(errors[0].remedy().unwrap());
}

/// In a child: exposes a region for reading, and checks one stream.
fn serve(on: &Scheme) {
    let net = on.start(config());
    let receiver = net.receiver(on.url()).unwrap();
    let exposed = net.expose(region_of(payload(0, LEN)), Access::Read).unwrap();
    say(receiver.address());
    say(exposed.handle().to_bytes().map(|byte| byte.to_string()).join(" "));
    assert_eq!(check_stream(&receiver, |_| LEN), 5);
}

/// Reads from a child that runs [`serve`], and streams to it. True if the read was direct.
fn visit(on: &Scheme, server: Child) -> bool {
    let (address, handle) = (server.hear(), server.hear());
    let handle = Vec::from_iter(handle.split(' ').map(|byte| byte.parse::<u8>().unwrap()));
    let (net, handle) = (on.start(config()), RegionHandle::from_bytes(&handle).unwrap());
    let mut sender = net.connect(address, |_| {}).unwrap();
    let mut read = sender.peer().read(&handle, 0, Region::new(LEN).unwrap(), ..);
    let (outcome, region) = read.wait(patience()).unwrap();
    outcome.into_result().unwrap();
    assert!(region.as_slice() == payload(0, LEN));
    let direct = sender.peer().counters().direct_bytes > 0;
    send_stream(&mut sender, 5, |_| LEN);
    server.finish();
    direct
}

#[test]
fn a_libfabric_that_the_program_started_is_left_alone_and_used_safely(on: &Scheme) {
    only_libfabric(on);
    let mut settings = settings_to_export(on, |on, _| {
        Host::start();
        say_remedy(on, "the program loaded libfabric");
    });
    let role = |on: &Scheme, caches: &str| {
        record_warnings();
        let host = Host::start();
        serve(on);
        assert!(!host.is_patched());
        assert_eq!(warnings_with("registration cache is on") == 1, caches == "true");
    };
    // With its cache on, verbs would make the region writable for whoever has its key.
    let caches = on.name().starts_with("ofi+verbs");
    assert_eq!(visit(on, on.spawn_with(&settings, caches, role)), !caches && on.is_direct());
    if caches {
        settings.push(("FI_MR_CACHE_MAX_COUNT".into(), "0".into()));
        assert!(visit(on, on.spawn_with(&settings, false, role)));
    }
}

#[test]
fn a_program_that_started_libfabric_reaches_an_ordinary_listener(on: &Scheme) {
    only_libfabric(on);
    let settings = [(BUFFER_SIZE, "16640")];
    let client = on.spawn_with(&settings, "", |on, _| {
        Host::start();
        visit(on, on.spawn("", |on, _| serve(on)));
    });
    client.finish();
}

#[test]
fn the_program_may_start_libfabric_after_netio(on: &Scheme) {
    only_libfabric(on);
    let server = on.spawn("", |on, _| {
        let net = on.start(config());
        let _early = net.receiver(on.url()).unwrap();
        assert!(Host::start().is_patched());
        serve(on);
    });
    assert_eq!(visit(on, server), on.is_direct());
}

#[test]
fn programs_that_agree_on_another_size_of_rxm_buffer_link(on: &Scheme) {
    only_libfabric(on);
    only_if(on.has_rxm(), "rxm");
    let settings = [(BUFFER_SIZE, "16384"), ("FI_OFI_RXM_USE_SRX", "1")];
    let client = on.spawn_with(&settings, "", |on, _| {
        Host::start();
        let server = on.spawn("", |on, _| {
            Host::start();
            serve(on);
        });
        visit(on, server);
    });
    client.finish();
}

#[test]
fn rxm_over_tcp_is_refused_without_shared_receives(on: &Scheme) {
    only_if(on.has_rxm() && on.is_over_tcp(), "rxm over TCP");
    let child = on.spawn_with(&[("FI_OFI_RXM_USE_SRX", "Off")], "", |on, _| {
        let error = on.start(config()).receiver(on.url()).err().unwrap();
        check_error(&error, netio::ErrorKind::Unavailable, &["FI_OFI_RXM_USE_SRX"]);
    });
    child.finish();
}

#[test]
fn a_size_of_rxm_buffer_that_is_set_too_late_is_not_believed(on: &Scheme) {
    only_libfabric(on);
    only_if(on.has_rxm(), "rxm");
    let child = on.spawn_with(&[("FI_OFI_RXM_USE_SRX", "1")], "", |on, _| {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(BUFFER_SIZE, "8192") };
        Host::start();
        // SAFETY: libfabric's threads, if it has any, do not read the environment.
        unsafe { env::set_var(BUFFER_SIZE, "16640") };
        say_remedy(on, "16640");
    });
    child.finish();
}

#[test]
fn a_setting_leaves_even_a_libfabric_that_netio_loads_alone(on: &Scheme) {
    only_libfabric(on);
    let child = on.spawn_with(&[("NETIO_PATCH_LIBFABRIC", "0")], "", |on, _| {
        say_remedy(on, "NETIO_PATCH_LIBFABRIC");
        assert!(!Host::start().is_patched());
    });
    child.finish();
    let child = on.spawn_with(&[("NETIO_PATCH_LIBFABRIC", "never")], "", |on, _| {
        let error = on.start(config()).receiver(on.url()).unwrap_err();
        check_error(&error, ErrorKind::Unavailable, &["NETIO_PATCH_LIBFABRIC", "0 or 1"]);
    });
    child.finish();
}

/// From now on, this thread cannot make a single OS page writable, as under a strict sandbox.
fn forbid_unprotecting() {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0);
    let expect = |value, or_skip| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, or_skip);
    let mut steps = [
        load(0),
        expect(libc::SYS_mprotect as u32, 5),
        load(24),
        expect(rustix::param::page_size() as u32, 3),
        load(32),
        expect((libc::PROT_READ | libc::PROT_WRITE) as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the program, which outlives the call.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, mode, 0, &raw const program) }, 0);
}

#[test]
fn a_patch_that_fails_is_reported(on: &Scheme) {
    only_libfabric(on);
    on.alone(|on, _| {
        record_warnings();
        let loading = thread::spawn(|| {
            forbid_unprotecting();
            netio::libfabric_version().unwrap()
        });
        loading.join().unwrap();
        assert_eq!(warnings_with("cannot be changed: Permission denied"), 1);
        say_remedy(on, "Permission denied");
    });
}

#[test]
fn libfabric_is_loaded_by_the_thread_that_asks_and_not_by_the_reactor(on: &Scheme) {
    only_libfabric(on);
    for call in ["listen", "connect"] {
        let child = on.spawn(call, |on, call| {
            let is_loaded =
                || fs::read_to_string("/proc/self/maps").unwrap().contains("/libfabric.so");
            let net = netio::start(config()).unwrap();
            let (busy, gate) = (mpsc::channel(), mpsc::channel::<()>());
            net.after(millis(0), move || (busy.0.send(()).unwrap(), gate.1.recv().unwrap()).0)
                .detach();
            busy.1.recv().unwrap();
            assert!(!is_loaded());
            thread::scope(|scope| {
                scope.spawn(|| match call {
                    "listen" => drop(net.receiver(on.url()).unwrap()),
                    _ => drop(net.sender(on.vacant_address()).unwrap()),
                });
                let gate = gate.0;
                eventually("libfabric is loaded", is_loaded);
                gate.send(()).unwrap();
            });
        });
        child.finish();
    }
}
