//! The name and the contents of one publisher's file in a folder.

use std::ops::RangeInclusive;
use std::time::Duration;

// Not serde_json: its comparisons of integers with `Value` would break type inference in programs
// that use this library.
use miniserde::{Deserialize, Serialize, json};
use sha2::{Digest, Sha256};

use super::Entry;
use crate::address::Address;
use crate::endpoint::pattern::printable;

/// The value of the key `netio`, which tells our files from others.
const FORMAT: u64 = 1;
/// Enough for as many separate ranges as a subscription may have, each with 20-digit tags.
pub(super) const MAX_FILE: u64 = 8 << 20;
/// The longest address or name.
const MAX_TEXT: usize = 512;
pub(super) const LEASES: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize)]
struct Fields {
    netio: Option<u64>,
    address: Option<String>,
    name: Option<String>,
    tags: Option<String>,
    lease_ms: Option<u64>,
}

/// A readable form of the address, and a hash that keeps two addresses of one form apart.
pub(super) fn name(address: &Address) -> String {
    let address = address.to_string();
    let words = address.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let readable = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let hash = format!("{:x}", Sha256::digest(&address));
    format!("{readable:.100}-{hash:.12}.json")
}

pub(super) fn write(entry: &Entry, lease: Duration) -> String {
    let fields = Fields {
        netio: Some(FORMAT),
        address: Some(entry.address.to_string()),
        name: Some(entry.name.clone()),
        tags: Some(entry.tags.to_string()),
        lease_ms: Some(lease.as_millis() as u64),
    };
    json::to_string(&fields) + "\n"
}

/// The entry and its lease, or why the bytes are not one. The reason quotes nothing from them.
pub(super) fn read(bytes: &[u8]) -> Result<(Entry, Duration), String> {
    let fields = str::from_utf8(bytes).ok().and_then(|text| json::from_str::<Fields>(text).ok());
    let fields = fields.ok_or("it is cut off, or is not JSON of the right form")?;
    if fields.netio != Some(FORMAT) {
        return Err("it is not a publisher's entry in a format that this version knows".into());
    }
    let wrong = |key| format!("its `{key}` is missing or wrong");
    let short = |text: Option<String>| text.filter(|text| text.len() <= MAX_TEXT);
    let address = short(fields.address).and_then(|text| Address::unresolved(&text).ok());
    let lease = fields.lease_ms.map(Duration::from_millis).filter(|it| LEASES.contains(it));
    let entry = Entry {
        address: address.ok_or_else(|| wrong("address"))?,
        name: printable(short(fields.name).ok_or_else(|| wrong("name"))?.as_bytes()),
        tags: fields.tags.and_then(|text| text.parse().ok()).ok_or_else(|| wrong("tags"))?,
    };
    Ok((entry, lease.ok_or_else(|| wrong("lease_ms"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"netio": 1, "address": "tcp://127.0.0.1:7000", "name": "a\n",
        "tags": "1,5-9", "lease_ms": 10000, "later": []}"#;

    #[test]
    fn the_format_is_read_and_unknown_keys_are_ignored() {
        let (entry, lease) = read(SAMPLE.as_bytes()).unwrap();
        let address = "127.0.0.1:7000".parse().unwrap();
        assert_eq!(entry, Entry::new(address, "a\\n", "1,5-9".parse().unwrap()));
        assert_eq!(read(write(&entry, lease).as_bytes()), Ok((entry, Duration::from_secs(10))));
    }

    #[test]
    fn a_wrong_field_is_named_and_no_cut_is_taken_for_an_entry() {
        for (from, to, word) in [
            (": 1,", ": 2,", "format"),
            (":7000", ":70000", "address"),
            ("\"a\\n\"", "null", "name"),
            ("5-9", "9-5", "tags"),
            ("10000", "0", "lease_ms"),
            ("10000", "18446744073709551615", "lease_ms"),
        ] {
            let reason = read(SAMPLE.replace(from, to).as_bytes()).unwrap_err();
            assert!(reason.contains(word), "{reason}");
        }
        assert!((0..SAMPLE.len()).all(|len| read(&SAMPLE.as_bytes()[..len]).is_err()));
        assert!(read(b"[1]").is_err() && read(&[b'['; 100_000]).is_err());
        assert!(read(&[br#"{"deep": "#, &[b'['; 100_000][..]].concat()).is_err());
    }

    #[test]
    fn a_files_name_is_one_plain_word_for_each_address() {
        let [one, other] = ["../a/b", "../a+b"].map(|it| name(&Address::from_name("shm", it)));
        assert!(one.starts_with("shm-..-a-b-") && one != other, "{one} {other}");
    }
}
