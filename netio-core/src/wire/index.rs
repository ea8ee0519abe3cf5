//! The index that cuts a frame's payload into messages.
//!
//! It follows the payloads and is read from its end, so a sender can fill one page from both
//! sides. An entry is a `u32` length. Its top bits say whether a new tag and a new status come
//! next. Payloads thus lie back to back, and checking a frame does not touch them.
//!
//! Messages of one label and one length, other than 0, need no index: their frame's header says it all.

/// A message's tag and status. A plain `u64` converts to a label with status 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    /// Says which channel of the detector the message belongs to, or whatever the program likes.
    pub tag: u64,
    /// Free for the program's use, such as for error bits.
    pub status: u8,
}

impl From<u64> for Label {
    #[inline]
    fn from(tag: u64) -> Label {
        Label { tag, status: 0 }
    }
}

impl From<(u64, u8)> for Label {
    #[inline]
    fn from((tag, status): (u64, u8)) -> Label {
        Label { tag, status }
    }
}

pub(crate) const NEW_TAG: u32 = 1 << 31;
pub(crate) const NEW_STATUS: u32 = 1 << 30;
/// The length of an entry with a new tag, and of one with a new status too.
pub(crate) const TAGGED: usize = 4 + 8;
pub(crate) const MAX_ENTRY: usize = TAGGED + 1;
/// So many entries of one kind are checked together.
const BLOCK: usize = 16;

/// The entry of a message that changes the tag but not the status.
#[inline(always)]
pub(crate) fn tagged_entry(tag: u64, len: usize) -> [u8; TAGGED] {
    let mut entry = [0; TAGGED];
    entry[..8].copy_from_slice(&tag.to_le_bytes());
    entry[8..].copy_from_slice(&(len as u32 | NEW_TAG).to_le_bytes());
    entry
}

/// Yields each message's label and length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entries<'a> {
    pub index: &'a [u8],
    pub label: Label,
    /// Without an index: how many messages are left, and the length of each.
    pub alike: (u32, u32),
}

impl<'a> Entries<'a> {
    /// Those of a frame whose header gives `label`, and `count` messages in `payload` bytes.
    #[inline]
    pub fn of_frame(index: &'a [u8], label: Label, count: u32, payload: u32) -> Entries<'a> {
        Entries { index, label, alike: alike(!index.is_empty(), count, payload) }
    }
}

/// The count and the length of a frame's messages, if it has no index because they are alike.
#[inline]
pub(super) fn alike(has_index: bool, count: u32, payload: u32) -> (u32, u32) {
    match (has_index, count) {
        (false, 1) => (1, payload),
        (false, 2..) => (count, payload / count),
        _ => (0, 0),
    }
}

impl Iterator for Entries<'_> {
    type Item = (Label, usize);

    #[inline]
    fn next(&mut self) -> Option<(Label, usize)> {
        if let Some(left) = self.alike.0.checked_sub(1) {
            self.alike.0 = left;
            return Some((self.label, self.alike.1 as usize));
        }
        let (mut rest, word) = self.index.split_last_chunk()?;
        let mut word = u32::from_le_bytes(*word);
        if word >= NEW_STATUS {
            if word & NEW_TAG != 0 {
                let tag;
                (rest, tag) = rest.split_last_chunk()?;
                self.label.tag = u64::from_le_bytes(*tag);
            }
            if word & NEW_STATUS != 0 {
                (self.label.status, rest) =
                    rest.split_last().map(|(status, rest)| (*status, rest))?;
            }
            word &= NEW_STATUS - 1;
        }
        self.index = rest;
        Some((self.label, word as usize))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub messages: u32,
    pub bytes: u64,
    pub longest: usize,
    /// The label in force after the last message.
    pub label: Label,
    /// All the messages have that label and one length, so they need no index.
    pub alike: bool,
}

impl Entries<'_> {
    /// `None` if the index ends in the middle of an entry.
    #[inline(always)]
    pub fn summarise(self) -> Option<Summary> {
        let (messages, len) = match (self.alike, self.index.try_into().map(u32::from_le_bytes)) {
            (alike @ (1.., _), _) if self.index.is_empty() => alike,
            ((0, _), Ok(len @ ..NEW_STATUS)) => (1, len),
            _ => return self.summarise_index(),
        };
        let bytes = u64::from(messages) * u64::from(len);
        Some(Summary { messages, bytes, longest: len as usize, label: self.label, alike: true })
    }

    #[inline(never)]
    fn summarise_index(mut self) -> Option<Summary> {
        let mut summary = Summary::default();
        let (count, len) = std::mem::take(&mut self.alike);
        summary.add(count, len as usize);
        self.next().into_iter().for_each(|(_, len)| summary.add(1, len));
        let (first, later_entries) = (summary.messages, self.index.len());
        // Often all the others have one length and no new label, which one comparison shows.
        if let Some((earlier, word)) = self.index.split_last_chunk()
            && let len @ ..NEW_STATUS = u32::from_le_bytes(*word)
            && self.index.len().is_multiple_of(4)
            && *earlier == self.index[4..]
        {
            summary.add((std::mem::take(&mut self.index).len() / 4) as u32, len as usize);
        }
        while self.index.len() >= BLOCK * TAGGED {
            if !self.summarise_block(&mut summary) {
                self.by_ref().take(BLOCK).for_each(|(_, len)| summary.add(1, len));
            }
        }
        for (_, len) in self.by_ref() {
            summary.add(1, len);
        }
        summary.label = self.label;
        summary.alike = later_entries == 4 * (summary.messages - first) as usize
            && summary.bytes == u64::from(summary.messages) * summary.longest as u64;
        self.index.is_empty().then_some(summary)
    }

    /// Takes a block of entries at once, if none changes the label or each changes only the tag.
    #[inline]
    fn summarise_block(&mut self, summary: &mut Summary) -> bool {
        if let Some((rest, block)) = self.index.split_last_chunk::<{ BLOCK * 4 }>()
            && block[BLOCK * 4 - 1] < NEW_STATUS.to_le_bytes()[3]
            && summary.add_block(block.as_chunks::<4>().0, 0)
        {
            self.index = rest;
            return true;
        }
        if let Some((rest, block)) = self.index.split_last_chunk::<{ BLOCK * TAGGED }>()
            && summary.add_block(block.as_chunks::<TAGGED>().0, NEW_TAG)
        {
            let tag = block.first_chunk().expect("a block has entries");
            (self.index, self.label.tag) = (rest, u64::from_le_bytes(*tag));
            return true;
        }
        false
    }
}

impl Summary {
    #[inline]
    fn add(&mut self, messages: u32, len: usize) {
        self.messages += messages;
        self.bytes += u64::from(messages) * len as u64;
        self.longest = self.longest.max(len);
    }

    /// Adds all the `entries` if each has just these `flags`, and otherwise none.
    #[inline(always)]
    fn add_block<const N: usize>(&mut self, entries: &[[u8; N]], flags: u32) -> bool {
        let (mut longest, mut bytes) = (0, 0);
        for entry in entries {
            let len = u32::from_le_bytes(*entry.last_chunk().expect("it ends in a word")) ^ flags;
            (longest, bytes) = (longest.max(len), bytes + u64::from(len));
        }
        if longest < NEW_STATUS {
            self.messages += entries.len() as u32;
            self.bytes += bytes;
            self.longest = self.longest.max(longest as usize);
        }
        longest < NEW_STATUS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index_of(messages: &[(Label, usize)]) -> Vec<u8> {
        let (mut index, mut last) = (Vec::new(), Label::default());
        for &(label, len) in messages {
            let (new_tag, new_status) = (label.tag != last.tag, label.status != last.status);
            let word = len as u32 | u32::from(new_tag) << 31 | u32::from(new_status) << 30;
            index.extend(word.to_be_bytes());
            index.extend(new_tag.then_some(label.tag.to_be_bytes()).into_iter().flatten());
            index.extend(new_status.then_some(label.status));
            last = label;
        }
        index.reverse();
        index
    }

    #[test]
    fn a_summary_agrees_with_the_entries_one_by_one() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..2000 {
            let [tags, statuses, lengths] =
                [(); 3].map(|()| random.choice([1, 40, 1 << 20]).unwrap());
            let mut next = (Label::default(), 0);
            let messages = Vec::from_iter((0..round % 200).map(|_| {
                next.0.tag += u64::from(random.u32(..tags) == 0);
                next.0.status ^= u8::from(random.u32(..statuses) == 0);
                next.1 = if random.u32(..lengths) == 0 { random.usize(..1 << 30) } else { next.1 };
                next
            }));
            let index = index_of(&messages);
            let summarise =
                |index| Entries { index, label: Label::default(), alike: (0, 0) }.summarise();
            let expected = Summary {
                messages: messages.len() as u32,
                bytes: messages.iter().map(|(_, len)| *len as u64).sum(),
                longest: messages.iter().map(|(_, len)| *len).max().unwrap_or(0),
                label: next.0,
                alike: messages.iter().all(|message| *message == next),
            };
            assert_eq!(summarise(&index), Some(expected));
            assert!(index.is_empty() || summarise(&index[1..]).is_none());
        }
    }

    #[test]
    fn messages_are_alike_only_if_no_length_or_label_differs() {
        let usual = (Label::from((7, 9)), 64);
        let odd = [usual, (usual.0, 63), (usual.0, 65), ((8, 9).into(), 64), ((7, 0).into(), 64)];
        for (count, odd) in (1..70).flat_map(|count| odd.map(|odd| (count, odd))) {
            for place in 0..count {
                let mut messages = vec![usual; count];
                messages[place] = odd;
                let index = index_of(&messages);
                let entries = Entries { index: &index, label: Label::default(), alike: (0, 0) };
                assert_eq!(Vec::from_iter(entries), messages);
                let Summary { alike, label, bytes, .. } = entries.summarise().unwrap();
                assert_eq!(alike, count == 1 || odd == usual, "{messages:?}");
                let unindexed = Entries::of_frame(&[], label, count as u32, bytes as u32);
                assert_eq!(Vec::from_iter(unindexed) == messages, alike);
            }
        }
    }
}
