//! The two ends of a plain link: a first message, and the recorder.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Duration;

use netio::{Event, Handle, Page};

use crate::{PATIENCE, Result};

pub fn greet(net: &Handle, recorder: &str) -> Result {
    let mut sender = net.sender(recorder)?;
    sender.send(7, b"hello", PATIENCE)?;
    println!("{} delivered", sender.close(PATIENCE)?.delivered);
    Ok(())
}

pub fn record(net: &Handle, url: &str, mut senders: usize, path: &str) -> Result {
    let receiver = net.receiver(url)?;
    let mut file = BufWriter::new(File::create(path)?);
    let mut store = |page: &Page| {
        for message in page {
            writeln!(file, "{}: {}", message.tag, String::from_utf8_lossy(message.data))?;
        }
        Ok(file.flush()?)
    };
    while senders > 0 {
        match receiver.recv_storing(Duration::MAX, &mut store)? {
            Event::Closed(..) => senders -= 1,
            Event::Lost(_, _, error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
