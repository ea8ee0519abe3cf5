//! The CRC-32C of a whole frame.
//!
//! The header has no spare field, so a checked frame sends `delivered` as its distance below
//! `received`, in 32 bits, and the checksum takes the other 32.

use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use zerocopy::FromBytes;

use super::header::{Header, flag};

const CRC: Range<usize> = 36..40;

/// The checksum of a frame, without the checksum's own four bytes.
fn checksum<'a>(head: &[u8], body: impl Iterator<Item = &'a [u8]>) -> [u8; 4] {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    digest.update(&head[..CRC.start]);
    digest.update(&head[CRC.end..]);
    body.for_each(|bytes| digest.update(bytes));
    (digest.finalize() as u32).to_le_bytes()
}

/// Adds the checksum to a frame made of `head`, which starts with its header, and then `body`.
pub(crate) fn seal<'a>(head: &mut [u8], body: impl Iterator<Item = &'a [u8]>) {
    let (header, _) = Header::mut_from_prefix(head).expect("a frame starts with its header");
    header.flags |= flag::CHECKED;
    header.delivered.set(header.received.get() - header.delivered.get());
    let crc = checksum(head, body);
    head[CRC].copy_from_slice(&crc);
}

/// The header that a frame had before it was sealed, unless it is damaged or has no checksum.
pub(crate) fn verify(frame: &[u8]) -> Option<Header> {
    verify_parts(frame, &[])
}

/// As `verify`, for a frame whose `rest` lies elsewhere.
pub(crate) fn verify_parts(frame: &[u8], rest: &[u8]) -> Option<Header> {
    let (mut header, _) = Header::parse(frame).filter(|(header, _)| header.has(flag::CHECKED))?;
    let behind = header.delivered.get() & u64::from(u32::MAX);
    header.delivered.set(header.received.get().checked_sub(behind)?);
    (frame[CRC] == checksum(frame, std::iter::once(rest))).then_some(header)
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;
    use crate::wire::header::Kind;

    #[test]
    fn the_checksum_is_crc_32c() {
        let digits = [b"123456789".repeat(4), vec![0; 4]].concat();
        let whole = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &digits[..36]) as u32;
        assert_eq!(checksum(&digits, std::iter::empty()), whole.to_le_bytes());
        assert_eq!(crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, b"123456789"), 0xe306_9283);
    }

    #[test]
    fn any_one_flipped_bit_is_found() {
        let mut header = Header::new(Kind::Messages);
        (header.received, header.delivered) = ((1 << 40).into(), ((1 << 40) - 7).into());
        let mut frame = header.as_bytes().to_vec();
        seal(&mut frame, [&b"pay"[..], b"load"].into_iter());
        frame.extend(b"payload");
        assert_eq!(verify(&frame).unwrap().delivered, header.delivered);
        for bit in 0..8 * frame.len() {
            let mut damaged = frame.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(verify(&damaged).is_none(), "bit {bit}");
        }
    }
}
