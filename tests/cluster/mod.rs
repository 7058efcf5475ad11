//! `--cluster`: several processes on loopback do what one does. Kills are in `checkpoints`.

mod joining;
mod results;

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::harness::{Outcome, Sandbox};

/// A listener on a free port. Ports of outgoing connections lie higher, so none takes it later.
pub(crate) fn listener() -> TcpListener {
    static TRIES: AtomicU32 = AtomicU32::new(0);
    loop {
        let number = std::process::id() % 20 * 1000 + TRIES.fetch_add(1, Ordering::Relaxed);
        if let Ok(listener) = TcpListener::bind(format!("127.0.0.1:{}", 10_000 + number % 20_000)) {
            return listener;
        }
    }
}

/// The addresses for a cluster of `processes`.
pub(crate) fn hosts(processes: usize) -> Vec<String> {
    (0..processes).map(|_| listener().local_addr().unwrap().to_string()).collect()
}

/// The options of each process of a new cluster.
pub(crate) fn seats(processes: usize) -> Vec<String> {
    let hosts = hosts(processes).join(",");
    let seat = |process| format!("--cluster {hosts} --process {process} --cluster-timeout 3m");
    (0..processes).map(seat).collect()
}

/// Runs `commands` side by side.
fn together(commands: impl IntoIterator<Item = Command>) -> Vec<Outcome> {
    let start = |mut command: Command| std::thread::spawn(move || Outcome::of(&mut command));
    let threads: Vec<_> = commands.into_iter().map(start).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

/// Runs `millrace` with `arguments` as each process of a cluster.
pub(crate) fn run_on(processes: usize, sandbox: &Sandbox, arguments: &str) -> Vec<Outcome> {
    together(seats(processes).iter().map(|seat| sandbox.command(&format!("{arguments} {seat}"))))
}

/// What process 0 did, if all have succeeded.
#[track_caller]
pub(crate) fn led(mut outcomes: Vec<Outcome>) -> Outcome {
    assert!(outcomes.iter().all(|outcome| outcome.status == 0), "{outcomes:#?}");
    assert!(outcomes[1..].iter().all(|outcome| outcome.stdout.is_empty()));
    outcomes.swap_remove(0)
}
