//! Calls as futures, on an executor that polls only what was woken.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use netio::rpc::{CallFuture, Reply};

use super::*;

struct Task(usize, mpsc::Sender<usize>);

impl Wake for Task {
    fn wake(self: Arc<Task>) {
        let _ = self.1.send(self.0);
    }
}

/// Runs the calls together, and returns their outcomes and the number of polls.
fn join(mut calls: Vec<CallFuture<'_>>) -> (Vec<netio::Result<Reply>>, usize) {
    let (wake, woken) = mpsc::channel();
    let mut outcomes: Vec<_> = calls.iter().map(|_| None).collect();
    let (mut left, mut polls) = (calls.len(), 0);
    (0..left).for_each(|task| wake.send(task).unwrap());
    while left > 0 {
        let task = woken.recv_timeout(patience()).expect("a future is woken");
        let waker = Waker::from(Arc::new(Task(task, wake.clone())));
        polls += 1;
        if outcomes[task].is_none()
            && let Poll::Ready(outcome) =
                Pin::new(&mut calls[task]).poll(&mut Context::from_waker(&waker))
        {
            (outcomes[task], left) = (Some(outcome), left - 1);
        }
    }
    (outcomes.into_iter().flatten().collect(), polls)
}

#[test]
fn futures_wait_their_turn_for_the_connection_and_for_room(on: &Scheme) {
    let small = || config_with(|config| (config.page_size, config.window) = (KIB, 2));
    let (near, far) = (on.start(small()), on.start(small()));
    let (server, _held) = serve(&far, on.url());
    let (client, count) = (near.rpc_client(server.address(), 8).unwrap(), volume(600) as u64);
    let bytes = |number| payload(number, [10, 1000, 3000][number as usize % 3]);
    let call = |number| client.call_async(ECHO, bytes(number), patience());
    fn sendable(_: &impl Send) {}
    sendable(&call(0));
    let (outcomes, polls) = join((0..count).map(call).collect());
    for (number, outcome) in (0..).zip(outcomes) {
        assert!(*outcome.unwrap() == *bytes(number));
    }
    assert!(polls < 20 * count as usize, "{count} calls took {polls} polls");
}

#[test]
fn futures_end_by_their_deadline_or_with_the_link_whether_sent_or_not(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    let kinds = |timeouts: &[Duration]| -> Vec<_> {
        let calls = timeouts.iter().map(|timeout| client.call_async(HOLD, b"", *timeout));
        join(calls.collect()).0.into_iter().map(|outcome| outcome.unwrap_err().kind()).collect()
    };
    assert_eq!(kinds(&[100, 30, 10].map(Duration::from_millis)), [ErrorKind::TimedOut; 3]);
    client.call(ECHO, b"", patience()).unwrap();
    held.try_iter().for_each(drop);
    thread::scope(|scope| {
        scope.spawn(move || {
            let _call = held.recv().unwrap();
            server.close(patience()).unwrap();
        });
        let expected = [ErrorKind::PeerLost, ErrorKind::Closed, ErrorKind::Closed];
        assert_eq!(kinds(&[Duration::MAX; 3]), expected);
    });
}

#[test]
fn a_dropped_future_frees_its_place(on: &Scheme) {
    let (near, far) = (on.start(config()), on.start(config()));
    let (server, held) = serve(&far, on.url());
    let client = connected(&near, server.address(), 1);
    {
        let mut sent = pin!(client.call_async(HOLD, b"", patience()));
        let mut queued = pin!(client.call_async(HOLD, b"", patience()));
        let context = &mut Context::from_waker(Waker::noop());
        assert!(sent.as_mut().poll(context).is_pending());
        assert!(queued.as_mut().poll(context).is_pending());
        assert_eq!(client.in_flight(), 1);
    }
    held.recv().unwrap().1.reply(b"unwanted");
    let (outcomes, _) = join(vec![client.call_async(ECHO, b"next", patience())]);
    assert_eq!(&**outcomes[0].as_ref().unwrap(), b"next");
    assert!(client.late_answers() == 1 && held.try_recv().is_err());
}
