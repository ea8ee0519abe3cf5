//! The connections, and which of them are polled. The others are parked: their peers ring.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use netio_core::backend::{Channel, Port};
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::connection::Connection;

pub struct Entry {
    pub connection: Connection,
    is_polled: bool,
    /// Its turns in a row in which nothing moved.
    pub idle_turns: u32,
}

#[derive(Default)]
pub struct Table {
    /// A dial that failed at once keeps an empty slot, so that its channel has a number.
    entries: SlotMap<DefaultKey, Option<Entry>>,
    /// In the order of their turns. Some may have been removed.
    polled: VecDeque<Channel>,
}

fn key_of(channel: Channel) -> DefaultKey {
    KeyData::from_ffi(channel.0).into()
}

fn channel_of(key: DefaultKey) -> Channel {
    Channel(key.data().as_ffi())
}

impl Entry {
    #[inline]
    fn unpark(&mut self, channel: Channel, polled: &mut VecDeque<Channel>) {
        self.idle_turns = 0;
        if !self.is_polled {
            self.is_polled = true;
            self.connection.session().into_iter().for_each(|session| session.duplex.wake());
            polled.push_back(channel);
        }
    }

    /// False if it has work. Otherwise the caller leaves it out of the queue.
    pub fn try_park(&mut self) -> bool {
        self.is_polled = !self.connection.try_sleep();
        !self.is_polled
    }
}

impl Table {
    pub fn add(&mut self, registry: &Registry, connection: Connection) -> io::Result<Channel> {
        let key = self.entries.try_insert_with_key(|key| {
            let source = &mut SourceFd(&connection.socket.as_fd().as_raw_fd());
            registry.register(source, Token(channel_of(key).0 as usize), Interest::READABLE)?;
            io::Result::Ok(Some(Entry { connection, is_polled: true, idle_turns: 0 }))
        })?;
        self.polled.push_back(channel_of(key));
        Ok(channel_of(key))
    }

    /// A number that no connection will have.
    pub fn unused_channel(&mut self) -> Channel {
        let key = self.entries.insert(None);
        self.entries.remove(key);
        channel_of(key)
    }

    pub fn remove(&mut self, registry: &Registry, channel: Channel) -> Option<Connection> {
        let Entry { connection, .. } = self.entries.remove(key_of(channel))??;
        let _ = registry.deregister(&mut SourceFd(&connection.socket.as_fd().as_raw_fd()));
        Some(connection)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The connection, which is polled from now on.
    #[inline]
    pub fn unpark(&mut self, channel: Channel) -> Option<&mut Connection> {
        let entry = self.entries.get_mut(key_of(channel))?.as_mut()?;
        entry.unpark(channel, &mut self.polled);
        Some(&mut entry.connection)
    }

    pub fn unpark_all(&mut self) {
        for (key, entry) in &mut self.entries {
            entry.iter_mut().for_each(|entry| entry.unpark(channel_of(key), &mut self.polled));
        }
    }

    pub fn accepted_by(&self, port: Port) -> Vec<Channel> {
        let is_accepted = |entry: &Entry| entry.connection.port == Some(port);
        let accepted =
            self.entries.iter().filter(|(_, entry)| entry.as_ref().is_some_and(is_accepted));
        accepted.map(|(key, _)| channel_of(key)).collect()
    }

    #[inline]
    pub fn polled(&self) -> usize {
        self.polled.len()
    }

    /// Runs `turn` on the next in the queue, which goes to the back if that returns true.
    #[inline]
    pub fn visit_next(&mut self, turn: impl FnOnce(Channel, &mut Entry) -> bool) {
        let Some(&channel) = self.polled.front() else { return };
        let entry = self.entries.get_mut(key_of(channel)).and_then(Option::as_mut);
        if !entry.is_some_and(|entry| turn(channel, entry)) {
            self.polled.pop_front();
        } else if self.polled.len() > 1 {
            self.polled.rotate_left(1);
        }
    }
}
