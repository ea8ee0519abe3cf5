//! Private network namespaces, where a test may cut connections and drop packets. The test is
//! skipped if the host cannot make them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{NETIO, Process, skip, tool};

pub struct Namespace {
    /// Lives until its stdin closes, so it cannot outlast the test.
    holder: Process,
    pub host: &'static str,
}

impl Namespace {
    /// One with only a loopback interface.
    pub fn new() -> Namespace {
        Namespace::hold(tool("unshare").args(["--map-root-user", "--net"]), "127.0.0.1")
    }

    /// Two, joined to each other and to nothing else.
    pub fn pair() -> [Namespace; 2] {
        let near = Namespace::hold(tool("unshare").args(["--map-root-user", "--net"]), "10.7.0.1");
        let far = Namespace::hold(near.enter("unshare").arg("--net"), "10.7.0.2");
        near.run("ip", &format!("link add name wire type veth peer name wire netns {}", far.id()));
        near.plug_in();
        far.plug_in();
        [near, far]
    }

    /// Four, each joined to a bridge in a fifth.
    pub fn switched() -> (Namespace, [Namespace; 4]) {
        let switch = Namespace::new();
        switch.run("ip", "link add name switch up type bridge");
        let hosts = ["10.7.0.1", "10.7.0.2", "10.7.0.3", "10.7.0.4"].map(|address| {
            let host = Namespace::hold(switch.enter("unshare").arg("--net"), address);
            let (id, link) = (host.id(), "up master switch type veth peer name wire");
            switch.run("ip", &format!("link add name to{id} {link} netns {id}"));
            host.plug_in();
            host
        });
        (switch, hosts)
    }

    fn plug_in(&self) {
        self.run("ip", &format!("address add {}/24 dev wire", self.host));
        self.run("ip", "link set wire up");
    }

    fn hold(unshare: &mut Command, host: &'static str) -> Namespace {
        let script = "ip link set lo up && nft list tables && ss -tH && echo ready && exec cat";
        let mut holder = Process::start(unshare.args(["sh", "-c", script]));
        let mut line = String::new();
        BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
        if line != "ready\n" {
            skip(format_args!("no private network with ip, ss and nft: {}", holder.line("")));
        }
        holder.spare();
        Namespace { holder, host }
    }

    fn id(&self) -> String {
        // Once it has been reaped, its number might name a process on the host's network.
        assert!(self.holder.is_running(), "the namespace is gone");
        self.holder.id.to_string()
    }

    pub fn enter(&self, program: &str) -> Command {
        let mut command = tool("nsenter");
        let target = self.id();
        command.args(["--target", &target, "--user", "--net", "--preserve-credentials", program]);
        command
    }

    fn run(&self, program: &str, arguments: &str) {
        let status = self.enter(program).args(arguments.split(' ')).status().unwrap();
        assert!(status.success(), "{program} {arguments}");
    }

    pub fn recv(&self, scheme: &str, flags: &[&str]) -> (Process, String) {
        self.listen(&format!("{scheme}://{}:0", self.host), flags)
    }

    pub fn listen(&self, url: &str, flags: &[&str]) -> (Process, String) {
        Process::start(self.enter(NETIO).args(["recv", url]).args(flags)).listening()
    }

    pub fn send(&self, url: &str, flags: &[&str]) -> Process {
        Process::start(self.enter(NETIO).args(["send", url, "--json"]).args(flags))
    }

    /// Drops this share of packets as they arrive, so that the sending kernel learns nothing.
    pub fn lose(&self, percent: u8) {
        let chosen = match percent {
            100 => String::new(),
            _ => format!("numgen random mod 100 < {percent} "),
        };
        let chain = format!("type filter hook input priority 0; {chosen}drop;");
        self.run("nft", &format!("table inet faults {{ chain in {{ {chain} }}; }}"));
    }

    pub fn partition(&self) {
        self.lose(100);
    }

    pub fn heal(&self) {
        self.run("nft", "delete table inet faults");
    }

    /// Destroys every established connection. False if there was none.
    pub fn cut(&self) -> bool {
        let mut ss = self.enter("ss");
        ss.args(["-K", "-tHn", "state", "established"]).stderr(Stdio::inherit());
        let output = ss.output().unwrap();
        assert!(output.status.success());
        !output.stdout.is_empty()
    }
}
