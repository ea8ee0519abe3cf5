//! Shares a provider's send queues out among channels.
//!
//! Credit is counted in bytes, so one link may have a thousand short frames on their way. If all
//! were posted, a stalled peer could fill a queue that others need, and links that share a
//! connection would wait behind each other's whole windows. So each queue is kept short, and the
//! channels that find it full take turns.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use netio_core::backend::{Channel, Completion};

/// For so long, room is kept for the channels that were called. One may never come.
const CALL_LAPSES: Duration = Duration::from_millis(2);

pub(super) struct SendShares {
    /// The channels that have sends pending, or a turn to come.
    channels: HashMap<Channel, Share>,
    /// The queues that are in use, by the provider's address of their peer.
    queues: HashMap<u64, Queue>,
    /// The queues that have a line.
    contended: Vec<u64>,
    /// The most sends that may be pending in one queue, and for one channel.
    queue_limit: usize,
    channel_limit: usize,
    /// The bytes that a channel may post in one turn.
    turn_bytes: usize,
}

#[derive(Default)]
struct Queue {
    pending: usize,
    /// The channels that wait for a turn, oldest first.
    line: VecDeque<Channel>,
    /// How many have been called and have not come yet, and when the last was called.
    called: Option<(usize, Instant)>,
}

#[derive(Default)]
struct Share {
    queue: u64,
    pending: usize,
    waiting: bool,
    /// It has been told that its turn has come, and has not tried to send since.
    called: bool,
    /// The bytes that it may still post ahead of those that wait.
    turn: usize,
}

impl SendShares {
    pub fn new(queue_limit: usize, channel_limit: usize, turn_bytes: usize) -> SendShares {
        SendShares {
            channels: HashMap::with_capacity_and_hasher(8, Default::default()),
            queues: HashMap::with_capacity_and_hasher(8, Default::default()),
            contended: Vec::with_capacity(8),
            queue_limit,
            channel_limit,
            turn_bytes,
        }
    }

    /// True if the channel may post `len` bytes now. If it must wait for its turn, `call_waiting`
    /// reports that.
    #[inline]
    pub fn admit(&mut self, channel: Channel, peer: u64, len: usize) -> bool {
        let Some(queue) = self.queues.get_mut(&peer) else { return true };
        if queue.pending < self.channel_limit && queue.line.is_empty() && queue.called.is_none() {
            return true;
        }
        let share =
            self.channels.entry(channel).or_insert(Share { queue: peer, ..Share::default() });
        if share.waiting {
            return false;
        }
        if std::mem::take(&mut share.called) {
            queue.called =
                queue.called.filter(|(count, _)| *count > 1).map(|(count, at)| (count - 1, at));
        }
        let has_turn = share.turn >= len.clamp(1, self.turn_bytes);
        if queue.pending < self.queue_limit && (has_turn || queue.line.is_empty()) {
            return share.pending < self.channel_limit;
        }
        if queue.line.is_empty() {
            self.contended.push(peer);
        }
        share.waiting = true;
        if has_turn {
            queue.line.push_front(channel);
        } else {
            share.turn = self.turn_bytes;
            queue.line.push_back(channel);
        }
        false
    }

    #[inline]
    pub fn count_posted(&mut self, channel: Channel, peer: u64, len: usize) {
        let share =
            self.channels.entry(channel).or_insert(Share { queue: peer, ..Share::default() });
        share.pending += 1;
        share.turn = share.turn.saturating_sub(len);
        self.queues.entry(peer).or_default().pending += 1;
    }

    #[inline]
    pub fn count_finished(&mut self, channel: Channel) {
        if let Entry::Occupied(mut entry) = self.channels.entry(channel) {
            let share = entry.get_mut();
            let peer = share.queue;
            share.pending -= 1;
            if share.pending == 0 && !share.waiting && !share.called {
                entry.remove();
            }
            self.release(peer, 1);
        }
    }

    #[inline]
    fn release(&mut self, peer: u64, sends: usize) {
        if let Entry::Occupied(mut entry) = self.queues.entry(peer) {
            entry.get_mut().pending -= sends;
            // One that has had a line keeps its room for the next.
            if entry.get().pending == 0 && entry.get().line.capacity() == 0 {
                entry.remove();
            }
        }
    }

    pub fn is_sending(&self, channel: Channel) -> bool {
        self.channels.get(&channel).is_some_and(|share| share.pending > 0)
    }

    /// True if `call_waiting` will report the channel.
    #[inline]
    pub fn is_in_line(&self, channel: Channel) -> bool {
        !self.contended.is_empty() && self.channels.get(&channel).is_some_and(|share| share.waiting)
    }

    /// The channels that wait for a turn.
    pub fn in_line(&self) -> impl Iterator<Item = Channel> {
        self.queues.values().flat_map(|queue| queue.line.iter().copied())
    }

    /// For a channel that will never send again, nor have a send complete.
    pub fn forget(&mut self, channel: Channel) {
        if let Some(share) = self.channels.remove(&channel) {
            self.release(share.queue, share.pending);
        }
    }

    /// True if there is room for a channel that waits.
    pub fn can_call(&self) -> bool {
        self.contended.iter().any(|peer| self.queues[peer].pending < self.queue_limit)
    }

    /// Reports as many waiting channels as `Ready` as there is room for.
    #[inline]
    pub fn call_waiting(&mut self, now: Instant, completions: &mut Vec<Completion>) {
        self.contended.retain(|peer| {
            let Some(queue) = self.queues.get_mut(peer) else { return false };
            queue.called.take_if(|(_, at)| now >= *at + CALL_LAPSES);
            let called = queue.called.map_or(0, |(count, _)| count);
            let room =
                self.queue_limit.saturating_sub(queue.pending + called).min(queue.line.len());
            if room > 0 {
                queue.called = Some((called + room, now));
            }
            for channel in queue.line.drain(..room) {
                if let Some(share) = self.channels.get_mut(&channel) {
                    (share.waiting, share.called) = (false, true);
                    completions.push(Completion::Ready(channel));
                }
            }
            !queue.line.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Posts for as long as the channel may, and returns how many sends that was.
    fn flood(shares: &mut SendShares, channel: Channel, peer: u64, len: usize) -> usize {
        let post =
            || shares.admit(channel, peer, len).then(|| shares.count_posted(channel, peer, len));
        std::iter::from_fn(post).count()
    }

    #[test]
    fn a_stalled_channel_or_peer_leaves_room_for_others() {
        let mut shares = SendShares::new(10, 4, 1);
        let posted = [(1, 0), (2, 0), (3, 0), (4, 0), (5, 1)]
            .map(|(number, peer)| flood(&mut shares, Channel(number), peer, 1));
        assert_eq!(posted, [4, 4, 2, 0, 4]);
        assert!(!shares.can_call());
        shares.forget(Channel(1));
        assert!(shares.can_call() && shares.is_sending(Channel(2)));
        assert!(!shares.is_sending(Channel(1)) && !shares.is_sending(Channel(4)));
    }

    #[test]
    fn no_more_channels_are_called_than_there_is_room_for_unless_those_never_come() {
        let (mut shares, now, mut called) = (SendShares::new(2, 2, 1), Instant::now(), Vec::new());
        (0..9).for_each(|number| _ = flood(&mut shares, Channel(number), 0, 1));
        (0..2).for_each(|_| shares.count_finished(Channel(0)));
        (0..3).for_each(|_| shares.call_waiting(now, &mut called));
        assert_eq!(called.len(), 2);
        assert!(shares.can_call() && shares.is_in_line(Channel(2)));
        shares.call_waiting(now + CALL_LAPSES, &mut called);
        assert!(called.len() == 4 && !shares.is_in_line(Channel(2)));
    }

    #[test]
    fn channels_get_equal_bytes_whatever_the_length_of_their_frames() {
        let (mut shares, mut posted) = (SendShares::new(4, 4, 8), VecDeque::new());
        let (mut ready, mut bytes) = (Vec::from_iter((0..9).map(Channel)), [0; 9]);
        let len = |channel: Channel| 1 << (channel.0 % 4);
        for _ in 0..9000 {
            for channel in ready.drain(..) {
                posted.extend(vec![channel; flood(&mut shares, channel, 0, len(channel))]);
            }
            let finished = posted.pop_front().unwrap();
            shares.count_finished(finished);
            bytes[finished.0 as usize] += len(finished);
            let mut completions = vec![Completion::Ready(finished)];
            shares.call_waiting(Instant::now(), &mut completions);
            ready.extend(completions.iter().map(|completion| match completion {
                Completion::Ready(channel) => *channel,
                other => panic!("{other:?}"),
            }));
        }
        let (least, most) = (bytes.iter().min().unwrap(), bytes.iter().max().unwrap());
        assert!(10 * most <= 11 * least, "{bytes:?}");
    }
}
