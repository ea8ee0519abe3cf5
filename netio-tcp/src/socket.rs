//! Making sockets. All are non-blocking and closed on exec.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use netio_core::{Address, Error, ErrorKind, Result};
use rustix::io::Errno;
use socket2::{Domain, SockRef, Socket, Type};

pub const SCHEME: &str = "tcp";

fn invalid(cause: &str) -> Error {
    Error::new(ErrorKind::InvalidAddress, cause)
}

fn create(address: &Address) -> Result<(Socket, SocketAddr)> {
    let socket_address = address.socket()?;
    if address.domain().is_some() {
        let error = invalid("domain= names a libfabric card, which tcp:// does not use");
        return Err(error.with_remedy("choose an interface with source=IP"));
    }
    Ok((
        Socket::new(Domain::for_address(socket_address), Type::STREAM.nonblocking(), None)?,
        socket_address,
    ))
}

pub fn listen(address: &Address) -> Result<TcpListener> {
    let (socket, socket_address) = create(address)?;
    socket.set_reuse_address(true)?;
    // `[::]` takes IPv4 too, whatever the host's net.ipv6.bindv6only says.
    if socket_address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&socket_address.into())?;
    // The kernel lowers this to net.core.somaxconn.
    socket.listen(i32::MAX)?;
    Ok(TcpListener::from_std(socket.into()))
}

/// Starts to connect. The outer error is permanent, and the inner one ends only this attempt.
pub fn dial(address: &Address) -> Result<io::Result<TcpStream>> {
    let (socket, socket_address) = create(address)?;
    if socket_address.port() == 0 {
        let error = invalid("nothing listens on port 0");
        return Err(error.with_remedy("use the port that the listener reports"));
    }
    if let Some(source) = address.source().map(|source| source.to_canonical()) {
        if source.is_ipv4() != socket_address.is_ipv4() {
            return Err(invalid("the source and the host must both be IPv4, or both IPv6"));
        }
        // A link-local source is on the same interface as its peer.
        let mut local = socket_address;
        local.set_ip(source);
        local.set_port(0);
        socket.bind(&local.into())?;
    }
    socket.set_tcp_nodelay(true)?;
    let in_progress = |error| matches!(error, Some(Errno::INPROGRESS | Errno::INTR));
    Ok(match socket.connect(&socket_address.into()) {
        Err(error) if !in_progress(Errno::from_io_error(&error)) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    })
}

/// Whether a dialled socket has connected yet.
pub fn is_connected(stream: &TcpStream) -> io::Result<bool> {
    if let Some(error) = stream.take_error()? {
        return Err(error);
    }
    match stream.peer_addr() {
        // With no listener, the kernel may pick the target as our own port, and join the socket
        // to itself. A reset frees the port at once for the listener that is yet to start.
        Ok(peer) if peer == stream.local_addr()? => {
            SockRef::from(stream).set_linger(Some(Duration::ZERO))?;
            Err(Errno::CONNREFUSED.into())
        }
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(false),
        Err(error) => Err(error),
    }
}
