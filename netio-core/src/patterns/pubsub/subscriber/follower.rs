//! The thread that reads a directory again and again, and reaches the publishers that it lists.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::event::SubscriberEvent;
use super::sources::Sources;
use crate::address::Address;
use crate::endpoint::pattern::printable;
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::pubsub::Tags;
use crate::patterns::pubsub::directory::{Directory, Entry};

/// The pause between two listings is so many times as long as a listing takes, within these
/// bounds. A farm of subscribers therefore backs off from a file server that it slows down.
const PAUSE_FACTOR: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

struct Follower {
    sources: Arc<Sources>,
    /// The place of its search among those of `sources`.
    search: usize,
    wanted: Tags,
    /// The publishers that have been reported as found, and not yet as withdrawn.
    found: HashMap<Address, Found>,
}

#[derive(Default)]
struct Found {
    /// The tags that it has been asked for.
    asked: Tags,
    /// It could not be asked, and that has been reported.
    failed: bool,
}

pub(super) fn start(sources: &Arc<Sources>, directory: impl Directory, wanted: Tags) -> Result<()> {
    let search = sources.add_search(wanted.clone())?;
    let follower = Follower { sources: sources.clone(), search, wanted, found: HashMap::new() };
    let thread = thread::Builder::new().name("netio-directory".into());
    thread.spawn(move || follower.run(&directory)).map(drop).map_err(|error| {
        // A search that never started must not hold up the waits.
        sources.update_search(search, |it| (it.listed, it.unoffered) = (true, Tags::default()));
        Error::from(error)
    })
}

impl Follower {
    fn run(mut self, directory: &impl Directory) {
        let mut failing = false;
        loop {
            let started = Instant::now();
            let listing = directory.list();
            let pause = (started.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if let (Err(error), false) = (&listing, failing) {
                log::warn!("{error}; open links go on, and the directory is tried again");
            }
            failing = listing.is_err();
            match listing.map(|entries| self.follow(&entries)) {
                Ok(Ok(())) => {}
                Ok(Err(_closed)) => return,
                Err(error) => {
                    self.sources.update_search(self.search, |it| it.failure = Some(error))
                }
            }
            if !self.sources.pause(pause) {
                return;
            }
        }
    }

    /// Acts on one listing. Fails only if the subscriber or its reactor has closed.
    fn follow(&mut self, entries: &[Entry]) -> Result<()> {
        let mut feed = self.sources.feed()?;
        let mut offers = HashMap::<&Address, Tags>::new();
        for entry in entries {
            let tags = entry.tags.intersection(&self.wanted);
            if tags.is_empty() {
                continue;
            }
            let offer = offers.entry(&entry.address).or_default();
            *offer = offer.union(&tags);
            if !self.found.contains_key(&entry.address) {
                let (address, name) = (entry.address.clone(), printable(entry.name.as_bytes()));
                self.found.insert(address.clone(), Found::default());
                feed.push(SubscriberEvent::Found { address, name, tags });
            }
        }
        self.found.retain(|address, _| {
            let withdrawn = !offers.contains_key(address) && self.sources.forget_if_idle(address);
            if withdrawn {
                feed.push(SubscriberEvent::Withdrawn { address: address.clone() });
            }
            !withdrawn
        });
        feed.commit();

        for (&address, tags) in &offers {
            match self.ask(address, tags) {
                Err(error) if error.kind() == ErrorKind::Closed => return Err(error),
                Err(error) => {
                    feed.push(SubscriberEvent::Unreachable { address: address.clone(), error })
                }
                Ok(()) => {}
            }
        }
        feed.commit();
        let unoffered = self.wanted.difference(&offers.values().flat_map(Tags::ranges).collect());
        self.sources.update_search(self.search, |search| {
            (search.unoffered, search.listed, search.failure) = (unoffered, true, None);
        });
        Ok(())
    }

    /// Asks a publisher for those of `tags` that it has not been asked for. Of a row of failures,
    /// only the first is returned.
    fn ask(&mut self, address: &Address, tags: &Tags) -> Result<()> {
        let found = self.found.get_mut(address).expect("every offer has been entered");
        if !self.sources.has(address) {
            found.asked = Tags::default();
        }
        let more = tags.difference(&found.asked);
        if more.is_empty() {
            return Ok(());
        }
        match self.sources.add(address, more, false) {
            Ok(_) => *found = Found { asked: found.asked.union(tags), failed: false },
            Err(_) if found.failed => {}
            Err(error) => {
                found.failed = true;
                return Err(error.during("subscribe at", address));
            }
        }
        Ok(())
    }
}
