//! A part of a test that runs in a process of its own, to be killed, frozen or measured.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::{Scheme, eventually, patience};

/// What a child runs. A closure that captures nothing will do.
type Role = fn(&Scheme, &str);

pub const ROLE: &str = "NETIO_TEST_ROLE";
/// Tells the child's lines from what a library may print.
const MARK: &str = "\u{1}said ";

/// Functions lie at the same distances from each other in every process of one executable.
fn anchor() -> usize {
    hear as fn() -> String as usize
}

/// Runs the role that `order`, the value of [`ROLE`], describes.
pub fn enter(order: &str) {
    set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    let [offset, scheme, argument] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{ROLE} is malformed");
    };
    let address = anchor().wrapping_add(offset.parse().unwrap());
    // SAFETY: `spawn` took the offset from a `Role` in this same executable.
    let role = unsafe { std::mem::transmute::<usize, Role>(address) };
    role(&Scheme::named(scheme), argument);
}

/// In a child: sends a line to [`Child::hear`].
pub fn say(line: impl std::fmt::Display) {
    println!("{MARK}{line}");
}

/// In a child: waits for a line from [`Child::tell`]. It is empty after [`Child::finish`].
pub fn hear() -> String {
    std::io::stdin().lines().next().map(Result::unwrap).unwrap_or_default()
}

/// In a child: makes [`Child::resident`] count only the pages that it touches. Transparent huge
/// pages would round its stacks and heaps up, by megabytes and at any time.
pub fn use_small_pages() {
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
}

/// A running role. It is killed when this is dropped, or when the thread that started it ends.
pub struct Child {
    process: std::process::Child,
    lines: mpsc::Receiver<String>,
}

impl Scheme {
    /// Runs `role` with this scheme and `argument`, in a new process.
    pub fn spawn(&self, argument: impl std::fmt::Display, role: Role) -> Child {
        self.spawn_with::<&str>(&[], argument, role)
    }

    /// As [`spawn`](Scheme::spawn), with more variables in the child's environment.
    pub fn spawn_with<S: AsRef<std::ffi::OsStr>>(
        &self,
        variables: &[(S, S)],
        argument: impl std::fmt::Display,
        role: Role,
    ) -> Child {
        let offset = (role as usize).wrapping_sub(anchor());
        let mut process = Command::new(executable())
            .envs(variables.iter().map(|(name, value)| (name, value)))
            .env(ROLE, format!("{offset} {} {argument}", self.name()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (said, lines) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let Some((_, text)) = line.split_once(MARK) {
                    let _ = said.send(text.to_owned());
                }
            }
        });
        Child { process, lines }
    }

    /// Runs `role` to its end in a new process, where it can change or measure the process.
    #[track_caller]
    pub fn alone(&self, role: Role) {
        self.spawn("", role).finish();
    }
}

/// Still this executable if a build has replaced its file meanwhile.
fn executable() -> std::path::PathBuf {
    env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into())
}

impl Child {
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits for the child's next [`say`].
    #[track_caller]
    pub fn hear(&self) -> String {
        self.lines.recv_timeout(3 * patience()).expect("the child says something")
    }

    pub fn tell(&mut self, line: impl std::fmt::Display) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// SIGKILL, and waits until it is gone.
    pub fn kill(self) {}

    /// As [`kill`](Child::kill), but its input stays open, for a process that it has forked.
    pub fn kill_but_keep_input(&mut self) {
        let input = self.process.stdin.take();
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.process.stdin = input;
    }

    /// SIGSTOP, and waits until every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        eventually("the child stops", || {
            self.of_each_thread("status").all(|status| status.contains("State:\tT"))
        });
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Closes the child's input, and waits for it to end well.
    #[track_caller]
    pub fn finish(mut self) {
        self.process.stdin = None;
        eventually("the child exits", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success(), "the child failed");
    }

    fn of_each_thread(&self, file: &str) -> impl Iterator<Item = String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        threads.filter_map(move |thread| fs::read_to_string(thread.ok()?.path().join(file)).ok())
    }

    /// Its resident memory, in bytes.
    pub fn resident(&self) -> usize {
        let counts = fs::read_to_string(format!("/proc/{}/statm", self.id())).unwrap();
        counts.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * rustix::param::page_size()
    }

    /// How many descriptors it has open.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
