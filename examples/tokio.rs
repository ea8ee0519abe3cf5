//! Tasks await sends, pages and a close, and the same runtime drives the reactor through its
//! descriptor, so there is no other thread. With `netio::start`, leave `drive` out.
//!
//! `cargo run --example tokio -- [URL]`

use std::error::Error;
use std::time::Duration;

use netio::{Address, Config, Event, Handle, Reactor, Receiver};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MESSAGES: u64 = 20_000;

// A reactor stays on the thread that made it, so its future is awaited here, not spawned.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("tcp://127.0.0.1:0".into());
    let reactor = netio::reactor(Config::default())?;
    let handle = reactor.handle();
    let receiver = handle.receiver(&url)?;
    let exchange =
        async { tokio::try_join!(send(&handle, receiver.address()), receive(&receiver)) };
    tokio::select! {
        failure = drive(reactor) => failure,
        counts = exchange => {
            let (delivered, received) = counts?;
            println!("{delivered} messages delivered, {received} received");
            Ok(())
        }
    }
}

async fn drive(reactor: Reactor) -> Result<()> {
    // SAFETY: a reactor keeps its one descriptor open for as long as it lives.
    let mut reactor = unsafe { AsyncFd::register_with_interest(reactor, Interest::READABLE) }?;
    loop {
        let mut ready = reactor.readable_mut().await?;
        // Cleared first: `drive` makes the descriptor readable again if it leaves work undone.
        ready.clear_ready();
        ready.get_inner_mut().drive();
    }
}

async fn send(handle: &Handle, address: &Address) -> Result<u64> {
    let mut sender = handle.sender(address)?;
    for number in 0..MESSAGES {
        sender.send_async(number, &[number as u8; 1000]).await?;
    }
    Ok(sender.close_async(Duration::from_secs(10)).await?.delivered)
}

async fn receive(receiver: &Receiver) -> Result<u64> {
    let mut number = 0;
    loop {
        match receiver.recv_async().await? {
            Event::Page(page) => {
                for message in &page {
                    if message.tag != number || message.data != [number as u8; 1000] {
                        return Err(format!("message {number} is wrong").into());
                    }
                    number += 1;
                }
            }
            Event::Closed(..) => return Ok(number),
            Event::Lost(_, _, error) => return Err(error.into()),
            _ => {}
        }
    }
}
