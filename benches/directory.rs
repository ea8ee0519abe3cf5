//! How long a subscriber takes to find 1,000 publishers by 100,000 scattered tags.
//!
//! The publishers are real, and share one reactor on loopback TCP. The folder is a temporary one,
//! in `TMPDIR`. Each round has a new subscriber on a new reactor, which has never seen the folder.

use std::time::{Duration, Instant};

use netio::pubsub::{Directory, Folder, Mode, Publisher, Tags};
use netio::{Config, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PUBLISHERS: usize = 1000;
const TAGS_EACH: usize = 100;
const ROUNDS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    // Each publisher takes a listening socket, and both ends of a connection.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .map_err(std::io::Error::from)?;

    let (folder, net) = (tempfile::tempdir()?, netio::start(Config::default())?);
    let mut random = fastrand::Rng::with_seed(1);
    let tags: Vec<u64> = (0..PUBLISHERS * TAGS_EACH).map(|_| random.u64(..)).collect();
    let open = |own: &[u64]| {
        let (publisher, own) =
            (net.publisher("127.0.0.1:0", |_| {})?, Tags::from_iter(own.to_vec()));
        publisher.require(own.clone());
        publisher.announce(Folder::new(folder.path()), own)?;
        Ok(publisher)
    };
    let publishers = tags.chunks(TAGS_EACH).map(open).collect::<Result<Vec<Publisher>>>()?;

    println!("{PUBLISHERS} publishers, {} scattered tags", tags.len());
    for _ in 0..ROUNDS {
        let start = Instant::now();
        assert_eq!(Folder::new(folder.path()).list()?.len(), PUBLISHERS);
        let listed = start.elapsed();

        let far = netio::start(Config::default())?;
        let (subscriber, start) = (far.subscriber(Mode::Lossless), Instant::now());
        subscriber.subscribe_in(Folder::new(folder.path()), Tags::from_iter(tags.clone()))?;
        subscriber.wait_offered(PATIENCE)?;
        subscriber.wait_confirmed(PATIENCE)?;
        let confirmed = start.elapsed();
        assert!(publishers.iter().all(|publisher| publisher.missing_tags().is_empty()));
        println!(
            "a listing alone: {listed:>8.1?}   found, linked and confirmed: {confirmed:>8.1?}"
        );

        drop((subscriber, far));
        while net.counters().peers > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    Ok(())
}
