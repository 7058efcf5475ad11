//! A cluster loses a process, and is started again with another number of them.

use std::fs;
use std::process::Command;

use super::kills::{MOMENTS, await_moment};
use super::{RUN_SHOP, Running, assert_same_output, last_checkpoint, shop};
use crate::cluster::{led, run_on, seats};
use crate::harness::{Outcome, Sandbox, setting};

const OPTIONS: &str = "out --dead-letter out/dead --data-dir data --checkpoint-interval 1ms";

fn expecting(orders: u64) -> Sandbox {
    let sandbox = shop(orders);
    sandbox.run(&format!("{RUN_SHOP} expected --dead-letter expected/dead")).success();
    sandbox
}

fn start(sandbox: &Sandbox, seats: &[String], workers: usize) -> Vec<Running> {
    let run = format!("{RUN_SHOP} {OPTIONS} --batch-size 20 --workers {workers}");
    seats.iter().map(|seat| Running::start(sandbox, &format!("{run} {seat}"))).collect()
}

fn signal(name: &str, run: &Running) {
    assert!(Command::new("kill").args([name, &run.0.id().to_string()]).status().unwrap().success());
}

/// The only error of a process that has failed.
#[track_caller]
fn only_error(outcome: Outcome) -> String {
    let messages = outcome.failure(1);
    let errors: Vec<_> = messages.lines().filter(|line| line.starts_with("error")).collect();
    assert!(errors.len() == 1 && !messages.contains("panic"), "{messages}");
    errors[0].to_owned()
}

#[test]
fn kills_of_one_process_leave_the_output_of_an_undisturbed_run() {
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let (sandbox, mut kills) = (expecting(4000), 0);
    while kills < setting("KILLS", 8) as usize {
        let (processes, workers) = [(3, 1), (2, 2), (1, 1), (2, 1)][kills % 4];
        let mut runs = start(&sandbox, &seats(processes), workers);
        await_moment(&sandbox, &mut runs[0], MOMENTS[kills % 3], &mut random);
        let victim = (kills / 4 + processes - 1) % processes;
        runs[victim].0.kill().unwrap();
        let outcomes: Vec<Outcome> = runs.into_iter().map(Running::outcome).collect();
        if outcomes[0].status == 0 {
            assert_same_output(&sandbox, "out", "expected");
            fs::remove_dir_all(sandbox.path("data")).unwrap();
            continue;
        }
        for survivor in outcomes.into_iter().filter(|outcome| outcome.status > 0) {
            let error = only_error(survivor);
            assert!(error.starts_with(&format!("error: process {victim} (")), "{error}");
            assert!(error.contains(") was lost: "), "{error}");
        }
        kills += 1;
    }
    led(run_on(3, &sandbox, &format!("{RUN_SHOP} {OPTIONS} --workers 2")));
    assert_same_output(&sandbox, "out", "expected");
}

#[test]
fn a_signal_to_any_process_stops_all_in_good_order() {
    let sandbox = expecting(4001);
    let mut runs = start(&sandbox, &seats(2), 1);
    assert!(runs[0].runs_until(|| last_checkpoint(&sandbox) > 1));

    signal("-TERM", &runs[1]);

    let leader = led(runs.into_iter().map(Running::outcome).collect());
    assert!(leader.stderr.contains("stopped by a signal"), "{}", leader.stderr);
    sandbox.run(&format!("{RUN_SHOP} {OPTIONS}")).success();
    assert_same_output(&sandbox, "out", "expected");
}

#[test]
fn a_process_that_falls_silent_counts_as_lost() {
    let (sandbox, mut seats) = (shop(4002), seats(2));
    seats[0] = seats[0].replace("3m", "10s");
    let mut runs = start(&sandbox, &seats, 1);
    assert!(runs[0].runs_until(|| last_checkpoint(&sandbox) > 0));

    signal("-STOP", &runs[1]);

    let error = only_error(runs.remove(0).outcome());
    assert!(error.ends_with("was lost: nothing came from it for 10s"), "{error}");
}
