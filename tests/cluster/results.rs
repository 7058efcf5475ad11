//! Output, rejections and messages do not depend on the number of processes.

use std::fmt::Write;

use super::{led, run_on, seats, together};
use crate::harness::{Outcome, Sandbox, files, millrace, repository};

#[test]
fn the_examples_give_their_expected_output() {
    for name in ["shop", "clickstream", "cold-chain", "fraud-rings"] {
        for (processes, workers) in [(2, 2), (3, 1)] {
            let (example, sandbox) = (repository("examples").join(name), Sandbox::new());
            let command = |seat: &String| {
                let run = "run plans --input data --emit every-change";
                let mut command = millrace(&example, &format!("{run} --workers {workers} {seat}"));
                command.arg("--output").arg(sandbox.path("out"));
                command
            };
            led(together(seats(processes).iter().map(command)));
            assert_eq!(sandbox.files("out"), files(&example.join("expected")), "{name}");
        }
    }
}

#[test]
fn every_nexmark_query_gives_the_same_final_table() {
    let sandbox = Sandbox::new();
    sandbox.run("bench nexmark --generate in --events 6000 --gap-ms 10").success();
    let sql = files(&repository("examples/nexmark"));
    sql.iter().for_each(|(name, text)| sandbox.write(name, text));
    let queries: Vec<String> = (0..24).map(|number| format!("q{number}.sql")).collect();
    let run = format!("run sources.sql {} --input in --emit final --workers 1", queries.join(" "));

    sandbox.run(&format!("{run} --output 1")).success();
    let alone = sandbox.files("1");
    for number in 0..24 {
        assert!(!alone[&format!("q{number}.jsonl")].is_empty(), "q{number} shows nothing");
    }
    for processes in [2, 3] {
        led(run_on(processes, &sandbox, &format!("{run} --output {processes}")));
        let actual = sandbox.files(&processes.to_string());
        for (name, table) in &alone {
            assert!(actual[name] == *table, "{name} differs on {processes} processes");
        }
    }
}

/// Two inputs of several chunks each, with records that are bad, late, or on several lines.
fn readings() -> Sandbox {
    let (mut readings, mut notes) = (String::new(), "sensor,text,at\n".to_owned());
    for id in 0..3000 {
        let (at, sensor) = (if id % 70 == 69 { 0 } else { id * 100 }, id % 7);
        let end = if id % 90 == 89 { "" } else { "}" };
        writeln!(readings, r#"{{"sensor":{sensor},"at":{at},"pad":"{:1500}"{end}"#, "").unwrap();
        let sensor = if id % 400 == 399 { "none".to_owned() } else { sensor.to_string() };
        writeln!(notes, "{sensor},\"{id}\n{:900}\",{}", "", id * 100).unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("in/readings.jsonl", readings);
    sandbox.write("in/notes.csv", notes);
    sandbox.write(
        "app.sql",
        "CREATE STREAM readings (sensor INT, at BIGINT, misspelt INT) WITH (TIMESTAMP = 'at');
         CREATE STREAM notes (sensor INT, text STRING, at BIGINT) WITH (TIMESTAMP = 'at');
         INSERT INTO notes VALUES (1, 'first', 0);
         CREATE STREAM everything AS SELECT sensor, at, misspelt FROM readings;
         INSERT INTO everything SELECT sensor, at, LEN(text) AS misspelt FROM notes;
         CREATE STREAM offsets AS SELECT ROWOFFSET AS n, at FROM readings;
         CREATE TABLE counts AS SELECT sensor, COUNT(*) AS n FROM readings
           WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 SECOND) GROUP BY sensor;
         CREATE STREAM logged AS SELECT * FROM KSQL_PROCESSING_LOG;",
    );
    sandbox
}

/// Its messages, without the time that it took.
fn messages(outcome: &Outcome) -> &str {
    outcome.stderr.rsplit_once(" rejected (").map_or(&outcome.stderr, |(start, _)| start)
}

#[test]
fn ranges_are_read_in_every_process_and_rejections_keep_their_lines() {
    let sandbox = readings();
    let run = |out| format!("run app.sql --input in --workers 1 -o {out} --dead-letter {out}/dead");
    let alone = sandbox.run(&run("alone"));
    assert!(alone.stderr.contains("has column `MISSPELT`"), "{}", alone.stderr);

    let outcomes = run_on(3, &sandbox, &run("cluster"));

    for (process, outcome) in outcomes.iter().enumerate().skip(1) {
        let summary = format!("read by process {process}; process 0 has the results");
        assert!(outcome.stderr.contains(&summary), "{}", outcome.stderr);
    }
    assert!(outcomes[1..].iter().any(|outcome| !outcome.stderr.contains("rows: 0 read")));
    assert_eq!(messages(&led(outcomes)), messages(&alone));
    let (actual, expected) = (sandbox.files("cluster"), sandbox.files("alone"));
    for (name, text) in &expected {
        assert!(!text.is_empty() && actual[name] == *text, "{name}");
    }
}

#[test]
fn a_rejection_that_stops_the_run_stops_every_process_with_its_cause() {
    let sandbox = readings();
    let run = "run app.sql --input in --workers 1 --on-error fail --output -";
    let alone = sandbox.run(run);

    let [leader, follower] = run_on(2, &sandbox, run).try_into().unwrap();

    assert_eq!(leader, alone);
    let cause = alone.failure(1);
    assert!(follower.failure(1).ends_with(cause.strip_prefix("error:").unwrap()), "{cause}");
}

#[test]
fn a_select_prints_its_table_once_and_its_limit_ends_all() {
    let sandbox = readings();
    let select = "SELECT sensor, at FROM readings WHERE at > 150000 EMIT CHANGES LIMIT 3;";
    let source = sandbox.read("app.sql").lines().next().unwrap().to_owned();
    sandbox.write("select.sql", source + select);
    let run = "run select.sql --input in --workers 2";
    let table = sandbox.run(run).success();

    assert_eq!(table.lines().count(), 5);
    assert_eq!(led(run_on(2, &sandbox, run)).stdout, table);
}
