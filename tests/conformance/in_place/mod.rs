//! Messages land where they will stay, and can be passed on from there.

mod copies;
mod forwarding;
mod pulling;
mod readout;
mod slots;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use netio::{Event, Handle, Receiver, Region, Settings, Slots};

use crate::harness::*;

/// A receiver with `count` slots of `size` bytes, and the address of the first.
fn with_slots(
    on: &Scheme,
    net: &Handle,
    count: usize,
    size: usize,
    least: usize,
) -> (Receiver, Slots, usize) {
    let (region, mut settings) = (Region::new(count * size).unwrap(), Settings::default());
    let start = region.as_slice().as_ptr().addr();
    let slots = settings.slots.insert(Slots::new(region, size, least).unwrap()).clone();
    (net.receiver_with(on.url(), &settings).unwrap(), slots, start)
}

#[test]
fn large_messages_start_at_a_multiple_of_4_kib(on: &Scheme) {
    let Pair { mut sender, receiver, near: _near, far: _far, .. } = on.pair(config());
    let page = config().page_size;
    let len = |number| [page + 1, MIB + 13, 2 * page, 5 * MIB - 1][number as usize % 4];
    thread::scope(|scope| {
        scope.spawn(|| send_stream(&mut sender, 8, len));
        let mut next = 0;
        until_end(&receiver, |page| {
            assert_eq!(page.payload().as_ptr().addr() % 4096, 0);
            check_page(&page, &mut next, len);
        });
        assert_eq!(next, 8);
    });
}

#[test]
fn every_piece_is_read_straight_into_its_message(on: &Scheme) {
    for (checksum, slots) in [(false, false), (true, false), (false, true)] {
        let config = config_with(|it| (it.checksum, it.peer_timeout) = (checksum, 10 * patience()));
        let [near, far] = [(); 2].map(|()| netio::start(config.clone()).unwrap());
        let mut options = netio::pattern::LinkOptions::default();
        // One is enough for a handler, since the next message is given its place after that has run.
        options.settings.slots =
            slots.then(|| Slots::new(Region::new(MIB).unwrap(), MIB, 1).unwrap());
        let ((report, ended), mut next) = (mpsc::channel(), 0);
        let listener = far.listen_with(on.url(), &options, move |event| match event {
            Event::Page(page) => check_page(&page, &mut next, |_| MIB),
            Event::Closed(peer, _) => report.send((next, peer.counters().placed_bytes)).unwrap(),
            _ => {}
        });
        send_stream(&mut near.sender(listener.as_ref().unwrap().address()).unwrap(), 20, |_| MIB);
        assert_eq!(ended.recv_timeout(patience()).unwrap(), (20, 20 * MIB as u64));
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// Changes a bit of this byte of the frame.
    Flip(usize),
    /// Passes on so many bytes of the frame, and closes the connection.
    Cut(usize),
}

/// Copies a stream of frames, with a fault in the piece that comes after so many others.
fn relay(mut from: TcpStream, mut to: TcpStream, fault: &Mutex<Option<(u64, Fault)>>) {
    let (mut frame, mut pieces) = (vec![0; 4], 0);
    while from.read_exact(&mut frame[..4]).is_ok() {
        frame.resize(4 + u32::from_le_bytes(frame[..4].try_into().unwrap()) as usize, 0);
        if from.read_exact(&mut frame[4..]).is_err() {
            break;
        }
        // Pieces are counted, since a link that has been idle gives its first numbers to other frames.
        let hit = fault.lock().unwrap().take_if(|(before, _)| frame[8] == 17 && *before == pieces);
        pieces += u64::from(frame[8] == 17);
        match hit {
            Some((_, Fault::Flip(place))) => frame[4 + place] ^= 1,
            Some((_, Fault::Cut(len))) => {
                let _ = to.write_all(&frame[..4 + len]);
                break;
            }
            None => {}
        }
        if to.write_all(&frame).is_err() {
            break;
        }
    }
    let _ = (to.shutdown(Shutdown::Both), from.shutdown(Shutdown::Both));
}

/// Where to dial `back` through a relay that has the fault once.
fn start_relay(back: SocketAddr, fault: (u64, Fault)) -> SocketAddr {
    let (front, fault) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Some(fault))));
    let address = front.local_addr().unwrap();
    thread::spawn(move || {
        for near in front.incoming().map(Result::unwrap) {
            let Ok(far) = TcpStream::connect(back) else { return };
            let (answers, fault) =
                ((far.try_clone().unwrap(), near.try_clone().unwrap()), fault.clone());
            thread::spawn(move || relay(answers.0, answers.1, &Mutex::default()));
            thread::spawn(move || relay(near, far, &fault));
        }
    });
    address
}

#[test]
fn a_piece_that_is_damaged_or_cut_while_it_lands_is_sent_again() {
    // The message's size, the piece's number and its bytes; then cuts before, at and behind the header.
    let faults =
        [57, 58, 16, 100_000].map(Fault::Flip).into_iter().chain([30, 64, 100_000].map(Fault::Cut));
    let tcp = Scheme::named("tcp");
    for fault in faults.flat_map(|fault| [(0, fault), (2, fault)]) {
        let near = tcp.start(config_with(|config| config.checksum = true));
        let far = tcp.start(config());
        let (receiver, slots, _) = with_slots(&tcp, &far, 1, 2 * MIB, MIB);
        let front = start_relay(receiver.address().socket().unwrap(), fault);
        let mut sender = near.sender(front.to_string()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| send_stream(&mut sender, 2, |_| MIB));
            assert_eq!(check_stream(&receiver, |_| MIB), 2, "{fault:?}");
        });
        assert!(far.counters().corrupt_frames + sender.peer().counters().resumes > 0, "{fault:?}");
        assert_eq!(slots.free(), 1);
    }
}
