//! The one packet that each end sends on a connection's socket before the provider takes over.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::files::ConnectionId;

const MAGIC: [u8; 8] = *b"netioshm";

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Greeting {
    magic: [u8; 8],
    /// The version of libfabric, since the layout of its shared memory changes from one to the
    /// next.
    version: [U32; 2],
    process: U32,
    random: U64,
}

impl Greeting {
    pub fn new(id: ConnectionId, (major, minor): (u32, u32)) -> Greeting {
        let version = [major.into(), minor.into()];
        Greeting { magic: MAGIC, version, process: id.process.into(), random: id.random.into() }
    }

    pub fn id(&self) -> ConnectionId {
        ConnectionId { process: self.process.get(), random: self.random.get() }
    }

    pub fn version(&self) -> (u32, u32) {
        (self.version[0].get(), self.version[1].get())
    }

    /// The dialer attaches the file of the `SharedControl`.
    pub fn send(&self, socket: impl AsFd, file: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut room);
        if !file.is_empty() {
            ancillary.push(SendAncillaryMessage::ScmRights(file));
        }
        net::sendmsg(
            socket,
            &[IoSlice::new(self.as_bytes())],
            &mut ancillary,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    }

    pub fn receive(socket: impl AsFd) -> io::Result<(Greeting, Option<OwnedFd>)> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut ancillary, mut bytes) = (RecvAncillaryBuffer::new(&mut room), [0; 64]);
        let into = &mut [IoSliceMut::new(&mut bytes)];
        let len = net::recvmsg(socket, into, &mut ancillary, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let file = ancillary.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        match Greeting::read_from_prefix(&bytes[..len]) {
            Ok((greeting, _)) if greeting.magic == MAGIC => Ok((greeting, file)),
            _ if len == 0 => Err(io::ErrorKind::ConnectionReset.into()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
