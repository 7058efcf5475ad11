//! Upgrades of a run on files: its output files, its crashes, and input that it cannot read again.

use std::fs;

use super::{SOURCES, Served, compile, envelopes, versions, written};
use crate::harness::Sandbox;

const RUN: &str = "run app.sql --input in --output out --emit every-change --data-dir data";

const APPLICATION: &str = "
    CREATE STREAM copy AS SELECT k, v FROM s;
    CREATE TABLE totals AS SELECT k, {SUM|MAX}(v) AS x FROM copy GROUP BY k;
    CREATE TABLE overall AS SELECT SUM(x) AS x FROM totals;";

/// A sandbox in which the old version has run on `s`, and the new one is in its place.
fn edited(marked: &str, command: &str, s: &str) -> Sandbox {
    let (sandbox, [old, new]) = (Sandbox::new(), versions(marked));
    sandbox.write("app.sql", [SOURCES, &old].concat());
    sandbox.write("in/s.csv", format!("k,g,v\n{s}"));
    sandbox.run(command).success();
    sandbox.write("app.sql", [SOURCES, &new].concat());
    sandbox
}

fn append(sandbox: &Sandbox, rows: &str) {
    sandbox.write("in/s.csv", sandbox.read("in/s.csv") + rows);
}

/// The name and the bytes of each checkpoint.
fn checkpoints(sandbox: &Sandbox) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths =
        fs::read_dir(sandbox.path("data/checkpoints")).unwrap().map(|it| it.unwrap().path());
    let mut all: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    all.sort();
    all
}

/// Runs `command`, and then takes its checkpoints back, as if it had crashed just before its first.
fn crash(sandbox: &Sandbox, command: &str) {
    let before = checkpoints(sandbox);
    sandbox.run(command).success();
    checkpoints(sandbox).into_iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
    before.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: &str, cause: &str) {
    let before = (sandbox.files("out"), checkpoints(sandbox));
    let message = sandbox.run(command).failure(1);
    assert!(message.contains(cause), "{message}");
    assert!((sandbox.files("out"), checkpoints(sandbox)) == before);
}

#[test]
fn a_rebuild_writes_its_table_once_whatever_is_repeated() {
    let command = format!("{RUN} --output-format csv");
    let sandbox = edited(APPLICATION, &command, "1,0,5\n1,0,6\n");
    append(&sandbox, "1,0,7\n");
    assert_refused(&sandbox, &command, "needs --rebuild CTAS_TOTALS");
    assert_refused(&sandbox, &format!("{command} --rebuild total"), "there is no query total");

    let command = format!("{command} --rebuild totals");
    crash(&sandbox, &command);
    sandbox.run(&command).success();
    sandbox.run(&command).success();
    let last_values = |sink: &str, field: usize| {
        let text = sandbox.read(&format!("out/{sink}.csv"));
        Vec::from_iter(text.lines().skip(1).map(|row| row.split(',').nth(field).unwrap())).join(" ")
    };
    assert_eq!(last_values("copy", 1), "5 6 7");
    assert_eq!(last_values("totals", 1), "5 11 6 7");
    assert!(last_values("overall", 0).ends_with("5 11 6 7"), "{}", sandbox.read("out/overall.csv"));
    assert!(!sandbox.path("data/rebuild").exists());
}

#[test]
fn a_rebuild_stops_at_the_checkpoint_in_a_file_of_several_chunks() {
    let rows = |count| format!("1,0,{:01000}\n", 1).repeat(count);
    let counts = "CREATE TABLE n AS SELECT k, COUNT({v|*}) AS n FROM s GROUP BY k;";
    let command = RUN.replace("every-change", "batched");
    let sandbox = edited(counts, &command, &rows(1500));
    let before = sandbox.read("out/n.jsonl");
    append(&sandbox, &rows(1000));
    sandbox.run(&format!("{command} --rebuild n")).success();
    let output = sandbox.read("out/n.jsonl");
    let output: Vec<_> = output.strip_prefix(&before).unwrap().lines().collect();
    assert_eq!(
        [output[0], output[output.len() - 1]],
        [r#"{"K":1,"N":1500}"#, r#"{"K":1,"N":2500}"#]
    );
}

#[test]
fn a_rebuild_reads_a_new_table_once_and_fills_a_new_query() {
    let joined = "CREATE STREAM copy AS SELECT k, v FROM s;
        {|CREATE TABLE sums AS SELECT t.g AS g, SUM(s.v) AS v FROM s JOIN t ON s.k = t.k GROUP BY t.g;}";
    let sandbox = edited(joined, RUN, "1,0,5\n2,0,6\n");
    sandbox.write("in/t.csv", "k,g,v\n1,9,0\n");
    append(&sandbox, "1,0,7\n");
    let messages = sandbox.run(&format!("{RUN} --rebuild sums")).stderr;
    assert!(messages.contains("rows: 1 in"), "{messages}");
    assert_eq!(sandbox.read("out/sums.jsonl"), "{\"G\":9,\"V\":5}\n{\"G\":9,\"V\":12}\n");
}

#[test]
fn input_that_cannot_be_read_again_refuses_a_rebuild() {
    let sandbox = edited(APPLICATION, RUN, "1,0,5\n");
    let command = format!("{RUN} --rebuild totals");
    assert_refused(&sandbox, &command.replace("--input in", "--input s=-"), "comes from a pipe");
    assert_refused(&sandbox, &command.replace("--input in", ""), "is no input of this run");
    sandbox.write("in/s.csv", "k,g,v\n1,0,6\n");
    assert_refused(&sandbox, &command, "has shrunk or changed");
}

#[test]
fn a_csv_file_whose_columns_change_is_set_aside() {
    let command = format!("{RUN} --output-format csv");
    let sandbox = edited("CREATE STREAM copy AS SELECT k, v {|, g} FROM s;", &command, "1,2,3\n");
    append(&sandbox, "4,5,6\n");
    crash(&sandbox, &command);
    sandbox.run(&command).success();
    sandbox.run(&command).success();
    assert_eq!(
        Vec::from_iter(sandbox.files("out").into_values()),
        ["K,V\n1,3\n", "K,V,G\n4,6,5\n"]
    );
}

#[test]
fn a_table_that_gains_a_column_holds_null_there_until_a_row_is_written_again() {
    let sandbox = Sandbox::new();
    let [old, new] = versions(
        "CREATE STREAM s (k INT KEY, g INT, v INT); CREATE TABLE t (k INT PRIMARY KEY, g INT {|, v INT});
         CREATE STREAM out AS SELECT s.k, t.g {|, t.v} FROM s JOIN t ON s.k = t.k;",
    );
    let run = |sql: &str, records: &str| {
        sandbox.write("app.sql", sql);
        sandbox.write("in", envelopes(records));
        written(&sandbox.run("run app.sql --records in -o - --data-dir data").success(), "OUT")
    };
    run(&old, "t 1,2,3");
    assert_eq!(run(&new, "t 1,2,3; s 1,0,0; t 1,4,5; s 1,0,0"), "1|2,null 1|4,5");
}

#[test]
fn a_server_rebuilds_a_paused_query_up_to_its_place() {
    let sandbox = Sandbox::new();
    let [old, new] = versions(&APPLICATION.replace("totals", "out"));
    let served = Served::open(&sandbox, |_| {}).unwrap();
    served.execute(&[SOURCES, &old].concat()).unwrap();
    served.send(&envelopes("s 1,0,5; s 1,0,6"));
    served.execute("PAUSE CTAS_OUT;").unwrap();
    served.send(&envelopes("s 1,0,7"));
    drop(served);
    // The second time, the table is as it should be.
    for _ in 0..2 {
        let served = Served::open(&sandbox, |config| {
            (config.plans, config.consent.rebuild) = (Some(compile(&new)), vec!["out".to_owned()]);
        });
        assert_eq!(written(&served.unwrap().out(), "OUT"), "1|5 1|11 1|6");
    }
    let served = Served::open(&sandbox, |_| {}).unwrap();
    served.execute("RESUME CTAS_OUT;").unwrap();
    assert_eq!(written(&served.out(), "OUT"), "1|5 1|11 1|6 1|7");
}
