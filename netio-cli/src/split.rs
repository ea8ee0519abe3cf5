//! Cutting a stream of bytes into records.

use std::ops::Range;
use std::str::FromStr;

use netio_files::capture::{RECORD_HEADER, RecordHeader};

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub fn parse_number(text: &str) -> Result<u64, String> {
    let text = text.trim();
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    }
    .map_err(|_| format!("{text:?} is not a number from 0 to 2^64 - 1"))
}

/// An unsigned integer inside a record, such as `u32be@4`, or some of its bits, as in `u32@8[23:0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    offset: usize,
    width: usize,
    big_endian: bool,
    lowest_bit: u32,
    /// The bits that count, after the lowest has been shifted to bit 0.
    mask: u64,
}

impl Field {
    /// The shortest record that holds it.
    pub fn end(self) -> usize {
        self.offset + self.width
    }

    #[inline]
    fn read(self, record: &[u8]) -> Option<u64> {
        let bytes = record.get(self.offset..self.end())?.iter();
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        let value = if self.big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) };
        Some(value >> self.lowest_bit & self.mask)
    }
}

/// Reads the `23:0]` or `5]` after a bracket, as the highest and the lowest bit.
fn parse_bits(text: &str, top: u32) -> Result<(u32, u32), String> {
    let inside = text.trim_end().strip_suffix(']').ok_or("expected [HIGH:LOW], as in [23:0]")?;
    let (high, low) = inside.split_once(':').unwrap_or((inside, inside));
    match (parse_number(high)?, parse_number(low)?) {
        (high, low) if high < low => Err(format!("the highest bit comes first: [{low}:{high}]")),
        (high, _) if high > top.into() => Err(format!("the field's highest bit is {top}")),
        (high, low) => Ok((high as u32, low as u32)),
    }
}

impl FromStr for Field {
    type Err = String;

    fn from_str(text: &str) -> Result<Field, String> {
        let (kind, offset) = text.split_once('@').ok_or("expected TYPE@OFFSET, as in u16@8")?;
        let kind = kind.trim().to_ascii_lowercase();
        let width = match kind.strip_suffix("be").or(kind.strip_suffix("le")).unwrap_or(&kind) {
            "u8" => 1,
            "u16" => 2,
            "u32" => 4,
            "u64" => 8,
            _ => return Err(format!("{kind:?} is not u8, u16, u32 or u64, with be or le if any")),
        };
        let top = 8 * width as u32 - 1;
        let (offset, (high, lowest_bit)) = match offset.split_once('[') {
            Some((offset, bits)) => (offset, parse_bits(bits, top)?),
            None => (offset, (top, 0)),
        };
        let offset = u32::try_from(parse_number(offset)?).map_err(|_| "the offset is too large")?;
        let (big_endian, mask) = (kind.ends_with("be"), u64::MAX >> (63 - (high - lowest_bit)));
        Ok(Field { offset: offset as usize, width, big_endian, lowest_bit, mask })
    }
}

/// How a record states its whole length, such as `u32@20*4+12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    field: Field,
    factor: u64,
    addend: i128,
}

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Length, String> {
        let (product, addend) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        if addend.contains('*') {
            return Err("the factor comes before the addend, as in u32@4*4+8".into());
        }
        let (field, factor) = product.split_once('*').unwrap_or((product, "1"));
        let field = field.parse()?;
        let signed = addend.strip_prefix('+').unwrap_or(addend).trim_start();
        let addend = match signed.strip_prefix('-') {
            _ if addend.is_empty() => 0,
            Some(magnitude) => -i128::from(parse_number(magnitude)?),
            None => parse_number(signed)?.into(),
        };
        match parse_number(factor)? {
            0 => Err("the factor must not be 0".into()),
            factor => Ok(Length { field, factor, addend }),
        }
    }
}

/// Where a record's tag comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Constant(u64),
    Field(Field),
}

impl FromStr for Tag {
    type Err = String;

    fn from_str(text: &str) -> Result<Tag, String> {
        if text.contains(['@', 'u', 'U']) {
            text.parse().map(Tag::Field)
        } else {
            parse_number(text).map(Tag::Constant)
        }
    }
}

/// How the input is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Pieces of this many bytes, which is not 0. The last may be shorter.
    Fixed(usize, Tag),
    Length(Length, Tag),
    /// The records of a capture file, after its header.
    Capture,
}

/// A record at the start of some bytes. It ends where its payload does, and is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub tag: u64,
    pub status: u8,
    /// The time in a capture's record, and otherwise 0.
    pub arrival: u64,
    pub payload: Range<usize>,
}

/// What lies at the start of some bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    Record(Record),
    /// Nothing can be said with fewer than this many bytes in all.
    Needs(usize),
}

/// Why some bytes are not a record. Each text follows "the record at byte N".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is cut off: it needs {needs} bytes, and the input ends after {has}")]
    CutOff { has: usize, needs: usize },
    #[error("has a length of {len} bytes, too short to hold its own {field} field")]
    TooShort { len: usize, field: &'static str },
    #[error("has a length of {len} bytes, over the message limit of {limit} bytes")]
    TooLong { len: u128, limit: usize },
    #[error("has a negative length")]
    Negative,
    #[error("is damaged: the three bytes after its status are not zero")]
    Damaged,
}

impl Split {
    /// Finds the record at the start of `bytes`, which is not empty if it is the `last` of the
    /// input. No payload may be longer than `limit`, and no more than that is ever asked for.
    #[inline]
    pub fn cut(&self, bytes: &[u8], last: bool, limit: usize) -> Result<Cut, Fault> {
        let needs = |needs| match last {
            true => Err(Fault::CutOff { has: bytes.len(), needs }),
            false => Ok(Cut::Needs(needs)),
        };
        let allowed = |len: u128| match len <= limit as u128 {
            true => Ok(len as usize),
            false => Err(Fault::TooLong { len, limit }),
        };
        let mut arrival = 0;
        let (payload, tag, status) = match *self {
            Split::Fixed(size, tag) if last => (0..allowed(size.min(bytes.len()) as u128)?, tag, 0),
            // A piece over the limit is no fault if the input ends soon enough.
            Split::Fixed(size, _) if size > limit && bytes.len() <= limit => {
                return needs(limit + 1);
            }
            Split::Fixed(size, tag) => (0..allowed(size as u128)?, tag, 0),
            Split::Length(Length { field, factor, addend }, tag) => {
                let Some(value) = field.read(bytes) else {
                    return needs(allowed(field.end() as u128)?);
                };
                let product = u128::from(value) * u128::from(factor);
                let len = allowed(product.checked_add_signed(addend).ok_or(Fault::Negative)?)?;
                if len < field.end() {
                    return Err(Fault::TooShort { len, field: "length" });
                }
                (0..len, tag, 0)
            }
            Split::Capture => {
                let Some(header) = bytes.first_chunk() else { return needs(RECORD_HEADER) };
                let header = RecordHeader::parse(header).ok_or(Fault::Damaged)?;
                let end = RECORD_HEADER + allowed(header.len.into())?;
                arrival = header.arrival;
                (RECORD_HEADER..end, Tag::Constant(header.tag), header.status)
            }
        };
        let Some(record) = bytes.get(..payload.end) else { return needs(payload.end) };
        let tag = match tag {
            Tag::Constant(tag) => tag,
            Tag::Field(field) => {
                field.read(record).ok_or(Fault::TooShort { len: record.len(), field: "tag" })?
            }
        };
        Ok(Cut::Record(Record { tag, status, arrival, payload }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_length(length: &str, tag: &str) -> Split {
        Split::Length(length.parse().unwrap(), tag.parse().unwrap())
    }

    fn record(tag: u64, payload: Range<usize>) -> Result<Cut, Fault> {
        Ok(Cut::Record(Record { tag, status: 0, arrival: 0, payload }))
    }

    #[test]
    fn fields_follow_their_type_factor_and_addend() {
        let bytes = [9, 0, 2, 0, 7, 1, 0, 0, 0, 0, 0, 0];
        assert_eq!(by_length("u16@0", "u16@4").cut(&bytes, false, 99), record(0x107, 0..9));
        assert_eq!(by_length("U16BE@1*4", "u16be@4").cut(&bytes, false, 99), record(0x701, 0..8));
        assert_eq!(by_length("u8@0x2 * 3 + 5", "0x1f").cut(&bytes, true, 99), record(31, 0..11));
        assert_eq!(by_length("u8@0+4", "0").cut(&bytes, false, 99), Ok(Cut::Needs(13)));
    }

    #[test]
    fn bits_are_taken_after_the_byte_order_and_an_addend_may_be_negative() {
        let bytes = [0xf3, 0x5a, 0, 0, 0, 0, 0, 0x80];
        let cut = |length, tag| by_length(length, tag).cut(&bytes, true, 99);
        assert_eq!(cut("u16@0[3:0]*2", "u16@0[11:4]"), record(0xaf, 0..6));
        assert_eq!(cut("u16be@0[11:8] * 4 - 4", "u64@0[63]"), record(1, 0..8));
        assert_eq!(cut("u8@1+-82", "u64@0[63:0]"), record(0x8000_0000_0000_5af3, 0..8));
        assert_eq!(cut("u8@1-91", "0"), Err(Fault::Negative));
        for text in ["u8@0[8:0]", "u8@0[0:7]", "u8@0[7:0", "u8@0[]", "u8@0[7:0]x", "u8@0--1"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_impossible_record_is_a_fault() {
        let cut = |length, tag, bytes: &[u8]| by_length(length, tag).cut(bytes, true, 99);
        assert_eq!(cut("u8@0", "0", &[0]), Err(Fault::TooShort { len: 0, field: "length" }));
        assert_eq!(cut("u8@0", "u8@1", &[1, 1]), Err(Fault::TooShort { len: 1, field: "tag" }));
        assert_eq!(cut("u8@0", "0", &[3, 0]), Err(Fault::CutOff { has: 2, needs: 3 }));
        assert_eq!(cut("u16@0", "0", &[3]), Err(Fault::CutOff { has: 1, needs: 2 }));
        let huge = cut("u64@0*0xffffffffffffffff+0xffffffffffffffff", "0", &[255; 8]);
        assert!(matches!(huge, Err(Fault::TooLong { limit: 99, .. })));
    }

    #[test]
    fn a_piece_over_the_limit_fails_only_if_the_input_is_that_long() {
        let split = Split::Fixed(1000, Tag::Constant(0));
        assert_eq!(split.cut(&[0; 5], false, 9), Ok(Cut::Needs(10)));
        assert_eq!(split.cut(&[0; 9], true, 9), record(0, 0..9));
        assert_eq!(split.cut(&[0; 10], false, 9), Err(Fault::TooLong { len: 1000, limit: 9 }));
    }

    #[test]
    fn a_wrong_spelling_is_refused() {
        for text in ["", "u16", "u24@0", "i8@0", "u8@", "u8@-1", "u8@0*0", "u8@0+1*2", "u8@0+"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
        for text in ["", "-1", "u8", "u8@0+1", "18446744073709551616"] {
            assert!(text.parse::<Tag>().is_err(), "{text}");
        }
    }
}
