//! Every queue can be awaited or watched, and one that nobody reads is bounded.

use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;

use netio::{ErrorKind, Event, Region, SendError};
use rustix::event::{PollFd, PollFlags, poll};

use crate::harness::*;
use crate::isolated::{record_warnings, warnings_with};

fn is_readable(descriptor: BorrowedFd<'_>, timeout: Duration) -> bool {
    let mut watched = [PollFd::new(&descriptor, PollFlags::IN)];
    poll(&mut watched, Some(&timeout.try_into().unwrap())).unwrap() == 1
}

fn sendable<T: Send>(future: T) -> T {
    future
}

#[test]
fn a_stream_is_sent_received_and_closed_by_futures(on: &Scheme) {
    let (near, far) = (on.start(narrow()), on.start(narrow()));
    let receiver = far.receiver(on.url()).unwrap();
    let mut sender = near.sender(receiver.address()).unwrap();
    let (count, len) = (volume(600) as u64, |number| number as usize * 97 % (40 * KIB));
    let send = sendable(async {
        sender.peer().wait_connected_async().await?;
        for number in 0..count {
            match number % 2 {
                0 => sender.send_async(number, payload(number, len(number))).await?,
                _ => {
                    sender
                        .send_spans_async(number, &[], &[payload_span(number, len(number))], 0)
                        .await?
                }
            }
        }
        sender.close_async(patience()).await
    });
    thread::scope(|scope| {
        let sent = scope.spawn(|| block_on(send).unwrap().delivered);
        let mut next = 0;
        while next < count {
            if let Event::Page(page) = block_on(receiver.recv_async()).unwrap() {
                check_page(&page, &mut next, len);
            }
        }
        assert_eq!(sent.join().unwrap(), count);
    });
    block_on(receiver.listener().close_async(patience())).unwrap();
    far.receiver(receiver.address()).map(drop).unwrap();
    assert!(matches!(block_on(receiver.recv_async()), Ok(Event::Closed(..))));
    check_error(&block_on(receiver.recv_async()).unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn dropping_a_future_loses_nothing_and_repeats_nothing(on: &Scheme) {
    let mut link = on.pair(narrow());
    let (count, mut sent, mut next, mut dropped) = (volume(300) as u64, 0, 0, [0, 0]);
    while next < count {
        while sent < count
            && let Some(result) = poll_once(link.sender.send_async(sent, payload(sent, 9000)))
        {
            result.unwrap();
            sent += 1;
        }
        dropped[0] += u64::from(sent < count);
        match poll_once(link.receiver.recv_async()) {
            Some(Ok(Event::Page(page))) => check_page(&page, &mut next, |_| 9000),
            None => dropped[1] += 1,
            other => panic!("{other:?}"),
        }
    }
    assert!(dropped[0] > 0 && dropped[1] > 0);
    poll_once(link.sender.close_async(patience()));
    assert_eq!(until_end(&link.events, drop).0.delivered, count);
}

#[test]
fn an_awaited_send_ends_when_its_link_closes_or_its_reactor_goes(on: &Scheme) {
    let mut link = on.pair(narrow());
    let peer = link.sender.peer().clone();
    Way::Copied.fill(&mut link.sender, 0, 16 * KIB);
    let closed = block_on_after(link.sender.send_async(0, payload(0, 16 * KIB)), || {
        peer.start_close(Duration::MAX)
    });
    check_error(&closed.unwrap_err(), ErrorKind::Closed, &[]);
    let lost = block_on_after(peer.close_async(Duration::MAX), || {
        drop(link.near.shutdown(Duration::ZERO))
    });
    check_error(&lost.unwrap_err(), ErrorKind::TimedOut, &["unconfirmed"]);
}

#[test]
fn a_descriptor_is_readable_until_its_queue_is_found_empty(on: &Scheme) {
    let mut link = on.pair(config());
    let (inbox, mut next) = (link.receiver.inbox(), 0);
    let descriptor = inbox.descriptor().unwrap();
    for number in 0..20 {
        Way::Copied.send(&mut link.sender, number, 64);
        while next <= number {
            assert!(is_readable(descriptor, patience()));
            while let Some(Event::Page(page)) = inbox.try_recv() {
                check_page(&page, &mut next, |_| 64);
            }
        }
    }
    eventually("it is quiet", || {
        inbox.try_recv().is_none() && !is_readable(descriptor, millis(20))
    });
    link.receiver.listener().close(patience()).unwrap();
    eventually("it is finished", || inbox.try_recv().is_none() && inbox.is_finished());
    assert!(
        is_readable(descriptor, patience())
            && inbox.try_recv().is_none()
            && is_readable(descriptor, Duration::ZERO)
    );
}

#[test]
fn outcomes_of_calls_are_awaited_or_watched(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let server = far.rpc_server(on.url(), |call| {
        let payload = call.payload();
        call.reply(payload)
    });
    let client = near.rpc_client(server.as_ref().unwrap().address(), 4).unwrap();
    let [first, second] =
        [b"1", b"2"].map(|bytes| client.start_call(1, bytes, patience()).unwrap());
    assert_eq!(&*block_on(sendable(client.wait_async(second))).unwrap(), b"2");
    assert_eq!(block_on(sendable(client.recv_async())).unwrap().ticket, first);
    assert!(poll_once(client.recv_async()).is_none());

    let descriptor = client.descriptor().unwrap();
    eventually("it is quiet", || {
        client.try_recv().is_none() && !is_readable(descriptor, millis(20))
    });
    let third = client.try_call(1, b"3", patience()).unwrap();
    assert!(is_readable(descriptor, patience()));
    assert_eq!(client.try_recv().unwrap().ticket, third);

    let last = client.try_call(1, b"4", patience()).unwrap();
    assert_eq!(block_on(sendable(client.close_async(patience()))).unwrap().delivered, 4);
    assert_eq!(block_on(client.recv_async()).unwrap().ticket, last);
    check_error(&block_on(client.recv_async()).unwrap_err(), ErrorKind::Closed, &[]);
    assert!(client.is_finished());
}

#[test]
fn an_unread_inbox_is_bounded_and_its_link_goes_on() {
    Scheme::named("tcp").alone(|on, _| {
        const LIMIT: u64 = 1 << 20;
        record_warnings();
        let (near, far) = (on.start(config()), on.start(config()));
        let listener = far.listen(on.url(), |_| {}).unwrap();
        let (mut sender, events) = connect(&near, listener.address());
        let (region, count) = (Region::new(1).unwrap(), LIMIT + 5000);
        for key in 0..count {
            while let Err(refusal) = sender.try_send_spans(0, &[], &[region.span(..).unwrap()], key)
            {
                assert_eq!(refusal, SendError::Full);
                sender.wait_writable(patience()).unwrap();
            }
        }
        eventually("the region comes back", || !region.is_lent());
        assert_eq!(sender.close(patience()).unwrap().delivered, count);
        drop(near);

        let (mut keys, mut kept) = (0, 0);
        let skipped = loop {
            match events.next_event() {
                Event::Returned { key, .. } => {
                    assert_eq!(key, std::mem::replace(&mut keys, key + 1))
                }
                Event::Skipped(skipped) => break skipped,
                _ => {}
            }
            kept += 1;
        };
        assert_eq!((kept, keys + skipped.keys, skipped.undelivered_keys), (LIMIT, count, 0));
        assert!(matches!(events.next_event(), Event::Closed(..)));
        assert_eq!(warnings_with("not being read"), 1);
    });
}
