//! Restarts: all that was acknowledged is there, and nothing is doubled.

use std::num::NonZeroUsize;
use std::path::Path;

use millrace_compiler::Change;
use millrace_plans::{Expr, Op};

use super::*;
use crate::live::journal::{Action, Control, Entry};

const APPLICATION: &str = "
    CREATE TABLE windows AS SELECT page, COUNT(*) AS n FROM clicks
        WINDOW TUMBLING (SIZE 20 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS) GROUP BY page;
    CREATE STREAM joined AS SELECT c.page, c.n, t.n AS total
        FROM clicks c JOIN totals t ON c.page = t.page;
    CREATE TABLE top AS SELECT page, n FROM totals ORDER BY n DESC LIMIT 2;
    CREATE TABLE everything AS SELECT COUNT(*) AS n FROM joined;";
const SINKS: [&str; 7] =
    ["TOTALS", "WINDOWS", "JOINED", "TOP", "EVERYTHING", "LATE", "default_ksql_processing_log"];

#[test]
fn output_is_that_of_an_undisturbed_run_whatever_the_crashes_and_workers() {
    let outputs = |is_disturbed: bool| {
        let mut fixture = Fixture::with(&[CLICKS, TOTALS, APPLICATION], |config| {
            config.segment_bytes = 500;
            if is_disturbed {
                config.checkpoint_interval = Duration::from_millis(5);
            }
        });
        let (mut data, mut faults) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
        for step in 0..30 {
            fixture
                .click(Vec::from_iter((0..5).map(|_| (data.u8(..6), step * 4 + data.i32(0..20)))));
            match step {
                8 => _ = fixture.run("PAUSE CTAS_WINDOWS;"),
                12 => {
                    _ = fixture.run(&format!("{EARLIEST} CREATE TABLE late AS SELECT * FROM top;"))
                }
                16 => _ = fixture.run("RESUME CTAS_WINDOWS;"),
                _ => {}
            }
            fixture.config.workers = NonZeroUsize::new(faults.usize(1..=3)).unwrap();
            match faults.u8(..6) {
                0 if is_disturbed => fixture.restart(),
                1 | 2 if is_disturbed => fixture.crash_and_restart(),
                _ => {}
            }
        }
        SINKS.map(|topic| fixture.topic(topic))
    };
    let undisturbed = outputs(false);
    assert!(undisturbed.iter().all(|records| !records.is_empty()));
    assert_eq!(outputs(true), undisturbed);
}

#[test]
fn a_restart_replays_only_what_came_after_the_checkpoint() {
    let mut fixture = Fixture::with(&[CLICKS, TOTALS], |config| config.segment_bytes = 1);
    (1..=5).for_each(|n| fixture.click([("a", n)]));
    fixture.restart();
    assert_eq!(fixture.engine.statistics().replayed_entries, 0);
    assert_eq!(fixture.files("journal").len(), 1);
    fixture.click([("a", 100)]);
    fixture.crash_and_restart();
    assert_eq!(fixture.engine.statistics().replayed_entries, 1);
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 115"]);
    assert_eq!(fixture.engine.commands().len(), 2);
}

#[test]
fn concurrent_writers_lose_nothing() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    std::thread::scope(|scope| {
        let fixture = &fixture;
        for writer in 0..8 {
            scope.spawn(move || (0..10).for_each(|_| fixture.click([(writer % 2, 1)])));
        }
    });
    assert_eq!(fixture.engine.statistics().appended_records, 80);
    fixture.crash_and_restart();
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["0 40", "1 40"]);
}

#[test]
fn types_functions_inferred_keys_and_schemas_come_back() {
    let mut fixture = Fixture::new(&["CREATE TYPE amount AS BIGINT;
         CREATE FUNCTION twice(x INT) RETURNS INT AS x * 2;
         CREATE STREAM a (x INT) WITH (value_format = 'AVRO');
         CREATE STREAM b (k INT, y amount) WITH (value_format = 'AVRO');
         CREATE TABLE sums AS SELECT k, SUM(y) AS y FROM (SELECT * FROM b) GROUP BY k;"]);
    fixture.run("INSERT INTO b VALUES (1, 7); INSERT INTO a VALUES (4);");
    for restart in [Fixture::crash_and_restart, Fixture::restart] {
        restart(&mut fixture);
        assert!(fixture.engine.session().catalog().has_inferred_key("SUMS"));
        assert_eq!(fixture.pull("SELECT CAST(twice(x) AS amount) FROM a;"), ["8"]);
        assert_eq!(fixture.pull("SELECT * FROM sums;"), ["1 7"]);
    }
}

#[test]
fn plans_are_restored_without_their_sql_and_a_bad_one_fails_alone() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    let change = |name: &str, is_broken: bool| {
        let mut plan = fixture.engine.session().plans().last().unwrap().clone();
        plan.statement = vec!["SQL that no compiler takes".to_owned()];
        let (sink, query) = (plan.create.as_mut().unwrap(), plan.query.as_mut().unwrap());
        (sink.name, sink.topic) = (name.to_owned(), name.to_owned());
        (query.id, query.sink) = (name.to_owned(), Some(name.to_owned()));
        if is_broken {
            query.steps[1].op = Op::Filter(Expr::column("MISSING"));
        }
        Change::Plan { plan: Box::new(plan), key_is_inferred: false }
    };
    let changes = vec![change("BAD", true), change("GOOD", false)];
    let action = Action::Define { changes, delete_topic: None, from_start: false };
    let status = CommandStatus { sequence: 2, ..fixture.engine.commands()[1].clone() };
    fixture.engine.shared.submit(vec![Entry::Control(Control::Command { status, action })])()
        .unwrap();
    for restart in [Fixture::crash_and_restart, Fixture::restart] {
        restart(&mut fixture);
        fixture.click([("a", 1)]);
        fixture.assert_failed("BAD", "MISSING");
    }
    assert_eq!(fixture.pull("SELECT * FROM good;"), ["a 2"]);
}

#[test]
fn a_second_engine_on_a_directory_is_refused() {
    let fixture = Fixture::new(&[]);
    assert!(fixture.open().err().unwrap().message.contains("in use"));
}

#[test]
fn retention_removes_old_records_but_no_tables_and_none_that_a_query_needs() {
    let mut fixture = Fixture::with(&[CLICKS, TOTALS], |config| {
        (config.retention, config.segment_bytes) = (Some(Duration::ZERO), 1);
    });
    fixture.run("CREATE STREAM kept WITH (retention_ms = 86400000) AS SELECT * FROM clicks;");
    fixture.click([("a", 1)]);
    fixture.run("PAUSE CTAS_TOTALS;");
    fixture.click([("a", 2)]);
    fixture.restart();
    assert_eq!(fixture.pull("SELECT n, ROWOFFSET FROM clicks;"), ["2 1"]);
    fixture.run("RESUME CTAS_TOTALS;");
    fixture.restart();
    assert!(fixture.files("topics/1").is_empty());
    fixture.click([("a", 4)]);
    fixture.crash_and_restart();
    assert_eq!(fixture.pull("SELECT n, ROWOFFSET FROM clicks;"), ["4 2"]);
    assert_eq!([fixture.topic("TOTALS").len(), fixture.topic("KEPT").len()], [3, 3]);
}

/// `tests/checkpoints/frozen-live-v1` was written once, and must open in every later version. It has a
/// checkpoint with state and a paused query, and a command and records after it.
#[test]
fn the_frozen_directory_opens() {
    fn copy(from: &Path, to: &Path) {
        std::fs::create_dir_all(to).unwrap();
        for entry in from.read_dir().unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy(&from, &to) } else { _ = std::fs::copy(from, to).unwrap() }
        }
    }
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/checkpoints/frozen-live-v1");
    let fixture = Fixture::with(&[], |config| copy(&frozen, &config.data_dir));
    fixture.run("INSERT INTO clicks VALUES ('a', 8); RESUME ALL;");
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 13", "b 2"]);
    assert_eq!(fixture.pull("SELECT n FROM in_avro;"), ["1", "2", "4", "8"]);
    assert_eq!(fixture.pull("SELECT n FROM late;"), ["4", "8"]);
}

#[test]
fn the_windows_of_a_key_share_its_partition_across_a_restart() {
    let counts = "CREATE TABLE counts WITH (PARTITIONS=16) AS
        SELECT page, COUNT(*) FROM clicks WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY page;";
    let mut fixture = Fixture::new(&[CLICKS, counts]);
    fixture.click((0..5).map(|second| ("home", second * 1000)));
    fixture.crash_and_restart();
    fixture.click((5..10).map(|second| ("home", second * 1000)));
    let mut partitions = Vec::new();
    let mut note = |record: millrace_connectors::Record| {
        partitions.push(record.partition);
        true
    };
    fixture.engine.read("COUNTS", &mut note).unwrap();
    assert_eq!(partitions, [millrace_connectors::partition_of(br#""home""#, 16); 10]);
}
