//! No record is lost in silence.

use super::{COPY, assert_mentions, fields, sandbox};

const COUNTS: &str = "
    CREATE STREAM s (k STRING, n INT, at BIGINT) WITH (TIMESTAMP = 'at');
    CREATE STREAM shares AS SELECT 6 / n AS share FROM s;
    CREATE TABLE counts AS SELECT k, COUNT(*) AS n
        FROM s WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;";

/// A good record, one for each cause, and another good one.
const RECORDS: &str = r#"{"k":"a","n":1,"at":5000}
{"k":"a","n":"many","at":5000}

{"k":"a","n":2,"at":-1}
{"k":null,"n":3,"at":5000}
{"k":"a","n":6,"at":0}
{"k":"a","n":0,"at":5000}
{"k":"a","n":2,"at":5000}
"#;

#[test]
fn each_rejection_is_reported_counted_and_kept() {
    let sandbox = sandbox(COUNTS, &[("s.jsonl", RECORDS)]);
    for options in ["--workers 1", "--workers 3 --batch-size 2"] {
        let command = format!("run app.sql -i s.jsonl --discard --dead-letter dead {options}");
        let report = sandbox.run(&command).failure(0);
        assert_mentions(
            &report,
            &[
                "s.jsonl, line 2: undecodable: ",
                "s.jsonl, line 6: query CTAS_COUNTS: late: ",
                "query CSAS_SHARES: 1 undecodable",
                "query CSAS_SHARES: 1 failed-expression",
                "query CTAS_COUNTS: 1 null-key",
                "7 in",
                "4 rejected",
            ],
        );
        let letters = sandbox.read("dead");
        assert_eq!(
            fields(&letters, &["/input", "/line", "/cause", "/queries"]),
            [
                r#"s.jsonl 2 undecodable ["CSAS_SHARES","CTAS_COUNTS"]"#,
                r#"s.jsonl 4 invalid-timestamp ["CSAS_SHARES","CTAS_COUNTS"]"#,
                r#"s.jsonl 5 null-key ["CTAS_COUNTS"]"#,
                r#"s.jsonl 6 late ["CTAS_COUNTS"]"#,
                r#"s.jsonl 7 failed-expression ["CSAS_SHARES"]"#,
            ]
        );
        assert_eq!(fields(&letters, &["/raw"])[3], RECORDS.lines().nth(5).unwrap());
    }
}

#[test]
fn a_dead_letter_keeps_bytes_that_are_not_text() {
    let sandbox = sandbox(COPY, &[]);
    sandbox.write("orders.jsonl", b"{\"id\":1}\n{\xff}\n");
    sandbox.run("run app.sql -i orders.jsonl --dead-letter dead").success();
    assert_eq!(fields(&sandbox.read("dead"), &["/raw", "/raw_base64"]), ["null e/99"]);
}

#[test]
fn only_the_first_rejections_are_shown() {
    let sandbox =
        sandbox(COPY, &[("orders.csv", &format!("id,item,amount\n{}", "x,y,z\n".repeat(50)))]);
    let report = sandbox.run("run app.sql -i orders.csv").failure(0);
    assert_eq!(report.matches("orders.csv, line").count(), 5);
    assert_mentions(&report, &["50 undecodable", "--dead-letter"]);
}

#[test]
fn failing_on_error_writes_just_what_came_before() {
    let sandbox =
        sandbox(COPY, &[("orders.csv", "id,item,amount\n1,a,1\n2,b,2\n3,c,?\n4,d,4\n5,e,?\n")]);
    for options in ["--workers 1", "--workers 3 --batch-size 1"] {
        let outcome = sandbox.run(&format!("run app.sql -i . -o - --on-error fail {options}"));
        assert_eq!(fields(&outcome.stdout, &["/key"]), ["1", "2"]);
        let error = outcome.failure(1);
        assert_eq!(error.lines().count(), 1, "{error}");
        assert_mentions(&error, &["orders.csv, line 4: undecodable"]);
    }
}

#[test]
fn an_unparsable_timestamp_can_be_made_fatal() {
    let sql = "
        CREATE STREAM s (day STRING) WITH (TIMESTAMP = 'day', TIMESTAMP_FORMAT = 'yyyy-MM-dd');
        CREATE STREAM o AS SELECT * FROM s;";
    let sandbox = sandbox(sql, &[("s.csv", "day\n1970-01-02\nsoon\n")]);
    let printed = sandbox.run("run app.sql -i s.csv -o -").success();
    assert_eq!(fields(&printed, &["/timestamp"]), ["86400000"]);
    let strict = sandbox.run("run app.sql -i s.csv --set ksql.timestamp.throw.on.invalid=true");
    assert_mentions(&strict.failure(1), &["s.csv, line 3: invalid-timestamp"]);
}

#[test]
fn a_line_that_is_no_envelope_is_rejected() {
    let records = "oops\n{\"topic\":\"ORDERS\",\"key\":1,\"value\":{}}\n";
    let outcome = sandbox(COPY, &[("r", records)]).run("run app.sql --records r -o -");
    assert_mentions(&outcome.stderr, &["r, line 1: undecodable", "2 in, 1 out, 1 rejected"]);
    assert_eq!(fields(&outcome.success(), &["/key"]), ["1"]);
}

#[test]
fn queries_read_the_processing_log_but_do_not_feed_it() {
    let sql = format!(
        "{COUNTS}
        CREATE STREAM trouble AS
            SELECT query, cause, position->line AS line, message->type AS kind FROM ksql_processing_log;
        CREATE STREAM worse AS SELECT line / (line - line) AS never FROM trouble;"
    );
    let sandbox = sandbox(&sql, &[("s.jsonl", RECORDS)]);
    for options in ["--workers 1", "--workers 3 --batch-size 1"] {
        let report = sandbox.run(&format!("run app.sql -i s.jsonl -o out {options}")).failure(0);
        assert_mentions(&report, &["query CSAS_WORSE: 7 failed-expression"]);
        let rows =
            fields(&sandbox.read("out/trouble.jsonl"), &["/LINE", "/QUERY", "/CAUSE", "/KIND"]);
        assert_eq!(
            rows,
            [
                "2 CSAS_SHARES undecodable 0",
                "2 CTAS_COUNTS undecodable 0",
                "4 CSAS_SHARES invalid-timestamp 1",
                "4 CTAS_COUNTS invalid-timestamp 1",
                "5 CTAS_COUNTS null-key 1",
                "6 CTAS_COUNTS late 1",
                "7 CSAS_SHARES failed-expression 1",
            ]
        );
    }
}

#[test]
fn a_failed_query_stops_every_worker_with_one_line() {
    let sql = "
        CREATE STREAM s (k INT KEY, d DECIMAL(1, 0));
        CREATE TABLE sums AS SELECT k, SUM(d) AS total FROM s GROUP BY k;";
    let sandbox = sandbox(sql, &[("s.csv", "k,d\n1,9\n1,9\n")]);
    let error = sandbox.run("run app.sql -i s.csv --discard --workers 3").failure(1);
    assert_mentions(error.lines().last().unwrap(), &["query CTAS_SUMS failed"]);
}

#[test]
fn a_null_group_is_not_rejected_again_when_its_time_to_live_ends() {
    let sql = "CREATE STREAM s (k STRING, at BIGINT) WITH (TIMESTAMP = 'at');
        CREATE TABLE o WITH (TTL = '1 SECOND') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;";
    let sandbox =
        sandbox(sql, &[("s.jsonl", "{\"k\":null,\"at\":1}\n{\"k\":\"a\",\"at\":5000}\n")]);
    sandbox.run("run app.sql -i s.jsonl --discard --dead-letter dead").success();
    assert_eq!(fields(&sandbox.read("dead"), &["/line", "/cause"]), ["1 null-key"]);
}
