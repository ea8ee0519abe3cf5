//! What goes wrong while a command carries on. Each fault is printed once: as a warning if the
//! command goes on after it, and otherwise as its error.

use crate::console;
use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct Faults {
    first: Option<Failure>,
    unsaid: Vec<Failure>,
}

impl Faults {
    pub fn add(&mut self, failure: Failure) {
        self.first.get_or_insert_with(|| failure.clone());
        self.unsaid.push(failure);
    }

    pub fn first(&self) -> Option<&Failure> {
        self.first.as_ref()
    }

    /// The command goes on, so the faults so far become warnings.
    pub fn warn(&mut self) {
        self.unsaid.drain(..).for_each(|failure| console::warn(failure.message));
    }

    /// Adds the first fault and the last to how the command's work `ended`.
    pub fn finish(mut self, ended: Result) -> Result {
        let last = self.unsaid.pop();
        self.warn();
        let failures = [self.first, last, ended.err()].into_iter().flatten();
        failures.reduce(Failure::joined).map_or(Ok(()), Err)
    }
}
