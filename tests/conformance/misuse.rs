//! Panics, leaks and destructors in the user's code corrupt nothing and hang nobody.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::mpsc;
use std::time::Duration;

use netio::{ErrorKind, Event, Region, SendError};

use crate::harness::*;

/// A panic that prints nothing.
fn blow_up() {
    resume_unwind(Box::new("as planned"));
}

#[test]
fn a_panic_on_the_reactors_thread_ends_its_links_and_wakes_their_users(on: &Scheme) {
    let mut link = on.unlike_pair(config(), impatient());
    let mut region = region_of(payload(0, MIB));
    link.sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 0).unwrap();
    // The panic comes once the close has begun, and before the peer can have heard of that.
    let (peer, (tell, running)) = (link.sender.peer().clone(), mpsc::channel());
    let callback = move || {
        tell.send(()).unwrap();
        eventually("the close has begun", || !peer.is_open());
        blow_up();
    };
    link.near.after(Duration::ZERO, callback).detach();
    running.recv().unwrap();
    assert_eq!(link.sender.close(patience()).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(link.sender.peer().totals().unwrap().unconfirmed, 1);
    check_error(&link.near.shutdown(patience()).unwrap_err(), ErrorKind::Closed, &["panic"]);
    region.as_mut_slice().unwrap().fill(0xee);

    // A thread that waits for the key, or for the end, still gets it.
    let mut last = [(); 2].map(|()| link.events.next_event());
    last.sort_by_key(|event| matches!(event, Event::Lost(..)));
    let [Event::Returned { delivered: false, .. }, Event::Lost(_, _, error)] = &last else {
        panic!("{last:?}");
    };
    check_error(error, ErrorKind::Closed, &["panic"]);
    let (_, error) = until_end(&link.receiver, |page| check_page(&page, &mut 0, |_| MIB));
    assert_eq!(error.unwrap().kind(), ErrorKind::PeerLost);
}

#[test]
fn a_reactor_goes_on_after_its_caller_catches_a_panic(on: &Scheme) {
    let (near, mut far, (tell, ended)) =
        (on.start(narrow()), on.reactor(narrow()), mpsc::channel());
    let mut next = 0;
    let listener = far.listen(on.url(), move |event| {
        match event {
            Event::Page(page) => check_page(&page, &mut next, |_| KIB),
            Event::Closed(..) => tell.send(next).unwrap(),
            _ => {}
        }
        blow_up();
    });
    let mut sender = near.sender(listener.as_ref().unwrap().address()).unwrap();
    let sending = std::thread::spawn(move || send_stream(&mut sender, 300, |_| KIB));
    let mut count = None;
    while count.is_none() || !sending.is_finished() {
        let _ = catch_unwind(AssertUnwindSafe(|| far.poll(millis(10))));
        count = count.or(ended.try_recv().ok());
    }
    sending.join().unwrap();
    assert_eq!(count, Some(300));
}

#[test]
fn a_reservation_that_is_dropped_forgotten_or_unwound_sends_nothing(on: &Scheme) {
    let mut link = on.pair(narrow());
    for (number, len) in (0..).zip([64, 16 * KIB, 100 * KIB]) {
        link.sender.try_reserve(len).unwrap().fill(0xee);
        let mut forgotten = link.sender.try_reserve(len).unwrap();
        forgotten.fill(0xee);
        mem::forget(forgotten);
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            let _open = link.sender.try_reserve(len).unwrap();
            blow_up();
        }));
        assert!(unwound.is_err());
        pass_one(&mut link.sender, &link.receiver, number);
    }
    assert_eq!(link.sender.close(patience()).unwrap().accepted, 3);
}

#[test]
fn forgotten_handles_lose_no_message_and_do_not_hold_up_the_shutdown(on: &Scheme) {
    let Pair { near, far, receiver, mut sender, .. } = on.pair(narrow());
    Way::Copied.send(&mut sender, 0, 64);
    let page = next_page(&receiver);
    let region = region_of(payload(1, 64));
    sender.try_send_spans(1, &[], &[region.span(..).unwrap()], 1).unwrap();
    Way::Copied.send(&mut sender, 2, 64);
    let peer = sender.peer().clone();
    mem::forget((page, region, sender, near.every(millis(1), || {})));

    check_messages(&receiver, 1, 2, |_| 64);
    mem::forget(receiver);
    near.shutdown(patience()).unwrap();
    far.shutdown(patience()).unwrap();
    assert_eq!(peer.totals().unwrap().delivered, 3);
}

#[test]
fn a_sender_and_its_reservation_outlive_the_reactor(on: &Scheme) {
    let mut link = on.pair(narrow());
    let mut open = link.sender.try_reserve_page().unwrap();
    link.near.shutdown(patience()).unwrap();
    open.fill(0xee);
    assert_eq!(open.commit(0), Err(SendError::Closed));
    assert_eq!(check_stream(&link.receiver, |_| 0), 0);
}

/// Runs a closure when it is dropped.
struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn the_owner_of_foreign_memory_may_use_the_link_as_it_is_dropped(on: &Scheme) {
    let mut link = on.pair(narrow());
    let (peer, (tell, dropped)) = (link.sender.peer().clone(), mpsc::channel());
    let mut bytes = payload(0, 64).to_vec();
    let start = NonNull::new(bytes.as_mut_ptr()).unwrap();
    let hook = OnDrop(Box::new(move || tell.send(peer.is_open()).unwrap()));
    // SAFETY: the region owns the vector, whose bytes do not move with it.
    let region = unsafe { Region::from_raw(start, 64, (bytes, hook)) };
    link.sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 0).unwrap();
    drop(region);
    check_messages(&link.receiver, 0, 1, |_| 64);
    let outcome = dropped.recv_timeout(patience());
    if outcome.is_err() {
        // Dropping it would wait for the reactor that is stuck.
        mem::forget(link);
    }
    assert_eq!(outcome, Ok(true));
}

#[test]
fn the_owner_of_foreign_memory_is_not_dropped_inside_a_send() {
    let on = Scheme::named("tcp");
    let (mut near, far) = (on.reactor(config()), on.start(config()));
    let receiver = far.receiver(on.url()).unwrap();
    let mut sender = near.sender(receiver.address()).unwrap();
    eventually("the link is open", || {
        near.poll(millis(1));
        sender.peer().is_open()
    });
    let (mut bytes, (tell, dropped)) = (payload(0, 64).to_vec(), mpsc::channel());
    let start = NonNull::new(bytes.as_mut_ptr()).unwrap();
    let hook = OnDrop(Box::new(move || tell.send(()).unwrap()));
    // SAFETY: the region owns the vector, whose bytes do not move with it.
    let region = unsafe { Region::from_raw(start, 64, (bytes, hook)) };
    sender.try_send_spans(0, &[], &[region.span(..).unwrap()], 0).unwrap();
    drop(region);
    sender.flush();
    check_messages(&receiver, 0, 1, |_| 64);

    // On the reactor's own thread, a large send reads the acknowledgement that has come by then.
    std::thread::sleep(millis(200));
    sender.try_send(1, payload(1, config().page_size + 1)).unwrap();
    assert!(dropped.try_recv().is_err());
    eventually("the owner is dropped", || {
        near.poll(millis(1));
        dropped.try_recv().is_ok()
    });
}

#[test]
fn a_handler_may_use_the_reactor_as_it_is_dropped(on: &Scheme) {
    let (net, (tell, dropped)) = (on.start(config()), mpsc::channel());
    let hook = || {
        let (handle, url, tell) = (net.handle(), on.url(), tell.clone());
        OnDrop(Box::new(move || tell.send(handle.receiver(&url).map(drop)).unwrap()))
    };
    let (first, second) = (hook(), hook());
    drop(net.listen(on.url(), move |_| _ = &first).unwrap());
    drop(net.after(Duration::MAX, move || drop(second)));
    (0..2).for_each(|_| dropped.recv_timeout(patience()).unwrap().unwrap());
}
