//! With checksums, damage on the way is counted and made good.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;

use netio::backend::{Backend, Body, Channel, Completion, Context, Limits, Origin, Port, Refusal};
use netio::remote::Access;
use netio::{Address, Config, ReactorThread, Region, Result};

use crate::harness::*;

fn checked() -> Config {
    config_with(|config| config.checksum = true)
}

/// Flips one bit in every seventh frame that it receives after the handshake, up to 20 times. The
/// bit is in the header and in the payload by turns.
struct Damaging {
    inner: Box<dyn Backend>,
    frames: usize,
    random: fastrand::Rng,
}

impl Backend for Damaging {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        self.inner.listen(address)
    }

    fn close(&mut self, port: Port) {
        self.inner.close(port);
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        self.inner.connect(address)
    }

    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        self.inner.reply_address(channel)
    }

    fn accept(
        &mut self,
        origin: Origin,
        reply: &[u8],
        isolated: bool,
    ) -> Result<(Channel, Address)> {
        self.inner.accept(origin, reply, isolated)
    }

    fn establish(&mut self, channel: Channel) {
        self.inner.establish(channel);
    }

    fn disconnect(&mut self, channel: Channel) {
        self.inner.disconnect(channel);
    }

    fn limits(&self, channel: Channel) -> Limits {
        self.inner.limits(channel)
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        self.inner.send(channel, head, body)
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let worked = self.inner.poll(completions);
        for completion in completions {
            let Completion::Received(_, frame) = completion else { continue };
            self.frames += usize::from(frame[4] > 5);
            if frame[4] > 5 && self.frames.is_multiple_of(7) && self.frames <= 140 {
                let end = if self.frames.is_multiple_of(2) { 64 } else { frame.len() };
                frame.space()[self.random.usize(..end)] ^= 1 << self.random.u8(..8);
            }
        }
        worked
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inner.descriptor()
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        self.inner.sleep_limit()
    }
}

fn start_damaging(on: &Scheme, config: Config) -> ReactorThread {
    let mut open = on.opener();
    let opener = move |context: &Context<'_>| {
        let random = fastrand::Rng::with_seed(5);
        Ok(Box::new(Damaging { inner: open(context)?, frames: 0, random }) as _)
    };
    ReactorThread::with_opener(config, Box::new(opener)).unwrap()
}

#[test]
fn damaged_frames_are_counted_and_sent_again_if_either_end_asks(on: &Scheme) {
    for (sending, receiving) in [(checked(), narrow()), (narrow(), checked())] {
        let (near, far) = (start_damaging(on, sending), start_damaging(on, receiving));
        let receiver = far.receiver(on.url()).unwrap();
        let (mut sender, _events) = connect(&near, receiver.address());
        let peer = next_connected(&receiver);
        let len = |number| [100, 9 * KIB, 40 * KIB][number as usize % 3];
        thread::scope(|scope| {
            scope.spawn(|| send_stream(&mut sender, 180, len));
            assert_eq!(check_stream(&receiver, len), 180);
        });
        // Without connections, a frame whose link id or magic is hit has no known owner.
        let counters = far.counters();
        assert!(counters.corrupt_frames + counters.refused_frames >= 20, "{counters:?}");
        assert!((10..=20).contains(&peer.counters().corrupt_frames), "{:?}", peer.counters());
    }
}

#[test]
fn remote_memory_on_a_checked_link_goes_in_frames(on: &Scheme) {
    let link = on.unlike_pair(config(), checked());
    let exposed = link.far.expose(region_of(payload(0, MIB)), Access::Read).unwrap();
    let mut read = link.sender.peer().read(&exposed.handle(), 0, Region::new(MIB).unwrap(), ..);
    let (outcome, region) = read.wait(patience()).unwrap();
    outcome.into_result().unwrap();
    assert!(region.as_slice() == payload(0, MIB));
    assert_eq!(link.sender.peer().counters().direct_bytes, 0);
}

/// Copies a stream of frames. If `flip` is given, changes that byte of the first frame of messages,
/// counted from its length on.
fn relay(mut from: TcpStream, mut to: TcpStream, mut flip: Option<(usize, u8)>) {
    let mut frame = vec![0; 4];
    while from.read_exact(&mut frame[..4]).is_ok() {
        frame.resize(4 + u32::from_le_bytes(frame[..4].try_into().unwrap()) as usize, 0);
        let whole = from.read_exact(&mut frame[4..]).is_ok();
        if let Some((place, bit)) = flip.take_if(|_| frame[8] == 16) {
            frame[place] ^= bit;
        }
        if !whole || to.write_all(&frame).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

/// The stream's own length field lies outside the checksum. Too short a one puts the stream out of
/// step, and too long a one swallows the frames behind it.
#[test]
fn a_relay_that_flips_a_bit_of_the_stream_changes_no_message() {
    let flips = [(0, 64), (0, 1), (2, 1), (3, 128), (4, 1), (4 + 16, 1), (4 + 64, 1)];
    thread::scope(|scope| {
        for flip in flips {
            scope.spawn(move || {
                let (near, far) =
                    (netio::start(checked()).unwrap(), netio::start(config()).unwrap());
                let receiver = far.receiver("127.0.0.1:0").unwrap();
                let (front, back) = (
                    TcpListener::bind("127.0.0.1:0").unwrap(),
                    receiver.address().socket().unwrap(),
                );
                let mut sender = near.sender(front.local_addr().unwrap().to_string()).unwrap();
                thread::spawn(move || {
                    let mut flip = Some(flip);
                    for near in front.incoming().take(5).map(Result::unwrap) {
                        let Ok(far) = TcpStream::connect(back) else { return };
                        let (answers, flip) =
                            ((far.try_clone().unwrap(), near.try_clone().unwrap()), flip.take());
                        thread::spawn(move || relay(answers.0, answers.1, None));
                        thread::spawn(move || relay(near, far, flip));
                    }
                });
                thread::scope(|scope| {
                    scope.spawn(|| send_stream(&mut sender, 1, |_| 1000));
                    assert_eq!(check_stream(&receiver, |_| 1000), 1);
                });
                let counters = far.counters();
                let noticed = counters.corrupt_frames
                    + counters.refused_frames
                    + sender.peer().counters().resumes;
                assert!(noticed > 0, "{flip:?}");
            });
        }
    });
}
