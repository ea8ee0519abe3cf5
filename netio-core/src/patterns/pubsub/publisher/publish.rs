//! Publishing one message: room is found at every lossless subscriber before any is given it.

use std::slice;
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
    /// follows. The same holds for [`SendError::NotConnected`], which a
    /// [required](Publisher::require) tag gets while it has no lossless subscriber.
    /// [`SendError::NoSubscribers`] means that nobody wants it. A message that a lossy subscriber
    /// has no room for is accepted, and counted as dropped.
    #[inline(always)]
    pub fn try_publish(&mut self, label: impl Into<Label>, data: &[u8]) -> Result<(), SendError> {
        let label = label.into();
        if !self.changed.load(Ordering::Acquire)
            && let Some(audience) = self.routes.recall(label.tag)
            && let Some(link) = self.links.get_mut(audience.sole())
            && link.sender.try_send(label, data).is_ok()
        {
            return Ok(());
        }
        self.copy_to_all(label, data)
    }

    /// As [`try_publish`](Publisher::try_publish), but waits up to `timeout` for room. It waits for
    /// a subscriber only if the tag is required.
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

    #[inline(always)]
    fn audience(&mut self, tag: u64) -> Audience {
        self.follow_changes();
        self.routes.find(tag, &self.links)
    }

    /// Runs an all-or-none `attempt` for a message of `size`, of which `header` is copied. If that
    /// is refused for now, makes sure that a writable event follows. Also returns the audience,
    /// which may have changed.
    #[inline]
    fn attempt_or_await_room<T>(
        &mut self,
        mut audience: Audience,
        (tag, size, header): (u64, usize, usize),
        attempt: impl Fn(&mut Publisher, Audience) -> Result<T, SendError>,
    ) -> Result<(T, Audience), SendError> {
        if self.handle.is_inherited() {
            return Err(SendError::Closed);
        }
        let limit = self.handle.config().max_message;
        if size > limit {
            return Err(SendError::TooLarge { size, limit });
        }
        loop {
            match attempt(self, audience) {
                Err(refusal @ (SendError::Full | SendError::NotConnected))
                    if !self.record_refusal(refusal, audience, (size, header)) => {}
                result => return result.map(|result| (result, audience)),
            }
            audience = self.audience(tag);
        }
    }

    /// Notes who is in the way, and that an event is owed. False if the refusal no longer holds.
    ///
    /// The reactor needs the table's lock to handle a link's writable event. So for a link that is
    /// found full under that lock, the event is still to come.
    #[cold]
    fn record_refusal(
        &mut self,
        refusal: SendError,
        audience: Audience,
        (size, header): (usize, usize),
    ) -> bool {
        let mut table = self.subscribers.lock();
        if self.changed.load(Ordering::Acquire) {
            return false;
        }
        let mut holds = refusal == SendError::NotConnected;
        for &place in self.routes.places(audience).0 {
            let sender = &mut self.links[place as usize].sender;
            let id = sender.peer().id();
            let mut alone = FanOut::new(slice::from_mut(sender), 0..1, |sender| Some(sender));
            if alone.prepare(size, header) == Err(SendError::Full)
                && let Some(subscription) = table.subscriptions.get_mut(&id)
            {
                subscription.held_up.start(|| self.handle.now_nanos());
                holds = true;
            }
        }
        table.handles[self.place].refused |= holds;
        holds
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
        // Another handle may have closed the links since this one last copied the table.
        let closing = || self.changed.load(Ordering::Acquire) && self.subscribers.lock().closed;
        match taken {
            true => Ok(()),
            false if self.closed || closing() => Err(SendError::Closed),
            false => Err(SendError::NoSubscribers),
        }
    }

    #[inline(never)]
    fn copy_to_all(&mut self, label: Label, data: &[u8]) -> Result<(), SendError> {
        let audience = self.audience(label.tag);
        let (count, audience) =
            self.attempt_or_await_room(audience, (label.tag, data.len(), 0), |this, audience| {
                match this.lossless(audience).try_send(label, data)? {
                    0 if audience.is_required() => Err(SendError::NotConnected),
                    count => Ok(count),
                }
            })?;
        let mut taken = count > 0;
        for &place in self.routes.places(audience).1 {
            let link = &mut self.links[place as usize];
            taken |= match &link.latest {
                None => link.offer(|sender| sender.try_send(label, data)),
                Some(queue) => queue.offer(label, data, &[]),
            };
        }
        self.outcome(taken)
    }

    fn has_open_lossless(&self, audience: Audience) -> bool {
        let is_open = |&place: &u32| self.links[place as usize].sender.peer().is_open();
        self.routes.places(audience).0.iter().any(is_open)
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
        let message = (label.tag, size, header.len());
        let ((), audience) = self.attempt_or_await_room(audience, message, |this, audience| {
            if audience.is_required() && !this.has_open_lossless(audience) {
                return Err(SendError::NotConnected);
            }
            this.lossless(audience).prepare(size, header.len())
        })?;
        let (lossless, lossy) = self.routes.places(audience);
        // The copies come first, since the key may return before this call does.
        let mut taken = false;
        for &place in lossy {
            let link = &mut self.links[place as usize];
            taken |= match &link.latest {
                None => link.offer(|sender| send_gathered(sender, label, size, header, spans)),
                Some(queue) => queue.offer(label, header, spans),
            };
        }
        let alias = (lossless.len() > 1 || (lossless.len() == 1 && is_alias(key)))
            .then(|| lock(&self.subscribers.shared_keys).open(key, lossless.len()));
        let mut closed = 0;
        for &place in lossless {
            let sender = &mut self.links[place as usize].sender;
            if let Err(refusal) = sender.try_send_spans(label, header, spans, alias.unwrap_or(key))
            {
                closed += 1;
                // Others may have the message, so a link that goes back on its promise of room
                // must end rather than miss it in silence.
                if refusal != SendError::Closed {
                    sender.peer().abort(refusal.into());
                }
            }
        }
        // A required tag's last subscriber has left just now, as if just after this publish.
        let lost = audience.is_required() && closed == lossless.len();
        taken |= closed < lossless.len() || lost;
        let over = match alias {
            Some(alias) if closed > 0 => {
                lock(&self.subscribers.shared_keys).take_back(alias, closed, !lost)
            }
            None if closed == lossless.len() => Some((key, !lost)),
            _ => None,
        };
        if let Some(over) = over.filter(|_| taken) {
            lock(&self.subscribers.shared_keys).settled.push(over);
            self.endpoint.settled.raise();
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
