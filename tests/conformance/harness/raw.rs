//! A backend with no link above it, to stand in for a peer that misbehaves.

use std::cell::RefCell;
use std::collections::VecDeque;

use netio::backend::{Backend, Channel, Completion, Origin, Refusal};
use netio::{Address, Config, Error, ErrorKind, Reactor};

use super::{Scheme, config, eventually};

// Places in a frame, from docs/maintainers/wire.md.
const KIND: usize = 4;
const LINK: usize = 8;
const OFFER_ID: usize = 72;
const REPLY_LEN: usize = 94;
const OFFER_END: usize = 112;

pub struct Raw {
    backend: Box<dyn Backend>,
    arrived: VecDeque<(Origin, Vec<u8>)>,
}

/// What a real dialer said in a handshake.
pub struct Recording {
    pub hello: Vec<u8>,
    pub attach: Vec<u8>,
}

impl Raw {
    pub const HELLO: u8 = 1;
    pub const WELCOME: u8 = 2;
    pub const ATTACH: u8 = 3;
    pub const REFUSE: u8 = 5;
    pub const MESSAGES: u8 = 16;

    pub fn new(on: &Scheme) -> Raw {
        thread_local!(static OPENED: RefCell<Option<Box<dyn Backend>>> = RefCell::default());
        // Only a reactor can open a backend, so take it from one.
        let opener = Box::new(|context: &netio::backend::Context<'_>| {
            OPENED.set(Some(netio::open_backend(context)?));
            Err(Error::new(ErrorKind::Closed, "the backend has been taken"))
        });
        let error = Reactor::with_opener(config(), opener).unwrap().receiver(on.url()).unwrap_err();
        Raw { backend: OPENED.take().ok_or(error).unwrap(), arrived: VecDeque::new() }
    }

    pub fn connect(&mut self, address: &Address) -> Channel {
        self.backend.connect(address).unwrap()
    }

    pub fn poll(&mut self) {
        let mut completions = Vec::new();
        self.backend.poll(&mut completions);
        for completion in completions {
            if let Completion::Received(origin, frame) = completion {
                self.arrived.push_back((origin, frame.to_vec()));
            }
        }
    }

    #[track_caller]
    pub fn send(&mut self, channel: Channel, frame: &[u8]) {
        eventually("the backend takes the frame", || {
            self.poll();
            match self.backend.send(channel, frame, None) {
                Err(Refusal::Busy) => false,
                taken => taken.map(|()| true).unwrap(),
            }
        });
    }

    /// Waits for a frame of this kind, and drops those before it.
    #[track_caller]
    pub fn receive(&mut self, kind: u8) -> (Origin, Vec<u8>) {
        eventually("the frame arrives", || {
            self.poll();
            while self.arrived.front().is_some_and(|(_, frame)| frame[KIND] != kind) {
                self.arrived.pop_front();
            }
            !self.arrived.is_empty()
        });
        self.arrived.pop_front().unwrap()
    }

    /// Sends a recorded hello on `channel`, and returns the welcome.
    #[track_caller]
    pub fn greet(&mut self, channel: Channel, hello: &[u8]) -> Vec<u8> {
        let reply = self.backend.reply_address(channel);
        let extension = &hello[OFFER_END + Raw::reply_in(hello).len()..];
        let mut hello = [&hello[..OFFER_END], &reply, extension].concat();
        hello[REPLY_LEN..][..2].copy_from_slice(&(reply.len() as u16).to_le_bytes());
        // A listener that has too many handshakes answers only a later repeat.
        eventually("the hello is answered", || {
            self.send(channel, &hello);
            let asked = std::time::Instant::now();
            let is_answered = |raw: &Raw| {
                raw.arrived.iter().any(|(_, frame)| {
                    frame[KIND] == Raw::WELCOME && frame[LINK..][..8] == hello[OFFER_ID..][..8]
                })
            };
            while !is_answered(self) && asked.elapsed() < super::millis(50) {
                std::thread::sleep(std::time::Duration::from_millis(1));
                self.poll();
            }
            is_answered(self)
        });
        self.arrived.retain(|(_, frame)| frame[LINK..][..8] == hello[OFFER_ID..][..8]);
        self.receive(Raw::WELCOME).1
    }

    fn reply_in(hello: &[u8]) -> &[u8] {
        &hello[OFFER_END..][..usize::from(hello[REPLY_LEN])]
    }

    /// Relays a real dialer's handshake on `channel`, so that the listener there admits a link.
    /// The dialer is gone afterwards.
    pub fn relay_handshake(&mut self, on: &Scheme, dialer: Config, channel: Channel) -> Recording {
        let mut front = Raw::new(on);
        let (_, address) = front.backend.listen(&on.url().parse().unwrap()).unwrap();
        let net = on.start(dialer);
        let _sender = net.sender(address).unwrap();
        let (origin, hello) = front.receive(Raw::HELLO);
        let (back, _) = front.backend.accept(origin, Raw::reply_in(&hello), false).unwrap();
        front.send(back, &self.greet(channel, &hello));
        let (_, attach) = front.receive(Raw::ATTACH);
        let _ = net.shutdown(std::time::Duration::ZERO);
        self.send(channel, &attach);
        Recording { hello, attach }
    }

    /// A real hello.
    pub fn overhear_hello(on: &Scheme) -> Vec<u8> {
        let mut raw = Raw::new(on);
        let (_, address) = raw.backend.listen(&on.url().parse().unwrap()).unwrap();
        let net = on.start(config());
        let _sender = net.sender(address).unwrap();
        raw.receive(Raw::HELLO).1
    }

    /// The hello of another link.
    pub fn with_id(hello: &[u8], id: u64) -> Vec<u8> {
        [&hello[..OFFER_ID], &id.to_le_bytes(), &hello[OFFER_ID + 8..]].concat()
    }

    /// The frame, addressed to the link that sent `welcome`.
    pub fn readdressed(frame: &[u8], welcome: &[u8]) -> Vec<u8> {
        [&frame[..LINK], &welcome[OFFER_ID..][..8], &frame[LINK + 8..]].concat()
    }

    /// A frame of messages for the link that `frame` is for, in which every count is absurd.
    pub fn absurd(frame: &[u8]) -> Vec<u8> {
        let mut absurd = [&frame[..LINK + 8], &[0xff; 100]].concat();
        absurd[KIND] = Raw::MESSAGES;
        absurd
    }
}
