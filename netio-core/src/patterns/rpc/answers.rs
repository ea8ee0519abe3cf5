//! Sends a server's answers to one client, and queues those that find the link full.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::MOST_CALLS;
use super::wire::{Answer, MOST_TEXT};
use crate::endpoint::Sender;
use crate::error::{Error, SendError};
use crate::memory::Span;
use crate::patterns::wait::lock;
use crate::peer::Peer;
use crate::reactor::{Handle, Signal, Watch};
use crate::wire::index::Label;

/// How often a congested link is checked for having started to close. That has no event, and the
/// close cannot finish until the calls that wait here have been taken.
const CLOSE_CHECK: Duration = Duration::from_millis(100);

/// The answers to one client.
pub(super) struct Answers {
    pub peer: Peer,
    state: Mutex<AnswerQueue>,
    /// No more of this client's calls are taken until it is cleared. That bounds the backlog by
    /// the answers that are deferred, and those by `MOST_CALLS`.
    congested: AtomicBool,
    /// Tells the server that `congested` has been cleared.
    resume_signal: Signal,
    handle: Handle,
    me: Weak<Answers>,
}

struct AnswerQueue {
    /// Gone once the link has ended, so that a kept responder holds no page.
    sender: Option<Sender>,
    /// Answers that found the link full.
    backlog: VecDeque<(Label, Vec<u8>)>,
    deferred: usize,
    close_check: Option<Watch>,
}

impl Answers {
    pub fn new(sender: Sender, resume_signal: Signal, handle: Handle) -> Arc<Answers> {
        let peer = sender.peer().clone();
        let state = AnswerQueue {
            sender: Some(sender),
            backlog: VecDeque::new(),
            deferred: 0,
            close_check: None,
        };
        let (state, congested) = (Mutex::new(state), false.into());
        Arc::new_cyclic(|me| Answers {
            peer,
            state,
            congested,
            resume_signal,
            handle,
            me: me.clone(),
        })
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.congested.load(Ordering::Acquire)
    }

    fn update(&self, state: &mut AnswerQueue) {
        let congested =
            state.sender.is_some() && (!state.backlog.is_empty() || state.deferred >= MOST_CALLS);
        if congested != self.is_congested() {
            self.congested.store(congested, Ordering::Release);
            state.close_check = congested.then(|| self.watch_for_close());
            if !congested {
                self.resume_signal.raise();
            }
        }
    }

    fn watch_for_close(&self) -> Watch {
        let me = self.me.clone();
        self.handle.every(CLOSE_CHECK, move || {
            me.upgrade().filter(|me| !me.peer.is_open()).inspect(|me| me.end());
        })
    }

    #[inline]
    pub fn reply(&self, number: u64, header: &[u8], spans: &[Span<'_>]) {
        self.send_as(&mut lock(&self.state), Answer::Reply, number, header, spans);
    }

    pub fn fail(&self, answer: Answer, number: u64, text: &str) {
        self.send_text(&mut lock(&self.state), answer, number, text);
    }

    pub fn add_deferred(&self) {
        let state = &mut *lock(&self.state);
        state.deferred += 1;
        self.update(state);
    }

    /// Also flushes, since no batch of the server's may follow.
    pub fn remove_deferred(&self) {
        let state = &mut *lock(&self.state);
        state.deferred -= 1;
        state.sender.iter_mut().for_each(Sender::flush_soon);
        self.update(state);
    }

    #[inline]
    fn send_as(
        &self,
        state: &mut AnswerQueue,
        answer: Answer,
        number: u64,
        header: &[u8],
        spans: &[Span<'_>],
    ) {
        let (Some(sender), label) = (&mut state.sender, answer.label(number)) else { return };
        let sent = match spans {
            _ if !state.backlog.is_empty() => Err(SendError::Full),
            [] => sender.try_send(label, header),
            // A key asks for a prompt acknowledgement, which frees the spans.
            _ => sender.try_send_spans(label, header, spans, 0),
        };
        if let Err(refusal) = sent {
            self.refused(state, refusal, (label, number), header, spans);
        }
    }

    #[cold]
    fn refused(
        &self,
        state: &mut AnswerQueue,
        refusal: SendError,
        (label, number): (Label, u64),
        header: &[u8],
        spans: &[Span<'_>],
    ) {
        match refusal {
            SendError::Closed => {}
            SendError::Full => {
                let mut copy = header.to_vec();
                spans.iter().for_each(|span| copy.extend_from_slice(span));
                state.backlog.push_back((label, copy));
                self.update(state);
            }
            _ if label == Answer::Reply.label(number) => {
                let text = format!("its reply could not be sent: {refusal}");
                self.send_text(state, Answer::Abandoned, number, &text);
            }
            _ => self.peer.abort(Error::from(refusal)),
        }
    }

    fn send_text(&self, state: &mut AnswerQueue, answer: Answer, number: u64, text: &str) {
        let len = text.len().min(MOST_TEXT).min(self.peer.max_message().unwrap_or(0));
        self.send_as(state, answer, number, &text.as_bytes()[..len], &[]);
    }

    /// Sends what waited for room, and then flushes.
    pub fn flush(&self) {
        let state = &mut *lock(&self.state);
        if !state.backlog.is_empty() {
            self.drain(state);
        }
        state.sender.iter_mut().for_each(Sender::flush);
    }

    #[cold]
    fn drain(&self, state: &mut AnswerQueue) {
        let mut waiting = std::mem::take(&mut state.backlog);
        while let (Some(sender), Some((label, bytes))) = (&mut state.sender, waiting.front()) {
            match sender.try_send(*label, bytes) {
                Ok(()) => {}
                Err(SendError::Full) => break,
                Err(refusal) => {
                    let number = Answer::parse(*label).map_or(0, |(_, number)| number);
                    self.refused(state, refusal, (*label, number), &[], &[]);
                }
            }
            waiting.pop_front();
        }
        waiting.append(&mut state.backlog);
        state.backlog = waiting;
        self.update(state);
    }

    pub fn end(&self) {
        let state = &mut *lock(&self.state);
        (state.sender, state.backlog) = (None, VecDeque::new());
        self.update(state);
    }
}
