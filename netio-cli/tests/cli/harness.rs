//! Starting `netio` processes, and watching them under a watchdog.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use netio_test::Transcript;
pub use netio_test::{only_if, skip};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const NETIO: &str = env!("CARGO_BIN_EXE_netio");
/// The schemes whose traffic is kernel TCP, which `ss` and nftables can reach.
pub const TCP_SCHEMES: &str = "tcp,ofi+tcp,ofi+tcp+msg,ofi+tcp+rxm";
pub const MIB: u64 = 1 << 20;

/// No process of a test lives longer, so no read from one blocks longer.
static WATCHDOG_SECONDS: AtomicU64 = AtomicU64::new(180);

fn watchdog() -> Duration {
    Duration::from_secs(WATCHDOG_SECONDS.load(Ordering::Relaxed))
}

/// Gives processes this much longer, for a test whose length the user chooses.
pub fn outlive(duration: Duration) {
    WATCHDOG_SECONDS.fetch_add(duration.as_secs(), Ordering::Relaxed);
}

/// Also looks where Debian keeps `nft`, and where `scripts/test-tools` puts `promtool`.
pub fn tool(program: &str) -> Command {
    let (path, target) = (env::var("PATH").unwrap(), env!("CARGO_TARGET_TMPDIR"));
    let mut command = Command::new(program);
    command.env("PATH", format!("{path}:/usr/sbin:/sbin:{target}/../tools"));
    command
}

/// Skips the test if this host lacks the scheme's provider.
pub fn require(scheme: &str) {
    static INFO: OnceLock<Value> = OnceLock::new();
    let known = &INFO.get_or_init(|| netio(&["info", "--json"]).success().json())["schemes"];
    let found = known.as_array().unwrap().iter().find(|entry| entry["scheme"] == scheme);
    if let Some(reason) = found.and_then(|entry| entry["reason"].as_str()) {
        skip(format_args!("{scheme}: {reason}"));
    }
}

/// Runs a test that has a parameter.
pub fn on_scheme(scheme: &str, test: fn(&str)) {
    require(scheme);
    test(scheme);
}

pub fn only_over_tcp(scheme: &str) {
    only_if(scheme.contains("tcp"), "schemes over TCP");
}

/// The chosen schemes, for a test that runs them all at once.
pub fn schemes() -> Vec<String> {
    let schemes = netio_test::schemes(TCP_SCHEMES);
    schemes.iter().for_each(|scheme| require(scheme));
    schemes
}

/// Those of [`schemes`] that run over TCP. The test is ignored if there is none.
pub fn tcp_schemes() -> Vec<String> {
    let schemes = Vec::from_iter(schemes().into_iter().filter(|scheme| scheme.contains("tcp")));
    only_if(!schemes.is_empty(), "schemes over TCP");
    schemes
}

/// A free place to listen.
pub fn any_url(scheme: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if scheme.ends_with("shm") {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        return format!("{scheme}://netio-cli-{}-{number}", std::process::id());
    }
    format!("{scheme}://{}:0", env::var("NETIO_TEST_HOST").unwrap_or("127.0.0.1".into()))
}

/// A file of detector data. The test is skipped if it is missing.
pub fn data_file(name: &str) -> String {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let path = env::var_os("NETIO_DATA").map_or_else(beside, PathBuf::from).join(name);
    if !path.exists() {
        skip(format_args!("{} is missing; set NETIO_DATA", path.display()));
    }
    path.to_str().unwrap().into()
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// A file to repeat. Its length is prime, so a lost or repeated page shifts all that follows.
    pub fn pattern(&self) -> (String, Vec<u8>) {
        let bytes = noise(1_000_003);
        (self.file("pattern", &bytes), bytes)
    }
}

#[track_caller]
pub fn until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn netio(arguments: &[&str]) -> Process {
    Process::start(Command::new(NETIO).args(arguments))
}

/// Starts `netio recv` on a free port, and returns its URL too.
pub fn recv(scheme: &str, flags: &[&str]) -> (Process, String) {
    netio(&[&["recv", &any_url(scheme)], flags].concat()).listening()
}

pub fn send(url: &str, flags: &[&str]) -> Process {
    netio(&[&["send", url, "--json"], flags].concat())
}

/// Killed when it is dropped.
pub struct Process {
    child: Arc<Mutex<Child>>,
    pub id: u32,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    lines: Mutex<mpsc::Receiver<String>>,
    pardon: mpsc::Sender<()>,
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        Process::start_with_stderr(command, Stdio::piped())
    }

    pub fn start_with_stderr(command: &mut Command, stderr: impl Into<Stdio>) -> Process {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (id, stdin, stdout) = (child.id(), child.stdin.take(), child.stdout.take());
        let (transcript, arguments) = (Transcript::current(), Vec::from_iter(command.get_args()));
        transcript.add(format_args!("[{id}] {:?} {arguments:?}", command.get_program()));
        let (stderr, (say, lines)) = (child.stderr.take(), mpsc::channel());
        thread::spawn(move || {
            let Some(stderr) = stderr else { return };
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).into_owned();
                transcript.add(format_args!("[{id}] {line}"));
                let _ = say.send(line);
            }
        });
        let (child, (pardon, dropped)) = (Arc::new(Mutex::new(child)), mpsc::channel());
        let watched = child.clone();
        thread::spawn(move || {
            if dropped.recv_timeout(watchdog()).is_err() {
                let _ = watched.lock().unwrap().kill();
            }
        });
        Process { child, id, stdin, stdout, lines: lines.into(), pardon }
    }

    /// The rest of the next line on stderr, which must start with `prefix`.
    #[track_caller]
    pub fn line(&self, prefix: &str) -> String {
        let line =
            self.lines.lock().unwrap().recv_timeout(watchdog()).expect("stderr has another line");
        line.strip_prefix(prefix).unwrap_or_else(|| panic!("expected {prefix:?}: {line}")).into()
    }

    #[track_caller]
    pub fn listening(self) -> (Process, String) {
        let url = self.line("listening on ");
        (self, url)
    }

    /// Calls off the watchdog, for a process that only has to be there.
    pub fn spare(&self) {
        self.pardon.send(()).unwrap();
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    #[track_caller]
    pub fn expect_output(&mut self, expected: &[u8]) {
        let mut bytes = vec![0; expected.len()];
        self.stdout.as_mut().unwrap().read_exact(&mut bytes).unwrap();
        assert!(bytes == expected, "the output differs");
    }

    /// Checks that stdout is `pattern` over and over, to its end, and returns its length.
    /// `progress` is told the length so far after each read.
    pub fn expect_repeats(&mut self, pattern: &[u8], progress: impl FnMut(u64)) -> u64 {
        expect_repeats(self.stdout.take().unwrap(), pattern, progress)
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "process {} has ended", self.id);
        kill_process(Pid::from_raw(self.id as i32).unwrap(), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().unwrap().try_wait().unwrap().is_none()
    }

    /// Waits for the end, with stdin left open.
    #[track_caller]
    pub fn exit(mut self, code: i32) -> Ended {
        let mut stdout = Vec::new();
        if let Some(mut pipe) = self.stdout.take() {
            pipe.read_to_end(&mut stdout).unwrap();
        }
        until("the process ends", || !self.is_running());
        let (at, status) = (Instant::now(), self.child.lock().unwrap().wait().unwrap());
        let stderr = self.lines.lock().unwrap().iter().collect::<Vec<_>>().join("\n");
        assert_eq!(status.code(), Some(code), "process {} ended with {status}: {stderr}", self.id);
        Ended { stdout, stderr, at }
    }

    #[track_caller]
    pub fn success(mut self) -> Ended {
        self.stdin = None;
        self.exit(0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut child = self.child.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let _ = child.kill();
        let _ = child.wait();
    }
}

pub fn expect_repeats(mut from: impl Read, pattern: &[u8], mut progress: impl FnMut(u64)) -> u64 {
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    loop {
        let expected = &pattern[(total % pattern.len() as u64) as usize..];
        let most = buffer.len().min(expected.len());
        let count = from.read(&mut buffer[..most]).unwrap();
        if count == 0 {
            return total;
        }
        assert!(buffer[..count] == expected[..count], "the output differs after byte {total}");
        total += count as u64;
        progress(total);
    }
}

/// A figure such as `VmHWM` of a process, in bytes, unless it has ended.
pub fn memory(process: u32, figure: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(figure))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10)
}

pub struct Ended {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub at: Instant,
}

impl Ended {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).expect("stdout is one JSON object")
    }

    #[track_caller]
    pub fn count(&self, key: &str) -> u64 {
        self.json()[key].as_u64().unwrap_or_else(|| panic!("no {key} in {}", self.json()))
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Ended {
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?}: {}", self.stderr);
        self
    }

    /// For `send`: every message is counted once. Returns the unconfirmed.
    #[track_caller]
    pub fn balance(&self) -> u64 {
        assert_eq!(self.count("delivered") + self.count("unconfirmed"), self.count("messages"));
        self.count("unconfirmed")
    }
}
