//! Publishing one message: room is found at every lossless subscriber before any is given it.

use std::mem;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Publisher;
use super::link::SubscriberLink;
use super::routes::Audience;
use super::shared_keys::is_alias;
use crate::endpoint::Sender;
use crate::endpoint::pattern::FanOut;
use crate::error::{Result, SendError};
use crate::memory::Span;
use crate::patterns::wait::lock;
use crate::wire::index::Label;

impl Publisher {
    /// Copies a message to every subscriber of its tag, or says at once why not. `label` is a tag,
    /// or a `(tag, status)`.
    ///
    /// After [`SendError::Full`] nobody has it, and one [`Writable`](super::PublisherEvent) event
    /// follows. [`SendError::NoSubscribers`] means that nobody wants it. A message that a lossy
    /// subscriber has no room for is accepted, and counted as dropped.
    #[inline]
    pub fn try_publish(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<(), SendError> {
        let label = label.into();
        let audience = self.audience(label.tag);
        match audience.sole().map(|place| self.links[place].sender.try_send(label, data)) {
            Some(Ok(())) => Ok(()),
            _ => self.copy_to(audience, label, data),
        }
    }

    /// As [`try_publish`](Publisher::try_publish), but waits up to `timeout` for room. It does not
    /// wait for subscribers.
    #[inline]
    pub fn publish(
        &mut self,
        label: impl Into<Label>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<()> {
        let label = label.into();
        self.retry_until(timeout, |publisher| publisher.try_publish(label, data))
    }

    /// Publishes one message made of `header`, which is copied and fits a page, and then `spans`,
    /// as [`Sender::try_send_spans`] would. Lossy subscribers get a copy, and never hold the spans.
    ///
    /// If it is accepted, `key` comes back once, in [`Returned`](super::PublisherEvent::Returned).
    /// Keys of different tags may overtake each other; a [`Ring`](crate::Ring) needs none of them.
    pub fn try_publish_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), SendError> {
        self.lend(label.into(), header, spans, key)
    }

    /// As [`try_publish_spans`](Publisher::try_publish_spans), but waits up to `timeout` for room.
    pub fn publish_spans(
        &mut self,
        label: impl Into<Label>,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
        timeout: Duration,
    ) -> Result<()> {
        let label = label.into();
        self.retry_until(timeout, |publisher| publisher.lend(label, header, spans, key))
    }

    #[inline]
    fn audience(&mut self, tag: u64) -> Audience {
        if self.subscribers.changed.load(Ordering::Acquire) {
            self.catch_up();
        }
        self.routes.find(tag, &self.links)
    }

    /// A closed publisher is left with no links, which is how a publish finds out.
    #[cold]
    fn catch_up(&mut self) {
        let subscribers = self.subscribers.clone();
        let _ = self.update(&mut subscribers.lock());
    }

    /// Runs an all-or-none `attempt` for a message of `size`. If that is refused as full, makes
    /// sure that a writable event follows. Also returns the audience, which may have changed.
    #[inline]
    fn attempt_or_await_room<T>(
        &mut self,
        audience: Audience,
        (tag, size): (u64, usize),
        attempt: impl Fn(&mut Publisher, Audience) -> Result<T, SendError>,
    ) -> Result<(T, Audience), SendError> {
        let limit = self.handle.config().max_message;
        if size > limit {
            return Err(SendError::TooLarge { size, limit });
        }
        match attempt(self, audience) {
            Err(SendError::Full) if !mem::replace(&mut self.subscribers.lock().refused, true) => {}
            result => return result.map(|result| (result, audience)),
        }
        // The link may have found room before the reactor could know that an event is owed.
        let audience = self.audience(tag);
        let result = attempt(self, audience)?;
        self.subscribers.lock().refused = false;
        Ok((result, audience))
    }

    /// The lossless subscribers in an audience.
    #[inline]
    fn lossless(
        &mut self,
        audience: Audience,
    ) -> FanOut<
        '_,
        SubscriberLink,
        impl Iterator<Item = usize> + Clone,
        impl Fn(&mut SubscriberLink) -> Option<&mut Sender>,
    > {
        let chosen = self.routes.places(audience).0.iter().map(|&place| place as usize);
        FanOut::new(&mut self.links, chosen, |link| Some(&mut link.sender))
    }

    #[inline]
    fn outcome(&self, taken: bool) -> Result<(), SendError> {
        match (taken, self.closed) {
            (true, _) => Ok(()),
            (_, true) => Err(SendError::Closed),
            _ => Err(SendError::NoSubscribers),
        }
    }

    fn copy_to(&mut self, audience: Audience, label: Label, data: &[u8]) -> Result<(), SendError> {
        let (count, audience) =
            self.attempt_or_await_room(audience, (label.tag, data.len()), |this, audience| {
                this.lossless(audience).try_send(label, data)
            })?;
        let mut taken = count > 0;
        for &place in self.routes.places(audience).1 {
            taken |= self.links[place as usize].offer(|sender| sender.try_send(label, data));
        }
        self.outcome(taken)
    }

    fn lend(
        &mut self,
        label: Label,
        header: &[u8],
        spans: &[Span<'_>],
        key: u64,
    ) -> Result<(), SendError> {
        let size = spans.iter().fold(header.len(), |size, span| size.saturating_add(span.len()));
        let audience = self.audience(label.tag);
        let ((), audience) =
            self.attempt_or_await_room(audience, (label.tag, size), |this, audience| {
                this.lossless(audience).prepare(size, header.len())
            })?;
        let (lossless, lossy) = self.routes.places(audience);
        // The copies come first, since the key may return before this call does.
        let mut taken = false;
        for &place in lossy {
            let link = &mut self.links[place as usize];
            taken |= link.offer(|sender| send_gathered(sender, label, size, header, spans));
        }
        let alias = (lossless.len() > 1 || (lossless.len() == 1 && is_alias(key)))
            .then(|| lock(&self.subscribers.shared_keys).open(key, lossless.len()));
        let mut closed = 0;
        for &place in lossless {
            let sender = &mut self.links[place as usize].sender;
            closed += usize::from(
                sender.try_send_spans(label, header, spans, alias.unwrap_or(key)).is_err(),
            );
        }
        taken |= closed < lossless.len();
        let over = match alias {
            Some(alias) if closed > 0 => {
                lock(&self.subscribers.shared_keys).take_back(alias, closed, true)
            }
            None if closed == lossless.len() => Some((key, true)),
            _ => None,
        };
        if let Some(over) = over.filter(|_| taken) {
            lock(&self.subscribers.shared_keys).settled.push(over);
            self.settled.raise();
        }
        self.outcome(taken)
    }
}

/// Sends a copy of a header and spans, which have `size` bytes together.
fn send_gathered(
    sender: &mut Sender,
    label: Label,
    size: usize,
    header: &[u8],
    spans: &[Span<'_>],
) -> Result<(), SendError> {
    let (mut space, mut at) = (sender.try_reserve(size)?, 0);
    for part in [header].into_iter().chain(spans.iter().map(|span| &**span)) {
        space[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    space.commit(label)
}
