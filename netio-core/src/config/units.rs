//! Sizes and times as people write them.

use std::time::Duration;

/// Keeps every deadline far from overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Reads `4096`, `0x1000`, `64k`, `1.5 MiB` (1024-based) or `64kB` (1000-based), in any case.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let wrong = |why: &str| format!("{text:?} {why}");
    let malformed = || wrong("is not a size; write it like 4096, 64k, 64KiB or 1.5MB");
    let lower = text.trim().to_ascii_lowercase().replace('_', "");
    if let Some(hex) = lower.strip_prefix("0x") {
        return usize::from_str_radix(hex, 16).map_err(|_| malformed());
    }
    let end = lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len());
    let (number, unit) = lower.split_at(end);
    let scale: u128 = match unit.trim_start().as_bytes() {
        b"" | b"b" | b"byte" | b"bytes" => 1,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix).ok_or_else(malformed)?;
            let base: u128 = match rest {
                b"" | b"i" | b"ib" => 1024,
                b"b" => 1000,
                _ => return Err(malformed()),
            };
            base.pow(power as u32 + 1)
        }
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if scale == 1 && !fraction.is_empty() {
        return Err(wrong("has a fraction but no unit; write plain digits, or a unit as in 1.5k"));
    }
    let digits: u128 = [whole, fraction].concat().parse().map_err(|_| malformed())?;
    let divisor = 10u128.checked_pow(fraction.len() as u32).ok_or_else(malformed)?;
    let bytes = digits.checked_mul(scale).and_then(|scaled| (scaled / divisor).try_into().ok());
    bytes.ok_or_else(|| wrong("is too large"))
}

/// Reads `2s`, `500 ms`, `1.5s` or `1m 30s`, in any case. Only 0 may go without a unit.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let lower = text.trim().to_ascii_lowercase().replace(['µ', 'μ'], "u");
    let lower = lower.replace(char::is_whitespace, " ");
    if lower == "0" {
        return Ok(Duration::ZERO);
    }
    // The parser skips blanks inside a number, and would read "1 5s" as 15 seconds.
    let words: Vec<&str> = lower.split_whitespace().collect();
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let split =
        words.windows(2).any(|two| two[0].ends_with(numeric) && two[1].starts_with(numeric));
    match humantime::parse_duration(&lower) {
        Ok(time) if time > LONGEST => Err(format!("{text:?} is longer than 10 years")),
        Ok(time) if !split => Ok(time),
        _ => Err(format!("{text:?} is not a time; write it with a unit, like 2s, 500ms or 1.5s")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_has_its_value() {
        for text in
            ["65536", "64k", "64K", "64KiB", " 64 kib ", "64\u{a0}Ki", "0x10000", "65_536 B"]
        {
            assert_eq!(parse_size(text), Ok(65536), "{text}");
        }
        for (text, size) in [("64kB", 64_000), ("2 MB", 2_000_000), ("1.5M", 3 << 19), ("0", 0)] {
            assert_eq!(parse_size(text), Ok(size), "{text}");
        }
        for text in ["", "k", "-1", "1,024", "1.024", "1.2.3k", "64 kbit", "1e3", "99999999999T"] {
            assert!(parse_size(text).unwrap_err().contains(text), "{text}");
        }
    }

    #[test]
    fn every_spelling_of_a_time_has_its_value() {
        for text in ["1.5s", "1500ms", " 1500 MS", "1s 500ms", "1500000µs", "1.5\u{a0}seconds"] {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(1500)), "{text}");
        }
        assert_eq!(parse_time("0"), Ok(Duration::ZERO));
        for text in ["", "5", "-1s", "1,5s", "1 5s", "soon", "999years"] {
            assert!(parse_time(text).unwrap_err().contains(text), "{text}");
        }
    }
}
