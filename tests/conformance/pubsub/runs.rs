//! The markers that begin, end and abort a run.

use netio::pubsub::MAX_RUN_INFO;

use super::*;

#[track_caller]
fn next_begin(subscriber: &Subscriber) -> (u64, Vec<u8>, bool) {
    match subscriber.recv(patience()).unwrap() {
        SubscriberEvent::BeginOfRun { run, info, late, .. } => (run, info, late),
        other => panic!("expected the beginning of a run: {other:?}"),
    }
}

#[test]
fn a_late_joiner_gets_the_begin_marker_ahead_of_its_data(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let address = publisher.address().clone();
    let early = subscriber(&far, Mode::Lossless, &address, ..);
    let info = payload(1, MAX_RUN_INFO);
    publisher.begin_run(41, info, patience()).unwrap();
    let too_large = SendError::TooLarge { size: MAX_RUN_INFO + 1, limit: MAX_RUN_INFO };
    assert_eq!(publisher.try_begin_run(99, payload(1, MAX_RUN_INFO + 1)), Err(too_large));
    assert_eq!(publisher.status().run, Some(41));
    publisher.publish(1, &[], patience()).unwrap();

    let late = [Mode::Lossless, Mode::Lossy, Mode::Latest];
    let late = late.map(|mode| subscriber(&far, mode, &address, 2));
    // A second request brings no second marker.
    late[0].subscribe(&address, 3).unwrap();
    late[0].wait_confirmed(patience()).unwrap();
    publish_run(&mut publisher, [2]);
    assert_eq!((next_begin(&early), tags_of_run(&early)), ((41, info.into(), false), vec![1, 2]));
    for late in &late {
        assert_eq!((next_begin(late), tags_of_run(late)), ((41, info.into(), true), vec![2]));
    }

    let between = subscriber(&far, Mode::Lossless, &address, ..);
    assert_eq!(publisher.status().run, None);
    publisher.begin_run(42, &[], patience()).unwrap();
    assert_eq!(next_begin(&between), (42, Vec::new(), false));
}

#[test]
fn an_aborted_run_keeps_its_data_and_gives_its_reason_as_text(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let handler = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let long = "x".repeat(10 * MAX_RUN_INFO);
    publisher.publish(1, b"whole", patience()).unwrap();
    for (run, reason) in [(1, "record 2 is cut off\n\x1b[2J"), (2, ""), (3, &long)] {
        publisher.abort_run(run, reason, patience()).unwrap();
    }
    publisher.end_run(4, patience()).unwrap();

    let first = handler.recv(patience()).unwrap();
    assert!(matches!(&first, SubscriberEvent::Page(page) if page.payload() == b"whole"));
    let reasons = [Some(r"record 2 is cut off\n\u{1b}[2J"), Some(""), Some(&long[..400]), None];
    for expected in (1..).zip(reasons) {
        match handler.recv(patience()).unwrap() {
            SubscriberEvent::EndOfRun { run, aborted, .. } => {
                assert_eq!((run, aborted.as_deref()), expected);
            }
            other => panic!("expected the end of a run: {other:?}"),
        }
    }
}
