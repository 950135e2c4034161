//! Real worker processes on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use marquetry::Settings;
use marquetry::cluster::{Access, Workers};

use super::command::marquetry;

pub const TOKEN: &str = "dummy-token";

/// It is killed when it is dropped.
pub struct Worker {
    process: Child,
    pub address: String,
}

/// The binary, with the token.
pub fn with_token(mut command: Command) -> Command {
    command.env("MARQUETRY_CLUSTER_TOKEN", TOKEN);
    command
}

impl Worker {
    pub fn start(home: &Path) -> Self {
        Self::of(marquetry(home), &[])
    }

    /// A worker of one thread, from `command` with these further `arguments`.
    pub fn of(command: Command, arguments: &[&str]) -> Self {
        let mut command = with_token(command);
        command.args(["worker", "--listen", "127.0.0.1:0", "--threads", "1"]).args(arguments);
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut first) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        log.read_line(&mut first).unwrap();
        std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::stderr()));
        let address = first.trim().strip_prefix("listening: ").expect(&first).to_owned();
        Self { process, address }
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        self.process.wait().unwrap();
    }

    pub fn freeze(&self) {
        self.signal("STOP");
    }

    pub fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits until it computes, or until it no longer does.
    pub fn wait_until(&self, is_busy: bool) {
        let ticks = || {
            let stat =
                std::fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
            stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
        };
        let start = Instant::now();
        loop {
            let before = ticks();
            std::thread::sleep(Duration::from_millis(500));
            match (ticks() - before, is_busy) {
                (0, false) | (5.., true) => return,
                _ => assert!(start.elapsed().as_secs() < 30, "waited for is_busy = {is_busy}"),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// As `--workers` takes them.
pub fn addresses(workers: &[Worker]) -> String {
    workers.iter().map(|worker| &worker.address).join(",")
}

pub async fn settings(workers: &[Worker]) -> Settings {
    let addresses = workers.iter().map(|worker| &worker.address);
    let mut settings = Settings::default();
    settings.workers =
        Some(Workers::connect(addresses, Access::new(TOKEN).unwrap()).await.unwrap());
    settings
}
