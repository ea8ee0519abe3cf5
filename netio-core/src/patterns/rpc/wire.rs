//! A call or an answer is one message. All that RPC adds is in its label, so a payload may be as
//! long as any message.
//!
//! The status is the kind. The tag's low 48 bits are the call's number, and its high 16 are the
//! method of a call or the code of a failure.

use crate::wire::index::Label;

pub(super) const NUMBER_BITS: u32 = 48;
pub(super) const NUMBER_MASK: u64 = (1 << NUMBER_BITS) - 1;
/// The most bytes of a failure's text that are sent or read.
pub(super) const MOST_TEXT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    Call { number: u64, method: u16 },
    OneWay { method: u16 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Reply,
    /// With a code. The payload is text.
    Failed(u16),
    UnknownMethod,
    /// The server's library answers for its application. The payload is text.
    Abandoned,
}

#[inline]
fn join(status: u8, high: u16, number: u64) -> Label {
    Label { tag: u64::from(high) << NUMBER_BITS | number & NUMBER_MASK, status }
}

#[inline]
fn split(tag: u64) -> (u16, u64) {
    ((tag >> NUMBER_BITS) as u16, tag & NUMBER_MASK)
}

impl Request {
    #[inline]
    pub fn label(self) -> Label {
        match self {
            Request::Call { number, method } => join(1, method, number),
            Request::OneWay { method } => join(2, method, 0),
        }
    }

    #[inline]
    pub fn parse(Label { tag, status }: Label) -> Option<Request> {
        let (method, number) = split(tag);
        match status {
            1 => Some(Request::Call { number, method }),
            2 => Some(Request::OneWay { method }),
            _ => None,
        }
    }
}

impl Answer {
    #[inline]
    pub fn label(self, number: u64) -> Label {
        match self {
            Answer::Reply => join(3, 0, number),
            Answer::Failed(code) => join(4, code, number),
            Answer::UnknownMethod => join(5, 0, number),
            Answer::Abandoned => join(6, 0, number),
        }
    }

    /// The answer, and the number of its call.
    #[inline]
    pub fn parse(Label { tag, status }: Label) -> Option<(Answer, u64)> {
        let (code, number) = split(tag);
        let answer = match status {
            3 => Answer::Reply,
            4 => Answer::Failed(code),
            5 => Answer::UnknownMethod,
            6 => Answer::Abandoned,
            _ => return None,
        };
        Some((answer, number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_as_documented() {
        let call = Request::Call { number: 0x0102_0304_0506, method: 0xabcd };
        assert_eq!(call.label(), Label { tag: 0xabcd_0102_0304_0506, status: 1 });
        assert_eq!(Request::OneWay { method: 7 }.label(), Label { tag: 7 << 48, status: 2 });
        assert_eq!(Answer::Reply.label(9), Label { tag: 9, status: 3 });
        assert_eq!(Answer::Failed(2).label(9), Label { tag: 2 << 48 | 9, status: 4 });
        assert_eq!(Answer::UnknownMethod.label(9), Label { tag: 9, status: 5 });
        assert_eq!(Answer::Abandoned.label(9), Label { tag: 9, status: 6 });
    }

    #[test]
    fn each_status_has_at_most_one_meaning() {
        for status in 0..=u8::MAX {
            let label = Label { tag: 0, status };
            let request = Request::parse(label).map(Request::label);
            let answer = Answer::parse(label).map(|(answer, number)| answer.label(number));
            assert_eq!(request, (1..=2).contains(&status).then_some(label));
            assert_eq!(answer, (3..=6).contains(&status).then_some(label));
        }
    }
}
