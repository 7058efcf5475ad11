//! A table that several queries of a run hold, through checkpoints.

use super::{checkpoints, written};
use crate::harness::Sandbox;

const SOURCES: &str =
    "CREATE STREAM hits (id INT); CREATE TABLE pages (id INT PRIMARY KEY, n INT);";

/// Runs a join for each of `sinks`, on more hits and on `pages` rows of the table.
fn run(sandbox: &Sandbox, sinks: &str, hits: &[u32], pages: u32) {
    let join = |sink| {
        format!("CREATE STREAM {sink} AS SELECT h.id, n FROM hits h JOIN pages p ON h.id = p.id;")
    };
    sandbox.write("app.sql", SOURCES.to_owned() + &String::from_iter(sinks.chars().map(join)));
    let line = |id: u32| format!("{{\"id\":{id},\"n\":{id}}}\n");
    sandbox.write("in/hits.jsonl", String::from_iter(hits.iter().copied().map(line)));
    sandbox.write("in/pages.jsonl", String::from_iter((1..=pages).map(line)));
    sandbox.run("run app.sql -i in -o out --data-dir data --workers 2 --allow-breaking").success();
}

#[test]
fn it_is_saved_once_however_often_the_run_resumes() {
    let sizes = ["a", "abcde"].map(|sinks| {
        let sandbox = Sandbox::new();
        run(&sandbox, sinks, &[1], 10_000);
        run(&sandbox, sinks, &[1, 2], 10_000);
        assert_eq!(written(&sandbox, &sinks[sinks.len() - 1..]), "11 22");
        checkpoints(&sandbox).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>()
    });
    assert!(sizes[1] < sizes[0] * 3 / 2, "{sizes:?}");
}

#[test]
fn it_outlasts_its_first_reader_and_is_kept_from_a_later_one() {
    let sandbox = Sandbox::new();
    run(&sandbox, "ab", &[1], 1);
    run(&sandbox, "bc", &[1, 1, 2], 2);
    run(&sandbox, "bc", &[1, 1, 2, 1, 2], 2);
    assert_eq!(written(&sandbox, "b"), "11 11 22 11 22");
    assert_eq!(written(&sandbox, "c"), "22 22");
}
