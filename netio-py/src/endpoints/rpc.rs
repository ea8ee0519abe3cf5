//! An RPC client and server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use netio::rpc::{self, Call, Client, ClientOptions};
use netio::{Address, Error, ErrorKind, Listener, SendError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::base::failure::Result;
use crate::base::mailbox::Mailbox;
use crate::base::options::{Options, seconds};
use crate::base::peer::Peer;
use crate::base::slot::{Slot, lock};
use crate::base::task::Task;
use crate::memory::buffer::with_bytes;
use crate::reactor::Reactor;

#[pyclass(frozen, module = "netio._native")]
pub struct RpcClient(Slot<Client>);

#[pymethods]
impl RpcClient {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<RpcClient> {
        let (handle, unread, address) =
            (reactor.handle()?, Options::new(given)?, Address::unresolved(url)?);
        let mut options = ClientOptions::new(unread.plain("depth")?.unwrap_or(64));
        options.follow = unread.plain("follow")?.unwrap_or(false);
        options.settings = unread.into_settings()?;
        let client = given.py().detach(|| handle.rpc_client_with(address, &options, drop))?;
        client.set_signal(mailbox.signal());
        Ok(RpcClient(Slot::new(&handle, "the client is closed", client)))
    }

    fn call(&self, method: u16, data: &Bound<'_, PyAny>, timeout: f64) -> Result<Task> {
        let (timeout, payload) = (seconds(timeout)?, with_bytes(data, |data| Ok(data.to_vec()))?);
        let client = self.0.with(|client| Ok(client.clone()))?;
        Task::start(&self.0.handle, async move {
            client.call_async(method, &payload, timeout).await.map(|reply| reply.to_vec())
        })
    }

    fn call_one_way(
        &self,
        method: u16,
        data: &Bound<'_, PyAny>,
        last: bool,
    ) -> Result<Option<bool>> {
        with_bytes(data, |data| {
            self.0.with(|client| match client.try_call_one_way(method, data) {
                Ok(()) => Ok(Some(true)),
                Err(SendError::Full | SendError::NotConnected) if !last => Ok(None),
                Err(_) => client.call_one_way(method, data, Duration::ZERO).map(|()| Some(true)),
            })
        })
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, client) = (seconds(timeout)?, self.0.take()?);
        Task::start(&self.0.handle, async move { client.close_async(timeout).await })
    }
}

/// The calls that Python has not taken, and the bytes of their payloads.
#[derive(Default)]
struct Waiting {
    calls: VecDeque<(rpc::Responder, u16, Vec<u8>, bool)>,
    bytes: usize,
}

#[pyclass(frozen, module = "netio._native")]
pub struct RpcServer {
    slot: Slot<(Listener, Arc<Mutex<Waiting>>)>,
    #[pyo3(get)]
    address: String,
}

#[pymethods]
impl RpcServer {
    #[new]
    fn new(
        reactor: &Reactor,
        mailbox: &Mailbox,
        url: &str,
        given: &Bound<'_, PyDict>,
    ) -> Result<RpcServer> {
        let (handle, settings) = (reactor.handle()?, Options::new(given)?.into_settings()?);
        let waiting = Arc::<Mutex<Waiting>>::default();
        let (queue, mailbox, most_bytes) =
            (Arc::downgrade(&waiting), mailbox.clone(), handle.config().pool_size);
        let handler = move |call: Call<'_>| {
            let Some(queue) = queue.upgrade() else {
                return call.peer().abort(Error::new(ErrorKind::Closed, "the server has closed"));
            };
            let (peer, method, is_one_way) = (call.peer(), call.method(), call.is_one_way());
            let (payload, responder) = (call.payload().to_vec(), call.defer());
            let mut waiting = lock(&queue);
            waiting.bytes += payload.len();
            waiting.calls.push_back((responder, method, payload, is_one_way));
            let is_overrun = waiting.bytes > most_bytes && waiting.calls.len() > 1;
            drop(waiting);
            // The library bounds the number of a client's deferred calls, but not their bytes.
            if is_overrun {
                let cause = "the calls that the server has not taken fill its pool_size";
                peer.abort(Error::new(ErrorKind::OutOfResources, cause));
            }
            mailbox.notify();
        };
        let listener = given.py().detach(|| handle.rpc_server_with(url, &settings, handler))?;
        let address = listener.address().to_string();
        Ok(RpcServer {
            address,
            slot: Slot::new(&handle, "the server is closed", (listener, waiting)),
        })
    }

    /// The fields of a call.
    #[expect(clippy::type_complexity)]
    fn take(&self) -> Result<Option<(Responder, u16, Vec<u8>, Peer, bool)>> {
        let next = self.slot.with(|(_, waiting)| {
            let mut waiting = lock(waiting);
            Ok(waiting.calls.pop_front().inspect(|call| waiting.bytes -= call.2.len()))
        })?;
        Ok(next.map(|(responder, method, payload, is_one_way)| {
            let peer = Peer(responder.peer().clone());
            let slot =
                Slot::new(&self.slot.handle, "the call has been answered already", responder);
            (Responder(slot), method, payload, peer, is_one_way)
        }))
    }

    fn close(&self, timeout: f64) -> Result<Task> {
        let (timeout, (listener, waiting)) = (seconds(timeout)?, self.slot.take()?);
        let untaken = std::mem::take(&mut lock(&waiting).calls);
        if !untaken.is_empty() {
            log::warn!(
                "the server at {} closes with {} calls not taken",
                self.address,
                untaken.len()
            );
        }
        drop((untaken, waiting));
        Task::start(&self.slot.handle, async move { listener.close_async(timeout).await })
    }
}

#[pyclass(frozen, module = "netio._native")]
pub struct Responder(Slot<rpc::Responder>);

#[pymethods]
impl Responder {
    fn reply(&self, data: &Bound<'_, PyAny>) -> Result<()> {
        with_bytes(data, |data| self.0.take().map(|responder| responder.reply(data)))
    }

    fn fail(&self, code: u16, cause: &str) -> Result<()> {
        Ok(self.0.take().map(|responder| responder.fail(code, cause))?)
    }

    fn unknown_method(&self) -> Result<()> {
        Ok(self.0.take().map(rpc::Responder::unknown_method)?)
    }
}
