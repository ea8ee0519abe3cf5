//! `--metrics`: as much HTTP as a scraper needs.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use netio::{Address, metrics};

use crate::failure::{Failure, Result, TICK};

/// Each has a thread, so that a silent one holds up no other.
const MOST_CLIENTS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: usize = 8192;

/// Serves until the process ends, and returns the address that it really has.
pub fn serve(
    address: &str,
    render: impl Fn() -> String + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let place = address.parse::<Address>().or_else(|error| {
        address.strip_suffix("/metrics").and_then(|rest| rest.parse().ok()).ok_or(error)
    });
    let place = place.map_err(|error| Failure::usage(format_args!("--metrics: {error}")))?.socket();
    let place =
        place.map_err(|_| Failure::usage("--metrics takes HOST:PORT, as in 127.0.0.1:9100"))?;
    let failed = Failure::during("serve metrics on", place);
    let listener = TcpListener::bind(place).map_err(&failed)?;
    let bound = listener.local_addr().map_err(&failed)?;
    let render = Arc::new(render);
    let accept = move || {
        for client in listener.incoming() {
            match client {
                Ok(client) if Arc::strong_count(&render) <= MOST_CLIENTS => {
                    let render = render.clone();
                    let _ = thread::Builder::new().spawn(move || answer(client, &*render));
                }
                Ok(_) => {}
                Err(_) => thread::sleep(TICK),
            }
        }
    };
    thread::Builder::new().name("metrics".into()).spawn(accept).map_err(&failed)?;
    Ok(bound)
}

fn answer(mut client: TcpStream, render: impl Fn() -> String) -> io::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    let (mut request, mut len) = ([0; LONGEST_REQUEST], 0);
    while !request[..len].ends_with(b"\r\n\r\n") && !request[..len].ends_with(b"\n\n") {
        // A timeout of zero is an error, which ends a request that has run out of time.
        client.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match client.read(&mut request[len..])? {
            0 => return Ok(()),
            count => len += count,
        }
    }
    let mut words = request[..len].split(|byte| b" ?".contains(byte));
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match (method, path) {
        (b"GET" | b"HEAD", b"/metrics" | b"/") => ("200 OK", render()),
        _ => ("404 Not Found", "try GET /metrics\n".into()),
    };
    let (kind, len) = (metrics::CONTENT_TYPE, body.len());
    let head = format!("Content-Type: {kind}\r\nContent-Length: {len}\r\nConnection: close");
    let body = if method == b"HEAD" { "" } else { &body };
    client.set_write_timeout(Some(PATIENCE))?;
    client.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())
}
