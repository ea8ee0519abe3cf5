//! Any remote-memory records, from a peer that has the handles, change only what they may.

#![no_main]

use std::time::Duration;

use netio_core::Region;
use netio_core::remote::{Access, RegionHandle};
use netio_fuzz::rig::{Head, Rig, URL, greeting};
use netio_fuzz::{Input, Player};

const REMOTE: u8 = 20;
const SIZE: usize = 3000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(handle) = RegionHandle::from_bytes(bytes) {
        assert_eq!(RegionHandle::from_bytes(&handle.to_bytes()).unwrap(), handle);
    }
    let (mut input, mut rig, mut player) = (Input(bytes), Rig::new(), Player::default());
    // The writable region lies between two that must stay zero.
    let mut before = Region::new(3 * SIZE).unwrap();
    let mut writable = before.split_off(SIZE).unwrap();
    let after = writable.split_off(SIZE).unwrap();
    let read_only = rig.reactor.expose(before, Access::Read).unwrap();
    let mut writable = rig.reactor.expose_with(writable, Access::ReadWrite, |_| {}).ok();
    let handles = [read_only.handle(), writable.as_ref().unwrap().handle()];
    let sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    rig.answer(&greeting(0, b""), b"");

    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    while !input.0.is_empty() {
        let (choice, handle) = (input.byte(), handles[usize::from(input.byte() % 2)]);
        let len = |input: &mut Input<'_>| input.number() as usize % SIZE;
        match choice % 8 {
            0 => player.play(&mut rig, &mut input),
            1 => {
                let into = Region::new(SIZE).unwrap();
                reads.push(sender.peer().read(&handle, 0, into, ..len(&mut input)));
            }
            2 => {
                writes.push(sender.peer().write(&handle, 0, after.span(..len(&mut input)).unwrap()))
            }
            3 if choice > 200 => writable = None,
            _ => {
                let start = [input.byte(), input.byte(), input.byte(), 0, input.byte(), 0, 0, 0];
                let numbers = [(); 3].map(|()| input.number().to_le_bytes());
                let key = &handle.to_bytes()[16..];
                let record = [&start, key, numbers.as_flattened(), input.bytes()].concat();
                let head = Head { payload: record.len() as u32, ..player.head(&rig, REMOTE) };
                rig.put(head.with(&record));
            }
        }
        if choice & 8 == 0 {
            player.run(&mut rig, Duration::ZERO);
        }
    }
    drop((sender, writable));
    player.run(&mut rig, Duration::ZERO);
    let mut copy = [1; SIZE];
    read_only.read(0, &mut copy).unwrap();
    assert!(copy == [0; SIZE] && after.as_slice() == [0; SIZE]);
    player.finish(rig);
    assert!(reads.iter_mut().all(|read| read.try_take().is_some()), "a read has no outcome");
    assert!(writes.iter_mut().all(|write| write.try_take().is_some()), "a write has no outcome");
});
