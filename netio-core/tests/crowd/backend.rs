//! A host's backend on the shared path.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use netio_core::backend::{
    Backend, Body, Buffer, Channel, Completion, Limits, Opener, Origin, Pool, Port, Quota, Refusal,
};
use netio_core::{Address, Error, ErrorKind, Result};

use crate::network::{End, RECEIVER, SharedNetwork, Transport};

pub const URL: &str = "sim://receiver";
/// The pages that a backend reserves, and so the most frames in one poll.
pub const POSTED: usize = 4;
/// A connection takes no frame while so many bytes wait for the path.
const SEND_BUFFER: usize = 128 << 10;

struct Simulated {
    network: SharedNetwork,
    host: usize,
    pool: Pool,
    /// The pages that wait for frames, if the transport shows only whole ones.
    posted: Vec<Buffer>,
    _quota: Quota,
}

pub fn opener(network: SharedNetwork, host: usize) -> Opener {
    Box::new(move |context| {
        let (pool, _quota) = (context.pool.clone(), context.pool.reserve(POSTED)?);
        Ok(Box::new(Simulated { network: network.clone(), host, pool, posted: Vec::new(), _quota }))
    })
}

impl Simulated {
    /// Reports at most one frame of `end`. False if that must wait for a buffer.
    fn report(
        &mut self,
        (end, channel): (&mut End, Channel),
        transport: Transport,
        completions: &mut Vec<Completion>,
    ) -> bool {
        if std::mem::take(&mut end.ready) {
            completions.push(Completion::Ready(channel));
        }
        let len = end.arrived.front().map_or(end.partial_len, Vec::len);
        if len > 0 && end.partial.is_none() {
            end.partial = match transport {
                Transport::Stream => self.pool.take_for(len),
                Transport::Frames => self.posted.pop(),
            };
            if end.partial.is_none() {
                return false;
            }
        }
        if let Some(frame) = end.arrived.pop_front() {
            let mut buffer = end.partial.take().unwrap();
            buffer.space()[..len].copy_from_slice(&frame);
            buffer.set_len(len);
            let origin = Origin::new((self.host == RECEIVER).then_some(Port(0)), Some(channel));
            completions.push(Completion::Received(origin, buffer));
        } else if end.broken {
            completions.push(Completion::Broken(channel, Error::new(ErrorKind::Io, "reset")));
        } else if end.progress > 0 {
            completions.push(Completion::Progress(channel, std::mem::take(&mut end.progress)));
        }
        true
    }
}

impl Backend for Simulated {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        Ok((Port(0), address.clone()))
    }

    fn close(&mut self, _: Port) {}

    fn connect(&mut self, _: &Address) -> Result<Channel> {
        Ok(Channel(self.network.lock().connect(self.host) as u64))
    }

    fn accept(&mut self, origin: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        Ok((origin.connection.unwrap(), "sim://source".parse()?))
    }

    fn disconnect(&mut self, channel: Channel) {
        self.network.lock().close(channel.0 as usize);
    }

    fn limits(&self, _: Channel) -> Limits {
        let mut limits = Limits::default();
        limits.slow_start = self.network.lock().transport == Transport::Frames;
        limits
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let (mut network, number) = (self.network.lock(), channel.0 as usize);
        let end = &mut network.ends[number];
        if end.broken || end.closed {
            return Err(Refusal::Broken(Error::new(ErrorKind::Io, "broken pipe")));
        }
        if end.queued >= SEND_BUFFER {
            end.was_refused = true;
            return Err(Refusal::Busy);
        }
        let mut frame = head.to_vec();
        for piece in body.iter().flat_map(|body| body.pieces()) {
            frame.extend_from_slice(piece.bytes);
        }
        // A stream has copied a frame of messages, but a link must not close on its last Status.
        let is_held = |body: &&Body| network.transport == Transport::Frames || body.is_empty();
        let held = body.filter(is_held).cloned();
        network.send(number, frame, held);
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let shared = self.network.clone();
        let (mut network, mut frames) = (shared.lock(), 0);
        let transport = network.transport;
        if transport == Transport::Frames {
            self.posted.extend((self.posted.len()..POSTED).map_while(|_| self.pool.take()));
        }
        for _ in 0..network.news[self.host].len() {
            let number = network.news[self.host].pop_front().unwrap();
            let end = &mut network.ends[number];
            end.has_news = false;
            if end.closed {
                continue;
            }
            let had_frame = !end.arrived.is_empty();
            let reported = self.report((end, Channel(number as u64)), transport, completions);
            frames += usize::from(had_frame && reported);
            if !reported || !end.arrived.is_empty() || (had_frame && end.broken) || end.progress > 0
            {
                network.notify(number, |_| {});
            }
            if frames == POSTED {
                break;
            }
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
