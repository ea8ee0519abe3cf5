//! The file behind `--config`, as people save it.

use std::path::PathBuf;

use netio::Config;
use toml::{Table, Value};

/// What a `--config` file holds.
#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub config: Config,
    /// Relative to the file's own directory.
    pub key_file: Option<PathBuf>,
}

/// Reads TOML in UTF-8 or, after a byte-order mark, UTF-16. Keys may be spelled as the flags are.
pub fn parse(bytes: &[u8]) -> Result<Settings, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // Text that was pasted from a web page may have no-break spaces.
    let written = text.parse::<Table>().or_else(|_| {
        let text = text.replace('\u{a0}', " ");
        text.parse().map_err(|error| explain(&text, &error))
    })?;
    let mut table = Table::new();
    for (key, value) in written {
        let name = key.to_ascii_lowercase().replace('-', "_");
        if table.insert(name, value).is_some() {
            return Err(format!("{key:?} is set twice"));
        }
    }
    if table.contains_key("key") {
        return Err("`key` is not a setting; put the secret in a file, and set key_file".into());
    }
    let key_file = match table.remove("key_file") {
        None => None,
        Some(Value::String(path)) => Some(path.into()),
        Some(_) => return Err("key_file must be a path in quotes".into()),
    };
    // Templates tend to put every value in quotes.
    for (_, value) in table.iter_mut().filter(|(key, _)| *key != "name") {
        let Some(text) = value.as_str().map(|text| text.trim().to_ascii_lowercase()) else {
            continue;
        };
        if let Ok(plain) = text.parse().map(Value::Integer).or(text.parse().map(Value::Boolean)) {
            *value = plain;
        }
    }
    let config = table.try_into().map_err(|error: toml::de::Error| {
        error.to_string().trim_end().replace('\n', " ").replace("unknown field", "unknown key")
    })?;
    Ok(Settings { config, key_file })
}

fn explain(text: &str, error: &toml::de::Error) -> String {
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return error.message().into();
    };
    let number = before.matches('\n').count();
    let line = text.lines().nth(number).unwrap_or_default();
    let bare = line.split_once('=').is_some_and(|(_, value)| !value.contains(['"', '\'']));
    let hint = if bare { "; sizes with units, times and words go in double quotes" } else { "" };
    let line: String = line.trim().chars().take(60).collect();
    format!("line {} (`{line}`): {}{hint}", number + 1, error.message().trim_end())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const CLEAN: &str = "page_size = 65536\npeer_timeout = \"1500ms\"\nwait = \"sleep\"\n";

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let mut expected = Settings::default();
        expected.config.page_size = 65536;
        expected.config.peer_timeout = Duration::from_millis(1500);
        expected.config.wait = netio::Wait::Sleep;
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        for bytes in [
            CLEAN.into(),
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            CLEAN.replace('\n', "\r").into_bytes(),
            CLEAN.replace(' ', "\u{a0}").into_bytes(),
            format!("{CLEAN}window = '16'\ncount_tags = 'False'").into_bytes(),
            [b"# r\xe9glages\n", CLEAN.as_bytes()].concat(),
            b"page-size='64 KiB'\n\n  PEER_TIMEOUT = '1.5 s' # x\nwait = 'Sleep'".into(),
        ] {
            assert_eq!(parse(&bytes).as_ref(), Ok(&expected), "{bytes:?}");
        }
    }

    #[test]
    fn a_name_that_looks_like_a_number_stays_text() {
        assert_eq!(parse(b"name = '007'").unwrap().config.name, "007");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("page_sise = 1", &["unknown key", "page_sise", "page_size"][..]),
            ("[netio]\nwindow = 4", &["netio"]),
            ("window = 4\npage_size = 64KiB", &["line 2", "page_size", "quotes"]),
            ("peer_timeout = 5", &["peer_timeout", "unit"]),
            ("pool_size = -1", &["pool_size", "not a size"]),
            ("window = 'many'", &["window"]),
            ("wait = 'nap'", &["wait", "nap", "adaptive"]),
            ("page_size = 1\npage-size = 2", &["twice"]),
            ("key = 'secret'", &["key_file"]),
        ] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(words.iter().all(|word| error.contains(word)), "{text}: {error}");
        }
    }
}
