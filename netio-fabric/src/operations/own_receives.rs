//! Serves a queue whose connections each have receives of their own, as an RDMA card needs.
//!
//! A card pauses a connection whose send finds no receive, and mlx5 never reports the shared
//! receives that a closed connection has filled. A connection's own are all accounted for.

use std::mem::MaybeUninit;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use netio_core::backend::{Body, Channel, Completion, Origin, Refusal};
use netio_core::{Error, ErrorKind, Result};

use super::connection::{Connection, Target};
use super::credits::RECEIVES;
use super::poll::{BATCH, MAX_FRAMES, MAX_READS};
use super::queue::Operations;
use super::receive::Receives;
use super::receive_buffers::ReceiveBuffers;
use super::send::Destination;
use super::shares::SendShares;
use crate::ofi::{self, Endpoint};
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::wait::Sleep;

/// The size of a connection's send queue. Frames with a body and remote memory may fill half, which
/// leaves room for a note or a control frame for each of the peer's receives. Pulls can make those wait.
pub(crate) const SENDS: usize = 2 * RECEIVES;
/// The completion queue has room for so many connections, whatever `max_peers` says, since that
/// does not limit those that are dialled.
const MIN_CONNECTIONS: usize = 4096;
/// So many connections get a page for each receive if their peer is of the first release. Any more
/// get two pages.
const FEW_CONNECTIONS: usize = 16;

pub(crate) struct OwnReceives {
    connections: HashMap<u32, Connection>,
    /// The connections that may need tending.
    listed: Vec<u32>,
    buffers: ReceiveBuffers,
    /// The most connections whose completions the queue holds.
    capacity: usize,
}

impl OwnReceives {
    pub fn open(
        registry: Rc<MemoryRegistry>,
        resources: &Resources,
    ) -> Result<(Operations, OwnReceives)> {
        let Resources { config, pool, .. } = resources;
        let wanted = config.max_peers.saturating_add(config.max_handshakes);
        let size = wanted.clamp(MIN_CONNECTIONS, 1 << 16) * (SENDS + RECEIVES);
        let (none, size) = (Receives::on_demand(pool)?, size.next_power_of_two() - 1);
        let key = (config.wait != netio_core::Wait::Spin).then_some(0);
        let mut operations = Operations::open(registry.clone(), resources, none, size, key)?;
        operations.shares = SendShares::new(usize::MAX, SENDS / 2, pool.buffer_size());
        let receives = OwnReceives {
            connections: HashMap::default(),
            listed: Vec::with_capacity(64),
            buffers: ReceiveBuffers::new(pool.clone(), registry, operations.queue.clone())?,
            capacity: operations.queue.size / (SENDS + RECEIVES),
        };
        Ok((operations, receives))
    }

    /// Fails if the queue could overrun with one more than so many open `endpoints`.
    pub fn check_room(&self, endpoints: usize) -> Result<()> {
        if endpoints < self.capacity {
            return Ok(());
        }
        let cause = format_args!("the card's completion queue serves only {endpoints} connections");
        Err(Error::new(ErrorKind::Refused, cause)
            .with_remedy("raise max_peers, or spread the peers over several reactors"))
    }

    /// Posts a connection's first receives. A peer that counts none has a `released` token.
    ///
    /// # Safety
    /// The endpoint reports to this queue, and is closed before `self` is dropped. It is the
    /// endpoint of this token in every later call.
    pub unsafe fn start(
        &mut self,
        target: Target<'_>,
        (origin, channel): (Origin, Channel),
        released: Option<u32>,
    ) -> Result<()> {
        let depth = if self.connections.len() < FEW_CONNECTIONS { RECEIVES } else { 2 };
        let released = released.map(|token| (token, depth));
        // SAFETY: the caller's promise.
        let started =
            unsafe { Connection::start((target, origin, channel), released, &mut self.buffers) };
        self.connections.insert(target.0, started?);
        Ok(())
    }

    /// # Safety
    /// The provider has reported the connection.
    pub unsafe fn handle_connected(&mut self, token: u32) {
        if let Some(connection) = self.connections.get_mut(&token) {
            connection.is_up = true;
            list(&mut self.listed, token, connection);
        }
    }

    /// The connection is closing. Its last frames are reported until it is `remove`d.
    pub fn stop(&mut self, token: u32) {
        self.connections.entry(token).and_modify(|connection| connection.has_ended = true);
    }

    pub fn remove(&mut self, token: u32) {
        self.connections.remove(&token);
    }

    /// True if a poll will report the connection as `Ready` when the peer has posted receives.
    #[inline]
    pub fn is_waiting(&self, token: u32) -> bool {
        self.connections.get(&token).is_some_and(|connection| connection.is_waiting)
    }

    /// # Safety
    /// As for `Operations::send` and `start`.
    #[inline]
    pub unsafe fn send(
        &mut self,
        operations: &mut Operations,
        (token, to): (u32, Destination<'_>),
        head: &[u8],
        body: Option<&Body>,
    ) -> Result<(), Refusal> {
        // If it has ended, `Completion::Broken` is on its way.
        let connection = self.connections.get_mut(&token).filter(|it| !it.has_ended);
        let connection = connection.ok_or(Refusal::Busy)?;
        let len = head.len() + body.map_or(0, Body::len);
        operations.drained = false;
        // SAFETY: the caller's promise.
        unsafe {
            let data = connection.prepare((token, to.endpoint), len, &mut self.buffers)?;
            operations.send(Destination { data: Some(data), ..to }, head, body)?;
        }
        connection.handle_sent(0);
        Ok(())
    }

    /// As `Operations::poll`.
    ///
    /// # Safety
    /// As for `start`, about the endpoints that `endpoint_of` gives.
    #[inline]
    pub unsafe fn poll<'a>(
        &mut self,
        operations: &mut Operations,
        now: Instant,
        completions: &mut Vec<Completion>,
        endpoint_of: impl Fn(u32) -> Option<&'a Endpoint>,
    ) -> bool {
        let (mut worked, enough) = (false, completions.len() + MAX_FRAMES);
        for _ in 0..MAX_READS {
            let count = self.read(operations, now, completions);
            worked |= count > 0;
            operations.drained = count == 0;
            if count < BATCH || completions.len() >= enough {
                break;
            }
        }
        self.listed.retain(|token| {
            let Some(connection) = self.connections.get_mut(token) else { return false };
            let Some(endpoint) = endpoint_of(*token) else { return false };
            // SAFETY: the caller's promise.
            match unsafe { connection.tend((*token, endpoint), &mut self.buffers) } {
                Err(Refusal::Broken(error)) => {
                    end(connection, Completion::Broken, error, completions)
                }
                Err(Refusal::Fatal(error)) => end(connection, Completion::Gone, error, completions),
                _ => {}
            }
            connection.is_listed = connection.needs_tending();
            connection.is_listed
        });
        worked
    }

    /// As `Operations::drain`.
    pub fn drain(
        &mut self,
        operations: &mut Operations,
        now: Instant,
        completions: &mut Vec<Completion>,
    ) {
        while self.read(operations, now, completions) > 0 {}
    }

    /// Returns how many operations ended.
    #[inline]
    fn read(
        &mut self,
        operations: &mut Operations,
        now: Instant,
        completions: &mut Vec<Completion>,
    ) -> usize {
        let mut room = [MaybeUninit::uninit(); BATCH];
        let entries = match operations.queue.read(&mut room) {
            Ok(entries) => entries,
            Err(failure) => {
                let (context, code) = (failure.op_context, failure.err.abs());
                let Some(ended) = self.buffers.complete(context) else {
                    operations.fail(context, code, now, completions);
                    return 1;
                };
                // A card fails all the receives of a connection on which anything has failed.
                if let Some(connection) = self.connections.get_mut(&ended.connection()) {
                    let error = ofi::Error { call: "the connection failed", code };
                    end(
                        connection,
                        Completion::Broken,
                        Error::new(ErrorKind::Io, error),
                        completions,
                    );
                }
                return 1;
            }
        };
        for entry in entries {
            let Some(ended) = self.buffers.complete(entry.op_context) else {
                operations.finish_send(entry.op_context, true, completions);
                continue;
            };
            let token = ended.connection();
            if let Some(connection) = self.connections.get_mut(&token) {
                let has_data = entry.flags & libfabric_sys::FI_REMOTE_CQ_DATA != 0;
                let message = (ended, entry.len, if has_data { entry.data as u32 } else { 0 });
                connection.handle_received(message, now, &self.buffers, completions);
                list(&mut self.listed, token, connection);
            }
        }
        entries.len()
    }

    /// A connection that stays listed waits for the pool or for its send queue.
    pub fn sleep(&self) -> Sleep {
        if self.listed.is_empty() { Sleep::Safe } else { Sleep::Unsignalled }
    }
}

#[inline]
fn list(listed: &mut Vec<u32>, token: u32, connection: &mut Connection) {
    if connection.needs_tending() && !std::mem::replace(&mut connection.is_listed, true) {
        listed.push(token);
    }
}

#[cold]
fn end(
    connection: &mut Connection,
    report: fn(Channel, Error) -> Completion,
    error: Error,
    completions: &mut Vec<Completion>,
) {
    if !std::mem::replace(&mut connection.has_ended, true) {
        completions.push(report(connection.channel, error));
    }
}
