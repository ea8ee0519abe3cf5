//! Workers' notes of any bytes, against a count of how often each item is settled.

use super::scheduler::{Depth, Given, Scheduler};
use super::wire::{ACK_SIZE, ACKS, Ack, LEAVE, Outcome, READY, take};

const ITEMS: usize = 200;

/// Plays `bytes` as what four workers say and suffer. Then an honest worker does what is left.
pub fn fuzz(mut bytes: &[u8]) {
    let Ok([attempts, depth]) = take(&mut bytes) else { return };
    let (depth, deadline) = ([Depth::Items, Depth::Runs][usize::from(depth & 1)], 50);
    let deadline = Some(std::time::Duration::from_nanos(deadline));
    let mut scheduler = Scheduler::new(1 + u32::from(attempts % 4), deadline, depth).unwrap();
    let mut now = 0;
    while let Ok([kind, first, second]) = take(&mut bytes) {
        let (worker, tag, mut ack) = (u64::from(kind & 3), u64::from(first), [0; ACK_SIZE]);
        let outcome = Outcome::parse(second & 3).unwrap();
        Ack { positions: tag..tag + u64::from(second >> 2), outcome }.write(&mut ack);
        let result = match kind >> 2 & 7 {
            0 => scheduler.handle_note(worker, (tag, READY).into(), &[]),
            1 => scheduler.handle_note(worker, (tag, LEAVE).into(), &[]),
            2 => {
                let payload;
                (payload, bytes) = bytes.split_at(bytes.len().min(second.into()));
                scheduler.handle_note(worker, (tag, kind >> 5).into(), payload)
            }
            3 => {
                now += tag;
                scheduler.expire(now);
                scheduler.unblock(worker);
                Ok(false)
            }
            _ => scheduler.handle_note(worker, (0, ACKS).into(), &ack),
        };
        if result.is_err() && first & 1 == 0 {
            scheduler.remove(worker, false);
        }
        scheduler.assign(now, ITEMS as u64, |_, ids, _| match second % 8 {
            0 if ids.start % 5 == 0 => Given::TooLarge,
            1 => Given::Blocked((ids.end - ids.start) / 2),
            _ => Given::Some((ids.end - ids.start).min(9)),
        });
    }
    (0..4).for_each(|worker| _ = scheduler.remove(worker, false));
    scheduler.handle_note(4, (7, READY).into(), &[]).unwrap();
    let mut positions = 0..0;
    loop {
        scheduler.assign(now, ITEMS as u64, |_, ids, _| {
            positions.end += ids.end - ids.start;
            Given::Some(ids.end - ids.start)
        });
        if positions.is_empty() {
            break;
        }
        let mut ack = [0; ACK_SIZE];
        Ack { positions: positions.clone(), outcome: Outcome::Done }.write(&mut ack);
        scheduler.handle_note(4, (0, ACKS).into(), &ack).unwrap();
        positions.start = positions.end;
    }
    let settled = scheduler.settled.iter().flat_map(|(ids, _)| ids.clone());
    let mut ids = Vec::<u64>::from_iter(settled);
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..ITEMS as u64));
}

#[cfg(test)]
#[test]
fn every_item_is_settled_once_whatever_the_workers_say() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Small positions, so that many acknowledgements are of items that are held.
        let byte = |place| if place % 3 == 0 { rng.u8(..16) } else { rng.u8(..) };
        fuzz(&Vec::from_iter((0..600).map(byte)));
    }
}
