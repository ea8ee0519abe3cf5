//! The index that cuts a frame's payload into messages.
//!
//! It follows the payloads and is read from its end, so a sender can fill one page from both
//! sides. An entry is a `u32` length. Its top bits say whether a new tag and a new status come
//! next. Payloads thus lie back to back, and checking a frame does not touch them.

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
#[derive(Clone, Debug)]
pub(crate) struct Entries<'a> {
    pub index: &'a [u8],
    pub label: Label,
}

impl Iterator for Entries<'_> {
    type Item = (Label, usize);

    #[inline]
    fn next(&mut self) -> Option<(Label, usize)> {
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
}

impl Entries<'_> {
    /// `None` if the index ends in the middle of an entry.
    pub fn summarise(mut self) -> Option<Summary> {
        let mut summary = Summary::default();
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
