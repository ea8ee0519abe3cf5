//! The serving side: takes each client's calls in order, as fast as it reads its answers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use super::answers::Answers;
use super::wire::Request;
use super::{Call, options};
use crate::address::ToAddress;
use crate::endpoint::{Listener, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::patterns::wait::lock;
use crate::peer::event::{Event, Handler};
use crate::peer::page::Page;
use crate::peer::{Peer, PeerId};
use crate::reactor::{Handle, Signal};
use crate::wire::index::Label;

pub(in crate::patterns) fn serve(
    handle: &Handle,
    address: impl ToAddress,
    settings: &Settings,
    handler: impl FnMut(Call<'_>) + Send + 'static,
) -> Result<Listener> {
    let server = Arc::new_cyclic(|server: &Weak<Mutex<Server<_>>>| {
        let server = server.clone();
        let resume = move || server.upgrade().iter().for_each(|server| lock(server).resume());
        let (clients, touched) = Default::default();
        Mutex::new(Server {
            handler,
            clients,
            touched,
            resume_signal: handle.signal(resume),
            handle: handle.clone(),
        })
    });
    handle.listen_with(address, &options(settings), ServerHandler(server))
}

struct Server<F> {
    handler: F,
    handle: Handle,
    clients: BTreeMap<PeerId, ClientCalls>,
    /// The clients that may have answers to flush.
    touched: Vec<Arc<Answers>>,
    resume_signal: Signal,
}

struct ClientCalls {
    answers: Arc<Answers>,
    /// Pages with calls that have not been taken. Keeping them is what slows the client down.
    pages: VecDeque<Page>,
    broken: bool,
}

impl ClientCalls {
    /// Gives calls to the handler until there are none, or the answers are congested.
    fn serve(&mut self, handler: &mut impl FnMut(Call<'_>)) {
        let answers = &self.answers;
        while let Some(page) = self.pages.front_mut().filter(|_| !answers.is_congested()) {
            page.mark_delivered();
            for (taken, message) in (1..).zip(page.iter()) {
                let label = Label::from((message.tag, message.status));
                let (number, method) = match Request::parse(label) {
                    Some(Request::Call { number, method }) => (Some(number), method),
                    Some(Request::OneWay { method }) => (None, method),
                    None => {
                        let cause = format_args!("a message of status {} is no call", label.status);
                        answers.peer.abort(Error::new(ErrorKind::Protocol, cause));
                        self.broken = true;
                        return self.pages.clear();
                    }
                };
                handler(Call { answers, number, method, message: Some(message) });
                if answers.is_congested() && taken < page.len() {
                    return (0..taken).for_each(|_| _ = page.pop_front());
                }
            }
            self.pages.pop_front();
        }
    }
}

impl<F: FnMut(Call<'_>)> Server<F> {
    fn admit(&mut self, peer: &Peer) {
        match peer.sender() {
            Ok(sender) => {
                let answers = Answers::new(sender, self.resume_signal.clone(), self.handle.clone());
                let calls = ClientCalls { answers, pages: VecDeque::new(), broken: false };
                self.clients.insert(peer.id(), calls);
            }
            Err(error) => peer.abort(Error::new(ErrorKind::Refused, error.cause())),
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Connected(peer) => self.admit(&peer),
            Event::Page(page) => {
                let calls = self.clients.get_mut(&page.peer().id());
                let Some(calls) = calls.filter(|calls| !calls.broken) else { return };
                calls.pages.push_back(page);
                calls.serve(&mut self.handler);
                if !self.touched.last().is_some_and(|last| Arc::ptr_eq(last, &calls.answers)) {
                    self.touched.push(calls.answers.clone());
                }
            }
            Event::Writable(peer) => {
                self.clients.get(&peer.id()).inspect(|calls| calls.answers.flush());
            }
            // The calls that have arrived still run: the rest of a page counts as delivered.
            Event::Closed(peer, _) | Event::Lost(peer, ..) => {
                if let Some(mut calls) = self.clients.remove(&peer.id()) {
                    calls.answers.end();
                    calls.serve(&mut self.handler);
                }
            }
            _ => {}
        }
    }

    /// Some client's answers are no longer congested.
    fn resume(&mut self) {
        for calls in self.clients.values_mut().filter(|calls| !calls.pages.is_empty()) {
            calls.serve(&mut self.handler);
            calls.answers.flush();
        }
    }
}

/// Only the reactor's thread takes the lock: for events here, and for `resume_signal`.
struct ServerHandler<F>(Arc<Mutex<Server<F>>>);

impl<F: FnMut(Call<'_>) + Send + 'static> Handler for ServerHandler<F> {
    fn handle(&mut self, event: Event) {
        lock(&self.0).handle(event);
    }

    fn after_batch(&mut self) {
        lock(&self.0).touched.drain(..).for_each(|answers| answers.flush());
    }

    fn marks_delivered(&self) -> bool {
        true
    }
}
