//! Any file is cut into records or refused, the same however much of it has been read so far.

#![no_main]
#![allow(dead_code)]

// By path, which spares building all that the command depends on.
extern crate self as netio_files;
#[path = "../../netio-files/src/capture.rs"]
mod capture;
#[path = "../../netio-cli/src/split.rs"]
mod split;

use split::{Cut, Split};

const LIMIT: usize = 300;

fn cut_all(split: Split, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let whole = split.cut(bytes, true, LIMIT);
        let mut known = 1;
        while known < bytes.len() {
            match split.cut(&bytes[..known], false, LIMIT) {
                Ok(Cut::Needs(more)) => {
                    assert!(more > known && more <= LIMIT + capture::RECORD_HEADER);
                    known = more;
                }
                early => {
                    assert_eq!(early.ok(), whole.clone().ok());
                    break;
                }
            }
        }
        let Ok(cut) = whole else { return };
        let Cut::Record(record) = cut else { panic!("more is asked of an input that has ended") };
        assert!(record.payload.end > 0 && record.payload.len() <= LIMIT);
        bytes = &bytes[record.payload.end..];
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let has_header = bytes.starts_with(&capture::FILE_HEADER);
    assert_eq!(capture::check_file_header(bytes).is_ok(), has_header);
    cut_all(Split::Capture, bytes);
    // Or a line for --length, a line for --tag, and the input that they describe.
    let lines: Vec<_> = bytes.splitn(3, |byte| *byte == b'\n').collect();
    if let [length, tag, input] = lines[..]
        && let Ok(length) = String::from_utf8_lossy(length).parse()
        && let Ok(tag) = String::from_utf8_lossy(tag).parse()
    {
        cut_all(Split::Length(length, tag), input);
    }
});
