//! Finding publishers by tag.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use netio::pubsub::{Directory, Entry, Folder};
use netio::{Address, ErrorKind, Result};

use super::*;

fn offering(net: &Handle, on: &Scheme, path: &Path, tags: impl Into<Tags>) -> Publisher {
    let publisher = net.publisher(on.url(), |_| {}).unwrap();
    publisher.announce(Folder::new(path), tags).unwrap();
    publisher
}

#[track_caller]
fn next_found(subscriber: &Subscriber) -> (Address, String, Tags) {
    find(subscriber, |event| match event {
        SubscriberEvent::Found { address, name, tags, .. } => Some((address, name, tags)),
        _ => None,
    })
}

#[track_caller]
fn next_withdrawn(subscriber: &Subscriber) -> Address {
    find(subscriber, |event| match event {
        SubscriberEvent::Withdrawn { address, .. } => Some(address),
        _ => None,
    })
}

/// Waits for the subscriber, and checks which of the tags below 40 it gets from `publisher`.
#[track_caller]
fn check_gets(subscriber: &Subscriber, publisher: &mut Publisher, tags: impl Into<Tags>) {
    let tags = tags.into();
    publisher.require(tags.clone());
    publisher.wait_required(patience()).unwrap();
    publish_run(publisher, 0..40);
    let mut got = Vec::new();
    find(subscriber, |event| match event {
        SubscriberEvent::Page(page) => {
            got.extend(page.iter().map(|message| message.tag));
            None
        }
        event => matches!(event, SubscriberEvent::EndOfRun { .. }).then_some(()),
    });
    assert_eq!(Tags::from_iter(got), tags);
}

#[test]
fn a_subscriber_reaches_those_with_its_tags_and_follows_one_that_comes_or_moves(on: &Scheme) {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("made/on/demand");
    let net = on.start(config_with(|config| config.name = "crate\n7".into()));
    let far = on.start(config());
    let mut first = offering(&net, on, path, 0..10);
    let unwanted = offering(&net, on, path, 30..40);
    let recorder = far.subscriber(Mode::Lossless);
    recorder.subscribe_in(Folder::new(path), 5..20).unwrap();
    recorder.wait_confirmed(patience()).unwrap();
    let found = (first.address().clone(), r"crate\n7".to_owned(), Tags::from(5..10));
    assert_eq!(next_found(&recorder), found);
    assert_eq!((recorder.unoffered(), recorder.publishers()), ((10..20).into(), vec![found.0]));
    check_error(&recorder.wait_offered(millis(1)).unwrap_err(), ErrorKind::TimedOut, &["10-19"]);
    check_gets(&recorder, &mut first, 5..10);

    let mut later = offering(&net, on, path, 10..15);
    check_gets(&recorder, &mut later, 10..15);
    later.announce(Folder::new(path), 10..30).unwrap();
    recorder.wait_offered(patience()).unwrap();
    check_gets(&recorder, &mut later, 10..20);

    let mut moved = net.publisher(on.url(), |_| {}).unwrap();
    first.close(patience()).unwrap();
    assert_eq!(Folder::new(path).list().unwrap().len(), 2);
    assert_eq!(&next_withdrawn(&recorder), first.address());
    moved.announce(Folder::new(path), 0..10).unwrap();
    check_gets(&recorder, &mut moved, 5..10);
    assert!(unwanted.subscribers().is_empty());

    drop((moved, later, unwanted));
    assert_eq!(fs::read_dir(path).unwrap().count(), 0);
}

#[test]
fn a_lease_is_renewed_until_its_publisher_is_killed() {
    let (on, folder) = (Scheme::named("tcp"), tempfile::tempdir().unwrap());
    let child = on.spawn(folder.path().display(), |on, path| {
        let net = on.start(config());
        let publisher = net.publisher(on.url(), |_| {}).unwrap();
        publisher.announce(Folder::new(path).with_lease(millis(600)), ..).unwrap();
        say(publisher.address());
        hear();
    });
    let (address, net): (Address, _) = (child.hear().parse().unwrap(), on.start(impatient()));
    let recorder = net.subscriber(Mode::Lossless);
    recorder.subscribe_in(Folder::new(folder.path()), 1).unwrap();
    recorder.wait_confirmed(patience()).unwrap();
    thread::sleep(millis(900));
    assert_eq!(Folder::new(folder.path()).list().unwrap().len(), 1);

    child.kill();
    assert_eq!(next_withdrawn(&recorder), address);
    eventually("the tag is missed", || recorder.unoffered() == 1.into());
    assert_eq!(
        (recorder.publishers(), Folder::new(folder.path()).list().unwrap()),
        (vec![], vec![])
    );
}

fn entry(port: u16) -> Entry {
    Entry::new(format!("127.0.0.1:{port}").parse().unwrap(), "", Tags::all())
}

/// Announces once, and dates every file in the folder as a host with another clock might.
fn announce_dated(path: &Path, lease: Duration, date: SystemTime) {
    Folder::new(path).with_lease(lease).announce(&entry(1)).unwrap();
    for file in fs::read_dir(path).unwrap() {
        fs::File::open(file.unwrap().path()).unwrap().set_modified(date).unwrap();
    }
}

#[test]
fn a_wrong_date_neither_hides_a_renewed_entry_nor_keeps_a_dead_one() {
    let (folder, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
    let reader = Folder::new(folder.path());
    announce_dated(folder.path(), patience(), SystemTime::now() - hour);
    assert_eq!(reader.list().unwrap(), []);
    announce_dated(folder.path(), patience(), SystemTime::now() - hour);
    assert_eq!(reader.list().unwrap(), [entry(1)]);

    announce_dated(folder.path(), millis(100), SystemTime::now() + hour);
    for reader in [reader, Folder::new(folder.path())] {
        eventually("the entry expires", || reader.list().unwrap().is_empty());
    }
}

#[test]
fn each_bad_file_is_skipped_with_one_warning() {
    struct Warnings(Mutex<Vec<String>>);

    impl log::Log for Warnings {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            self.0.lock().unwrap().push(record.args().to_string());
        }

        fn flush(&self) {}
    }

    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    Scheme::named("tcp").alone(|_, _| {
        log::set_logger(&WARNINGS).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        let folder = tempfile::tempdir().unwrap();
        let (reader, at) = (Folder::new(folder.path()), |name| folder.path().join(name));
        announce_dated(folder.path(), patience(), SystemTime::UNIX_EPOCH);
        reader.announce(&entry(2)).unwrap();
        fs::write(at("a-half.json"), r#"{"netio": 1, "addr"#).unwrap();
        fs::write(at("b-foreign\n\x1b.json"), r#"{"port": 80}"#).unwrap();
        fs::File::create(at("c-huge.json")).unwrap().set_len(1 << 32).unwrap();
        fs::create_dir(at("d-folder")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, at("e-pipe.json"), 0o600.into()).unwrap();
        fs::write(at(".hidden"), "?").unwrap();
        for round in 0..3 {
            assert_eq!(reader.list().unwrap(), [entry(2)]);
            fs::write(at("a-half.json"), "{".repeat(round)).unwrap();
        }
        let warnings = WARNINGS.0.lock().unwrap();
        let foreign = r"b-foreign\n\u{1b}.json: it is not a publisher's entry";
        let reasons = ["not JSON", foreign, "limit", "plain file", "plain file", "renewing"];
        assert_eq!(warnings.len(), reasons.len(), "{warnings:?}");
        assert!(warnings.iter().zip(reasons).all(|(text, it)| text.contains(it)), "{warnings:?}");
    });
}

#[test]
fn a_folder_that_goes_away_disturbs_no_link_and_is_used_again_when_it_is_back(on: &Scheme) {
    let folder = tempfile::tempdir().unwrap();
    let (real, path) = (folder.path().join("real"), &folder.path().join("mount"));
    let (net, far) = (on.start(config()), on.start(config()));
    let mut first = offering(&net, on, &real, 0..10);
    let recorder = far.subscriber(Mode::Lossless);
    recorder.subscribe_in(Folder::new(path), 0..20).unwrap();
    let is_unreadable = || {
        let error = recorder.wait_offered(Duration::ZERO).unwrap_err();
        error.to_string().contains("cannot read the directory")
    };
    eventually("the folder is missed", is_unreadable);
    std::os::unix::fs::symlink(&real, path).unwrap();
    check_gets(&recorder, &mut first, 0..10);
    recorder.wait_confirmed(patience()).unwrap();

    fs::remove_file(path).unwrap();
    eventually("the folder is missed again", is_unreadable);
    check_gets(&recorder, &mut first, 0..10);

    // It comes back without the first publisher's entry.
    let mut second = offering(&net, on, path, 10..20);
    check_gets(&recorder, &mut second, 10..20);
    check_gets(&recorder, &mut first, 0..10);
}

#[test]
fn an_announcement_that_cannot_work_fails_at_once() {
    let (on, folder) = (Scheme::named("tcp"), tempfile::tempdir().unwrap());
    let net = on.start(config());
    let publisher = net.publisher(on.url(), |_| {}).unwrap();
    let (here, file) = (|| Folder::new(folder.path()), folder.path().join("file"));
    fs::write(&file, "").unwrap();
    for (result, kind, word) in [
        (publisher.announce_as("0.0.0.0:7", here(), 1), ErrorKind::InvalidAddress, "wildcard"),
        (publisher.announce(here(), 0..0), ErrorKind::InvalidInput, "no tags"),
        (
            publisher.announce(here().with_lease(Duration::ZERO), 1),
            ErrorKind::InvalidConfig,
            "lease",
        ),
        (publisher.announce(Folder::new(&file), 1), ErrorKind::Io, "/file"),
    ] {
        check_error(&result.unwrap_err(), kind, &[word]);
    }
}

/// A site's own directory, which checks on what thread it is called.
struct Service(Handle, Mutex<Vec<Entry>>);

impl Directory for Service {
    fn announce(&self, entry: &Entry) -> Result<Duration> {
        self.withdraw(entry)?;
        self.1.lock().unwrap().push(entry.clone());
        Ok(patience())
    }

    fn withdraw(&self, entry: &Entry) -> Result<()> {
        self.0.check_may_block()?;
        self.1.lock().unwrap().retain(|it| it.address != entry.address);
        Ok(())
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.0.check_may_block().map(|()| self.1.lock().unwrap().clone())
    }
}

#[test]
fn a_sites_own_directory_works_and_its_threads_end_with_the_reactor() {
    let on = Scheme::named("tcp");
    let net = on.start(config());
    let unusable = Entry::new("nowhere://a".parse().unwrap(), "", 1.into());
    let service = Arc::new(Service(Handle::clone(&net), Mutex::new(vec![unusable.clone()])));
    let mut publisher = net.publisher(on.url(), |_| {}).unwrap();
    publisher.announce(service.clone(), 0..3).unwrap();
    let recorder = net.subscriber(Mode::Lossless);
    recorder.subscribe_in(service.clone(), ..).unwrap();
    let unreachable = find(&recorder, |event| match event {
        SubscriberEvent::Unreachable { address, .. } => Some(address),
        _ => None,
    });
    assert_eq!(unreachable, unusable.address);
    check_gets(&recorder, &mut publisher, 0..3);

    drop(net);
    eventually("both threads end", || Arc::strong_count(&service) == 1);
    assert_eq!(*service.1.lock().unwrap(), [unusable]);
}
