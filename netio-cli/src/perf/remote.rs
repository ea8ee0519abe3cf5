//! One-sided reads and writes. The server's region has one slot for each operation in flight.

use std::sync::{Arc, OnceLock, mpsc};

use netio::remote::{Access, Exposed, Notice, Pending, RegionHandle};
use netio::{Address, Event, Listener, Region, Sender};

use super::Ready;
use super::bench::{Bench, Verdict};
use super::meter::{Meter, Outcome, check, stamp};
use super::plan::{Plan, SEQUENCE};
use crate::failure::{Failure, Result, TICK};

/// Each slot starts with its number.
fn slots(plan: &Plan) -> Result<Region> {
    let mut region = Region::new(plan.slots()? * plan.size)?;
    for (slot, number) in region.as_mut_slice()?.chunks_mut(plan.size).zip(0..) {
        slot.fill(1);
        stamp(slot, number);
    }
    Ok(region)
}

fn buffers(plan: &Plan) -> Result<Vec<Region>> {
    let mut rest = slots(plan)?;
    (0..plan.slots()?).map(|_| Ok(rest.split_off(rest.len() - plan.size)?)).collect()
}

/// Sends the handle to whoever comes, and reports the end of its link.
fn offer(bench: &Bench, address: &Address, exposed: &Exposed) -> Result<(Listener, Verdict<()>)> {
    let (handle, (report, verdict)) = (exposed.handle().to_bytes(), Verdict::new());
    let listener = bench.handle().listen(address, move |event| match event {
        Event::Connected(peer) => {
            let sent = peer.sender().and_then(|mut sender| Ok(sender.try_send(0, &handle)?));
            sent.unwrap_or_else(|error| report.set(Err(error.into())));
        }
        Event::Closed(..) => report.set(Ok(())),
        Event::Lost(_, _, error) => report.set(Err(Failure::new(error))),
        _ => {}
    })?;
    Ok((listener, verdict))
}

fn obtain(bench: &mut Bench, address: &Address) -> Result<(Sender, RegionHandle)> {
    let (report, verdict) = Verdict::new();
    let sender = bench.handle().connect(address, move |event| match event {
        Event::Page(page) => {
            report.set(RegionHandle::from_bytes(page.payload()).map_err(Into::into))
        }
        Event::Closed(..) => report.set(Err(Failure::new("the server sent no handle"))),
        Event::Lost(_, _, error) => report.set(Err(error.into())),
        _ => {}
    })?;
    Ok((sender, bench.wait_for(|| verdict.take())?))
}

fn finish<T: Send + 'static>(bench: &mut Bench, mut pending: Pending<T>) -> Result<T> {
    loop {
        match if bench.plan.worker { pending.wait(TICK).ok() } else { pending.try_take() } {
            Some(result) => return Ok(result),
            None => bench.wait()?,
        }
    }
}

pub fn serve_reads(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let exposed = bench.handle().expose(slots(&bench.plan)?, Access::Read)?;
    let (listener, ended) = offer(bench, address, &exposed)?;
    ready(listener.address())?;
    bench.start();
    bench.serve_until(|| ended.take()).map(|()| Outcome::default())
}

pub fn read(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let ((sender, handle), size) = (obtain(bench, address)?, bench.plan.size);
    let start = |slot: u64, mut buffer: Region| -> Result<_> {
        stamp(buffer.as_mut_slice()?, u64::MAX);
        Ok((slot, sender.peer().read(&handle, slot * size as u64, buffer, ..)))
    };
    let reads = (0..).zip(buffers(&bench.plan)?).map(|(slot, buffer)| start(slot, buffer));
    let mut reads = reads.collect::<Result<std::collections::VecDeque<_>>>()?;
    let (end, mut meter) = (bench.start(), Meter::default());
    while let Some((slot, pending)) = reads.pop_front() {
        let (outcome, buffer) = finish(bench, pending)?;
        outcome.into_result()?;
        check(buffer.as_slice(), size, slot)?;
        meter.add(1);
        if bench.goes_on(end) {
            reads.push_back(start(slot, buffer)?);
        }
    }
    bench.close(&[sender]).map(|()| meter.outcome())
}

/// Checks each write at its notice, which comes before the driver may use the slot again.
pub fn serve_writes(bench: &mut Bench, address: &Address, ready: Ready<'_>) -> Result<Outcome> {
    let (shared, (tell, checked)) = (Arc::new(OnceLock::<Exposed>::new()), mpsc::channel());
    let region = Arc::downgrade(&shared);
    let on_notice = move |notice: Notice| {
        let (region, mut first) = (region.upgrade(), [0; SEQUENCE]);
        if let Some(exposed) = region.as_deref().and_then(OnceLock::get) {
            let read = exposed.read(notice.offset, &mut first).map_err(Failure::from);
            let _ = tell.send(read.and_then(|()| check(&first, SEQUENCE, notice.value)));
        }
    };
    let exposed = bench.handle().expose_with(slots(&bench.plan)?, Access::Write, on_notice)?;
    let (listener, ended) = offer(bench, address, shared.get_or_init(|| exposed))?;
    ready(listener.address())?;
    bench.start();
    let mut meter = Meter::default();
    bench.serve_until(|| {
        match checked.try_iter().try_for_each(|it| it.map(|()| meter.add(1))) {
            Ok(()) => ended.take(),
            failed => Some(failed),
        }
    })?;
    Ok(meter.outcome())
}

pub fn write(bench: &mut Bench, address: &Address) -> Result<Outcome> {
    let ((sender, handle), size) = (obtain(bench, address)?, bench.plan.size);
    let mut slots = Vec::from_iter(buffers(&bench.plan)?.into_iter().map(|buffer| (buffer, None)));
    // Numbers start above those that the slots were made with.
    let (end, depth) = (bench.start(), slots.len());
    for sequence in depth.. {
        let (buffer, pending) = &mut slots[sequence % depth];
        if let Some(pending) = pending.take() {
            finish::<netio::remote::Outcome>(bench, pending)?.into_result()?;
        }
        if !bench.goes_on(end) {
            break;
        }
        stamp(buffer.as_mut_slice()?, sequence as u64);
        let (offset, span) = ((sequence % depth * size) as u64, buffer.span(..)?);
        *pending = Some(sender.peer().write_and_notify(&handle, offset, span, sequence as u64));
    }
    for pending in slots.into_iter().filter_map(|(_, pending)| pending) {
        finish(bench, pending)?.into_result()?;
    }
    bench.close(&[sender]).map(|()| Outcome::default())
}
