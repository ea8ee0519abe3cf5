//! A pattern of one's own, built on `netio::pattern`: a writer mirrors each record to two stores,
//! to both or to neither. A record counts as delivered only once a store has added it up. At the
//! end the writer sends its own sum in a note, and each store compares the two.
//!
//! `cargo run --release --example own_pattern -- [URL]`, where URL has port 0 or is a name on
//! `ofi+shm`.

use std::thread;
use std::time::Duration;

use netio::pattern::{FanOut, LinkOptions, Service, printable};
use netio::{
    Address, Config, Error, ErrorKind, Event, Feed, Handler, Inbox, Label, Page, Peer, Result,
    SendError, Sender,
};

const MIRROR: Service = Service::user(1);
const RECORDS: u64 = 100_000;
const PATIENCE: Duration = Duration::from_secs(60);

/// What a store's thread is given.
enum Item {
    Records(Page),
    Sum(Peer, u64),
}

/// Runs on the reactor's thread, and queues a store's items.
struct StoreHandler(Feed<Item>);

impl Handler for StoreHandler {
    fn handle(&mut self, event: Event) {
        if let Event::Page(page) = event {
            self.0.push(Item::Records(page));
        }
    }

    fn handle_note(&mut self, writer: &Peer, label: Label, _: &[u8]) {
        self.0.push(Item::Sum(writer.clone(), label.tag));
    }

    fn after_batch(&mut self) {
        self.0.commit();
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}

fn add_up(bytes: &[u8]) -> u64 {
    bytes.iter().map(|&byte| u64::from(byte)).sum()
}

/// Returns how many records it has stored.
fn store(inbox: Inbox<Item>) -> Result<u64> {
    let (mut records, mut sum) = (0, 0);
    loop {
        match inbox.recv(PATIENCE)? {
            Item::Records(page) => {
                records += page.len() as u64;
                sum += add_up(page.payload());
                page.mark_delivered();
            }
            Item::Sum(_, expected) if expected == sum => return Ok(records),
            Item::Sum(writer, _) => {
                let cause = format!("{} has another sum", printable(writer.introduction()));
                let error = Error::new(ErrorKind::Protocol, cause);
                writer.abort(error.clone());
                return Err(error);
            }
        }
    }
}

/// Sends a record to every store, and waits while one of them is full.
fn mirror(stores: &mut [Sender], record: &[u8]) -> Result<()> {
    let count = stores.len();
    loop {
        match FanOut::new(stores, 0..count, |store| Some(store)).try_send(0, record) {
            Ok(taken) if taken == count => return Ok(()),
            Ok(_) => return Err(Error::new(ErrorKind::PeerLost, "a store has gone")),
            Err(SendError::Full | SendError::NotConnected) => {
                stores.iter().try_for_each(|store| store.wait_writable(PATIENCE))?;
            }
            Err(refusal) => return Err(refusal.into()),
        }
    }
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or("tcp://127.0.0.1:0".into());
    let named = url.parse::<Address>()?.name().is_ok();
    let (near, far) = (netio::start(Config::default())?, netio::start(Config::default())?);
    let mut options = LinkOptions::new(MIRROR);
    options.introduction = b"the example's writer".to_vec();

    let (mut senders, mut stores) = (Vec::new(), Vec::new());
    for number in 0..2 {
        let url = if named { format!("{url}-{number}") } else { url.clone() };
        // The inbox is told of no page, so taking an item does not mark it as delivered.
        let (feed, inbox) = far.inbox_of(|_| None);
        let listener = far.listen_with(url, &LinkOptions::new(MIRROR), StoreHandler(feed))?;
        senders.push(near.connect_with(listener.address(), &options, |_: Event| {})?);
        stores.push((listener, thread::spawn(move || store(inbox))));
    }

    let mut sum = 0;
    for record in (0..RECORDS).map(u64::to_le_bytes) {
        mirror(&mut senders, &record)?;
        sum += add_up(&record);
    }
    for (mut sender, (_listener, store)) in senders.into_iter().zip(stores) {
        sender.peer().send_note(sum, &[])?;
        assert_eq!(sender.close(PATIENCE)?.delivered, RECORDS);
        assert_eq!(store.join().expect("a store does not panic")?, RECORDS);
    }
    println!("{RECORDS} records mirrored to 2 stores, and their sums agree");
    Ok(())
}
