//! The dynamic catalog of a live engine.

use std::collections::BTreeMap;
use std::fs;

use super::*;

const PAGES: &str = "CREATE TABLE pages (page STRING PRIMARY KEY, title STRING);";
const TITLED: &str =
    "CREATE STREAM titled AS SELECT c.page, title FROM clicks c JOIN pages p ON c.page = p.page;";

impl Fixture {
    fn add_pages(&self, pages: std::ops::Range<usize>) {
        let row = |n: usize| NewRow {
            values: vec![Value::String(n.to_string()), Value::String("title".into())],
            timestamp: None,
        };
        self.engine.insert("PAGES", &Vec::from_iter(pages.map(row))).unwrap();
    }

    /// Some columns of the row of the query `id` in `tcq_query_state`.
    #[track_caller]
    fn state_of(&self, id: &str, columns: &str) -> String {
        self.pull(&format!("SELECT {columns} FROM tcq_query_state WHERE query_id = '{id}';"))
            .concat()
    }

    fn queue_events_made(&self) -> u64 {
        self.engine.shared.registry.watch.queue_events_made()
    }
}

#[test]
fn the_enqueues_of_arrangements_add_up_to_the_rows_that_were_fed() {
    for join in [
        "tcq_operators o WITHIN 1 HOUR ON q.opid = o.opid",
        "tcq_operators o ON q.opid = o.opid",
        "tcq_operator_state o ON q.opid = o.opid",
    ] {
        let fixture = Fixture::with(&[CLICKS, PAGES, TITLED], |config| {
            config.workers = 2.try_into().unwrap();
        });
        fixture.add_pages(0..1_000);
        let sql = format!(
            "SELECT o.opdesc, WINDOWSTART, COUNT(*), SUM(q.records) FROM tcq_queues q JOIN {join}
             WINDOW TUMBLING (SIZE 5 SECONDS) WHERE o.opkind = 'F' AND q.qkind = 'I' AND q.kind = 'E'
             GROUP BY o.opdesc EMIT CHANGES;"
        );
        let mut rows = fixture.start(&sql, &[]);
        // No part of these adds up to the whole twice, or with the first thousand.
        [0..1, 1..11, 11..111].into_iter().for_each(|pages| fixture.add_pages(pages));
        let mut windows = BTreeMap::new();
        while windows.values().sum::<u64>() != 111 {
            let row = next(&mut rows).unwrap();
            let [records, _, window] = row.rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            assert!(window.contains("from PAGES"), "{row}");
            windows.insert(window.to_owned(), records.parse().unwrap());
            assert!(windows.values().sum::<u64>() <= 111, "{windows:?}");
        }
    }
}

#[test]
fn no_queue_event_is_made_unless_someone_reads_them() {
    let fixture = Fixture::new(&[CLICKS, TOTALS]);
    let others = ["tcq_queries", "tcq_operators", "tcq_operator_state", "totals"];
    let mut others =
        others.map(|name| fixture.start(&format!("SELECT * FROM {name} EMIT CHANGES;"), &[]));
    fixture.click([("a", 1)]);
    others.iter_mut().for_each(|rows| _ = next(rows).unwrap());
    assert_eq!(fixture.queue_events_made(), 0);

    drop(others);
    fixture.run("CREATE STREAM events AS SELECT * FROM tcq_queues;");
    fixture.click([("a", 1)]);
    eventually(|| !fixture.topic("EVENTS").is_empty());
    fixture.run("PAUSE CSAS_EVENTS;");
    fixture.click([("a", 1)]);
    let made = fixture.queue_events_made();
    fixture.click([("a", 1)]);
    assert!(made > 0 && fixture.queue_events_made() == made);
}

#[test]
fn a_late_reader_sees_what_is_live_and_then_what_happens() {
    let fixture = Fixture::new(&[CLICKS, PAGES, TITLED, TOTALS, "DROP STREAM titled;"]);
    let sql = "SELECT kind, qid, query_id FROM tcq_queries WHERE query_id LIKE 'C%'";
    let mut queries = fixture.start(&format!("{sql} EMIT CHANGES;"), &[]);
    let sinks = "SELECT kind, numqrs, qid FROM tcq_operators WHERE opkind = 'A' EMIT CHANGES;";
    let mut aggregates = fixture.start(sinks, &[]);
    fixture.run("DROP TABLE totals;");
    assert_eq!(take(&mut queries, 2), ["E 2 CTAS_TOTALS", "X 2 CTAS_TOTALS"]);
    assert_eq!(take(&mut aggregates, 2), ["E 1 2", "X 0 2"]);
    let history = ["E 1 CSAS_TITLED", "E 2 CTAS_TOTALS", "X 1 CSAS_TITLED", "X 2 CTAS_TOTALS"];
    assert_eq!(fixture.pull(&format!("{sql};")), history);
}

#[test]
fn the_tables_hold_totals_and_pulling_them_leaves_no_trace() {
    let fixture = Fixture::with(&[CLICKS, TOTALS], |config| config.workers = 2.try_into().unwrap());
    let history = || fixture.pull("SELECT opnum FROM tcq_operators;");
    let before = history();
    let mut changes =
        fixture.start("SELECT query_id, rows_in FROM tcq_query_state EMIT CHANGES;", &[]);
    fixture.click((0..300).map(|n| (n % 100, n)));
    while next(&mut changes).unwrap() != "CTAS_TOTALS 300" {}
    drop(changes);
    eventually(|| fixture.pull("SELECT numqrs FROM tcq_operator_state;").len() == before.len());

    let before = history();
    let sql =
        "SELECT rows_in, state_rows, state_bytes > 800, cpu_ms > 0, ARRAY_LENGTH(inputs), queries
        FROM tcq_operator_state WHERE opkind = 'A' ORDER BY rows_in;";
    eventually(|| fixture.pull(sql) == ["300 100 true true 1 [CTAS_TOTALS]"]);
    let scans = fixture.pull("SELECT source, rows_out FROM tcq_operator_state WHERE opkind = 'M';");
    assert_eq!(scans, ["CLICKS 300"]);
    let columns = "query_type, sink, lag, rows_in, rows_out, rows_rejected";
    assert_eq!(fixture.state_of("CTAS_TOTALS", columns), "PERSISTENT TOTALS 0 300 300 0");
    assert_eq!(history(), before);
}

#[test]
fn a_push_query_has_operators_and_queue_events_until_it_is_closed() {
    let fixture = Fixture::new(&[CLICKS]);
    let mut counts =
        fixture.start("SELECT page, COUNT(*) FROM clicks GROUP BY page EMIT CHANGES;", &[]);
    let id = counts.header().query_id.clone();
    let own = format!(
        "SELECT opkind, ARRAY_LENGTH(inputs), state_rows FROM tcq_operator_state
         WHERE ARRAY_CONTAINS(queries, '{id}') ORDER BY opkind;"
    );
    eventually(|| fixture.pull(&own) == ["A 1 0", "C 1 0", "M 0 0", "O 1 0", "P 1 0"]);
    let sql = "SELECT o.opkind, q.kind, q.records FROM tcq_queues q
        JOIN tcq_operator_state o ON q.opid = o.opid WHERE q.qkind = 'I' EMIT CHANGES;";
    let mut events = fixture.start(sql, &[]);
    fixture.click([("a", 1), ("b", 1)]);
    assert_eq!(take(&mut counts, 2), ["a 1", "b 1"]);
    for wanted in ["A E 2", "M N 0"] {
        while next(&mut events).unwrap() != wanted {}
    }
    eventually(|| fixture.pull(&own)[0] == "A 1 2");
    drop(counts);
    eventually(|| fixture.pull(&own).is_empty());
}

#[test]
fn measuring_state_does_not_hide_it_from_a_checkpoint() {
    let mut fixture = Fixture::with(&[CLICKS, PAGES, TOTALS, TITLED], |config| {
        config.checkpoint_interval = Duration::from_millis(1);
    });
    for n in 0..20 {
        fixture.add_pages(n..n + 1);
        fixture.click([(n, 1)]);
        fixture.pull("SELECT * FROM tcq_operator_state;");
    }
    fixture.crash_and_restart();
    fixture.click((0..20).map(|n| (n, 1)));
    assert_eq!(fixture.pull("SELECT SUM(n) FROM totals;"), ["40"]);
    assert_eq!(fixture.topic("TITLED").len(), 40);
}

#[test]
fn a_query_that_makes_no_progress_says_why() {
    let closing = "CREATE TABLE closed AS SELECT page, COUNT(*) AS n FROM clicks
        WINDOW TUMBLING (SIZE 1 DAY) GROUP BY page EMIT FINAL;";
    let reader = "CREATE TABLE copy AS SELECT * FROM totals;";
    let fixture = Fixture::with(&[CLICKS, TOTALS, closing, reader, PAGES], |config| {
        config.limits.queued_rows = 4;
    });
    let says = |id: &str, status: &str, reason: &str| {
        eventually(|| {
            let row = fixture.state_of(id, "status, reason");
            row.starts_with(status) && row.contains(reason)
        });
    };
    fixture.run("CREATE TABLE titles AS SELECT * FROM pages; PAUSE CTAS_TOTALS;");
    let bad = millrace_connectors::Record { value: Some(b"{".to_vec()), ..Default::default() };
    fixture.engine.append("PAGES", vec![bad]).unwrap();
    says("CTAS_TITLES", "REJECTING", "rejected");

    let slow = fixture.start("SELECT * FROM clicks EMIT CHANGES;", &[]);
    (1..=3).for_each(|n| fixture.click([("a", n)]));
    says(&slow.header().query_id, "SLOW_CLIENT", "3 rows");
    assert_eq!(fixture.state_of("CTAS_TOTALS", "status, lag"), "PAUSED 3");
    says("CTAS_CLOSED", "WAITING", "event time");
    says("CTAS_COPY", "IDLE", "CTAS_TOTALS, which writes TOTALS, is paused");

    fixture.run(
        "RESUME CTAS_TOTALS; CREATE STREAM tiny (k INT KEY, d DECIMAL(1, 0));
        CREATE TABLE sums AS SELECT k, SUM(d) AS total FROM tiny GROUP BY k;
        INSERT INTO tiny VALUES (1, 9); INSERT INTO tiny VALUES (1, 9);",
    );
    assert_eq!(fixture.state_of("CTAS_TOTALS", "lag, rows_in"), "0 3");
    let QueryState::Error(cause) = fixture.state("CTAS_SUMS") else { panic!() };
    says("CTAS_SUMS", "ERROR", &cause);
}

#[test]
fn the_tables_can_be_pulled_when_the_disk_has_failed() {
    let fixture = Fixture::with(&[CLICKS, TOTALS], |config| config.segment_bytes = 1);
    let journal = fixture.config.data_dir.join("journal");
    fs::remove_dir_all(&journal).unwrap();
    fs::write(&journal, "").unwrap();
    fixture.assert_refused("INSERT INTO clicks VALUES ('a', 2);", "journal");
    eventually(|| fixture.engine.query(&Request::new("SELECT * FROM totals;")).is_err());
    let row = fixture.state_of("CTAS_TOTALS", "status, reason");
    assert!(row.starts_with("BLOCKED") && row.contains("journal"), "{row}");
}

#[test]
fn a_client_makes_events_when_its_queue_is_full_or_empty() {
    let fixture = Fixture::with(&[CLICKS], |config| config.limits.queued_rows = 2);
    let sql = "CREATE STREAM events AS SELECT q.opid, q.kind, q.records
        FROM tcq_queues q JOIN tcq_operator_state o ON q.opid = o.opid WHERE o.opkind = 'C';";
    fixture.run(sql);
    let mut client = fixture.start("SELECT * FROM clicks EMIT CHANGES;", &[]);
    let events = || fixture.pull("SELECT kind, records FROM events;");
    fixture.click([("a", 1)]);
    assert_eq!(take(&mut client, 1), ["a 1"]);
    assert_eq!([client.try_next(), client.try_next()], [Next::Pending, Next::Pending]);
    fixture.click([("a", 1), ("b", 1)]);
    eventually(|| events().len() == 4);
    fixture.click([("c", 1)]);
    eventually(|| events() == ["E 1", "D 1", "N 0", "E 2", "F 1"]);
}

#[test]
fn persistent_watchers_replay_exactly_and_leave_an_idle_engine_alone() {
    let watchers = "
        CREATE STREAM events AS SELECT * FROM tcq_queues;
        CREATE TABLE fed AS SELECT o.opkind, SUM(q.records) AS n
          FROM events q JOIN tcq_operators o ON q.opid = o.opid
          WHERE o.kind = 'E' AND q.qkind = 'I' AND q.kind = 'E' GROUP BY o.opkind;
        CREATE TABLE operators AS SELECT * FROM tcq_operator_state;";
    let mut fixture = Fixture::new(&[CLICKS, TOTALS, watchers]);
    let is_counted = |fixture: &Fixture, all: &str, since_start: &str| {
        fixture.pull("SELECT n FROM fed WHERE opkind = 'A';") == [all]
            && fixture.pull(
                "SELECT rows_in FROM operators WHERE opkind = 'A' AND queries[1] = 'CTAS_TOTALS';",
            ) == [since_start]
    };
    fixture.click([("a", 1), ("b", 2), ("c", 3)]);
    eventually(|| is_counted(&fixture, "3", "3"));

    let journal = fixture.files("journal").remove(0);
    let (size, syncs) =
        (|| journal.metadata().unwrap().len(), fixture.engine.statistics().journal_syncs);
    eventually(|| {
        let before = size();
        std::thread::sleep(Duration::from_millis(2_500));
        size() == before
    });
    assert_eq!(fixture.engine.statistics().journal_syncs, syncs);

    let events = fixture.topic("EVENTS");
    fixture.crash_and_restart();
    assert_eq!(fixture.topic("EVENTS"), events);
    fixture.restart();
    fixture.click([("a", 1), ("b", 2)]);
    eventually(|| is_counted(&fixture, "5", "2"));
}

#[test]
fn the_catalog_is_not_listed_and_cannot_be_changed() {
    let fixture = Fixture::new(&[CLICKS]);
    fixture.assert_refused("DROP STREAM IF EXISTS tcq_queues;", "built in");
    fixture.assert_refused("CREATE TABLE tcq_query_state (k INT PRIMARY KEY);", "built in");
    fixture.assert_refused("INSERT INTO tcq_queues (opid) VALUES (1);", "read-only");
    fixture.assert_refused("INSERT INTO tcq_queues SELECT * FROM tcq_queues;", "read-only");
    fixture.assert_refused("ALTER STREAM tcq_queues ADD COLUMN n INT;", "read-only");
    assert!(fixture.engine.append("tcq:queues", vec![Default::default()]).is_err());
    fixture.run("CREATE STREAM events AS SELECT * FROM tcq_queues;");
    let session = fixture.engine.session();
    let names = session.catalog().sources().map(|source| source.name.clone());
    let topics = fixture.engine.topics().into_iter().map(|topic| topic.name);
    assert!(names.chain(topics).all(|name| !name.to_lowercase().contains("tcq")));
}
