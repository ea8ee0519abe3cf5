//! A tokio runtime drives the reactor through its descriptor, with no thread of netio's own.
//!
//! `cargo run --example tokio -- [URL]`

use std::error::Error;
use std::time::Duration;

use netio::{Config, Event, Handle, Reactor, SendError};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MESSAGES: u64 = 20_000;

// A reactor stays on the thread that made it, so its future is awaited here, not spawned.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("tcp://127.0.0.1:0".into());
    let reactor = netio::reactor(Config::default())?;
    let handle = reactor.handle();
    let (handler, events) = channel();
    let listener = handle.listen(&url, handler)?;
    let exchange = async { tokio::try_join!(send(&handle, listener.address()), receive(events)) };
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

/// A handler that passes events to a task. The links' credits bound the pages in the channel.
fn channel() -> (impl FnMut(Event) + Send, UnboundedReceiver<Event>) {
    let (queue, events) = unbounded_channel();
    (move |event| drop(queue.send(event)), events)
}

async fn send(handle: &Handle, address: &netio::Address) -> Result<u64> {
    let (handler, mut events) = channel();
    let mut sender = handle.connect(address, handler)?;
    let mut number = 0;
    while let Some(event) = events.recv().await {
        match event {
            Event::Connected(_) | Event::Writable(_) => {
                while number < MESSAGES {
                    match sender.try_send(number, &[number as u8; 1000]) {
                        Ok(()) => number += 1,
                        Err(SendError::Full) => break,
                        Err(refusal) => return Err(refusal.into()),
                    }
                }
                if number == MESSAGES {
                    sender.peer().start_close(Duration::from_secs(10));
                }
            }
            Event::Closed(_, totals) => return Ok(totals.delivered),
            Event::Lost(_, _, error) => return Err(error.into()),
            _ => {}
        }
    }
    Err("the reactor stopped".into())
}

async fn receive(mut events: UnboundedReceiver<Event>) -> Result<u64> {
    let mut number = 0;
    while let Some(event) = events.recv().await {
        match event {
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
    Err("the reactor stopped".into())
}
