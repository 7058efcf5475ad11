//! The life of persistent queries.

use std::sync::{Arc, Mutex};

use super::*;
use crate::live::feed::SLICE_RECORDS;

const STRICT: &str = "
    SET 'ksql.timestamp.throw.on.invalid' = 'true';
    CREATE STREAM dated (page STRING KEY, n INT) WITH (kafka_topic = 'CLICKS', format = 'JSON',
        timestamp = 'page', timestamp_format = 'yyyy-MM-dd');
    CREATE STREAM strict AS SELECT * FROM dated;";

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Listener for Diary {
    fn notify(&self, event: Event, query: &QueryDescription) {
        lock(&self.0).push(format!("{event:?} {}", query.id));
    }
}

#[test]
fn listeners_hear_of_creation_state_changes_errors_and_removal() {
    let diary = Arc::new(Diary::default());
    let fixture = Fixture::with(&[CLICKS, STRICT], |config| {
        config.listeners.push(diary.clone());
    });
    fixture.run("PAUSE CSAS_STRICT; RESUME CSAS_STRICT;");
    fixture.click([("soon", 1)]);
    fixture.run("DROP STREAM strict;");
    drop(fixture.start("SELECT * FROM clicks EMIT CHANGES;", &[]));
    let events = ["Created", "StateChanged", "StateChanged", "StateChanged", "Failed", "Removed"];
    let mut expected = Vec::from(events.map(|event| format!("{event} CSAS_STRICT")));
    expected.extend(["Created", "Removed"].map(|event| format!("{event} transient_CLICKS_1")));
    assert_eq!(*lock(&diary.0), expected);
}

#[test]
fn a_failing_query_shows_its_cause_and_its_neighbours_go_on() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS, STRICT]);
    fixture.click([("2020-01-01", 1), ("soon", 2), ("2020-01-02", 3)]);
    fixture.click([("soon", 4)]);
    fixture.restart();
    fixture.assert_failed("CSAS_STRICT", "soon");
    assert_eq!(fixture.pull("SELECT n FROM strict;"), ["1"]);
    assert_eq!(fixture.pull("SELECT n FROM totals;"), ["1", "3", "6"]);
    fixture.assert_refused("RESUME CSAS_STRICT;", "it has failed");
    let log = "SELECT `QUERY`, cause, `POSITION`->line FROM ksql_processing_log;";
    assert_eq!(fixture.pull(log), ["CSAS_STRICT invalid-timestamp 1"]);
}

#[test]
fn a_dedicated_runtime_runs_its_query_in_a_chain_with_shared_ones() {
    let fixture = Fixture::new(&[
        CLICKS,
        "CREATE STREAM first AS SELECT * FROM clicks;
         SET 'ksql.runtime.feature.shared.enabled' = 'false';
         CREATE STREAM second AS SELECT page, n + 1 AS n FROM first;
         UNSET 'ksql.runtime.feature.shared.enabled';
         CREATE STREAM third AS SELECT page, n * 10 AS n FROM second;",
    ]);
    let dedicated = fixture.engine.queries().into_iter().map(|query| query.is_dedicated);
    assert_eq!(Vec::from_iter(dedicated), [false, true, false]);
    assert_eq!(fixture.engine.statistics().runtime_starts, 2);
    fixture.click([("a", 1)]);
    assert_eq!(fixture.pull("SELECT * FROM third;"), ["a 20"]);
}

#[test]
fn alter_system_restarts_the_runtime_with_its_state_and_lasts() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    fixture.click([("a", 1), ("b", 2), ("c", 3)]);
    fixture.assert_refused("ALTER SYSTEM 'num.stream.threads' = 'many';", "whole number");
    fixture.assert_refused("ALTER SYSTEM 'no.such.thing' = '1';", "there is no property");
    fixture.run("ALTER SYSTEM 'ksql.streams.num.stream.threads' = '3';");
    fixture.run("ALTER SYSTEM 'ksql.query.persistent.active.limit' = '1';");
    assert_eq!(fixture.engine.statistics().runtime_starts, 2);
    fixture.click([("a", 10), ("b", 10), ("c", 10)]);
    fixture.restart();
    fixture.click([("c", 100)]);
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 11", "b 12", "c 113"]);
    fixture.assert_refused("CREATE STREAM copy AS SELECT * FROM clicks;", "the limit is 1");
}

#[test]
fn a_paused_query_keeps_its_state_and_its_place() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    fixture.click([("a", 1)]);
    fixture.run("PAUSE CTAS_TOTALS;");
    fixture.click([("a", 2)]);
    fixture.restart();
    fixture.click([("a", 4)]);
    assert_eq!(fixture.state("CTAS_TOTALS"), QueryState::Paused);
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 1"]);
    fixture.run("RESUME ALL;");
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 7"]);
    assert_eq!(fixture.topic("TOTALS").len(), 3);
}

#[test]
fn a_late_query_starts_where_auto_offset_reset_says() {
    let fixture = Fixture::new(&[CLICKS, TOTALS]);
    fixture.click([("a", 1)]);
    fixture.run(&format!(
        "CREATE STREAM unset AS SELECT * FROM clicks;
         CREATE TABLE whole AS SELECT * FROM totals;
         {EARLIEST} CREATE STREAM early AS SELECT * FROM clicks;
         SET 'auto.offset.reset' = 'latest'; CREATE TABLE part AS SELECT * FROM totals;"
    ));
    fixture.click([("b", 2)]);
    let counts = ["UNSET", "WHOLE", "EARLY", "PART"].map(|topic| fixture.topic(topic).len());
    assert_eq!(counts, [1, 2, 2, 1]);
}

#[test]
fn a_late_query_catches_up_between_writes_and_a_pull_query_waits_for_it() {
    let fixture = Fixture::new(&[CLICKS]);
    let history = 2 * SLICE_RECORDS + 500;
    (0..history / 500).for_each(|_| fixture.click((0..500).map(|_| ("old", 1))));
    // One request is one turn of the sequencer, so the insert comes while the query is behind.
    fixture.run(&format!(
        "CREATE STREAM copy AS SELECT * FROM clicks; {EARLIEST} {TOTALS}
         INSERT INTO clicks VALUES ('new', 1); PAUSE CTAS_TOTALS;"
    ));
    assert_eq!(fixture.pull("SELECT * FROM copy;"), ["new 1"]);
    assert_eq!(fixture.pull("SELECT page FROM totals;"), ["old"]);
    fixture.run("RESUME CTAS_TOTALS;");
    let old = format!("old {}", history / 500 * 500);
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["new 1", &old]);
    assert_eq!(fixture.state("CTAS_TOTALS"), QueryState::Running);
}

#[test]
fn a_query_sees_a_record_and_what_others_made_of_it_before_the_next() {
    let join =
        "AS SELECT c.page, c.n, t.n AS total FROM clicks c JOIN totals t ON c.page = t.page;";
    let fixture = Fixture::new(&[CLICKS, TOTALS, "CREATE STREAM live ", join]);
    fixture.click([("a", 1), ("a", 2), ("a", 4)]);
    fixture.run(&format!("{EARLIEST} CREATE STREAM late {join}"));
    assert_eq!(fixture.pull("SELECT * FROM live;"), ["a 1 1", "a 2 3", "a 4 7"]);
    assert_eq!(fixture.pull("SELECT * FROM late;"), fixture.pull("SELECT * FROM live;"));
}

#[test]
fn a_replaced_query_keeps_its_state_or_is_refused() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    let replace = |select: &str| format!("CREATE OR REPLACE TABLE totals AS SELECT page, {select}");
    fixture.click([("a", 1)]);
    fixture.run(&replace("SUM(n) AS n, UCASE(page) AS big FROM clicks WHERE n > 5 GROUP BY page;"));
    fixture.click([("a", 2), ("a", 10)]);
    fixture.crash_and_restart();
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 11 A"]);
    let other = replace("MAX(n) AS n, UCASE(page) AS big FROM clicks GROUP BY page;");
    fixture.assert_refused(&other, "MAX(N) cannot go on from SUM(N)");
    fixture.run(&format!("TERMINATE CTAS_TOTALS; {other}"));
}

#[test]
fn altering_a_stream_widens_the_queries_that_insert_into_it() {
    let mut fixture = Fixture::new(&[
        CLICKS,
        "CREATE STREAM sink (page STRING KEY, n INT); INSERT INTO sink SELECT * FROM clicks;",
    ]);
    fixture.click([("a", 1)]);
    fixture.restart();
    fixture.run("ALTER STREAM sink ADD COLUMN more INT; ALTER STREAM clicks ADD COLUMN other INT;");
    fixture.run("INSERT INTO clicks VALUES ('b', 2, 3);");
    assert_eq!(fixture.pull("SELECT * FROM sink;"), ["a 1 null", "b 2 null"]);
}

const FINAL_COUNTS: &str = "SELECT page, COUNT(*) AS n FROM clicks
    WINDOW TUMBLING (SIZE 50 MILLISECONDS, GRACE PERIOD 0 SECONDS) GROUP BY page EMIT FINAL;";

#[test]
fn the_idle_timeout_closes_windows_and_a_replay_does_the_same() {
    let mut fixture = Fixture::new(&[
        CLICKS,
        "CREATE TABLE waiting AS ",
        FINAL_COUNTS,
        "SET 'sql.idle.timeout.ms' = '20'; CREATE TABLE closing AS ",
        FINAL_COUNTS,
    ]);
    let mut push = fixture.start(FINAL_COUNTS, &[("sql.idle.timeout.ms", "20")]);
    fixture.click([("a", 1), ("a", 2)]);
    assert_eq!(take(&mut push, 1), ["a 2"]);
    eventually(|| !fixture.topic("CLOSING").is_empty());
    // Without the tick that came before it, this would count.
    fixture.click([("a", 3)]);
    let before = fixture.topic("CLOSING");
    fixture.crash_and_restart();
    assert_eq!(fixture.topic("CLOSING"), before);
    assert_eq!(fixture.pull("SELECT page, n FROM closing;"), ["a 2"]);
    assert!(fixture.topic("WAITING").is_empty());
}

#[test]
fn a_dropped_query_leaves_nothing_behind() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    fixture.click([("a", 1)]);
    fixture.pull("SELECT * FROM totals WHERE page = 'a';");
    let topic = Arc::downgrade(&fixture.engine.shared.log.topic("TOTALS").unwrap());
    let counters = Arc::downgrade(&fixture.engine.queries()[0].counters);
    fixture.run("DROP TABLE totals DELETE TOPIC;");
    assert!(topic.upgrade().is_none() && counters.upgrade().is_none());
    fixture.run(TOTALS);
    fixture.click([("a", 2)]);
    fixture.restart();
    assert_eq!(fixture.pull("SELECT * FROM totals WHERE page = 'a';"), ["a 2"]);
    assert_eq!(fixture.files("topics").len(), 2);
}
