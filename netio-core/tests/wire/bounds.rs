//! What a peer can make us hold.

use netio_core::Region;
use netio_core::remote::Access;

use crate::accepted;
use crate::rig::{Head, Rig, STATUS};

const REMOTE: u8 = 20;

#[test]
fn a_reader_with_endless_credit_gets_only_a_window_of_copies() {
    let (mut rig, _port) = accepted();
    let exposed = rig.reactor.expose(Region::new(1 << 20).unwrap(), Access::ReadWrite).unwrap();
    let (key, numbers) = (exposed.handle().to_bytes(), [0, 1 << 20, 0].map(u64::to_le_bytes));
    let read = [&[1, 0, 0, 0, 0, 0, 0, 0], &key[16..], numbers.as_flattened()].concat();
    rig.put(Head { credit: u64::MAX, payload: 48, ..rig.head(REMOTE) }.with(&read));
    let answers = |rig: &mut Rig| std::iter::from_fn(|| rig.take(REMOTE)).count();
    assert_eq!(answers(&mut rig), 4);
    rig.put(Head { sequence: 1, received: 3, ..rig.head(STATUS) }.with(b""));
    assert_eq!(answers(&mut rig), 3);
}
