//! A page that is not full leaves exactly when its oldest message has waited the flush interval.

use std::time::Duration;

use netio_core::Config;

use crate::dialed;
use crate::rig::{MESSAGES, Rig};

const TICK: Duration = Duration::from_nanos(1);

/// Checks that a frame of `count` messages leaves after `wait`, and not a nanosecond sooner.
#[track_caller]
fn check_leaves_after(rig: &mut Rig, wait: Duration, count: u32) {
    rig.run(wait - TICK);
    assert!(rig.take(MESSAGES).is_none(), "the page left early");
    // A real reactor would sleep until this time, whereas the rig polls it unasked.
    assert_eq!(rig.reactor.next_due(), rig.now() + 1, "the reactor would not wake in time");
    rig.run(TICK);
    let frame = rig.take(MESSAGES).expect("the page has left");
    assert_eq!(frame[56..60], count.to_le_bytes());
}

#[test]
fn a_lone_message_leaves_after_exactly_the_interval_each_time() {
    let ((mut rig, mut sender), interval) = (dialed(), Config::default().flush_interval);
    for pause in [interval / 3, 10 * interval, Duration::ZERO, interval] {
        rig.run(pause);
        sender.try_send(0, b"alone").unwrap();
        check_leaves_after(&mut rig, interval, 1);
    }
}

#[test]
fn a_trickle_does_not_put_off_the_oldest_message() {
    let ((mut rig, mut sender), interval) = (dialed(), Config::default().flush_interval);
    for _ in 0..3 {
        sender.try_send(0, b"drop").unwrap();
        rig.run(interval / 4);
    }
    sender.try_send(0, b"drop").unwrap();
    check_leaves_after(&mut rig, interval / 4, 4);
}
