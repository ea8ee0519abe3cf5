//! Several threads that publish on one address.

use std::thread;

use super::*;

const THREADS: u64 = 4;

/// Mostly small, and now and then larger than a page.
fn len(number: u64) -> usize {
    if number.is_multiple_of(7) { 40 * KIB } else { 300 }
}

#[test]
fn each_threads_messages_reach_every_subscriber_once_and_in_order(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    // One subscriber is older than the handles, and one is younger.
    let older = subscriber(&far, Mode::Lossless, &address, ..);
    let handles: Vec<_> = (0..THREADS).map(|_| publisher.try_clone().unwrap()).collect();
    let younger = subscriber(&far, Mode::Lossless, &address, ..);
    let count = volume(700) as u64;

    let readers = [older, younger].map(|subscriber| {
        thread::spawn(move || {
            let mut next = [0; THREADS as usize];
            take_run(&subscriber, |page| {
                for message in &page {
                    let number = &mut next[message.tag as usize];
                    assert!(message.data == payload(*number, len(*number)), "{number} is wrong");
                    *number += 1;
                }
            });
            next
        })
    });
    thread::scope(|scope| {
        for (tag, mut handle) in (0..).zip(handles) {
            scope.spawn(move || {
                for n in 0..count {
                    let span = [payload_span(n, len(n))];
                    match n % 2 {
                        0 => handle.publish(tag, &span[0], patience()).unwrap(),
                        _ => handle.publish_spans(tag, &[], &span, n, patience()).unwrap(),
                    }
                }
            });
        }
    });
    publisher.end_run(1, patience()).unwrap();
    assert_eq!(readers.map(|reader| reader.join().unwrap()), [[count; THREADS as usize]; 2]);
}

#[test]
fn handles_share_markers_and_the_close_and_only_the_last_drop_closes(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (first, _news) = publisher(&net, on.url());
    let [mut second, mut third] = [(); 2].map(|()| first.try_clone().unwrap());
    drop(first);
    let handler = subscriber(&far, Mode::Lossless, second.address(), 1);
    second.try_publish(1, &[]).unwrap();
    third.end_run(1, patience()).unwrap();
    assert_eq!(tags_of_run(&handler), [1]);

    third.require(2);
    thread::scope(|scope| {
        let blocked = scope.spawn(|| second.publish(2, &[], patience()));
        third.close(patience()).unwrap();
        assert_eq!(blocked.join().unwrap().unwrap_err().kind(), netio::ErrorKind::Closed);
    });
    assert_eq!(second.try_publish(1, &[]), Err(SendError::Closed));
    assert_eq!(second.try_clone().unwrap().try_publish(1, &[]), Err(SendError::Closed));
}
