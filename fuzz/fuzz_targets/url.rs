//! Any text is refused as an address, or reduces to a form that parses to the same address.

#![no_main]

use netio_core::{Address, ErrorKind};

libfuzzer_sys::fuzz_target!(|url: &str| {
    let parse = |url: &str| Address::parse_with(url, |_| Ok([127, 0, 0, 1].into()));
    match parse(url) {
        Ok(address) => assert_eq!(parse(&address.to_string()).unwrap(), address),
        Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidAddress),
    }
});
