//! What stops a run before its input ends: signals, a full disk, and too much memory.

use std::fs;
use std::process::Command;

use super::{
    COUNTS, RUN_COUNTS, RUN_SHOP, Running, assert_same_output, checkpoints, counted, hits,
    last_checkpoint, shop, written,
};
use crate::harness::{Outcome, Sandbox};

const RUN_LIVE: &str = "run app.sql --input hits=- --emit every-change --output out \
    --data-dir data --checkpoint-interval 1h";

fn stop(run: Running, signal: &str) -> Outcome {
    let kill = format!("kill -{signal} {}", run.0.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    run.outcome()
}

fn has_rows(sandbox: &Sandbox, sink: &str, rows: usize) -> bool {
    let text = fs::read_to_string(sandbox.path(&format!("out/{sink}.jsonl")));
    text.is_ok_and(|text| text.matches('\n').count() >= rows)
}

/// Runs millrace where no file can grow beyond one or two KiB, as the shell counts blocks.
fn run_on_small_disk(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -f 2 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_millrace")]);
    Outcome::of(shell.args(arguments.split_whitespace()).current_dir(sandbox.path("")))
}

#[test]
fn sigterm_takes_a_checkpoint_of_all_that_was_written() {
    let sandbox = shop(2000);
    sandbox.run(&format!("{RUN_SHOP} expected")).success();
    // Under this guarantee nothing is cut back, so a row that the checkpoint missed would double.
    let command = format!("{RUN_SHOP} out --data-dir data --guarantee at-least-once");
    let slow = format!("{command} --checkpoint-interval 1h --batch-size 1");
    let mut run = Running::start(&sandbox, &slow);
    assert!(run.runs_until(|| has_rows(&sandbox, "spent", 50)));
    let outcome = stop(run, "TERM");
    assert!(outcome.stderr.contains("stopped by a signal"), "{outcome:?}");
    outcome.success();
    assert_eq!(last_checkpoint(&sandbox), 1);
    sandbox.run(&command).success();
    assert_same_output(&sandbox, "out", "expected");
}

#[test]
fn a_signal_closes_no_window_and_a_pipe_goes_on_with_what_comes_next() {
    let sandbox = Sandbox::new();
    let daily = "CREATE TABLE daily AS SELECT page, COUNT(*) AS n FROM hits
        WINDOW TUMBLING (SIZE 1 DAY) GROUP BY page EMIT FINAL;";
    sandbox.write("app.sql", [COUNTS, daily].concat());
    let mut run = Running::start(&sandbox, RUN_LIVE);
    run.send(&hits("aa"));
    assert!(run.runs_until(|| has_rows(&sandbox, "counts", 2)));
    let outcome = stop(run, "INT");
    assert!(outcome.stderr.contains("a pipe cannot be read again"), "{outcome:?}");
    outcome.success();
    assert_eq!(written(&sandbox, "daily"), "");

    let mut run = Running::start(&sandbox, RUN_LIVE);
    run.send(&hits("a"));
    drop(run.0.stdin.take());
    run.outcome().success();
    assert_eq!(written(&sandbox, "counts"), "a1 a2 a3");
    assert!(sandbox.read("out/daily.jsonl").contains("\"N\":3"));
}

#[test]
fn a_second_process_is_refused_before_it_touches_the_output() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", COUNTS);
    sandbox.write("hits.jsonl", hits("b"));
    let mut run = Running::start(&sandbox, RUN_LIVE);
    run.send(&hits("a"));
    assert!(run.runs_until(|| has_rows(&sandbox, "counts", 1)));
    let message = sandbox.run(RUN_COUNTS).failure(1);
    assert_eq!(message, "error: the data directory data is in use by another process\n");
    assert_eq!(written(&sandbox, "counts"), "a1");
}

#[test]
fn a_full_disk_is_named_and_leaves_the_last_checkpoint_good() {
    let many: String = ('一'..).take(1000).collect();
    let discarding = "run app.sql --input hits=hits.jsonl --discard --data-dir data";
    for (command, file) in [(RUN_COUNTS, "out/counts.jsonl"), (discarding, "2.staged")] {
        let sandbox = counted("ab");
        let before = checkpoints(&sandbox);
        sandbox.write("hits.jsonl", hits(&format!("ab{many}a")));
        let message = run_on_small_disk(&sandbox, command).failure(1);
        assert!(message.contains(&format!("{file}: File too large")), "{message}");
        assert_eq!(checkpoints(&sandbox), before);

        sandbox.run(RUN_COUNTS).success();
        let rows: String = many.chars().map(|page| format!("{page}1 ")).collect();
        assert_eq!(written(&sandbox, "counts"), format!("a1 b1 {rows}a2"));
    }
}

#[test]
fn the_memory_limit_stops_a_growing_run_and_leaves_the_last_checkpoint_good() {
    let sandbox = counted("ab");
    let before = checkpoints(&sandbox);
    let command = "run app.sql --records - --discard --workers 1 --data-dir data \
        --checkpoint-interval 1h --memory-limit 120M";
    let mut run = Running::start(&sandbox, command);
    let padding = "x".repeat(1 << 16);
    let mut sent = (0..20_000).map(|page| {
        let hit = format!(r#"{{"topic":"HITS","value":{{"PAGE":"{page}{padding}","AT":1}}}}"#);
        std::io::Write::write_all(run.0.stdin.as_mut().unwrap(), (hit + "\n").as_bytes())
    });
    assert!(sent.any(|sent| sent.is_err()), "intake went on");
    let message = run.outcome().failure(1);
    assert!(message.contains("of memory, which is over its limit of 120 MiB"), "{message}");
    assert_eq!(checkpoints(&sandbox), before);

    sandbox.write("hits.jsonl", hits("aba"));
    sandbox.run(RUN_COUNTS).success();
    assert_eq!(written(&sandbox, "counts"), "a1 b1 a2");
}
