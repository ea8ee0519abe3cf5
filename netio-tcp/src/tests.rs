use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use netio_core::backend::{Backend, Channel, Completion, MAX_HEAD, Pool, Refusal};
use netio_core::{Address, Config, ErrorKind};

use crate::transport::Tcp;

struct Fixture {
    tcp: Tcp,
    pool: Pool,
    address: Address,
    seen: std::collections::VecDeque<Completion>,
    /// The bytes of unfinished frames that have been reported.
    progress: usize,
}

fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_le_bytes(), frame].concat()
}

impl Fixture {
    fn new(change: impl FnOnce(&mut Config)) -> Fixture {
        let mut config = Config::default();
        config.peer_timeout = Duration::from_secs(600);
        change(&mut config);
        let pool = Pool::new(&config).unwrap();
        let mut tcp = Tcp::new(&config, &pool).unwrap();
        let (_, address) = tcp.listen(&"127.0.0.1:0".parse().unwrap()).unwrap();
        Fixture { tcp, pool, address, seen: Default::default(), progress: 0 }
    }

    /// True if the descriptor became readable within `limit`.
    fn sleep(&self, limit: Duration) -> bool {
        use rustix::event::{PollFd, PollFlags, poll};
        let descriptor = self.tcp.descriptor().unwrap();
        let watched = PollFd::new(&descriptor, PollFlags::IN);
        poll(&mut [watched], Some(&limit.try_into().unwrap())).unwrap() > 0
    }

    /// Sleeps as a reactor would, so a missed wake-up trips the watchdog.
    fn next(&mut self) -> Completion {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.seen.is_empty() {
            let left = deadline.checked_duration_since(Instant::now()).expect("nothing happened");
            let limit = self.tcp.sleep_limit().map_or(left, |limit| limit.min(left));
            self.sleep(limit);
            let mut batch = Vec::new();
            self.tcp.poll(&mut batch);
            for completion in batch {
                match completion {
                    Completion::Progress(_, bytes) => self.progress += bytes,
                    other => self.seen.push_back(other),
                }
            }
        }
        self.seen.pop_front().unwrap()
    }

    /// Polls with no sleep until the sockets have left epoll, and then until `done`.
    fn spin(&mut self, mut done: impl FnMut(&mut Fixture) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !(self.tcp.is_unwatched() && done(self)) {
            assert!(Instant::now() < deadline, "nothing happened");
            let mut batch = Vec::new();
            self.tcp.poll(&mut batch);
            self.seen.extend(batch);
        }
    }

    fn frame(&mut self) -> (Channel, Vec<u8>) {
        match self.next() {
            Completion::Received(origin, frame) => (origin.connection.unwrap(), frame.to_vec()),
            other => panic!("expected a frame, not {other:?}"),
        }
    }

    fn broken(&mut self) -> (Channel, netio_core::Error) {
        match self.next() {
            Completion::Broken(channel, error) => (channel, error),
            other => panic!("expected a break, not {other:?}"),
        }
    }

    fn client(&mut self) -> (TcpStream, Channel) {
        let mut client = TcpStream::connect(self.address.socket().unwrap()).unwrap();
        client.write_all(&framed(b"hello")).unwrap();
        (client, self.frame().0)
    }
}

#[test]
fn frames_of_every_size_survive_any_cut_and_come_before_the_end() {
    let mut fixture = Fixture::new(|_| {});
    let (mut client, channel) = fixture.client();
    fixture.tcp.establish(channel);
    let sizes = (1..40).chain(1015..1030).chain(4340..4360).chain([fixture.pool.buffer_size(), 1]);
    let frames: Vec<Vec<u8>> =
        sizes.map(|len| (0..len).map(|at| (at * 31 + len) as u8).collect()).collect();
    let stream: Vec<u8> = frames.iter().flat_map(|frame| framed(frame)).collect();
    let writer = std::thread::spawn(move || {
        client.set_nodelay(true).unwrap();
        for cut in [61, 4099, stream.len()] {
            stream.chunks(cut).for_each(|chunk| client.write_all(chunk).unwrap());
        }
    });
    for frame in frames.iter().cycle().take(3 * frames.len()) {
        assert!(fixture.frame().1 == *frame, "the frame of {} bytes differs", frame.len());
    }
    assert_eq!(fixture.broken().0, channel);
    writer.join().unwrap();
    assert_eq!(fixture.pool.counters().free, fixture.pool.counters().pages);
}

#[test]
fn a_grown_receive_buffer_holds_what_was_asked_and_still_reports_one_byte() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut server, _) = listener.accept().unwrap();
    let size = |socket: &TcpStream| socket2::SockRef::from(socket).recv_buffer_size().unwrap();
    let wanted = 2 * size(&server);
    netio_core::support::receive_buffer::grow(server.as_fd(), wanted).unwrap();
    assert!(size(&server) >= wanted);
    client.write_all(b"x").unwrap();
    let (started, patience) = (Instant::now(), Duration::from_secs(30));
    server.set_read_timeout(Some(patience)).unwrap();
    assert!(server.read(&mut [0; 8]).unwrap() == 1 && started.elapsed() < patience);
}

#[test]
fn a_full_socket_is_busy_then_ready_and_loses_nothing() {
    let mut fixture = Fixture::new(|_| {});
    let (mut client, channel) = fixture.client();
    let mut expected = Vec::new();
    for number in 0.. {
        let head = [number as u8; MAX_HEAD - 1];
        match fixture.tcp.send(channel, &head, None) {
            Ok(()) => expected.extend(framed(&head)),
            Err(Refusal::Busy) => break,
            Err(other) => panic!("{other:?}"),
        }
    }
    // Unread input must not turn the close into a reset.
    let reader = std::thread::spawn(move || {
        let mut received = Vec::new();
        client.write_all(&[9, 0]).unwrap();
        client.read_to_end(&mut received).unwrap();
        received
    });
    assert!(matches!(fixture.next(), Completion::Ready(ready) if ready == channel));
    fixture.tcp.disconnect(channel);
    assert!(reader.join().unwrap() == expected);
}

#[test]
fn frames_that_arrived_come_before_a_write_error() {
    let mut fixture = Fixture::new(|_| {});
    let (mut client, channel) = fixture.client();
    client.write_all(&framed(b"last words")).unwrap();
    drop(client);
    while fixture.tcp.send(channel, b"anyone?", None).is_ok() {}
    assert_eq!(fixture.frame().1, b"last words");
    assert_eq!(fixture.broken().0, channel);
}

#[test]
fn a_stranger_is_discarded_and_a_large_frame_needs_a_link() {
    let mut fixture = Fixture::new(|_| {});
    for bytes in [b"GET / HTTP/1.1\r\n".to_vec(), framed(&[]), framed(&[0; MAX_HEAD + 1])] {
        let (mut client, channel) = fixture.client();
        client.write_all(&bytes).unwrap();
        assert!(matches!(fixture.next(), Completion::Discarded));
        let (broken, error) = fixture.broken();
        assert_eq!((broken, error.kind()), (channel, ErrorKind::Protocol));
        assert!(error.to_string().contains("same scheme"));
    }
}

#[test]
fn unfinished_handshakes_are_bounded_in_number_and_in_time() {
    let mut fixture = Fixture::new(|config| config.max_handshakes = 2);
    let (_kept, established) = fixture.client();
    fixture.tcp.establish(established);
    let (oldest, _second) = (fixture.client(), fixture.client());
    let _third = TcpStream::connect(fixture.address.socket().unwrap()).unwrap();
    assert_eq!(fixture.broken().0, oldest.1);

    let mut fixture = Fixture::new(|config| config.peer_timeout = Duration::from_millis(50));
    let _silent = TcpStream::connect(fixture.address.socket().unwrap()).unwrap();
    assert_eq!(fixture.broken().1.kind(), ErrorKind::TimedOut);
}

#[test]
fn every_byte_of_an_unfinished_frame_is_progress() {
    let mut fixture = Fixture::new(|_| {});
    let (mut client, channel) = fixture.client();
    fixture.tcp.establish(channel);
    client.write_all(&framed(&[7; 20_000])[..9000]).unwrap();
    drop(client);
    assert_eq!((fixture.broken().0, fixture.progress), (channel, 9000));
}

#[test]
fn a_socket_that_has_left_epoll_is_still_served_and_still_wakes_a_sleeper() {
    let mut fixture = Fixture::new(|_| {});
    let (mut client, channel) = fixture.client();
    fixture.tcp.establish(channel);
    fixture.spin(|_| true);

    let sent =
        (0..).take_while(|_| fixture.tcp.send(channel, &[7; MAX_HEAD], None).is_ok()).count();
    let reader = std::thread::spawn(move || {
        client.read_exact(&mut vec![0; sent * framed(&[7; MAX_HEAD]).len()]).unwrap();
        client
    });
    fixture.spin(|fixture| !fixture.seen.is_empty());
    assert!(matches!(fixture.next(), Completion::Ready(ready) if ready == channel));
    let mut client = reader.join().unwrap();

    while fixture.tcp.sleep_limit().is_some() {
        fixture.tcp.poll(&mut Vec::new());
    }
    client.write_all(&framed(b"wake up")).unwrap();
    assert!(fixture.sleep(Duration::from_secs(30)), "the descriptor never became readable");
    assert_eq!(fixture.frame().1, b"wake up");

    fixture.spin(|_| true);
    let (_newcomer, other) = fixture.client();
    assert_ne!(other, channel);
    drop(client);
    assert_eq!(fixture.broken().0, channel);
}

#[test]
fn an_empty_pool_delays_a_frame_without_spinning() {
    let mut fixture = Fixture::new(|config| config.pool_size = 16 * config.page_size);
    let (mut client, _) = fixture.client();
    let held: Vec<_> = std::iter::from_fn(|| fixture.pool.take()).collect();
    client.write_all(&framed(b"patience")).unwrap();
    let mut batch = Vec::new();
    while fixture.tcp.sleep_limit().is_none_or(|limit| limit.is_zero() || limit.as_secs() > 0) {
        fixture.tcp.poll(&mut batch);
        assert!(batch.iter().all(|completion| matches!(completion, Completion::Progress(..))));
    }
    drop(held);
    assert_eq!(fixture.frame().1, b"patience");
}

#[test]
fn a_dial_leaves_from_its_source_and_a_refusal_is_a_break() {
    let mut fixture = Fixture::new(|_| {});
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}?source=127.0.0.9", server.local_addr().unwrap());
    let channel = fixture.tcp.connect(&url.parse().unwrap()).unwrap();
    assert!(matches!(fixture.next(), Completion::Ready(ready) if ready == channel));
    let (_accepted, from) = server.accept().unwrap();
    assert_eq!(from.ip().to_string(), "127.0.0.9");

    // Our own dialling socket has this port, and does not listen on it.
    let channel = fixture.tcp.connect(&Address::from_socket("tcp", from)).unwrap();
    let (broken, error) = fixture.broken();
    assert_eq!(broken, channel);
    assert!(error.cause().contains("refused"), "{error}");

    for url in ["127.0.0.1:0", "tcp://name", "127.0.0.1:1?source=::1", "127.0.0.1:1?domain=d"] {
        let error = fixture.tcp.connect(&url.parse().unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidAddress, "{url}");
    }
}

#[test]
fn a_socket_that_reached_itself_counts_as_refused() {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    socket.connect(&socket.local_addr().unwrap()).unwrap();
    let stream = mio::net::TcpStream::from_std(socket.into());
    let error = crate::socket::is_connected(&stream).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
}
