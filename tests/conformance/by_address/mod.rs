//! Sending by address, the room that is left, and an endpoint's own settings.

mod churn;
mod following;
mod room;
mod settings;

use std::sync::mpsc;
use std::thread;

use netio::{
    Address, DestinationEvent, DestinationOptions, Destinations, ErrorKind, Inbox, SendError,
    SendMode,
};

use crate::harness::*;

fn options_with(change: impl FnOnce(&mut DestinationOptions)) -> DestinationOptions {
    let mut options = DestinationOptions::default();
    change(&mut options);
    options
}

/// The next event other than `Writable`.
#[track_caller]
fn next(events: &Inbox<DestinationEvent>) -> DestinationEvent {
    loop {
        match events.recv(patience()).unwrap() {
            DestinationEvent::Writable { .. } => {}
            event => return event,
        }
    }
}

/// Opens `address`, and takes its `Opened` event.
#[track_caller]
fn open(
    table: &Destinations,
    events: &Inbox<DestinationEvent>,
    address: &Address,
    options: &DestinationOptions,
) {
    table.open(address, options).unwrap();
    let event = next(events);
    assert!(
        matches!(&event, DestinationEvent::Opened { address: at, .. } if at == address),
        "{event:?}"
    );
}

#[test]
fn a_destination_is_opened_used_and_closed_by_its_address(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let receiver = far.receiver(on.url()).unwrap();
    let (table, events) = near.destinations_with_inbox();
    let address = receiver.address();
    for _ in 0..2 {
        assert_eq!(table.try_send(address, 0, &[]), Err(SendError::NotOpen));
        assert_eq!(
            (table.flush(address), table.room(address).err()),
            (Err(SendError::NotOpen), Some(SendError::NotOpen))
        );
        for error in [
            table.send(address, 0, &[], patience()).unwrap_err(),
            table.close(address, patience()).unwrap_err(),
        ] {
            check_error(&error, ErrorKind::NotOpen, &[&address.to_string()]);
        }
        open(&table, &events, address, &DestinationOptions::default());
        let error = table.open(address, &DestinationOptions::default()).unwrap_err();
        check_error(&error, ErrorKind::AddressInUse, &["open already"]);

        let (respelt, mut kept): (Address, _) =
            (address.to_string().parse().unwrap(), table.get(address).unwrap());
        table.send(address, 0, payload(0, 100), patience()).unwrap();
        table.send_spans(&respelt, 1, &[], &[payload_span(1, MIB)], 77, patience()).unwrap();
        table.send(&respelt, 2, payload(2, 100), patience()).unwrap();
        check_messages(&receiver, 0, 3, |number| if number == 1 { MIB } else { 100 });
        assert!(matches!(
            next(&events),
            DestinationEvent::Returned { key: 77, delivered: true, .. }
        ));
        kept.send(3, payload(3, 100), patience()).unwrap();
        check_messages(&receiver, 3, 1, |_| 100);

        assert_eq!(table.addresses(), std::slice::from_ref(address));
        assert_eq!(table.close(address, patience()).unwrap().delivered, 4);
        assert!(
            matches!(next(&events), DestinationEvent::Closed { error: None, reopening: false, totals, .. } if totals.delivered == 4)
        );
        assert_eq!(kept.try_send(0, &[]), Err(SendError::Closed));
        assert_eq!(until_end(&receiver, drop).0.received, 4);
    }
    drop(table);
    check_error(&events.recv(patience()).unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn a_mode_refuses_the_other_way_of_sending(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let listener = far.listen(on.url(), |_| {}).unwrap();
    for mode in [SendMode::Buffered, SendMode::ZeroCopy] {
        let ((table, events), address) = (near.destinations_with_inbox(), listener.address());
        open(&table, &events, address, &options_with(|options| options.mode = mode));
        for _ in 0..2 {
            let sent = [
                table.try_send(address, 0, b"x"),
                table.try_send_spans(address, 0, &[], &[payload_span(0, 1)], 0),
            ];
            assert_eq!(
                sent,
                [SendMode::Buffered, SendMode::ZeroCopy].map(|way| if way == mode {
                    Ok(())
                } else {
                    Err(SendError::WrongMode)
                })
            );
        }
        assert_eq!(table.close(address, patience()).unwrap().delivered, 2);
    }
}

#[test]
fn a_refused_destination_says_why_and_can_be_opened_again(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let server = far.rpc_server(on.url(), |call| call.unknown_method()).unwrap();
    let ((table, events), address) = (near.destinations_with_inbox(), server.address());
    for _ in 0..2 {
        table.open(address, &DestinationOptions::default()).unwrap();
        check_error(
            &table.send(address, 0, &[], patience()).unwrap_err(),
            ErrorKind::Refused,
            &["serves"],
        );
        assert!(
            matches!(next(&events), DestinationEvent::Refused { error, .. } if error.kind() == ErrorKind::Refused)
        );
        assert_eq!(table.try_send(address, 0, &[]), Err(SendError::Closed));
    }
    check_error(&table.close(address, patience()).unwrap_err(), ErrorKind::Refused, &[]);
}

#[test]
fn a_handler_opens_sends_and_closes(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let [first, second] = [(); 2].map(|()| far.receiver(on.url()).unwrap());
    let mut later = Some(second.address().clone());
    let table = near.destinations(move |table, event| match event {
        DestinationEvent::Opened { address, .. } => {
            table.try_send(&address, 0, payload(0, 64)).unwrap();
            assert_eq!(
                table.send(&address, 0, &[], patience()).unwrap_err().kind(),
                ErrorKind::WouldDeadlock
            );
            table.start_close(&address, patience()).unwrap();
        }
        _ => later
            .take()
            .iter()
            .for_each(|address| table.open(address, &Default::default()).unwrap()),
    });
    table.open(first.address(), &DestinationOptions::default()).unwrap();
    assert_eq!([&first, &second].map(|receiver| check_stream(receiver, |_| 64)), [1, 1]);
}

#[test]
fn a_flush_or_a_drop_sends_what_other_threads_left(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let receiver = far.receiver(on.url()).unwrap();
    let ((table, events), address) = (near.destinations_with_inbox(), receiver.address());
    open(
        &table,
        &events,
        address,
        &options_with(|options| options.settings.flush_interval = Some(100 * patience())),
    );
    next_connected(&receiver);
    let send = |number| {
        thread::scope(|scope| {
            drop(scope.spawn(|| table.try_send(address, number, payload(number, 64)).unwrap()))
        })
    };
    send(0);
    check_quiet(&receiver);
    table.flush(address).unwrap();
    check_messages(&receiver, 0, 1, |_| 64);
    send(1);
    drop(table);
    check_messages(&receiver, 1, 1, |_| 64);
    assert!(until_end(&receiver, drop).1.is_none());
}

#[test]
fn a_shutdown_ends_waiting_sends_and_the_inbox(on: &Scheme) {
    let (near, address) = (on.start(config()), on.vacant_address());
    let (table, events) = near.destinations_with_inbox();
    table.open(&address, &options_with(|options| options.follow = true)).unwrap();
    let mut kept = table.get(&address).unwrap();
    let error = block_on_after(kept.send_async(0, &[]), || drop(near)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
    while events.recv(patience()).is_ok() {}
    assert!(events.is_finished());
    check_error(&table.open(&address, &Default::default()).unwrap_err(), ErrorKind::Closed, &[]);
}
