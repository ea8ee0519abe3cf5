//! Any handshake from a peer that lacks the key opens no link, at either end.

#![no_main]

use std::time::Duration;

use netio_fuzz::rig::{DIALED, Rig, URL, extended_greeting, greeting, word};
use netio_fuzz::{Input, Player};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut input, mut rig, mut player) = (Input(bytes), Rig::new(), Player::default());
    let _listener = rig.reactor.listen(URL, rig.handler()).unwrap();
    let _sender = rig.reactor.connect(URL, rig.handler()).unwrap();
    let mut links = vec![0];
    while !input.0.is_empty() {
        rig.run(Duration::ZERO);
        links.extend(rig.line().outgoing.drain(..).map(|frame| word(&frame, 16)));
        links.dedup();
        rig.link = links[usize::from(input.byte()) % links.len()];
        let latest = DIALED + rig.line().dials - 1;
        rig.connection = [0, 1, 2, latest][usize::from(input.byte() % 4)];
        match input.byte() % 4 {
            0 => player.run(&mut rig, Duration::from_millis(input.number() % 6000)),
            1 => rig.put(input.bytes().to_vec()),
            2 => rig.put(input.head(&rig).with(input.bytes())),
            _ => {
                // A sound greeting with some bits turned.
                let mut payload = match input.byte() % 2 {
                    0 => greeting(0, input.bytes()),
                    _ => extended_greeting(0, input.bytes(), 0),
                };
                payload.iter_mut().zip(input.bytes()).for_each(|(byte, turn)| *byte ^= turn);
                rig.put(input.head(&rig).with(&payload));
            }
        }
    }
    player.run(&mut rig, Duration::ZERO);
    assert_eq!(player.peer, None);
    player.finish(rig);
});
