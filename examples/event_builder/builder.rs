//! A builder. It copies nothing: an event's fragments stay in their pages until it is closed.
//!
//! Kept pages hold back only the readout that is ahead, so memory is bounded by the links' windows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use netio::pubsub::{Mode, SubscriberEvent};
use netio::{Address, Config, ErrorKind, Page};

use crate::readout::HEADER;
use crate::{PATIENCE, Result, Setup, payload};

struct Fragment {
    readout: u64,
    page: Rc<Page>,
    bytes: Range<usize>,
}

struct Readout {
    address: Address,
    fragments: u64,
    /// It has no more to send for the events before this one.
    reached: u64,
    ended_run: bool,
}

#[derive(Default)]
struct Builder {
    readouts: Vec<Readout>,
    /// Each event that has begun, and when.
    open: BTreeMap<u64, (Instant, Vec<Fragment>)>,
    closed_before: u64,
    complete: u64,
    incomplete: u64,
    /// Fragments in incomplete events, and fragments that came after their event had timed out.
    partial: u64,
    late: u64,
}

impl Builder {
    fn find(&self, address: &Address) -> Result<usize> {
        let place = self.readouts.iter().position(|readout| readout.address == *address);
        Ok(place.ok_or("a readout is not known")?)
    }

    fn add(&mut self, page: Rc<Page>) -> Result {
        let (place, now, mut end) = (self.find(page.peer().address())?, Instant::now(), 0);
        for message in page.iter() {
            let number = message.data.get(8..HEADER).ok_or("a fragment has no header")?;
            let event = u64::from_le_bytes(number.try_into()?);
            let bytes = end + HEADER..end + message.data.len();
            end = bytes.end;
            self.readouts[place].fragments += 1;
            self.readouts[place].reached = event + 1;
            if event < self.closed_before {
                self.late += 1;
                continue;
            }
            let fragment = Fragment { readout: place as u64, page: page.clone(), bytes };
            self.open.entry(event).or_insert((now, Vec::new())).1.push(fragment);
        }
        Ok(())
    }

    /// Closes the events that have timed out, or that no readout can add to.
    fn close_events(&mut self, setup: &Setup) -> Result {
        let reached = self.readouts.iter().map(|readout| readout.reached).min().unwrap_or(0);
        while let Some(oldest) = self.open.first_entry()
            && (*oldest.key() < reached || oldest.get().0.elapsed() > setup.timeout)
        {
            let (event, (_, fragments)) = oldest.remove_entry();
            for Fragment { readout, page, bytes } in &fragments {
                if page.payload()[bytes.clone()] != *payload(*readout, event) {
                    return Err(
                        format!("readout {readout}'s part of event {event} is wrong").into()
                    );
                }
            }
            self.closed_before = event + 1;
            if fragments.len() == self.readouts.len() {
                self.complete += 1;
            } else {
                self.incomplete += 1;
                self.partial += fragments.len() as u64;
            }
        }
        Ok(())
    }
}

pub fn run(setup: &Setup, index: u64, urls: Vec<String>) -> Result {
    let net = netio::start(Config::default())?;
    let (subscriber, mut builder) = (net.subscriber(Mode::Lossless), Builder::default());
    for url in urls {
        let address = url.parse()?;
        subscriber.subscribe(&address, index)?;
        builder.readouts.push(Readout { address, fragments: 0, reached: 0, ended_run: false });
    }
    while builder.readouts.iter().any(|readout| readout.reached < u64::MAX) {
        match subscriber.recv(setup.timeout / 10) {
            Ok(SubscriberEvent::Page(page)) => builder.add(Rc::new(page))?,
            Ok(SubscriberEvent::EndOfRun { publisher, .. }) => {
                let place = builder.find(publisher.address())?;
                builder.readouts[place].ended_run = true;
            }
            Ok(SubscriberEvent::Left { publisher, error, .. }) => {
                error.iter().for_each(|error| eprintln!("builder {index}: {error}"));
                // The run goes on without it, rather than waiting for it to come back.
                subscriber.disconnect(publisher.address(), PATIENCE)?;
                let place = builder.find(publisher.address())?;
                builder.readouts[place].reached = u64::MAX;
            }
            Ok(SubscriberEvent::Unreachable { error, .. }) => return Err(error.into()),
            Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
            _ => {}
        }
        builder.close_events(setup)?;
    }
    let Builder { readouts, complete, incomplete, partial, late, .. } = builder;
    let fragments: u64 = readouts.iter().map(|readout| readout.fragments).sum();
    let lost = readouts.iter().filter(|readout| !readout.ended_run);
    let from_lost: u64 = lost.map(|readout| readout.fragments).sum();
    println!(
        "builder {index}: {complete} complete and {incomplete} incomplete events; {fragments} \
         fragments, of which {partial} in incomplete events, {late} late, {from_lost} from lost \
         readouts"
    );
    Ok(())
}
