//! Sets of tags.

use std::fmt;
use std::ops::{Range, RangeFull, RangeInclusive};
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};

/// A set of tags, kept as ranges, so that a range costs the same whatever its width.
///
/// ```
/// # use netio_core::pubsub::Tags;
/// let tags: Tags = "1,5-9,0x1f".parse()?;
/// assert_eq!(tags, Tags::from_iter([1..=1, 5..=9, 31..=31]));
/// assert!(tags.contains(7) && Tags::from(..).contains(u64::MAX));
/// assert_eq!(Tags::from([3, 1, 2]).to_string(), "1-3");
/// # Ok::<(), netio_core::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tags(
    /// First and last tags, ascending, with a gap between each range and the next.
    Vec<(u64, u64)>,
);

impl Tags {
    /// Every tag.
    pub fn all() -> Tags {
        Tags(vec![(0, u64::MAX)])
    }

    /// True if there is no tag.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// True if `tag` is in the set.
    pub fn contains(&self, tag: u64) -> bool {
        self.around(tag).0
    }

    /// The fewest ranges that make up the set, in order.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = RangeInclusive<u64>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    /// How many tags there are. The set of all gives `u64::MAX`, which is one too few.
    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, (first, last)| (sum + (last - first)).saturating_add(1))
    }

    /// The tags that are in either set.
    pub fn union(&self, other: &Tags) -> Tags {
        Tags::normalised([&self.0[..], &other.0].concat())
    }

    /// The tags that are in both sets.
    pub fn intersection(&self, other: &Tags) -> Tags {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        many.select(true, &few.0)
    }

    /// The tags that are not in `other`.
    pub fn difference(&self, other: &Tags) -> Tags {
        other.select(false, &self.0)
    }

    /// The set as text for an error, with only its first ranges if it has many.
    pub(super) fn abridged(&self) -> String {
        match self.0.split_at_checked(16) {
            Some((first, rest @ [_, ..])) => {
                format!("{} and {} more", Tags(first.into()), Tags(rest.into()).count())
            }
            _ => self.to_string(),
        }
    }

    /// Whether `tag` is in the set, and the widest range around it of which the same is true.
    pub(super) fn around(&self, tag: u64) -> (bool, u64, u64) {
        let place = self.0.partition_point(|&(_, last)| last < tag);
        match self.0.get(place) {
            Some(&(first, last)) if first <= tag => (true, first, last),
            next => {
                let first = self.0[..place].last().map_or(0, |(_, last)| last + 1);
                (false, first, next.map_or(u64::MAX, |(first, _)| first - 1))
            }
        }
    }

    /// Adds a range above all others. False if it is not, or touches the last.
    pub(super) fn push(&mut self, first: u64, last: u64) -> bool {
        let apart = self.0.last().is_none_or(|(_, end)| first > end.saturating_add(1));
        let fits = apart && first <= last;
        self.0.extend(fits.then_some((first, last)));
        fits
    }

    fn normalised(mut ranges: Vec<(u64, u64)>) -> Tags {
        // This sort is linear on two sorted runs.
        ranges.sort();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1.saturating_add(1);
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Tags(ranges)
    }

    /// The places of our ranges that a change by `other` can touch, so that a small one is cheap.
    fn reach(&self, other: &Tags) -> Range<usize> {
        let (Some(&(low, _)), Some(&(_, high))) = (other.0.first(), other.0.last()) else {
            return 0..0;
        };
        self.0.partition_point(|(_, last)| last.saturating_add(1) < low)
            ..self.0.partition_point(|(first, _)| first.saturating_sub(1) <= high)
    }

    /// Adds or removes `other`. If that would leave more than `limit` ranges, nothing changes, and
    /// the error is their number.
    pub(super) fn change(&mut self, adds: bool, other: &Tags, limit: usize) -> Result<(), usize> {
        let reach = self.reach(other);
        let old = &self.0[reach.clone()];
        let new = if adds {
            Tags::normalised([old, &other.0].concat())
        } else {
            other.select(false, old)
        };
        let count = self.0.len() - old.len() + new.0.len();
        if count > limit {
            return Err(count);
        }
        self.0.splice(reach, new.0);
        Ok(())
    }

    /// The parts of `ranges` that are `inside` our set, or else those that are outside it.
    fn select(&self, inside: bool, ranges: &[(u64, u64)]) -> Tags {
        let mut left = Vec::new();
        for &(mut first, last) in ranges {
            loop {
                let (held, _, end) = self.around(first);
                left.extend((held == inside).then_some((first, end.min(last))));
                if end >= last {
                    break;
                }
                first = end + 1;
            }
        }
        Tags(left)
    }
}

impl FromIterator<RangeInclusive<u64>> for Tags {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u64>>>(ranges: I) -> Tags {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        Tags::normalised(ranges.map(RangeInclusive::into_inner).collect())
    }
}

impl FromIterator<u64> for Tags {
    fn from_iter<I: IntoIterator<Item = u64>>(tags: I) -> Tags {
        tags.into_iter().map(|tag| tag..=tag).collect()
    }
}

impl From<u64> for Tags {
    fn from(tag: u64) -> Tags {
        Tags(vec![(tag, tag)])
    }
}

impl<const N: usize> From<[u64; N]> for Tags {
    fn from(tags: [u64; N]) -> Tags {
        tags.into_iter().collect()
    }
}

impl From<RangeInclusive<u64>> for Tags {
    fn from(range: RangeInclusive<u64>) -> Tags {
        Tags::from_iter([range])
    }
}

impl From<Range<u64>> for Tags {
    fn from(range: Range<u64>) -> Tags {
        range.end.checked_sub(1).map(|last| range.start..=last).into_iter().collect()
    }
}

impl From<RangeFull> for Tags {
    fn from(_: RangeFull) -> Tags {
        Tags::all()
    }
}

impl FromStr for Tags {
    type Err = Error;

    /// Reads `all`, or tags and inclusive ranges with commas between, as in `1,5-9,0x1f`.
    fn from_str(text: &str) -> Result<Tags> {
        text.split(',').map(|item| parse_range(item.trim())).collect()
    }
}

fn parse_range(item: &str) -> Result<RangeInclusive<u64>> {
    if item.eq_ignore_ascii_case("all") {
        return Ok(0..=u64::MAX);
    }
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let fault = match (parse_tag(first.trim()), parse_tag(last.trim())) {
        (Some(first), Some(last)) if first <= last => return Ok(first..=last),
        (Some(_), Some(_)) => "ends before it starts",
        _ => "is not a 64-bit tag or a range of them",
    };
    Err(Error::new(ErrorKind::InvalidInput, format_args!("{item:?} {fault}"))
        .with_remedy("write `all`, or a list such as 1,5-9,0x1f"))
}

fn parse_tag(text: &str) -> Option<u64> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let (digits, radix) = hex.map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(place, &range)| {
            f.write_str(if place > 0 { "," } else { "" })?;
            match range {
                (0, u64::MAX) => f.write_str("all"),
                (first, last) if first == last => write!(f, "{first}"),
                (first, last) => write!(f, "{first}-{last}"),
            }
        })
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            ..=16 => write!(f, "Tags({self})"),
            count => write!(f, "Tags({count} ranges)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn changes_agree_with_a_plain_set_at_both_ends_of_the_tags() {
        let mut random = fastrand::Rng::with_seed(4);
        for base in [0, u64::MAX - 39] {
            let (mut tags, mut model) = (Tags::default(), BTreeSet::new());
            for _ in 0..2000 {
                let ranges: Vec<_> = (0..random.usize(..4))
                    .map(|_| base + random.u64(..40))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|first| first..=first.saturating_add(random.u64(..6)))
                    .collect();
                let adds = random.bool();
                let other: Tags = ranges.iter().cloned().collect();
                let both = model.iter().copied().filter(|tag| other.contains(*tag));
                assert_eq!(tags.intersection(&other), both.collect());
                let expected = if adds { tags.union(&other) } else { tags.difference(&other) };
                tags.change(adds, &other, usize::MAX).unwrap();
                assert_eq!(tags, expected);
                for tag in ranges.into_iter().flatten() {
                    let _ = if adds { model.insert(tag) } else { model.remove(&tag) };
                }
                assert_eq!(tags, model.iter().copied().collect());
                assert_eq!(tags.count(), model.len() as u64);
                assert!((base..=base + 39).all(|tag| tags.contains(tag) == model.contains(&tag)));
            }
        }
    }

    #[test]
    fn a_change_over_the_limit_changes_nothing() {
        let mut tags = Tags::all();
        assert_eq!(tags.change(false, &[3, 5].into(), 2), Err(3));
        assert_eq!(tags, Tags::all());
    }

    #[test]
    fn text_is_read_or_refused_by_its_bad_item() {
        assert_eq!(" 9-10 , 0X1f,1,8".parse::<Tags>().unwrap().to_string(), "1,8-10,31");
        assert_eq!("ALL".parse::<Tags>().unwrap(), Tags::all());
        for item in ["", "9-5", "-1", "1-", "+1", "0x", "1.5", "1-2-3", "18446744073709551616"] {
            let error = format!("7,{item}").parse::<Tags>().unwrap_err();
            assert!(error.cause().starts_with(&format!("{item:?}")), "{error}");
        }
    }
}
