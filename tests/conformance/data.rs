//! What is sent is what arrives, in order.

use crate::harness::*;

#[test]
fn a_stream_crosses_between_processes() {
    each_scheme(|on| {
        let net = on.start(config());
        let receiver = net.receiver(on.url()).unwrap();
        let child = on.spawn(receiver.address(), |on, address| {
            let net = on.start(config());
            send_stream(&mut net.sender(address).unwrap(), 20_000, |number| number as usize % 999);
        });
        assert_eq!(check_stream(&receiver, |number| number as usize % 999), 20_000);
        child.finish();
    });
}
