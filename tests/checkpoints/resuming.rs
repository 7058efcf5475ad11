//! What a run makes of input and plans that have grown since its checkpoint.

use super::{COUNTS, RUN_COUNTS, assert_same_output, checkpoints, counted, hits, written};
use crate::harness::Sandbox;

#[test]
fn a_finished_run_writes_nothing_twice() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", COUNTS);
    sandbox.write("hits.jsonl", hits("aba"));
    for (emit, rows) in [("every-change", 3), ("final", 2)] {
        let command =
            format!("run app.sql -i hits=hits.jsonl -o - --emit {emit} --data-dir {emit}");
        let printed = [(); 3].map(|()| sandbox.run(&command).success().lines().count());
        assert_eq!(printed, [rows, 0, 0]);
    }
}

#[test]
fn a_file_that_has_grown_is_read_from_where_the_run_ended() {
    let sandbox = counted("ab");
    let before = checkpoints(&sandbox);
    assert!(sandbox.run(RUN_COUNTS).stderr.contains("rows: 0 in"));
    assert_eq!(checkpoints(&sandbox), before);

    sandbox.write("hits.jsonl", hits("abba"));
    assert!(sandbox.run(RUN_COUNTS).stderr.contains("rows: 2 in"));
    assert_eq!(written(&sandbox, "counts"), "a1 b1 b2 a2");
    assert_eq!(checkpoints(&sandbox).len(), 1);
}

#[test]
fn envelopes_keep_their_offsets_and_lines() {
    let sandbox = Sandbox::new();
    let offsets = "CREATE STREAM offsets AS SELECT ROWOFFSET AS n FROM hits;";
    sandbox.write("app.sql", [COUNTS, offsets].concat());
    let hit = format!(r#"{{"topic":"HITS","value":{{"PAGE":"a","AT":1}}}}{:9999}"#, "") + "\n";
    let run = |out: &str| format!("run app.sql --records in -o {out} --dead-letter {out}/dead");
    for repeats in [1, 2, 3] {
        sandbox.write("in", (hit.repeat(70) + "nonsense\n").repeat(repeats));
        sandbox.run(&(run("out") + " --emit every-change --data-dir data")).success();
    }
    sandbox.run(&(run("expected") + " --emit every-change")).success();
    assert_same_output(&sandbox, "out", "expected");
}

#[test]
fn inserted_rows_are_applied_once_and_more_may_follow() {
    let sandbox = Sandbox::new();
    sandbox.write("hits.jsonl", hits("a"));
    let insert = "INSERT INTO hits VALUES ('a', 1);";
    for (inserts, expected) in [(1, "a1 a2"), (1, "a1 a2"), (2, "a1 a2 a3")] {
        sandbox.write("app.sql", COUNTS.to_owned() + &insert.repeat(inserts));
        sandbox.run(RUN_COUNTS).success();
        assert_eq!(written(&sandbox, "counts"), expected);
    }
    sandbox.write("app.sql", COUNTS.to_owned() + &insert.replace("'a'", "'b'"));
    assert!(sandbox.run(RUN_COUNTS).failure(1).contains("rows of INSERT VALUES have changed"));
}

#[test]
fn a_limit_counts_the_rows_of_earlier_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", [COUNTS, "SELECT page FROM hits EMIT CHANGES LIMIT 3;"].concat());
    let printed = ["ab", "abcde"].map(|pages| {
        sandbox.write("hits.jsonl", hits(pages));
        let printed = sandbox.run("run app.sql -i hits=hits.jsonl -o - --data-dir data").success();
        printed.lines().filter(|line| !line.contains("COUNTS")).count()
    });
    assert_eq!(printed, [2, 1]);
}

#[test]
fn a_query_that_is_added_starts_empty_and_one_that_is_removed_is_forgotten() {
    let sandbox = counted("a");
    let more = "CREATE TABLE more AS SELECT page, COUNT(*) AS n FROM hits GROUP BY page;";
    let lives = [("aaa", more, "is new"), ("aaaa", "", "is gone"), ("aaaaa", more, "is new")];
    for (pages, query, note) in lives {
        sandbox.write("app.sql", [COUNTS, query].concat());
        sandbox.write("hits.jsonl", hits(pages));
        let messages = sandbox.run(&format!("{RUN_COUNTS} --allow-breaking")).stderr;
        assert!(messages.contains(&format!("query CTAS_MORE {note}")), "{messages}");
    }
    assert_eq!(written(&sandbox, "counts"), "a1 a2 a3 a4 a5");
    assert_eq!(written(&sandbox, "more"), "a1 a2 a1");
}

#[test]
fn the_guarantee_decides_what_becomes_of_output_after_the_checkpoint() {
    let (header, row) = ("PAGE,N,_deleted\na,1,false\n", "b,1,false\n");
    for (guarantee, copies) in [("exactly-once", 1), ("at-least-once", 2)] {
        let sandbox = Sandbox::new();
        let command = format!("{RUN_COUNTS} --output-format csv --guarantee {guarantee}");
        sandbox.write("app.sql", COUNTS);
        sandbox.write("hits.jsonl", hits("a"));
        sandbox.run(&command).success();
        sandbox.write("hits.jsonl", hits("ab"));
        sandbox.write("out/counts.csv", [header, row, "\"torn\nin a fie"].concat());
        sandbox.run(&command).success();
        assert_eq!(sandbox.read("out/counts.csv"), header.to_owned() + &row.repeat(copies));
    }
}

#[test]
fn a_row_keeps_more_copies_than_one_saved_record_holds() {
    let sandbox = Sandbox::new();
    let sql =
        "CREATE TABLE t (id INT PRIMARY KEY, g INT); CREATE TABLE u (g INT PRIMARY KEY, x INT);
        CREATE TABLE o AS
          SELECT x, COUNT(*) AS n FROM (SELECT g FROM t) a JOIN u ON a.g = u.g GROUP BY x;";
    let rows =
        |ids: std::ops::Range<u32>, g| ids.map(move |id| format!("{{\"id\":{id},\"g\":{g}}}\n"));
    let command = "run app.sql -i t.jsonl -i u.jsonl -o out --data-dir state";
    sandbox.write("app.sql", sql);
    sandbox.write("t.jsonl", String::from_iter(rows(0..5_000, 1)));
    sandbox.write("u.jsonl", "{\"g\":0,\"x\":0}\n");
    sandbox.run(command).success();
    sandbox.write("t.jsonl", String::from_iter(rows(0..5_000, 1).chain(rows(0..2_100, 2))));
    sandbox.run(command).success();
    sandbox.write("u.jsonl", "{\"g\":0,\"x\":0}\n{\"g\":1,\"x\":7}\n");
    sandbox.run(command).success();
    assert_eq!(sandbox.read("out/o.jsonl"), "{\"X\":7,\"N\":2900}\n");
}
