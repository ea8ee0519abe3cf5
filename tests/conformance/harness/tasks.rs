//! The least of an executor: it polls a future only when that has been woken.

use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use super::patience;

struct Doorbell(mpsc::Sender<()>);

impl Wake for Doorbell {
    fn wake(self: Arc<Doorbell>) {
        let _ = self.0.send(());
    }
}

/// Runs `future` to its end. A wake-up that never comes is a failure.
#[track_caller]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_after(future, || {})
}

/// As [`block_on`], and calls `cause` when the future is first pending.
#[track_caller]
pub fn block_on_after<T>(future: impl Future<Output = T>, cause: impl FnOnce()) -> T {
    let (ring, rung) = mpsc::channel();
    let (waker, mut future, mut cause) =
        (Waker::from(Arc::new(Doorbell(ring))), pin!(future), Some(cause));
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }
        cause.take().into_iter().for_each(|cause| cause());
        rung.recv_timeout(patience()).expect("the future is woken");
    }
}

/// Polls `future` once, and drops it.
pub fn poll_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match Pin::as_mut(&mut pin!(future)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
