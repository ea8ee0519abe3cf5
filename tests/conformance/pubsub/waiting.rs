//! Awaiting and watching both ends.

use std::thread;
use std::time::Duration;

use netio::ErrorKind;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::*;

fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// Polls a future once, and drops it.
async fn poll_once<T>(future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = future => Some(result),
        () = async {} => None,
    }
}

#[test]
fn one_task_publishes_and_receives_and_dropped_futures_lose_nothing(on: &Scheme) {
    let (net, far) = (on.start(narrow()), on.start(narrow()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let (address, handler) = (publisher.address().clone(), far.subscriber(Mode::Lossless));
    let count = volume(2000) as u64;
    publisher.require(..);
    let publishing = async {
        for n in 0..count {
            match poll_once(publisher.publish_async(n, payload(n, 1000))).await {
                Some(result) => result.unwrap(),
                None => {
                    let spans = [payload_span(n, 1000)];
                    publisher.publish_spans_async(n, &[], &spans, n).await.unwrap();
                }
            }
        }
        publisher.close_async(patience()).await.unwrap();
    };
    let receiving = async {
        let mut next = 0;
        assert!(poll_once(handler.recv_async()).await.is_none());
        handler.subscribe(&address, ..).unwrap();
        loop {
            match handler.recv_async().await.unwrap() {
                SubscriberEvent::Page(page) => check_page(&page, &mut next, |_| 1000),
                SubscriberEvent::Left { error, .. } => break (next, error.is_none()),
                _ => {}
            }
        }
    };
    assert_eq!(block_on(async { tokio::join!(publishing, receiving).1 }), (count, true));
    assert_eq!(block_on(publisher.publish_async(0, &[])).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_subscribers_descriptor_is_readable_while_events_wait(on: &Scheme) {
    let (net, far) = (on.start(config()), on.start(config()));
    let (mut publisher, _news) = publisher(&net, on.url());
    let handler = subscriber(&far, Mode::Lossless, publisher.address(), ..);
    let descriptor = handler.descriptor().unwrap();
    let is_readable = |timeout: Duration| {
        let mut watched = [PollFd::new(&descriptor, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::try_from(timeout).unwrap())).unwrap() == 1
    };
    assert!(handler.try_recv().is_none() && !is_readable(Duration::ZERO));
    thread::scope(|scope| {
        scope.spawn(|| publisher.end_run(1, patience()).unwrap());
        assert!(is_readable(patience()));
    });
    assert!(matches!(handler.try_recv(), Some(SubscriberEvent::EndOfRun { .. })));
    handler.start_close(patience());
    while !handler.is_finished() {
        assert!(is_readable(patience()));
        while handler.try_recv().is_some() {}
    }
}
