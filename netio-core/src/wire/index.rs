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
pub(crate) const MAX_ENTRY: usize = 4 + 8 + 1;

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
        let len = payload.checked_div(count).filter(|_| index.is_empty());
        Entries { index, label, alike: len.map_or((0, 0), |len| (count, len)) }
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
    pub fn summarise(mut self) -> Option<Summary> {
        let mut summary = Summary::default();
        let (count, len) = std::mem::take(&mut self.alike);
        summary.add(count, len as usize);
        self.next().into_iter().for_each(|(_, len)| summary.add(1, len));
        let (first, later_entries) = (summary.messages, self.index.len());
        // Runs of one length and label are common, and compare many entries at a time.
        while let Some((rest, block)) = self.index.split_last_chunk::<64>() {
            let len = u32::from_le_bytes([block[60], block[61], block[62], block[63]]);
            if len >= NEW_STATUS || block[4..] != block[..60] {
                for (_, len) in self.by_ref().take(16) {
                    summary.add(1, len);
                }
                continue;
            }
            summary.add(16, len as usize);
            self.index = rest;
        }
        for (_, len) in self.by_ref() {
            summary.add(1, len);
        }
        summary.label = self.label;
        summary.alike = later_entries == 4 * (summary.messages - first) as usize
            && summary.bytes == u64::from(summary.messages) * summary.longest as u64;
        self.index.is_empty().then_some(summary)
    }
}

impl Summary {
    #[inline]
    fn add(&mut self, messages: u32, len: usize) {
        self.messages += messages;
        self.bytes += u64::from(messages) * len as u64;
        self.longest = self.longest.max(len);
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
    fn messages_are_alike_only_if_no_length_or_label_differs() {
        let usual = (Label::from((7, 9)), 64);
        let odd = [usual, (usual.0, 63), (usual.0, 65), ((8, 9).into(), 64), ((7, 0).into(), 64)];
        for (count, odd) in (1..40).flat_map(|count| odd.map(|odd| (count, odd))) {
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
