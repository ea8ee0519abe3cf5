//! SIGINT, SIGTERM and SIGHUP. The first asks for a drain within the close timeout, and a second
//! cuts it short. A command that is still stuck after that, as on a blocked output, is ended for it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::failure::{Failure, Result, TICK};
use crate::summary::Summary;

/// `timeout` and some shells deliver one signal twice, to the process and to its group.
const ECHO: Duration = Duration::from_millis(250);

/// What a command gets, past its deadline, to report by itself.
const GRACE: Duration = Duration::from_secs(2);

/// True under `nohup`, whose user wants the command to outlive the terminal.
fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

#[derive(Clone)]
pub struct Signals {
    deadline: Arc<Mutex<Option<Instant>>>,
    close_timeout: Duration,
}

impl Signals {
    pub fn install(close_timeout: Duration, summary: Summary) -> Result<Signals> {
        let failed = Failure::during("watch for", "signals");
        // With a handler, a write past `ulimit -f` fails as on a full disk, and does not kill us.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(&failed)?;
        let stops = [SIGINT, SIGTERM].into_iter().chain((!ignores_hangup()).then_some(SIGHUP));
        let mut arrivals = signal_hook::iterator::Signals::new(stops).map_err(&failed)?;
        let signals = Signals { deadline: Arc::default(), close_timeout };
        let shared = signals.clone();
        let watch = move || {
            arrivals.forever().next();
            let first = Instant::now();
            let mut deadline = first + close_timeout;
            while Instant::now() < deadline + GRACE {
                *shared.deadline.lock().unwrap_or_else(PoisonError::into_inner) = Some(deadline);
                thread::sleep(TICK);
                if arrivals.pending().count() > 0 && first.elapsed() > ECHO {
                    deadline = deadline.min(Instant::now());
                }
            }
            let stuck = Failure::new("stopped by a signal while a file or pipe was still blocked");
            // What is blocked may be stderr, so the summary gets only so long.
            let _ = thread::Builder::new().spawn(move || {
                process::exit(summary.finish(Err(stuck)).into());
            });
            thread::sleep(GRACE);
            process::exit(1);
        };
        thread::Builder::new().name("signals".into()).spawn(watch).map_err(&failed)?;
        Ok(signals)
    }

    fn deadline(&self) -> Option<Instant> {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// True once a signal has asked the command to stop its input and drain.
    pub fn is_stopping(&self) -> bool {
        self.deadline().is_some()
    }

    /// How long a drain that starts now may take: the close timeout, or what a signal left of it.
    pub fn drain_time(&self) -> Duration {
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        self.deadline().map_or(self.close_timeout, left)
    }

    /// True once a signal's time to drain has run out.
    pub fn is_overdue(&self) -> bool {
        self.is_stopping() && self.drain_time().is_zero()
    }
}
