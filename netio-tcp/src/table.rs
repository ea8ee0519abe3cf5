//! The connections by channel, and the queue of those that have work.
//!
//! A channel's number is the connection's key in a slot map, and also its epoll token.

use std::collections::VecDeque;
use std::io;

use mio::event::Event;
use mio::{Interest, Registry, Token};
use netio_core::backend::{Channel, Port};
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::connection::Connection;

const _: () = assert!(usize::BITS >= u64::BITS, "an epoll token must hold a channel's number");

#[derive(Default)]
pub struct ConnectionTable {
    connections: SlotMap<DefaultKey, Connection>,
    /// The connections that have work, in the order of their turns.
    queue: VecDeque<Channel>,
    unused_channels: u64,
    /// The sockets are out of epoll, whose callbacks cost the core that delivers each segment.
    is_unwatched: bool,
}

fn register(registry: &Registry, key: DefaultKey, connection: &mut Connection) -> io::Result<()> {
    let token = Token(channel_of(key).0 as usize);
    registry.register(&mut connection.stream, token, Interest::READABLE | Interest::WRITABLE)
}

fn key_of(channel: Channel) -> DefaultKey {
    KeyData::from_ffi(channel.0).into()
}

fn channel_of(key: DefaultKey) -> Channel {
    Channel(key.data().as_ffi())
}

fn push_once(queue: &mut VecDeque<Channel>, channel: Channel, connection: &mut Connection) {
    if !std::mem::replace(&mut connection.queued, true) {
        queue.push_back(channel);
    }
}

impl ConnectionTable {
    /// Adds a connection, and registers its socket with epoll.
    pub fn add(&mut self, registry: &Registry, mut connection: Connection) -> io::Result<Channel> {
        self.watch(registry)?;
        let key = self.connections.try_insert_with_key(|key| {
            register(registry, key, &mut connection).map(|()| connection)
        })?;
        self.queue.reserve(self.connections.len());
        Ok(channel_of(key))
    }

    pub fn is_unwatched(&self) -> bool {
        self.is_unwatched
    }

    /// Takes a few connections out of epoll. Only `probe` finds their work, until `watch`.
    pub fn unwatch(&mut self, registry: &Registry) {
        if !std::mem::replace(&mut self.is_unwatched, true) {
            self.connections.values_mut().for_each(|it| _ = registry.deregister(&mut it.stream));
        }
    }

    /// Puts all the connections back in epoll, which then reports whatever is ready, or else none.
    pub fn watch(&mut self, registry: &Registry) -> io::Result<()> {
        if !std::mem::take(&mut self.is_unwatched) {
            return Ok(());
        }
        let outcome =
            self.connections.iter_mut().try_for_each(|(key, it)| register(registry, key, it));
        outcome.inspect_err(|_| self.unwatch(registry))
    }

    /// Queues the connections whose sockets are ready, with a system call for each.
    pub fn probe(&mut self) {
        for (key, connection) in &mut self.connections {
            if connection.probe() {
                push_once(&mut self.queue, channel_of(key), connection);
            }
        }
    }

    /// A channel that no connection has had or will have: a slot map never fills slot `u32::MAX`.
    pub fn unused_channel(&mut self) -> Channel {
        self.unused_channels += 1;
        Channel(self.unused_channels << u32::BITS | u64::from(u32::MAX))
    }

    pub fn remove(&mut self, registry: &Registry, channel: Channel) {
        if let Some(mut connection) = self.connections.remove(key_of(channel)) {
            // Closing alone would leave the socket registered while a forked child holds a copy.
            let _ = registry.deregister(&mut connection.stream);
        }
    }

    pub fn get_mut(&mut self, channel: Channel) -> Option<&mut Connection> {
        self.connections.get_mut(key_of(channel))
    }

    pub fn len(&self) -> usize {
        self.connections.len()
    }

    pub fn accepted_by(&self, port: Port) -> Vec<Channel> {
        let accepted = self.connections.iter().filter(|(_, found)| found.port == Some(port));
        accepted.map(|(key, _)| channel_of(key)).collect()
    }

    /// True if only input can give any connection work, and none is in a large message. Reading an
    /// empty socket again and again would take its lock from the segments that pour in.
    pub fn all_await_frames(&self) -> bool {
        self.connections.values().all(|it| it.only_reads() && !it.reader.is_landing())
    }

    /// Queues the connection that an epoll event is about.
    pub fn handle_event(&mut self, event: &Event) {
        let channel = Channel(event.token().0 as u64);
        if let Some(connection) = self.connections.get_mut(key_of(channel)) {
            connection.handle_event(event);
            push_once(&mut self.queue, channel, connection);
        }
    }

    pub fn enqueue(&mut self, channel: Channel) {
        if let Some(connection) = self.connections.get_mut(key_of(channel)) {
            push_once(&mut self.queue, channel, connection);
        }
    }

    /// Queues every connection as if epoll had reported it readable.
    pub fn enqueue_all_as_readable(&mut self) {
        for (key, connection) in &mut self.connections {
            connection.reader.readable = true;
            push_once(&mut self.queue, channel_of(key), connection);
        }
    }

    pub fn queue_len(&self) -> usize {
        self.queue.len()
    }

    /// Takes one entry off the queue. `None` if there is none, or its connection has been removed.
    pub fn dequeue(&mut self) -> Option<(Channel, &mut Connection)> {
        let channel = self.queue.pop_front()?;
        let connection = self.get_mut(channel)?;
        connection.queued = false;
        Some((channel, connection))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Depends on how slotmap packs a key into 64 bits, which it does not document.
    #[test]
    fn unused_channels_differ_and_stand_for_no_slot() {
        let mut table = ConnectionTable::default();
        let channels = [table.unused_channel(), table.unused_channel()];
        assert_ne!(channels[0], channels[1]);
        assert!(channels.into_iter().all(|channel| key_of(channel).is_null()));
    }
}
