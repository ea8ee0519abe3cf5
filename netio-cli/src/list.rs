//! `netio list`.

use std::fmt::Write as _;
use std::path::PathBuf;

use clap::Args;
use netio::pubsub::{Directory, Entry, Folder};
use serde_json::{Value, json};

use crate::console;
use crate::failure::Result;
use crate::session::Session;

#[derive(Args, Debug)]
pub struct List {
    /// The folder that publishers were given as --directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl List {
    pub fn run(&self, session: &Session) -> Result {
        console::release();
        let entries = Folder::new(&self.directory).list()?;
        if session.options.reporting.json {
            let describe = |Entry { address, name, tags, .. }: &Entry| json!({"address": address.to_string(), "name": name, "tags": tags.to_string()});
            session.summary.set("publishers", entries.iter().map(describe).collect::<Value>());
            return Ok(());
        }
        let mut text = format!("{:<32} {:<20} tags\n", "address", "name");
        for Entry { address, name, tags, .. } in &entries {
            let _ = writeln!(text, "{:<32} {name:<20} {tags}", address.to_string());
        }
        console::print_result(&text)
    }
}
