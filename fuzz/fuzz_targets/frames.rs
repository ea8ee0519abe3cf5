//! Any frames on an open link, at either end of each kind of endpoint, among its own sends.

#![no_main]

use std::time::Duration;

use netio_core::pubsub::Mode;
use netio_fuzz::rig::{ASKS_FOR_CHECKSUMS, Rig, URL, extended_greeting, greeting};
use netio_fuzz::{Input, Player};

/// `act` is the application, which gets a number from the input now and then.
fn play(rig: &mut Rig, mut input: Input<'_>, mut act: impl FnMut(&Player, usize)) -> Player {
    let mut player = Player::default();
    player.run(rig, Duration::ZERO);
    while !input.0.is_empty() {
        match input.byte() {
            200.. => act(&player, input.number() as usize % ZEROES.len()),
            _ => player.play(rig, &mut input),
        }
    }
    player
}

static ZEROES: [u8; 5000] = [0; 5000];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut input, mut rig) = (Input(bytes), Rig::new());
    let net = rig.reactor.handle();
    let terms = input.byte() % 3;
    let greeting = |service, introduction: &[u8]| match terms {
        0 => greeting(service, introduction),
        1 => extended_greeting(service, introduction, 0),
        _ => extended_greeting(service, introduction, ASKS_FOR_CHECKSUMS),
    };
    let player = match input.byte() % 6 {
        0 => {
            let (_listener, mut sender) = (net.listen(URL, rig.handler()).unwrap(), None);
            rig.dial(&greeting(0, b""), b"");
            play(&mut rig, input, |player, len| {
                let new = || player.peer.as_ref().unwrap().sender().unwrap();
                _ = sender.get_or_insert_with(new).try_send(1, &ZEROES[..len]);
            })
        }
        1 => {
            let mut sender = net.connect(URL, rig.handler()).unwrap();
            rig.answer(&greeting(0, b""), b"");
            play(&mut rig, input, |_, len| _ = sender.try_send(1, &ZEROES[..len]))
        }
        2 => {
            let mut publisher = net.publisher(URL, |_| {}).unwrap();
            rig.dial(&greeting(1, &[input.byte()]), b"");
            play(&mut rig, input, |_, len| match len {
                0 => _ = publisher.try_end_run(1),
                _ => _ = publisher.try_publish(len as u64 % 4, &ZEROES[..len]),
            })
        }
        3 => {
            let subscriber = net.subscriber(Mode::Lossy);
            subscriber.subscribe(URL, ..).unwrap();
            rig.answer(&greeting(1, b""), b"");
            play(&mut rig, input, |_, tag| match tag {
                0 => drop(subscriber.try_recv()),
                _ => drop(subscriber.unsubscribe(URL, tag as u64)),
            })
        }
        4 => {
            let server = net.rpc_server(URL, |call| match call.method() % 3 {
                0 => call.reply(&ZEROES[..2000]),
                1 => call.unknown_method(),
                _ => {}
            });
            rig.dial(&greeting(2, b""), b"");
            let player = play(&mut rig, input, |_, _| {});
            drop(server.unwrap());
            player
        }
        _ => {
            let client = net.rpc_client(URL, 4).unwrap();
            rig.answer(&greeting(2, b""), b"");
            play(&mut rig, input, |_, len| match len {
                0 => drop(client.try_recv()),
                _ => drop(client.try_call(1, &ZEROES[..len], Duration::from_secs(1))),
            })
        }
    };
    player.finish(rig);
});
