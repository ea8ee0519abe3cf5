//! The wire format, seen from outside: its exact bytes, its room to grow, and its limits.

mod bounds;
mod extended;
mod farewell;
mod flushing;
mod golden;
mod growth;
mod impossible;
mod liveness;
mod pairing;
mod pulling;
mod resending;
mod rig;

use std::time::Duration;

use netio_core::{Error, Event, Listener, Sender};
use rig::{Rig, URL, greeting};

const NOW: Duration = Duration::ZERO;

fn listening() -> (Rig, Listener) {
    let rig = Rig::new();
    let listener = rig.reactor.listen(URL, rig.handler()).unwrap();
    (rig, listener)
}

/// A listener that we have reached.
fn accepted() -> (Rig, Listener) {
    let (mut rig, listener) = listening();
    rig.dial(&greeting(0, b""), b"");
    (rig, listener)
}

/// A dialer that has reached us.
fn dialed() -> (Rig, Sender) {
    let mut rig = Rig::new();
    let sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    rig.answer(&greeting(0, b""), b"");
    (rig, sender)
}

type Messages = Vec<(u64, u8, Vec<u8>)>;

/// The messages that have reached the application, and why the link was lost if it was.
fn outcome(rig: &mut Rig) -> (Messages, Option<Error>) {
    rig.run(NOW);
    let (mut messages, mut lost) = (Vec::new(), None);
    for event in rig.events.try_iter() {
        match event {
            Event::Page(page) => {
                messages.extend(page.iter().map(|it| (it.tag, it.status, it.data.to_vec())))
            }
            Event::Lost(_, _, error) => lost = Some(error),
            _ => {}
        }
    }
    (messages, lost)
}
