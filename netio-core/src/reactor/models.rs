//! A whole reactor and another thread under loom. `scripts/loom` runs these.
//!
//! The reactor has a link to itself. It races the thread until it goes to sleep, and from then on
//! gets a turn only if it has been woken or has set a timer. So a missed wake-up loses a message.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use loom::thread::{Builder, JoinHandle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Reactor;
use super::core::Control;
use crate::address::Address;
use crate::backend::{Backend, Body, Channel, Completion, Origin, Pool, Port, Refusal};
use crate::config::Config;
use crate::endpoint::{Listener, Sender};
use crate::error::{Result, SendError};
use crate::peer::event::Event;
use crate::peer::page::Page;
use crate::time::{MILLISECOND, deadline};

/// Channel 0 dials, and channel 1 answers.
struct Loop(Pool, Vec<Completion>);

impl Backend for Loop {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        Ok((Port(0), address.clone()))
    }

    fn close(&mut self, _: Port) {}

    fn connect(&mut self, _: &Address) -> Result<Channel> {
        Ok(Channel(0))
    }

    fn accept(&mut self, _: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        Ok((Channel(1), Address::from_name("loop", "dialer")))
    }

    fn disconnect(&mut self, _: Channel) {}

    fn send(&mut self, from: Channel, head: &[u8], body: Option<&Body>) -> Result<(), Refusal> {
        let (mut frame, mut buffer) = (head.to_vec(), self.0.take().unwrap());
        body.iter().flat_map(|body| body.pieces()).for_each(|piece| frame.extend(piece.bytes));
        buffer.space()[..frame.len()].copy_from_slice(&frame);
        buffer.set_len(frame.len());
        let (port, connection) = ((from.0 == 0).then_some(Port(0)), Some(Channel(1 - from.0)));
        self.1.push(Completion::Received(Origin { port, connection }, buffer));
        Ok(())
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> bool {
        completions.append(&mut self.1);
        false
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        (!self.1.is_empty()).then_some(Duration::ZERO)
    }
}

struct Scene {
    reactor: Reactor,
    clock: Arc<AtomicU64>,
    /// The application keeps every page.
    pages: Arc<Mutex<Vec<Page>>>,
    _listener: Listener,
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

fn model(play: fn(&mut Scene, Sender)) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 20_000;
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        let act = move || {
            let (mut scene, sender) = Scene::new();
            play(&mut scene, sender);
        };
        spawn(act).join().unwrap()
    });
}

impl Scene {
    fn new() -> (Scene, Sender) {
        let config =
            Config { page_size: 1024, pool_size: 32 << 10, window: 2, ..Config::default() };
        let (clock, pages) = (Arc::<AtomicU64>::default(), Arc::<Mutex<Vec<_>>>::default());
        let reactor = Reactor::simulated(
            config,
            Box::new(|context| Ok(Box::new(Loop(context.pool.clone(), Vec::new())))),
            clock.clone(),
        );
        let (reactor, kept) = (reactor.unwrap(), pages.clone());
        let keep = move |event| {
            if let Event::Page(page) = event {
                kept.lock().unwrap().push(page);
            }
        };
        let _listener = reactor.listen("loop://here", keep).unwrap();
        let sender = reactor.sender("loop://here").unwrap();
        Control::forget_local_cores();
        reactor.handle.0.release_thread();
        let mut scene = Scene { reactor, clock, pages, _listener };
        scene.run();
        (scene, sender)
    }

    /// Turns until it may sleep. The timer is left out, since it would run on real time.
    fn run(&mut self) {
        self.reactor.look(false);
        loop {
            self.reactor.turn();
            let mut core = self.reactor.core.borrow_mut();
            if core.next_due() > core.now()
                && core.transports.sleep_limit(self.reactor.sleeper.registry()).is_none()
                && self.reactor.handle.0.doorbell.try_sleep()
            {
                return;
            }
        }
    }

    /// Lets wake-ups and timers have their effect, but stops short of any probe or heartbeat.
    fn settle(&mut self) {
        let limit = self.clock.load(Ordering::Relaxed) + 5 * MILLISECOND;
        loop {
            let mut descriptor = [PollFd::new(&self.reactor, PollFlags::IN)];
            if poll(&mut descriptor, Some(&Timespec::default())).unwrap() == 0 {
                match self.reactor.core.borrow().next_due() {
                    due if due > limit => return,
                    due => self.clock.fetch_max(due, Ordering::Relaxed),
                };
            }
            self.run();
        }
    }

    /// Runs the reactor against `work`, and then lets things settle.
    fn race<T: Send + 'static>(&mut self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let thread = spawn(work);
        self.run();
        let result = thread.join().unwrap();
        self.settle();
        result
    }

    fn tags(&self) -> Vec<u64> {
        self.pages.lock().unwrap().iter().flatten().map(|message| message.tag).collect()
    }
}

#[test]
fn a_signal_wakes_a_reactor_that_is_falling_asleep() {
    model(|scene, _sender| {
        let calls = Arc::new(AtomicU64::new(0));
        let counted = calls.clone();
        let signal = scene.reactor.signal(move || _ = counted.fetch_add(1, Ordering::Relaxed));
        scene.run();
        let _signal = scene.race(move || (signal.raise(), signal));
        assert_eq!(calls.load(Ordering::Relaxed), 1);
    });
}

#[test]
fn a_message_on_an_idle_link_starts_the_flush_timer() {
    model(|scene, mut sender| {
        sender.try_send(1, b"opens the page").unwrap();
        scene.settle();
        // The reactor is looking at this very link.
        sender.peer().wake();
        let _sender = scene.race(move || sender.try_send(2, b"").map(|()| sender).unwrap());
        assert_eq!(scene.tags(), [1, 2]);
    });
}

#[test]
fn a_message_is_not_stranded_as_the_flush_timer_stops() {
    model(|scene, mut sender| {
        sender.try_send(1, b"opens the page").unwrap();
        sender.flush();
        scene.run();
        // The timer now fires, and finds nothing unless the thread is quick.
        scene.clock.fetch_add(MILLISECOND, Ordering::Relaxed);
        let _sender = scene.race(move || sender.try_send(2, b"").map(|()| sender).unwrap());
        assert_eq!(scene.tags(), [1, 2]);
    });
}

#[test]
fn a_message_that_races_a_close_is_delivered_if_and_only_if_it_was_accepted() {
    model(|scene, mut sender| {
        sender.try_send(1, b"opens the page").unwrap();
        let peer = sender.peer().clone();
        let thread = spawn(move || (sender.try_send(2, b""), sender));
        peer.start_close(Duration::from_secs(1));
        let (result, _sender) = thread.join().unwrap();
        scene.settle();
        assert_eq!(scene.tags(), if result.is_ok() { &[1, 2][..] } else { &[1] });
        assert_eq!(peer.totals().unwrap().delivered, 1 + u64::from(result.is_ok()));
    });
}

#[test]
fn a_page_dropped_on_another_thread_gives_its_credit_back() {
    model(|scene, mut sender| {
        for tag in 1..=3 {
            sender.try_send(tag, &[0; 1024]).unwrap();
            scene.settle();
        }
        assert_eq!(scene.tags(), [1, 2]);
        let page = scene.pages.lock().unwrap().remove(0);
        page.peer().wake();
        scene.race(move || drop(page));
        assert_eq!(scene.tags(), [2, 3]);
    });
}

/// Loom's waits never time out, so it reports a missed notification as a deadlock.
#[test]
fn a_sender_that_waits_for_room_is_woken() {
    model(|scene, mut sender| {
        let refusal = (1..9).find_map(|tag| sender.try_send(tag, &[0; 1024]).err());
        assert_eq!(refusal, Some(SendError::Full));
        let thread = spawn(move || {
            let (outbox, limit) = (&sender.peer().0.outbox, deadline(Duration::MAX));
            outbox.wait(limit, |state| state.is_worth_trying(0).then_some(()));
            sender
        });
        scene.settle();
        assert_eq!(thread.join().unwrap().try_send(9, b""), Ok(()));
    });
}
