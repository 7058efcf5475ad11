//! `millrace run --data-dir`: whatever stops a run, the next one completes its output exactly.

#[cfg(unix)]
mod cluster;
mod frozen;
#[cfg(unix)]
mod kills;
mod refusals;
mod resuming;
mod sharing;
#[cfg(unix)]
mod stops;

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::harness::{Outcome, Sandbox};

/// Runs the [`shop`]. Its results go to the directory that comes next.
const RUN_SHOP: &str = "run app.sql --input in --emit every-change --output";

/// A count for each page, which shows at once if a record is lost or taken twice.
const COUNTS: &str = "
    CREATE STREAM hits (page STRING, at BIGINT) WITH (TIMESTAMP = 'at');
    CREATE TABLE counts AS SELECT page, COUNT(*) AS n FROM hits GROUP BY page;";

/// Runs [`COUNTS`] with checkpoints.
const RUN_COUNTS: &str =
    "run app.sql --input hits=hits.jsonl --emit every-change --output out --data-dir data";

/// An application with every kind of state, and seeded input for it, some of it late or bad.
///
/// Orders are padded, so that a few thousand fill several chunks.
fn shop(orders: u64) -> Sandbox {
    let mut random = fastrand::Rng::with_seed(orders);
    let mut customers = "id,country,referrer,at\n".to_owned();
    let (mut placed, mut paid) = (String::new(), String::new());
    for id in 0..orders {
        let (at, customer) = (5000 + id * 100, random.u8(..60));
        if id < 60 || id % 25 == 0 {
            let (country, referrer) = (random.char('a'..='e'), random.u8(..20));
            writeln!(customers, "{customer},{country},{referrer},{at}").unwrap();
        }
        let (amount, delay) = (random.u8(1..), if id % 50 == 7 { 5000 } else { random.u64(..300) });
        let fields = format!(r#""customer":{customer},"amount":{amount},"at":{}"#, at - delay);
        let end = if id % 199 == 198 { "" } else { "}" };
        writeln!(placed, r#"{{"id":{id},{fields},"note":"{:600}"{end}"#, "").unwrap();
        if random.bool() {
            writeln!(paid, r#"{{"id":{id},"method":"card","at":{}}}"#, at + 500).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", include_str!("frozen-v1/app.sql"));
    sandbox.write("in/customers.csv", customers);
    sandbox.write("in/orders.jsonl", placed);
    sandbox.write("in/payments.jsonl", paid);
    sandbox
}

/// [`COUNTS`], after a run on one hit for each letter of `pages`.
fn counted(pages: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", COUNTS);
    sandbox.write("hits.jsonl", hits(pages));
    sandbox.run(RUN_COUNTS).success();
    sandbox
}

/// A hit a second, for each letter of `pages`.
fn hits(pages: &str) -> String {
    let hit = |(second, page)| format!("{{\"page\":\"{page}\",\"at\":{second}000}}\n");
    (1..).zip(pages.chars()).map(hit).collect()
}

/// The values in the output file of `sink`, as `a1 b1 a2`.
fn written(sandbox: &Sandbox, sink: &str) -> String {
    let row = |line: &str| {
        let row: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        row.values().map(|value| value.to_string().replace('"', "")).collect::<String>()
    };
    sandbox.read(&format!("out/{sink}.jsonl")).lines().map(row).collect::<Vec<_>>().join(" ")
}

/// The files of the store, oldest first.
fn checkpoints(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path("data/checkpoints")).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The id of the newest checkpoint that counts, or 0.
fn last_checkpoint(sandbox: &Sandbox) -> u64 {
    let id = |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(".checkpoint")?.parse().ok();
    checkpoints(sandbox).iter().filter_map(id).max().unwrap_or(0)
}

#[track_caller]
fn assert_same_output(sandbox: &Sandbox, actual: &str, expected: &str) {
    let (actual, expected) = (sandbox.files(actual), sandbox.files(expected));
    assert!(actual.keys().eq(expected.keys()));
    for (name, text) in &expected {
        assert!(!text.is_empty(), "{name} shows nothing");
        let mut lines = (1..).zip(actual[name].lines().zip(text.lines()));
        assert_eq!(lines.find(|(_, (actual, expected))| actual != expected), None, "{name}");
        assert_eq!(actual[name].len(), text.len(), "{name}");
    }
}

/// A run in the background, which does not outlive its test.
struct Running(Child);

impl Running {
    fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut command = sandbox.command(arguments);
        Self(command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn send(&mut self, text: &str) {
        std::io::Write::write_all(self.0.stdin.as_mut().unwrap(), text.as_bytes()).unwrap();
    }

    /// Gives false if the run ends before `is_met`.
    fn runs_until(&mut self, mut is_met: impl FnMut() -> bool) -> bool {
        while !is_met() {
            if self.0.try_wait().unwrap().is_some() {
                return false;
            }
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        true
    }

    /// Waits for the end, with standard input still open. A signal gives status -1.
    fn outcome(mut self) -> Outcome {
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        let status = self.0.wait().unwrap().code().unwrap_or(-1);
        Outcome { status, stdout: String::new(), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
