//! A host's backend on the simulated network. It also holds the core to the trait's contract.

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use netio_core::backend::{
    Backend, Body, Channel, Completion, Limits, MAX_HEAD, Opener, Origin, Pool, Port, Quota,
    Refusal,
};
use netio_core::{Address, Error, ErrorKind, Result};

use crate::network::{Item, Network, Path};

/// The pages that a backend reserves, and so the most frames in one poll.
pub const POSTED: usize = 6;

#[derive(Clone)]
pub struct Net(pub Arc<Mutex<Network>>);

impl Net {
    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn opener(&self, host: usize) -> Opener {
        let net = self.clone();
        Box::new(move |context| {
            let (pool, _posted) = (context.pool.clone(), context.pool.reserve(POSTED)?);
            let Network { now, stations, .. } = &mut *net.lock();
            stations[host].queue.retain(|(due, _), _| due > now);
            stations[host].has_backend = true;
            Ok(Box::new(Simulated { net: net.clone(), host, pool, _posted }))
        })
    }
}

/// Where `host` listens. The listener sees a link that is dialed this way as coming from `label`.
pub fn url(host: usize, label: usize) -> String {
    format!("sim://{host}?domain=link{label}")
}

pub fn label_of(address: &Address) -> usize {
    address.domain().unwrap_or(address.name().unwrap())["link".len()..].parse().unwrap()
}

struct Simulated {
    net: Net,
    host: usize,
    pool: Pool,
    _posted: Quota,
}

fn bytes_of(body: &Body) -> Vec<u8> {
    body.pieces().map(|piece| piece.bytes).collect::<Vec<_>>().concat()
}

impl Simulated {
    /// Where a frame that was sent on `from` comes in, unless nothing is there to take it.
    fn origin(&self, net: &Network, from: usize) -> Option<Origin> {
        let path = &net.paths[from];
        let port = if path.dialed { Some(Port(net.stations[self.host].port?)) } else { None };
        let is_open = |far: &usize| !net.paths[*far].closed;
        if net.weather.connected {
            let connection = Some(Channel(path.far.filter(is_open)? as u64));
            return Some(Origin::new(port, connection));
        }
        let moved = net.weather.roaming && path.far.is_some_and(|far| !is_open(&far));
        (!moved).then_some(Origin::new(port, None))
    }
}

impl Backend for Simulated {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        let mut net = self.net.lock();
        let port = net.serial();
        assert_eq!(net.stations[self.host].port.replace(port), None);
        Ok((Port(port), address.clone()))
    }

    fn close(&mut self, port: Port) {
        let mut net = self.net.lock();
        assert_eq!(net.stations[self.host].port.take(), Some(port.0));
        for path in 0..net.paths.len() {
            if net.paths[path].host == self.host && !net.paths[path].dialed {
                assert!(!net.paths[path].held, "a port closed before its channels");
                net.close(path);
            }
        }
    }

    fn connect(&mut self, address: &Address) -> Result<Channel> {
        let (mut net, host) = (self.net.lock(), self.host);
        let far_host: usize = address.name()?.parse().unwrap();
        let path = || Path { label: address.domain().unwrap().into(), ..Path::default() };
        let near = net.add_path(Path { host, far_host, dialed: true, held: true, ..path() });
        if net.weather.connected && net.stations[far_host].port.is_some() {
            let far = Path { host: far_host, far_host: host, far: Some(near), ..path() };
            net.paths[near].far = Some(net.add_path(far));
        } else if net.weather.connected {
            let due = net.soon();
            net.schedule(host, due, Item::Broken(near));
        }
        Ok(Channel(near as u64))
    }

    fn reply_address(&self, channel: Channel) -> Vec<u8> {
        let (net, path) = (self.net.lock(), channel.0 as usize);
        let first = net.paths.iter().position(|other| other.label == net.paths[path].label);
        match (net.weather.connected, net.weather.roaming) {
            (true, _) => Vec::new(),
            (_, true) => path.to_le_bytes().into(),
            _ => first.unwrap().to_le_bytes().into(),
        }
    }

    fn accept(&mut self, origin: Origin, reply: &[u8], _: bool) -> Result<(Channel, Address)> {
        let mut net = self.net.lock();
        let path = origin.connection.map(|channel| channel.0 as usize).unwrap_or_else(|| {
            let far = usize::from_le_bytes(reply.try_into().unwrap());
            let (far_host, label) = (net.paths[far].host, net.paths[far].label.clone());
            net.add_path(Path {
                host: self.host,
                far_host,
                far: Some(far),
                label,
                ..Path::default()
            })
        });
        let this = &mut net.paths[path];
        if this.closed {
            return Err(Error::new(ErrorKind::Io, "the connection is gone"));
        }
        this.held = true;
        Ok((Channel(path as u64), Address::from_name("sim", &this.label)))
    }

    fn disconnect(&mut self, channel: Channel) {
        let mut net = self.net.lock();
        net.trace(self.host, format_args!("disconnects {}", channel.0));
        net.close(channel.0 as usize);
    }

    fn limits(&self, _: Channel) -> Limits {
        let mut limits = Limits::default();
        let weather = &self.net.lock().weather;
        (limits.pieces, limits.slow_start) = (weather.pieces, weather.slow_start);
        limits
    }

    fn send(&mut self, channel: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let (mut net, path) = (self.net.lock(), channel.0 as usize);
        assert!(net.paths[path].held, "a send on a channel that was given up");
        assert!(head.len() <= MAX_HEAD);
        assert!(body.is_none_or(|body| body.pieces().len() <= net.weather.pieces));
        if net.paths[path].broken && net.rng.bool() {
            return Err(Refusal::Broken(Error::new(ErrorKind::Io, "broken pipe")));
        }
        if net.paths[path].pending >= net.weather.depth {
            net.paths[path].refused = true;
            return Err(Refusal::Busy);
        }
        let body = body.map(|body| (body.clone(), bytes_of(body)));
        let frame = [head, body.as_ref().map_or(&[], |(_, bytes)| bytes)].concat();
        let done = net.carry(path, frame);
        net.paths[path].pending += 1;
        match net.paths[path].wedged {
            true => net.paths[path].stuck.push(Item::Sent(path, body)),
            false => net.schedule(self.host, done, Item::Sent(path, body)),
        }
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        let (mut net, mut frames) = (self.net.lock(), 0);
        while net.due(self.host) <= net.now && frames < POSTED {
            match net.stations[self.host].queue.pop_first().unwrap().1 {
                Item::Frame(from, frame) => {
                    let Some(origin) = self.origin(&net, from) else { continue };
                    net.trace_frame(self.host, "gets from", from, &frame);
                    let mut buffer = self.pool.take().expect("a page stands behind each credit");
                    buffer.space()[..frame.len()].copy_from_slice(&frame);
                    buffer.set_len(frame.len());
                    completions.push(Completion::Received(origin, buffer));
                    frames += 1;
                }
                Item::Sent(path, body) => {
                    let this = &mut net.paths[path];
                    this.pending -= 1;
                    if !this.closed && (std::mem::take(&mut this.refused) || body.is_some()) {
                        completions.push(Completion::Ready(Channel(path as u64)));
                    }
                    let intact = body.is_none_or(|(body, sent)| bytes_of(&body) == sent);
                    assert!(intact, "memory changed while the provider had it");
                }
                Item::Broken(path) | Item::Reconnected(path) if net.paths[path].closed => {}
                Item::Reconnected(path) => {
                    completions.push(Completion::Reconnected(Channel(path as u64)));
                }
                Item::Broken(path) => {
                    let error = Error::new(ErrorKind::Io, "connection reset");
                    completions.push(Completion::Broken(Channel(path as u64), error));
                }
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

impl Drop for Simulated {
    fn drop(&mut self) {
        let mut net = self.net.lock();
        for path in 0..net.paths.len() {
            if net.paths[path].host == self.host {
                net.close(path);
            }
        }
        let station = &mut net.stations[self.host];
        station.queue.retain(|_, item| matches!(item, Item::Frame(..)));
        (station.has_backend, station.port) = (false, None);
    }
}
