//! The Unix socket beside the rings, and the packets on it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netio_core::ForkGuard;
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

const MAGIC: [u8; 4] = *b"NTSM";
/// The most files that come with one packet.
pub const MOST_FILES: usize = 16;

/// The kinds of packet. One of an unknown kind is skipped.
pub mod kind {
    /// Each end's first packet, with its file. The value is its version.
    pub const GREETING: u32 = 1;
    /// A listener's answer in place of a greeting.
    pub const NO_RESOURCES: u32 = 2;
    pub const WRONG_USER: u32 = 3;
    pub const WAKE: u32 = 4;
    /// Offers a larger ring, with its file.
    pub const RING: u32 = 5;
    /// The value is 1 if that ring has been mapped.
    pub const RING_ANSWER: u32 = 6;
    /// Offers a shared region, with its file and its tokens. The value is its number.
    pub const REGION: u32 = 7;
    /// The value is 1 if that region has been mapped.
    pub const REGION_ANSWER: u32 = 8;
    /// The region with this number will not be lent again.
    pub const FORGET: u32 = 9;
}

pub struct Packet {
    pub kind: u32,
    pub value: u32,
    /// Empty if this process had no room for all of them.
    pub files: Vec<OwnedFd>,
    pub lost_files: bool,
}

pub enum Input {
    Packet(Packet),
    Nothing,
    Garbage,
    Closed,
}

/// A forked child lets go of it, so that it closes when this process dies.
pub struct Socket {
    _fork_guard: ForkGuard,
    descriptor: OwnedFd,
}

impl Socket {
    pub fn new(descriptor: OwnedFd) -> Socket {
        Socket { _fork_guard: ForkGuard::releasing(descriptor.as_fd()), descriptor }
    }

    #[cfg(any(test, fuzzing))]
    pub fn pair() -> io::Result<(Socket, OwnedFd)> {
        let flags = net::SocketFlags::CLOEXEC | net::SocketFlags::NONBLOCK;
        let (near, far) =
            net::socketpair(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, flags, None)?;
        Ok((Socket::new(near), far))
    }

    pub fn send(&self, kind: u32, value: u32, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let mut ancillary = SendAncillaryBuffer::new(&mut room);
        if !files.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(files)) {
            return Err(Errno::TOOMANYREFS.into());
        }
        let words = [MAGIC, kind.to_le_bytes(), value.to_le_bytes()];
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        net::sendmsg(self, &[IoSlice::new(words.as_flattened())], &mut ancillary, flags)?;
        Ok(())
    }

    /// If this fails, the socket is closed, or full of packets that wake the peer anyway.
    #[cold]
    pub fn wake_peer(&self) {
        let _ = self.send(kind::WAKE, 0, &[]);
    }

    pub fn receive(&self) -> Input {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let (mut ancillary, mut words) = (RecvAncillaryBuffer::new(&mut room), [[0; 4]; 3]);
        let into = &mut [IoSliceMut::new(words.as_flattened_mut())];
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let mut receive = || net::recvmsg(self, into, &mut ancillary, flags);
        // A peer that closed with packets unread shows as one error, ahead of those that it sent.
        let received =
            match receive().or_else(|e| if e == Errno::CONNRESET { receive() } else { Err(e) }) {
                Ok(received) if received.bytes > 0 => received,
                Err(Errno::AGAIN) => return Input::Nothing,
                _ => return Input::Closed,
            };
        let mut files = Vec::new();
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(more) = message {
                files.extend(more);
            }
        }
        let lost_files = received.flags.contains(ReturnFlags::CTRUNC);
        files.retain(|_| !lost_files);
        if received.bytes < size_of_val(&words) || words[0] != MAGIC {
            return Input::Garbage;
        }
        let [_, kind, value] = words.map(u32::from_le_bytes);
        Input::Packet(Packet { kind, value, files, lost_files })
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
