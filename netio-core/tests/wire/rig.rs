//! One real reactor whose peer is played by hand, from `docs/maintainers/wire.md` and with none of the
//! library's own code. The fuzz targets use it too.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use hmac::{Hmac, Mac};
use netio_core::backend::{
    Backend, Body, Channel, Completion, Exposure, Limits, Memory, Origin, Pool, Port, Pull, Refusal,
};
use netio_core::{Address, Config, Error, ErrorKind, Event, Key, Reactor, Result};

pub const URL: &str = "rig://peer";
pub const KEY: &[u8] = b"0123456789abcdef";
/// The link id of the end that is played by hand.
pub const OUR_ID: u64 = 0x1122_3344_5566_7788;

pub const HELLO: u8 = 1;
pub const WELCOME: u8 = 2;
pub const ATTACH: u8 = 3;
pub const ATTACHED: u8 = 4;
pub const REFUSE: u8 = 5;
pub const STATUS: u8 = 6;
pub const MESSAGES: u8 = 16;
pub const PIECE: u8 = 17;
pub const SKIP: u8 = 19;
pub const SEGMENT: u8 = 21;

/// Flags of a greeting.
const EXTENDED: u16 = 8;
pub const ASKS_FOR_CHECKSUMS: u16 = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Head {
    pub kind: u8,
    pub flags: u8,
    pub status: u8,
    pub link: u64,
    pub sequence: u64,
    pub received: u64,
    pub delivered: u64,
    pub credit: u64,
    pub tag: u64,
    pub count: u32,
    pub payload: u32,
}

impl Head {
    pub fn with(self, rest: &[u8]) -> Vec<u8> {
        let Head { link, sequence, received, delivered, credit, tag, .. } = self;
        let words = [link, sequence, received, delivered, credit, tag].map(u64::to_le_bytes);
        let sizes = [self.count, self.payload].map(u32::to_le_bytes);
        let bytes = [self.kind, self.flags, self.status, 0];
        [&b"NTIO"[..], &bytes, words.as_flattened(), sizes.as_flattened(), rest].concat()
    }
}

/// Version 1, pages of 1 KiB, messages up to 4 KiB, a timeout of 5 s, and a key.
pub fn greeting(service: u16, introduction: &[u8]) -> Vec<u8> {
    let start = [1, 1, service, 1].map(u16::to_le_bytes);
    let limits = [1024, 4096, 5000].map(u32::to_le_bytes);
    let lengths = [introduction.len() as u16, 0].map(u16::to_le_bytes);
    let (start, limits, id) = (start.as_flattened(), limits.as_flattened(), OUR_ID.to_le_bytes());
    [start, &id, limits, lengths.as_flattened(), &[0xaa; 16], introduction].concat()
}

/// As `greeting`, with more `flags`, pages of 2 KiB, and an extension: buffers of 2,304 bytes.
pub fn extended_greeting(service: u16, introduction: &[u8], flags: u16) -> Vec<u8> {
    let mut greeting = greeting(service, introduction);
    greeting[6..8].copy_from_slice(&(1 | EXTENDED | flags).to_le_bytes());
    greeting[16..20].copy_from_slice(&2048u32.to_le_bytes());
    [&greeting[..], &[5], &2304u32.to_le_bytes(), &[0]].concat()
}

fn has_flag(greeting: &[u8], flag: u16) -> bool {
    u16::from_le_bytes([greeting[6], greeting[7]]) & flag != 0
}

/// Adds the checksum to a frame.
pub fn seal(mut frame: Vec<u8>) -> Vec<u8> {
    let behind = word(&frame, 24).wrapping_sub(word(&frame, 32)) as u32;
    frame[5] |= 128;
    frame[32..36].copy_from_slice(&behind.to_le_bytes());
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    let bytes = frame[..36].iter().chain(&frame[40..]);
    let crc = !bytes.fold(u32::MAX, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
    frame[36..40].copy_from_slice(&crc.to_le_bytes());
    frame
}

pub fn proof(kind: u8, attempt: u64, dialer: &[u8], listener: &[u8]) -> Vec<u8> {
    let transcript = [&[kind][..], &attempt.to_le_bytes(), dialer, listener].concat();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY).unwrap();
    mac.chain_update(transcript).finalize().into_bytes().to_vec()
}

/// The greeting in a hello or a welcome, as far as the first release reads it.
pub fn unextended(frame: &[u8]) -> &[u8] {
    let len = |at: usize| usize::from(u16::from_le_bytes([frame[at], frame[at + 1]]));
    &frame[64..64 + 48 + len(64 + 28) + len(64 + 30)]
}

pub fn word(frame: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(frame[at..at + 8].try_into().unwrap())
}

#[derive(Default)]
pub struct Line {
    /// Frames for the reactor, by connection. An empty one breaks the connection.
    pub incoming: VecDeque<(u64, Vec<u8>)>,
    pub outgoing: VecDeque<Vec<u8>>,
    /// How many connections the reactor has made. They are numbered from `DIALED`.
    pub dials: u64,
    /// How many times it has given up a connection.
    pub hang_ups: u64,
    /// The backend takes no frames.
    pub busy: bool,
    /// The connections that were refused a frame.
    waiting: Vec<Channel>,
    /// If set, the backend completes no send.
    pub pending: Option<Vec<Body>>,
    /// If set, the backend takes pulls, and completes none.
    pub pulls: Option<Vec<Pull>>,
    /// They may go straight into large messages.
    pub pins_messages: bool,
    /// How often it has been asked to expose a body, which it never does.
    pub refused_exposures: usize,
    /// The time that the backend takes to send a welcome.
    pub welcome_takes: Duration,
    pub limits: Limits,
}

pub const DIALED: u64 = 1 << 32;

struct Scripted(Arc<Mutex<Line>>, Pool, Arc<AtomicU64>);

impl Backend for Scripted {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        Ok((Port(0), address.clone()))
    }

    fn close(&mut self, _: Port) {}

    fn connect(&mut self, _: &Address) -> Result<Channel> {
        let mut line = self.0.lock().unwrap();
        line.dials += 1;
        Ok(Channel(DIALED + line.dials - 1))
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        Ok((origin.connection.unwrap(), URL.parse()?))
    }

    fn disconnect(&mut self, _: Channel) {
        self.0.lock().unwrap().hang_ups += 1;
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let mut line = self.0.lock().unwrap();
        if line.busy {
            line.waiting.push(channel);
            return Err(Refusal::Busy);
        }
        line.pending.iter_mut().for_each(|pending| pending.extend(body.cloned()));
        if head[4] == WELCOME {
            self.2.fetch_add(line.welcome_takes.as_nanos() as u64, Ordering::Relaxed);
        }
        let mut frame = head.to_vec();
        body.iter().flat_map(|body| body.pieces()).for_each(|piece| frame.extend(piece.bytes));
        line.outgoing.push_back(frame);
        Ok(())
    }

    fn limits(&self, _: Channel) -> Limits {
        self.0.lock().unwrap().limits
    }

    fn pulls(&self) -> bool {
        self.0.lock().unwrap().pulls.is_some()
    }

    fn expose(&mut self, _: Channel, _: u64, _: &Body, _: usize) -> Result<Exposure, Refusal> {
        self.0.lock().unwrap().refused_exposures += 1;
        Err(Refusal::Fatal(Error::new(ErrorKind::Registration, "over the limit")))
    }

    fn can_pull_into(&mut self, _: Channel, _: &Memory) -> bool {
        self.0.lock().unwrap().pins_messages
    }

    fn pull(&mut self, _: Channel, pull: Pull) {
        self.0.lock().unwrap().pulls.as_mut().unwrap().push(pull);
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let mut line = self.0.lock().unwrap();
        if !line.busy {
            completions.extend(line.waiting.drain(..).map(Completion::Ready));
        }
        for (connection, frame) in line.incoming.drain(..) {
            let (channel, port) = (Channel(connection), (connection < DIALED).then_some(Port(0)));
            completions.push(match (frame.len(), self.1.take()) {
                (0, _) => Completion::Broken(channel, Error::new(ErrorKind::Io, "reset")),
                (len, Some(mut buffer)) if len <= self.1.buffer_size() => {
                    buffer.space()[..len].copy_from_slice(&frame);
                    buffer.set_len(len);
                    Completion::Received(Origin::new(port, Some(channel)), buffer)
                }
                _ => Completion::Discarded,
            });
        }
        false
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        None
    }
}

pub struct Rig {
    pub reactor: Reactor,
    pub events: mpsc::Receiver<Event>,
    /// The link id that the reactor chose, once a handshake has shown it.
    pub link: u64,
    /// The connection that frames are put on.
    pub connection: u64,
    /// Frames get a checksum as they are put, because our greeting has asked for that.
    pub is_checked: bool,
    feed: mpsc::Sender<Event>,
    line: Arc<Mutex<Line>>,
    clock: Arc<AtomicU64>,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Config)) -> Rig {
        let mut config = Config::default();
        (config.page_size, config.window, config.pool_size) = (2048, 4, 256 << 10);
        (config.max_message, config.key) = (1 << 16, Key::new(KEY).ok());
        change(&mut config);
        let (line, clock) = (Arc::<Mutex<Line>>::default(), Arc::<AtomicU64>::default());
        let (shared, time) = (line.clone(), clock.clone());
        let reactor = Reactor::simulated(
            config,
            Box::new(move |context| {
                Ok(Box::new(Scripted(shared.clone(), context.pool.clone(), time.clone())))
            }),
            clock.clone(),
        );
        let (feed, events) = mpsc::channel();
        let reactor = reactor.unwrap();
        Rig { reactor, events, link: 0, connection: 0, is_checked: false, feed, line, clock }
    }

    pub fn handler(&self) -> impl FnMut(Event) + Send + 'static {
        let feed = self.feed.clone();
        move |event| drop(feed.send(event))
    }

    pub fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap()
    }

    /// The reactor finds it at its next turn, in one batch with any others.
    pub fn put(&self, frame: Vec<u8>) {
        let frame = if self.is_checked && frame.len() >= 64 { seal(frame) } else { frame };
        self.line().incoming.push_back((self.connection, frame));
    }

    /// The virtual time, in nanoseconds.
    pub fn now(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    /// Lets time pass, and has the reactor do all that is then due.
    pub fn run(&mut self, time: Duration) {
        let step = time.as_nanos() as u64;
        let now = self.clock.fetch_add(step, Ordering::Relaxed) + step;
        let mut rests = || {
            self.reactor.poll(Duration::ZERO);
            self.reactor.next_due() > now
        };
        assert!((0..100).any(|_| rests()), "the reactor spins");
    }

    /// As `run`, but with turns all along, so that the reactor does not take the time for a pause
    /// of its own.
    pub fn wait(&mut self, time: Duration) {
        (0..time.as_millis() / 10).for_each(|_| self.run(Duration::from_millis(10)));
    }

    /// The next frame of `kind` that the reactor sends. Those before it are passed over.
    pub fn take(&mut self, kind: u8) -> Option<Vec<u8>> {
        self.run(Duration::ZERO);
        let mut line = self.line();
        std::iter::from_fn(|| line.outgoing.pop_front()).find(|frame| frame[4] == kind)
    }

    pub fn head(&self, kind: u8) -> Head {
        Head { kind, link: self.link, credit: 8, ..Head::default() }
    }

    /// Plays the dialer's half of a handshake. `extra` follows what version 1 puts in each frame.
    pub fn dial(&mut self, greeting: &[u8], extra: &[u8]) {
        let hello = Head { kind: HELLO, sequence: OUR_ID, ..Head::default() };
        self.put(hello.with(&[greeting, extra].concat()));
        let welcome = self.take(WELCOME).expect("a welcome");
        (self.link, self.is_checked) = (word(&welcome, 16), has_flag(greeting, ASKS_FOR_CHECKSUMS));
        let attach = Head { sequence: OUR_ID, tag: 1, ..self.head(ATTACH) };
        let proof = proof(ATTACH, 1, greeting, &welcome[64..]);
        self.put(attach.with(&[&proof, &[0][..], extra].concat()));
        self.take(ATTACHED).expect("an attached");
    }

    /// Plays the listener's half, for a reactor that has been told to connect.
    pub fn answer(&mut self, greeting: &[u8], extra: &[u8]) {
        let hello = self.take(HELLO).expect("a hello");
        let dials = self.line().dials;
        (self.link, self.connection) = (word(&hello, 16), DIALED + dials - 1);
        let head = |kind| Head { sequence: OUR_ID, ..self.head(kind) };
        let (welcome, attached) = (head(WELCOME), head(ATTACHED));
        self.put(welcome.with(&[greeting, extra].concat()));
        self.is_checked = has_flag(greeting, ASKS_FOR_CHECKSUMS);
        let tag = word(&self.take(ATTACH).expect("an attach"), 48);
        let theirs = if has_flag(greeting, EXTENDED) { &hello[64..] } else { unextended(&hello) };
        let proof = proof(ATTACHED, tag, theirs, greeting);
        self.put(Head { tag, ..attached }.with(&[&proof, extra].concat()));
        self.run(Duration::ZERO);
    }
}
