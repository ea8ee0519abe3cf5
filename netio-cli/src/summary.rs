//! What a command reports at its end: a line for people, and the JSON object.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytesize::ByteSize;
use netio::Peer;
use serde_json::{Map, Value, json};

use crate::console;
use crate::failure::Result;

/// Bounds what peers that come and go for days leave behind.
const LONGEST_LIST: usize = 10_000;

/// Kept up to date as the work goes on, so that it can be printed even if that work is stuck.
#[derive(Clone, Default)]
pub struct Summary(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    json: bool,
    keys: Map<String, Value>,
    /// The verb of the line for people, and the keys that it lists.
    line: Option<(&'static str, &'static [&'static str])>,
    started: Option<Instant>,
    exit_code: Option<u8>,
}

fn add(value: &mut Value, more: u64) {
    *value = (value.as_u64().unwrap_or(0) + more).into();
}

impl Summary {
    pub fn new(json: bool) -> Summary {
        Summary(Arc::new(Mutex::new(Contents { json, ..Contents::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a command that moves data: starts `counts`, and those that all such have, at 0.
    pub fn declare(&self, verb: &'static str, counts: &'static [&'static str]) {
        self.lock().line = Some((verb, counts));
        ["messages", "bytes", "corrupt_frames", "stalls", "copied_bytes"]
            .iter()
            .chain(counts)
            .for_each(|key| self.set(key, 0));
    }

    /// Prints no JSON object, because another process reports for this one.
    pub fn omit_json(&self) {
        self.lock().json = false;
    }

    /// Starts the clock behind the rate, unless it runs already.
    pub fn start_clock(&self) {
        self.lock().started.get_or_insert_with(Instant::now);
    }

    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.lock().keys.insert(key.into(), value.into());
    }

    /// Adds to a count that has been declared or set.
    pub fn add(&self, key: &str, more: u64) {
        self.lock().keys.get_mut(key).into_iter().for_each(|value| add(value, more));
    }

    /// Adds to a list that has been set. Entries past `LONGEST_LIST` are left out.
    pub fn append(&self, key: &str, entry: Value) {
        let mut contents = self.lock();
        let list = contents.keys.get_mut(key).and_then(Value::as_array_mut);
        if let Some(list) = list.filter(|list| list.len() < LONGEST_LIST) {
            list.push(entry);
        }
    }

    pub fn count(&self, key: &str) -> u64 {
        self.lock().count(key)
    }

    /// Adds the faults of a link that has ended, and its tags if they are being counted.
    pub fn add_link(&self, peer: &Peer) {
        let counters = peer.counters();
        self.add("resumes", counters.resumes);
        self.add("corrupt_frames", counters.corrupt_frames);
        self.add("stalls", counters.stalls);
        self.add("copied_bytes", counters.copied_bytes);
        let mut contents = self.lock();
        for (tag, counts) in peer.tag_counters() {
            let entry = &mut contents.keys.entry("tags").or_insert(json!({}))[tag.to_string()];
            add(&mut entry["messages"], counts.submitted + counts.received);
            add(&mut entry["bytes"], counts.submitted_bytes + counts.received_bytes);
        }
    }

    /// Prints everything, the first time that it is called, and returns the exit code.
    pub fn finish(&self, result: Result) -> u8 {
        let mut contents = self.lock();
        if let Some(code) = contents.exit_code {
            return code;
        }
        console::show(None);
        console::release();
        if let (Some((verb, counts)), Some(started)) = (contents.line, contents.started) {
            let seconds = started.elapsed().as_secs_f64();
            console::say(contents.describe(verb, counts, seconds));
            contents.keys.insert("seconds".into(), seconds.into());
        }
        contents.keys.insert("ok".into(), result.is_ok().into());
        let mut code = 0;
        if let Err(failure) = result {
            console::error(&failure.message);
            contents.keys.insert("error".into(), failure.message.into());
            code = failure.exit_code;
        }
        if contents.json
            && let Err(error) = writeln!(io::stdout(), "{}", Value::from(contents.keys.clone()))
        {
            console::say(format_args!("error: cannot write the JSON summary: {error}"));
            code = code.max(1);
        }
        *contents.exit_code.insert(code)
    }
}

impl Contents {
    fn count(&self, key: &str) -> u64 {
        self.keys.get(key).and_then(Value::as_u64).unwrap_or(0)
    }

    fn describe(&self, verb: &str, counts: &[&str], seconds: f64) -> String {
        let (messages, bytes) = (self.count("messages"), self.count("bytes"));
        let rate = ByteSize((bytes as f64 / seconds) as u64);
        let noun = if messages == 1 { "message" } else { "messages" };
        let listed = |key: &&str| format!("{} {}", key.replace('_', " "), self.count(key));
        let rare = ["corrupt_frames", "stalls"].iter().filter(|key| self.count(key) > 0);
        let counts = counts.iter().chain(rare).map(listed).collect::<Vec<_>>().join(", ");
        let bytes = ByteSize(bytes);
        format!("{verb} {messages} {noun}, {bytes} in {seconds:.2} s ({rate}/s); {counts}")
    }
}
