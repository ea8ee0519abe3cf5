//! libfabric's own `fi_pingpong`, as the client, against a server built on the wrappers.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use libfabric_sys::*;

use super::address::AddressVector;
use super::completion_queue::CompletionQueue;
use super::domain::{Domain, Fabric};
use super::endpoint::{Endpoint, Gather};
use super::event_queue::{Event, EventQueue};
use super::info::{Hints, Info};
use super::library::library;
use super::passive_endpoint::PassiveEndpoint;
use super::receive::SharedReceive;

const ROUNDS: usize = 3;
const LARGEST: usize = 8 << 20;

fn retry_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "fi_pingpong went quiet");
        std::thread::yield_now();
    }
}

fn take<const N: usize>(control: &mut TcpStream) -> [u8; N] {
    let mut bytes = [0; N];
    control.read_exact(&mut bytes).unwrap();
    bytes
}

struct Server {
    endpoint: Endpoint,
    shared: Option<Rc<SharedReceive>>,
    completions: Rc<CompletionQueue>,
    peer: fi_addr_t,
    buffer: Vec<u8>,
}

impl Server {
    fn handshake(info: Info, control: &mut TcpStream) -> Server {
        let fabric = Fabric::open(&info).unwrap();
        let domain = Domain::open(&fabric).unwrap();
        let completions = CompletionQueue::open(&domain, 16, true).unwrap();
        let format = info.get().addr_format;
        let mut announce = |name: Vec<u8>| {
            let len = (name.len() as u32).to_be_bytes();
            control.write_all(&[&len, &format.to_ne_bytes(), &name[..]].concat()).unwrap();
        };
        let buffer = vec![0; LARGEST];

        if info.endpoint().type_ == FI_EP_RDM {
            let peers = AddressVector::open(&domain).unwrap();
            let endpoint = Endpoint::connectionless(&domain, &info, &completions, &peers).unwrap();
            announce(endpoint.name().unwrap());
            let mut name = vec![0; u32::from_be_bytes(take(control)) as usize];
            assert_eq!(u32::from_ne_bytes(take(control)), format);
            control.read_exact(&mut name).unwrap();
            let peer = peers.insert(&name).unwrap();
            return Server { endpoint, shared: None, completions, peer, buffer };
        }

        let events = EventQueue::open(&fabric).unwrap();
        let shared = SharedReceive::open(&domain, 16, &completions).unwrap();
        let listener = PassiveEndpoint::listen(info, &events).unwrap();
        announce(listener.name().unwrap());
        let Event::Request(mut request) = retry_until(|| events.read()) else {
            panic!("no request")
        };
        let endpoint =
            Endpoint::connected(&mut request.info, &completions, &events, Some(&shared)).unwrap();
        endpoint.accept(&[]).unwrap();
        assert!(
            matches!(retry_until(|| events.read()), Event::Connected(id, _) if id == endpoint.id())
        );
        Server { endpoint, shared: Some(shared), completions, peer: FI_ADDR_UNSPEC, buffer }
    }

    fn complete(&self) -> usize {
        retry_until(|| match self.completions.read(&mut [MaybeUninit::uninit()]) {
            Ok(entries) => entries.first().map(|entry| entry.len),
            Err(failure) => panic!("operation failed with code {}", failure.err),
        })
    }

    /// Sends one message back, and returns it.
    fn echo(&mut self) -> &[u8] {
        let mut context = [0u64; 8];
        let (context, none) = (context.as_mut_ptr().cast(), std::ptr::null_mut());
        let mut piece = libc::iovec { iov_base: self.buffer.as_mut_ptr().cast(), iov_len: LARGEST };
        // SAFETY: each operation completes before the buffer or the context is used again.
        unsafe {
            match &self.shared {
                Some(shared) => shared.receive(piece, none, context).unwrap(),
                None => self.endpoint.receive(piece, none, context).unwrap(),
            }
            piece.iov_len = self.complete();
            retry_until(|| {
                let _ = self.completions.read(&mut []);
                let from = Gather { pieces: &[piece], descriptors: &[none] };
                self.endpoint.send(from, self.peer, None, context).ok()
            });
        }
        self.complete();
        &self.buffer[..piece.iov_len]
    }
}

fn serve_fi_pingpong(provider: impl Fn(&Library) -> &'static str, endpoint: fi_ep_type) {
    let library = library().expect("this test needs libfabric");
    Command::new("fi_pingpong").arg("-h").output().expect("this test needs fi_pingpong");
    let provider = provider(library);
    let hints = Hints {
        provider,
        endpoint,
        caps: FI_MSG,
        source: Some(("127.0.0.1", "0")),
        ..Hints::default()
    };
    let mut found = Info::find(library, &hints).unwrap().into_iter();
    let info = found.find(|info| info.provider_name() == provider).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let kind = if endpoint == FI_EP_RDM { "rdm" } else { "msg" };
    let arguments =
        format!("-c -S all -d lo -I {ROUNDS} -P {port} -e {kind} -p {provider} 127.0.0.1");
    let mut command = Command::new("timeout");
    let client = command
        .args(["100", "fi_pingpong"])
        .args(arguments.split(' '))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    listener.set_nonblocking(true).unwrap();
    let (mut control, _) = retry_until(|| listener.accept().ok());
    control.set_nodelay(true).unwrap();

    let mut server = Server::handshake(info, &mut control);
    // The client's sizes: 0 and 1, then each power of two up to 4 MiB and half as much again.
    let sizes =
        [0, 1].into_iter().chain((1..=22).flat_map(|power| [2 << power >> 1, 3 << power >> 1]));
    for size in sizes {
        assert_eq!(&take(&mut control), b"q\0");
        control.write_all(b"a\0").unwrap();
        for _ in 0..ROUNDS {
            assert_eq!(server.echo().len(), size);
        }
        take::<10>(&mut control);
        control.write_all(b"cnt ok\0").unwrap();
    }
    assert_eq!(server.echo(), b"fin\0");

    let output = client.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
#[ignore = "needs libfabric and fi_pingpong; scripts/providers runs it"]
fn fi_pingpong_passes_against_a_connected_endpoint() {
    serve_fi_pingpong(|_| "tcp", FI_EP_MSG);
}

#[test]
#[ignore = "needs libfabric and fi_pingpong; scripts/providers runs it"]
fn fi_pingpong_passes_against_a_connectionless_endpoint() {
    serve_fi_pingpong(|library| if library.version < (1, 18) { "net" } else { "tcp" }, FI_EP_RDM);
}
