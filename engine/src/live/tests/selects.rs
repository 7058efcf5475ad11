//! The four kinds of SELECT, PRINT, and clients that misbehave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const FROM_START: &[(&str, &str)] = &[("auto.offset.reset", "earliest")];
const USERS: &str = "CREATE TABLE users (id INT PRIMARY KEY, page STRING);
    INSERT INTO users VALUES (3, 'b'), (1, 'a'), (2, 'b'), (4, 'c');";

#[test]
fn a_transient_push_query_has_a_limit_and_a_choice_about_tombstones() {
    let fixture = Fixture::new(&[USERS]);
    let sql = "SELECT * FROM users WHERE page = 'b' EMIT CHANGES LIMIT 3;";
    let mut with = fixture.start(sql, &[]);
    let mut without =
        fixture.engine.query(&Request { drop_tombstones: true, ..Request::new(sql) }).unwrap();
    assert_eq!(with.header().query_type, QueryType::TransientPush);
    fixture.run("INSERT INTO users VALUES (2, 'c'), (5, 'b');");
    let (rows, end) = drain(&mut with);
    assert_eq!(rows, ["3 b", "2 b", "2 null deleted"]);
    assert_eq!(end, End::LimitReached);
    assert_eq!(drain(&mut without).0, ["3 b", "2 b", "5 b"]);
    assert!(fixture.ids().is_empty());
}

#[test]
fn a_scalable_push_query_taps_a_sink_and_has_its_rows_before_the_acknowledgement() {
    let fixture = Fixture::new(&[CLICKS, "CREATE STREAM copy AS SELECT * FROM clicks;"]);
    fixture.click([("a", 9)]);
    let mut rows = fixture.start("SELECT n * 2 AS twice FROM copy WHERE n > 1 EMIT CHANGES;", &[]);
    assert_eq!(rows.header().query_type, QueryType::ScalablePush);
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    rows.on_ready(move || _ = counted.fetch_add(1, Ordering::SeqCst));
    assert_eq!(rows.try_next(), Next::Pending);
    fixture.click([("a", 1), ("b", 2)]);
    assert_eq!(calls.load(Ordering::SeqCst), 1);
    assert_eq!(
        rows.try_next(),
        Next::Row(Row { values: vec![Value::Integer(4)], tombstone: false })
    );
    assert!(fixture.engine.close_query(&rows.header().query_id));
    assert!(!fixture.engine.close_query("CSAS_COPY"));
    assert_eq!(rows.try_next(), Next::End(End::Closed));
}

#[test]
fn a_stream_pull_query_reads_up_to_where_the_stream_ended() {
    let fixture = Fixture::new(&[CLICKS]);
    fixture.click([("a", 3), ("b", 1), ("a", 2)]);
    let mut rows = fixture.start("SELECT n FROM clicks WHERE page = 'a';", &[]);
    fixture.click([("a", 4)]);
    assert_eq!(rows.header().query_type, QueryType::StreamPull);
    assert_eq!(drain(&mut rows), (vec!["3".to_owned(), "2".to_owned()], End::Completed));
    assert_eq!(
        drain(&mut fixture.start("SELECT * FROM clicks LIMIT 1;", &[])).1,
        End::LimitReached
    );
    assert_eq!(fixture.pull("SELECT page FROM clicks ORDER BY n DESC;"), ["a", "a", "a", "b"]);
}

#[test]
fn a_table_pull_query_reads_by_key_range_or_scan() {
    let fixture = Fixture::new(&[USERS]);
    fixture.engine.append_envelopes("USERS", br#"{"key": 4, "value": null}"#).unwrap();
    for (condition, expected) in [
        ("id = 2", "2"),
        ("id = 3", "3"),
        ("id = 4", ""),
        ("id = 3000000000", ""),
        ("id IN (3, 1, 1)", "1 3"),
        ("id = 1 OR id = 3", "1 3"),
        ("id = 1 OR page = 'b'", "1 2 3"),
        ("id > 1", "2 3"),
        ("id >= 2", "2 3"),
        ("id <= 2", "1 2"),
        ("3 > id AND id >= 2", "2"),
        ("id > 2 AND id < 2", ""),
        ("id <> 2", "1 3"),
        ("page = 'b' LIMIT 1", "2"),
        ("id = 2 AND 2 = 2", "2"),
        ("id = 2 AND 2 = 3", ""),
    ] {
        let found = fixture.pull(&format!("SELECT id FROM users WHERE {condition};"));
        assert_eq!(found.join(" "), expected, "{condition}");
    }
}

#[test]
fn a_repeated_lookup_skips_the_compiler_and_reads_its_writes() {
    let fixture = Fixture::new(&[CLICKS, TOTALS]);
    let lookup = |page: &str| format!("SELECT * FROM totals WHERE page = '{page}';");
    fixture.click([("a", 1), ("ab", 5), ("it's", 7)]);
    assert!(fixture.engine.try_query(&Request::new(lookup("a"))).is_none());
    assert_eq!(fixture.pull(&lookup("a")), ["a 1"]);
    let mut kept = fixture.engine.try_query(&Request::new(lookup("ab"))).unwrap().unwrap();
    assert!(kept.header().columns[0].is_key);
    assert_eq!(drain(&mut kept).0, ["ab 5"]);
    fixture.click([("a", 2)]);
    assert_eq!(fixture.pull(&lookup("a")), ["a 3"]);
    assert_eq!(fixture.pull(&lookup("it''s")), ["it's 7"]);
}

#[test]
fn a_pull_query_may_join_group_and_order() {
    let fixture = Fixture::new(&[CLICKS, TOTALS, USERS]);
    fixture.click([("a", 1), ("b", 2), ("b", 3)]);
    let sql = "SELECT u.page, COUNT(*) AS users, MAX(t.n) AS n
        FROM users u JOIN totals t ON u.page = t.page GROUP BY u.page ORDER BY n DESC;";
    assert_eq!(fixture.pull(sql), ["b 2 5", "a 1 1"]);
    assert_eq!(fixture.pull("SELECT id FROM users ORDER BY page DESC, id LIMIT 2;"), ["4", "2"]);
    assert_eq!(fixture.pull("SELECT COUNT(*) FROM users WHERE id > 9;"), ["0"]);
}

#[test]
fn a_pull_query_reads_all_its_tables_at_one_time() {
    let fixture = Fixture::new(&[CLICKS, TOTALS, "CREATE TABLE copy AS SELECT * FROM totals;"]);
    let sql = "SELECT t.n - c.n FROM totals t JOIN copy c ON t.page = c.page;";
    fixture.click([("a", 1)]);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..50).for_each(|_| fixture.click([("a", 1)])));
        (0..10).for_each(|_| assert_eq!(fixture.pull(sql), ["0"]));
    });
}

#[test]
fn a_pull_query_does_not_show_windows_past_their_retention() {
    let fixture = Fixture::new(&[
        CLICKS,
        "CREATE TABLE counts AS SELECT page, COUNT(*) AS n FROM clicks WINDOW TUMBLING
         (SIZE 1 SECOND, RETENTION 2 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY page;",
    ]);
    fixture.click([("a", 500), ("a", 1500), ("a", 2500)]);
    assert_eq!(fixture.pull("SELECT WINDOWSTART FROM counts WHERE page = 'a';"), ["1000", "2000"]);
}

#[test]
fn a_consistency_token_names_a_time_that_a_later_query_waits_for() {
    let mut fixture = Fixture::with(&[USERS], |config| config.limits.pull_wait = Duration::ZERO);
    let sql = "SELECT * FROM users WHERE id = 1;";
    let enabled = [("ksql.query.pull.consistency.token.enabled", "true")];
    assert_eq!(fixture.start(sql, &[]).header().consistency_token, None);
    let token = fixture.start(sql, &enabled).header().consistency_token.clone().unwrap();
    fixture.crash_and_restart();
    let at = |token: &str| {
        let request = Request { consistency_token: Some(token.to_owned()), ..Request::new(sql) };
        fixture.engine.query(&request).map(|mut rows| drain(&mut rows).0).map_err(|e| e.kind)
    };
    assert_eq!(at(&token).unwrap(), ["1 a"]);
    assert_eq!(at("yesterday"), Err(ErrorKind::BadRequest));
    assert_eq!(at("epoch-2"), Err(ErrorKind::Timeout));
    fixture.run("INSERT INTO users VALUES (1, 'z');");
    assert_eq!(at("epoch-2").unwrap(), ["1 z"]);
}

#[test]
fn a_client_that_does_not_read_is_cut_off_and_stalls_nobody() {
    let fixture = Fixture::with(&[CLICKS], |config| {
        (config.limits.queued_rows, config.limits.slow_client) = (2, Duration::ZERO);
    });
    let sql = "SELECT n FROM clicks EMIT CHANGES;";
    let mut readers: Vec<_> = (0..500).map(|_| fixture.start(sql, &[])).collect();
    let mut stuck = [fixture.start(sql, &[]), fixture.start(sql, FROM_START)];
    let mut n = 0;
    while fixture.ids().len() > readers.len() {
        n += 1;
        fixture.click([("a", n)]);
        readers.iter_mut().for_each(|rows| assert_eq!(next(rows), Ok(n.to_string())));
    }
    for rows in &mut stuck {
        assert!(matches!(next(rows), Err(End::Failed(e)) if e.kind == ErrorKind::SlowClient));
    }
}

#[test]
fn a_client_that_vanishes_frees_its_query_and_closing_ends_the_rest() {
    let fixture = Fixture::new(&[CLICKS]);
    let sql = "SELECT page, COUNT(*) FROM clicks GROUP BY page EMIT CHANGES;";
    let vanishing = fixture.start(sql, &[]);
    let counters = Arc::downgrade(&fixture.engine.queries()[0].counters);
    drop(vanishing);
    eventually(|| counters.upgrade().is_none());
    let [mut terminated, mut staying] = [(); 2].map(|()| fixture.start(sql, &[]));
    fixture.run(&format!("TERMINATE {};", terminated.header().query_id));
    assert_eq!(next(&mut terminated), Err(End::Closed));
    fixture.engine.close().unwrap();
    assert_eq!(next(&mut staying), Err(End::Closed));
    assert_eq!(fixture.engine.append("CLICKS", Vec::new()).unwrap_err().kind, ErrorKind::Closed);
}

#[test]
fn print_shows_every_nth_record() {
    let fixture = Fixture::new(&[CLICKS]);
    fixture.click([("a", 1), ("b", 2)]);
    let mut rows = fixture.start("PRINT 'CLICKS' FROM BEGINNING INTERVAL 2 LIMIT 2;", &[]);
    fixture.click([("c", 3)]);
    let line = |page, n| {
        let time = format!("1970-01-01T00:00:00.00{n}Z");
        format!(r#"rowtime: {time}, key: "{page}", value: {{"N":{n}}}, partition: 0"#)
    };
    assert_eq!(drain(&mut rows), (vec![line("a", 1), line("c", 3)], End::LimitReached));
}
