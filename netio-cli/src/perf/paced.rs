//! A stream at a steady rate, in which each message is timed from when it was due.
//!
//! So a sender that has been held up counts the delay against every message that it then sends late.
//! The two sides share the host's monotonic clock, and the tag says when the stream started.

use netio::{Address, Event, Page};
use rustix::time::{ClockId, clock_gettime};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome, Times};
use super::source::Buffers;
use super::stream::{check_page, send_copy};
use crate::failure::{Failure, Result};

/// In nanoseconds.
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Messages that are due within so many nanoseconds count as long as the first of them. To record
/// each would cost half as much as to receive it.
const RESOLUTION: f64 = 100.0;

/// Times the messages of a page, the first of which has the number `first`.
fn time_page(page: &Page, first: u64, interval: f64, times: &mut Times) {
    let start = page.iter().next().map_or(0, |message| message.tag);
    let (elapsed, end) = (now().saturating_sub(start), first + page.len() as u64);
    let alike = 1 + (RESOLUTION / interval) as u64;
    for sequence in (first..end).step_by(alike as usize) {
        let due = (sequence as f64 * interval) as u64;
        times.add(elapsed.saturating_sub(due), alike.min(end - sequence));
    }
}

pub fn serve(bench: &mut Bench, address: &Address, ready: Ready<'_>, rate: u64) -> Result<Outcome> {
    let (sizes, interval, (report, verdict)) =
        (bench.plan.sizes(), 1e9 / rate as f64, Verdict::new());
    let (mut expected, mut meter, mut times) = (0, Meter::default(), Times::new());
    let listener = bench.handle().listen(address, move |event| match event {
        Event::Page(page) => {
            time_page(&page, expected, interval, &mut times);
            match check_page(&page, sizes, &mut expected, 1) {
                Ok(()) => meter.add(page.len()),
                Err(failure) => report.set(Err(failure)),
            }
        }
        Event::Closed(..) => {
            report.set(Ok(Outcome { latency_us: Some(times.percentiles()), ..meter.outcome() }))
        }
        Event::Lost(_, _, error) => report.set(Err(Failure::new(error))),
        _ => {}
    })?;
    ready(listener.address())?;
    bench.start();
    bench.serve_until(|| verdict.take())
}

/// Sends what is due, and flushes whenever it has caught up.
pub fn drive(bench: &mut Bench, address: &Address, rate: u64) -> Result<Outcome> {
    let mut link = [bench.handle().connect(address, |_| {})?];
    bench.connect(&link)?;
    let ([sender], mut buffers) = (&mut link, Buffers::new(bench.plan.sizes()));
    let (per_nanosecond, stride) = (rate as f64 / 1e9, bench.stride() as u64);
    let (end, start, mut next) = (bench.start(), now(), 0);
    while bench.goes_on(end) {
        let due = ((now() - start) as f64 * per_nanosecond) as u64 + 1;
        let last = due.min(next + stride);
        for sequence in std::mem::replace(&mut next, last)..last {
            buffers.with(sequence, |message| send_copy(bench, sender, start, message))?;
        }
        if last == due {
            sender.flush();
            bench.poll();
        }
    }
    bench.close(&link).map(|()| Outcome::default())
}
