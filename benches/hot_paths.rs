//! The cost of each hot path, with the transport's share kept small or left out.
//!
//! Both ends run on one reactor and one thread, over loopback TCP, so these figures show changes in
//! the library's own work. For rates between processes, use `netio perf`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use netio::{Config, Event, Inbox, Listener, Page, Reactor, Region, SendError, Sender, Wait};

struct Loopback {
    sender: Sender,
    inbox: Inbox,
    _listener: Listener,
    reactor: Reactor,
}

impl Loopback {
    fn new() -> Loopback {
        let mut config = Config::default();
        (config.wait, config.close_timeout) = (Wait::Spin, Duration::ZERO);
        // Only full pages and explicit flushes make frames, however slow the machine.
        config.flush_interval = Duration::from_secs(3600);
        let mut reactor = netio::reactor(config).unwrap();
        let (feed, inbox) = reactor.inbox();
        let listener = reactor.listen("tcp://127.0.0.1:0", feed).unwrap();
        let sender = reactor.sender(listener.address()).unwrap();
        while !sender.peer().is_open() {
            reactor.poll(Duration::from_millis(1));
        }
        Loopback { sender, inbox, _listener: listener, reactor }
    }

    fn next_page(&mut self) -> Page {
        loop {
            match self.inbox.try_recv() {
                Some(Event::Page(page)) => return page,
                Some(Event::Lost(_, _, error)) => panic!("{error}"),
                Some(_) => {}
                None => drop(self.reactor.poll(Duration::ZERO)),
            }
        }
    }

    /// Times `count` sends, but not the receiving side's work, which is done between batches.
    fn time_sends(
        &mut self,
        count: u64,
        mut send: impl FnMut(&mut Sender, u64) -> Result<(), SendError>,
    ) -> Duration {
        let (mut sent, mut received, mut spent) = (0, 0, Duration::ZERO);
        while sent < count {
            let started = Instant::now();
            while sent < count {
                match send(&mut self.sender, sent) {
                    Ok(()) => sent += 1,
                    Err(SendError::Full) => break,
                    Err(refusal) => panic!("{refusal}"),
                }
            }
            spent += started.elapsed();
            self.sender.flush();
            while received < sent {
                received += self.next_page().len() as u64;
            }
            self.reactor.poll(Duration::ZERO);
        }
        spent
    }
}

fn send(criterion: &mut Criterion) {
    let (mut group, mut link) = (criterion.benchmark_group("send"), Loopback::new());
    group.throughput(Throughput::Elements(1));
    for size in [8, 64, 1024] {
        let data = vec![1; size];
        group.bench_function(BenchmarkId::new("copy", size), |bencher| {
            bencher.iter_custom(|count| {
                link.time_sends(count, |sender, _| sender.try_send(7, black_box(&data)))
            });
        });
        group.bench_function(BenchmarkId::new("copy with a new tag", size), |bencher| {
            bencher.iter_custom(|count| {
                link.time_sends(count, |sender, tag| sender.try_send(tag, black_box(&data)))
            });
        });
        group.bench_function(BenchmarkId::new("in place", size), |bencher| {
            let fill = |sender: &mut Sender, _| {
                let mut reservation = sender.try_reserve(black_box(size))?;
                reservation.fill(1);
                reservation.commit(7)
            };
            bencher.iter_custom(|count| link.time_sends(count, fill));
        });
    }
    let mut region = Region::new(1 << 20).unwrap();
    region.as_mut_slice().unwrap().fill(1);
    for size in [1 << 10, 8 << 10, 64 << 10] {
        let lend = |sender: &mut Sender, key: u64| {
            let start = key as usize * size % region.len();
            sender.try_send_spans(7, &[], &[region.span(start..start + size).unwrap()], key)
        };
        group.bench_function(BenchmarkId::new("zero-copy", size), |bencher| {
            bencher.iter_custom(|count| link.time_sends(count, lend));
        });
    }
}

fn walk_page(criterion: &mut Criterion) {
    const MESSAGES: u64 = 2048;
    let mut group = criterion.benchmark_group("walk a page");
    group.throughput(Throughput::Elements(MESSAGES));
    for (name, tags) in [("one tag", 1), ("changing tags", 48)] {
        let mut link = Loopback::new();
        (0..MESSAGES).for_each(|number| link.sender.try_send(number % tags, &[1; 64]).unwrap());
        link.sender.flush();
        let page = link.next_page();
        assert_eq!(page.len() as u64, MESSAGES);
        let walk = |page: &Page| {
            page.iter().map(|message| message.tag + u64::from(message.data[0])).sum::<u64>()
        };
        group.bench_function(name, |bencher| bencher.iter(|| walk(black_box(&page))));
    }
}

fn reactor(criterion: &mut Criterion) {
    let (mut group, mut link) = (criterion.benchmark_group("reactor"), Loopback::new());
    group.bench_function("idle turn", |bencher| bencher.iter(|| link.reactor.poll(Duration::ZERO)));
    group.bench_function("one flushed message", |bencher| {
        bencher.iter(|| {
            while link.sender.try_send(7, &[1; 64]) == Err(SendError::Full) {
                link.reactor.poll(Duration::ZERO);
            }
            link.sender.flush();
            link.next_page().len()
        });
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for group in [send, walk_page, reactor] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
