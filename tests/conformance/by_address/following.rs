//! Following a restarted peer.

use netio::rpc::{ClientEvent, ClientOptions};

use super::*;

#[test]
fn a_destination_follows_a_restarted_peer_and_reports_the_gap(on: &Scheme) {
    let (net, address) = (on.start(impatient()), on.vacant_address());
    let (old, _) = on.spawn_sink(&address);
    let (table, events) = net.destinations_with_inbox();
    open(&table, &events, &address, &options_with(|options| options.follow = true));
    let mut kept = table.get(&address).unwrap();
    kept.send(0, payload(0, 64), patience()).unwrap();
    eventually("it is delivered", || kept.peer().unwrap().counters().delivered == 1);
    old.freeze();
    (1..4).for_each(|number| table.try_send(&address, number, payload(number, 64)).unwrap());
    old.kill();

    let DestinationEvent::Closed { totals, error: Some(_), reopening: true, .. } = next(&events)
    else {
        panic!("expected the old link's loss")
    };
    assert_eq!((totals.accepted, totals.delivered, totals.unconfirmed), (4, 1, 3));
    assert_eq!(
        (kept.try_send(0, &[]), table.try_send(&address, 0, &[])),
        (Err(SendError::NotConnected), Err(SendError::NotConnected))
    );
    assert_eq!(kept.room().buffers, 0);

    let mut new = None;
    block_on_after(kept.send_async(0, payload(0, 64)), || new = Some(on.spawn_sink(&address).0))
        .unwrap();
    assert!(
        matches!(next(&events), DestinationEvent::Gap { unconfirmed: 3, duration, .. } if !duration.is_zero())
    );
    assert!(matches!(next(&events), DestinationEvent::Opened { .. }));
    eventually("it is delivered", || kept.peer().unwrap().counters().delivered == 1);
    table.send(&address, 1, payload(1, 64), patience()).unwrap();
    check_error(&table.close(&address, patience()).unwrap_err(), ErrorKind::PeerLost, &["3 of 6"]);
    assert_eq!(new.unwrap().hear(), "closed 2");
}

#[test]
fn a_follower_outlasts_refusals_and_reports_each_cause_once(on: &Scheme) {
    let (near, far, address) = (on.start(config()), on.start(config()), on.vacant_address());
    let server = far.rpc_server(&address, |call| call.unknown_method()).unwrap();
    let (table, events) = near.destinations_with_inbox();
    table.open(&address, &options_with(|options| options.follow = true)).unwrap();
    assert!(matches!(next(&events), DestinationEvent::Refused { .. }));
    eventually("it has tried three times", || far.counters().peers_refused >= 3);
    assert!(events.try_recv().is_none());
    server.close(patience()).unwrap();
    let receiver = far.receiver(&address).unwrap();
    table.send(&address, 0, payload(0, 64), patience()).unwrap();
    check_messages(&receiver, 0, 1, |_| 64);
    assert_eq!(block_on(table.close_async(&address, patience())).unwrap().delivered, 1);
}

#[test]
fn an_rpc_client_follows_a_restarted_server(on: &Scheme) {
    let (net, address) = (on.start(impatient()), on.vacant_address());
    let serve = || {
        on.spawn(&address, |on, address| {
            let net = on.start(config());
            let _server =
                net.rpc_server(address, |call| call.reply(&std::process::id().to_le_bytes()));
            hear();
        })
    };
    let (mut options, (tell, told)) = (ClientOptions::new(4), mpsc::channel());
    options.follow = true;
    let client =
        net.rpc_client_with(&address, &options, move |event| drop(tell.send(event))).unwrap();
    let next = || told.recv_timeout(patience()).unwrap();
    let old = serve();
    assert_eq!(*client.call(1, &[], patience()).unwrap(), old.id().to_le_bytes());
    assert!(matches!(next(), ClientEvent::Opened(_)));
    old.freeze();
    let doomed = client.try_call(1, &[], patience()).unwrap();
    old.kill();
    check_error(&client.wait(doomed).unwrap_err(), ErrorKind::PeerLost, &[]);
    assert!(
        matches!(next(), ClientEvent::Closed { error: Some(_), totals, .. } if totals.accepted == 2)
    );
    assert_eq!(client.try_call(1, &[], patience()), Err(SendError::NotConnected));
    assert!(!client.is_finished());

    let mut new = None;
    let reply = block_on_after(client.call_async(1, &[], patience()), || new = Some(serve()));
    assert_eq!(*reply.unwrap(), new.as_ref().unwrap().id().to_le_bytes());
    assert!(matches!(next(), ClientEvent::Gap { unconfirmed: 1.., .. }));
    assert!(matches!(next(), ClientEvent::Opened(_)));
    assert_eq!(client.close(patience()).unwrap().delivered, 1);
    assert_eq!(client.try_call(1, &[], patience()), Err(SendError::Closed));
}
