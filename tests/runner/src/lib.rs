//! Runs a suite's tests once for each scheme, and reports those that cannot run as ignored.
//!
//! Rust's own runner fixes its list of tests, and which are ignored, at compile time. Here the
//! schemes come from the environment, and only the host knows what it lacks.
//!
//! A suite sets `harness = false`, and calls [`Suite::run`] from `main`. It imports this crate with
//! `#[macro_use] extern crate netio_test`, which replaces `#[test]` in all its modules. A test with
//! a parameter runs once for each scheme, through the suite's own `harness::on_scheme`.

use std::fmt::Display;
use std::panic::resume_unwind;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{env, thread};

#[doc(hidden)]
pub use inventory::submit;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
pub use netio_test_attribute::test;

#[doc(hidden)]
pub struct Test {
    pub path: &'static str,
    pub ignored: bool,
    pub body: Body,
}

#[doc(hidden)]
pub enum Body {
    Once(fn()),
    EachScheme(fn(&str)),
}

inventory::collect!(Test);

#[doc(hidden)]
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "it means the suite that holds the test")]
macro_rules! register {
    (@body $name:ident()) => { $crate::Body::Once($name) };
    (@body $name:ident $parameters:tt) => {
        $crate::Body::EachScheme(|scheme| crate::harness::on_scheme(scheme, $name))
    };
    (@ignored) => { false };
    (@ignored [ignore $($why:tt)*] $($rest:tt)*) => { true };
    (@ignored [should_panic $($how:tt)*] $($rest:tt)*) => {
        compile_error!("use catch_unwind in place of #[should_panic]")
    };
    (@ignored $other:tt $($rest:tt)*) => { $crate::register!(@ignored $($rest)*) };
    ($(#$attribute:tt)* fn $name:ident $parameters:tt $body:block) => {
        #[allow(unused_attributes)]
        $(#$attribute)*
        fn $name $parameters $body

        $crate::submit!($crate::Test {
            path: concat!(module_path!(), "::", stringify!($name)),
            ignored: $crate::register!(@ignored $($attribute)*),
            body: $crate::register!(@body $name $parameters),
        });
    };
}

/// What a test's thread unwinds with, to be reported as ignored.
struct Ignored(String);

/// Ends the test as ignored unless it `applies`. `needs` says what it is for, as in "verbs".
pub fn only_if(applies: bool, needs: &str) {
    if !applies {
        resume_unwind(Box::new(Ignored(format!("only for {needs}"))));
    }
}

/// Ends the test as ignored, since this host lacks data, a tool or a provider. In CI it fails.
#[track_caller]
pub fn skip(why: impl Display) -> ! {
    assert!(env::var_os("CI").is_none(), "cannot be skipped in CI: {why}");
    resume_unwind(Box::new(Ignored(format!("skipped: {why}"))))
}

/// Lines that are shown only if their test fails. `println!` is always shown.
#[derive(Clone, Default)]
pub struct Transcript(Arc<Mutex<String>>);

thread_local!(static TRANSCRIPT: Transcript = Transcript::default());

impl Transcript {
    /// That of the test whose own thread this is.
    pub fn current() -> Transcript {
        TRANSCRIPT.with(Transcript::clone)
    }

    /// Appends a line.
    pub fn add(&self, line: impl Display) {
        self.0.lock().unwrap().push_str(&format!("{line}\n"));
    }
}

/// The schemes in `NETIO_TEST_SCHEMES`, or else those in `default`.
pub fn schemes(default: &str) -> Vec<String> {
    let chosen = env::var("NETIO_TEST_SCHEMES").ok().filter(|list| !list.is_empty());
    chosen.as_deref().unwrap_or(default).split(',').map(|name| name.trim().into()).collect()
}

/// How to run the tests of this executable.
pub struct Suite {
    /// What a test with a parameter runs on.
    pub schemes: Vec<String>,
    /// A test that takes longer fails.
    pub watchdog: Duration,
    /// One test at a time, whatever the command line says.
    pub serial: bool,
}

impl Suite {
    /// Takes the arguments of `cargo test`. A test is named `module::function::scheme`.
    pub fn run(self) -> ExitCode {
        let (mut arguments, filters) = parse_arguments(env::args());
        let from_environment = || env::var("RUST_TEST_THREADS").ok()?.parse().ok();
        arguments.test_threads =
            if self.serial { Some(1) } else { arguments.test_threads.or_else(from_environment) };
        let mut trials = self.trials();
        trials.retain(|trial| {
            let matches = |filter: &String| match arguments.exact {
                true => trial.name() == filter,
                false => trial.name().contains(filter),
            };
            filters.is_empty() || filters.iter().any(matches)
        });
        libtest_mimic::run(&arguments, trials).exit_code()
    }

    /// Scheme by scheme, so that a heavy test seldom runs beside itself.
    fn trials(&self) -> Vec<Trial> {
        let mut tests = Vec::from_iter(inventory::iter::<Test>);
        tests.sort_by_key(|test| test.path);
        let mut trials = Vec::new();
        for test in &tests {
            if let Body::Once(body) = test.body {
                trials.push(self.trial(test, "", body));
            }
        }
        for scheme in &self.schemes {
            for test in &tests {
                if let Body::EachScheme(body) = test.body {
                    let (suffix, scheme) = (format!("::{scheme}"), scheme.clone());
                    trials.push(self.trial(test, &suffix, move || body(&scheme)));
                }
            }
        }
        trials
    }

    fn trial(&self, test: &Test, suffix: &str, body: impl FnOnce() + Send + 'static) -> Trial {
        let (_crate, path) = test.path.split_once("::").unwrap();
        let (name, watchdog) = (format!("{path}{suffix}"), self.watchdog);
        Trial::ignorable_test(name.clone(), move || watch(name, watchdog, body))
            .with_ignored_flag(test.ignored)
    }
}

/// Takes the name filters out, since libtest-mimic accepts only one.
fn parse_arguments(mut words: impl Iterator<Item = String>) -> (Arguments, Vec<String>) {
    const WITH_VALUE: [&str; 6] =
        ["--color", "--format", "--logfile", "--skip", "--test-threads", "-Z"];
    let (mut options, mut filters) = (Vec::from_iter(words.next()), Vec::new());
    while let Some(word) = words.next() {
        let value = WITH_VALUE.contains(&&*word).then(|| words.next()).flatten();
        if word.starts_with('-') { &mut options } else { &mut filters }.push(word);
        options.extend(value);
    }
    (Arguments::from_iter(options), filters)
}

/// Runs a test on a thread of its own.
fn watch(
    name: String,
    watchdog: Duration,
    body: impl FnOnce() + Send + 'static,
) -> Result<Completion, Failed> {
    let (running, news) = mpsc::channel();
    let thread = thread::Builder::new().name(name).spawn(move || {
        running.send(Transcript::current()).unwrap();
        body();
    })?;
    let transcript = news.recv()?;
    let failure = |why: &str| Err(format!("{}{why}", transcript.0.lock().unwrap()).into());
    if let Err(mpsc::RecvTimeoutError::Timeout) = news.recv_timeout(watchdog) {
        return failure("the watchdog gave up on it");
    }
    let Err(payload) = thread.join() else { return Ok(Completion::Completed) };
    if let Some(Ignored(why)) = payload.downcast_ref() {
        return Ok(Completion::ignored_with(why));
    }
    let text = payload.downcast_ref::<String>().map(String::as_str);
    failure(text.or(payload.downcast_ref().copied()).unwrap_or("it panicked"))
}

#[cfg(test)]
mod tests {
    use super::{Completion, Duration, Transcript, only_if, parse_arguments, thread, watch};

    fn outcome(watchdog: Duration, body: fn()) -> String {
        match watch("test".into(), watchdog, body) {
            Ok(Completion::Completed) => "passed".into(),
            Ok(Completion::Ignored { reason }) => format!("ignored: {}", reason.unwrap()),
            Err(failed) => format!("failed: {}", failed.message().unwrap()),
        }
    }

    #[test]
    fn only_a_test_that_reaches_its_end_passes() {
        let long = Duration::MAX;
        assert_eq!(outcome(long, || only_if(true, "verbs")), "passed");
        assert_eq!(outcome(long, || only_if(false, "verbs")), "ignored: only for verbs");
        let failing = || {
            Transcript::current().add("before");
            panic!("wrong");
        };
        assert_eq!(outcome(long, failing), "failed: before\nwrong");
        let stuck = || thread::sleep(Duration::MAX);
        assert_eq!(outcome(Duration::ZERO, stuck), "failed: the watchdog gave up on it");
    }

    #[test]
    fn filters_are_told_from_the_values_of_options() {
        let words = "suite a --skip b --exact c --test-threads=2 d".split(' ').map(String::from);
        let (arguments, filters) = parse_arguments(words);
        assert_eq!(filters, ["a", "c", "d"]);
        assert_eq!((arguments.skip, arguments.test_threads), (vec!["b".into()], Some(2)));
    }
}
