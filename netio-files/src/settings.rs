//! Settings as people write them: in a TOML file, or one at a time by name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use netio::{Config, Error, ErrorKind, Key};
use toml::{Table, Value};

/// More than any settings file holds, so that a wrong path is not read whole.
const LARGEST_FILE: u64 = 1 << 20;

/// Settings that files and single values are laid over. A call that fails changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub config: Config,
    written: Table,
}

impl Settings {
    /// Applies a settings file, and reads the key file that it names.
    pub fn load(&mut self, path: &Path) -> netio::Result<()> {
        let mut loaded = self.clone();
        if let Some(key_file) = loaded.load_without_key(path)? {
            loaded.config.key = Some(Key::from_file(key_file)?);
        }
        *self = loaded;
        Ok(())
    }

    /// Applies a settings file, and returns the path of the key file that it names.
    pub fn load_without_key(&mut self, path: &Path) -> netio::Result<Option<PathBuf>> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes));
        let key_file = match read {
            Ok(len) if (len as u64) < LARGEST_FILE => parse(&bytes).and_then(|all| self.apply(all)),
            Ok(_) => Err("too large to be settings".into()),
            Err(error) => Err(error.to_string()),
        };
        let key_file = key_file.map_err(|why| invalid(format!("{}: {why}", path.display())))?;
        Ok(key_file.map(|name| path.parent().unwrap_or(path).join(name)))
    }

    /// Changes one setting, which is written as in a file but without quotes.
    pub fn set(&mut self, name: &str, text: &str) -> netio::Result<()> {
        let one = Table::from_iter([(name.into(), text.trim().into())]);
        let key_file =
            self.apply(one).map_err(|why| invalid(format!("cannot set {name}: {why}")))?;
        if let Some(path) = key_file {
            self.config.key = Some(Key::from_file(path)?);
        }
        Ok(())
    }

    /// Keys may be spelled as the flags are. Returns the value of `key_file`.
    fn apply(&mut self, changes: Table) -> Result<Option<PathBuf>, String> {
        let mut table = Table::new();
        for (key, value) in changes {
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
            if let Ok(plain) = text.parse().map(Value::Integer).or(text.parse().map(Value::Boolean))
            {
                *value = plain;
            }
        }
        let mut written = self.written.clone();
        written.extend(table);
        let mut config: Config = written.clone().try_into().map_err(|error: toml::de::Error| {
            error.to_string().trim_end().replace('\n', " ").replace("unknown field", "unknown key")
        })?;
        config.key = self.config.key.take();
        *self = Settings { config, written };
        Ok(key_file)
    }
}

fn invalid(cause: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, cause)
}

/// Reads TOML in UTF-8 or, after a byte-order mark, UTF-16.
fn parse(bytes: &[u8]) -> Result<Table, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // Text that was pasted from a web page may have no-break spaces.
    text.parse().or_else(|_| {
        let text = text.replace('\u{a0}', " ");
        text.parse().map_err(|error| explain(&text, &error))
    })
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

    fn read(bytes: &[u8]) -> Result<Config, String> {
        let mut settings = Settings::default();
        settings.apply(parse(bytes)?).map(|_| settings.config)
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let mut expected = Config::default();
        expected.page_size = 65536;
        expected.peer_timeout = Duration::from_millis(1500);
        expected.wait = netio::Wait::Sleep;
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
            assert_eq!(read(&bytes).as_ref(), Ok(&expected), "{bytes:?}");
        }
    }

    #[test]
    fn a_name_that_looks_like_a_number_stays_text() {
        assert_eq!(read(b"name = '007'").unwrap().name, "007");
    }

    #[test]
    fn a_later_value_wins_however_it_is_spelled_and_a_wrong_one_changes_nothing() {
        let mut settings = Settings::default();
        settings.apply(parse(CLEAN.as_bytes()).unwrap()).unwrap();
        settings.set("Page-Size", " 4 KiB ").unwrap();
        assert!(settings.set("wait", "nap").is_err());
        settings.set("checksum", "True").unwrap();
        let Config { page_size, wait, checksum, .. } = settings.config;
        assert_eq!((page_size, wait, checksum), (4096, netio::Wait::Sleep, true));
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
            let error = read(text.as_bytes()).unwrap_err();
            assert!(words.iter().all(|word| error.contains(word)), "{text}: {error}");
        }
    }
}
